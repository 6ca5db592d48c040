//! Turns the parts that a format finds into nodes: it numbers them, and holds them to the limits.
//!
//! Declared sizes are added up here, so a file over a limit is refused before any of it is expanded.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Child, File, Listing, Node, Sibling, Source, Unopened, Unpacked};
use crate::error::{Cause, Locate, Location, Resource, Result};
use crate::format::container::Extent;
use crate::format::file::{Absence, Contents, Member, Placement, SectionInfo, Sink};
use crate::format::{self, container_image};
use crate::io::os::Identity;
use crate::io::source::Bytes;
use crate::package::Links;
use crate::tree::directory;

impl File {
    pub(crate) fn list(&self) -> Listing {
        if self.is_directory() && self.layout().is_none() {
            return self.list_directory(&mut HashSet::new());
        }
        if self.is_excluded() {
            return Listing {
                children: Vec::new(),
                absence: Some(Absence::Excluded),
            };
        }
        let mut lister = Lister {
            file: self,
            children: Vec::new(),
            section: None,
            next_number: self.0.first_number,
            members: 0,
            last_by_name: HashMap::new(),
            siblings: None,
            unpacked: None,
        };
        let mut list_file = |bytes: Bytes| {
            let mut list = || {
                self.budget().check_depth(self.location().members().len())?;
                let input = self.input(&bytes);
                match format::recognise(&bytes) {
                    Some(format) => format.list(&input, &mut lister),
                    None => {
                        let (name, is_named) =
                            (self.location().file_name(), self.parent().is_none());
                        format::list_unrecognised(&input, &name, is_named, &mut lister)
                    }
                }
            };
            let absence = list().map_err(|cause| cause.at(self.location()));
            bytes.release();
            absence
        };
        let absence = match self.layout() {
            None => self.load().and_then(&mut list_file),
            Some(store) => store.and_then(|store| {
                lister.begin_package();
                let listed = container_image::list(store, self.access(), &mut lister);
                listed.map(|()| None).at(self.location())
            }),
        };
        if let Some(unpacked) = lister.unpacked {
            self.0.unpacked.get_or_init(|| Arc::new(unpacked));
        }
        if let Some(siblings) = lister.siblings {
            self.0.members.get_or_init(|| siblings);
        }
        let mut children = lister.children;
        let placed = children.iter().filter_map(|child| match child {
            Child::Container(it) if it.section.is_some() && !it.extent.is_embedded => {
                Some(it.extent.range()).filter(|range| !range.is_empty())
            }
            _ => None,
        });
        self.0.placed.get_or_init(|| placed.collect());
        let absence = absence.unwrap_or_else(|error| {
            children.push(Child::Error(error));
            None
        });
        Listing { children, absence }
    }

    /// Its members and its containers. It fails if any cannot be read.
    pub(crate) fn parts(&self) -> Result<(Vec<File>, Vec<Unopened>)> {
        let (mut members, mut containers) = (Vec::new(), Vec::new());
        for child in self.list().children {
            match child {
                Child::File(member) => members.push(member),
                Child::Container(container) => containers.push(container),
                Child::Error(error) => return Err(error),
            }
        }
        Ok((members, containers))
    }

    /// Leaves out what is in `seen`, and adds to it.
    pub(crate) fn list_directory(&self, seen: &mut HashSet<Identity>) -> Listing {
        if self.layout().is_some() {
            return self.list();
        }
        let (root, options) = (self.location().path(), self.options());
        let files = directory::files(root, options, seen);
        let children = files.found.into_iter().map(|(path, len)| match len {
            Ok(len) => {
                let parent = Some(Node::File(self.clone()));
                let source = match len {
                    0 if path.is_dir() => Source::Directory,
                    _ => Source::Path { len },
                };
                Child::File(File::on_disk(&path, source, parent, options))
            }
            Err(error) => Child::Error(Cause::Read(error).at(&Location::of_path(&path))),
        });
        Listing {
            children: children.collect(),
            absence: (files.dangling.map(Absence::Dangling))
                .or(files.has_repeats.then_some(Absence::Repeated)),
        }
    }

    /// The first number that none of its containers, or those of its members, has.
    fn end_of_numbers(&self) -> usize {
        let end = |child: Child| match child {
            Child::File(member) => Some(member.end_of_numbers()),
            Child::Container(container) => Some(container.location.container()? + 1),
            Child::Error(error) => Some(error.location().container()? + 1),
        };
        let ends = self.list().children.into_iter().filter_map(end);
        ends.fold(self.0.first_number, usize::max)
    }
}

struct Lister<'a> {
    file: &'a File,
    children: Vec<Child>,
    section: Option<Arc<SectionInfo>>,
    next_number: usize,
    members: usize,
    /// An archive can hold one name twice. Containers are then numbered on, to keep locations apart.
    last_by_name: HashMap<PathBuf, File>,
    /// Set if the file is a package.
    siblings: Option<Vec<Sibling>>,
    unpacked: Option<Unpacked>,
}

impl Lister<'_> {
    fn count_entry(&self, name_len: usize) -> Result<(), Cause> {
        let outer_len: usize = self.file.location().members().iter().map(String::len).sum();
        Ok(self.file.budget().add_entries([outer_len + name_len])?)
    }

    fn add(&mut self, location: Location, path: &Path, contents: Contents) {
        if let Some(siblings) = &mut self.siblings {
            siblings.push(Sibling::new(path, contents.clone()));
        }
        let namesake = self.last_by_name.get(path);
        let first_number = namesake.map_or(self.file.0.first_number, File::end_of_numbers);
        let file = (self.file).inner(location, Source::Member(contents), first_number);
        self.members += 1;
        self.last_by_name.insert(path.to_owned(), file.clone());
        self.children.push(Child::File(file));
    }

    fn next_container(&mut self) -> Result<Location, Cause> {
        self.count_entry(
            self.section
                .as_ref()
                .map_or(0, |section| section.name.len()),
        )?;
        self.next_number += 1;
        let location = self.file.location().with_container(self.next_number - 1);
        Ok(match &self.section {
            Some(section) => location.with_section(section.name.clone()),
            None => location,
        })
    }
}

impl Sink for Lister<'_> {
    fn begin_package(&mut self) {
        self.siblings = Some(Vec::new());
    }

    fn member(&mut self, member: Member) -> Result<(), Cause> {
        self.count_entry(member.name.len())?;
        let name = String::from_utf8_lossy(&member.name).into_owned();
        let location = self.file.location().member(self.members, name.clone());
        self.add(location, name.as_ref(), member.contents);
        Ok(())
    }

    fn unpacked(&mut self, links: &Links, hidden: u64) {
        let unpacked = self.unpacked.get_or_insert_default();
        unpacked.links.extend(Path::new(""), links);
        unpacked.hidden += hidden;
    }

    fn placed_member(&mut self, member: Member, placement: Placement<'_>) -> Result<(), Cause> {
        self.count_entry(member.name.len())?;
        let name = String::from_utf8_lossy(&member.name);
        let names: Vec<&str> = placement.layer.into_iter().chain([&*name]).collect();
        let location = (self.file.location()).placed_member(self.members, &names, placement.path);
        self.add(location, placement.path, member.contents);
        Ok(())
    }

    fn enter(&mut self, section: Option<SectionInfo>) {
        self.section = section.map(Arc::new);
    }

    fn container(&mut self, extent: Extent) -> Result<(), Cause> {
        let (budget, size) = (self.file.budget(), extent.size);
        if size.plain > size.stored {
            if let Err(error) = budget.container_limits().check_size(size.plain) {
                return self.bad_container(extent.start, error.into());
            }
            budget.add(Resource::Expansion, size.plain - size.stored)?;
        }
        let location = self.next_container()?;
        self.children.push(Child::Container(Unopened {
            file: self.file.clone(),
            section: self.section.clone(),
            location,
            extent,
        }));
        Ok(())
    }

    /// A parser's offsets count from the container's start, so the error says where that is.
    fn bad_container(&mut self, start: usize, cause: Cause) -> Result<(), Cause> {
        let location = self.next_container()?;
        let offset = (start > 0).then_some(start as u64);
        self.children
            .push(Child::Error(cause.at_offset(&location, offset)));
        Ok(())
    }
}
