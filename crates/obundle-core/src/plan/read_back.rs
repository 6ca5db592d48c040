//! Reads a rebuilt file beside its original, and fails unless only the edits tell them apart.
//!
//! It uses the readers alone, and nothing that the writers worked out.

use std::path::Path;

use gpu_code_object::CodeObject;
use rayon::prelude::*;

use super::{Edit, Plan};
use crate::error::{Cause, Error, Locate, Location, Result};
use crate::format::container::Layout;
use crate::format::file::Checks;
use crate::format::image_info::{ImageInfo, Kind};
use crate::format::{self, Store, strip};
use crate::io::source::{Bytes, recycle};
use crate::package::{self, Changes, Manifest};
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
        let old = self.restarted(&options);
        options.checks_digests = true;
        let new = options.open_bytes(self.location().path(), new);
        self.in_pool(|| compare_files(plan, &old, &new))?
    }

    /// Like [`check_rebuilt`](Self::check_rebuilt), for a directory that is a container image.
    pub(crate) fn check_layout(&self, plan: &Plan, old: &Store, new: Store) -> Result<()> {
        let mut options = self.options().clone();
        options.checks = Checks::Streams;
        let old = self.with_layout(old.clone(), &options);
        options.checks_digests = true;
        let new = self.with_layout(new, &options);
        let (old_members, new_members) = (old.parts()?.0, new.parts().map_err(as_bad_result)?.0);
        self.in_pool(|| compare_members(plan, &old, old_members, new_members))?
    }

    /// Checks a member's new contents now, so that they are later known by their hash.
    pub(super) fn check_early(&self, plan: &Plan, new: &Bytes) -> Result<()> {
        let old = self.with_contents(self.bytes()?);
        compare_files(plan, &old, &self.with_contents(new.clone()))?;
        if let Ok(mut checked) = plan.checked.lock() {
            checked.insert((self.location().key(), new.hash()));
        }
        Ok(())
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

/// The old members with the new ones, in the order of those.
fn pair(archive: &File, old: Vec<File>, new: Vec<File>) -> Option<Vec<(File, File)>> {
    let named = |members: Vec<File>| {
        let named = members.into_iter().enumerate();
        let mut named: Vec<_> = named
            .map(|(at, it)| (it.path_in_package(), at, it))
            .collect();
        // Tar streams list a file where its data is, which another hard link may have taken over.
        if archive.unpacked().is_some() {
            named.sort_by(|a, b| a.0.cmp(&b.0));
        }
        named
    };
    let (old, new) = (named(old), named(new));
    if !old.iter().map(|it| &it.0).eq(new.iter().map(|it| &it.0)) {
        return None;
    }
    let mut pairs: Vec<_> = old.into_iter().zip(new).collect();
    pairs.sort_by_key(|(_, new)| new.1);
    Some(pairs.into_iter().map(|(old, new)| (old.2, new.2)).collect())
}

/// The manifests of a package have to describe the members as they are read here.
fn compare_members(plan: &Plan, archive: &File, old: Vec<File>, new: Vec<File>) -> Result<()> {
    let location = archive.location();
    let (gone, old): (Vec<_>, Vec<_>) = old.into_iter().partition(|it| plan.removes(it.location()));
    let other_members = || Cause::BadResult("it has other members".into()).at(location);
    let (mut manifests, mut others) = (Vec::new(), Vec::new());
    for (old, new) in pair(archive, old, new).ok_or_else(other_members)? {
        let path = old.path_in_package();
        let may_follow = archive.is_package() && !plan.touches(old.location());
        match Manifest::at(&path).filter(|_| may_follow) {
            Some(manifest) => manifests.push((manifest, (old, new))),
            None if may_follow && path == Path::new(package::dpkg::CONTROL) => {
                let sizeless = |it: &File| Ok(package::dpkg::resized(&it.bytes()?, i64::MIN));
                let is_same = sizeless(&old)? == sizeless(&new).map_err(as_bad_result)?;
                require(is_same, old.location(), "it has changed without an edit")?;
            }
            None => others.push((old, new)),
        }
    }

    let links = archive.unpacked().map(|it| it.links.clone());
    let changes = Changes::in_archive(&manifests, links.unwrap_or_default());
    let is_same = |old: &File, new: &File| match old.hash_in_stream().zip(new.hash_in_stream()) {
        Some((before, after)) => Ok(before == after),
        None => Ok((old.bytes()?).has_same_contents(&new.bytes().map_err(as_bad_result)?)),
    };
    let note_if_changed = |old: &File, new: &File| {
        if is_same(old, new)? {
            return Ok(());
        }
        let after = new.bytes().map_err(as_bad_result)?.into();
        (changes.note(&[&new.path_in_package()], Some(&after))).at(location)
    };
    for member in gone {
        (changes.note(&[&member.path_in_package()], None)).at(location)?;
    }
    let compare = |(old, new): (File, File)| {
        let is_checked = |hash| {
            let checked = (old.location().key(), hash);
            plan.checked.lock().is_ok_and(|all| all.contains(&checked))
        };
        match old.hash_in_stream().zip(new.hash_in_stream()) {
            Some((before, after)) if before == after || is_checked(after) => {}
            Some(_) if !plan.touches(old.location()) => {
                require(false, old.location(), "it has changed without an edit")?;
            }
            _ => compare_files(plan, &old, &new)?,
        }
        if manifests.is_empty() || !plan.touches(old.location()) {
            return Ok(());
        }
        note_if_changed(&old, &new)
    };
    let (streamed, others): (Vec<_>, Vec<_>) =
        (others.into_iter()).partition(|(_, new)| new.hash_in_stream().is_some());
    streamed.into_iter().try_for_each(compare)?;
    others
        .into_par_iter()
        .with_max_len(1)
        .try_for_each(compare)?;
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
    payload.slice(0..len).hash()
}
