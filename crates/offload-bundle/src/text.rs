//! The text layout: each payload stands between two marker comments.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memmem};

use crate::{Bundle, Entry, EntryId, Error, Limits, MAGIC, Plan, Result};

/// The comment syntax that hides the markers from a compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Leader {
    /// `//`, for preprocessed source.
    Slashes,
    /// `#`, for assembly and dependency files.
    Hash,
    /// `;`, for LLVM IR.
    Semicolon,
}

impl Leader {
    /// Recognises a file that opens with a start marker, after white space at most.
    pub(crate) fn detect(data: &[u8]) -> Option<Leader> {
        let converted = from_utf16(data);
        let text = converted.as_deref().map_or(data, str::as_bytes);
        let text = without_bom(text).trim_ascii_start();
        let leaders = [Leader::Slashes, Leader::Hash, Leader::Semicolon];
        let leader = leaders
            .into_iter()
            .find(|leader| text.starts_with(leader.text().as_bytes()))?;
        let marker = &leader.marker("START").into_bytes()[1..];
        let is_cut_in_marker = text.len() >= "// __CLANG".len() && marker.starts_with(text);
        (text.starts_with(marker) || is_cut_in_marker).then_some(leader)
    }

    fn text(self) -> &'static str {
        match self {
            Leader::Slashes => "//",
            Leader::Hash => "#",
            Leader::Semicolon => ";",
        }
    }

    fn marker(self, word: &str) -> String {
        format!("\n{} {MAGIC}__{word}__ ", self.text())
    }
}

fn without_bom(data: &[u8]) -> &[u8] {
    data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(data)
}

/// The start of a file that has UTF-16's byte order mark, which is enough to recognise a marker.
fn from_utf16(data: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, _) = Encoding::for_bom(data).filter(|(encoding, _)| *encoding != UTF_8)?;
    Some(encoding.decode(&data[..data.len().min(128)]).0)
}

/// Reads all of `data`. Text outside the markers is skipped, so any other file has no entries.
///
/// A bundle whose line ends were converted to CRLF is read too; its payloads keep their CRLFs.
pub fn parse(data: &[u8], leader: Leader, limits: &Limits) -> Result<Bundle> {
    if from_utf16(data).is_some() && Leader::detect(data).is_some() {
        return Err(Error::Unsupported(
            "the text bundle was saved as UTF-16; convert it to UTF-8".into(),
        ));
    }
    let (start, end) = (leader.marker("START"), leader.marker("END"));
    let (starts, ends) = (memmem::Finder::new(&start), memmem::Finder::new(&end));
    let mut entries = Vec::new();
    let mut at = data.len() - without_bom(data).len();
    loop {
        // An editor may have trimmed the file's opening newline.
        let id_at = if data[at..].starts_with(&start.as_bytes()[1..]) && entries.is_empty() {
            Some(at + start.len() - 1)
        } else {
            starts
                .find(&data[at..])
                .map(|found| at + found + start.len())
        };
        let outside = &data[at..id_at.unwrap_or(data.len())];
        if let Some(stray) = ends.find(outside) {
            return Err(Error::malformed(
                (at + stray) as u64,
                "an end marker has no start marker",
            ));
        }
        let Some(id_at) = id_at else {
            let cut = outside
                .strip_prefix(b"\n")
                .filter(|_| at > 0)
                .unwrap_or(outside);
            // Before the first entry, any source file may look like the start of a marker.
            let harmless = if entries.is_empty() { "\n// __" } else { "\n" };
            if cut.len() > harmless.len() && start.as_bytes().starts_with(cut) {
                return Err(Error::malformed(
                    at as u64,
                    "the file is truncated in a start marker",
                ));
            }
            if entries.is_empty() && Leader::detect(data) == Some(leader) {
                let problem = "a marker does not start its line; were the line ends converted?";
                return Err(Error::malformed(at as u64, problem));
            }
            return Ok(Bundle {
                entries,
                size: data.len() as u64,
            });
        };

        let (id, crlf, id_end) = marker_id(data, id_at);
        let payload_at = data.len().min(id_end + 1);
        let shown = || String::from_utf8_lossy(&id[..id.len().min(100)]);
        let Some(size) = ends.find(&data[payload_at..]) else {
            let problem = format!("{} has no end marker; is the file truncated?", shown());
            return Err(Error::malformed(id_at as u64, problem));
        };
        let (closing_id, _, line_end) = marker_id(data, payload_at + size + end.len());
        if closing_id != id {
            let problem = format!("the end marker of {} names another entry", shown());
            return Err(Error::malformed((payload_at + size) as u64, problem));
        }
        let size = size - usize::from(crlf && data[payload_at..][..size].ends_with(b"\r"));
        let id = EntryId::from_stored(id)?;
        entries.push(Entry {
            id,
            offset: payload_at as u64,
            size: size as u64,
        });
        limits.check_entries(entries.len() as u64)?;
        at = line_end;
    }
}

/// The rest of a marker's line, whether it ends in CRLF, and where its newline is.
fn marker_id(data: &[u8], at: usize) -> (&[u8], bool, usize) {
    let end = memchr(b'\n', &data[at..]).map_or(data.len(), |found| at + found);
    let line = &data[at..end];
    (line.trim_ascii_end(), line.ends_with(b"\r"), end)
}

/// Plans a bundle of `(ID, payload)` pairs.
///
/// The layout has no escaping, so a payload that holds an end marker is refused.
pub fn write<'data>(
    entries: &[(impl AsRef<str>, &'data [u8])],
    leader: Leader,
) -> Result<Plan<'data>> {
    let (start, end) = (leader.marker("START"), leader.marker("END"));
    let mut plan = Plan::new();
    for (id, payload) in entries {
        let id = id.as_ref();
        if id.contains('\n') {
            return Err(Error::InvalidId(id.to_owned()));
        }
        if let Some(offset) = memmem::find(payload, end.as_bytes()) {
            return Err(Error::Unsupported(format!(
                "the input for {id} holds a bundle end marker at offset {offset}, \
                 so it could not be unbundled again"
            )));
        }
        plan.push(format!("{start}{id}\n").into_bytes());
        plan.push(*payload);
        plan.push(format!("{end}{id}\n").into_bytes());
    }
    Ok(plan)
}
