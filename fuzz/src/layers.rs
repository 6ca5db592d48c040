//! Tar streams and container images that are built from a fuzzer's bytes, and rewritten.

use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Write};

use obundle_core::{Cause, Destination, Settings};
use tar::{Builder, EntryType, Header};

const CODE: &[u8] = include_bytes!("../../fixtures/amd/new.hipfb");
const NAMES: [&str; 12] = [
    "a",
    "./b",
    "c",
    "d/a",
    "d/b",
    "d",
    ".wh.a",
    ".wh.d",
    "d/.wh..wh..opq",
    "p-1.dist-info/RECORD",
    "DEBIAN/md5sums",
    "info/files",
];

/// An entry for each two bytes: its name, and its kind and contents.
pub fn layer(recipe: &[u8]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    // A layer may not have one path twice.
    let mut seen = HashSet::new();
    for pair in recipe
        .chunks_exact(2)
        .filter(|it| seen.insert(usize::from(it[0]) % NAMES.len()))
    {
        let pick = |byte: u8| NAMES[usize::from(byte) % NAMES.len()];
        let (name, other, mut header) = (pick(pair[0]), pick(pair[1] / 8), Header::new_gnu());
        let text = match name {
            "DEBIAN/md5sums" => format!("{:032}  {other}\n", 0),
            "info/files" => format!("{other}\n"),
            _ => format!("{other},,\n"),
        };
        let (kind, contents) = match pair[1] % 8 {
            0 | 1 => (EntryType::Link, &[][..]),
            2 => (EntryType::Symlink, &[][..]),
            3 => (EntryType::Directory, &[][..]),
            4 | 5 => (EntryType::Regular, CODE),
            _ => (EntryType::Regular, text.as_bytes()),
        };
        header.set_entry_type(kind);
        header.set_size(contents.len() as u64);
        if kind.is_hard_link() || kind.is_symlink() {
            header.set_link_name(other).unwrap();
        }
        builder.append_data(&mut header, name, contents).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// Shrinks an archive, and removes and links members as `choices` say. The result must read back.
pub fn rewrite(data: &[u8], choices: &[u8; 4]) -> Option<Vec<u8>> {
    // A thin archive names files of this machine.
    if data.starts_with(b"!<thin>") {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    std::fs::write(&input, data).unwrap();
    let name = |byte: u8| NAMES.get(usize::from(byte) % 20).map(|it| it.to_string());
    let mut settings = Settings::default();
    settings
        .remove
        .extend(choices[..2].iter().copied().filter_map(name));
    settings.options.exclude.extend(name(choices[2]));
    settings.link_duplicates = choices[3] % 2 == 1;
    settings.rocm = "7.0".parse().ok();
    settings.level = 1;
    settings.options.limits.max_size = 4 << 20;
    settings.options.limits.max_entries = 1000;
    settings.options.jobs = Some(std::num::NonZeroUsize::MIN);
    match obundle_core::shrink(input, &Destination::Path(output.clone()), &settings, &()) {
        Err(error) if matches!(error.cause(), Cause::BadResult(_)) => panic!("{error}"),
        Err(_) => None,
        Ok(_) => std::fs::read(output).ok(),
    }
}

/// Reads an archive with the `tar` crate alone. No hard link may lead to a name that is not there.
pub fn files(archive: &[u8]) -> Option<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries().ok()? {
        let (mut entry, mut contents) = (entry.ok()?, Vec::new());
        entry.read_to_end(&mut contents).ok()?;
        if entry.header().entry_type().is_hard_link() {
            let target = entry.link_name_bytes()?;
            contents = Vec::clone(files.get(target.strip_prefix(b"./").unwrap_or(&target))?);
        }
        files.insert(entry.path_bytes().into_owned(), contents);
    }
    Some(files)
}
