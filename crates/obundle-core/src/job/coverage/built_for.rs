//! Tells a library that has some kernels only for other GPUs from one that was not built for this GPU.
//!
//! It was built for a GPU that its widest container serves, and that gets a twentieth as many kernels
//! as the best-served target. If each container has one target, as after a prune, it takes more than half.

use std::collections::HashMap;

use super::offer::Offer;

/// cuSPARSELt has a fourteenth as many kernels for a T4 as for an H100.
const LEAST_SHARE: usize = 20;

/// Whether a target with `own` kernels counts beside one with `best`, if no container has both.
pub(crate) fn is_comparable(own: usize, best: usize) -> bool {
    own * 2 > best
}

/// How many kernels the GPU gets, and whether that shows that the library was built for it.
pub(super) fn is_built_for(offers: &[Offer<'_>]) -> (usize, bool) {
    // Code in data sections stays through a prune, so it counts only where there is no other.
    let has_others = offers.iter().any(|it| !it.container.is_optional);
    let offers = offers
        .iter()
        .filter(|it| it.container.is_optional != has_others);
    let (mut by_processor, mut own) = (HashMap::<&str, usize>::new(), 0);
    let (mut widest, mut widest_served) = (0, 0);
    for offer in offers {
        let mut here = HashMap::<&str, usize>::new();
        for image in &offer.container.images {
            if let Some(label) = &image.label {
                let most = here.entry(label.processor()).or_default();
                *most = image.kernels.as_ref().map_or(0, Vec::len).max(*most);
            }
        }
        widest = widest.max(here.len());
        if offer.is_sure() {
            widest_served = widest_served.max(here.len());
            own += offer.kernels().count();
        }
        for (processor, kernels) in here {
            *by_processor.entry(processor).or_default() += kernels;
        }
    }
    let best = by_processor.into_values().max().unwrap_or(0);
    let is_built_for = match widest {
        _ if widest_served < widest => false,
        // Host code picks among embedded images by a table that cannot be read.
        _ if !has_others || best == 0 => true,
        ..=1 => is_comparable(own, best),
        _ => own * LEAST_SHARE >= best,
    };
    (own, is_built_for)
}
