//! Whether files are damaged, or in a form that a runtime will not load.

mod examine;
mod traps;

use gpu_code_object::{DriverVersion, RocmVersion};
use serde::Serialize;

pub use self::traps::{Trap, traps};
use crate::error::{Error, Location};
use crate::format::file::Absence;
use crate::tree::Container;
use crate::tree::walk::{Event, FileEnd, Reader, Walk};

/// What to serve, and what to accept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// The oldest ROCm to be served.
    pub rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver to be served.
    pub driver: Option<DriverVersion>,
    /// Whether a warning fails too.
    pub strict: bool,
}

/// What [`verify`] found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// In input order.
    pub findings: Vec<Finding>,
    /// The device images that were examined.
    #[serde(skip)]
    pub images: usize,
    /// Whether all was read, and the request accepts the findings.
    pub passes: bool,
}

/// How bad a [`Finding`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Damage, or code that a runtime which is to be served does not load.
    #[default]
    Error,
    /// A trap for some runtime.
    Warning,
}

impl Severity {
    /// `error` or `warning`.
    pub fn name(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
        }
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Where.
    #[serde(flatten)]
    pub location: Location,
    /// How bad.
    pub severity: Severity,
    /// What kind of thing, in a word that does not change, such as `empty-entry`.
    pub code: &'static str,
    /// What, in words.
    pub message: String,
}

impl Finding {
    fn of_absence(end: &FileEnd) -> Option<Finding> {
        matches!(end.absence, Some(Absence::Elsewhere(_))).then(|| Finding {
            location: end.location.clone(),
            severity: Severity::Warning,
            code: "code-is-missing",
            message: end.why_no_code(),
        })
    }

    /// `None` if the file itself may be sound.
    fn of_damage(error: &Error) -> Option<Finding> {
        Some(Finding {
            location: error.location().clone(),
            severity: Severity::Error,
            code: error.cause().damage()?,
            message: error.message(),
        })
    }
}

/// Reads all of `walk`, whose options should ask for [`Checks::Everything`](crate::Checks).
/// `observe` sees its errors, file ends and progress, and can end it.
///
/// ```no_run
/// use obundle_core::job::verify::{Request, verify};
/// use obundle_core::{Checks, Options, Walk};
///
/// let mut options = Options::default();
/// options.checks = Checks::Everything;
/// let walk = Walk::new(&["dist/app.whl"], &options);
/// let report = verify(&walk, &Request::default(), |_| Ok::<_, ()>(())).unwrap();
/// assert!(report.passes);
/// ```
pub fn verify<E>(
    walk: &Walk,
    request: &Request,
    mut observe: impl FnMut(&Event<()>) -> Result<(), E>,
) -> Result<Report, E> {
    let (mut report, mut is_all_read) = (Report::default(), true);
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let images = container.selected().filter(|image| !image.is_host());
        emit((images.count(), examine::examine(container, reader, request)))
    };
    walk.run(inspect, |event| match event {
        Event::Item((images, findings)) => {
            report.images += images;
            report.findings.extend(findings);
            Ok(())
        }
        Event::Error(error) => {
            is_all_read = false;
            report.findings.extend(Finding::of_damage(&error));
            observe(&Event::Error(error))
        }
        Event::FileEnd(end) => {
            report.findings.extend(Finding::of_absence(&end));
            observe(&Event::FileEnd(end))
        }
        Event::Progress(bytes, location) => observe(&Event::Progress(bytes, location)),
    })?;
    let fails = |finding: &Finding| request.strict || finding.severity == Severity::Error;
    report.passes = is_all_read
        && !report.findings.iter().any(fails)
        && !walk
            .options()
            .selection
            .misses()
            .iter()
            .any(|it| it.is_total);
    Ok(report)
}
