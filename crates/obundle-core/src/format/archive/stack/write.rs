//! Rewrites the layers in which something changes, a few members at a time.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::fates::{Fate, Fates, Rebuilder};
use super::{Id, Inode, Name, Stack};
use crate::error::{Cause, Refusal};
use crate::format::archive::tar::{Entry, Headers, Kind, Rewriter, Written, digest, whiteout};
use crate::format::container::Change;
use crate::format::file::Parts;
use crate::io::source::{Bytes, Rope};
use crate::package::Changes;

/// Entries that lie within this many bytes are rebuilt side by side.
const WINDOW_LEN: u64 = 16 << 20;

#[derive(Default)]
pub struct Restacked {
    /// `None` for a layer that keeps its bytes.
    pub layers: Vec<Option<Written>>,
    /// By how many KiB the unpacked files have grown, each rounded up.
    pub growth_in_kib: i64,
    pub remarks: Vec<String>,
}

impl Stack {
    /// `first_member` is the position of its first member among the parts.
    pub fn rebuild(
        &self,
        parts: &Parts<'_>,
        first_member: usize,
        zstd_level: i32,
    ) -> Result<Restacked, Cause> {
        let intent = |name: &Name| match name.member {
            Some(member) => (parts.intent)(first_member + member),
            None => Change::Keep,
        };
        let is_edited = |inode: &Inode| inode.names.iter().any(|it| !intent(it).is_keep());
        let edited = self.inodes.iter().filter(|inode| is_edited(inode));
        let (manifests, early) = self.manifests_of(edited)?;
        let rebuilder = Rebuilder {
            stack: self,
            parts,
            first_member,
            changes: Changes::in_archive(&manifests, self.links.clone()),
            manifests: manifests.into_iter().map(|(it, id)| (id, it)).collect(),
        };

        let names = self.inodes.iter().flat_map(|inode| &inode.names);
        let removed = names.filter(|name| matches!(intent(name), Change::Remove));
        let removed: HashSet<&Path> = removed.map(|name| &*name.path).collect();
        // First of all, since a manifest may list another one, or one of its own names.
        (rebuilder.changes).note(&Vec::from_iter(removed.iter().copied()), None)?;

        let mut fates = rebuilder.rebuild_early(&early)?;
        let mut restacked = Restacked::default();
        let is_dangling = |link: &&Name| removed.contains(&*self.links.resolve(&link.path));
        let hard_linked = LazyCell::new(|| self.hard_link_targets());
        for link in self.symlinks.iter().filter(is_dangling) {
            if (parts.removes_link)(&link.path) && !hard_linked.contains(&link.path) {
                fates.insert(link.id, (Fate::Remove, link.covers));
            } else {
                let remark = format!("{} links to a file that was left out", link.path.display());
                restacked.remarks.push(remark);
            }
        }

        let early: HashSet<Id> = early.iter().map(|inode| inode.id()).collect();
        let pending = (self.inodes.iter())
            .filter(|inode| is_edited(inode) || rebuilder.is_manifest(inode))
            .filter(|inode| !early.contains(&inode.id()));
        let linkable = (self.inodes.iter().flat_map(|inode| &inode.names))
            .filter(|name| name.is_final)
            .filter_map(|name| Some((name.id, first_member + name.member?)))
            .filter(|(_, member)| (parts.may_link)(*member));
        let mut writer = Writer {
            rebuilder: &rebuilder,
            pending: pending.map(|inode| (inode.id(), inode)).collect(),
            fates,
            linkable: linkable.collect(),
            zstd_level,
            growth_in_kib: 0,
        };
        for layer in 0..self.layers.len() {
            restacked.layers.push(writer.layer(layer)?);
        }
        restacked.growth_in_kib = writer.growth_in_kib;

        let growth = (self.layers.iter().zip(&restacked.layers))
            .filter_map(|(old, new)| Some((old, new.as_ref()?)))
            .map(|(old, new)| new.stored.len() as i64 - old.tar.stored.len() as i64);
        if parts.must_shrink && growth.sum::<i64>() > 0 {
            return Err(Refusal::WouldGrow.into());
        }
        Ok(restacked)
    }
}

struct Writer<'a> {
    rebuilder: &'a Rebuilder<'a>,
    /// The files that have yet to be rebuilt.
    pending: BTreeMap<Id, &'a Inode>,
    /// Those of the entries that have yet to be written.
    fates: Fates,
    /// The entries that may become hard links, with their positions among the parts.
    linkable: BTreeMap<Id, usize>,
    zstd_level: i32,
    growth_in_kib: i64,
}

/// Some old bytes of a layer.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    /// As much of `range` as it has.
    fn get(&self, range: Range<u64>) -> Bytes {
        let place = |offset: u64| (offset - self.start).min(self.bytes.len() as u64) as usize;
        self.bytes.slice(place(range.start)..place(range.end))
    }
}

/// The first entry of a layer with each digest and each set of rights. Not every tool follows a
/// hard link into another layer.
type Originals = HashMap<(String, Vec<u8>), Id>;

impl Writer<'_> {
    /// The position of the first entry in `layer`, from `from` on, that may change.
    fn next(&self, layer: usize, from: usize) -> Option<usize> {
        let rest = || (layer, from)..(layer + 1, 0);
        let ids = [
            self.pending.range(rest()).next().map(|it| it.0),
            self.fates.range(rest()).next().map(|it| it.0),
            self.linkable.range(rest()).next().map(|it| it.0),
        ];
        ids.into_iter().flatten().map(|id| id.1).min()
    }

    /// `None` if it keeps its bytes.
    fn layer(&mut self, layer: usize) -> Result<Option<Written>, Cause> {
        if self.next(layer, 0).is_none() {
            return Ok(None);
        }
        let tar = &self.rebuilder.stack.layers[layer].tar;
        let (entries, mut rewriter) = (tar.entries(), Rewriter::new(tar, self.zstd_level)?);
        let (mut done, mut is_changed, mut originals) = (0, false, Originals::new());
        while let Some(first) = self.next(layer, done) {
            let (start, id) = (entries[first].start, (layer, first));
            let is_near = |entry: &Entry| entry.end() - start <= WINDOW_LEN;
            done = first + entries[first..].partition_point(is_near).max(1);
            let last = &entries[done - 1];
            // A large file is not held if nothing needs its old bytes.
            let is_held = is_near(last)
                || match self.pending.get(&id) {
                    Some(inode) => !self.rebuilder.goes(inode),
                    None => !self.fates.contains_key(&id),
                };
            let bytes = rewriter.take(
                start..if is_held {
                    last.data.end
                } else {
                    last.data.start
                },
            )?;
            let window = Window { start, bytes };
            self.rebuild(id..(layer, done), &window)?;
            for (position, entry) in entries.iter().enumerate().take(done).skip(first) {
                match self.entry((layer, position), &window, &mut originals)? {
                    Some(new) => {
                        rewriter.put(&new)?;
                        is_changed = true;
                    }
                    None => {
                        rewriter.splice(window.get(entry.start..entry.end()).into())?;
                        if position + 1 == done {
                            rewriter.copy_until(entry.end())?;
                        }
                    }
                }
            }
            rewriter.skip_to(last.end())?;
        }
        is_changed.then(|| rewriter.finish()).transpose()
    }

    /// Manifests come last, since they need the hashes of the others.
    fn rebuild(&mut self, ids: Range<Id>, window: &Window) -> Result<(), Cause> {
        let rebuilder = self.rebuilder;
        let rebuild = |inode: &&Inode| {
            let entry = rebuilder.stack.entry(inode.id());
            let old = match entry.kind {
                _ if rebuilder.goes(inode) => None,
                Kind::File => Some(window.get(entry.data.clone())),
                _ => Some(rebuilder.stack.read(inode)?),
            };
            rebuilder.inode(inode, old)
        };
        let inodes = self.pending.range(ids).map(|(_, inode)| *inode);
        let (manifests, files): (Vec<_>, Vec<_>) = inodes.partition(|it| rebuilder.is_manifest(it));
        let files = files.par_iter().with_max_len(1).map(rebuild);
        let files = files.collect::<Result<Vec<_>, _>>()?;
        self.fates.extend(files.into_iter().flatten());
        for manifest in &manifests {
            self.fates.extend(rebuild(manifest)?);
        }
        Ok(())
    }

    /// The bytes that take the place of an entry, unless it stays.
    fn entry(
        &mut self,
        id: Id,
        window: &Window,
        originals: &mut Originals,
    ) -> Result<Option<Rope>, Cause> {
        let stack = self.rebuilder.stack;
        let entry = stack.entry(id);
        let headers = || Headers::parse(&window.get(entry.start..entry.data.start));
        let mut fate = self.fates.remove(&id);
        if let Some(member) = self.linkable.get(&id) {
            let contents = match &fate {
                Some((Fate::File(new), _)) => new.clone(),
                None if entry.kind == Kind::File => window.get(entry.data.clone()).into(),
                _ => Rope::default(),
            };
            if !contents.is_empty() {
                let key = (digest(&contents)?, headers()?.access_rights());
                let original = *originals.entry(key).or_insert(id);
                if original != id {
                    (self.rebuilder.parts.note_link)(*member);
                    fate = Some((Fate::HardLink(original), None));
                }
            }
        }
        let Some(fate) = fate else { return Ok(None) };
        let kib = |len: u64| len.div_ceil(1024) as i64;
        self.growth_in_kib -= kib(entry.size);
        Ok(Some(match fate {
            (Fate::File(new), _) => {
                self.growth_in_kib += kib(new.len());
                headers()?.file(new)
            }
            (Fate::HardLink(to), _) => headers()?.hard_link(&stack.entry(to).name),
            (Fate::Remove, None) => Rope::default(),
            (Fate::Remove, Some((lower, _))) if lower < id.0 => whiteout(&entry.name),
            (Fate::Remove, Some(_)) => {
                return Err(Cause::unsupported(
                    "in an archive that holds one of their names twice",
                ));
            }
        }))
    }
}
