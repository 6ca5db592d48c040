//! The `RECORD` of a Python package, which lists each of its files with a hash and a size.

use std::io::{self, BufRead};
use std::ops::Range;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::{Entry, Identity, ManifestFormat, children, field};
use crate::io::os::path_from_bytes;

pub(super) struct Record;

/// Whether `path` is that of a `RECORD`.
pub fn is_record(path: &Path) -> bool {
    Record.root(path).is_some()
}

impl ManifestFormat for Record {
    fn root<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let directory = path.parent().filter(|_| path.ends_with("RECORD"))?;
        (directory.extension()? == "dist-info").then(|| directory.parent())?
    }

    /// A wheel's `.data` directory is installed all over an environment, and not only into the
    /// directory that has its `RECORD`.
    fn installed_in(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let mut sites = vec![directory.to_owned(), directory.join("Lib/site-packages")];
        for library in ["lib", "lib64"] {
            for python in children(&directory.join(library), "python")? {
                sites.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
            }
        }
        let mut records = Vec::new();
        for site in sites {
            records.extend(
                children(&site, ".dist-info")?
                    .iter()
                    .map(|it| it.join("RECORD")),
            );
        }
        Ok(records)
    }

    fn hash(&self, contents: &mut dyn BufRead) -> io::Result<String> {
        let mut hasher = Sha256::new();
        io::copy(contents, &mut hasher)?;
        let hash = URL_SAFE_NO_PAD.encode(hasher.finalize());
        Ok(format!("sha256={hash}"))
    }

    fn entries(&self, text: &[u8]) -> Vec<Entry> {
        rows(text).map(|(_, entry)| entry).collect()
    }

    fn update(&self, text: &[u8], map: &dyn Fn(&Entry) -> Option<Entry>) -> Vec<u8> {
        let (mut updated, mut done) = (Vec::with_capacity(text.len()), 0);
        for (row, old) in rows(text) {
            match map(&old) {
                Some(new) if new == old => {}
                Some(new) => {
                    // Only the path can hold a comma.
                    let path = text[row.clone()].rsplitn(3, |byte| *byte == b',').last();
                    updated.extend(&text[done..row.start + path.map_or(0, <[u8]>::len)]);
                    updated.extend(format!(",{},{}", new.hash, new.size.unwrap_or(0)).bytes());
                    done = row.end;
                }
                None => {
                    updated.extend(&text[done..row.start]);
                    done = text.len() - text[row.end..].trim_ascii_start().len();
                }
            }
        }
        updated.extend(&text[done..]);
        updated
    }

    fn fills_in(&self) -> bool {
        true
    }

    /// The name is as `pip list` prints it. The directory's own, `NAME-VERSION.dist-info`, has lost
    /// its dashes.
    fn identify(&self, path: &Path, read: &dyn Fn(&Path) -> Vec<u8>) -> Option<Identity> {
        let stem = path.parent()?.file_stem()?.to_string_lossy();
        let (name, version) = stem.split_once('-').unzip();
        let metadata = read(&path.with_file_name("METADATA"));
        let metadata = String::from_utf8_lossy(&metadata);
        Some(Identity {
            name: field(&metadata, "Name:").unwrap_or_else(|| name.unwrap_or(&stem).into()),
            version: field(&metadata, "Version:").or(version.map(Into::into)),
            owns_root: false,
        })
    }

    fn is_signature(&self, path: &Path) -> bool {
        let is_signature = path
            .extension()
            .is_some_and(|it| it == "jws" || it == "p7s");
        is_signature && is_record(&path.with_extension(""))
    }
}

/// Each row's place, without the line's end, and what it says.
fn rows(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Entry)> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder.has_headers(false).flexible(true).from_reader(text);
    let (mut row, mut done) = (csv::ByteRecord::new(), 0);
    std::iter::from_fn(move || {
        while reader.read_byte_record(&mut row).ok()? {
            let start = text.len() - text[done..].trim_ascii_start().len();
            done = reader.position().byte() as usize;
            if row.len() == 3 {
                let entry = Entry {
                    path: path_from_bytes(&row[0]),
                    hash: String::from_utf8_lossy(&row[1]).into_owned(),
                    size: String::from_utf8_lossy(&row[2]).parse().ok(),
                };
                return Some((start..text[..done].trim_ascii_end().len(), entry));
            }
        }
        None
    })
}
