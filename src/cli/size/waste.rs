//! Bytes that a user can do something about.

use std::collections::{HashMap, HashSet};

use obundle_core::Kind;
use obundle_core::job::rewrite::Estimate;
use obundle_core::kernel::names::Name;

use super::amount::Amount;
use super::measure::Measured;

#[derive(Clone, Default)]
pub struct Repeats {
    /// The copies beyond the first, on all targets together.
    pub copies: u64,
    pub amount: Amount,
}

#[derive(Default)]
pub struct Waste {
    pub debug: Amount,
    pub prelink: Amount,
    pub shrinkable: Estimate,
    pub repeats: HashMap<Name, Repeats>,
    /// The kernels met so far in the current file. The code's length tells namesakes apart.
    seen: HashSet<(usize, usize, u64, Kind, bool)>,
    /// Pre-link code is waste only in a file that also has the linked result.
    file_prelink: Amount,
    file_has_linked: bool,
}

impl Waste {
    pub fn add(&mut self, measured: &Measured) {
        self.shrinkable.saving += measured.shrinkable.saving;
        self.shrinkable.needs_newer_rocm |= measured.shrinkable.needs_newer_rocm;
        for image in &measured.images {
            self.debug += image.debug;
            match measured.is_prelink {
                true => self.file_prelink += image.amount,
                false => self.file_has_linked = true,
            }
            for part in &image.symbols {
                let Some(code_size) = part.code_size else {
                    continue;
                };
                if !self.seen.insert((
                    part.name.address(),
                    image.target.address(),
                    code_size,
                    image.kind,
                    measured.is_prelink,
                )) {
                    let repeats = self.repeats.entry(part.name.clone()).or_default();
                    repeats.copies += 1;
                    repeats.amount += part.amount;
                }
            }
        }
    }

    /// The members of a static library end up in one program, so they count as one file.
    pub fn end_file(&mut self, is_outermost: bool) {
        let prelink = std::mem::take(&mut self.file_prelink);
        if std::mem::take(&mut self.file_has_linked) {
            self.prelink += prelink;
        }
        if is_outermost && !self.seen.is_empty() {
            self.seen = HashSet::new();
        }
    }
}
