//! Which image of a bundle or fatbin a GPU's runtime loads.
//!
//! The choice is made afresh for each container. Where runtimes differ or the
//! sources disagree, the answer is [`Choice::Uncertain`] and not a guess.

use super::candidate::{Candidate, Choice, Form, Lookup};
use super::cuda::Driver;
use super::device::Gpu;
use super::hip::Hip;
use super::mismatch::{Cause, Mismatch};
use crate::target::{Kind, Vendor};

impl Gpu {
    /// Applies the runtime's rules to the images of one container, given in the
    /// container's order. The runtime is the newest, unless
    /// [`with_rocm`](Self::with_rocm) or [`with_driver`](Self::with_driver) named one.
    ///
    /// ```
    /// use gpu_code_object::{Candidate, Choice, Form, Gpu, Lookup};
    ///
    /// let fatbin = [
    ///     Candidate::new("sm_80".parse()?, Form::MachineCode),
    ///     Candidate::new("compute_80".parse()?, Form::Ptx),
    /// ];
    /// let on = |gpu: Gpu| gpu.choose(&fatbin, Lookup::Fatbin);
    /// assert_eq!(on("RTX 4090".parse()?), Choice::Native(0));
    /// assert_eq!(on("H100".parse()?), Choice::Jit(1));
    /// assert_eq!(on("T4".parse()?), Choice::None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn choose(&self, candidates: &[Candidate], lookup: Lookup) -> Choice {
        match self.target().kind {
            Kind::Nvidia { sm, .. } => Driver::new(sm, self.driver()).choose(candidates),
            _ => Hip::new(self, lookup, candidates).choose(candidates),
        }
    }

    /// Whether a library needs an image for this GPU in each of its containers.
    ///
    /// HIP does. NVIDIA's libraries have a container per architecture for one kernel,
    /// and others with no kernel at all, so there it is the kernels that count.
    pub fn needs_every_container(&self) -> bool {
        self.vendor() == Vendor::Amd
    }

    /// Why this GPU could not use an image even if it were alone in its
    /// container, or `None` if it can or might.
    pub fn mismatch(&self, candidate: &Candidate, lookup: Lookup) -> Option<Mismatch> {
        self.mismatch_among(candidate, std::slice::from_ref(candidate), lookup)
    }

    /// Why [`choose`](Self::choose) found nothing, if some image is a
    /// [near miss](Mismatch::is_near_miss). Of images that need a newer runtime,
    /// it names the one that such a runtime would load.
    pub fn near_miss(&self, candidates: &[Candidate], lookup: Lookup) -> Option<Mismatch> {
        let newest = self.clone().with_rocm(None).with_driver(None);
        let preferred = newest.choose(candidates, lookup).index();
        let mut in_order = preferred
            .map(|index| &candidates[index])
            .into_iter()
            .chain(candidates);
        let longest = candidates.iter().max_by_key(|it| it.table_end)?;
        in_order.find_map(|candidate| {
            self.mismatch_among(candidate, std::slice::from_ref(longest), lookup)
                .filter(Mismatch::is_near_miss)
        })
    }

    fn mismatch_among(
        &self,
        candidate: &Candidate,
        table: &[Candidate],
        lookup: Lookup,
    ) -> Option<Mismatch> {
        let cause = match self.target().kind {
            _ if candidate.target.vendor() != self.vendor() => Cause::Vendor,
            Kind::Nvidia { sm, .. } => Driver::new(sm, self.driver()).accepts(candidate).err()?,
            _ => Hip::new(self, lookup, table).accepts(candidate).err()?,
        };
        let image = match candidate.form {
            Form::Ptx => candidate.target.to_virtual(),
            _ => candidate.target.clone(),
        };
        Some(Mismatch { image, cause })
    }
}
