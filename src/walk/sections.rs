//! Finds the containers in the sections of a host file.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use memchr::memmem;
use offload_bundle::fatbin::Fatbin;
use offload_bundle::host::{Object, Section};
use offload_bundle::{Error, Format};

use super::container::Unit;
use super::discover::Discovery;
use super::{Absence, Location, Packaging, Place, Problem, Site, kpack};
use crate::input::Bytes;
use crate::sys::mapping;

/// Sections that hold nothing but containers. PE cuts their names to eight bytes.
const DEVICE_SECTIONS: [&str; 4] = [
    ".hip_fatbin",
    ".nv_fatbin",
    "__nv_relfatbin",
    ".llvm.offloading",
];
const SIGNATURES: [&[u8]; 4] = [
    b"__CLANG_OFFLOAD_BUNDLE__",
    b"CCOB",
    b"\x50\xed\x55\xba",
    b"\x10\xff\x10\xad",
];
/// A section with more damaged containers than this is not worth searching on.
const MAX_PROBLEMS: usize = 100;
/// Long searches go in steps, after each of which the pages can be given back.
const WINDOW: usize = 4 << 20;
const LONGEST_SIGNATURE: usize = 24;

fn is_for_containers(section: &Section<'_>) -> bool {
    DEVICE_SECTIONS.iter().any(|name| {
        [&name[..], &name[..8]]
            .map(str::as_bytes)
            .contains(&section.name)
    })
}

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

fn first_signature(data: &[u8]) -> Option<usize> {
    let earlier = |best: Option<usize>, signature: &&[u8]| {
        let end = best.map_or(data.len(), |best| data.len().min(best + LONGEST_SIGNATURE));
        memmem::find(&data[..end], signature)
            .into_iter()
            .chain(best)
            .min()
    };
    SIGNATURES.iter().fold(None, earlier)
}

impl Discovery<'_> {
    pub fn object(&mut self, place: &Arc<Place>, bytes: &Bytes) -> Result<Option<Absence>> {
        let object = match Object::parse(bytes) {
            Ok(object) => object,
            Err(error) => return self.problem(Problem::new(place, error)).map(|()| None),
        };
        if object.sections().is_empty() {
            self.scattered(place, None, bytes, 0, first_signature)?;
        }
        let mut absence = None;
        let mut unread = bytes.len();
        for section in object.sections() {
            let is_device = is_for_containers(section);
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
                return self
                    .problem(Problem::new(place, anyhow!("its sections overlap")))
                    .map(|()| None);
            };
            unread = left;
            let name = Arc::from(String::from_utf8_lossy(section.name));
            let (offset, contents) = (range.start, bytes.slice(range));
            if !is_device {
                self.scattered(place, Some(&name), &contents, offset, |data| {
                    Fatbin::candidates(data).next()
                })?;
            } else if !self.run_of_containers(place, Some(&name), &contents, offset)?
                && !contents.is_empty()
            {
                let text =
                    format!("its {name} section holds only zeros: the device code was removed");
                absence = Some(Absence::Elsewhere(text));
            }
        }
        if object.sections().iter().any(Section::is_entry) {
            self.whole(place, bytes, Packaging::Sections)?;
        }
        Ok(kpack::describe(place, bytes, &object)
            .map(Absence::Elsewhere)
            .or(absence))
    }

    /// Reads containers that follow one another with only zeros between them. It goes by their
    /// declared sizes, since a payload can hold a signature, and searches only after damage.
    ///
    /// Returns whether there was anything but zeros.
    pub fn run_of_containers(
        &mut self,
        place: &Arc<Place>,
        section: Option<&Arc<str>>,
        bytes: &Bytes,
        offset: usize,
    ) -> Result<bool> {
        let mut next = search(bytes, 0, first_nonzero);
        let has_contents = next.is_some();
        let mut problems = 0;
        while let Some(at) = next.filter(|_| problems < MAX_PROBLEMS) {
            let site = self.site(place, section, offset + at);
            let location = Location::from(&site);
            match Unit::measure(site, &bytes.slice(at..bytes.len()), &self.walk.limits) {
                Ok(unit) => {
                    next = search(bytes, at + unit.bytes.len(), first_nonzero);
                    self.container(unit)?;
                }
                Err(error) => {
                    problems += 1;
                    next = search(bytes, at + 1, first_signature);
                    let error = match offset + at {
                        0 => error,
                        start => error.context(format!("from file offset {start}")),
                    };
                    self.problem(Problem::new(location, error))?;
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
        section: Option<&Arc<str>>,
        bytes: &Bytes,
        offset: usize,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<()> {
        let (mut from, mut problems) = (0, 0);
        while let Some(at) = search(bytes, from, &find).filter(|_| problems < MAX_PROBLEMS) {
            from = at + 1;
            let rest = bytes.slice(at..bytes.len());
            let trial = Site {
                place: place.clone(),
                section: None,
                number: 0,
                offset: 0,
                is_in_data: true,
            };
            let measured = Unit::measure(trial, &rest, &self.walk.limits);
            if measured
                .as_ref()
                .is_err_and(|error| !is_damaged_fatbin(&rest, error))
            {
                continue;
            }
            let site = Site {
                is_in_data: true,
                ..self.site(place, section, offset + at)
            };
            match measured {
                Ok(unit) => {
                    from = at + unit.bytes.len();
                    self.container(Unit { site, ..unit })?;
                }
                Err(error) => {
                    problems += 1;
                    self.problem(Problem::new(
                        &site,
                        error.context(format!("from file offset {}", site.offset)),
                    ))?;
                }
            }
        }
        Ok(())
    }
}

/// A sound header and first entry are too much to be chance.
fn is_damaged_fatbin(data: &[u8], error: &anyhow::Error) -> bool {
    const FIRST_ENTRY: u64 = 16;
    Format::detect(data) == Some(Format::Fatbin)
        && match error.downcast_ref() {
            Some(Error::Malformed { offset, .. } | Error::Truncated { offset, .. }) => {
                *offset > FIRST_ENTRY
            }
            _ => true,
        }
}
