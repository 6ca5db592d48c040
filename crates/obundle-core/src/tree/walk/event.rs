//! What a walk delivers. "No device code" and "could not be read" stay apart.

use std::sync::Arc;

use crate::error::{Cause, Error, Location};
use crate::format::file::Absence;
use crate::io::source::Bytes;
use crate::tree::Unpacked;
use crate::tree::whole::Whole;
use crate::wording::counted;

/// One result of a [`Walk`](crate::Walk).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<T> {
    /// What the inspector emitted.
    Item(T),
    /// Something could not be read. The walk goes on after it.
    Error(Error),
    /// All results for a file, a member or a directory have been delivered.
    FileEnd(FileEnd),
    /// This many more stored bytes have been dealt with, in or near this file.
    Progress(u64, Location),
}

/// What was found in a file or a member.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileEnd {
    /// The file.
    pub location: Location,
    /// Whether the caller gave this very file.
    pub is_named: bool,
    /// The file's length if it is a file of its own, and 0 if it lies within another. A split
    /// library adds what its code takes in kpack archives that the walk does not reach.
    pub size_on_disk: u64,
    /// How many more bytes this member has than it takes in its archive.
    pub expansion: u64,
    /// The containers and errors in it and in its members.
    pub findings: usize,
    /// The members that are [`Absence::Unopened`].
    pub unopened: usize,
    /// The members that are [`Absence::Excluded`].
    pub excluded: usize,
    /// Why it has no device code, where there is more to say than that.
    pub absence: Option<Absence>,
    /// Whether it is a wheel or another package file.
    pub(crate) is_package: bool,
    pub(crate) is_zip: bool,
    /// Set if [`Options::describes_wholes`](crate::Options::describes_wholes).
    pub(crate) whole: Option<Box<Whole>>,
    /// Set if its members come from tar streams.
    pub(crate) unpacked: Option<Arc<Unpacked>>,
    /// The contents of a member that describes a package, if the job goes by packages.
    pub(crate) metadata: Option<Bytes>,
    pub(super) bytes: Option<Bytes>,
}

impl FileEnd {
    /// Why it has no device code, in words.
    pub fn why_no_code(&self) -> String {
        match &self.absence {
            Some(absence) => absence.to_string(),
            None if self.unopened > 0 => {
                let count = counted(self.unopened, "file");
                format!("no device code found; {count} of other formats, such as RPM, went unread")
            }
            None if self.excluded > 0 => {
                format!(
                    "no device code, with {} excluded",
                    counted(self.excluded, "file")
                )
            }
            None => "no device code".to_owned(),
        }
    }

    /// Whether its having no device code is worth a word, as it is not for most files in a tree.
    pub fn is_remarkable(&self) -> bool {
        self.absence.as_ref().is_some_and(Absence::hides_code)
            || self.is_named && self.findings == 0
    }

    /// What there is to say of it, unless an error has said it.
    pub fn note(&self) -> Option<(Location, String)> {
        let is_error = matches!(self.absence, Some(Absence::Unopened(_)));
        (self.is_remarkable() && !is_error).then(|| (self.location.clone(), self.why_no_code()))
    }

    /// An error, if the file stands for device code that cannot be read from it.
    pub fn hidden_code(&self) -> Option<Error> {
        let absence = self.absence.as_ref().filter(|it| it.hides_code())?;
        Some(Cause::Unsupported(absence.to_string()).at(&self.location))
    }

    /// Lets go of the file, and gives the error that is known only once all of it has been read.
    pub(super) fn close(&mut self) -> Option<Error> {
        let changed = self
            .bytes
            .take()
            .and_then(|bytes| bytes.check_unchanged().err());
        match (changed, &self.absence) {
            (Some(error), _) => Some(match error.cause() {
                &Cause::Changed { has_shrunk } => Cause::Changed { has_shrunk }.at(&self.location),
                _ => error,
            }),
            (None, Some(Absence::Unopened(_))) if self.is_named => {
                Some(Cause::Unsupported(self.why_no_code()).at(&self.location))
            }
            _ => None,
        }
    }
}
