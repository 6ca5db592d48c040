//! Libraries whose code lies in kpack archives. `kpack.so` has one unit, and looks for
//! `.kpack/demo_@GFXARCH@.kpack` and `.kpack/demo_all.kpack`.

use serde_json::{Value, json};

use super::check::verdict;
use super::{images, rows, zip};
use crate::util::craft::with_field;
use crate::util::{Dir, fixture_bytes};

const UNIT: &str = "lib/kpack.so#0";

/// An archive of a key, a target and a code object each.
fn archive(is_compressed: bool, entries: &[(&str, &str, &str)]) -> Vec<u8> {
    let mut file = b"KPAK\x01".to_vec();
    file.resize(64, 0);
    let (mut toc, mut blobs) = (json!({}), Vec::new());
    if is_compressed {
        file.extend((entries.len() as u32).to_le_bytes());
    }
    for (ordinal, (key, target, fixture)) in entries.iter().enumerate() {
        let mut code = fixture_bytes(&format!("amd/{fixture}"));
        toc[key][target] =
            json!({"type": "hsaco", "ordinal": ordinal, "original_size": code.len()});
        if is_compressed {
            code = zstd::encode_all(&*code, 3).unwrap();
            file.extend((code.len() as u32).to_le_bytes());
        }
        blobs.push(json!({"offset": file.len(), "size": code.len()}));
        file.extend(code);
    }
    let targets = Vec::from_iter(entries.iter().map(|entry| entry.1));
    let mut contents = json!({"format_version": 1, "gfx_arches": targets, "toc": toc});
    if is_compressed {
        contents["compression_scheme"] = "zstd-per-kernel".into();
        (contents["zstd_offset"], contents["zstd_size"]) = (64.into(), (file.len() - 64).into());
    } else {
        contents["blobs"] = blobs.into();
    }
    let header = with_field(&file, 8, 8, file.len() as u64);
    [header, rmp_serde::to_vec(&contents).unwrap()].concat()
}

fn files() -> [(&'static str, Vec<u8>); 4] {
    let one = |is_compressed, target, code| archive(is_compressed, &[(UNIT, target, code)]);
    [
        (".kpack/demo_all.kpack", archive(false, &[])),
        (
            ".kpack/demo_gfx1100.kpack",
            one(true, "gfx1100", "k1100.co"),
        ),
        (".kpack/demo_gfx908.kpack", one(false, "gfx908", "k908.co")),
        ("kpack.so", fixture_bytes("amd/kpack.so")),
    ]
}

/// The files as `tree`, and as `tree.whl`.
fn split() -> Dir {
    let (dir, files) = (Dir::with(&["amd/k908.co", "amd/k1100.co"]), files());
    for (name, contents) in &files {
        dir.write(format!("tree/{name}"), contents);
    }
    let members = files.each_ref().map(|(name, data)| (*name, &data[..]));
    dir.write("tree.whl", zip(&members));
    dir
}

fn kernels(dir: &Dir, paths: &str) -> Vec<String> {
    let report = dir
        .run(&format!("kernels --json {paths}"))
        .succeeds()
        .json();
    let mut kernels = rows(&report["kernels"], "target name registers code_size");
    kernels.sort();
    kernels
}

#[test]
fn a_split_library_has_the_kernels_of_its_archives_once() {
    let dir = split();
    let expected = kernels(&dir, "k908.co k1100.co");
    assert_eq!(expected.len(), 8);
    for path in ["tree/kpack.so", "tree/.kpack", "tree", "tree.whl"] {
        assert_eq!(kernels(&dir, path), expected, "{path}");
        dir.run(&format!("verify {path}")).succeeds();
    }
    for path in ["tree/kpack.so", "tree", "tree.whl"] {
        assert_eq!(verdict(&dir, path, "gfx1100"), "native", "{path}");
        assert_eq!(verdict(&dir, path, "gfx906"), "no", "{path}");
    }
}

#[test]
#[cfg(unix)]
fn archives_are_found_from_where_a_link_leads() {
    let dir = split();
    std::os::unix::fs::symlink("tree/kpack.so", dir.path("link.so")).unwrap();
    assert_eq!(images(&dir, "link.so", "target"), ["gfx1100", "gfx908"]);
}

#[test]
fn an_archive_is_a_file_of_containers() {
    let dir = split();
    let path = "tree/.kpack/demo_gfx1100.kpack";
    let listed = images(&dir, path, "section kind compression");
    assert_eq!(listed, [format!("{UNIT} amdgpu zstd")]);
    dir.run(&format!("unbundle {path} -o out")).succeeds();
    let written = dir.read(format!("out/{}", dir.names("out")[0]));
    assert_eq!(written, dir.read("k1100.co"));
}

#[test]
fn sizes_count_each_byte_once() {
    let dir = split();
    let total = |path: &str| -> Value {
        dir.run(&format!("size --json {path}")).succeeds().json()["total"].take()
    };
    let all: usize = files().iter().map(|(_, contents)| contents.len()).sum();
    assert_eq!(total("tree"), all);
    let frame = zstd::encode_all(&*dir.read("k1100.co"), 3).unwrap();
    let own = dir.read("tree/kpack.so").len() + dir.read("k908.co").len() + frame.len();
    assert_eq!(total("tree/kpack.so"), own);
}

#[test]
fn a_missing_archive_is_named() {
    let dir = split();
    let remove = |name| std::fs::remove_file(dir.path(format!("tree/.kpack/demo_{name}.kpack")));
    remove("gfx1100").unwrap();
    let checked = dir.run("check tree/kpack.so -g gfx1100");
    checked.exits(1).prints(".kpack/demo_gfx1100.kpack");
    remove("all").unwrap();
    assert_eq!(verdict(&dir, "tree", "gfx908"), "native");
    dir.run("list tree").prints("demo_all.kpack (not found)");
    remove("gfx908").unwrap();
    assert_eq!(verdict(&dir, "tree", "gfx908"), "unknown");
    dir.run("list tree").prints("@GFXARCH@.kpack (not found)");
}

#[test]
fn only_what_the_runtime_would_find_counts() {
    let dir = Dir::with(&["amd/kpack.so"]);
    let entries = [
        (UNIT, "gfx906", "k906.co"),
        ("lib/other.so#0", "gfx908", "k908.co"),
        ("lib/kpack.so#1", "gfx908", "k908.co"),
    ];
    dir.write(".kpack/demo_gfx908.kpack", archive(true, &entries));
    assert!(images(&dir, "kpack.so", "target").is_empty());
    assert_eq!(verdict(&dir, "kpack.so", "gfx908"), "unknown");

    let entries = ["gfx908", "gfx908:xnack-"].map(|target| (UNIT, target, "k908.co"));
    dir.write(".kpack/demo_all.kpack", archive(true, &entries));
    dir.run("check kpack.so -g gfx908:xnack-")
        .succeeds()
        .prints("in gfx908:xnack- code");
}

#[test]
fn a_stale_bundle_is_ignored() {
    let dir = Dir::new();
    let library = super::replaced(&fixture_bytes("amd/two.so"), b"FPIH", b"HIPK");
    dir.write("stale.so", library);
    assert_eq!(verdict(&dir, "stale.so", "gfx1100"), "unknown");
    assert!(images(&dir, "stale.so", "target").is_empty());
}

#[test]
fn a_damaged_archive_is_no_all_clear() {
    let dir = split();
    let name = "tree/.kpack/demo_gfx1100.kpack";
    let sound = dir.read(name);
    dir.write(name, &sound[..sound.len() - 9]);
    dir.run("check tree/kpack.so -g gfx1100")
        .exits(2)
        .says("demo_gfx1100.kpack: damaged or truncated");
    dir.write(name, with_field(&sound, 72, 4, 0));
    dir.run("kernels tree/kpack.so").exits(2);
    dir.write(name, with_field(&sound, 4, 4, 2));
    dir.run("list tree").exits(2).says("kpack version 2");
}

#[test]
fn pruning_leaves_out_the_archives_of_other_gpus() {
    let dir = split();
    for (input, output) in [("tree", "pruned"), ("tree.whl", "pruned.whl")] {
        let pruned = dir.run(&format!("prune {input} --keep gfx908 -o {output}"));
        pruned.succeeds().prints("demo_gfx1100.kpack");
        assert_eq!(kernels(&dir, output), kernels(&dir, "k908.co"));
    }
    let left = ["demo_all.kpack", "demo_gfx908.kpack"];
    assert_eq!(dir.names("pruned/.kpack"), left);

    let alone = dir.run("prune tree/kpack.so --keep gfx908 -o alone.so");
    alone.exits(2).says("in kpack archives");

    let shrunk = dir.run("shrink tree -o shrunk");
    shrunk.succeeds().prints("in kpack archives");
    for (name, contents) in files() {
        assert_eq!(dir.read(format!("shrunk/{name}")), contents);
    }
}
