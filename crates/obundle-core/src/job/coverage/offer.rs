//! One container as one GPU sees it, and the verdicts that can come of that.

use gpu_code_object::{Gpu, Needs};

use super::assess::{Assessment, ImageFacts, Support};
use super::lacking::lacking;
use crate::format::container::Layout;
use crate::kernel::names::Name;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It was read, and has no device code.
    HostOnly,
    /// Every kernel has machine code.
    Native,
    /// Some kernels are compiled at load time.
    Jit,
    /// The rules do not settle it, or the code could not be read.
    #[default]
    Unknown,
    /// Some kernels have nothing.
    Partial,
    /// No kernel has anything.
    No,
}

impl Verdict {
    /// As reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Verdict::HostOnly => "host-only",
            Verdict::Native => "native",
            Verdict::Jit => "jit",
            Verdict::Unknown => "unknown",
            Verdict::Partial => "partial",
            Verdict::No => "no",
        }
    }
}

impl serde::Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Support {
    pub(super) fn verdict(&self) -> Verdict {
        match self {
            Support::Native => Verdict::Native,
            Support::Jit | Support::Relinked(_) => Verdict::Jit,
            Support::Uncertain(_) => Verdict::Unknown,
            Support::Missing(_) | Support::TooNew(_) => Verdict::No,
        }
    }
}

/// One container, seen from one GPU.
pub(super) struct Offer<'a> {
    pub container: &'a Assessment,
    pub support: &'a Support,
    pub needs: Needs,
    /// The image that is picked or, if none is, all of them.
    pub images: Vec<&'a ImageFacts>,
    /// The kernels that other images have and the picked one lacks.
    pub lacking: Vec<&'a Name>,
    /// Whether another container may supply its kernels instead. HIP needs an image in each bundle
    /// that it is handed.
    pub is_interchangeable: bool,
}

impl<'a> Offer<'a> {
    /// For `gpu`, which is at `index` of those that the container was assessed for.
    pub(super) fn new(container: &'a Assessment, index: usize, gpu: &Gpu) -> Self {
        let fit = &container.fits[index];
        let picked = (container.images.iter()).find(|image| Some(image.index) == fit.image);
        // A link takes every unit for a target, and offload binaries of several units run together.
        let has_units = container.is_prelink || container.layout == Layout::OffloadBinary;
        let is_loaded = |image: &&ImageFacts| {
            picked.is_none_or(|picked| {
                picked.index == image.index
                    || has_units && (&picked.target, picked.kind) == (&image.target, image.kind)
            })
        };
        let (images, others): (Vec<_>, Vec<_>) = container.images.iter().partition(is_loaded);
        let mut offer = Offer {
            container,
            support: &fit.support,
            needs: fit.needs,
            images,
            lacking: Vec::new(),
            is_interchangeable: container.is_optional || !gpu.needs_every_container(),
        };
        if offer.is_sure() && !offer.is_opaque() && !others.is_empty() {
            let elsewhere = others.iter().filter_map(|image| image.kernels.as_deref());
            offer.lacking = lacking(&Vec::from_iter(offer.kernels()), elsewhere);
        }
        offer
    }

    /// Each of the container's kernels, with what this container alone does for it.
    pub(super) fn verdicts(&self) -> impl Iterator<Item = (&'a Name, Verdict)> {
        let offered = self.support.verdict();
        let lacking = self.lacking.iter().map(|name| (*name, Verdict::No));
        self.kernels()
            .map(move |name| (name, offered))
            .chain(lacking)
    }

    /// Whether an image is sure to load.
    pub(super) fn is_sure(&self) -> bool {
        self.support.verdict() < Verdict::Unknown
    }

    /// Whether the GPU finds an image, other than one that lacks all of the kernels.
    pub(super) fn has_code(&self) -> bool {
        self.has_image() && (self.lacking.is_empty() || self.kernels().next().is_some())
    }

    pub(super) fn has_image(&self) -> bool {
        self.support.verdict() != Verdict::No
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = &'a Name> {
        self.images
            .iter()
            .filter_map(|image| image.kernels.as_ref())
            .flatten()
    }

    /// Whether nothing is known of its kernels.
    pub fn is_opaque(&self) -> bool {
        self.images.iter().all(|image| image.kernels.is_none())
    }
}
