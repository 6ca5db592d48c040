//! Finds the containers in a file, by its content and at any depth.
//!
//! An `Err` here means that the walk is to stop. A bad input is a [`Problem`], and it goes on.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use offload_bundle::{Format, archive};

use super::container::Unit;
use super::outcome::NotDamage;
use super::{Absence, FileEnd, Packaging, Place, Problem, Site, Walk};
use crate::input::{self, Bytes};
use crate::sys::mapping;

/// Files that may well hold device code, so that "none" would be a wrong answer.
const UNOPENED: &[(usize, &[u8], &str)] = &[
    (0, b"\x1f\x8b\x08", "a gzip file"),
    (0, b"\xfd7zXZ\0", "an xz file"),
    (0, b"\x28\xb5\x2f\xfd", "a zstd file"),
    (0, b"BZh9", "a bzip2 file"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"\xed\xab\xee\xdb", "an RPM package"),
    (0, b"KPAK", "a kpack archive"),
    (0, b"BC\xc0\xde", "bare LLVM bitcode"),
    (0, b"\x03\x02\x23\x07", "a bare SPIR-V module"),
    (0, b"\xff\xfe.\0v\0", "PTX saved as UTF-16"),
    (0, b"\xff\xfe/\0/\0", "UTF-16 text, perhaps PTX"),
    (257, b"ustar", "a tar archive"),
];

pub(super) enum Step {
    Container(Unit),
    Problem(Problem),
    FileEnd(FileEnd),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    CodeObject,
    Known(Format),
    Zip,
    Unopened(&'static str),
    Other,
}

pub fn is_zip(data: &[u8]) -> bool {
    data.starts_with(b"PK\x03\x04") || data.starts_with(b"PK\x05\x06")
}

impl Content {
    pub fn detect(data: &[u8]) -> Content {
        let data = &data[..data.len().min(Format::PREFIX_LEN)];
        let has =
            |at: usize, magic: &[u8]| data.get(at..).is_some_and(|rest| rest.starts_with(magic));
        match (Format::detect(data), gpu_code_object::Format::detect(data)) {
            // A text bundle of PTX looks like PTX that begins with a comment.
            (Some(Format::Object) | None, Some(_)) => Content::CodeObject,
            (Some(Format::ForeignObject), _) => Content::Unopened("a Mach-O or WebAssembly file"),
            (Some(format), _) => Content::Known(format),
            _ if is_zip(data) => Content::Zip,
            _ => (UNOPENED.iter().find(|(at, magic, _)| has(*at, magic)))
                .map_or(Content::Other, |(.., kind)| Content::Unopened(kind)),
        }
    }
}

pub(super) struct Discovery<'a> {
    pub walk: &'a Walk<'a>,
    emit: &'a mut dyn FnMut(Step) -> Result<()>,
    findings: usize,
    unopened: usize,
    /// The next container number for each member name. An archive can hold one name twice.
    numbers: HashMap<Vec<String>, usize>,
    /// What has been inflated from the current file, zip files within zip files included.
    pub inflated: u64,
}

impl<'a> Discovery<'a> {
    pub fn new(walk: &'a Walk<'a>, emit: &'a mut dyn FnMut(Step) -> Result<()>) -> Self {
        Discovery {
            walk,
            emit,
            findings: 0,
            unopened: 0,
            numbers: HashMap::new(),
            inflated: 0,
        }
    }

    pub fn problem(&mut self, problem: Problem) -> Result<()> {
        self.findings += 1;
        (self.emit)(Step::Problem(problem))
    }

    /// Gives the next container of `place` its number.
    pub fn site(&mut self, place: &Arc<Place>, section: Option<&Arc<str>>, offset: usize) -> Site {
        let next = self.numbers.entry(place.members.clone()).or_default();
        *next += 1;
        Site {
            place: place.clone(),
            section: section.cloned(),
            number: *next - 1,
            offset,
            is_in_data: false,
        }
    }

    pub fn container(&mut self, unit: Unit) -> Result<()> {
        self.findings += 1;
        (self.emit)(Step::Container(unit))
    }

    /// Runs `contents`, and then says that `place` has ended.
    pub fn enclosing(
        &mut self,
        place: Arc<Place>,
        contents: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut end = self.begin(place);
        contents(self)?;
        (end.findings, end.unopened) = (self.findings - end.findings, self.unopened - end.unopened);
        (self.emit)(Step::FileEnd(end))
    }

    fn begin(&self, place: Arc<Place>) -> FileEnd {
        let (findings, unopened) = (self.findings, self.unopened);
        FileEnd {
            place,
            size_on_disk: 0,
            expansion: 0,
            findings,
            unopened,
            absence: None,
            bytes: None,
        }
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
            self.inflated = 0;
        }
        let mut end = self.begin(place.clone());
        match self.walk.limits.check_depth(place.members.len()) {
            Ok(()) => end.absence = self.contents(&place, &bytes)?,
            Err(error) => self.problem(Problem::new(&place, NotDamage(error.to_string())))?,
        }
        match end.absence {
            Some(Absence::Unopened(_)) => self.unopened += 1,
            Some(Absence::Elsewhere(_)) => self.findings += 1,
            _ => {}
        }
        mapping::done_with(&bytes);
        (end.findings, end.unopened) = (self.findings - end.findings, self.unopened - end.unopened);
        (end.size_on_disk, end.expansion) = (size_on_disk, expansion);
        end.bytes = (size_on_disk > 0).then_some(bytes);
        (self.emit)(Step::FileEnd(end))
    }

    fn contents(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<Option<Absence>> {
        match Content::detect(bytes) {
            Content::CodeObject => self.whole(place, bytes, Packaging::Bare)?,
            Content::Known(Format::Text(leader)) => {
                self.whole(place, bytes, Packaging::Text(leader))?
            }
            Content::Known(Format::Object) => return self.object(place, bytes),
            Content::Known(Format::Archive) => self.archive(place, bytes)?,
            Content::Known(_) => _ = self.run_of_containers(place, None, bytes, 0)?,
            Content::Zip => self.zip(place, bytes)?,
            Content::Unopened(kind) => return Ok(Some(Absence::Unopened(kind))),
            Content::Other => {}
        }
        Ok(None)
    }

    pub fn whole(&mut self, place: &Arc<Place>, bytes: &Bytes, packaging: Packaging) -> Result<()> {
        let site = self.site(place, None, 0);
        self.container(Unit::plain(site, packaging, bytes.clone()))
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
