//! Bytes that a user can do something about.

use std::collections::{HashMap, HashSet};

use crate::format::image_info::Kind;
use serde::Serialize;

use crate::kernel::names::Name;

use super::amount::Amount;
use super::measure::Measured;

/// The copies of one kernel beyond the first, on all targets together.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Duplicate {
    /// The mangled name.
    pub name: Name,
    /// Their number.
    pub copies: u64,
    /// Their bytes.
    #[serde(flatten)]
    pub amount: Amount,
}

/// What could be saved. The amounts overlap.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Waste {
    /// Debug information in the device code.
    pub debug: Amount,
    /// All [`Duplicate`]s.
    pub duplicates: Amount,
    /// Pre-link code in files that also have its linked result.
    pub prelink: Amount,
    /// The length of the files in a directory that equal an earlier one.
    pub copies: u64,
    /// The unpacked bytes of the files that later layers of a container image delete or replace.
    pub hidden: u64,
    /// The bytes on disk that compression would save, going by a sample.
    pub compression_estimate: u64,
    /// The oldest runtimes that have to be named for that.
    #[serde(skip)]
    pub oldest: gpu_code_object::Needs,
}

#[derive(Default)]
pub struct WasteTally {
    waste: Waste,
    /// Each with its number of copies.
    duplicates: HashMap<Name, (Amount, u64)>,
    /// The kernels met so far in the current file. The code's length tells namesakes apart.
    seen: HashSet<(usize, usize, u64, Kind, bool)>,
    /// Pre-link code is waste only in a file that also has the linked result.
    file_prelink: Amount,
    file_has_linked: bool,
}

impl WasteTally {
    pub fn add(&mut self, measured: &Measured) {
        self.waste.compression_estimate += measured.shrinkable.saving;
        self.waste.oldest = self.waste.oldest.max(measured.shrinkable.oldest);
        for image in &measured.images {
            self.waste.debug += image.debug;
            if measured.is_prelink {
                self.file_prelink += image.amount;
            } else {
                self.file_has_linked = true;
            }
            for part in &image.symbols {
                let Some(code_size) = part.code_size else {
                    continue;
                };
                let (name, target) = (part.name.address(), image.target.address());
                if !self
                    .seen
                    .insert((name, target, code_size, image.kind, measured.is_prelink))
                {
                    let (amount, copies) = self.duplicates.entry(part.name.clone()).or_default();
                    *amount += part.amount;
                    *copies += 1;
                    self.waste.duplicates += part.amount;
                }
            }
        }
    }

    /// The most wasteful duplicates come first.
    pub fn finish(self) -> (Waste, Vec<Duplicate>) {
        let duplicate = |(name, (amount, copies))| Duplicate {
            name,
            copies,
            amount,
        };
        let mut all: Vec<_> = self.duplicates.into_iter().map(duplicate).collect();
        all.sort_by(|a, b| (b.amount, a.name.as_str()).cmp(&(a.amount, b.name.as_str())));
        (self.waste, all)
    }

    /// The members of a static library end up in one program, so they count as one file.
    pub fn end_file(&mut self, is_outermost: bool) {
        let prelink = std::mem::take(&mut self.file_prelink);
        if std::mem::take(&mut self.file_has_linked) {
            self.waste.prelink += prelink;
        }
        if is_outermost && !self.seen.is_empty() {
            self.seen = HashSet::new();
        }
    }
}
