//! Linked SYCL and OpenMP files, and partial links.

use super::check::verdict;
use super::{images, with_fixtures};
use crate::util::craft::{field, with_field};

#[test]
fn each_entry_of_the_image_table_is_an_image() {
    let listed = images(&with_fixtures(), "amd/sycl.so", "target kind size");
    let expected = [72, 20, 72].map(|size| format!("spir64 spirv {size}"));
    assert_eq!(listed, expected);
}

#[test]
fn an_image_that_outgrows_its_place_is_damage() {
    let dir = with_fixtures();
    let library = dir.read("amd/sycl.so");
    let elf = goblin::elf::Elf::parse(&library).unwrap();
    let mut sections = elf.section_headers.iter();
    let table = sections.find(|section| &elf.shdr_strtab[section.sh_name] == ".tgtimg");
    let size_at = table.unwrap().sh_offset as usize + 8;
    assert_eq!(field(&library, size_at, 8), 72);
    dir.write("bad.so", with_field(&library, size_at, 8, 1000));
    dir.run("list bad.so").exits(2).says("image table");
}

#[test]
fn the_containers_of_a_linked_sycl_file_count_once() {
    let dir = with_fixtures();
    let list = |path| images(&dir, path, "target kind size");
    let expected = list("nvidia/none.fatbin amd/m.hipfb");
    assert_eq!(list("amd/sycl_mixed.so"), expected);
    for gpu in ["sm_75", "gfx908"] {
        assert_eq!(verdict(&dir, "amd/sycl_mixed.so", gpu), "native");
    }
}

#[test]
fn openmp_may_link_a_bare_code_object() {
    let dir = with_fixtures();
    let list = |path| images(&dir, path, "target kind size");
    assert_eq!(list("amd/openmp_bare.so"), list("amd/k908.co"));
    assert_eq!(verdict(&dir, "amd/openmp_bare.so", "gfx908"), "native");
}

/// `ld -r` puts the offload binaries of its inputs one after another.
#[test]
fn another_unit_for_the_same_target_is_no_duplicate() {
    use offload_bundle::host::Object;

    let dir = with_fixtures();
    let object = dir.read("amd/rdc_new.o");
    let parsed = Object::parse(&object).unwrap();
    let section = parsed.sections().iter().find(|it| it.holds_containers());
    let unit = &object[section.unwrap().range.clone().unwrap()];
    let other = super::replaced(unit, b"plain", b"other");
    dir.write("joined", [unit, &other, unit].concat());
    let expected = ["false", "false", "false", "false", "true", "true"];
    assert_eq!(images(&dir, "joined", "duplicate"), expected);
}
