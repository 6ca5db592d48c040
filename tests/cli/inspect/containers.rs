//! What the walk finds, seen through `list`.

use super::*;
use crate::util::craft::{Ccob, ZLIB, ZSTD, archive, bundle, text_bundle};
use crate::util::fixture_bytes;

#[test]
fn every_bundle_in_a_library_is_listed_with_its_number() {
    let dir = with_fixtures();
    for library in ["two.so", "lld.so", "comp.so", "mixed.so"] {
        let expected = [
            "0 gfx1100",
            "0 gfx908:xnack-",
            "1 gfx1100",
            "1 gfx908:xnack-",
        ];
        assert_eq!(
            images(&dir, &format!("amd/{library}"), "container target"),
            expected
        );
    }
    let kinds = images(&dir, "amd/mixed.so", "kind compression");
    assert_eq!(
        kinds,
        ["amdgpu null", "amdgpu null", "amdgpu zstd", "amdgpu zstd"]
    );
}

#[test]
fn each_amd_form_is_recognised_by_content() {
    let dir = with_fixtures();
    let entry = "__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa";
    for (name, expected) in [
        ("k908.co", vec!["null gfx908 amdgpu".to_owned()]),
        ("m.hipfb", vec!["null gfx908 amdgpu".into()]),
        ("spv.hipfb", vec!["null amdgcnspirv spirv".into()]),
        ("text.s", vec!["null gfx908 other".into()]),
        ("w.obj", vec![".hip_fatbin gfx1100 amdgpu".into()]),
        ("w.dll", vec![".hip_fat gfx1100 amdgpu".into()]),
        ("rdc15.o", vec![format!("{entry}-gfx908 gfx908 bitcode")]),
        ("rdc_old.o", vec![format!("{entry}--gfx908 gfx908 bitcode")]),
        (
            "rdc_new.o",
            ["gfx1100", "gfx908:xnack-"]
                .map(|gpu| format!(".llvm.offloading {gpu} bitcode"))
                .to_vec(),
        ),
    ] {
        dir.write("renamed.txt", dir.read(format!("amd/{name}")));
        assert_eq!(
            images(&dir, "renamed.txt", "section target kind"),
            expected,
            "{name}"
        );
    }
}

#[test]
fn nvidia_images_are_those_that_cuobjdump_lists() {
    let dir = with_fixtures();
    for (file, kind, listing) in [
        ("multi.so", "cubin", "multi.lelf"),
        ("multi.so", "ptx", "multi.lptx"),
        ("rdc.so", "cubin", "rdc.lelf"),
        ("rdc.so", "ptx", "rdc.lptx"),
        ("group.fatbin", "cubin", "group.lelf"),
        ("partial.so", "cubin", "partial.lelf"),
    ] {
        // cuobjdump leaves the `f` out of a cubin's name.
        let sorted = |targets: Vec<&str>| {
            let mut targets: Vec<_> = targets
                .iter()
                .map(|target| target.trim_end_matches('f').to_owned())
                .collect();
            targets.sort();
            targets
        };
        let theirs =
            String::from_utf8(fixture_bytes(&format!("nvidia/expected/{listing}"))).unwrap();
        let theirs = sorted(
            theirs
                .lines()
                .filter_map(|line| line.rsplit('.').nth(1))
                .collect(),
        );
        let ours = images(&dir, &format!("nvidia/{file}"), "kind target");
        let ours = sorted(
            ours.iter()
                .filter_map(|row| Some(row.strip_prefix(kind)?.trim()))
                .collect(),
        );
        assert!(!ours.is_empty() && ours == theirs, "{listing}: {ours:?}");
    }
}

#[test]
fn nvidia_suffixes_are_read_from_every_encoding() {
    let dir = with_fixtures();
    for name in [
        "v11_sm_90",
        "v12_sm_90a",
        "v12_sm_100a",
        "v12_sm_100f",
        "v13_sm_100a",
        "v13_sm_100f",
    ] {
        assert_eq!(
            images(&dir, &format!("nvidia/{name}.cubin"), "target"),
            [&name[4..]]
        );
    }
    assert!(images(&dir, "nvidia/multi.so", "target kind").contains(&"sm_100f cubin".to_owned()));
}

#[test]
fn fatbins_are_found_where_cuobjdump_does_not_look() {
    let dir = with_fixtures();
    assert_eq!(
        images(&dir, "nvidia/hidden.o", "section kind"),
        [".rodata cubin", ".rodata ptx"]
    );
    let in_dll = images(&dir, "nvidia/w.dll", "section container kind");
    assert_eq!(
        in_dll,
        [
            ".nv_fatb 0 cubin",
            ".nv_fatb 0 ptx",
            ".nv_fatb 1 cubin",
            ".nv_fatb 1 ptx"
        ]
    );
    assert_eq!(images(&dir, "nvidia/lto.fatbin", "kind"), ["lto-ir"]);
    assert_eq!(images(&dir, "nvidia/tile.fatbin", "kind"), ["other"]);
}

#[test]
fn a_library_without_section_headers_is_searched() {
    let dir = Dir::new();
    let stripped = crate::util::craft::with_field(&fixture_bytes("amd/mixed.so"), 0x28, 8, 0);
    dir.write("lib.so", stripped);
    assert_eq!(images(&dir, "lib.so", "container").len(), 4);
}

#[test]
fn members_are_named_outermost_first() {
    let dir = with_fixtures();
    dir.write(
        "pkg.whl",
        zip(&[
            ("pkg/__init__.py", b"pass\n"),
            ("pkg/lib.a", &dir.read("amd/lib.a")),
        ]),
    );
    let mut members = images(&dir, "pkg.whl", "members");
    members.dedup();
    assert_eq!(
        members,
        [r#"["pkg/lib.a","a.o"]"#, r#"["pkg/lib.a","b.o"]"#]
    );
    for name in ["f.a", "thin.a", "bsd.a"] {
        assert_eq!(
            images(&dir, &format!("amd/{name}"), "members target"),
            [r#"["rdc_old.o"] gfx908"#]
        );
    }
}

#[test]
fn members_with_one_name_still_have_distinct_locations() {
    let (dir, object) = (Dir::new(), fixture_bytes("amd/only.o"));
    dir.write("lib.a", archive(&[("k.o", &object), ("k.o", &object)]));
    assert_eq!(
        images(&dir, "lib.a", "members container"),
        [r#"["k.o"] 0"#, r#"["k.o"] 1"#]
    );
}

#[test]
fn a_container_inside_an_image_is_entered() {
    let dir = Dir::new();
    let outer = bundle(&[(
        "hip-nvptx64-nvidia-cuda--sm_75",
        &fixture_bytes("nvidia/size.fatbin"),
    )]);
    dir.write("plain", &outer)
        .write("packed", Ccob::new(2, ZSTD, &outer).bytes());
    for name in ["plain", "packed"] {
        let kernels = dir.run(&format!("kernels --json {name}")).succeeds().json();
        assert_eq!(
            rows(&kernels["kernels"], "members target name"),
            [r#"["image 0.0"] sm_75 k"#]
        );
    }
}

#[test]
fn every_header_version_and_method_is_read() {
    let dir = Dir::new();
    let binary = bundle(&[(HOST, b""), (GFX908, b"code")]);
    let text = text_bundle("//", &[(GFX908, b"code")]);
    for (version, method, plain) in [
        (1, ZLIB, &binary),
        (1, ZSTD, &text),
        (2, ZLIB, &text),
        (3, ZSTD, &binary),
    ] {
        let one = Ccob::new(version, method, plain).bytes();
        dir.write("joined", [&one[..], &[0; 5], &one].concat());
        assert_eq!(
            images(&dir, "joined", "container target size"),
            ["0 gfx908 4", "1 gfx908 4"]
        );
    }
}

#[test]
fn a_payload_that_holds_the_magic_is_not_another_bundle() {
    let dir = Dir::new();
    let payload = [b"x", &bundle(&[(GFX906, b"inner")])[..]].concat();
    dir.write("file", bundle(&[(GFX908, &payload)]));
    assert_eq!(images(&dir, "file", "target"), ["gfx908"]);
}

#[test]
fn repeats_are_marked() {
    let dir = Dir::new();
    dir.write(
        "file",
        bundle(&[
            (GFX906, b"a"),
            (GFX908, b"b"),
            ("hipv4-amdgcn-amd-amdhsa-gfx906", b"c"),
        ]),
    );
    assert_eq!(
        images(&dir, "file", "duplicate"),
        ["false", "false", "true"]
    );
}

#[test]
fn no_device_code_is_said_and_is_no_error() {
    let dir = with_fixtures();
    dir.write("notes.txt", "hello").write("empty", "");
    for name in ["amd/h.o", "amd/h.obj", "notes.txt", "empty"] {
        dir.run(&format!("list {name}"))
            .succeeds_quietly()
            .prints("no device code");
    }
    dir.run("list amd/two.debug")
        .succeeds()
        .prints("separate debug file");
    assert_eq!(
        dir.run("list --json amd/h.o").succeeds().json()["errors"],
        serde_json::json!([])
    );
}

#[test]
fn what_is_not_looked_into_is_not_called_empty() {
    let dir = Dir::new();
    dir.write("tree/lib.rpm", b"\xed\xab\xee\xdb\0\0\0\0");
    dir.run("list tree/lib.rpm").exits(2).says("RPM");
    dir.run("list tree").succeeds().prints("went unread");
}

#[test]
fn a_blanked_section_is_not_called_host_only() {
    let (dir, mut object) = (Dir::new(), fixture_bytes("amd/a.o"));
    let elf = goblin::elf::Elf::parse(&object).unwrap();
    let section = elf
        .section_headers
        .iter()
        .find(|header| &elf.shdr_strtab[header.sh_name] == ".hip_fatbin");
    let range = section.unwrap().file_range().unwrap();
    object[range].fill(0);
    dir.write("blank.o", object)
        .run("list blank.o")
        .succeeds()
        .prints("only zeros");
}

#[test]
fn targets_are_selected_as_parsed_not_as_substrings() {
    let dir = with_fixtures();
    for pattern in [
        "gfx908",
        "GFX908",
        "gfx908:xnack-",
        "gfx9*",
        "hip-amdgcn-amd-amdhsa-gfx908:xnack-",
    ] {
        assert_eq!(
            images(&dir, &format!("amd/a.o -t {pattern}"), "target"),
            ["gfx908:xnack-"],
            "{pattern}"
        );
    }
    assert_eq!(
        images(&dir, "nvidia/multi.so -t sm_90", "target"),
        ["sm_90a", "sm_90a"]
    );
    assert_eq!(
        images(&dir, "nvidia/multi.so -t compute_90a", "kind"),
        ["ptx"]
    );
    dir.command("list amd/a.o -t")
        .arg(" gfx908 , Gfx1100,")
        .run()
        .succeeds_quietly()
        .prints("gfx1100");
    for pattern in ["gfx90", "gfx908:xnack+"] {
        dir.run(&format!("list amd/a.o -t {pattern}"))
            .fails_with("gfx908:xnack-, gfx1100");
    }
}

#[test]
fn standard_input_is_read() {
    let dir = Dir::new();
    dir.command("list -")
        .stdin(fixture_bytes("amd/two.so"))
        .run()
        .succeeds()
        .prints("gfx1100");
}

#[cfg(unix)]
#[test]
fn a_tree_counts_each_file_once_and_survives_link_loops() {
    use std::os::unix::fs::symlink;
    let dir = Dir::new();
    dir.write("tree/sub/lib.so.1", fixture_bytes("amd/only.o"))
        .write("tree/README", "text");
    symlink("sub/lib.so.1", dir.path("tree/lib.so")).unwrap();
    symlink("..", dir.path("tree/sub/up")).unwrap();
    symlink("nowhere", dir.path("tree/dangling")).unwrap();
    std::fs::hard_link(dir.path("tree/sub/lib.so.1"), dir.path("tree/sub/twin")).unwrap();
    assert_eq!(images(&dir, "tree", "path"), ["tree/sub/lib.so.1"]);
    symlink("loop", dir.path("loop")).unwrap();
    dir.run("list loop")
        .exits(2)
        .says("loop: Too many levels of symbolic links");
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let (dir, object) = (Dir::new(), fixture_bytes("amd/mixed.so"));
    let names: Vec<String> = (0..300).map(|number| format!("{number}.so")).collect();
    dir.write(
        "lib.a",
        archive(
            &names
                .iter()
                .map(|name| (name.as_str(), &object[..]))
                .collect::<Vec<_>>(),
        ),
    );
    for command in [
        "kernels --json",
        "size --json --by kernel",
        "check --json --gpu gfx908 --no-spills",
        "unbundle -o out --csv -t gfx1100",
    ] {
        let run = |jobs: usize| dir.run(&format!("{command} lib.a -j {jobs}")).stdout;
        let alone = run(1);
        assert!(alone.len() > 500 && alone == run(5), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let dir = with_fixtures();
    for command in ["list", "kernels --json", "size", "verify"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        dir.command(&format!("{command} amd/two.so"))
            .stdout(writer)
            .run()
            .succeeds_quietly();
    }
}

#[test]
fn a_kind_that_selects_nothing_is_a_finding_as_a_target_is() {
    let dir = with_fixtures();
    for command in [
        "list",
        "list -t gfx908",
        "check --no-spills",
        "diff --fail-on-regression amd/old.hipfb",
    ] {
        dir.run(&format!("{command} amd/new.hipfb --kind ptx"))
            .exits(1)
            .says("nothing matches --kind ptx; the kinds present are amdgpu");
    }
    dir.run("list amd/new.hipfb --kind ptx,amdgpu").succeeds();
    dir.run("kernels nvidia/multi.so --kind ptx")
        .succeeds()
        .prints("sm_90a");
}
