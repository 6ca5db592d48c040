//! tar, deb and conda packages, saved container images, and files that are only compressed.

use tar::{Builder, EntryType, Header};

use super::check::verdict;
use super::{images, rows, zip};
use crate::util::craft::{archive, noise};
use crate::util::layers::{Layout, gzip, zstd};
use crate::util::{Dir, fixture_bytes};

const KEYS: &str = "target kind size";

/// The files, and a hard and a symbolic link to the first.
fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (name, contents) in files {
        let mut header = Header::new_gnu();
        header.set_size(contents.len() as u64);
        builder.append_data(&mut header, name, *contents).unwrap();
    }
    for (name, kind) in [("hard", EntryType::Link), ("soft", EntryType::Symlink)] {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        builder.append_link(&mut header, name, files[0].0).unwrap();
    }
    builder.into_inner().unwrap()
}

fn plain() -> Vec<u8> {
    let name = format!("{}two.so", "long/".repeat(30));
    let (library, data) = (fixture_bytes("amd/two.so"), noise(1, 100_000));
    tar(&[(&name, &library), ("data", &data)])
}

/// A directory with `two.so`, and under `all` the packages that hold it once.
fn packages() -> (Dir, Vec<String>) {
    let (dir, plain) = (Dir::with(&["amd/two.so"]), plain());
    let (first, second) = plain.split_at(5000);
    let xz = fixture_bytes("amd/two.tar.xz");
    let deb = [("debian-binary", &b"2.0\n"[..]), ("data.tar.xz", &xz)];
    let conda = [
        ("metadata.json", &b"{}"[..]),
        ("pkg.tar.zst", &zstd(&plain)),
    ];
    let files = [
        ("p.conda", zip(&conda)),
        ("p.deb", archive(&deb)),
        ("p.image", Layout::of(&[gzip(&plain)]).archive()),
        ("p.tar", plain.clone()),
        ("p.tar.bz2", fixture_bytes("amd/two.tar.bz2")),
        (
            "p.tar.gz",
            [gzip(first), gzip(second), vec![0; 99]].concat(),
        ),
        ("p.tar.xz", xz.clone()),
        ("p.tar.zst", zstd(&plain)),
    ];
    for (name, contents) in &files {
        dir.write(format!("all/{name}"), contents);
    }
    (dir, files.map(|(name, _)| name.to_owned()).into())
}

#[test]
fn a_package_has_the_images_of_its_files() {
    let (dir, names) = packages();
    let expected = images(&dir, "two.so", KEYS);
    for path in names.iter().map(|name| format!("all/{name}")) {
        assert_eq!(images(&dir, &path, KEYS), expected, "{path}");
        let report = dir.run(&format!("check --json -g gfx1100 {path}")).json();
        let mut verdicts = rows(&report["results"], "verdict");
        verdicts.dedup();
        assert_eq!(verdicts, ["native"]);
        dir.run(&format!("verify {path}")).succeeds();
    }
}

#[test]
fn each_package_file_is_a_package() {
    let (dir, names) = packages();
    let report = dir.run("check --json --by package all -g gfx1100").json();
    let mut found = rows(&report["packages"], "name");
    found.retain(|name| name != "all");
    assert_eq!(found, names);
}

#[test]
fn a_compressed_file_reads_as_its_contents() {
    let dir = Dir::with(&["amd/k908.co"]);
    let code = dir.read("k908.co");
    dir.write("k.co.gz", gzip(&code));
    dir.write("k.hsaco.zst", zstd(&code));
    for name in ["k.co.gz", "k.hsaco.zst"] {
        assert_eq!(images(&dir, name, KEYS), images(&dir, "k908.co", KEYS));
    }
    dir.write("notes.gz", gzip(b"words"));
    assert_eq!(verdict(&dir, "notes.gz", "gfx908"), "host-only");
}

#[test]
fn a_package_that_is_cut_short_is_damaged() {
    let (dir, names) = packages();
    for name in names {
        let whole = dir.read(format!("all/{name}"));
        dir.write("cut", &whole[..whole.len() / 2]);
        dir.run("list cut").exits(2);
    }
}

#[test]
fn a_stream_is_held_to_the_limits() {
    let (dir, mut code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    code.resize(4 << 20, 0);
    dir.write("k.zst", zstd(&code));
    dir.write("k.tar.zst", zstd(&tar(&[("k.co", &code)])));
    for name in ["k.zst", "k.tar.zst"] {
        let listed = dir
            .command("list")
            .arg(name)
            .env("OBUNDLE_MAX_SIZE", "1000000")
            .run();
        listed.exits(2).says("over the limit");
    }
    let name = "n".repeat(2 << 20);
    dir.write("name.tar.zst", zstd(&tar(&[(&name, b"")])));
    dir.run("list name.tar.zst").exits(2).says("headers");
}

#[test]
fn a_pruned_package_has_the_images_of_its_pruned_files() {
    let (dir, names) = packages();
    dir.run("prune two.so --keep gfx1100 -o one.so").succeeds();
    for name in &names {
        let command = format!("prune all/{name} --keep gfx1100 -o {name}");
        dir.run(&command).succeeds();
        assert_eq!(images(&dir, name, KEYS), images(&dir, "one.so", KEYS));
        assert_eq!(dir.read(name)[..2], dir.read(format!("all/{name}"))[..2]);
        dir.run(&format!("verify {name}")).succeeds();
    }
}

#[test]
fn a_tar_archive_without_a_magic_is_read() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    let (mut builder, mut header) = (Builder::new(Vec::new()), Header::new_old());
    header.set_size(code.len() as u64);
    builder.append_data(&mut header, "k.co", &code[..]).unwrap();
    dir.write("old.tar.gz", gzip(&builder.into_inner().unwrap()));
    assert_eq!(images(&dir, "old.tar.gz", "target"), ["gfx908"]);
}

#[test]
fn archives_that_are_not_read_are_not_host_only() {
    let application = [&b"#!/usr/bin/python3\n"[..], &zip(&[("a.py", b"")])].concat();
    for contents in [&application[..], b"\x04\x22\x4d\x18\x64\x40", b"hsqs\x02\0"] {
        let dir = Dir::new();
        dir.write("tree/file", contents);
        assert_eq!(verdict(&dir, "tree", "gfx908"), "unknown");
        dir.run("list tree/file")
            .exits(2)
            .says("does not look into");
    }
}

#[test]
fn ptx_after_line_markers_is_found_in_an_archive() {
    for marker in ["# 1 \"k.ptx\"\n", "#line 1 \"k.ptx\"\n"] {
        let (dir, ptx) = (Dir::new(), fixture_bytes("nvidia/v13_sm_90a.ptx"));
        dir.write(
            "k.tar",
            tar(&[("k.ptx", &[marker.as_bytes(), &ptx].concat())]),
        );
        assert_eq!(images(&dir, "k.tar", "target kind"), ["sm_90a ptx"]);
    }
}
