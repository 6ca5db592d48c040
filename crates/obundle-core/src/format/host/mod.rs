//! ELF, COFF and PE files.

pub mod embedded;
pub mod lto;
mod wrapped;

use std::ops::Range;

use offload_bundle::Format;
use offload_bundle::host::{self, Layout, Object, Section};

use crate::error::{Cause, Refusal};
use crate::format::container::{Extent, sections};
use crate::format::file::*;
use crate::format::{kpack, scan};
use crate::io::source::{Bytes, Rope};

pub struct Host;

impl FileFormat for Host {
    fn recognises(&self, prefix: &[u8]) -> bool {
        Format::detect(prefix) == Some(Format::Object)
    }

    /// An ELF file among the images is code for some other device, or for the host's CPU.
    fn can_be_nested(&self) -> bool {
        false
    }

    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let object = Object::parse(input.bytes)?;
        if object.sections().is_empty() {
            embedded::list(input, 0..input.bytes.len(), sink)?;
        }
        let marker = kpack::Marker::of(input.bytes, &object);
        let wrapped = wrapped::Wrapped::of(&object);
        let mut absence = None;
        let mut unread = input.bytes.len();
        for section in object.sections() {
            // What is left there is stale or cut, and the runtime ignores it.
            if marker.is_some() && section.name.starts_with(b".hip_fat") {
                continue;
            }
            // Before a link, such sections are the entries of one container.
            if section.is_entry() && wrapped.is_none() {
                continue;
            }
            let wrapped = wrapped.as_ref().filter(|_| wrapped::is_for_images(section));
            let is_device = section.holds_containers();
            let Some(range) = section
                .range
                .clone()
                .filter(|_| is_device || section.is_data || wrapped.is_some())
            else {
                absence = absence.or(is_device.then_some(Absence::DebugFile));
                continue;
            };
            // Any number of headers can point at the same bytes.
            unread = (unread.checked_sub(range.len()))
                .ok_or_else(|| Cause::Damaged("its sections overlap".into()))?;
            let name = String::from_utf8_lossy(section.name);
            sink.enter(Some(SectionInfo {
                name: name.as_ref().into(),
                range: range.clone(),
                is_prelink: section.is_prelink() && !(wrapped.is_some() && section.is_data),
            }));
            let bare: scan::Bare = match name.starts_with(".llvm.of") {
                true => wrapped::bare,
                false => |_, _| None,
            };
            if let Some(wrapped) = wrapped {
                wrapped.list(input, &name, range, sink)?;
            } else if !is_device {
                embedded::list(input, range, sink)?;
            } else if !scan::run(input, range.clone(), bare, sink)? && !range.is_empty() {
                let text =
                    format!("its {name} section holds only zeros: the device code was removed");
                absence = Some(Absence::Elsewhere(text));
            }
        }
        sink.enter(None);
        if wrapped.is_none() && object.sections().iter().any(Section::is_entry) {
            sink.container(Extent::whole(&sections::Sections, input.bytes))?;
        }
        let has = |name: &[u8]| object.sections().iter().any(|it| it.name == name);
        let holds_code = |it: &Section<'_>| it.holds_containers() || it.is_entry();
        if let Some(marker) = marker {
            absence = marker.list(input, sink)?.or(absence);
        } else if has(b".hipFatBinSegment")
            && crate::format::is_linked(input.bytes)
            && !object.sections().iter().any(holds_code)
        {
            let text = "it registers device code that it does not hold, as without a device link";
            absence = Some(Absence::Elsewhere(text.into()));
        }
        Ok(absence.or_else(|| lto::in_gcc_sections(input.bytes, &object)))
    }

    /// The writer finds most obstacles only as it plans, so it is given each container unchanged.
    fn allows(&self, input: &Input<'_>, containers: &[Range<usize>]) -> Result<Allowed, Refusal> {
        let object = Object::parse(input.bytes).map_err(|it| Refusal::Format(it.to_string()))?;
        if object.is_signed() {
            return Err(Refusal::Signed);
        }
        let obstacle = |within: &Range<usize>| {
            let slot = |range: &Range<usize>| {
                let same = within
                    .contains(&range.start)
                    .then(|| &input.bytes[range.clone()]);
                host::Slot::new(range.clone(), same.map(offload_bundle::Plan::of))
            };
            let slots = containers.iter().map(slot).collect();
            Cause::from(object.replace_containers(slots, Layout::Kept).err()?).refusal()
        };
        let mut allowed = Allowed::default();
        if obstacle(&(0..input.bytes.len())).is_some() {
            let sections = object.sections().iter().filter(|it| it.holds_containers());
            let ranges = sections.filter_map(|section| section.range.clone());
            let fixed = ranges.filter_map(|range| obstacle(&range).map(|it| (range, it)));
            allowed.fixed = fixed.collect();
        }
        input.bytes.release();
        Ok(allowed)
    }

    fn rebuild(&self, input: &Input<'_>, parts: Parts<'_>) -> Result<Rebuilt, Cause> {
        let object = Object::parse(input.bytes)?;
        let placed = parts
            .containers
            .iter()
            .filter(|slot| !slot.extent.is_embedded);
        let (in_sections, whole): (Vec<_>, Vec<_>) = placed.partition(|slot| slot.is_in_section);
        let changed = || in_sections.iter().filter_map(|slot| slot.new.as_ref());
        if let Some(new) = whole.iter().find_map(|slot| slot.new.clone()) {
            return match changed().next() {
                None => Ok(new.into()),
                Some(_) => Err(Cause::unsupported(
                    "it has both a section for each entry and a linked-in container",
                )),
            };
        }
        let slots = (in_sections.iter())
            .map(|slot| host::Slot::new(slot.extent.range(), slot.new.as_ref().map(Rope::to_plan)));
        let layout = if parts.keep_layout {
            Layout::Kept
        } else {
            Layout::Shortest
        };
        let rewritten = object.replace_containers(slots.collect(), layout)?;
        input.bytes.release();
        let inputs = changed().flat_map(Rope::inputs).chain([input.bytes]);
        let remark = |reason| format!("the freed space stays in the file, as zeros: {reason}");
        Ok(Rebuilt {
            rope: Rope::from_plan(&rewritten.plan, inputs),
            remarks: Vec::from_iter(rewritten.not_shortened.map(remark)),
        })
    }

    fn check_rebuilt(&self, old: &Bytes, new: &Bytes, moves: &[Move]) -> Result<(), Cause> {
        let object = Object::parse(old)?;
        let is_unmoved = |(from, to): &Move| from.len() == to.len();
        let has_entries = object.sections().iter().any(Section::is_entry)
            && wrapped::Wrapped::of(&object).is_none();
        if has_entries && moves.iter().all(is_unmoved) {
            return check_other_sections(old, new);
        }
        let release = |part: &[u8]| {
            if let Some(part) = old.slice_ref(part).or_else(|| new.slice_ref(part)) {
                part.release();
            }
        };
        object.check_rewritten_in_parts(new, moves, &release)?;
        old.release();
        new.release();
        Ok(())
    }
}

/// Editing the entries of an object renumbers nothing, and changes no other section but to drop
/// their names from the end of a string table.
fn check_other_sections(old: &[u8], new: &[u8]) -> Result<(), Cause> {
    let (before, after) = (Object::parse(old)?, Object::parse(new)?);
    let is_intact = |(index, section): (usize, &Section<'_>)| {
        let counterpart = after
            .sections()
            .get(index)
            .filter(|other| other.name == section.name);
        let contents = |file, section: &Section<'_>| {
            <[u8]>::get(file, section.range.clone().unwrap_or_default())
        };
        let rest = counterpart
            .and_then(|other| contents(old, section)?.strip_prefix(contents(new, other)?));
        let names = host::section_name("");
        section.is_entry()
            || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(names.as_bytes()))
    };
    match before.sections().iter().enumerate().all(is_intact) {
        true => Ok(()),
        false => Err(Cause::Damaged("the host's code or data has changed".into())),
    }
}
