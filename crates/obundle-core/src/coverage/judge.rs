//! From what each container offers a GPU to a verdict on the file.

use std::collections::{HashMap, HashSet};

use gpu_code_object::Gpu;

use super::assess::{Assessment, ImageFacts};
use super::files::AssessedFile;
use super::offer::{Offer, Verdict};
use super::reason::{explain, targets};
use crate::format::file::Absence;
use crate::location::Location;
use crate::names::Name;

pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    /// Whether the GPU finds any image at all.
    pub has_code: bool,
    /// In input order.
    pub missing: Vec<Name>,
    /// Where only names show that kernels are missing, the smallest image that has such a kernel.
    pub smallest_with_missing: Option<Location>,
}

impl<T> AssessedFile<T> {
    /// The verdict for the GPU at `index` of those that the file was assessed for.
    pub fn judge(&self, index: usize, gpu: &Gpu) -> Judgement {
        let plain = |verdict, reason: String| Judgement {
            verdict,
            reason,
            has_code: false,
            missing: Vec::new(),
            smallest_with_missing: None,
        };
        let containers = || self.containers.iter().map(|(container, _)| container);
        if self.is_damaged {
            return plain(Verdict::Unknown, "some of it could not be read".into());
        }
        let is_filtered = containers().any(|container| container.is_filtered);
        if containers().all(|container| container.images.is_empty()) {
            return match &self.end.absence {
                _ if is_filtered => plain(Verdict::No, "--target selects none of its code".into()),
                Some(Absence::DebugFile) | None => plain(Verdict::HostOnly, self.end.why_no_code()),
                Some(_) => plain(Verdict::Unknown, self.end.why_no_code()),
            };
        }
        if containers().all(|container| container.vendor.is_none()) {
            return plain(
                Verdict::Unknown,
                format!(
                    "its device code is for {}, which is no GPU target that obundle knows",
                    targets(containers())
                ),
            );
        }
        // A file that has code for both vendors is judged by this vendor's.
        let serves = |container: &Assessment| {
            container.vendor == Some(gpu.vendor()) || container.fits[index].image.is_some()
        };
        let has_vendor = containers().any(serves);
        let relevant = containers().filter(|container| {
            if has_vendor {
                serves(container)
            } else {
                container.vendor.is_some()
            }
        });
        let mut judgement = weigh(
            relevant
                .map(|container| Offer::new(container, index))
                .collect(),
            gpu,
        );
        if !has_vendor {
            judgement.reason = format!(
                "it has no {} code, only {}",
                gpu.vendor(),
                targets(containers())
            );
        } else if containers().all(|container| container.is_prelink) {
            judgement.reason += "; this is pre-link code, judged as it will be once linked";
        }
        if is_filtered {
            judgement.reason += "; only what --target selects was judged";
        }
        judgement
    }
}

fn weigh(mut offers: Vec<Offer<'_>>, gpu: &Gpu) -> Judgement {
    let by_name = !gpu.needs_every_container();
    let has_kernels = |offer: &Offer<'_>| offer.is_opaque() || offer.kernels().next().is_some();
    if by_name && offers.iter().any(has_kernels) {
        offers.retain(has_kernels);
    }
    let (mut kernels, mut order): (HashMap<&Name, Verdict>, Vec<&Name>) = Default::default();
    for offer in &offers {
        let offered = offer.support.verdict();
        for name in offer.kernels() {
            let known = kernels.entry(name).or_insert_with(|| {
                order.push(name);
                offered
            });
            *known = if by_name {
                offered.min(*known)
            } else {
                offered.max(*known)
            };
        }
    }
    let effective = |offer: &Offer<'_>| {
        let offered = offer.support.verdict();
        let worst_kernel = offer
            .kernels()
            .map(|name| kernels[name])
            .max()
            .filter(|_| by_name);
        worst_kernel.unwrap_or(offered).min(offered)
    };
    let worst = offers.iter().map(effective).max().unwrap_or(Verdict::No);
    let culprits: Vec<&Offer<'_>> = offers
        .iter()
        .filter(|offer| effective(offer) == worst)
        .collect();
    let has_code = offers
        .iter()
        .any(|offer| offer.support.verdict() != Verdict::No);
    let verdict = if worst == Verdict::No && has_code {
        Verdict::Partial
    } else {
        worst
    };

    let affected: Vec<Name> = order
        .iter()
        .filter(|name| kernels[*name] == worst)
        .map(|name| (*name).clone())
        .collect();
    let reason = explain(
        verdict,
        gpu,
        &culprits,
        offers.len(),
        affected.len(),
        order.len(),
    );
    let missing = if worst == Verdict::No {
        affected
    } else {
        Vec::new()
    };
    Judgement {
        verdict,
        reason,
        has_code,
        smallest_with_missing: (by_name && verdict == Verdict::Partial)
            .then(|| smallest_with(&culprits, &missing))
            .flatten(),
        missing,
    }
}

fn smallest_with(culprits: &[&Offer<'_>], missing: &[Name]) -> Option<Location> {
    let missing: HashSet<&Name> = missing.iter().collect();
    let images = culprits.iter().flat_map(|offer| {
        let (is_opaque, missing) = (offer.is_opaque(), &missing);
        let has_missing = move |image: &&&ImageFacts| {
            is_opaque
                || image
                    .kernels
                    .iter()
                    .flatten()
                    .any(|name| missing.contains(name))
        };
        offer
            .images
            .iter()
            .filter(has_missing)
            .map(|image| (offer.container, *image))
    });
    let (container, image) = images.min_by_key(|(_, image)| image.stored_size)?;
    Some(container.location.with_image(image.index))
}
