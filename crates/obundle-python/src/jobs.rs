//! `obundle.check`, `shrink` and `prune`, which return what the commands' JSON holds.

use std::path::PathBuf;
use std::str::FromStr;

use obundle_core::job::check::{self as engine, Request};
use obundle_core::kernel::rows::{Remark, SCHEMA};
use obundle_core::{Destination, Error, Event, Location, Monitor, Report, Result, Settings, Walk};
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::json;

use crate::worker::{Stopped, Worker};
use crate::{ENVIRONMENT, Words, error, options};

/// Whether a file, a wheel or a directory will run on some GPUs, as `obundle check --json` says.
#[pyfunction]
#[pyo3(signature = (path, gpu, *, by="file", rocm=None, driver=None))]
pub fn check<'py>(
    py: Python<'py>,
    path: PathBuf,
    gpu: Words,
    by: &str,
    rocm: Option<Bound<'py, PyAny>>,
    driver: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (rocm, driver) = (version(rocm)?, version(driver)?);
    let gpus = ENVIRONMENT.gpus(&gpu.into_vec()).map_err(error::unplaced)?;
    if gpus.is_empty() {
        return Err(error::unplaced("nothing to check: no GPU is named"));
    }
    let by_package = match by {
        "file" => false,
        "package" => true,
        _ => return Err(error::unplaced("`by` is \"file\" or \"package\"")),
    };
    let request = Request {
        gpus: gpus
            .into_iter()
            .map(|gpu| engine::under(gpu, rocm, driver))
            .collect(),
        by_package,
        ..Request::default()
    };
    let walk = Walk::new(&[path], &options(None)?);
    let (report, notes) = observed(
        py,
        |_| true,
        move |observe| engine::check(&walk, &request, observe),
    )?;
    let mut fields = json!({"results": report.results, "violations": report.violations, "passes": report.passes});
    if by_package {
        fields["packages"] = json!(report.packages);
    }
    document(py, &fields, &notes)
}

/// Writes the same images in a smaller file, as `obundle shrink` does. `out=None` writes nothing.
#[pyfunction]
#[pyo3(signature = (path, out, *, level=None, rocm=None, driver=None, drop=None, remove=None, link_duplicates=false, exclude=None))]
#[allow(clippy::too_many_arguments, reason = "most are keywords")]
pub fn shrink<'py>(
    py: Python<'py>,
    path: PathBuf,
    out: Option<PathBuf>,
    level: Option<i32>,
    rocm: Option<Bound<'py, PyAny>>,
    driver: Option<Bound<'py, PyAny>>,
    drop: Option<Words>,
    remove: Option<Words>,
    link_duplicates: bool,
    exclude: Option<Words>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = settings(
        level,
        rocm,
        driver,
        [drop, remove, exclude],
        link_duplicates,
    )?;
    rewrite(py, out, move |destination, monitor| {
        obundle_core::shrink(path, destination, &settings, monitor)
    })
}

/// Writes a file with only the code that some GPUs would load, as `obundle prune` does.
#[pyfunction]
#[pyo3(signature = (path, out, keep, *, compress=false, level=None, rocm=None, driver=None, drop=None, remove=None, link_duplicates=false, exclude=None))]
#[allow(clippy::too_many_arguments, reason = "most are keywords")]
pub fn prune<'py>(
    py: Python<'py>,
    path: PathBuf,
    out: Option<PathBuf>,
    keep: Words,
    compress: bool,
    level: Option<i32>,
    rocm: Option<Bound<'py, PyAny>>,
    driver: Option<Bound<'py, PyAny>>,
    drop: Option<Words>,
    remove: Option<Words>,
    link_duplicates: bool,
    exclude: Option<Words>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = settings(
        level,
        rocm,
        driver,
        [drop, remove, exclude],
        link_duplicates,
    )?;
    let keep = ENVIRONMENT.keep(&keep.into_vec());
    let keep = keep.map_err(error::unplaced)?;
    rewrite(py, out, move |destination, monitor| {
        obundle_core::prune(path, &keep, compress, destination, &settings, monitor)
    })
}

type Notes = Vec<(Location, String)>;
/// Ends a job with an error to raise, or with `None` after Ctrl-C.
type Observe<'a> = dyn FnMut(&Event<()>) -> Result<(), Option<Error>> + 'a;

/// Runs a job that shows its events to an observer, and raises the first error that `is_fatal`.
pub fn observed<T: Send + 'static>(
    py: Python<'_>,
    is_fatal: fn(&Error) -> bool,
    job: impl FnOnce(&mut Observe<'_>) -> Result<T, Option<Error>> + Send + 'static,
) -> PyResult<(T, Notes)> {
    let mut worker = Worker::start(move |outlet| {
        let mut notes = Vec::new();
        let report = job(&mut |event| {
            match event {
                Event::Error(error) if is_fatal(error) => return Err(Some(error.clone())),
                Event::FileEnd(end) => notes.extend(end.note()),
                _ => {}
            }
            outlet.go_on().map_err(|Stopped| None)
        });
        match report {
            Ok(report) => outlet.send(Ok((report, notes))),
            Err(error) => outlet.send(Err(error.ok_or(Stopped)?)),
        }
    })?;
    worker.result(py)?.map_err(error::placed)
}

fn rewrite(
    py: Python<'_>,
    out: Option<PathBuf>,
    job: impl FnOnce(&Destination, &dyn Monitor) -> Result<Report> + Send + 'static,
) -> PyResult<Bound<'_, PyAny>> {
    let destination = out.map_or(Destination::DryRun, Destination::Path);
    let mut worker = Worker::start(move |outlet| outlet.send(job(&destination, outlet)))?;
    let report = worker.result(py).inspect_err(|_| worker.abandon(py))?;
    let report = report.map_err(error::placed)?;
    document(py, &report, &report.notes)
}

fn settings(
    level: Option<i32>,
    rocm: Option<Bound<'_, PyAny>>,
    driver: Option<Bound<'_, PyAny>>,
    lists: [Option<Words>; 3],
    link_duplicates: bool,
) -> PyResult<Settings> {
    let mut settings = Settings::default();
    settings.options = options(None)?;
    let [drop, remove, exclude] = lists.map(|it| it.map(Words::into_vec).unwrap_or_default());
    let drop = drop.iter().flat_map(|list| list.split(',')).map(str::parse);
    settings.drop = drop
        .collect::<Result<_, String>>()
        .map_err(error::unplaced)?;
    settings.remove = remove;
    settings.options.exclude = exclude;
    settings.link_duplicates = link_duplicates;
    settings.level = level.unwrap_or(settings.level);
    if !(1..=22).contains(&settings.level) {
        return Err(error::unplaced("`level` is from 1 to 22"));
    }
    settings.rocm = version(rocm)?;
    settings.driver = version(driver)?;
    Ok(settings)
}

/// From a number or a text, since `needs` holds both.
pub fn version<T: FromStr<Err: ToString>>(given: Option<Bound<'_, PyAny>>) -> PyResult<Option<T>> {
    let parse = |given: Bound<'_, PyAny>| given.to_string().parse().map_err(error::unplaced);
    given.map(parse).transpose()
}

/// `errors` is always empty, because an error is raised.
pub fn document<'py>(
    py: Python<'py>,
    fields: &impl Serialize,
    notes: &[(Location, String)],
) -> PyResult<Bound<'py, PyAny>> {
    let mut document = json!(fields);
    let remark = |(location, note): &(_, String)| Remark::new(location, note.clone());
    document["schema"] = json!(SCHEMA);
    document["notes"] = json!(notes.iter().map(remark).collect::<Vec<_>>());
    document["errors"] = json!([]);
    py.import("json")?
        .call_method1("loads", (document.to_string(),))
}
