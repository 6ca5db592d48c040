//! Divides what is not device code.

use std::collections::HashSet;

use super::amount::Amount;
use crate::error::{Key, Location};
use crate::job::copies::{self, Candidate};
use crate::tree::walk::FileEnd;
use crate::tree::whole::Whole;

#[derive(Default)]
pub struct HostTally {
    /// Each file, with its bytes that lie in no container.
    files: Vec<(Whole, u64)>,
    /// The bytes of the containers since the last of `files`.
    pub in_containers: u64,
    on_disk: Vec<Candidate>,
    copies: HashSet<Key>,
}

impl HostTally {
    pub fn end_file(&mut self, end: FileEnd) {
        let path = end.location.path();
        if end.size_on_disk > 0
            && end.location.members().is_empty()
            && !end.is_named
            && let Ok(metadata) = path.symlink_metadata()
            && metadata.is_file()
        {
            self.on_disk.push(Candidate {
                names: vec![path.to_owned()],
                size: [metadata.len(), 0],
                metadata,
                hash: None,
            });
        }
        if let Some(whole) = end.whole.filter(|it| it.is_library() && !it.is_package) {
            let rest = whole
                .len
                .saturating_sub(std::mem::take(&mut self.in_containers));
            self.files.push((*whole, rest));
        }
    }

    /// Compares the files on disk, and gives the length of the repeats.
    pub fn find_copies(&mut self) -> crate::error::Result<u64> {
        let sets = copies::equal_sets(std::mem::take(&mut self.on_disk))?;
        let repeats = || sets.iter().flat_map(|set| &set[1..]);
        self.copies = repeats()
            .map(|it| Location::of_path(&it.names[0]).key())
            .collect();
        Ok(repeats().map(|it| it.size[0]).sum())
    }

    pub fn rows(&self) -> [(&'static str, Amount); 6] {
        let mut rows = [
            "[copies of files]",
            "[static libraries]",
            "[host code]",
            "[host symbols]",
            "[host debug data]",
            "[host data]",
        ]
        .map(|name| (name, Amount::default()));
        for (file, rest) in &self.files {
            let all_if = |holds| if holds { *rest } else { 0 };
            let (host, mut left) = (file.host, *rest);
            let parts = [
                all_if(self.copies.contains(&file.location.key())),
                all_if(file.is_static_library),
                host.code,
                host.symbols,
                host.debug,
                all_if(host.is_host),
            ];
            for ((_, amount), part) in rows.iter_mut().zip(parts) {
                let size = part.min(left);
                left -= size;
                let stored = (size as f64 * file.density) as u64;
                *amount += Amount { stored, size };
            }
        }
        rows
    }
}
