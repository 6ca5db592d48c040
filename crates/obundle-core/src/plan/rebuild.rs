//! Applies edits from the bottom up. A subtree without edits is neither read nor copied.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use offload_bundle::host::Strip;
use rayon::prelude::*;

use super::{Edit, Plan};
use crate::error::{Cause, Key, Locate, Location, Refusal, Result};
use crate::format::container::Change;
use crate::format::file::{Parts, Slot};
use crate::format::{self, Store, container_image, strip};
use crate::io::source::{Bytes, Rope};
use crate::package::Manifest;
use crate::tree::{Container, File, Image, Unopened};

/// Follows long work, from any thread.
pub trait Monitor: Sync {
    /// Says how many bytes of the input are about to be dealt with, if that is known.
    fn expect(&self, _bytes: u64) {}

    /// Says that the work waits for another run, which is changing the directory at `location`.
    fn wait(&self, _location: &Location) {}

    /// Says that `bytes` more of the input have been dealt with, at `location`. Returns whether to
    /// go on: if not, the work ends with [`Cause::Interrupted`].
    fn advance(&self, bytes: u64, location: &Location) -> bool;
}

/// Follows nothing.
impl Monitor for () {
    fn advance(&self, _: u64, _: &Location) -> bool {
        true
    }
}

/// A file with edits applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rebuilt {
    /// The new contents.
    pub contents: Rope,
    /// What became of the edits.
    pub outcome: Outcome,
}

/// What became of a plan's edits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The files and members that have changed, with their old and new lengths.
    pub changed: Vec<(Location, [u64; 2])>,
    /// The containers that have changed.
    pub rewritten: Vec<Location>,
    /// The nodes that were copied as they are, because their new form did not fit or was larger.
    pub refused: Vec<(Location, Refusal)>,
    /// What else a user should know.
    pub remarks: Vec<(Location, String)>,
    /// The members that have become hard links to others.
    pub linked: Vec<Location>,
}

impl Outcome {
    pub(crate) fn append(&mut self, other: Outcome) {
        self.changed.extend(other.changed);
        self.rewritten.extend(other.rewritten);
        self.refused.extend(other.refused);
        self.remarks.extend(other.remarks);
        self.linked.extend(other.linked);
    }

    /// Drops what lies within a node that stayed as it was, and undoes the threads' order.
    pub(crate) fn settle(&mut self) {
        let refused: HashSet<Key> = self.refused.iter().map(|(at, _)| at.key()).collect();
        let stands = |at: &Location| !at.keys_on_way().any(|key| refused.contains(&key));
        self.changed.retain(|(at, _)| stands(at));
        self.changed.sort_by_cached_key(|(at, _)| at.key());
        self.rewritten.retain(stands);
        self.rewritten.sort_by_cached_key(Location::key);
        self.refused.sort_by_cached_key(|(at, _)| at.key());
        self.linked.retain(stands);
        self.remarks.retain(|(at, _)| stands(at));
        self.remarks.sort_by_cached_key(|(at, _)| at.key());
    }
}

impl File {
    /// Applies the plan to this file, which is not a directory. With no edits, the result has the
    /// file's own bytes.
    ///
    /// The result is not checked: see [`check_rebuilt`](Self::check_rebuilt).
    pub fn rebuild(&self, plan: &Plan, monitor: &dyn Monitor) -> Result<Rebuilt> {
        let rebuilder = Rebuilder {
            plan,
            monitor,
            outcome: Mutex::default(),
        };
        let file = self.restarted(self.options());
        let contents = match file.in_pool(|| rebuilder.file(&file))?? {
            Some(contents) => contents,
            None => file.bytes()?.into(),
        };
        let mut outcome = std::mem::take(&mut *rebuilder.outcome());
        outcome.settle();
        Ok(Rebuilt { contents, outcome })
    }

    /// Like [`rebuild`](Self::rebuild), for the directory that is the container image `store`.
    pub(crate) fn rebuild_layout(
        &self,
        store: &Store,
        plan: &Plan,
        monitor: &dyn Monitor,
    ) -> Result<(container_image::Edits, Outcome)> {
        let rebuilder = Rebuilder {
            plan,
            monitor,
            outcome: Mutex::default(),
        };
        let file = self.with_layout(store.clone(), self.options());
        let rebuild = |parts: Parts<'_>| container_image::rebuild(store, file.access(), &parts);
        let mut edits = file
            .in_pool(|| rebuilder.with_parts(&file, rebuild))??
            .unwrap_or_default();
        let mut outcome = std::mem::take(&mut *rebuilder.outcome());
        let remarks = edits
            .remarks
            .drain(..)
            .map(|it| (file.location().clone(), it));
        outcome.remarks.extend(remarks);
        outcome.settle();
        Ok((edits, outcome))
    }

    /// Runs `work` on as many threads as the options allow.
    pub(crate) fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        if rayon::current_thread_index().is_some() {
            return Ok(work());
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.options().threads())
            .build();
        Ok(pool
            .map_err(std::io::Error::other)
            .at(self.location())?
            .install(work))
    }
}

struct Rebuilder<'a> {
    plan: &'a Plan,
    monitor: &'a dyn Monitor,
    outcome: Mutex<Outcome>,
}

impl Rebuilder<'_> {
    fn outcome(&self) -> MutexGuard<'_, Outcome> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if it is unchanged.
    fn file(&self, file: &File) -> Result<Option<Rope>> {
        let location = file.location();
        if !self.plan.touches(location) {
            return Ok(None);
        }
        let new = match self.plan.get(location) {
            Some(Edit::Replace(new)) => Some(new.clone().into()),
            Some(Edit::Strip(what)) => self.strip(file, *what)?,
            _ => self.assemble(file)?,
        };
        if let Some(new) = &new {
            let lengths = [file.bytes()?.len() as u64, new.len()];
            self.outcome().changed.push((location.clone(), lengths));
        }
        Ok(new)
    }

    /// The containers are edited in the stripped file, as a second run would find it.
    fn strip(&self, file: &File, what: Strip) -> Result<Option<Rope>> {
        let location = file.location();
        let stripped = match strip::strip(&file.load()?, what) {
            Ok(Some(stripped)) if self.plan.touches_parts(location) => stripped,
            Ok(Some(stripped)) => return Ok(Some(stripped)),
            Ok(None) => return self.assemble(file),
            Err(cause) => {
                let remark = format!("it was not stripped: {cause}");
                self.outcome().remarks.push((location.clone(), remark));
                return self.assemble(file);
            }
        };
        let new = self.assemble(&file.with_contents(stripped.to_bytes().at(location)?))?;
        let is_refused = self.outcome().refused.iter().any(|(at, _)| at == location);
        Ok(new.or(Some(stripped)).filter(|_| !is_refused))
    }

    fn assemble(&self, file: &File) -> Result<Option<Rope>> {
        let bytes = file.load()?;
        let Some(format) = format::recognise(&bytes) else {
            return Ok(None);
        };
        let rebuilt = self.with_parts(file, |parts| format.rebuild(&file.input(&bytes), parts))?;
        Ok(rebuilt.map(|rebuilt| {
            let remarks = rebuilt.remarks.into_iter();
            let remarks = remarks.map(|remark| (file.location().clone(), remark));
            self.outcome().remarks.extend(remarks);
            rebuilt.rope
        }))
    }

    /// Has `rebuild` put the file's parts together. `None` if none has changed, or it refuses.
    fn with_parts<T>(
        &self,
        file: &File,
        rebuild: impl FnOnce(Parts<'_>) -> Result<T, Cause>,
    ) -> Result<Option<T>> {
        let location = file.location();
        let (members, containers) = file.parts()?;
        let slots = containers.into_par_iter().with_max_len(1).map(|container| {
            Ok(Slot {
                extent: container.extent.clone(),
                is_in_section: container.section.is_some(),
                new: self.container(container)?,
            })
        });
        let containers = slots.collect::<Result<Vec<_>>>()?;
        let is_changed = AtomicBool::new(containers.iter().any(|slot| slot.new.is_some()));
        if !is_changed.load(Ordering::Relaxed) && members.is_empty() {
            return Ok(None);
        }
        let intent = |member: &File| match member.location() {
            at if self.plan.removes(at) => Change::Remove,
            at if self.plan.touches(at) => Change::Replace(()),
            _ => Change::Keep,
        };
        let intents: Vec<_> = members.iter().map(intent).collect();
        let links_duplicates = matches!(self.plan.get(location), Some(Edit::LinkDuplicates));
        let is_linkable = |it: &File| {
            links_duplicates && !it.is_excluded() && Manifest::at(&it.path_in_package()).is_none()
        };
        let linkable = members
            .iter()
            .map(|it| is_linkable(it).then(|| it.location().clone()));
        let linkable: Vec<Option<Location>> = linkable.collect();

        // Each member is let go of once it has been rebuilt, and its unpacked bytes with it.
        let members: Vec<_> = members.into_iter().map(|it| Mutex::new(Some(it))).collect();
        let failure = OnceLock::new();
        let member = |index: usize| {
            let member = members[index].lock().ok().and_then(|mut it| it.take());
            let change = member.map_or(Ok(Change::Keep), |member| self.member(&member));
            // A format knows no locations, so the error itself goes around it.
            let change = change.map_err(|error| {
                failure.get_or_init(|| error);
                Cause::Interrupted
            })?;
            is_changed.fetch_or(!change.is_keep(), Ordering::Relaxed);
            Ok(change)
        };
        let preload = |index: usize, bytes| {
            if let Ok(Some(member)) = members[index].lock().as_deref() {
                member.preload(bytes);
            }
        };
        let parts = Parts {
            member_count: members.len(),
            member: &member,
            intent: &|index| intents[index].clone(),
            preload: &preload,
            removes_link: &|path| {
                let link = location.joined_path().join(path);
                self.plan.removes(&Location::of_path(&link))
            },
            may_link: &|index| linkable[index].is_some(),
            note_link: &|index| {
                is_changed.store(true, Ordering::Relaxed);
                self.outcome().linked.extend(linkable[index].clone());
            },
            containers,
            keep_layout: self.plan.keeps_layout,
            must_shrink: self.plan.only_compresses(location),
        };
        let rebuilt = rebuild(parts);
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let rebuilt = self.unless_refused(rebuilt, location)?;
        Ok(rebuilt.filter(|_| is_changed.into_inner()))
    }

    fn member(&self, member: &File) -> Result<Change<Rope>> {
        if self.plan.removes(member.location()) {
            return Ok(Change::Remove);
        }
        Ok(match self.file(member)? {
            // Its old bytes would have to be decoded again, once its stream has been written.
            Some(new) if member.hash_in_stream().is_some() => {
                let new = new.to_bytes().at(member.location())?;
                member.check_early(self.plan, &new)?;
                Change::Replace(new.into())
            }
            new => new.map_or(Change::Keep, Change::Replace),
        })
    }

    fn container(&self, container: Unopened) -> Result<Option<Rope>> {
        let (location, size) = (container.location.clone(), container.extent.size.stored);
        if !self.plan.touches(&location) {
            return Ok(None);
        }
        let container = container.open()?;
        let changes = container.images().map(|image| self.image(&image));
        let rebuilt = self.encode(&container, &changes.collect::<Result<Vec<_>>>()?);
        if !self.monitor.advance(size, &location) {
            return Err(Cause::Interrupted.at(&location));
        }
        let new = self.unless_refused(rebuilt, &location)?.flatten();
        Ok(new.inspect(|_| self.outcome().rewritten.push(location)))
    }

    fn encode(
        &self,
        container: &Container,
        changes: &[Change<Bytes>],
    ) -> Result<Option<Rope>, Cause> {
        let location = container.location();
        let compression = match self.plan.get(location) {
            Some(Edit::Compress(compression)) => Some(*compression),
            _ => None,
        };
        let new = container
            .payloads()
            .rebuild(container.infos(), changes, compression)?;
        container.bytes().release();
        let may_grow = |edit: &Edit| match edit {
            Edit::Replace(_) => true,
            Edit::Compress(compression) => compression.converts_newer,
            Edit::Remove | Edit::Strip(_) | Edit::LinkDuplicates => false,
        };
        let has_grown = new
            .as_ref()
            .is_some_and(|new| new.len() > container.bytes().len() as u64);
        if has_grown && !self.plan.within(location).any(may_grow) {
            return Err(Refusal::DoesNotFit.into());
        }
        Ok(new)
    }

    fn image(&self, image: &Image) -> Result<Change<Bytes>> {
        Ok(match (self.plan.get(image.location()), image.nested()) {
            (Some(Edit::Remove), _) => Change::Remove,
            (Some(Edit::Replace(new)), _) => Change::Replace(new.clone()),
            (Some(Edit::Strip(what)), _) => match strip::strip(image.bytes()?, *what) {
                Ok(Some(new)) => Change::Replace(new.to_bytes().at(image.location())?),
                // An image with unusual headers is no reason to leave its container as it is.
                Ok(None) | Err(_) => Change::Keep,
            },
            (_, Some(file)) => match self.file(&file)? {
                Some(new) => Change::Replace(new.to_bytes().at(file.location())?),
                None => Change::Keep,
            },
            (_, None) => Change::Keep,
        })
    }

    /// Records a refusal, which is no error: the node is then copied.
    fn unless_refused<T>(
        &self,
        result: Result<T, Cause>,
        location: &Location,
    ) -> Result<Option<T>> {
        let Some(refusal) = result.as_ref().err().and_then(Cause::refusal) else {
            return result.map(Some).at(location);
        };
        self.outcome().refused.push((location.clone(), refusal));
        Ok(None)
    }
}
