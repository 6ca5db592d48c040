//! Tar files, conda and Debian packages, and their lists of files.

use serde_json::{Value, json};

use super::images::libraries;
use crate::util::craft::{archive, noise};
use crate::util::layers::*;
use crate::util::{Dir, fixture_bytes};

const PRUNE: &str = "prune --keep gfx1100";

fn md5sums(library: &[u8]) -> String {
    let md5: String = fast_md5::digest(library)
        .iter()
        .map(|it| format!("{it:02x}"))
        .collect();
    md5 + "  lib/k.so\n"
}

fn conda_paths(library: &[u8], key: &str) -> Value {
    let entry = |path| json!({"_path": path, key: sha256(library), "size_in_bytes": library.len()});
    json!([entry("lib/k.so"), entry("lib/link.so")])
}

fn pruned(dir: &Dir, package: &[u8], options: &str) -> Vec<u8> {
    dir.write("in", package);
    dir.run(&format!("{PRUNE} in -o out {options}")).succeeds();
    dir.read("out")
}

#[test]
fn a_conda_list_follows_the_files_that_come_after_it() {
    let (dir, two, one) = libraries();
    let items = |library: &[u8], files: &str| {
        let paths = json!({"paths": conda_paths(library, "sha256")});
        vec![
            file("info/files", files),
            file("info/paths.json", format!("{paths:#}")),
            file("lib/k.so", library),
            symlink("lib/link.so", "k.so"),
        ]
    };
    let mut old = items(&two, "lib/k.a\nlib/k.so\n");
    old.push(file("lib/k.a", "static"));
    let new = pruned(&dir, &gzip(&tar(&old)), "--remove *.a");
    assert_eq!(untar(&new), items(&one, "lib/k.so\n"));
}

#[test]
fn a_list_follows_the_removal_of_its_own_other_name() {
    let (dir, record) = (Dir::new(), "p-1.dist-info/RECORD");
    dir.write("in", tar(&[file("a", "a,,\n"), hard_link(record, "a")]));
    dir.run("shrink in --remove a -o out").succeeds();
    assert_eq!(untar(&dir.read("out")), [file(record, "")]);
}

#[test]
fn a_symbolic_link_stays_while_a_hard_link_needs_it() {
    let dir = Dir::new();
    let old = [
        file("k.a", "static"),
        symlink("l.a", "k.a"),
        hard_link("m", "l.a"),
    ];
    dir.write("in", tar(&old));
    dir.run("shrink in --remove *.a -o out")
        .succeeds()
        .prints("l.a links to a file that was left out");
    assert_eq!(untar(&dir.read("out")), old[1..]);
}

#[test]
fn a_list_follows_a_member_whose_name_leads_through_a_link() {
    let (dir, two, one) = libraries();
    let items = |library: &[u8]| {
        vec![
            symlink("lib", "usr/lib"),
            file("lib/k.so", library),
            file("var/lib/dpkg/info/k.md5sums", md5sums(library)),
        ]
    };
    assert_eq!(untar(&pruned(&dir, &tar(&items(&two)), "")), items(&one));
}

#[test]
fn a_manifest_follows_another_that_it_lists() {
    let (dir, two, one) = libraries();
    let items = |library: &[u8]| {
        let sums = md5sums(library);
        let record = super::record_line("DEBIAN/md5sums", sums.as_bytes());
        vec![
            file("k-1.dist-info/RECORD", record),
            file("DEBIAN/md5sums", sums),
            file("lib/k.so", library),
        ]
    };
    assert_eq!(untar(&pruned(&dir, &tar(&items(&two)), "")), items(&one));
}

#[test]
fn a_debian_package_gets_new_hashes_and_a_new_size() {
    let (dir, two, one) = libraries();
    let package = |library: &[u8]| {
        let control = format!(
            "Package: k\nInstalled-Size: {}\n",
            library.len().div_ceil(1024) + 2
        );
        let control = tar(&[
            file("./control", control),
            file("./md5sums", md5sums(library)),
        ]);
        let data = tar(&[file("./lib/k.so", library)]);
        archive(&[
            ("debian-binary", b"2.0\n"),
            ("control.tar", &control),
            ("data.tar", &data),
        ])
    };
    assert!(two.len() - one.len() > 1024);
    assert!(pruned(&dir, &package(&two), "") == package(&one));
}

#[test]
fn the_lists_of_an_installed_tree_follow_a_file_that_is_named_alone() {
    let (dir, two, one) = libraries();
    let meta =
        |library| json!({"paths_data": {"paths": [conda_paths(library, "sha256_in_prefix")[0]]}});
    dir.write("root/lib/k.so", &two);
    dir.write("root/conda-meta/k-1-0.json", meta(&two).to_string());
    dir.write("root/var/lib/dpkg/info/k.md5sums", md5sums(&two));
    dir.run(&format!("{PRUNE} --in-place root/lib/k.so"))
        .succeeds();
    assert_eq!(
        dir.text("root/conda-meta/k-1-0.json"),
        format!("{:#}", meta(&one))
    );
    assert_eq!(dir.text("root/var/lib/dpkg/info/k.md5sums"), md5sums(&one));
}

#[cfg(unix)]
#[test]
fn packages_are_judged_one_by_one_on_disk_and_in_an_image() {
    let (dir, two, one) = libraries();
    let conda = json!({"name": "by-conda", "version": "2", "files": ["lib/c.so"]});
    let items = [
        file("env/conda-meta/c-2-0.json", conda.to_string()),
        file("env/lib/c.so", &one),
        file("site/p-1.dist-info/METADATA", "Name: by-pip\nVersion: 1\n"),
        file("site/p-1.dist-info/RECORD", "p.so,,\n"),
        file("site/p.so", &two),
        file("usr/lib/k.so", &one),
        symlink("lib", "usr/lib"),
        file("var/lib/dpkg/info/by-dpkg:amd64.md5sums", md5sums(&one)),
        file("var/lib/dpkg/status", "Package: by-dpkg\nVersion: 3\n"),
    ];
    for (name, item) in &items {
        if let Item::File(contents) = item {
            dir.write(format!("root/{name}"), contents);
        }
    }
    std::os::unix::fs::symlink("usr/lib", dir.path("root/lib")).unwrap();
    let (lower, upper) = items.split_at(4);
    dir.write(
        "image",
        Layout::of(&[gzip(&tar(lower)), tar(upper)]).archive(),
    );
    for path in ["root", "image"] {
        let report = dir
            .run(&format!("check --json --by package -g gfx908 {path}"))
            .json();
        let describe = |it: &Value| format!("{} {} {}", it["name"], it["version"], it["verdict"]);
        let found: Vec<_> = report["packages"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect();
        let expected = [
            r#""by-conda" "2" "no""#,
            r#""by-dpkg" "3" "no""#,
            r#""by-pip" "1" "native""#,
        ];
        assert_eq!(found, expected, "{path}");
    }
}

#[test]
fn pax_records_stay_and_their_size_follows() {
    let (dir, two, one) = libraries();
    let attribute = ("SCHILY.xattr.security.capability", &b"\x01\n= \0"[..]);
    let mut builder = tar::Builder::new(Vec::new());
    let size = two.len().to_string();
    builder
        .append_pax_extensions([("size", size.as_bytes()), attribute])
        .unwrap();
    let old = [&builder.get_ref()[..], &tar(&[file("k.so", &two)])].concat();
    let new = pruned(&dir, &old, "");
    assert_eq!(untar(&new), [file("k.so", one)]);
    let record = [attribute.0.as_bytes(), b"=", attribute.1].concat();
    assert!(new.windows(record.len()).any(|it| it == record));
}

#[test]
fn names_that_lead_out_are_only_data() {
    let (dir, two, one) = libraries();
    let with_name = |library: &[u8]| {
        let mut bytes = tar(&[file("xx/k.so", library)]);
        bytes[..2].copy_from_slice(b"..");
        let mut header = tar::Header::from_byte_slice(&bytes[..512]).clone();
        header.set_cksum();
        [header.as_bytes(), &bytes[512..]].concat()
    };
    dir.write("sub/in", with_name(&two));
    dir.run(&format!("{PRUNE} --in-place sub/in")).succeeds();
    assert_eq!(untar(&dir.read("sub/in")), [file("../k.so", one)]);
    assert_eq!(dir.names(""), ["one.so", "sub", "two.so"]);
}

#[test]
fn equal_members_become_hard_links_unless_they_are_excluded() {
    let (dir, two, one) = libraries();
    let old = [
        file("a.so", &two),
        file("b.so", &one),
        file("c", "x"),
        file("d", "x"),
        file("e", "x"),
    ];
    let new = pruned(&dir, &gzip(&tar(&old)), "--link-duplicates --exclude e");
    let expected = [
        file("a.so", one),
        hard_link("b.so", "a.so"),
        file("c", "x"),
        hard_link("d", "c"),
        file("e", "x"),
    ];
    assert_eq!(untar(&new), expected);
}

#[test]
fn a_file_stays_if_a_kept_gpu_links_to_it() {
    let (dir, two, one) = libraries();
    let table = |gpu| format!("rocblas/library/TensileLibrary_lazy_{gpu}.dat");
    let link = |gpu, to| symlink(&table(gpu), &format!("TensileLibrary_lazy_{to}.dat"));
    let kept = |library| {
        vec![
            file("librocblas.so", library),
            file(&table("gfx1101"), "a"),
            link("gfx1100", "gfx1101"),
            file(
                "rocblas/library/Kernels.so-000-gfx1100.hsaco",
                fixture_bytes("amd/k1100.co"),
            ),
        ]
    };
    let mut old = kept(&two);
    old.extend([file(&table("gfx1030"), "b"), link("gfx1031", "gfx1030")]);
    assert_eq!(untar(&pruned(&dir, &tar(&old), "")), kept(&one));
}

#[test]
fn the_size_limit_holds_for_one_member_at_a_time() {
    let (dir, mut code) = (Dir::new(), fixture_bytes("amd/two.so"));
    code.extend(noise(1, 1000));
    let items: Vec<_> = (0..40).map(|it| file(&format!("{it}.so"), &code)).collect();
    dir.write("in", zstd(&tar(&items)));
    let limit = (code.len() * 10).to_string();
    let list = dir
        .command("check --gpu gfx1100 in")
        .env("OBUNDLE_MAX_SIZE", limit);
    list.run().succeeds();
}

#[test]
fn an_unread_member_is_not_taken_for_one_without_code() {
    let (dir, two, _) = libraries();
    dir.write("in", tar(&[file("k.so", &two[..two.len() / 2])]));
    dir.run(&format!("{PRUNE} in -o out"))
        .exits(2)
        .says("in(k.so)");
}
