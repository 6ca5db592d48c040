//! Applies edits from the bottom up. A subtree without edits is neither read nor copied.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::{Edit, Edits};
use crate::error::{Cause, Locate, Location, Result};
use crate::format;
use crate::format::container::Change;
use crate::format::file::{Parts, Slot};
use crate::io::source::{Bytes, Rope};
use crate::tree::{Child, Container, File, Image, Unopened};

/// Why containers that were found by searching are never changed.
pub(crate) const IN_DATA: &str = "in data sections, where their owner may index into them";

/// Follows long work, from any thread.
pub trait Monitor: Sync {
    /// Says how many bytes of the input are about to be dealt with, if that is known.
    fn expect(&self, _bytes: u64) {}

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
    /// The files and members that have changed, with their old and new lengths, innermost first.
    pub changed: Vec<(Location, [u64; 2])>,
    /// The containers that have changed.
    pub rewritten: Vec<Location>,
    /// The nodes that had edits and were copied as they are.
    pub untouched: Vec<Untouched>,
    /// What else a user should know.
    pub remarks: Vec<(Location, String)>,
}

/// A node that is left as it is, because it cannot be changed safely.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Untouched {
    /// The file, member or container.
    pub location: Location,
    /// Why.
    pub reason: String,
    /// How many containers that comes to.
    pub containers: usize,
    /// Their stored bytes.
    pub size: u64,
}

impl File {
    /// Applies the edits to this file, which is not a directory. With none, the result has the
    /// file's own bytes.
    ///
    /// The result is not checked: see [`check_rebuilt`](Self::check_rebuilt).
    pub fn rebuild(&self, edits: &Edits, monitor: &dyn Monitor) -> Result<Rebuilt> {
        let rebuilder = Rebuilder {
            edits,
            monitor,
            untouched: Mutex::default(),
            changed: Mutex::default(),
            rewritten: Mutex::default(),
            remarks: Mutex::default(),
        };
        let file = self.restarted(self.options());
        let contents = match file.in_pool(|| rebuilder.file(&file))?? {
            Some(contents) => contents,
            None => file.bytes()?.into(),
        };
        let mut rebuilt = Rebuilt {
            contents,
            changed: into_inner(rebuilder.changed),
            rewritten: into_inner(rebuilder.rewritten),
            untouched: into_inner(rebuilder.untouched),
            remarks: into_inner(rebuilder.remarks),
        };
        rebuilt.settle();
        Ok(rebuilt)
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

fn into_inner<T>(list: Mutex<T>) -> T {
    list.into_inner().unwrap_or_else(PoisonError::into_inner)
}

fn push<T>(list: &Mutex<Vec<T>>, item: T) {
    list.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push(item);
}

impl Rebuilt {
    /// Drops what lies within a node that stayed as it was, and undoes the threads' order.
    fn settle(&mut self) {
        self.untouched
            .sort_by_cached_key(|item| item.location.steps());
        self.untouched
            .dedup_by(|later, earlier| earlier.location.contains(&later.location));
        let untouched = &self.untouched;
        let stands = |location: &Location| {
            let before =
                untouched.partition_point(|item| item.location.steps() <= location.steps());
            !untouched[..before]
                .last()
                .is_some_and(|item| item.location.contains(location))
        };
        self.changed.retain(|(location, _)| stands(location));
        self.changed
            .sort_by_cached_key(|(file, _)| (usize::MAX - file.members().len(), file.steps()));
        self.rewritten.retain(stands);
        self.rewritten.sort_by_cached_key(Location::steps);
        self.remarks.retain(|(location, _)| stands(location));
        self.remarks
            .sort_by_cached_key(|(location, _)| location.steps());
    }
}

struct Rebuilder<'a> {
    edits: &'a Edits,
    monitor: &'a dyn Monitor,
    untouched: Mutex<Vec<Untouched>>,
    changed: Mutex<Vec<(Location, [u64; 2])>>,
    rewritten: Mutex<Vec<Location>>,
    remarks: Mutex<Vec<(Location, String)>>,
}

enum Part {
    Member(Change<Rope>),
    Container(Slot),
}

impl Rebuilder<'_> {
    /// `None` if it is unchanged.
    fn file(&self, file: &File) -> Result<Option<Rope>> {
        let location = file.location();
        if !self.edits.touches(location) {
            return Ok(None);
        }
        let children = file.list().children.into_par_iter().with_max_len(1);
        let mut parts = Parts {
            members: Vec::new(),
            containers: Vec::new(),
            keep_layout: self.edits.keeps_layout,
            must_shrink: self.edits.only_compresses(location),
        };
        for part in children
            .map(|child| self.part(child))
            .collect::<Result<Vec<_>>>()?
        {
            match part {
                Part::Member(change) => parts.members.push(change),
                Part::Container(slot) => parts.containers.push(slot),
            }
        }
        let changed = || parts.containers.iter().filter(|slot| slot.new.is_some());
        let (count, size) = (
            changed().count(),
            changed().map(|slot| slot.extent.size.stored).sum(),
        );
        let bytes = file.load()?;
        let is_changed = count > 0 || !parts.members.iter().all(Change::is_keep);
        let Some(format) = format::recognise(&bytes).filter(|_| is_changed) else {
            return Ok(None);
        };
        let rebuilt = format.rebuild(&file.input(&bytes), parts);
        let size = if count == 0 { bytes.len() as u64 } else { size };
        let Some(rebuilt) = self.unless_refused(rebuilt, location, count, size)? else {
            return Ok(None);
        };
        push(
            &self.changed,
            (location.clone(), [bytes.len() as u64, rebuilt.rope.len()]),
        );
        for remark in rebuilt.remarks {
            push(&self.remarks, (location.clone(), remark));
        }
        Ok(Some(rebuilt.rope))
    }

    fn part(&self, child: Child) -> Result<Part> {
        Ok(match child {
            Child::Error(error) => return Err(error),
            Child::File(member) => Part::Member(match self.edits.get(member.location()) {
                Some(Edit::Remove) => Change::Remove,
                Some(Edit::Replace(new)) => Change::Replace(new.clone().into()),
                _ => self.file(&member)?.map_or(Change::Keep, Change::Replace),
            }),
            Child::Container(container) => Part::Container(Slot {
                extent: container.extent.clone(),
                is_in_section: container.section.is_some(),
                new: self.container(container)?,
            }),
        })
    }

    fn container(&self, container: Unopened) -> Result<Option<Rope>> {
        let (location, size) = (container.location.clone(), container.extent.size.stored);
        if !self.edits.touches(&location) {
            return Ok(None);
        }
        let rebuilt = if container.extent.is_embedded {
            Err(Cause::unsupported(IN_DATA))
        } else {
            let container = container.open()?;
            let changes = container.images().map(|image| self.image(&image));
            self.encode(&container, &changes.collect::<Result<Vec<_>>>()?)
        };
        if !self.monitor.advance(size, &location) {
            return Err(Cause::Interrupted.at(&location));
        }
        let new = self.unless_refused(rebuilt, &location, 1, size)?.flatten();
        Ok(new.inspect(|_| push(&self.rewritten, location)))
    }

    fn encode(
        &self,
        container: &Container,
        changes: &[Change<Bytes>],
    ) -> Result<Option<Rope>, Cause> {
        let location = container.location();
        let compression = match self.edits.get(location) {
            Some(Edit::Compress(compression)) => Some(*compression),
            Some(_) => return Err(Cause::unsupported("a container can only be compressed")),
            None => None,
        };
        let new = container
            .payloads()
            .rebuild(container.infos(), changes, compression)?;
        container.bytes().release();
        let may_grow = |edit: &Edit| match edit {
            Edit::Replace(_) => true,
            Edit::Compress(compression) => compression.converts_newer,
            Edit::Remove => false,
        };
        let has_grown = new
            .as_ref()
            .is_some_and(|new| new.len() > container.bytes().len() as u64);
        if has_grown && !self.edits.within(location).any(may_grow) {
            return Err(Cause::unsupported(
                "that would not fit their old space once compressed again",
            ));
        }
        Ok(new)
    }

    fn image(&self, image: &Image) -> Result<Change<Bytes>> {
        Ok(match (self.edits.get(image.location()), image.nested()) {
            (Some(Edit::Remove), _) => Change::Remove,
            (Some(Edit::Replace(new)), _) => Change::Replace(new.clone()),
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
        containers: usize,
        size: u64,
    ) -> Result<Option<T>> {
        let Some(reason) = result.as_ref().err().and_then(Cause::refusal) else {
            return result.map(Some).at(location);
        };
        let untouched = Untouched {
            location: location.clone(),
            reason: reason.to_owned(),
            containers,
            size,
        };
        push(&self.untouched, untouched);
        Ok(None)
    }
}
