//! How the HIP runtime chooses within an offload bundle.
//!
//! It searches by entry ID, with comgr's table lookup in a plain bundle and with
//! LLVM's unbundler in a compressed one. Only then does it open the code object.

use super::candidate::{Candidate, Choice, Doubt, Form, Lookup};
use super::device::Gpu;
use super::mismatch::Cause;
use crate::needs::Needs;
use crate::processor;
use crate::target::{Target, Vendor};
use crate::version::{RocmVersion, Version};

const ROCM_6_0: RocmVersion = RocmVersion::new(6, 0);
const ROCM_6_3: RocmVersion = RocmVersion::new(6, 3);
const ROCM_6_4: RocmVersion = RocmVersion::new(6, 4);
const ROCM_7_0: RocmVersion = RocmVersion::new(7, 0);
/// The first release built on LLVM 22.
const ROCM_7_2: RocmVersion = RocmVersion::new(7, 2);

/// The steps of the search, in order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Native,
    Generic,
    Jit,
}

/// When HIP would try an image, and whether it is sure to find it.
type Fit = (Step, Option<Doubt>);

pub(super) struct Hip<'a> {
    gpu: &'a Target,
    /// `None` for the newest.
    rocm: Option<RocmVersion>,
    is_compressed: bool,
    table_end: u64,
}

impl<'a> Hip<'a> {
    pub fn new(gpu: &'a Gpu, lookup: Lookup, table: &[Candidate]) -> Self {
        Hip {
            gpu: gpu.target(),
            rocm: gpu.rocm(),
            is_compressed: lookup == Lookup::CompressedBundle,
            table_end: table.iter().map(|it| it.table_end).max().unwrap_or(0),
        }
    }

    fn is_before(&self, release: RocmVersion) -> bool {
        self.rocm.is_some_and(|rocm| rocm < release)
    }

    /// ROCm 7 also asks for SPIR-V, so its lookup runs to the end of a plain table.
    fn reads_whole_table(&self) -> bool {
        !self.is_before(ROCM_7_0)
    }

    pub fn choose(&self, candidates: &[Candidate]) -> Choice {
        let mut fallback = Choice::None;
        for step in [Step::Native, Step::Generic, Step::Jit] {
            let Some((index, doubt)) = self.search(candidates, step) else {
                continue;
            };
            match self.loads(&candidates[index]).map(|late| doubt.or(late)) {
                Ok(None) if step == Step::Jit => return Choice::Jit(index),
                Ok(None) => return Choice::Native(index),
                Ok(Some(doubt)) if fallback == Choice::None => {
                    fallback = Choice::Uncertain(index, doubt);
                }
                Ok(Some(_)) | Err(Cause::Empty) => {}
                Err(_) => break,
            }
            // HIP does not search on once it has found an image that is not empty.
            if doubt.is_none() && !candidates[index].is_empty {
                break;
            }
        }
        fallback
    }

    pub fn accepts(&self, candidate: &Candidate) -> Result<(), Cause> {
        self.finds(candidate)?;
        self.loads(candidate).map(drop)
    }

    /// The image that one step of the search yields.
    fn search(&self, candidates: &[Candidate], step: Step) -> Option<(usize, Option<Doubt>)> {
        let mut found = candidates.iter().enumerate().filter_map(|(index, it)| {
            let (when, doubt) = self.finds(it).ok()?;
            (when == step).then_some((index, doubt))
        });
        if self.is_compressed {
            // The last of those that name the fewest features.
            found.max_by_key(|&(index, doubt)| {
                let features = candidates[index].target.features().named();
                let unnamed = features.iter().filter(|(_, on)| on.is_none());
                (doubt.is_none(), unnamed.count())
            })
        } else {
            // An empty entry hides later ones from a lookup that stops at its first match.
            found.find(|&(index, _)| !(candidates[index].is_empty && self.reads_whole_table()))
        }
    }

    /// Whether the search finds the entry by its ID.
    fn finds(&self, candidate: &Candidate) -> Result<Fit, Cause> {
        let (step, doubt) = match candidate.form {
            Form::Spirv => (Step::Jit, None),
            _ => self.runs(&candidate.target)?,
        };
        if candidate.form == Form::NeedsLinking {
            return Err(Cause::NeedsLinking);
        }
        let is_settled = if self.is_compressed {
            self.unbundler_finds(candidate, step)?
        } else {
            self.table_lookup_finds(candidate, step)?;
            true
        };
        // Generic targets and SPIR-V came with ROCm 6.3 or 6.4.
        if step != Step::Native && self.is_before(ROCM_6_3) {
            return Err(old_rocm(candidate, ROCM_6_4));
        }
        let is_settled = is_settled && (step == Step::Native || !self.is_before(ROCM_6_4));
        // comgr 6.3 compares a generic target's features, and LLVM 22 does not.
        let depends_on_features = step == Step::Generic
            && self.is_compressed
            && self.rocm.is_none()
            && self.gpu.features() != candidate.target.features();
        let doubt = doubt
            .or(depends_on_features.then_some(Doubt::GenericInCompressedBundle))
            .or((!is_settled).then_some(Doubt::RocmRelease));
        Ok((step, doubt))
    }

    fn table_lookup_finds(&self, candidate: &Candidate, step: Step) -> Result<(), Cause> {
        let bytes_read = if self.reads_whole_table() {
            self.table_end.max(candidate.table_end)
        } else {
            candidate.table_end
        };
        if candidate.has_unusual_id && step != Step::Jit {
            Err(Cause::UnusualId)
        } else if bytes_read > Lookup::MAX_PLAIN_TABLE {
            Err(Cause::PastTableLimit)
        } else {
            Ok(())
        }
    }

    /// `Ok(false)` if that is not settled for this ROCm release.
    fn unbundler_finds(&self, candidate: &Candidate, step: Step) -> Result<bool, Cause> {
        let header = candidate.header_version.unwrap_or(2);
        let needed = Needs::compressed_bundle(header).and_then(|needs| needs.rocm);
        let needed = needed.ok_or(Cause::HeaderVersion(header))?;
        let has_legacy_id = candidate.has_legacy_id && step != Step::Jit;
        if has_legacy_id && !self.is_before(ROCM_7_2) {
            Err(Cause::UnusualId)
        } else if step == Step::Generic && self.is_before(ROCM_7_0) {
            Err(Cause::OldRocm(ROCM_7_0))
        } else if self.is_before(needed.min(ROCM_6_4)) {
            Err(old_rocm(candidate, needed))
        } else {
            Ok(!self.is_before(needed) && (!has_legacy_id || self.is_before(ROCM_6_4)))
        }
    }

    /// Whether the payload loads once it has been found.
    fn loads(&self, candidate: &Candidate) -> Result<Option<Doubt>, Cause> {
        if candidate.is_empty {
            return Err(Cause::Empty);
        }
        if let Some(own) = &candidate.own_target
            && self.runs(own).is_err()
        {
            return Err(Cause::HoldsOther(own.clone()));
        }
        let needed = candidate.version.and_then(|it| Needs::from(it).rocm);
        if let Some(needed) = needed.filter(|&needed| self.is_before(needed)) {
            return Err(old_rocm(candidate, needed));
        }
        match candidate.version {
            Some(Version::CodeObject(..4)) if self.rocm >= Some(ROCM_7_0) => {
                Err(Cause::OldCodeObject)
            }
            Some(Version::CodeObject(..4)) if !self.is_before(ROCM_6_0) => {
                Ok(Some(Doubt::OldCodeObject))
            }
            _ => Ok(None),
        }
    }

    /// Whether code for `image` suits the GPU's processor and features.
    fn runs(&self, image: &Target) -> Result<Fit, Cause> {
        let fit = if image.vendor() != Vendor::Amd {
            return Err(Cause::Vendor);
        } else if image.is_spirv() {
            (Step::Jit, None)
        } else if image.processor() == self.gpu.processor() {
            (Step::Native, None)
        } else {
            let generic = processor::by_name(image.processor()).filter(|it| it.is_generic());
            let generic = generic.ok_or(Cause::Processor)?;
            let member = processor::by_name(self.gpu.processor())
                .filter(|member| member.generic == Some(generic.name))
                .ok_or(Cause::NotInFamily)?;
            // HIP asks for the generic name with the GPU's own features attached.
            let doubt = if member.has_sramecc() && !generic.has_sramecc() {
                Some(Doubt::GenericLacksSramecc)
            } else {
                member.is_new_to_family().then_some(Doubt::NewToFamily)
            };
            (Step::Generic, doubt)
        };
        let needed = image.features().named().into_iter();
        for ((name, needed), (_, actual)) in needed.zip(self.gpu.features().named()) {
            if let Some(on) = needed.filter(|&on| actual != Some(on)) {
                return Err(Cause::Feature(name, on));
            }
        }
        Ok(fit)
    }
}

/// Names the release that meets all of the image's needs, and not just this one.
fn old_rocm(candidate: &Candidate, needed: RocmVersion) -> Cause {
    Cause::OldRocm(candidate.needs().rocm.map_or(needed, |all| all.max(needed)))
}
