use super::*;
use crate::util::craft::{Ccob, ZSTD, aligned_bundle, archive};

fn kernels(dir: &Dir, arguments: &str) -> Vec<String> {
    rows(
        &dir.run(&format!("kernels --json {arguments}"))
            .succeeds()
            .json()["kernels"],
        "container target name code_size",
    )
}

#[test]
fn with_its_layout_kept_a_linked_file_changes_only_inside_its_containers() {
    let dir = with_fixtures();
    for (file, section, gpu, target) in [
        ("amd/two.so", ".hip_fatbin", "MI100", "gfx908"),
        ("amd/comp.so", ".hip_fatbin", "gfx1100", "gfx1100"),
        ("amd/a.o", ".hip_fatbin", "gfx908", "gfx908"),
        ("nvidia/multi.so", ".nv_fatbin", "sm_86", "sm_80"),
    ] {
        let before = dir.read(file);
        dir.run(&format!("prune {file} --keep {gpu} -o out --keep-layout"))
            .succeeds_quietly()
            .prints("length is unchanged");
        let (after, elf) = (dir.read("out"), goblin::elf::Elf::parse(&before).unwrap());
        let header = elf
            .section_headers
            .iter()
            .find(|header| &elf.shdr_strtab[header.sh_name] == section);
        let range = header.unwrap().file_range().unwrap();
        assert!(
            before[..range.start] == after[..range.start]
                && before[range.end..] == after[range.end..]
        );
        assert!(dir.read(file) == before);
        assert_eq!(
            kernels(&dir, "out --ptx"),
            kernels(&dir, &format!("{file} -t {target}"))
        );
        let kept = dir
            .run("unbundle out --kind amdgpu,cubin -o kept --json")
            .succeeds()
            .json();
        if section == ".nv_fatbin" {
            let extracted = dir.read(format!("kept/{}", rows(&kept["images"], "file")[0]));
            assert!(extracted == crate::util::fixture_bytes("nvidia/expected/multi.1.sm_80.cubin"));
        }
        let targets = rows(&kept["images"], "target");
        assert!(!targets.is_empty() && targets.iter().all(|kept| kept.starts_with(target)));
        let starts = |data: &[u8]| {
            ["CCOB\x02", "CCOB\x03", "__CLANG_OFFLOAD"]
                .map(|magic| memchr::memmem::find_iter(data, magic).collect::<Vec<_>>())
        };
        assert_eq!(starts(&before), starts(&after), "{file}");
        dir.run("verify out").succeeds();
    }
}

#[test]
fn a_bundle_of_its_own_gets_shorter() {
    let dir = with_fixtures();
    let (a, b) = (dir.read("amd/k906.co"), dir.read("amd/k908.co"));
    dir.run("bundle -o both amd/k906.co amd/k908.co").succeeds();
    dir.run("bundle -o packed --compress amd/k906.co amd/k908.co")
        .succeeds();
    dir.run("prune both --keep gfx908 -o out").succeeds();
    assert!(dir.read("out") == aligned_bundle(&[(HOST, b""), (GFX908, &b)], 4096));
    dir.run("prune packed --keep gfx906 -o out").succeeds();
    assert!(
        Ccob::parse(&dir.read("out")).plain() == aligned_bundle(&[(HOST, b""), (GFX906, &a)], 4096)
    );
}

#[test]
fn a_fallback_stays_only_where_it_is_the_fit() {
    let dir = with_fixtures();
    for (file, gpus, expected) in [
        ("amd/gen.hipfb", "gfx1101", &["gfx11-generic amdgpu"][..]),
        ("amd/spv.hipfb", "gfx942", &["amdgcnspirv spirv"]),
        ("nvidia/size.fatbin", "sm_75", &["sm_75 cubin"]),
        ("nvidia/size.fatbin", "sm_90", &["sm_75 ptx"]),
        (
            "nvidia/group.fatbin",
            "sm_121,sm_80",
            &["sm_75 ptx", "sm_120 cubin"],
        ),
    ] {
        dir.run(&format!("prune {file} --keep {gpus} -o out"))
            .succeeds();
        assert_eq!(images(&dir, "out", "target kind"), expected);
    }
    let cubin = dir.run("unbundle out -t sm_120 -o -").stdout;
    assert!(cubin == dir.read("nvidia/v13_sm_120.cubin"));
}

#[test]
fn objects_with_a_section_per_entry_and_their_archives_get_shorter() {
    let dir = with_fixtures();
    let inputs = "-input=amd/h.o -input=amd/k906.co -input=amd/k908.co";
    dir.run(&format!(
        "-type=o -targets={HOST},{GFX906},{GFX908} {inputs} -output=fat.o"
    ))
    .succeeds();
    dir.write(
        "lib.a",
        archive(&[("fat.o", &dir.read("fat.o")), ("h.o", &dir.read("amd/h.o"))]),
    );
    for file in ["fat.o", "lib.a"] {
        dir.run(&format!("prune {file} --keep gfx908 -o out"))
            .succeeds();
        assert!(dir.read("out").len() + dir.read("amd/k906.co").len() / 2 < dir.read(file).len());
        assert!(dir.run("unbundle out -o -").succeeds().stdout == dir.read("amd/k908.co"));
    }
    let pruned = dir.read("out");
    assert_eq!(
        goblin::archive::Archive::parse(&pruned).unwrap().members(),
        ["fat.o", "h.o"]
    );
}

#[test]
fn a_partial_library_stays_partial() {
    let dir = with_fixtures();
    dir.run("prune amd/partial.so --keep gfx908 -o amd.so")
        .succeeds()
        .says("1 container had nothing");
    dir.run("check amd.so --gpu gfx908")
        .exits(1)
        .prints("partial");
    dir.run("prune nvidia/partial.so --keep sm_75 -o nvidia.so")
        .succeeds();
    dir.run("check nvidia.so --gpu sm_75")
        .exits(1)
        .prints("missing: b");
}

#[test]
fn fatbins_in_data_sections_are_left_alone_and_reported() {
    let dir = with_fixtures();
    dir.run("prune nvidia/hidden.o --keep sm_75 -o out")
        .succeeds()
        .prints("in data sections");
    assert!(dir.read("out") == dir.read("nvidia/hidden.o"));
}

#[test]
fn a_gpu_without_any_code_writes_nothing() {
    let dir = with_fixtures();
    dir.run("prune amd/two.so --keep gfx908,gfx942 -o out")
        .fails_with("no code for gfx942");
    dir.run("prune amd/h.o --keep gfx908 -o out")
        .fails_with("no device code");
    dir.run("prune amd/two.so --keep gfx908 -o out --dry-run")
        .succeeds()
        .prints("saving");
    assert!(!dir.has("out"));
}

#[test]
fn what_cannot_be_rewritten_safely_is_refused() {
    let dir = with_fixtures();
    let library = dir.read("amd/two.so");
    dir.write(
        "module.ko",
        [&library[..], b"~Module signature appended~\n"].concat(),
    );
    let dll = dir.read("amd/w.dll");
    let certificates = goblin::pe::PE::parse(&dll)
        .unwrap()
        .header
        .dos_header
        .pe_pointer as usize
        + 24
        + 112
        + 4 * 8;
    dir.write(
        "signed.dll",
        crate::util::craft::with_field(&dll, certificates, 8, 8 << 32 | 1024),
    );
    let two = aligned_bundle(&[(GFX908, &dir.read("amd/k908.co")), (GFX906, b"code")], 1);
    dir.write("stale", Ccob::new(2, ZSTD, &two).bytes());
    for (arguments, reason) in [
        ("module.ko -o out", "signed"),
        ("signed.dll -o out", "signed"),
        ("amd/thin.a -o out", "thin archive"),
        ("stale -o out", "hash"),
        ("amd/two.so -o amd/../amd/two.so", "never changes"),
    ] {
        dir.run(&format!("prune --keep gfx908 {arguments}"))
            .exits(2)
            .says(reason);
    }
    assert!(!dir.has("out") && dir.read("amd/two.so") == library);
}

#[cfg(unix)]
#[test]
fn the_dropped_code_leaves_holes() {
    use std::os::unix::fs::MetadataExt;
    let dir = with_fixtures();
    dir.run("prune nvidia/multi.so --keep sm_80 --keep-layout -o out")
        .succeeds();
    let blocks = |name| std::fs::metadata(dir.path(name)).unwrap().blocks();
    assert!(blocks("out") + 100 < blocks("nvidia/multi.so"));
}
