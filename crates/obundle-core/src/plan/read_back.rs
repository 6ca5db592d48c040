//! Reads a rebuilt file beside its original, and fails unless only the edits tell them apart.
//!
//! It uses the readers alone, and nothing that the writers worked out.

use std::path::Path;

use gpu_code_object::CodeObject;
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Edit, Plan};
use crate::error::{Cause, Error, Locate, Location, Result};
use crate::format::container::Layout;
use crate::format::file::Checks;
use crate::format::image_info::{ImageInfo, Kind};
use crate::format::{self, strip};
use crate::io::source::{Bytes, recycle};
use crate::package::{Changes, Manifest};
use crate::tree::{Container, File, Image, Unopened};

impl File {
    /// Checks that `new` is this file with `plan` applied: the same members and containers, the
    /// same label and bytes for each image that was not edited, and for a host file the same code
    /// and data, with each pointer to a container leading to that container.
    ///
    /// A node that has kept all of its bytes passes, since it may have been left
    /// [as it was](crate::Outcome::refused).
    pub fn check_rebuilt(&self, plan: &Plan, new: Bytes) -> Result<()> {
        let mut options = self.options().clone();
        options.checks = Checks::Streams;
        let (old, new) = (
            self.restarted(&options),
            options.open_bytes(self.location().path(), new),
        );
        self.in_pool(|| compare_files(plan, &old, &new))?
    }
}

fn require(holds: bool, location: &Location, otherwise: &str) -> Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| Cause::BadResult(otherwise.to_owned()).at(location))
}

/// An error in the new file is the writer's fault, not damage in the input.
fn as_bad_result(error: Error) -> Error {
    match error.cause().damage() {
        Some(_) => Cause::BadResult(error.message()).at(error.location()),
        None => error,
    }
}

fn compare_files(plan: &Plan, old: &File, new: &File) -> Result<()> {
    let location = old.location();
    if let Some(Edit::Replace(wanted)) = plan.get(location) {
        let is_wanted = new
            .bytes()
            .map_err(as_bad_result)?
            .has_same_contents(wanted);
        return require(is_wanted, location, "it has other contents");
    }
    let (old_bytes, new_bytes) = (old.load()?, new.load().map_err(as_bad_result)?);
    if let Some(Edit::Strip(what)) = plan.get(location)
        && !old_bytes.has_same_contents(&new_bytes)
        && let Ok(Some(stripped)) = strip::strip(&old_bytes, *what)
    {
        if !plan.touches_parts(location) {
            return strip::check(&old_bytes, &new_bytes).at(location);
        }
        // The step in between is made again, and then checked like any result.
        let stripped = stripped.to_bytes().at(location)?;
        strip::check(&old_bytes, &stripped).at(location)?;
        return compare_parts(plan, &old.with_contents(stripped), new);
    }
    compare_parts(plan, old, new)
}

fn compare_parts(plan: &Plan, old: &File, new: &File) -> Result<()> {
    let location = old.location();
    let (old_bytes, new_bytes) = (old.load()?, new.load().map_err(as_bad_result)?);
    if old_bytes.has_same_contents(&new_bytes) {
        return Ok(());
    }
    require(
        plan.touches(location),
        location,
        "it has changed without an edit",
    )?;
    let (old_members, old_containers) = old.parts()?;
    let (new_members, new_containers) = new.parts().map_err(as_bad_result)?;
    compare_members(plan, old, old_members, new_members)?;

    // An object whose entries are all removed is no container any more.
    let is_placed = |container: &&Unopened| container.section.is_some();
    let placed = |containers: &[Unopened]| containers.iter().filter(is_placed).count();
    require(
        placed(&old_containers) == placed(&new_containers),
        location,
        "it has other containers",
    )?;
    let pairs = || old_containers.iter().zip(&new_containers);
    let moved = pairs().filter(|(old, _)| old.section.is_some() && !old.extent.is_embedded);
    let moves: Vec<_> = moved
        .map(|(old, new)| (old.extent.range(), new.extent.range()))
        .collect();
    if let Some(format) = format::recognise(&old_bytes) {
        let checked = format.check_rebuilt(&old_bytes, &new_bytes, &moves);
        checked
            .map_err(|cause| Cause::BadResult(cause.to_string()))
            .at(location)?;
    }
    for lost in old_containers.iter().skip(new_containers.len()) {
        let is_removed = |image: Image| plan.removes(image.location());
        require(
            lost.clone().open()?.images().all(is_removed),
            &lost.location,
            "it is gone",
        )?;
    }
    require(
        new_containers.len() <= old_containers.len(),
        location,
        "it has more containers",
    )?;

    let containers = old_containers
        .into_par_iter()
        .zip(new_containers)
        .with_max_len(1);
    containers.try_for_each(|(old, new)| {
        match old_bytes
            .slice(old.extent.range())
            .has_same_contents(&new_bytes.slice(new.extent.range()))
        {
            true => Ok(()),
            false => {
                let new = new.open().map_err(as_bad_result)?;
                compare_containers(plan, &old.open()?, &new)?;
                let expanded = new.header().and_then(|_| new.payloads().in_memory());
                drop(new);
                // These threads end with the check, and the buffer with them.
                recycle(expanded.unwrap_or_default().into_buffer(), usize::MAX);
                Ok(())
            }
        }
    })
}

/// The manifests of a package have to describe the members as they are read here.
fn compare_members(plan: &Plan, archive: &File, old: Vec<File>, new: Vec<File>) -> Result<()> {
    let location = archive.location();
    let (gone, old): (Vec<_>, Vec<_>) = old.into_iter().partition(|it| plan.removes(it.location()));
    let has_same_names = old.iter().map(name).eq(new.iter().map(name));
    require(has_same_names, location, "it has other members")?;
    let (mut manifests, mut others) = (Vec::new(), Vec::new());
    for (old, new) in old.into_iter().zip(new) {
        let may_follow = archive.is_package() && !plan.touches(old.location());
        match Manifest::at(name(&old)).filter(|_| may_follow) {
            Some(manifest) => manifests.push((manifest, (old, new))),
            None => others.push((old, new)),
        }
    }

    let changes = Changes::in_archive(&manifests);
    let note_if_changed = |old: &File, new: &File| {
        let (before, after) = (old.bytes()?, new.bytes().map_err(as_bad_result)?);
        if before.has_same_contents(&after) {
            return Ok(());
        }
        changes.note(&[name(new)], Some(&after.into())).at(location)
    };
    for member in gone {
        changes.note(&[name(&member)], None).at(location)?;
    }
    let others = others.into_par_iter().with_max_len(1);
    others.try_for_each(|(old, new)| {
        compare_files(plan, &old, &new)?;
        if manifests.is_empty() || !plan.touches(old.location()) {
            return Ok(());
        }
        note_if_changed(&old, &new)
    })?;
    for (_, (old, new)) in &manifests {
        note_if_changed(old, new)?;
    }
    manifests.iter().try_for_each(|(manifest, (old, new))| {
        let is_true = manifest.verify(&old.bytes()?, &new.bytes()?, &changes);
        require(
            is_true,
            old.location(),
            "it does not describe the new files",
        )
    })
}

fn name(member: &File) -> &Path {
    Path::new(
        member
            .location()
            .members()
            .last()
            .map_or("", String::as_str),
    )
}

fn compare_containers(plan: &Plan, old: &Container, new: &Container) -> Result<()> {
    let edit = |image: &ImageInfo| plan.get(&old.location_of(image));
    let is_kept = |image: &ImageInfo| !matches!(edit(image), Some(Edit::Remove));
    let kept: Vec<&ImageInfo> = old.infos().iter().filter(|image| is_kept(image)).collect();
    let is_wrapped = (old.layout(), new.layout()) == (Layout::Bare, Layout::Bundle)
        && matches!(plan.get(old.location()), Some(Edit::Compress(_)));
    require(
        old.layout() == new.layout() || is_wrapped,
        old.location(),
        "it has another layout",
    )?;
    let is_added = |image: &&ImageInfo| is_wrapped && image.is_host();
    let found: Vec<&ImageInfo> = new.infos().iter().filter(|it| !is_added(it)).collect();
    require(
        kept.len() == found.len(),
        old.location(),
        "it has other images",
    )?;
    let may_be_same = |image: &ImageInfo| matches!(edit(image), None | Some(Edit::Strip(_)));
    let (old_hashes, new_hashes) = rayon::join(
        || hashes(old, may_be_same),
        || hashes(new, |_| true).map_err(as_bad_result),
    );
    let (old_hashes, new_hashes) = (old_hashes?, new_hashes?);
    for (before, after) in kept.into_iter().zip(found) {
        let location = old.location_of(before);
        // A compressed bundle needs empty fields at the end of a short ID.
        let id =
            |image: &ImageInfo| Some(image.id.as_ref()?.as_str().trim_end_matches('-').to_owned());
        let has_same_label = (is_wrapped || id(before) == id(after)) && before.label == after.label;
        require(
            has_same_label || new.layout() == Layout::Bare,
            &location,
            "it has another label",
        )?;
        let expected = match edit(before) {
            Some(Edit::Replace(wanted)) => hash(new, after.kind, wanted),
            _ => old_hashes[before.index],
        };
        if expected == new_hashes[after.index] {
            require(
                edit(before).is_some() || before.kind == after.kind,
                &location,
                "it is of another kind",
            )?;
            continue;
        }
        if let Some(Edit::Strip(_)) = edit(before) {
            let (old, new) = (old.image(before), new.image(after));
            strip::check(old.bytes()?, new.bytes().map_err(as_bad_result)?).at(&location)?;
            continue;
        }
        match (old.image(before).nested(), new.image(after).nested()) {
            (Some(old), Some(new)) if edit(before).is_none() => compare_files(plan, &old, &new)?,
            _ => require(false, &location, "it has other contents")?,
        }
    }
    Ok(())
}

fn hashes(container: &Container, wanted: impl Fn(&ImageInfo) -> bool) -> Result<Vec<u128>> {
    let mut hashes = vec![Ok(0); container.infos().len()];
    container.read(wanted, |image, payload| {
        hashes[image.index] = payload.map(|payload| hash(container, image.kind, payload));
    })?;
    hashes.into_iter().collect()
}

/// A fatbin pads its images with zeros, which are not part of them.
fn hash(container: &Container, kind: Kind, payload: &Bytes) -> u128 {
    let mut len = payload.len();
    if container.layout() == Layout::Fatbin && kind.is_code_object() {
        let code_len = CodeObject::parse(payload).map_or(len, |object| object.len());
        len -= payload[code_len..]
            .iter()
            .rev()
            .take_while(|byte| **byte == 0)
            .count();
    }
    let mut hasher = Xxh3Default::new();
    for part in payload.slice(0..len).parts() {
        hasher.update(&part);
        part.release();
    }
    hasher.digest128()
}
