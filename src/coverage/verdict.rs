//! From what each container offers a GPU to a verdict on the file.

use std::collections::{BTreeSet, HashMap, HashSet};

use gpu_code_object::{Gpu, Target, Vendor};

use super::{Assessment, File, ImageFacts, Support};
use crate::message::{counted, grouped};
use crate::names::Name;
use crate::walk::{Absence, Kind};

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

pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    /// Whether the GPU finds any image at all.
    pub has_code: bool,
    /// In input order.
    pub missing: Vec<Name>,
    /// The container and index of the smallest image that has a missing kernel.
    pub witness: Option<(usize, usize)>,
}

impl Support {
    fn verdict(&self) -> Verdict {
        match self {
            Support::Native => Verdict::Native,
            Support::Jit => Verdict::Jit,
            Support::Uncertain(_) => Verdict::Unknown,
            Support::Missing(_) => Verdict::No,
        }
    }
}

/// One container, seen from one GPU.
struct Offer<'a> {
    container: &'a Assessment,
    support: &'a Support,
    /// The image that is picked or, if none is, all of them.
    images: Vec<&'a ImageFacts>,
}

impl<'a> Offer<'a> {
    fn new(container: &'a Assessment, gpu: usize) -> Self {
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

    fn kernels(&self) -> impl Iterator<Item = &Name> {
        self.images
            .iter()
            .filter_map(|image| image.kernels.as_ref())
            .flatten()
    }

    fn is_opaque(&self) -> bool {
        self.images.iter().all(|image| image.kernels.is_none())
    }
}

impl<T> File<T> {
    /// The verdict for the GPU at `index` of those that the file was assessed for.
    pub fn judge(&self, index: usize, gpu: &Gpu) -> Judgement {
        let plain = |verdict, reason: String| Judgement {
            verdict,
            reason,
            has_code: false,
            missing: Vec::new(),
            witness: None,
        };
        let containers = || self.containers.iter().map(|(container, _)| container);
        if self.is_damaged {
            return plain(Verdict::Unknown, "some of it could not be read".into());
        }
        if containers().all(|container| container.images.is_empty()) {
            return match &self.end.absence {
                Some(absence @ Absence::DebugFile) => plain(Verdict::HostOnly, absence.to_string()),
                Some(absence) => plain(Verdict::Unknown, absence.to_string()),
                None => plain(Verdict::HostOnly, "no device code".into()),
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
        judgement
    }
}

fn weigh(mut offers: Vec<Offer<'_>>, gpu: &Gpu) -> Judgement {
    // HIP needs every bundle to fit. NVIDIA's libraries have a container per architecture for one
    // kernel, and others with no kernel at all, so there it is the kernels that count.
    let by_name = gpu.vendor() == Vendor::Nvidia;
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
    if worst != Verdict::No {
        return Judgement {
            verdict,
            reason,
            has_code,
            missing: Vec::new(),
            witness: None,
        };
    }
    let missing: HashSet<&Name> = affected.iter().collect();
    let witnesses = culprits.iter().flat_map(|offer| {
        let shows_gap = |image: &&&ImageFacts| match &image.kernels {
            Some(kernels) => kernels.iter().any(|name| missing.contains(name)),
            None => offer.is_opaque(),
        };
        offer
            .images
            .iter()
            .filter(shows_gap)
            .map(|image| (image.stored_size, offer.container.site.number, image.index))
    });
    let witness = witnesses
        .min()
        .map(|(_, container, image)| (container, image));
    Judgement {
        verdict,
        reason,
        has_code,
        witness,
        missing: affected,
    }
}

fn explain(
    verdict: Verdict,
    gpu: &Gpu,
    culprits: &[&Offer<'_>],
    containers: usize,
    affected: usize,
    kernels: usize,
) -> String {
    let noun = if gpu.vendor() == Vendor::Nvidia {
        "fatbin"
    } else {
        "bundle"
    };
    let of_containers = format!(
        "{} of {}",
        grouped(culprits.len() as u64),
        counted(containers, noun)
    );
    let has_names = affected > 0 && !culprits.iter().any(|offer| offer.is_opaque());
    let share = match has_names {
        true => format!(
            "{} of {}",
            grouped(affected as u64),
            counted(kernels, "kernel")
        ),
        false => of_containers.clone(),
    };
    let picked = || {
        culprits
            .iter()
            .flat_map(|offer| offer.images.iter().copied())
    };
    let detail = culprits.iter().find_map(|offer| match offer.support {
        Support::Uncertain(reason) | Support::Missing(Some(reason)) => Some(reason.clone()),
        _ => None,
    });
    let flag = gpu.compiler_flag();
    match verdict {
        Verdict::HostOnly | Verdict::Native => {
            let all = if has_names {
                counted(kernels, "kernel")
            } else {
                counted(containers, noun)
            };
            format!("{all} in {} code", image_targets(picked()))
        }
        Verdict::Jit => format!(
            "{share} will be compiled at load time from {}; {flag} avoids that",
            image_targets(picked())
        ),
        Verdict::Unknown => format!(
            "{share} may not load: {}; {flag} settles it",
            detail.unwrap_or_default()
        ),
        Verdict::Partial | Verdict::No => {
            let present = targets(culprits.iter().map(|offer| offer.container));
            let why = detail.unwrap_or_else(|| format!("built only for {present}"));
            match (verdict, has_names) {
                (Verdict::No, _) => format!("{why}; add {flag}"),
                (_, true) => format!("no image for {share}, in {of_containers}: {why}; add {flag}"),
                (_, false) => format!("no image in {of_containers}: {why}; add {flag}"),
            }
        }
    }
}

fn targets<'a>(containers: impl Iterator<Item = &'a Assessment>) -> String {
    image_targets(containers.flat_map(|container| &container.images))
}

fn image_targets<'a>(images: impl Iterator<Item = &'a ImageFacts>) -> String {
    let distinct: HashSet<(&str, bool)> = images
        .map(|image| (&*image.target, image.kind == Some(Kind::Ptx)))
        .collect();
    let sorted: BTreeSet<_> = distinct
        .into_iter()
        .map(|(name, is_ptx)| (is_ptx, name.parse::<Target>().ok(), name))
        .collect();
    let names: Vec<String> = sorted
        .iter()
        .map(|(is_ptx, _, name)| format!("{name}{}", if *is_ptx { " PTX" } else { "" }))
        .collect();
    if names.is_empty() {
        "the host".to_owned()
    } else {
        names.join(", ")
    }
}
