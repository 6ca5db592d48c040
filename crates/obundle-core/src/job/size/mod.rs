//! Where the bytes of some files go, and which of them could be saved.

mod amount;
mod host;
mod measure;
mod tally;
mod treemap;
mod waste;

use std::path::PathBuf;

use regex::bytes::Regex;
use serde::Serialize;

use super::Remarks;
use super::rewrite::{Saving, foretell};
use crate::error::{Cause, Result};
use crate::kernel::names::{Name, Names};
use crate::plan::Monitor;
use crate::tree::Container;
use crate::tree::walk::{Event, Reader, Walk};
pub use amount::Amount;
use measure::Meter;
use tally::Tally;
pub use treemap::Treemap;
pub use waste::{Duplicate, Waste};

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    /// A GPU target, with all its kinds of image.
    #[default]
    Target,
    /// A kernel or device function, on all targets.
    Kernel,
    /// All instances of a C++ template.
    Template,
    /// A section of the code objects, such as `.text` or `.debug_info`.
    Section,
    /// What the sections are for: code, debug, symbols and so on.
    Category,
    /// A file, or a member of an archive or a wheel.
    File,
}

impl By {
    /// Each with its name.
    pub const ALL: [(&str, By); 6] = [
        ("target", By::Target),
        ("kernel", By::Kernel),
        ("template", By::Template),
        ("section", By::Section),
        ("category", By::Category),
        ("file", By::File),
    ];

    /// The one of that name, in any letter case.
    pub fn named(name: &str) -> Option<By> {
        let mut all = By::ALL.into_iter();
        all.find_map(|(own, by)| own.eq_ignore_ascii_case(name).then_some(by))
    }
}

/// What to add up, and what to accept.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What a row stands for.
    pub by: By,
    /// Count only the kernels and device functions that this matches.
    pub name: Option<Regex>,
    /// Join all but this many rows into one.
    pub top: Option<usize>,
    /// The largest total that passes.
    pub max: Option<u64>,
    /// Whether to gather a [`Treemap`].
    pub treemap: bool,
}

/// One part of the total.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// In brackets if it is no target, kernel, section or file.
    pub name: Name,
    /// Its bytes.
    #[serde(flatten)]
    pub amount: Amount,
    /// The images, kernel copies or sections in it. `None` for what is left over.
    pub count: Option<u64>,
}

/// The result of [`size`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The length of all files.
    pub total: u64,
    /// The selected device code.
    pub device: Amount,
    /// The largest first, and what is left over last. The stored sizes add up to `total`.
    pub rows: Vec<Row>,
    /// The kernels that a file has more than once, the most wasteful first.
    pub duplicates: Vec<Duplicate>,
    /// What could be saved.
    pub waste: Waste,
    /// If the selection has GPUs: what each step of a `prune` for them saves after those before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savings: Option<Vec<Saving>>,
    /// Whether all was read, and `total` is within [`Request::max`].
    pub passes: bool,
    /// Errors, notes and warnings.
    #[serde(flatten)]
    pub remarks: Remarks,
    /// Set with [`Request::treemap`].
    #[serde(skip)]
    pub treemap: Option<Treemap>,
    /// The files on disk that were named or that have device code, and are not empty.
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
}

/// Divides the bytes of all of `walk` into rows. It fails only if `monitor` stops it.
///
/// ```
/// use obundle_core::job::size::{Request, size};
/// use obundle_core::{Options, Walk};
///
/// let ptx = b".version 8.0 .target sm_80 .entry k() { ret; }".to_vec();
/// let walk = Walk::over(&Options::default().open_bytes("k.ptx", ptx));
/// let report = size(&walk, &Request { max: Some(40), ..Request::default() }, &())?;
/// assert_eq!((report.rows[0].name.as_str(), report.total), ("sm_80", 46));
/// assert!(!report.passes);
/// # Ok::<(), obundle_core::Error>(())
/// ```
pub fn size(walk: &Walk, request: &Request, monitor: &dyn Monitor) -> Result<Report> {
    let (selection, names) = (&walk.options().selection, Names::default());
    let meter = Meter {
        request,
        names: &names,
        is_filtered: selection.is_narrowed() || request.name.is_some(),
        is_for_gpus: !selection.gpus().is_empty() && request.name.is_none(),
    };
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        emit(meter.measure(container, reader));
    };
    let (mut tally, mut remarks) = (Tally::default(), Remarks::default());
    let mut hidden = 0;
    let with_wholes = meter.is_for_gpus.then(|| walk.with_wholes());
    remarks.read(
        with_wholes.as_ref().unwrap_or(walk),
        monitor,
        inspect,
        |event| {
            match event {
                Event::Item(measured) => tally.add(&meter, &measured),
                Event::FileEnd(end) => {
                    hidden += end.unpacked.as_ref().map_or(0, |it| it.hidden);
                    tally.end_file(end);
                }
                _ => {}
            }
            Ok(())
        },
    )?;
    remarks.add_misses(selection);
    if let Some(regex) = request.name.as_ref().filter(|_| tally.device.size == 0) {
        remarks
            .unmatched
            .get_or_insert(format!("no kernel matches '{regex}'"));
    }

    let copies = tally.host.find_copies().unwrap_or_else(|error| {
        remarks.errors.push(error);
        0
    });
    let mut savings = None;
    if meter.is_for_gpus && remarks.unmatched.is_none() {
        let debug_share = tally.strippable as f64 / tally.device.stored.max(1) as f64;
        savings = Some(steps(walk, debug_share, &mut remarks, monitor)?);
    }

    let (rows, leftovers) = (tally.rows(&meter), tally.leftovers(&meter));
    let treemap = request
        .treemap
        .then(|| Treemap::new(&tally.leaves, &leftovers, &names));
    let (mut waste, duplicates) = tally.waste.finish();
    waste.copies = copies;
    waste.hidden = hidden;
    Ok(Report {
        total: tally.total,
        device: tally.device,
        rows: [rows, leftovers].concat(),
        duplicates,
        waste,
        savings,
        passes: remarks.is_complete() && request.max.is_none_or(|max| tally.total <= max),
        remarks,
        treemap,
        inputs: tally.inputs,
    })
}

/// The steps that save anything, and those that they build on.
fn steps(
    walk: &Walk,
    debug_share: f64,
    remarks: &mut Remarks,
    monitor: &dyn Monitor,
) -> Result<Vec<Saving>> {
    let (options, mut all) = (walk.options(), Vec::new());
    for path in walk.roots().iter().map(|root| root.location().path()) {
        if path == "-" || !path.is_file() && !path.is_dir() {
            let warning = format!(
                "the savings leave out {}, which cannot be read twice",
                path.display()
            );
            remarks.warnings.push(warning);
            continue;
        }
        match foretell(
            path,
            options.selection.gpus(),
            debug_share,
            options,
            monitor,
        ) {
            Ok(steps) => Saving::add_all(&mut all, steps),
            Err(error) if matches!(error.cause(), Cause::Interrupted) => return Err(error),
            Err(error) => remarks
                .warnings
                .push(format!("the savings leave out {error}")),
        }
    }
    let names_runtime =
        |step: &Saving| step.option.starts_with("--rocm") || step.option.starts_with("--driver");
    let compresses = all.iter().any(|step| step.bytes > 0 && names_runtime(step));
    all.retain(|step| {
        step.bytes > 0 || step.option == "prune" || compresses && step.option == "--compress"
    });
    Ok(all)
}
