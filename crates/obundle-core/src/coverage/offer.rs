//! One container as one GPU sees it, and the verdicts that can come of that.

use super::assess::{Assessment, ImageFacts, Support};
use crate::names::Name;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    HostOnly,
    Native,
    Jit,
    Unknown,
    Partial,
    No,
}

impl Verdict {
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

impl Support {
    pub(super) fn verdict(&self) -> Verdict {
        match self {
            Support::Native => Verdict::Native,
            Support::Jit => Verdict::Jit,
            Support::Uncertain(_) => Verdict::Unknown,
            Support::Missing(_) => Verdict::No,
        }
    }
}

/// One container, seen from one GPU.
pub(super) struct Offer<'a> {
    pub container: &'a Assessment,
    pub support: &'a Support,
    /// The image that is picked or, if none is, all of them.
    pub images: Vec<&'a ImageFacts>,
}

impl<'a> Offer<'a> {
    pub(super) fn new(container: &'a Assessment, gpu: usize) -> Self {
        let fit = &container.fits[gpu];
        let images = container
            .images
            .iter()
            .filter(|image| fit.image.is_none_or(|picked| picked == image.index));
        Offer {
            container,
            support: &fit.support,
            images: images.collect(),
        }
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = &Name> {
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
