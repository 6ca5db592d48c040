//! Puts a verdict into words.

use std::collections::{BTreeSet, HashSet};

use gpu_code_object::{Gpu, Target, Vendor};

use super::assess::{Assessment, ImageFacts, Support};
use super::offer::{Offer, Verdict};
use crate::image_info::Kind;
use crate::wording::{counted, grouped};

/// The `culprits` are those of the `containers` that decide the verdict, for `affected` of the `kernels`.
pub(super) fn explain(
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
        grouped(culprits.len()),
        counted(containers, noun)
    );
    let has_names = affected > 0 && !culprits.iter().any(|offer| offer.is_opaque());
    let share = match has_names {
        true => format!("{} of {}", grouped(affected), counted(kernels, "kernel")),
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

pub(super) fn targets<'a>(containers: impl Iterator<Item = &'a Assessment>) -> String {
    image_targets(containers.flat_map(|container| &container.images))
}

fn image_targets<'a>(images: impl Iterator<Item = &'a ImageFacts>) -> String {
    match target_list(images.map(|image| (&*image.target, image.kind))) {
        list if list.is_empty() => "the host".to_owned(),
        list => list,
    }
}

/// `sm_80, sm_90, sm_90 PTX`, from the target and the kind of each image.
pub fn target_list<'a>(images: impl Iterator<Item = (&'a str, Kind)>) -> String {
    let distinct: HashSet<_> = images
        .map(|(name, kind)| (kind == Kind::Ptx, name))
        .collect();
    let in_order = |(is_ptx, name): (bool, &'a str)| (is_ptx, name.parse::<Target>().ok(), name);
    let sorted: BTreeSet<_> = distinct.into_iter().map(in_order).collect();
    let describe = |(is_ptx, _, name)| format!("{name}{}", if is_ptx { " PTX" } else { "" });
    Vec::from_iter(sorted.into_iter().map(describe)).join(", ")
}
