//! What can be wrong with a container that reads without error.

use std::collections::HashMap;

use gpu_code_object::CodeObject;
use offload_bundle::find_conflict;
use xxhash_rust::xxh3::xxh3_128;

use super::Severity::{self, Error, Warning};
use super::{Finding, Request, traps};
use crate::error::Cause;
use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::job::coverage::{Candidates, has_lost_processor};
use crate::tree::Container;
use crate::tree::walk::Reader;

/// What is wrong with a container beyond what reading it reports.
pub fn examine(container: &Container, reader: &mut Reader, request: &Request) -> Vec<Finding> {
    let mut exam = Exam {
        container,
        candidates: Candidates::of(container),
        findings: Vec::new(),
    };
    exam.entries();
    exam.payloads(reader);
    if !exam.candidates.is_prelink {
        for trap in traps(&exam.candidates.table, request) {
            let image = trap.image.map(|index| &container.infos()[index]);
            exam.add(image, trap.severity, trap.code, trap.message);
        }
    }
    exam.findings
}

struct Exam<'a> {
    container: &'a Container,
    candidates: Candidates,
    findings: Vec<Finding>,
}

impl Exam<'_> {
    fn add(
        &mut self,
        image: Option<&ImageInfo>,
        severity: Severity,
        code: &'static str,
        message: String,
    ) {
        let location = match image {
            Some(image) => self.container.location_of(image),
            None => self.container.location().clone(),
        };
        self.findings.push(Finding {
            location,
            severity,
            code,
            message,
        });
    }

    fn entries(&mut self) {
        let container = self.container;
        if let Some((first, other)) = find_conflict(container.ids()) {
            let (first, other) = (first.target_id(), other.target_id());
            let message = format!(
                "{first} and {other} overlap, so the order of the table decides which one is loaded"
            );
            self.add(None, Warning, "conflicting-targets", message);
        }
        for image in container.selected().filter(|image| !image.is_host()) {
            if let Some(id) = image.id.as_ref().filter(|id| has_lost_processor(id)) {
                let message = format!(
                    "the ID '{id}' names no processor, so no GPU will match it; \
                     LLVM 22 writes that for an ID that it does not understand"
                );
                self.add(Some(image), Error, "lost-processor", message);
            }
            if image.size == 0 && container.layout() == Layout::Bundle {
                let message = format!("the {} entry is empty", image.target_name());
                self.add(Some(image), Warning, "empty-entry", message);
            }
        }
    }

    fn payloads(&mut self, reader: &mut Reader) {
        let container = self.container;
        // NVIDIA's tools put several units for one architecture in one fatbin, so only IDs can repeat.
        let repeats: Vec<(&ImageInfo, usize)> = (container.selected())
            .filter(|image| image.id.is_some())
            .filter_map(|image| Some((image, image.duplicate_of?)))
            .collect();
        let mut hashes = HashMap::new();
        let is_wanted = |image: &ImageInfo| image.is_selected;
        reader.read(container, is_wanted, |image, payload| {
            if !repeats.is_empty() {
                hashes.insert(image.index, xxh3_128(payload));
            }
            self.payload(image, payload)
        });
        for (image, first) in repeats {
            let both = hashes.get(&first).zip(hashes.get(&image.index));
            if both.is_some_and(|(first, repeat)| first != repeat) {
                let message = format!(
                    "{} is also image {first}, with other contents; \
                     HIP loads the first from a plain bundle and the last from a compressed one",
                    image.target_name()
                );
                self.add(Some(image), Warning, "duplicates-differ", message);
            }
        }
    }

    fn payload(&mut self, image: &ImageInfo, payload: &[u8]) -> Result<(), Cause> {
        let (label, kind) = (image.target_name(), image.kind);
        if kind.is_code_object() {
            let object = CodeObject::parse(payload)?;
            if image.is_mislabelled(&object) {
                let message = format!("labelled {label}, but its code is for {}", object.target());
                self.add(Some(image), Error, "target-mismatch", message);
            }
            object.validate()?;
            self.candidates.replace(image.index, &object);
            return Ok(());
        }
        let is_for_gpu = image.label.is_some()
            && matches!(self.container.layout(), Layout::Bundle | Layout::Kpack);
        if matches!(kind, Kind::Other | Kind::Nested) && image.size > 0 && is_for_gpu {
            let message = format!("the {label} entry is no code object, bitcode or SPIR-V");
            self.add(Some(image), Warning, "unknown-payload", message);
        }
        Ok(())
    }
}
