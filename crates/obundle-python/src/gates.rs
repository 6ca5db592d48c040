//! `obundle.verify`, `size` and `diff`, which return what the commands' JSON holds.

#![allow(clippy::too_many_arguments, reason = "most are keywords")]

use std::path::PathBuf;

use obundle_core::job::{Remarks, check, diff, size, verify};
use obundle_core::kernel::names::parse_pattern;
use obundle_core::wording::parse_size;
use obundle_core::{Checks, Monitor, Options, Result, Selection, Walk};
use pyo3::prelude::*;
use serde::Serialize;

use crate::jobs::{document, observed, version};
use crate::worker::Worker;
use crate::{ENVIRONMENT, Words, error};

/// A number or a text.
type Given<'py> = Option<Bound<'py, PyAny>>;

/// Whether files are damaged, as `obundle verify --json` says. Damage is a finding, and is not raised.
#[pyfunction]
#[pyo3(name = "verify", signature = (path, *, strict=false, target=None, exclude=None, rocm=None, driver=None))]
pub fn verify_files<'py>(
    py: Python<'py>,
    path: PathBuf,
    strict: bool,
    target: Option<Words>,
    exclude: Option<Words>,
    rocm: Given<'py>,
    driver: Given<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let request = verify::Request {
        rocm: version(rocm)?,
        driver: version(driver)?,
        strict,
    };
    let mut options = options(target, exclude, None, None, None)?;
    options.checks = Checks::Everything;
    let walk = Walk::new(&[path], &options);
    let is_fatal = |error: &obundle_core::Error| error.cause().damage().is_none();
    let (report, notes) = observed(py, is_fatal, move |observe| {
        verify::verify(&walk, &request, observe)
    })?;
    document(py, &report, &notes)
}

/// Where the bytes go, as `obundle size --json` says.
#[pyfunction]
#[pyo3(name = "size", signature = (path, *, by="target", name=None, top=None, max=None, target=None, exclude=None, gpu=None, rocm=None, driver=None))]
pub fn size_of_files<'py>(
    py: Python<'py>,
    path: PathBuf,
    by: &str,
    name: Option<&str>,
    top: Option<usize>,
    max: Given<'py>,
    target: Option<Words>,
    exclude: Option<Words>,
    gpu: Option<Words>,
    rocm: Given<'py>,
    driver: Given<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let unknown = || {
        let names = size::By::ALL.map(|(name, _)| name).join(", ");
        error::unplaced(format!("`by` is one of {names}"))
    };
    let max = max.map(|max| parse_size(&max.to_string()));
    let request = size::Request {
        by: size::By::named(by).ok_or_else(unknown)?,
        name: name
            .map(parse_pattern)
            .transpose()
            .map_err(error::unplaced)?,
        top: top.filter(|top| *top > 0),
        max: max.transpose().map_err(error::unplaced)?,
        ..size::Request::default()
    };
    let walk = Walk::new(&[path], &options(target, exclude, gpu, rocm, driver)?);
    monitored(
        py,
        |report: &size::Report| &report.remarks,
        move |monitor| size::size(&walk, &request, monitor),
    )
}

/// What was added, removed or changed, as `obundle diff --json` says.
#[pyfunction]
#[pyo3(name = "diff", signature = (old, new, *, exit_code=false, fail_on_regression=false, max_growth=None, name=None, allow=None, target=None, exclude=None, gpu=None, rocm=None, driver=None))]
pub fn diff_files<'py>(
    py: Python<'py>,
    old: PathBuf,
    new: PathBuf,
    exit_code: bool,
    fail_on_regression: bool,
    max_growth: Given<'py>,
    name: Option<Words>,
    allow: Option<Words>,
    target: Option<Words>,
    exclude: Option<Words>,
    gpu: Option<Words>,
    rocm: Given<'py>,
    driver: Given<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let patterns = |given: Option<Words>| {
        let parse = |text: &String| parse_pattern(text).map_err(error::unplaced);
        words(given).iter().map(parse).collect::<PyResult<_>>()
    };
    let request = diff::Request {
        names: patterns(name)?,
        allowed: patterns(allow)?,
        fail_on_difference: exit_code,
        fail_on_regression,
        max_growth: version(max_growth)?,
        ..diff::Request::default()
    };
    let options = options(target, exclude, gpu, rocm, driver)?;
    monitored(
        py,
        |report: &diff::Report| &report.remarks,
        move |monitor| diff::diff(old, new, &options, &request, monitor),
    )
}

/// Runs a job that keeps its errors in its report, and raises the first of them.
fn monitored<'py, T: Serialize + Send + 'static>(
    py: Python<'py>,
    remarks: fn(&T) -> &Remarks,
    job: impl FnOnce(&dyn Monitor) -> Result<T> + Send + 'static,
) -> PyResult<Bound<'py, PyAny>> {
    let mut worker = Worker::start(move |outlet| outlet.send(job(outlet)))?;
    let report = worker.result(py)?.map_err(error::placed)?;
    match remarks(&report).errors.first() {
        Some(first) => Err(error::placed(first.clone())),
        None => document(py, &report, &remarks(&report).notes),
    }
}

fn words(given: Option<Words>) -> Vec<String> {
    given.map(Words::into_vec).unwrap_or_default()
}

/// The options for reading some of the images.
fn options(
    target: Option<Words>,
    exclude: Option<Words>,
    gpu: Option<Words>,
    rocm: Given<'_>,
    driver: Given<'_>,
) -> PyResult<Options> {
    let (is_named, rocm, driver) = (gpu.is_some(), version(rocm)?, version(driver)?);
    let gpus = ENVIRONMENT.gpus(&words(gpu)).map_err(error::unplaced)?;
    if gpus.is_empty() && (is_named || rocm.is_some() || driver.is_some()) {
        return Err(error::unplaced("no GPU is named"));
    }
    let gpus = gpus.into_iter().map(|gpu| check::under(gpu, rocm, driver));
    let mut options = ENVIRONMENT.options().map_err(error::unplaced)?;
    options.selection = Selection::of_targets(&words(target))
        .with_gpus(gpus.collect())
        .into();
    options.exclude = words(exclude);
    Ok(options)
}
