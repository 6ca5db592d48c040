use std::io::Read;

use super::*;
use crate::inspect::{rows, with_fixtures, zip};

const RECORD: &str = "pkg-1.0.dist-info/RECORD";

fn record(members: &[(&str, &[u8])]) -> Vec<u8> {
    let lines = members
        .iter()
        .map(|(name, contents)| match name.contains(',') {
            true => record_line(&format!("\"{name}\""), contents),
            false => record_line(name, contents),
        });
    format!("{}{RECORD},,\r\n", String::from_iter(lines)).into()
}

fn wheel(members: &[(&str, &[u8])]) -> Vec<u8> {
    zip(&[members, &[(RECORD, &record(members))]].concat())
}

/// Each member's name and contents, with its CRC checked.
pub fn unzip(file: &[u8]) -> Vec<(String, Vec<u8>)> {
    let archive = rawzip::ZipArchive::from_slice(file).unwrap();
    let (mut entries, mut members) = (archive.entries(), Vec::new());
    while let Some(header) = entries.next_entry().unwrap() {
        let (entry, mut contents) = (archive.get_entry(header.wayfinder()).unwrap(), Vec::new());
        let mut reader = entry.verifying_reader(flate2::read::DeflateDecoder::new(entry.data()));
        reader.read_to_end(&mut contents).unwrap();
        members.push((
            String::from_utf8(header.file_path().as_ref().to_vec()).unwrap(),
            contents,
        ));
    }
    assert_eq!(members.len() as u64, archive.entries_hint());
    members
}

/// The names of the members, whose `RECORD` must be true.
fn checked_names(file: &[u8]) -> Vec<String> {
    let mut members = unzip(file);
    let (name, listed) = members.pop().unwrap();
    let borrowed: Vec<_> = members
        .iter()
        .map(|(name, contents)| (&name[..], &contents[..]))
        .collect();
    assert_eq!(
        (&name[..], String::from_utf8(listed)),
        (RECORD, String::from_utf8(record(&borrowed)))
    );
    members.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn a_shrunk_wheel_has_the_same_members_and_a_true_record() {
    let dir = with_fixtures();
    let members = [
        ("pkg/__init__.py", &b"import os\n"[..]),
        ("pkg/a,b.so", &dir.read("amd/two.so")),
        ("pkg/lib/multi.a", &dir.read("nvidia/multi.a")),
        ("pkg/k.co", &dir.read("amd/k908.co")),
    ];
    let report = dir
        .write("in.whl", wheel(&members))
        .run("shrink in.whl -o out.whl --json")
        .succeeds()
        .json();
    assert_eq!(
        rows(&report["files"], "members"),
        [r#"["pkg/a,b.so"]"#, r#"["pkg/lib/multi.a"]"#]
    );
    assert_eq!(
        checked_names(&dir.read("out.whl")),
        members.map(|(name, _)| name)
    );
    assert!(contents(&dir, "out.whl") == contents(&dir, "in.whl"));
    dir.run("shrink amd/two.so -o two.so").succeeds();
    assert!(unzip(&dir.read("out.whl"))[1].1 == dir.read("two.so"));
    dir.run("shrink --in-place in.whl").succeeds();
    dir.run("shrink --in-place out.whl")
        .succeeds()
        .prints("Nothing was changed");
    assert!(dir.read("in.whl") == dir.read("out.whl"));
}

#[test]
fn a_pruned_wheel_loses_the_code_objects_of_other_gpus() {
    let dir = with_fixtures();
    let members = [
        ("pkg/gfx906.co", &dir.read("amd/k906.co")[..]),
        ("pkg/gfx908.co", &dir.read("amd/k908.co")),
        ("pkg/both.so", &dir.read("amd/two.so")),
        ("pkg/other.o", &dir.read("amd/only.o")),
    ];
    let run = dir
        .write("in.whl", wheel(&members))
        .run("prune in.whl -k MI100 -o out.whl --json");
    let report = run.succeeds().says("had to stay").json();
    assert_eq!(
        rows(&report["removed"], "members"),
        [r#"["pkg/gfx906.co"]"#]
    );
    assert_eq!(
        rows(&report["untouched"][0]["files"], "members"),
        [r#"["pkg/other.o"]"#]
    );
    assert_eq!(
        checked_names(&dir.read("out.whl")),
        ["pkg/gfx908.co", "pkg/both.so", "pkg/other.o"]
    );
    assert!(unzip(&dir.read("out.whl"))[2].1 == dir.read("amd/only.o"));
    assert!(contents(&dir, "out.whl -t gfx908") == contents(&dir, "in.whl -t gfx908"));
}

#[test]
fn a_signed_wheel_is_copied_and_a_damaged_one_is_refused() {
    let dir = with_fixtures();
    let library = dir.read("amd/two.so");
    dir.write(
        "signed.whl",
        zip(&[
            ("a.so", &library),
            (RECORD, b""),
            ("pkg-1.0.dist-info/RECORD.jws", b"{}"),
        ]),
    );
    dir.run("shrink signed.whl -o out.whl")
        .succeeds()
        .prints("signed");
    assert!(dir.read("out.whl") == dir.read("signed.whl"));
    let mut damaged = wheel(&[("a.so", &library)]);
    damaged[3000] ^= 1;
    dir.write("damaged.whl", damaged)
        .run("shrink damaged.whl -o new.whl")
        .exits(2)
        .says("(a.so)");
    assert!(!dir.has("new.whl"));
}

#[test]
fn the_record_of_a_vendored_package_stays_true_and_so_does_its_line() {
    let dir = with_fixtures();
    let library = dir.read("amd/two.so");
    let inner = record_line("dep/lib.so", &library);
    let members = [
        ("pkg/_vendor/dep/lib.so", &library[..]),
        ("pkg/_vendor/dep-2.dist-info/RECORD", inner.as_bytes()),
    ];
    dir.write("in.whl", wheel(&members))
        .run("shrink in.whl -o out.whl")
        .succeeds();
    assert_eq!(checked_names(&dir.read("out.whl")).len(), 2);
    let new = unzip(&dir.read("out.whl"));
    assert!(new[0].1.len() < library.len());
    assert!(new[1].1 == record_line("dep/lib.so", &new[0].1).as_bytes());
}

#[test]
fn what_is_excluded_is_copied_as_it_is() {
    let dir = with_fixtures();
    let (library, other) = (dir.read("amd/two.so"), dir.read("amd/k906.co"));
    let members = [
        ("pkg/lib.so", &library[..]),
        ("pkg/tests/lib.so", &library),
        ("pkg/tests/k.co", &other),
    ];
    dir.write("in/pkg.whl", wheel(&members));
    for (name, contents) in members {
        dir.write(format!("in/{name}"), contents);
    }
    for (command, out) in [("shrink", "small"), ("prune -k gfx908", "slim")] {
        dir.run(&format!("{command} in -o {out} --exclude tests"))
            .succeeds();
        let rebuilt = dir.read(format!("{out}/pkg.whl"));
        assert_eq!(checked_names(&rebuilt), members.map(|(name, _)| name));
        for ((name, old), (_, new)) in members.iter().zip(unzip(&rebuilt)) {
            assert_eq!(new == *old, name.contains("tests"), "{name}");
            assert!(dir.read(format!("{out}/{name}")) == new, "{name}");
        }
    }
}

/// As Python's zipfile writes with `force_zip64`.
#[test]
fn a_zip64_field_beside_short_sizes_stays_true() {
    use crate::util::craft::field;
    let (dir, name) = (with_fixtures(), b"w/two.so");
    let contents = dir.read("amd/two.so");
    let mut crc = flate2::Crc::new();
    crc.update(&contents);
    let len = contents.len() as u32;
    let sizes = [crc.sum(), len, len].map(u32::to_le_bytes).concat();
    let common = [&[45, 0, 0, 0, 0, 0, 0, 0, 33, 0], &sizes[..], &[8, 0]].concat();
    let wide = [u64::from(len); 2].map(u64::to_le_bytes).concat();
    let body = [
        b"PK\x03\x04",
        &common[..],
        &[20, 0],
        name,
        &[1, 0, 16, 0],
        &wide,
        &contents,
    ]
    .concat();
    let directory = [b"PK\x01\x02\x2d\x03", &common[..], &[0; 16], name].concat();
    let place = [directory.len(), body.len()].map(|it| (it as u32).to_le_bytes());
    let end = [
        b"PK\x05\x06\0\0\0\0\x01\0\x01\0",
        &place.concat()[..],
        &[0, 0],
    ]
    .concat();
    dir.write("w.whl", [body, directory, end].concat());
    dir.run("prune w.whl -k gfx1100 --in-place").succeeds();
    let new = dir.read("w.whl");
    let size = field(&new, 22, 4);
    assert!(size < u64::from(len));
    assert_eq!([field(&new, 42, 8), field(&new, 50, 8)], [size; 2]);
}
