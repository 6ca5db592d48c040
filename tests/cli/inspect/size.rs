use super::*;

fn stored(report: &Value) -> u64 {
    report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["stored_size"].as_u64().unwrap())
        .sum()
}

#[test]
fn rows_add_up_to_the_file_in_every_view() {
    let dir = with_fixtures();
    dir.write(
        "pkg.whl",
        zip(&[
            ("a.so", &dir.read("amd/mixed.so")),
            ("b.a", &dir.read("nvidia/multi.a")),
        ]),
    );
    let files = [
        "amd/mixed.so",
        "amd/m.hipfb",
        "amd/k908.co",
        "amd/f.a",
        "amd/text.s",
        "amd/h.o",
        "nvidia/group.fatbin",
        "nvidia/rdc.so",
        "pkg.whl",
    ];
    for file in files {
        for view in [
            "target",
            "kernel",
            "template",
            "section",
            "category",
            "file",
            "kernel --top 2",
            "target -t gfx*,sm_*",
        ] {
            let report = dir.run(&format!("size --json {file} --by {view}")).json();
            let length = dir.read(file).len() as u64;
            assert_eq!(
                (report["total"].as_u64().unwrap(), stored(&report)),
                (length, length),
                "{file} by {view}"
            );
        }
    }
}

#[test]
fn a_compressed_image_has_both_sizes() {
    let dir = with_fixtures();
    let report = dir.run("size --json amd/m.hipfb").succeeds().json();
    let (size, stream) = (
        dir.read("amd/k908.co").len(),
        dir.read("amd/m.hipfb").len() - 32,
    );
    assert_eq!(
        rows(&report["rows"], "name size stored_size")[0],
        format!("gfx908 {size} {stream}")
    );
}

#[test]
fn sections_have_the_sizes_in_their_headers() {
    let dir = with_fixtures();
    let code = dir.read("amd/k908.co");
    let elf = goblin::elf::Elf::parse(&code).unwrap();
    let ours = rows(
        &dir.run("size --json --by section amd/k908.co").json()["rows"],
        "name size",
    );
    for name in [".text", ".note", ".rodata"] {
        let header = elf
            .section_headers
            .iter()
            .find(|header| &elf.shdr_strtab[header.sh_name] == name)
            .unwrap();
        assert!(
            ours.contains(&format!("{name} {}", header.sh_size)),
            "{name} in {ours:?}"
        );
    }
}

#[test]
fn a_kernel_compiled_into_two_units_is_waste() {
    let dir = with_fixtures();
    for file in ["amd/dup.so", "nvidia/dup.so"] {
        let report = dir
            .run(&format!("size --json {file} --by template"))
            .succeeds()
            .json();
        assert_eq!(
            rows(&report["duplicates"], "name copies"),
            ["_ZN4demo5scaleIfLi4EEEvPT_S1_ 2"]
        );
        assert!(rows(&report["rows"], "name count").contains(&"demo::scale 8".to_owned()));
        dir.run(&format!("size {file}"))
            .prints("compiled into more than one unit");
    }
}

#[test]
fn other_waste_is_named_with_its_cure() {
    let dir = with_fixtures();
    dir.run("size amd/debug.o")
        .succeeds()
        .prints("without -g")
        .prints("obundle shrink");
    dir.run("size nvidia/rdc.so")
        .succeeds()
        .prints("pre-link code");
    assert!(
        !dir.run("size amd/comp.so nvidia/rdc.o")
            .text()
            .contains("pre-link")
    );
    assert_eq!(
        dir.run("size --json amd/comp.so").json()["waste"]["compression_estimate"],
        0
    );
}

#[test]
fn the_page_stands_alone() {
    let dir = with_fixtures();
    dir.run("size amd/dup.so --html page.html").succeeds();
    let page = dir.text("page.html");
    assert!(
        page.contains("demo::scale")
            && !page.contains("http:")
            && !page.contains("https:")
            && !page.contains(" src=")
    );
}
