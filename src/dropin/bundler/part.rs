//! One bundle of a file that is being unbundled.

use anyhow::Result;
use obundle_core::{Bytes, Rope};
use offload_bundle::Entry;
use offload_bundle::host::Object;

use super::job::Job;

/// How one bundle keeps its payloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Compressed,
    Sections,
}

/// One of the bundles that a linker may have joined into the file.
pub struct Part {
    pub bytes: Bytes,
    pub packing: Packing,
    pub entries: Vec<Entry>,
}

impl Part {
    /// Whether the entry's payload is the object itself.
    pub fn is_host_object(&self, entry: &Entry) -> bool {
        // `ld -r` joins the placeholders of several objects into a longer one.
        let is_placeholder = || self.bytes[entry.range()].iter().all(|byte| *byte == 0);
        self.packing == Packing::Sections && entry.id.is_host() && is_placeholder()
    }

    /// The payload of an entry in a part that is not compressed.
    pub fn payload(&self, entry: &Entry) -> Result<Rope> {
        if !self.is_host_object(entry) {
            return Ok(self.bytes.slice(entry.range()).into());
        }
        let plan = Object::parse(&self.bytes)?.retain_entries(|_| false)?;
        Ok(Rope::from_plan(&plan, [&self.bytes]))
    }

    /// Warns unless `repeats`, which are entries for one target, all have the same contents.
    pub fn check_repeats(&self, mut repeats: Vec<&Entry>, name: &str, job: &Job) -> Result<()> {
        repeats.sort_by_key(|entry| (entry.offset, entry.size));
        repeats.dedup_by_key(|entry| entry.range());
        let [first, _, ..] = repeats[..] else {
            return Ok(());
        };
        if repeats.iter().any(|entry| entry.size != first.size) || !self.are_equal(&repeats, job)? {
            let id = &first.id;
            crate::process::message::warning(format_args!(
                "{name} holds duplicate entries for '{id}' that differ; using the first"
            ));
        }
        Ok(())
    }

    /// `entries` are in file order, so a compressed bundle is decoded only once.
    fn are_equal(&self, entries: &[&Entry], job: &Job) -> Result<bool> {
        let is_compressed = self.packing == Packing::Compressed;
        let mut stream = is_compressed.then(|| job.stream(&self.bytes)).transpose()?;
        let mut load = |entry: &Entry| match &mut stream {
            Some(stream) => stream.load(entry.offset, entry.size),
            None => Ok(self.bytes.slice(entry.range())),
        };
        let first = load(entries[0])?;
        for entry in &entries[1..] {
            if !first.has_same_contents(&load(entry)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
