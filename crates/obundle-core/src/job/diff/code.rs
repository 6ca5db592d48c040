//! Reads both sides again, and disassembles the kernels whose code changed.

use std::collections::HashMap;
use std::time::Duration;

use gpu_code_object::CodeObject;
use similar::TextDiff;

use super::change::Change;
use super::input::Input;
use super::snapshot::Instance;
use crate::error::{Location, Result};
use crate::format::image_info::ImageInfo;
use crate::job::Remarks;
use crate::kernel::listing::{self, Disassemblers};
use crate::kernel::names::{Name, Names};
use crate::tree::Container;
use crate::tree::walk::{Event, Reader};
use crate::wording::printable::Printable;

/// After this, the diff of one kernel is still right but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// Sets [`Change::code_diff`] for each of `changes` that has other code.
pub fn add_diffs(
    changes: &mut [Change],
    [old, new]: &[Input<'_>; 2],
    tools: &dyn Disassemblers,
    names: &Names,
) -> Result<()> {
    let has_other_code = |change: &&mut Change| change.code_changed() == Some(true);
    let changes: Vec<_> = changes.iter_mut().filter(has_other_code).collect();
    if changes.is_empty() {
        return Ok(());
    }
    let olds = instructions(
        old,
        changes.iter().map(|it| &it.old).collect(),
        tools,
        names,
    )?;
    let news = instructions(
        new,
        changes.iter().map(|it| &it.new).collect(),
        tools,
        names,
    )?;
    let heading = |side, kernel: &Instance| {
        Printable(format!(
            "{side} {} {}",
            kernel.target(),
            kernel.name.shown()
        ))
        .to_string()
    };
    for (change, (old, new)) in changes.into_iter().zip(olds.iter().zip(&news)) {
        let diff = TextDiff::configure()
            .timeout(DIFF_TIMEOUT)
            .diff_lines(old, new);
        let (old, new) = (heading("old", &change.old), heading("new", &change.new));
        change.code_diff = Some(diff.unified_diff().header(&old, &new).to_string());
    }
    Ok(())
}

/// The instructions of each of `kernels`, in the form to compare.
fn instructions(
    input: &Input<'_>,
    kernels: Vec<&Instance>,
    tools: &dyn Disassemblers,
    names: &Names,
) -> Result<Vec<String>> {
    let mut wanted: HashMap<&Location, HashMap<&Name, Vec<usize>>> = HashMap::new();
    for (position, kernel) in kernels.iter().enumerate() {
        if let Some(location) = kernel.location() {
            wanted
                .entry(location)
                .or_default()
                .entry(&kernel.name)
                .or_default()
                .push(position);
        }
    }
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_wanted = |image: &ImageInfo| wanted.contains_key(&container.location_of(image));
        if !container.infos().iter().any(is_wanted) {
            return;
        }
        reader.read(container, is_wanted, |image, payload| {
            let (object, location) = (CodeObject::parse(payload)?, container.location_of(image));
            let in_image = &wanted[&location];
            let found = container.kernels(&object)?.into_iter();
            let found =
                found.filter_map(|it| Some((in_image.get(&names.intern(it.name))?.clone(), it)));
            let (positions, kernels): (Vec<_>, Vec<_>) = found.unzip();
            let listings = listing::list(tools, &object, payload, &kernels);
            emit((positions, listings.map_err(|cause| cause.at(&location))));
            Ok(())
        });
    };
    let mut texts = vec![None; kernels.len()];
    Remarks::default().read(&input.walk(), input.monitor, inspect, |event| {
        match event {
            Event::Item((positions, listings)) => {
                for (positions, listing) in positions.into_iter().zip(listings?) {
                    for position in positions {
                        texts[position] = Some(listing.comparable.clone());
                    }
                }
            }
            Event::Error(error) => return Err(error),
            _ => {}
        }
        Ok(())
    })?;
    let texts: Option<_> = texts.into_iter().collect();
    texts.ok_or_else(|| input.error("it changed while it was read"))
}
