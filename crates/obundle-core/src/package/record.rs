//! The `RECORD` of a Python package, which lists each of its files with a hash and a size.

use std::io::{self, BufReader};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::io::source::{CHUNK_LEN, Rope};

/// The last two fields of a file's line.
#[derive(Clone)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of(contents: &Rope) -> io::Result<Fingerprint> {
        let mut hasher = Sha256::new();
        let size = io::copy(
            &mut BufReader::with_capacity(CHUNK_LEN, contents.reader()),
            &mut hasher,
        )?;
        let hash = URL_SAFE_NO_PAD.encode(hasher.finalize());
        Ok(Fingerprint(format!("sha256={hash},{size}")))
    }
}

/// If `name` is that of a `RECORD`, the part of it that the paths inside are relative to.
pub fn root_of(name: &[u8]) -> Option<&[u8]> {
    let directory = name.strip_suffix(b".dist-info/RECORD")?;
    Some(&directory[..memchr::memrchr(b'/', directory).map_or(0, |slash| slash + 1)])
}

/// Whether `name` is that of a signature over a `RECORD`.
pub fn is_signature(name: &[u8]) -> bool {
    let signed = name.strip_suffix(b".jws").or(name.strip_suffix(b".p7s"));
    signed.and_then(root_of).is_some()
}

/// The record with new lines for the paths that `change` knows: `Some(None)` for a file that is
/// gone. Other lines keep their bytes. `None` if no line changes.
pub fn update(
    record: &[u8],
    mut change: impl FnMut(&[u8]) -> Option<Option<Fingerprint>>,
) -> Option<Vec<u8>> {
    let mut updated = Vec::with_capacity(record.len());
    for line in record.split_inclusive(|byte| *byte == b'\n') {
        let text = line.trim_ascii_end();
        match path_field(text).and_then(|field| Some((field, change(&unquoted(field))?))) {
            None => updated.extend(line),
            Some((_, None)) => {}
            Some((field, Some(new))) => {
                updated.extend([field, b",", new.0.as_bytes(), &line[text.len()..]].concat());
            }
        }
    }
    (updated != record).then_some(updated)
}

/// The paths that a record lists.
pub fn paths(record: &[u8]) -> impl Iterator<Item = String> {
    let fields = record.split(|byte| *byte == b'\n').filter_map(path_field);
    fields.map(|field| String::from_utf8_lossy(&unquoted(field)).into_owned())
}

/// Only the path can hold a comma.
fn path_field(line: &[u8]) -> Option<&[u8]> {
    line.rsplitn(3, |byte| *byte == b',').nth(2)
}

fn unquoted(field: &[u8]) -> Vec<u8> {
    match field {
        [b'"', inner @ .., b'"'] => String::from_utf8_lossy(inner).replace("\"\"", "\"").into(),
        _ => field.to_vec(),
    }
}
