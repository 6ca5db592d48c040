//! Works out what becomes of each entry, with its hard links and the manifests that list it.
//!
//! A manifest needs the hashes of its files. If one of those comes after it, the files of all
//! manifests are rebuilt first, into temporary files, so that the order of the members stays.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::{Id, Inode, Name, Stack};
use crate::error::Cause;
use crate::format::container::Change;
use crate::format::file::Parts;
use crate::io::source::{Bytes, Rope, Spool};
use crate::package::{self, Changes, Manifest};

/// What becomes of an entry that does not stay as it is.
pub(super) enum Fate {
    Remove,
    File(Rope),
    HardLink(Id),
}

pub(super) struct Rebuilder<'a> {
    pub stack: &'a Stack,
    pub parts: &'a Parts<'a>,
    /// The position of this stack's first member among the parts.
    pub first_member: usize,
    /// Those that list a file which may change.
    pub manifests: HashMap<Id, Manifest>,
    pub changes: Changes,
}

/// A manifest, with those of its files that may change.
struct Listing<'a> {
    manifest: Manifest,
    name: &'a Name,
    inode: &'a Inode,
    owned: Vec<&'a Inode>,
}

/// Manifests that list each other keep their order.
fn each_after_those_it_lists(mut waiting: Vec<Listing<'_>>) -> Vec<Listing<'_>> {
    let mut ordered = Vec::new();
    loop {
        let pending: HashSet<Id> = waiting.iter().map(|it| it.inode.id()).collect();
        let is_ready = |it: &mut Listing<'_>| {
            let mut ids = it.owned.iter().map(|file| file.id());
            ids.all(|id| id == it.inode.id() || !pending.contains(&id))
        };
        let count = ordered.len();
        ordered.extend(waiting.extract_if(.., is_ready));
        if ordered.len() == count {
            ordered.append(&mut waiting);
            return ordered;
        }
    }
}

impl Stack {
    /// The manifests that have to follow, and what has to be rebuilt ahead of its turn, in order.
    #[allow(clippy::type_complexity)]
    pub(super) fn manifests_of<'a>(
        &'a self,
        edited: impl Iterator<Item = &'a Inode>,
    ) -> Result<(Vec<(Manifest, Id)>, Vec<&'a Inode>), Cause> {
        let shown = |inode: &'a Inode| {
            let names = inode.names.iter().filter(|name| !name.is_hidden);
            names.map(move |name| (name, inode))
        };
        let by_path = |(name, inode): (&'a Name, &'a Inode)| (&*name.path, inode);
        let mut may_change: HashMap<&Path, &Inode> = edited.flat_map(shown).map(by_path).collect();
        let mut changing: HashSet<Id> = may_change.values().map(|inode| inode.id()).collect();
        let names = self.inodes.iter().filter(|_| !changing.is_empty());
        let mut all: Vec<_> = (names.flat_map(shown))
            .filter_map(|it| Some((Manifest::at(&it.0.path)?, it)))
            .collect();
        package::sort_for_update(&mut all);
        may_change.extend(all.iter().map(|(_, it)| by_path(*it)));

        let mut listings = Vec::new();
        for (manifest, (name, inode)) in all {
            let text = self.read(inode)?;
            // A member's own name may lead through a symbolic link, too.
            let owned = (manifest.owns(&text)).flat_map(|path| [self.links.resolve(&path), path]);
            let owned = owned.filter_map(|it| may_change.get(&*it).copied());
            let owned = owned.collect();
            listings.push(Listing {
                manifest,
                name,
                inode,
                owned,
            });
        }
        let (mut following, mut files, mut is_in_order) = (Vec::new(), BTreeMap::new(), true);
        let mut inodes = Vec::new();
        for mut it in each_after_those_it_lists(listings) {
            it.owned.retain(|file| changing.contains(&file.id()));
            if !it.owned.is_empty() {
                is_in_order &= it.owned.iter().all(|file| file.id() < it.inode.id());
                files.extend(it.owned.into_iter().map(|file| (file.id(), file)));
                changing.insert(it.inode.id());
                following.push((it.manifest, it.name.id));
                inodes.push(it.inode);
            }
        }
        let mut seen = HashSet::new();
        inodes.retain(|inode| seen.insert(inode.id()));
        files.retain(|id, _| !seen.contains(id));
        let early = files.into_values().chain(inodes).filter(|_| !is_in_order);
        Ok((following, early.collect()))
    }

    pub(super) fn read(&self, inode: &Inode) -> Result<Bytes, Cause> {
        let (layer, position) = inode.id();
        self.layers[layer].tar.read(position)
    }
}

impl Inode {
    /// The entry that has the data.
    pub fn id(&self) -> Id {
        self.names[0].id
    }
}

/// An entry's fate, and the entry that would show if it were gone.
pub(super) type Fates = BTreeMap<Id, (Fate, Option<Id>)>;

impl Rebuilder<'_> {
    pub fn is_manifest(&self, inode: &Inode) -> bool {
        (inode.names.iter()).any(|name| self.manifests.contains_key(&name.id))
    }

    /// Whether all its names go, so that nobody needs its bytes.
    pub fn goes(&self, inode: &Inode) -> bool {
        let mut members = inode.names.iter().filter_map(|name| name.member);
        members.all(|it| matches!((self.parts.intent)(self.first_member + it), Change::Remove))
            && !self.is_manifest(inode)
    }

    pub fn rebuild_early(&self, inodes: &[&Inode]) -> Result<Fates, Cause> {
        let (mut fates, mut spool, mut ranges) = (Fates::new(), Spool::default(), Vec::new());
        for inode in inodes {
            let old = (!self.goes(inode)).then(|| self.stack.read(inode));
            for (id, (mut fate, covers)) in self.inode(inode, old.transpose()?)? {
                if let Fate::File(new) = &mut fate {
                    let start = spool.position();
                    std::mem::take(new).write_to(&mut spool)?;
                    ranges.push((id, start..spool.position()));
                }
                fates.insert(id, (fate, covers));
            }
        }
        let spooled = spool.finish()?;
        for (id, range) in ranges {
            let new = Fate::File(spooled.slice(range).into());
            fates.entry(id).and_modify(|(fate, _)| *fate = new);
        }
        Ok(fates)
    }

    /// What becomes of the contents under one name.
    fn change(&self, name: &Name, member: usize, old: &Bytes) -> Result<Change<Rope>, Cause> {
        let member = self.first_member + member;
        (self.parts.preload)(member, old.clone());
        let change = (self.parts.member)(member)?;
        let manifest = self.manifests.get(&name.id).filter(|_| change.is_keep());
        let updated = manifest.and_then(|it| it.update(old, &self.changes));
        Ok(updated.map_or(change, |text| Change::Replace(Bytes::from(text).into())))
    }

    /// Names that end up with the same contents stay hard links, and the first of them takes the data.
    pub fn inode(&self, inode: &Inode, old: Option<Bytes>) -> Result<Fates, Cause> {
        let old = old.unwrap_or_default();
        let mut own = Vec::new();
        for name in &inode.names {
            let change = name.member.map(|member| self.change(name, member, &old));
            own.push(change.transpose()?);
        }
        // A name that is not listed follows the first that is.
        let stays = |change: &&Change<Rope>| !matches!(change, Change::Remove);
        let usual = own.iter().flatten().find(stays).cloned();
        let usual = usual.unwrap_or(Change::Remove);

        let (mut fates, mut holders) = (Fates::new(), Vec::<(Id, Option<Bytes>)>::new());
        for (name, change) in inode.names.iter().zip(own) {
            let mut settle = |fate| fates.insert(name.id, (fate, name.covers));
            let new = match change.unwrap_or_else(|| usual.clone()) {
                Change::Remove => {
                    if !name.is_hidden {
                        self.changes.note(&[&name.path], None)?;
                    }
                    settle(Fate::Remove);
                    continue;
                }
                Change::Keep => None,
                Change::Replace(new) => Some(new),
            };
            if new.is_some() && !name.is_hidden {
                self.changes.note(&[&name.path], new.as_ref())?;
            }
            let compared = new.as_ref().filter(|_| inode.names.len() > 1);
            let compared = compared.map(Rope::to_bytes).transpose()?;
            let holder = holders.iter().find(|(_, other)| match (other, &compared) {
                (Some(a), Some(b)) => a.has_same_contents(b),
                (a, b) => a.is_none() && b.is_none(),
            });
            match (holder, new) {
                (Some((holder, _)), _) => _ = settle(Fate::HardLink(*holder)),
                (None, new) => {
                    let moved = (name.id != inode.id()).then(|| old.clone().into());
                    new.or(moved).map(Fate::File).map(settle);
                    holders.push((name.id, compared));
                }
            }
        }
        // A link may lead through other links, so it only stays if they all do.
        let is_link_to_data = |fate: &Fate| matches!(fate, Fate::HardLink(to) if *to == inode.id());
        if (fates.iter()).all(|(id, (fate, _))| *id == inode.id() || is_link_to_data(fate)) {
            fates.retain(|id, _| *id == inode.id());
        }
        for holder in inode.names.iter().filter(|name| !name.is_final) {
            let contents = holders.iter().find(|it| it.0 == holder.id);
            let contents = contents.and_then(|it| it.1.as_ref()).unwrap_or(&old);
            for (fate, _) in fates.values_mut() {
                if matches!(fate, Fate::HardLink(to) if *to == holder.id) {
                    *fate = Fate::File(contents.clone().into());
                }
            }
        }
        Ok(fates)
    }
}
