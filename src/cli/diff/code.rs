//! `--code`: reads both sides again, and disassembles the kernels whose code changed.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpu_code_object::CodeObject;
use obundle_core::kernel::names::Names;
use obundle_core::{Container, Event, ImageInfo, Reader};
use similar::TextDiff;

use super::change::Change;
use super::input::Input;
use super::snapshot::{Instance, Place};
use crate::process::printable::Printable;
use crate::toolchain::disassembly::Disassembler;

/// After this, the diff of one kernel is still right but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// A kernel's name and the hash of its code, by target. It is the same wherever the kernel lies.
type Key = (usize, usize, Option<u64>);

fn key(kernel: &Instance) -> Key {
    (kernel.key().0, kernel.name.address(), kernel.code_hash)
}

/// Sets [`Change::code_diff`] for each of `changes` that has other code.
pub fn add_diffs(
    changes: &mut [Change<'_>],
    [old, new]: [&Input<'_>; 2],
    names: &Names,
) -> Result<()> {
    let mut changes = Vec::from_iter(
        changes
            .iter_mut()
            .filter(|change| change.code_changed() == Some(true)),
    );
    if changes.is_empty() {
        return Ok(());
    }
    let disassembler = Disassembler::new();
    let olds = instructions(
        old,
        changes.iter().map(|change| change.old),
        &disassembler,
        names,
    )?;
    let news = instructions(
        new,
        changes.iter().map(|change| change.new),
        &disassembler,
        names,
    )?;
    for change in &mut changes {
        let heading = |side, kernel: &Instance| {
            let target = kernel.origin.target.as_str();
            Printable(format!("{side} {target} {}", kernel.name.shown())).to_string()
        };
        let texts = olds.get(&key(change.old)).zip(news.get(&key(change.new)));
        let (old, new) = texts.context("an input changed while it was read")?;
        let diff = TextDiff::configure()
            .timeout(DIFF_TIMEOUT)
            .diff_lines(old, new);
        let (old, new) = (heading("old", change.old), heading("new", change.new));
        change.code_diff = Some(diff.unified_diff().header(&old, &new).to_string());
    }
    Ok(())
}

fn instructions<'a>(
    input: &Input<'_>,
    kernels: impl Iterator<Item = &'a Instance>,
    disassembler: &Disassembler,
    names: &Names,
) -> Result<HashMap<Key, String>> {
    let mut wanted: HashMap<String, HashMap<usize, Key>> = HashMap::new();
    for kernel in kernels {
        if let Place::Found(location) = &kernel.origin.place {
            wanted
                .entry(location.to_string())
                .or_default()
                .insert(kernel.name.address(), key(kernel));
        }
    }
    type Found = Result<Vec<(Key, String)>>;
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Found)| {
        let place = |image: &ImageInfo| container.location_of(image).to_string();
        let is_wanted = |image: &ImageInfo| wanted.contains_key(&place(image));
        if !container.infos().iter().any(is_wanted) {
            return;
        }
        reader.read(container, is_wanted, |image, payload| {
            let (object, place) = (CodeObject::parse(payload)?, place(image));
            let key_of = |name| wanted[&place].get(&names.intern(name).address()).copied();
            let found = container.kernels(&object)?.into_iter();
            let (keys, kernels): (Vec<_>, Vec<_>) = found
                .filter_map(|kernel| Some((key_of(kernel.name)?, kernel)))
                .unzip();
            let listings = disassembler
                .list(&object, payload, &kernels)
                .with_context(|| place.clone());
            emit(listings.map(|all| {
                keys.into_iter()
                    .zip(all.into_iter().map(|it| it.comparable))
                    .collect()
            }));
            Ok(())
        });
    };
    let mut found = HashMap::new();
    let outcome = input.walk(inspect, |event| {
        if let Event::Item(item) = event {
            found.extend(item?);
        }
        Ok(())
    })?;
    ensure!(
        outcome.errors.is_empty(),
        "an input changed while it was read"
    );
    Ok(found)
}
