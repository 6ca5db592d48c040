//! Gathers the assessments of a walk by file.

use std::collections::HashMap;

use super::assess::Assessment;
use super::relink;
use crate::error::Error;
use crate::tree::walk::FileEnd;

/// A file or member whose containers have all been assessed. `T` is what the caller keeps of each.
pub struct AssessedFile<T> {
    pub end: FileEnd,
    /// Without the pre-link containers, if the file has linked code too.
    pub containers: Vec<(Assessment, T)>,
    pub is_damaged: bool,
}

/// The files and members that have not ended yet.
#[derive(Default)]
pub struct Files<T> {
    /// Each holds a location in its file, so that the file's identity cannot be used again.
    open: HashMap<usize, OpenFile<T>>,
}

#[derive(Default)]
struct OpenFile<T> {
    containers: Vec<(Assessment, T)>,
    error: Option<Error>,
}

impl<T: Default> Files<T> {
    pub fn add(&mut self, assessment: Assessment, kept: T) {
        let file = self
            .open
            .entry(assessment.location.file_identity())
            .or_default();
        file.containers.push((assessment, kept));
    }

    pub fn add_error(&mut self, error: &Error) {
        let file = self
            .open
            .entry(error.location().file_identity())
            .or_default();
        file.error = Some(error.clone());
    }

    /// The file, if it has containers or errors, or was named.
    pub fn end(&mut self, end: FileEnd) -> Option<AssessedFile<T>> {
        let OpenFile {
            mut containers,
            error,
        } = self
            .open
            .remove(&end.location.file_identity())
            .unwrap_or_default();
        let is_linked = |(container, _): &(Assessment, T)| {
            !container.is_prelink && !container.images.is_empty()
        };
        if containers.iter().any(is_linked) {
            let units = containers.extract_if(.., |(container, _)| container.is_prelink);
            let units: Vec<Assessment> = units.map(|(container, _)| container).collect();
            relink::fall_back(containers.iter_mut().map(|(it, _)| it), &units);
        }
        let is_damaged = error.is_some();
        (!containers.is_empty() || is_damaged || end.is_remarkable()).then_some(AssessedFile {
            end,
            containers,
            is_damaged,
        })
    }
}
