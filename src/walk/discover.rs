//! Finds the containers in a file, by its content and at any depth.
//!
//! An `Err` here means that the walk is to stop. A bad input is a [`Problem`], and it goes on.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use offload_bundle::host::Section;
use offload_bundle::{Format, archive};

use super::content::Content;
use super::outcome::NotDamage;
use super::unit::Unit;
use super::{Absence, FileEnd, Packaging, Place, Problem, Site, Walk};
use crate::input::{self, Bytes};
use crate::sys::mapping;

pub(super) enum Step {
    Container(Site, Unit),
    Problem(Problem),
    FileEnd(FileEnd),
}

pub(super) struct Discovery<'a> {
    pub walk: &'a Walk<'a>,
    emit: &'a mut dyn FnMut(Step) -> Result<()>,
    findings: usize,
    unopened: usize,
    /// The next container number for each member name. An archive can hold one name twice.
    numbers: HashMap<Vec<String>, usize>,
}

impl<'a> Discovery<'a> {
    pub fn new(walk: &'a Walk<'a>, emit: &'a mut dyn FnMut(Step) -> Result<()>) -> Self {
        Discovery {
            walk,
            emit,
            findings: 0,
            unopened: 0,
            numbers: HashMap::new(),
        }
    }

    pub fn problem(&mut self, problem: Problem) -> Result<()> {
        self.findings += 1;
        (self.emit)(Step::Problem(problem))
    }

    /// Gives the next container of `place` its number.
    pub fn site(&mut self, place: &Arc<Place>, section: Option<&Section<'_>>) -> Site {
        let next = self.numbers.entry(place.members.clone()).or_default();
        *next += 1;
        Site {
            place: place.clone(),
            section: section.map(|section| String::from_utf8_lossy(section.name).into()),
            number: *next - 1,
            is_in_data: false,
            is_prelink: section.is_some_and(Section::is_prelink),
        }
    }

    pub fn container(&mut self, site: Site, unit: Unit) -> Result<()> {
        self.findings += 1;
        (self.emit)(Step::Container(site, unit))
    }

    /// Counts one more member or container of `place`. False if the file has had its due.
    pub fn may_go_on(&mut self, place: &Arc<Place>, name_len: usize) -> Result<bool> {
        let outer_len: usize = place.members.iter().map(String::len).sum();
        match place.usage.add_entries([outer_len + name_len]) {
            Ok(()) => Ok(true),
            Err(error) => self.problem(Problem::new(place, error)).map(|()| false),
        }
    }

    /// Runs `contents`, and then says that `place` has ended and how much was found in it.
    pub fn enclosing(
        &mut self,
        place: Arc<Place>,
        contents: impl FnOnce(&mut Self, &mut FileEnd) -> Result<()>,
    ) -> Result<()> {
        let (findings, unopened) = (self.findings, self.unopened);
        let mut end = FileEnd {
            place,
            size_on_disk: 0,
            expansion: 0,
            findings: 0,
            unopened: 0,
            absence: None,
            bytes: None,
        };
        contents(self, &mut end)?;
        match end.absence {
            Some(Absence::Unopened(_)) => self.unopened += 1,
            Some(Absence::Elsewhere(_)) => self.findings += 1,
            Some(Absence::DebugFile) | None => {}
        }
        end.findings = self.findings - findings;
        end.unopened = self.unopened - unopened;
        (self.emit)(Step::FileEnd(end))
    }

    pub fn file(
        &mut self,
        place: Arc<Place>,
        bytes: Bytes,
        size_on_disk: u64,
        expansion: u64,
    ) -> Result<()> {
        if place.members.is_empty() {
            self.numbers.clear();
        }
        self.enclosing(place.clone(), |discovery, end| {
            match discovery.walk.limits.check_depth(place.members.len()) {
                Ok(()) => end.absence = discovery.contents(&place, &bytes)?,
                Err(error) => {
                    discovery.problem(Problem::new(&place, NotDamage(error.to_string())))?
                }
            }
            mapping::done_with(&bytes);
            (end.size_on_disk, end.expansion) = (size_on_disk, expansion);
            end.bytes = (size_on_disk > 0).then_some(bytes);
            Ok(())
        })
    }

    fn contents(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<Option<Absence>> {
        match Content::detect(bytes) {
            Content::CodeObject => self.whole(place, bytes, Packaging::Bare)?,
            Content::Known(Format::Text(leader)) => {
                self.whole(place, bytes, Packaging::Text(leader))?
            }
            Content::Known(Format::Object) => return self.object(place, bytes),
            Content::Known(Format::Archive) => self.archive(place, bytes)?,
            Content::Known(_) => _ = self.run_of_containers(place, None, bytes)?,
            Content::Zip => self.zip(place, bytes)?,
            Content::Unopened(kind) => return Ok(Some(Absence::Unopened(kind))),
            Content::Other => {}
        }
        Ok(None)
    }

    pub fn whole(&mut self, place: &Arc<Place>, bytes: &Bytes, packaging: Packaging) -> Result<()> {
        let mut site = self.site(place, None);
        site.is_prelink = packaging == Packaging::Sections;
        self.container(site, Unit::plain(packaging, bytes.clone()))
    }

    fn archive(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<()> {
        let members = match archive::members(bytes) {
            Ok(members) => members,
            Err(error) => return self.problem(Problem::new(place, error)),
        };
        for member in members {
            let member = match member {
                Ok(member) => member,
                Err(error) => return self.problem(Problem::new(place, error)),
            };
            if !self.may_go_on(place, member.name.len())? {
                break;
            }
            let inner = place.member(member.name, 1, 1);
            let is_thin = member.range.is_none();
            // Its members are paths, which mean nothing inside a wheel and might lead back here.
            if is_thin && !place.members.is_empty() {
                let reason =
                    NotDamage("a thin archive inside another file cannot be followed".into());
                return self.problem(Problem::new(place, reason));
            }
            match input::member(bytes, &place.path, &member) {
                Ok(contents) => {
                    let size_on_disk = if is_thin { contents.len() as u64 } else { 0 };
                    self.file(inner, contents, size_on_disk, 0)?;
                }
                Err(error) => self.problem(Problem::new(&inner, error))?,
            }
        }
        Ok(())
    }
}
