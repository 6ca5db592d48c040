//! Puts a verdict into words.

use std::collections::{BTreeSet, HashSet};

use gpu_code_object::{Gpu, Target, Vendor};

use super::assess::{Assessment, ImageFacts, Support};
use super::offer::{Offer, Verdict};
use crate::format::container::External;
use crate::format::image_info::Kind;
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
        let served = culprits.iter().filter(|offer| offer.has_image());
        served.flat_map(|offer| offer.images.iter().copied())
    };
    let detail = culprits.iter().find_map(|offer| match offer.support {
        Support::Uncertain(reason) | Support::Missing(Some(reason)) => Some(reason.clone()),
        _ => None,
    });
    let too_new = culprits.iter().find_map(|offer| match offer.support {
        Support::TooNew(reason) => Some(reason.clone()),
        _ => None,
    });
    let toolkits = culprits.iter().filter_map(|offer| offer.container.toolkit);
    let rebuild = gpu.rebuild_advice(toolkits.max());
    match verdict {
        Verdict::HostOnly | Verdict::Native => {
            let all = if has_names {
                counted(kernels, "kernel")
            } else {
                counted(containers, noun)
            };
            format!("{all} in {} code", image_targets(picked()))
        }
        Verdict::Jit => {
            let relinked = culprits.iter().find_map(|offer| match offer.support {
                Support::Relinked(target) => Some(format!("the pre-link {target} PTX")),
                _ => None,
            });
            let source = relinked.unwrap_or_else(|| image_targets(picked()));
            format!("{share} will be compiled at load time from {source}; to avoid that, {rebuild}")
        }
        Verdict::Unknown => format!(
            "{share} may not load: {}; to settle it, {rebuild}",
            detail.unwrap_or_default()
        ),
        Verdict::Partial | Verdict::No => {
            let unserved = culprits.iter().filter(|offer| !offer.has_image());
            let unserved = Vec::from_iter(unserved.map(|offer| offer.container));
            if unserved.is_empty() {
                let target = image_targets(picked());
                return format!(
                    "the {target} code lacks {share} that the other targets have, in {of_containers}"
                );
            }
            let external = unserved.iter().find_map(|it| it.external.as_deref());
            let present = targets(unserved.into_iter());
            let (why, advice) = match (too_new, gpu.vendor()) {
                (Some(why), Vendor::Nvidia) => (why, "upgrade the driver".to_owned()),
                (Some(why), _) => (why, "upgrade ROCm".to_owned()),
                (None, _) if let Some(external) = external => (
                    detail.unwrap_or(format!("its kpack archives have only {present}")),
                    install_advice(external, gpu),
                ),
                (None, _) => (
                    detail.unwrap_or(format!("built only for {present}")),
                    rebuild,
                ),
            };
            match (verdict, has_names) {
                (Verdict::No, _) => format!("{why}; {advice}"),
                (_, true) => format!("no image for {share}, in {of_containers}: {why}; {advice}"),
                (_, false) => format!("no image in {of_containers}: {why}; {advice}"),
            }
        }
    }
}

fn install_advice(external: &External, gpu: &Gpu) -> String {
    let processor = gpu.target().processor();
    let is_for_gpu =
        |path: &&String| path.contains(External::PLACEHOLDER) || path.contains(processor);
    match external.search_paths.iter().find(is_for_gpu) {
        Some(path) => {
            let archive = path.replacen(External::PLACEHOLDER, processor, 1);
            format!("install {archive}, or another kpack archive with code for {processor}")
        }
        None => format!("install a kpack archive with code for {processor}"),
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
