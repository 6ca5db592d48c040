//! Finds the containers in the sections of a host file.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use offload_bundle::fatbin::Fatbin;
use offload_bundle::host::{Object, Section};
use offload_bundle::{Error, Format};

use super::discover::Discovery;
use super::unit::Unit;
use super::{Absence, Packaging, Place, Problem, Site, kpack};
use crate::input::Bytes;
use crate::sys::mapping;

/// A section with more damaged containers than this is not worth searching on.
const MAX_PROBLEMS: usize = 100;
/// Long searches go in steps, after each of which the pages can be given back.
const WINDOW: usize = 4 << 20;
const LONGEST_SIGNATURE: usize = 24;

/// The first offset from `start` on that `find` picks in `data`.
fn search(data: &[u8], start: usize, find: impl Fn(&[u8]) -> Option<usize>) -> Option<usize> {
    (start..data.len()).step_by(WINDOW).find_map(|at| {
        let window = &data[at..data.len().min(at + WINDOW + LONGEST_SIGNATURE)];
        let found = find(window);
        mapping::done_with(&window[..found.unwrap_or(window.len())]);
        Some(at + found?)
    })
}

fn first_nonzero(data: &[u8]) -> Option<usize> {
    let is_blank = |block: &&[u8]| block.iter().fold(0, |bits, byte| bits | byte) == 0;
    let blank = data
        .chunks(256)
        .take_while(is_blank)
        .map(<[u8]>::len)
        .sum::<usize>();
    Some(blank + data[blank..].iter().position(|byte| *byte != 0)?)
}

fn first_fatbin(data: &[u8]) -> Option<usize> {
    Fatbin::candidates(data).next()
}

impl Discovery<'_> {
    pub fn object(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<Option<Absence>> {
        let object = match Object::parse(bytes) {
            Ok(object) => object,
            Err(error) => return self.problem(Problem::new(place, error)).map(|()| None),
        };
        if object.sections().is_empty() {
            self.scattered(place, None, bytes, Format::find)?;
        }
        let mut absence = None;
        let mut unread = bytes.len();
        for section in object.sections() {
            let is_device = section.holds_containers();
            let Some(range) = section
                .range
                .clone()
                .filter(|_| is_device || section.is_data)
            else {
                absence = absence.or(is_device.then_some(Absence::DebugFile));
                continue;
            };
            // Any number of headers can point at the same bytes.
            let Some(left) = unread.checked_sub(range.len()) else {
                self.problem(Problem::new(place, anyhow!("its sections overlap")))?;
                return Ok(None);
            };
            unread = left;
            let contents = bytes.slice(range);
            if !is_device {
                self.scattered(place, Some(section), &contents, first_fatbin)?;
            } else if !self.run_of_containers(place, Some(section), &contents)?
                && !contents.is_empty()
            {
                let name = String::from_utf8_lossy(section.name);
                let text =
                    format!("its {name} section holds only zeros: the device code was removed");
                absence = Some(Absence::Elsewhere(text));
            }
        }
        if object.sections().iter().any(Section::is_entry) {
            self.whole(place, bytes, Packaging::Sections)?;
        }
        let moved = kpack::describe(place, bytes, &object);
        Ok(moved.map(Absence::Elsewhere).or(absence))
    }

    /// Reads containers that follow one another with only zeros between them. It goes by their
    /// declared sizes, since a payload can hold a signature, and searches only after damage.
    ///
    /// Returns whether there was anything but zeros.
    pub fn run_of_containers(
        &mut self,
        place: &Arc<Place>,
        section: Option<&Section<'_>>,
        bytes: &Bytes,
    ) -> Result<bool> {
        let mut next = search(bytes, 0, first_nonzero);
        let has_contents = next.is_some();
        let mut problems = 0;
        while let Some(at) = next
            && problems < MAX_PROBLEMS
            && self.may_go_on(place, section.map_or(0, |section| section.name.len()))?
        {
            let site = self.site(place, section);
            match Unit::measure(&bytes.slice(at..bytes.len()), &self.walk.limits.container) {
                Ok(unit) => {
                    next = search(bytes, at + unit.bytes.len(), first_nonzero);
                    self.container(site, unit)?;
                }
                Err(error) => {
                    problems += 1;
                    next = search(bytes, at + 1, Format::find);
                    self.problem(damage_at(&site, section, at, error))?;
                }
            }
        }
        Ok(has_contents)
    }

    /// Searches data for containers. A hit that does not parse is just data that looks alike, as
    /// the signatures in a library that itself reads fatbins do.
    fn scattered(
        &mut self,
        place: &Arc<Place>,
        section: Option<&Section<'_>>,
        bytes: &Bytes,
        find: fn(&[u8]) -> Option<usize>,
    ) -> Result<()> {
        let (mut from, mut failures) = (0, 0);
        while let Some(at) = search(bytes, from, find) {
            if failures == MAX_PROBLEMS {
                let error = anyhow!("{failures} things in it begin like a container and are none");
                return self.problem(Problem::new(place, error));
            }
            from = at + 1;
            let rest = bytes.slice(at..bytes.len());
            let measured = Unit::measure(&rest, &self.walk.limits.container);
            if let Err(error) = &measured {
                let is_fatbin = Format::detect(&rest) == Some(Format::Fatbin);
                let is_damaged = is_fatbin && is_past_first_entry(error);
                // Ruling out a fatbin costs nothing, but a bundle may have to be read to its end.
                failures += usize::from(is_damaged || !is_fatbin);
                if !is_damaged {
                    continue;
                }
            }
            if !self.may_go_on(place, section.map_or(0, |section| section.name.len()))? {
                break;
            }
            let mut site = self.site(place, section);
            site.is_in_data = true;
            match measured {
                Ok(unit) => {
                    from = at + unit.bytes.len();
                    self.container(site, unit)?;
                }
                Err(error) => self.problem(damage_at(&site, section, at, error))?,
            }
        }
        Ok(())
    }
}

/// A parser's offsets count from the container's start, so that is said too.
fn damage_at(
    site: &Site,
    section: Option<&Section<'_>>,
    at: usize,
    error: anyhow::Error,
) -> Problem {
    let range = section.and_then(|section| section.range.as_ref());
    match range.map_or(0, |range| range.start) + at {
        0 => Problem::new(site, error),
        start => Problem::new(site, error.context(format!("from file offset {start}"))),
    }
}

/// A sound header and first entry are too much to be chance.
fn is_past_first_entry(error: &anyhow::Error) -> bool {
    const FIRST_ENTRY: u64 = 16;
    match error.downcast_ref() {
        Some(Error::Malformed { offset, .. } | Error::Truncated { offset, .. }) => {
            *offset > FIRST_ENTRY
        }
        _ => true,
    }
}
