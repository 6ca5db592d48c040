//! One kernel on one target, in a form that outlives its code object.

use std::borrow::Cow;
use std::sync::Arc;

use gpu_code_object::{NextStep, Target};
use obundle_core::kernel::figures::Figures;
use obundle_core::kernel::names::Name;
use obundle_core::kernel::rows::{Argument, KernelRow};
use obundle_core::{Kind, Location};

use super::Args;

/// The image that a kernel is in.
pub struct Origin {
    pub location: Location,
    pub target: Target,
    pub target_name: String,
    pub kind: Kind,
}

impl Origin {
    pub fn sheet_row<'a>(&'a self, name: &'a str, figures: Figures) -> KernelRow<'a> {
        KernelRow {
            location: Cow::Borrowed(&self.location),
            target: &self.target_name,
            kind: self.kind,
            name,
            figures,
            demangled: None,
            args: None,
        }
    }
}

pub struct Row {
    pub origin: Arc<Origin>,
    pub name: Name,
    pub figures: Figures,
    /// `None` if they were not asked for, or are not recorded.
    pub arguments: Option<Arc<[Argument]>>,
    /// Worked out only where the table may turn out to be about one kernel.
    pub next_step: Option<Box<NextStep>>,
}

impl Row {
    pub fn sheet_row(&self, args: &Args) -> KernelRow<'_> {
        KernelRow {
            demangled: args.demangle.then(|| self.name.demangled()),
            args: args.args.then_some(self.arguments.as_deref()),
            ..self.origin.sheet_row(self.name.as_str(), self.figures)
        }
    }
}
