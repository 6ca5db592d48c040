//! What can be wrong with a container that reads without error.

use std::collections::HashMap;

use gpu_code_object::{CodeObject, Lookup};
use obundle_core::job::coverage::Candidates;
use obundle_core::job::coverage::hip_id;
use obundle_core::{Cause, Container, ImageInfo, Kind, Layout, Location, Reader};
use offload_bundle::{EntryId, binary, find_conflict};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use self::Severity::{Error, Warning};
use crate::cli::gpus::Runtimes;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Error => "error",
            Warning => "warning",
        }
    }
}

#[derive(Default, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub location: Location,
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
}

impl Finding {
    /// `None` if the file itself may be sound.
    pub fn of_damage(error: &obundle_core::Error) -> Option<Finding> {
        Some(Finding {
            location: error.location().clone(),
            severity: Error,
            code: error.cause().damage()?,
            message: error.message(),
        })
    }
}

/// The number of device images, and what is wrong with them beyond what reading reports.
pub fn examine(
    container: &Container,
    reader: &mut Reader,
    runtimes: Runtimes,
) -> (usize, Vec<Finding>) {
    let mut exam = Exam {
        container,
        findings: Vec::new(),
    };
    let candidates = Candidates::of(container);
    exam.versions(&candidates, runtimes);
    exam.table();
    exam.entries(&candidates);
    exam.payloads(reader);
    let devices = container.selected().filter(|image| !image.is_host());
    (devices.count(), exam.findings)
}

struct Exam<'a> {
    container: &'a Container,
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

    fn versions(&mut self, candidates: &Candidates, runtimes: Runtimes) {
        let is_loaded = candidates.vendor().is_some() && !candidates.is_prelink;
        match (
            self.container.header().map(|header| header.version),
            runtimes.rocm,
        ) {
            (Some(1), rocm) if is_loaded => {
                let message = "no ROCm loads a compressed bundle with a version 1 header";
                let severity = rocm.map_or(Warning, |_| Error);
                self.add(None, severity, "header-too-old", message.into());
            }
            (Some(3..), None) => {
                let message = "ROCm 6 and LLVM 19 cannot read a version 3 header; \
                               build with COMPRESSED_BUNDLE_FORMAT_VERSION=2";
                self.add(None, Warning, "header-too-new", message.into());
            }
            _ => {}
        }
        let needs = candidates.oldest_runtimes();
        let rocm = needs
            .rocm
            .zip(runtimes.rocm)
            .filter(|(needed, given)| needed > given);
        let driver = needs
            .driver
            .zip(runtimes.driver)
            .filter(|(needed, given)| needed > given);
        let messages = [
            rocm.map(|(needed, given)| format!("it needs ROCm {needed}, not {given}")),
            driver.map(|(needed, given)| format!("it needs driver {needed}, not {given}")),
        ];
        for message in messages.into_iter().flatten().filter(|_| is_loaded) {
            self.add(None, Error, "runtime-too-old", message);
        }
    }

    fn table(&mut self) {
        let container = self.container;
        let size = binary::table_size(container.ids().map(EntryId::as_str));
        let limit = Lookup::MAX_PLAIN_TABLE;
        if container.layout() == Layout::Bundle && container.header().is_none() && size > limit {
            let message = format!(
                "the table has {size} bytes, and HIP reads only {limit}; compress the bundle or split it"
            );
            self.add(None, Warning, "table-too-long", message);
        }
        if let Some((first, other)) = find_conflict(container.ids()) {
            let (first, other) = (first.target_id(), other.target_id());
            let message = format!(
                "{first} and {other} overlap, so the order of the table decides which one is loaded"
            );
            self.add(None, Warning, "conflicting-targets", message);
        }
    }

    fn entries(&mut self, candidates: &Candidates) {
        let container = self.container;
        for index in candidates.with_unusual_id() {
            let image = &container.infos()[index];
            if let Some(id) = image.id.as_ref().filter(|id| id.is_hip()) {
                let usual = hip_id::usual_spelling(id);
                let message =
                    format!("HIP does not find '{id}' in a plain bundle; it must read {usual}");
                self.add(Some(image), Warning, "unusual-id", message);
            }
        }
        for image in container.selected().filter(|image| !image.is_host()) {
            if let Some(id) = image
                .id
                .as_ref()
                .filter(|id| hip_id::has_lost_processor(id))
            {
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
            return Ok(object.validate()?);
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
