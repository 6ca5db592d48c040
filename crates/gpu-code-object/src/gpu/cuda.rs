//! How NVIDIA's driver chooses within a fatbin.
//!
//! It ranks the entries by their headers, and opens only the winner.

use std::cmp::Reverse;

use super::candidate::{Candidate, Choice, Doubt, Form};
use super::mismatch::Cause;
use crate::target::{Kind, Suffix, Target};
use crate::version::DriverVersion;

/// NVIDIA's systems on a chip. sm_101 became sm_110 in CUDA 13.
const JETSON_SMS: [u32; 7] = [32, 53, 62, 72, 87, 101, 110];

pub(super) struct Driver {
    sm: u32,
    /// `None` for the newest.
    version: Option<DriverVersion>,
}

impl Driver {
    pub fn new(sm: u32, version: Option<DriverVersion>) -> Self {
        Driver { sm, version }
    }

    pub fn choose(&self, candidates: &[Candidate]) -> Choice {
        let mut ranked: Vec<_> = (candidates.iter().enumerate())
            .filter_map(|(index, candidate)| Some((index, candidate, self.finds(candidate).ok()?)))
            .collect();
        ranked.sort_by_key(|&(index, candidate, doubt)| (doubt.is_some(), rank(index, candidate)));
        let mut fallback = None;
        for (index, candidate, doubt) in ranked {
            match (self.loads(candidate), fallback.or(doubt)) {
                (Ok(()), Some(doubt)) => return Choice::Uncertain(index, doubt),
                (Ok(()), None) if candidate.form == Form::Ptx => return Choice::Jit(index),
                (Ok(()), None) => return Choice::Native(index),
                // Nobody has measured whether the driver goes on to another entry here.
                (Err(Cause::OldDriver(_)), _) => fallback = Some(Doubt::DriverFallback),
                (Err(_), _) => break,
            }
        }
        Choice::None
    }

    pub fn accepts(&self, candidate: &Candidate) -> Result<(), Cause> {
        self.finds(candidate)?;
        self.loads(candidate)
    }

    /// Whether the entry's header lets it take part in the ranking.
    fn finds(&self, candidate: &Candidate) -> Result<Option<Doubt>, Cause> {
        let doubt = self.runs(&candidate.target, candidate.form)?;
        if candidate.form == Form::NeedsLinking {
            Err(Cause::NeedsLinking)
        } else if candidate.is_empty {
            Err(Cause::Empty)
        } else if i32::try_from(candidate.fatbin_size).is_err() {
            Err(Cause::HugeFatbin)
        } else {
            Ok(doubt)
        }
    }

    /// Whether the payload loads once it has won.
    fn loads(&self, candidate: &Candidate) -> Result<(), Cause> {
        if let Some(own) = &candidate.own_target
            && self.runs(own, candidate.form).is_err()
        {
            return Err(Cause::HoldsOther(own.clone()));
        }
        match (self.version, candidate.needs().driver) {
            (Some(version), Some(needed)) if version < needed => Err(Cause::OldDriver(needed)),
            _ => Ok(()),
        }
    }

    fn runs(&self, target: &Target, form: Form) -> Result<Option<Doubt>, Cause> {
        let Kind::Nvidia { sm, suffix, .. } = target.kind else {
            return Err(Cause::Vendor);
        };
        let is_ptx = form == Form::Ptx;
        if sm == self.sm
            && matches!(
                (suffix, sm),
                (Suffix::Exact, ..90) | (Suffix::Family, ..100)
            )
        {
            Err(Cause::NoSuchTarget)
        } else if sm == self.sm || (is_ptx && suffix == Suffix::None && sm < self.sm) {
            Ok(None)
        } else if matches!((self.sm, sm), (101, 110) | (110, 101)) {
            Ok(Some(Doubt::Renamed))
        } else if sm > self.sm {
            Err(Cause::NewerSm)
        } else if suffix == Suffix::Exact {
            Err(Cause::ExactSm)
        } else if sm / 10 == self.sm / 10 {
            let involves_jetson = JETSON_SMS.contains(&self.sm) || JETSON_SMS.contains(&sm);
            Ok(involves_jetson.then_some(Doubt::Jetson))
        } else if is_ptx {
            Err(Cause::FamilySm)
        } else {
            Err(Cause::OlderMajor)
        }
    }
}

/// Lowest first: cubins before PTX, then the nearest SM. Of equal cubins the first
/// that does not lose ties wins, and of equal PTX the last.
fn rank(index: usize, candidate: &Candidate) -> impl Ord + use<> {
    let is_ptx = candidate.form == Form::Ptx;
    let nearness = Reverse(candidate.target.to_virtual().kind);
    let place = if is_ptx { usize::MAX - index } else { index };
    (is_ptx, nearness, candidate.loses_ties && !is_ptx, place)
}
