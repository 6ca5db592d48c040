//! What NVIDIA's driver links at load time.
//!
//! A library that was built with `-rdc` keeps its PTX only in the units that were linked. Where the
//! linked fatbin has nothing for a GPU, the driver compiles that PTX and links it anew.

use std::collections::HashSet;

use super::assess::{Assessment, Support};
use crate::format::container::Layout;

/// Lets the `linked` fatbins of a file fall back on the PTX of its pre-link `units`.
pub(super) fn fall_back<'a>(
    linked: impl Iterator<Item = &'a mut Assessment>,
    units: &[Assessment],
) {
    let is_unit = |unit: &&Assessment| {
        unit.layout == Layout::Fatbin && unit.is_in_prelink_section && !unit.images.is_empty()
    };
    let units: Vec<&Assessment> = units.iter().filter(is_unit).collect();
    let Some(first) = units.first() else {
        return;
    };
    let kernels: HashSet<_> = units.iter().flat_map(|unit| unit.kernels()).collect();
    let fallbacks: Vec<_> = (0..first.fits.len())
        .map(|gpu| {
            let all: Option<Vec<_>> = units.iter().map(|it| it.fits[gpu].ptx.as_ref()).collect();
            all?.into_iter().max_by_key(|ptx| ptx.needs.driver)
        })
        .collect();
    for container in linked.filter(|it| it.layout == Layout::Fatbin) {
        if !container.kernels().all(|name| kernels.contains(name)) {
            continue;
        }
        for (fit, ptx) in container.fits.iter_mut().zip(&fallbacks) {
            if let (Support::Missing(None), Some(ptx)) = (&fit.support, ptx) {
                fit.support = ptx.support.clone();
                fit.needs = ptx.needs;
            }
        }
    }
}
