//! What a walk has to say besides results. "No device code" and "could not read" stay apart.

use std::io;
use std::sync::Arc;

use offload_bundle::Error;

use super::{Location, Place};
use crate::input::Bytes;
use crate::message;
use crate::status::Status;
use crate::usage::Exhausted;
use crate::wording::counted;

/// Something that could not be read. The walk goes on after it.
#[derive(Clone)]
pub struct Problem {
    pub location: Location,
    pub message: String,
    /// A stable word for the kind of damage. `None` if the file itself may be sound.
    pub damage: Option<&'static str>,
    /// Whether the file as a whole is over a limit, which every part of it that is left then finds.
    is_refusal: bool,
}

/// An error that is no fault of the input.
#[derive(Debug)]
pub(super) struct NotDamage(pub String);

impl std::fmt::Display for NotDamage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotDamage {}

impl Problem {
    pub(super) fn new(location: impl Into<Location>, error: impl Into<anyhow::Error>) -> Problem {
        let error = error.into();
        let cause = error.root_cause();
        let is_refusal = cause.is::<Exhausted>();
        let damage = match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(Error::Truncated { .. }), _) => Some("truncated"),
            (Some(Error::Decompress(_)), _) => Some("bad-stream"),
            (Some(Error::HashMismatch { .. }), _) => Some("hash-mismatch"),
            (
                Some(
                    Error::Unsupported(_)
                    | Error::TooLarge { .. }
                    | Error::TooManyEntries { .. }
                    | Error::Io(_),
                ),
                _,
            ) => None,
            (_, Some(gpu_code_object::Error::Unsupported { .. })) => None,
            (_, Some(_)) => Some("bad-code-object"),
            _ if cause.is::<io::Error>() || cause.is::<NotDamage>() || is_refusal => None,
            _ => Some("malformed"),
        };
        Problem {
            location: location.into(),
            message: message::describe(&error),
            damage,
            is_refusal,
        }
    }
}

/// Why a file has no device code, where there is more to say than that.
#[derive(Clone)]
pub enum Absence {
    /// The sections are there, their contents are not.
    DebugFile,
    /// The code is in other files, or was blanked out. The text says which.
    Elsewhere(String),
    /// A kind of file that could hold device code, but is not looked into.
    Unopened(&'static str),
}

impl std::fmt::Display for Absence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Absence::DebugFile => write!(f, "no device code here: it is a separate debug file"),
            Absence::Elsewhere(text) => write!(f, "{text}"),
            Absence::Unopened(kind) => write!(f, "it is {kind}, which obundle does not look into"),
        }
    }
}

pub struct FileEnd {
    pub place: Arc<Place>,
    /// The file's length if it is a file of its own, and 0 if it lies within another.
    pub size_on_disk: u64,
    /// How many more bytes this member has than it takes in its archive.
    pub expansion: u64,
    /// The containers and problems in it and in its members.
    pub findings: usize,
    /// The members that are [`Absence::Unopened`].
    pub unopened: usize,
    pub absence: Option<Absence>,
    pub(super) bytes: Option<Bytes>,
}

impl FileEnd {
    pub fn why_no_code(&self) -> String {
        match &self.absence {
            Some(absence) => absence.to_string(),
            None if self.unopened > 0 => {
                let count = counted(self.unopened, "file");
                format!("no device code found; {count} of other formats, such as tar, went unread")
            }
            None => "no device code".to_owned(),
        }
    }

    /// Whether its having no device code is worth a word, as it is not for most files in a tree.
    pub fn is_remarkable(&self) -> bool {
        matches!(self.absence, Some(Absence::Elsewhere(_)))
            || self.place.is_named && self.findings == 0
    }
}

#[derive(Default)]
pub struct Outcome {
    /// Inputs that could not be read, wholly or in part.
    pub errors: Vec<Problem>,
    /// Remarks on files without device code.
    pub notes: Vec<(Arc<Place>, String)>,
    pub nothing_matched: bool,
    damage_is_a_result: bool,
}

impl Outcome {
    pub(super) fn new(damage_is_a_result: bool) -> Self {
        Outcome {
            damage_is_a_result,
            ..Outcome::default()
        }
    }

    pub(super) fn add(&mut self, problem: &Problem) {
        let mut of_this_file = (self.errors.iter().rev()).take_while(|earlier| {
            Arc::ptr_eq(&earlier.location.place.usage, &problem.location.place.usage)
        });
        let is_repeat = problem.is_refusal && of_this_file.any(|earlier| earlier.is_refusal);
        if !(is_repeat || self.damage_is_a_result && problem.damage.is_some()) {
            message::error(format_args!("{}: {}", problem.location, problem.message));
            self.errors.push(problem.clone());
        }
    }

    pub(super) fn end_file(&mut self, end: &FileEnd) -> Option<Problem> {
        if let Some(Err(error)) = end.bytes.as_ref().map(Bytes::check_intact) {
            return Some(Problem::new(&end.place, error));
        }
        if !end.is_remarkable() {
            return None;
        }
        let note = end.why_no_code();
        if let Some(Absence::Unopened(_)) = end.absence {
            return Some(Problem::new(&end.place, NotDamage(note)));
        }
        self.notes.push((end.place.clone(), note));
        None
    }

    pub fn merge(&mut self, other: Outcome) {
        self.errors.extend(other.errors);
        self.notes.extend(other.notes);
        self.nothing_matched |= other.nothing_matched;
    }

    pub fn status(&self) -> Status {
        match (self.errors.is_empty(), self.nothing_matched) {
            (false, _) => Status::Trouble,
            (true, true) => Status::Finding,
            (true, false) => Status::Done,
        }
    }
}
