//! The text and binary layouts, and bundles that a linker has joined.

use super::*;
use crate::util::fixture_bytes;

#[test]
fn the_binary_layout_is_llvms_byte_for_byte() {
    let dir = inputs();
    dir.write("device", "dev");
    let expected = b"__CLANG_OFFLOAD_BUNDLE__\x02\0\0\0\0\0\0\0\
        \x8b\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x1e\0\0\0\0\0\0\0host-x86_64-unknown-linux-gnu-\
        \x8f\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x1d\0\0\0\0\0\0\0hip-amdgcn-amd-amdhsa--gfx906\
        hostdev";
    for file_type in ["bc", "gch", "ast", "o"] {
        let targets = format!("host-x86_64-unknown-linux-gnu,{GFX906}");
        let line =
            format!("-type={file_type} -targets={targets} -input=host -input=device -output=-");
        assert_eq!(dir.run(&line).succeeds_quietly().stdout, expected);
    }
}

#[test]
fn clangs_fat_binary_is_rebuilt_from_its_parts() {
    let dir = Dir::with(&["amd/old.hipfb"]);
    let original = dir.read("old.hipfb");
    let mut line = "-type=o -bundle-align=4096 -output=out".to_owned();
    for (index, (id, payload)) in craft::entries(&original).into_iter().enumerate() {
        assert_eq!(unbundled(&dir, "o", "old.hipfb", id), payload);
        dir.write(index.to_string(), payload);
        line += &format!(" -targets={id} -input={index}");
    }
    dir.run(&line).succeeds_quietly();
    assert_eq!(dir.read("out"), original);
}

#[test]
fn an_empty_last_payload_is_padded_but_need_not_be() {
    let dir = inputs();
    dir.write("device", "");
    let line = format!("{} -bundle-align=4096 -output=out", bundle_pair("bc"));
    dir.run(&line).succeeds_quietly();
    assert_eq!(dir.read("out").len(), 8192);
    // As LLVM 14 to 16 write it.
    dir.write("old", &dir.read("out")[..4096 + "host".len()]);
    assert_eq!(unbundled(&dir, "bc", "old", GFX906), b"");
}

#[test]
fn each_text_type_has_its_own_comments() {
    let dir = inputs();
    for (leader, types) in [("//", "i ii cui hipi"), ("#", "d s"), (";", "ll")] {
        for file_type in types.split(' ') {
            dir.run(&format!("{} -output=out", bundle_pair(file_type)))
                .succeeds_quietly();
            assert_eq!(dir.read("out"), craft::text_bundle(leader, &PAIR));
            assert_eq!(unbundled(&dir, file_type, "out", GFX906), b"device");
        }
    }
}

#[test]
fn clangs_text_bundles_are_rebuilt_from_their_parts() {
    let dir = Dir::with(&["amd/text.hipi", "amd/text.s"]);
    for file_type in ["hipi", "s"] {
        let (name, common) = (
            format!("text.{file_type}"),
            format!("-type={file_type} -targets={GFX908},{HOST}"),
        );
        assert_eq!(listed(&dir, file_type, &name), [GFX908, HOST]);
        dir.run(&format!(
            "{common} -unbundle -input={name} -output=a -output=b"
        ))
        .succeeds_quietly();
        dir.run(&format!("{common} -input=a -input=b -output=out"))
            .succeeds_quietly();
        assert_eq!(dir.read("out"), dir.read(name));
    }
}

#[test]
fn a_text_bundle_survives_a_checkout_on_windows() {
    let dir = Dir::new();
    let text = craft::text_bundle("#", &[(GFX906, b"a\nb\n"), (HOST, b"")]);
    let converted = String::from_utf8(text).unwrap().replace('\n', "\r\n");
    for file in [
        format!("\u{feff}{converted}"),
        converted.trim().to_owned(),
        converted.clone(),
    ] {
        dir.write("in", file);
        assert_eq!(unbundled(&dir, "s", "in", GFX906), b"a\r\nb\r\n");
        assert_eq!(unbundled(&dir, "s", "in", HOST), b"");
    }
    dir.write("in", converted.replace('\n', ""));
    dir.run("-list -type=s -input=in").fails_with("line ends");
    let wide = format!("\u{feff}{converted}");
    dir.write(
        "in",
        Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    dir.run("-list -type=s -input=in").fails_with("UTF-16");
}

/// LLVM accepts it, and later cuts the payload short.
#[test]
fn a_text_payload_with_an_end_marker_is_refused() {
    let dir = inputs();
    dir.write("device", craft::text_bundle("#", &PAIR));
    dir.run(&format!("{} -output=out", bundle_pair("s")))
        .fails_with("end marker");
    assert!(!dir.has("out"));
}

/// LLVM crashes, since it takes the first input for the host object.
#[test]
fn code_objects_without_a_host_make_a_binary_bundle() {
    let dir = Dir::with(&["amd/k908.co", "amd/v4.co"]);
    let line =
        format!("-type=o -targets={GFX908},{GFX906} -input=k908.co -input=v4.co -output=out");
    dir.run(&line).succeeds_quietly();
    let expected = craft::bundle(&[(GFX908, &dir.read("k908.co")), (GFX906, &dir.read("v4.co"))]);
    assert_eq!(dir.read("out"), expected);
}

/// LLVM sees only the first bundle, or fails.
#[test]
fn every_bundle_of_a_linked_section_is_listed() {
    let dir = Dir::new();
    for library in ["amd/two.so", "amd/comp.so", "amd/mixed.so"] {
        let file = fixture_bytes(library);
        let sections = objects::elf_sections(&file);
        dir.write(
            "in",
            sections
                .iter()
                .find(|section| section.0 == ".hip_fatbin")
                .unwrap()
                .1,
        );
        let unit = [
            "host-x86_64-unknown-linux-gnu-",
            "hipv4-amdgcn-amd-amdhsa--gfx1100",
            "hipv4-amdgcn-amd-amdhsa--gfx908:xnack-",
        ];
        assert_eq!(listed(&dir, "o", "in"), unit.repeat(2), "{library}");
    }
}

#[test]
fn a_request_takes_the_first_joined_bundle_that_serves_it() {
    let dir = Dir::new();
    let second = craft::bundle(&[(GFX906, b"late"), (GFX908, b"CCOB")]);
    for version in 1..=3 {
        for method in [craft::ZLIB, craft::ZSTD] {
            let first = craft::Ccob::new(version, method, &craft::bundle(&PAIR)).bytes();
            dir.write("in", [&first[..], &[0; 13], &second, &[0; 5]].concat());
            assert_eq!(unbundled(&dir, "o", "in", GFX906), b"device");
            assert_eq!(unbundled(&dir, "o", "in", GFX908), b"CCOB");
        }
    }
}

#[test]
fn a_file_that_is_no_bundle_passes_through_as_the_host() {
    let dir = Dir::with(&["amd/h.o", "amd/a.o", "amd/two.so", "amd/h.obj"]);
    dir.write("empty", "").write("source", "int x;\n");
    for (file_type, name) in [
        ("o", "h.o"),
        ("o", "a.o"),
        ("o", "two.so"),
        ("o", "h.obj"),
        ("bc", "empty"),
        ("i", "source"),
    ] {
        let line = format!(
            "-unbundle -allow-missing-bundles -type={file_type} -input={name} \
             -targets={HOST},{GFX908}:xnack- -output=a -output=b"
        );
        dir.run(&line).succeeds_quietly();
        assert_eq!(
            (dir.read("a"), dir.read("b")),
            (dir.read(name), vec![]),
            "{name}"
        );
        assert!(listed(&dir, file_type, name).is_empty());
    }
}

#[test]
fn a_missing_host_is_empty_once_anything_else_was_found() {
    let dir = Dir::new();
    dir.write("in", craft::bundle(&PAIR[1..])).write("a", "old");
    let line = format!(
        "-unbundle -allow-missing-bundles -type=o -input=in -targets={HOST},{GFX906} -output=a -output=b"
    );
    dir.run(&line).succeeds_quietly();
    assert_eq!([dir.text("a"), dir.text("b")], ["", "device"]);
}

#[test]
fn asking_a_library_for_its_code_names_the_command_that_gets_it() {
    let line =
        "-unbundle -type=o -input=two.so -targets=hipv4-amdgcn-amd-amdhsa--gfx1100 -output=x";
    let outcome = Dir::with(&["amd/two.so"]).run(line);
    outcome
        .fails_with("Can't find bundles")
        .says("gfx908:xnack-")
        .says("obundle unbundle");
}

#[test]
fn payloads_large_enough_for_threads_come_back_intact() {
    let dir = Dir::new();
    let block = craft::noise(1, 100_003);
    dir.write("host", block.repeat(90))
        .write("device", block[7..].repeat(100));
    for flag in ["-bundle-align=1000000", "-compress"] {
        dir.run(&format!("{} {flag} -output=out", bundle_pair("bc")))
            .succeeds_quietly();
        let line =
            format!("-unbundle -type=bc -input=out -targets={GFX906},{HOST} -output=b -output=a");
        dir.run(&line).succeeds_quietly();
        assert!(
            dir.read("a") == dir.read("host") && dir.read("b") == dir.read("device"),
            "{flag}"
        );
    }
}
