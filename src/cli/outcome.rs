//! What a command has to say besides its results.

use obundle_core::job::Remarks;
use obundle_core::{Error, FileEnd, Location, Selection};

use crate::cli::status::Status;
use crate::process::environment;
use crate::process::message;

#[derive(Default)]
pub struct Outcome {
    /// Inputs that could not be read, wholly or in part.
    pub errors: Vec<Error>,
    /// Remarks on files, such as that one has no device code.
    pub notes: Vec<(Location, String)>,
    nothing_matched: bool,
}

/// All of an error but its location.
pub fn explanation(error: &Error) -> String {
    environment::with_remedy(error.message(), error.cause().limit())
}

impl Outcome {
    pub fn of_notes(notes: Vec<(Location, String)>) -> Outcome {
        Outcome {
            notes,
            ..Outcome::default()
        }
    }

    /// Prints a job's errors and warnings.
    pub fn reported(remarks: &Remarks) -> Outcome {
        let mut outcome = Outcome::of_notes(remarks.notes.clone());
        for error in &remarks.errors {
            outcome.add_error(error);
        }
        remarks.warnings.iter().for_each(message::warning);
        if let Some(unmatched) = &remarks.unmatched {
            message::error(unmatched);
            outcome.nothing_matched = true;
        }
        outcome
    }

    pub fn add_error(&mut self, error: &Error) {
        message::error(format_args!("{}: {}", error.location(), explanation(error)));
        self.errors.push(error.clone());
    }

    pub fn end_file(&mut self, end: &FileEnd) {
        self.notes.extend(end.note());
    }

    /// Says what of the selection matched nothing. It is an error if nothing is selected.
    pub fn report_misses(&mut self, selection: &Selection) {
        for miss in selection.misses() {
            self.nothing_matched = miss.is_total;
            let report = if miss.is_total {
                message::error
            } else {
                message::warning
            };
            report(miss.message);
        }
    }

    pub fn status(&self) -> Status {
        match (self.errors.is_empty(), self.nothing_matched) {
            (false, _) => Status::Trouble,
            (true, true) => Status::Finding,
            (true, false) => Status::Done,
        }
    }
}
