//! How one branch of NVIDIA's driver loads from a fatbin.
//!
//! It ranks the entries by their headers and opens only the winner. If that fails, nothing else is
//! tried. All rules were run, except those for Jetsons and for the oldest driver that code needs.
//! `fixtures/runtimes/cuda.txt` has the answers.

use std::cmp::Reverse;

use super::mismatch::Obstacle;
use super::needs::Needs;
use super::outcome::Doubt;
use super::table::{Entry, Form, Packing, Table};
use super::{Search, Span};
use crate::target::{Kind, Suffix, Target};
use crate::version::{DriverVersion, Version};

/// Branches that choose alike. Those before 575 were not run, and are taken to be like it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Branch {
    /// It ranks PTX without regard to its suffix.
    R575,
    /// It passes over PTX that its suffix rules out.
    R590,
    /// It also takes the cubins of sm_87 and sm_88 on sm_89.
    R595,
}

const fn span(release: Branch, first: u32, last: u32) -> Span<Branch, DriverVersion> {
    Span {
        release,
        first: DriverVersion::new(first),
        last: DriverVersion::new(last),
    }
}

pub(super) const BRANCHES: &[Span<Branch, DriverVersion>] = &[
    span(Branch::R575, 0, 575),
    span(Branch::R590, 590, 590),
    span(Branch::R595, 595, u32::MAX),
];

/// The last driver that passes over CUDA 13's cubins for another SM, and so picks what no later one does.
pub(super) const LAST_OF_CUDA_12: DriverVersion = DriverVersion::new(575);

/// NVIDIA's systems on a chip. sm_101 became sm_110 in CUDA 13.
const JETSON_SMS: [u32; 8] = [32, 53, 62, 72, 87, 88, 101, 110];

pub(super) struct Driver<'a> {
    pub sm: u32,
    pub branch: Branch,
    /// `None` for one that is new enough for all code.
    pub version: Option<DriverVersion>,
    pub table: &'a Table,
}

impl<'a> Driver<'a> {
    pub fn search(&self) -> Search<'a> {
        let mut ranked: Vec<_> = (self.table.labelled())
            .filter_map(|(entry, label)| Some((entry, label, self.finds(entry, label).ok()?)))
            .collect();
        ranked.sort_by_key(|&(entry, label, _)| self.rank(entry, label));
        let mut search = Search::default();
        for (entry, _, doubt) in ranked {
            search.picks.push(entry);
            search.doubt = search.doubt.or(doubt);
            if doubt.is_none() {
                return search;
            }
        }
        search.may_find_nothing = true;
        search
    }

    /// Lowest first: cubins before PTX, then the nearest SM, then the narrowest suffix.
    fn rank(&self, entry: &Entry, label: &Target) -> impl Ord + use<> {
        let (sm, mut suffix) = sm_and_suffix(label).unwrap_or((0, Suffix::None));
        let (is_ptx, is_old) = (entry.form == Form::Ptx, self.branch == Branch::R575);
        if is_ptx && is_old {
            suffix = Suffix::None;
        }
        let takes_last = sm == self.sm && suffix == Suffix::None && (is_ptx || is_old);
        // For these two SMs, a cubin of CUDA 13 beats an equal one of CUDA 12.
        let is_outdated = !is_old
            && matches!((sm, suffix), (100 | 120, Suffix::None))
            && matches!(entry.version, Some(Version::Toolkit(..13, _)));
        let tie = if takes_last {
            (false, false, usize::MAX - entry.index)
        } else {
            (entry.loses_ties && !is_ptx, is_outdated, entry.index)
        };
        (is_ptx, Reverse((sm, suffix)), tie)
    }

    /// Whether the entry would be found if no other came first.
    pub fn can_find(&self, entry: &Entry) -> Result<(), Obstacle> {
        let label = entry.label.as_ref().ok_or(Obstacle::Vendor)?;
        self.runs(label, entry.form)?;
        self.finds(entry, label).map(drop)
    }

    /// Whether the entry's header lets it take part in the ranking.
    fn finds(&self, entry: &Entry, label: &Target) -> Result<Option<Doubt>, Obstacle> {
        let doubt = match self.runs(label, entry.form) {
            Err(Obstacle::ExactSm | Obstacle::FamilySm)
                if entry.form == Form::Ptx && self.branch == Branch::R575 =>
            {
                None
            }
            other => other?,
        };
        // From sm_100 on, the header says which other SMs a cubin suits, in its release's terms.
        let is_of_other_sm = sm_and_suffix(label).is_some_and(|(sm, _)| sm >= 100 && sm != self.sm);
        if is_of_other_sm && entry.form == Form::MachineCode {
            self.is_new_enough(entry.version.map(Needs::from).unwrap_or_default())?;
        }
        match self.table.packing {
            _ if entry.form == Form::NeedsLinking => Err(Obstacle::NeedsLinking),
            _ if entry.is_empty => Err(Obstacle::Empty),
            Packing::Fatbin { size } if i32::try_from(size).is_err() => Err(Obstacle::HugeFatbin),
            _ => Ok(doubt),
        }
    }

    /// Whether the payload loads once it has won.
    pub fn can_load(&self, entry: &Entry) -> Result<(), Obstacle> {
        match (&entry.own_target, &entry.label) {
            (Some(own), label) if Some(own) != label.as_ref() => {
                let held = |_| Obstacle::HoldsOther(own.clone());
                self.runs(own, entry.form).map_err(held)?;
            }
            (_, Some(label)) => _ = self.runs(label, entry.form)?,
            (_, None) => {}
        }
        self.is_new_enough(Needs::of_nvidia(entry))
    }

    fn is_new_enough(&self, needs: Needs) -> Result<(), Obstacle> {
        match (self.version, needs.driver) {
            (Some(version), Some(needed)) if version < needed => Err(Obstacle::OldDriver(needed)),
            _ => Ok(()),
        }
    }

    fn runs(&self, target: &Target, form: Form) -> Result<Option<Doubt>, Obstacle> {
        let (sm, suffix) = sm_and_suffix(target).ok_or(Obstacle::Vendor)?;
        let is_ptx = form == Form::Ptx;
        let has_suffix = !matches!(
            (suffix, sm),
            (Suffix::Exact, ..90) | (Suffix::Family, ..100)
        );
        if sm == self.sm && !has_suffix {
            Err(Obstacle::NoSuchTarget)
        } else if sm == self.sm || (is_ptx && suffix == Suffix::None && sm < self.sm) {
            Ok(None)
        } else if matches!((self.sm, sm), (101, 110) | (110, 101)) {
            Ok(Some(Doubt::Renamed))
        } else if sm > self.sm {
            Err(Obstacle::NewerSm)
        } else if suffix == Suffix::Exact {
            Err(Obstacle::ExactSm)
        } else if sm / 10 == self.sm / 10 {
            self.runs_older_minor(sm)
        } else if is_ptx {
            Err(Obstacle::FamilySm)
        } else {
            Err(Obstacle::OlderMajor)
        }
    }

    fn runs_older_minor(&self, sm: u32) -> Result<Option<Doubt>, Obstacle> {
        match sm {
            _ if JETSON_SMS.contains(&self.sm) => Ok(Some(Doubt::Jetson)),
            87 | 88 if self.branch == Branch::R595 => Ok(None),
            87 | 88 | 101 => Err(Obstacle::Jetson),
            _ => Ok(JETSON_SMS.contains(&sm).then_some(Doubt::Jetson)),
        }
    }
}

fn sm_and_suffix(target: &Target) -> Option<(u32, Suffix)> {
    match target.kind {
        Kind::Nvidia { sm, suffix, .. } => Some((sm, suffix)),
        _ => None,
    }
}
