//! From what each container offers a GPU to a verdict on the file.

use std::collections::{HashMap, HashSet};

use gpu_code_object::{Gpu, Needs, Target};

use super::assess::{Assessment, ImageFacts, Support};
use super::built_for::is_built_for;
use super::files::AssessedFile;
use super::offer::{Offer, Verdict};
use super::reason::{explain, targets};
use super::registered::{Unmatched, unmatched};
use crate::error::Location;
use crate::format::container::Layout;
use crate::format::file::Absence;
use crate::format::image_info::Kind;
use crate::kernel::names::Name;
use crate::wording::counted;

/// What a file's code is to the package that it is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Host code may or may not ask for it, as with a code object or a link input.
    #[default]
    Optional,
    /// A program or a shared library that registers kernels, or a bundle or a fatbin of its own.
    Library,
    /// A library with nothing but code for single architectures, such as sm_90a.
    Specialised,
    /// Intermediate code, which no runtime loads.
    Intermediate,
}

/// What one file means for one GPU.
#[derive(Clone, Default)]
pub struct Judgement {
    /// In a word.
    pub verdict: Verdict,
    /// Why, and what to do about it.
    pub reason: String,
    /// Whether the GPU finds any image at all.
    pub has_code: bool,
    /// Whether it has device code, and none of that is for the GPU's vendor.
    pub is_other_vendor: bool,
    /// What it is to its package.
    pub role: Role,
    /// Whether all that is missing is code that host code may never ask for on this GPU.
    pub is_selective: bool,
    /// Whether some of it would load with a newer ROCm or driver.
    pub is_runtime_too_old: bool,
    /// The oldest runtime that loads the images for the GPU.
    pub needs: Needs,
    /// Its distinct kernels, for any GPU of the vendor.
    pub kernels: Vec<Name>,
    /// How many kernels the GPU gets from what is not in data sections, with repeats.
    pub(crate) served_kernels: usize,
    /// In input order.
    pub missing: Vec<Name>,
    /// Where only names show that kernels are missing, the smallest image that has such a kernel.
    /// With the number of its kernels.
    pub smallest_with_missing: Option<(Location, usize)>,
}

impl<T> AssessedFile<T> {
    /// The verdict for the GPU at `index` of those that the file was assessed for.
    pub fn judge(&self, index: usize, gpu: &Gpu) -> Judgement {
        let plain = |verdict, reason: String| Judgement {
            verdict,
            reason,
            ..Judgement::default()
        };
        let containers = || self.containers.iter().map(|(container, _)| container);
        if self.is_damaged {
            return plain(Verdict::Unknown, "some of it could not be read".into());
        }
        let is_filtered = containers().any(|container| container.is_filtered);
        if containers().all(|container| container.images.is_empty()) {
            return match &self.end.absence {
                _ if is_filtered => plain(
                    Verdict::No,
                    "--target or --kind selects none of its code".into(),
                ),
                Some(Absence::DebugFile | Absence::Excluded) | None => {
                    plain(Verdict::HostOnly, self.end.why_no_code())
                }
                Some(absence) if let Some(vendor) = absence.intermediate_vendor() => Judgement {
                    role: Role::Intermediate,
                    is_other_vendor: gpu.vendor() != vendor,
                    ..plain(Verdict::Unknown, self.end.why_no_code())
                },
                Some(_) => plain(Verdict::Unknown, self.end.why_no_code()),
            };
        }
        if containers().all(|container| container.vendor.is_none()) {
            let targets = targets(containers());
            let reason = format!(
                "its device code is for {targets}, which is no GPU target that obundle knows"
            );
            let mut images = containers().flat_map(|container| &container.images);
            return Judgement {
                // SYCL's code for Intel's GPUs.
                is_other_vendor: images.all(|image| image.target.starts_with("spir")),
                ..plain(Verdict::Unknown, reason)
            };
        }
        // A file that has code for both vendors is judged by this vendor's.
        let serves = |container: &Assessment| {
            let fit = &container.fits[index];
            container.vendor == Some(gpu.vendor()) || fit.has_vendor || fit.image.is_some()
        };
        let has_vendor = containers().any(serves);
        let relevant = containers().filter(|container| {
            if has_vendor {
                serves(container)
            } else {
                container.vendor.is_some()
            }
        });
        let relevant: Vec<&Assessment> = relevant.collect();
        let offers = relevant.iter().map(|it| Offer::new(it, index, gpu));
        let mut judgement = combine(offers.collect(), gpu);
        judgement.role = role(&relevant);
        if judgement.has_code {
            judgement.add_unmatched(&unmatched(&relevant));
        }
        if !has_vendor {
            judgement.is_other_vendor = true;
            judgement.reason = format!(
                "it has no {} code, only {}",
                gpu.vendor(),
                targets(containers())
            );
        } else if containers().all(|it| it.is_in_prelink_section && it.is_in_linked_file) {
            judgement = Judgement {
                role: Role::Library,
                ..plain(Verdict::No, NEVER_LINKED.into())
            };
        } else if containers().all(|container| container.is_prelink) {
            judgement.reason += "; this is pre-link code, judged as it will be once linked";
        }
        if let Some(Absence::Partly(missing)) = &self.end.absence {
            // The runtime skips a missing archive, so what the others have for this GPU loads.
            judgement.reason += &format!("; {missing}");
        } else if self.end.absence.as_ref().is_some_and(Absence::hides_code)
            && judgement.verdict < Verdict::Unknown
        {
            (judgement.verdict, judgement.reason) = (Verdict::Unknown, self.end.why_no_code());
        }
        if is_filtered {
            judgement.reason += "; only what --target or --kind selects was judged";
        }
        judgement
    }
}

const NEVER_LINKED: &str = "its relocatable device code never had a device link, so it cannot be \
                            opened; link it again with nvcc -dlink or --hip-link";

fn role(containers: &[&Assessment]) -> Role {
    let mut images = containers.iter().flat_map(|it| &it.images);
    // A bundle or a fatbin that is a file of its own is there to serve each GPU, as a library is.
    let is_own_file = |it: &Assessment| {
        matches!(it.layout, Layout::Bundle | Layout::Fatbin)
            && it.location.section().is_none()
            && !(it.is_optional || it.is_prelink)
    };
    let registered = containers.iter().filter(|it| {
        it.is_registered || it.is_in_prelink_section && it.is_in_linked_file || is_own_file(it)
    });
    // An image that lists no kernels may have some.
    let has_kernels = |image: &&ImageFacts| {
        (image.kernels.as_ref()).map_or(image.kind != Kind::Ptx, |it| !it.is_empty())
    };
    let mut code = registered
        .flat_map(|it| &it.images)
        .filter(has_kernels)
        .peekable();
    if code.peek().is_some() {
        let is_special = code.all(|image| image.label.as_ref().is_some_and(Target::has_suffix));
        if is_special {
            Role::Specialised
        } else {
            Role::Library
        }
    } else if images.all(|image| image.kind == Kind::LtoIr) {
        Role::Intermediate
    } else {
        Role::Optional
    }
}

impl Judgement {
    fn add_unmatched(&mut self, unmatched: &Unmatched<'_>) {
        let all = || unmatched.misnamed.iter().chain(&unmatched.absent);
        if all().next().is_none() || self.verdict == Verdict::Unknown {
            return;
        }
        let count = counted(all().count(), "kernel");
        let reason = format!("its host code registers {count} that no image has");
        if self.verdict == Verdict::Partial {
            self.reason = format!("{}; {reason}", self.reason);
        } else {
            (self.verdict, self.reason, self.is_selective) = (Verdict::Partial, reason, true);
        }
        self.is_selective &= unmatched.misnamed.is_empty();
        self.missing.extend(all().map(|name| (*name).clone()));
        self.kernels.extend(all().map(|name| (*name).clone()));
    }
}

/// Leaves out the interchangeable containers that no kernel depends on.
fn drop_needless(offers: &mut Vec<Offer<'_>>) {
    let has_kernels = |offer: &Offer<'_>| offer.is_opaque() || offer.verdicts().next().is_some();
    if offers.iter().any(has_kernels) {
        offers.retain(|offer| !offer.is_interchangeable || has_kernels(offer));
    }
    // Without names to go by, one of a set that host code picks from is enough.
    let is_nameless =
        |offer: &Offer<'_>| offer.container.is_optional && offer.verdicts().next().is_none();
    if offers
        .iter()
        .any(|offer| is_nameless(offer) && offer.has_image())
    {
        offers.retain(|offer| !is_nameless(offer) || offer.has_image());
    }
}

/// The verdict on each kernel of a file, in input order.
fn kernel_verdicts<'a>(offers: &[Offer<'a>]) -> (Vec<&'a Name>, HashMap<&'a Name, Verdict>) {
    let (mut order, mut verdicts) = (Vec::new(), HashMap::new());
    // The best of the interchangeable containers counts, and then the worst of the others.
    for is_interchangeable in [true, false] {
        let alike = offers
            .iter()
            .filter(|offer| offer.is_interchangeable == is_interchangeable);
        let mut own: HashMap<&Name, Verdict> = HashMap::new();
        for (name, offered) in alike.flat_map(Offer::verdicts) {
            let known = own.entry(name).or_insert_with(|| {
                order.extend((!verdicts.contains_key(name)).then_some(name));
                offered
            });
            *known = match is_interchangeable {
                true => offered.min(*known),
                false => offered.max(*known),
            };
        }
        verdicts.extend(own);
    }
    (order, verdicts)
}

fn combine(mut offers: Vec<Offer<'_>>, gpu: &Gpu) -> Judgement {
    drop_needless(&mut offers);
    let (order, kernels) = kernel_verdicts(&offers);
    let effective = |offer: &Offer<'_>| {
        let own = |(name, offered): (&Name, Verdict)| match offer.is_interchangeable {
            true => offered.min(kernels[name]),
            false => offered,
        };
        (offer.verdicts().map(own).max()).unwrap_or(offer.support.verdict())
    };
    let worst = offers.iter().map(effective).max().unwrap_or(Verdict::No);
    let culprits: Vec<&Offer<'_>> = offers
        .iter()
        .filter(|offer| effective(offer) == worst)
        .collect();
    let has_code = offers.iter().any(Offer::has_code);
    let verdict = if worst == Verdict::No && has_code {
        Verdict::Partial
    } else {
        worst
    };

    let affected = order.iter().filter(|name| kernels[*name] == worst);
    let affected: Vec<Name> = affected.map(|name| (*name).clone()).collect();
    let mut reason = explain(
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
    // PTX asks nothing of the driver if other containers have machine code for all its kernels.
    let is_used = |offer: &&Offer<'_>| effective(offer) >= offer.support.verdict();
    let needs = offers.iter().filter(is_used).map(|offer| offer.needs);
    let is_partial = verdict == Verdict::Partial;
    let (served_kernels, is_built_for) = is_built_for(&offers);
    if is_partial && !is_built_for {
        reason = format!("it was not built for this GPU: {reason}");
    }
    Judgement {
        verdict,
        reason,
        has_code,
        is_selective: is_partial
            && is_built_for
            && offers.iter().any(Offer::is_sure)
            && culprits
                .iter()
                .all(|offer| offer.is_interchangeable || offer.has_image()),
        is_runtime_too_old: (culprits.iter())
            .any(|offer| matches!(offer.support, Support::TooNew(_)))
            && worst == Verdict::No,
        smallest_with_missing: (is_partial && !gpu.needs_every_container())
            .then(|| smallest_with(&culprits, &missing))
            .flatten(),
        needs: needs.fold(Needs::default(), Needs::max),
        kernels: order.into_iter().cloned().collect(),
        served_kernels,
        missing,
        ..Judgement::default()
    }
}

fn smallest_with(culprits: &[&Offer<'_>], missing: &[Name]) -> Option<(Location, usize)> {
    let missing: HashSet<&Name> = missing.iter().collect();
    let is_emptied =
        |offer: &&&Offer<'_>| !offer.has_image() && offer.container.layout != Layout::Embedded;
    let images = culprits.iter().filter(is_emptied).flat_map(|offer| {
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
    let kernels = image.kernels.as_ref().map_or(0, Vec::len);
    Some((container.location.with_image(image.index), kernels))
}
