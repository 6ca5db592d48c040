//! One job on each of several paths, with one report.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::keep::Keep;
use super::prune::prune;
use super::report::Report;
use super::settings::{Destination, Settings};
use crate::error::{Cause, Locate, Location, Result};
use crate::io::output::Writing;
use crate::plan::Monitor;

/// Runs `job` on each path in turn, until one fails. The results of several go into the directory
/// that `destination` names, under their own names.
pub fn each(
    paths: &[PathBuf],
    destination: &Destination,
    mut job: impl FnMut(&Path, &Destination) -> Result<Report>,
) -> Result<Report> {
    let jobs = destinations(paths, destination)?;
    let reports = jobs
        .iter()
        .map(|(path, destination)| job(path, destination));
    Ok(joined(reports.collect::<Result<_>>()?, destination))
}

/// [`prune`] on [`each`] path. As in a directory, it is enough that one has code for what is kept.
pub fn prune_each(
    paths: &[PathBuf],
    keep: &Keep,
    compress: bool,
    destination: &Destination,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let (mut reports, mut lacking) = (Vec::new(), Vec::new());
    for (path, destination) in destinations(paths, destination)? {
        match prune(path, keep, compress, &destination, settings, monitor) {
            Err(error) if matches!(error.cause(), Cause::NoCode { .. }) => {
                lacking.push((path, destination, error));
            }
            report => reports.push(report?),
        }
    }
    let mut keep = keep.clone();
    keep.may_be_absent = true;
    for (path, destination, error) in lacking {
        if reports.is_empty() {
            return Err(error);
        }
        reports.push(prune(
            path,
            &keep,
            compress,
            &destination,
            settings,
            monitor,
        )?);
    }
    Ok(joined(reports, destination))
}

fn destinations<'a>(
    paths: &'a [PathBuf],
    destination: &Destination,
) -> Result<Vec<(&'a Path, Destination)>> {
    let (mut all, mut names) = (Vec::new(), HashSet::new());
    if let [path] = paths {
        return Ok(vec![(path, destination.clone())]);
    }
    for path in paths {
        let location = Location::of_path(path);
        let real_path = path.canonicalize().at(&location)?;
        let Destination::Path(directory) = destination else {
            all.push((path.as_path(), destination.clone()));
            continue;
        };
        let name = path
            .file_name()
            .or(real_path.file_name())
            .unwrap_or_default();
        if !names.insert(name.to_owned()) {
            let problem =
                "an earlier path has the same name, so one result would replace the other";
            return Err(Cause::unsupported(problem).at(&location));
        }
        all.push((path, Destination::Path(directory.join(name))));
    }
    if let Destination::Path(directory) = destination
        && !directory.is_dir()
    {
        fs::create_dir(directory).writing(directory)?;
    }
    Ok(all)
}

fn joined(reports: Vec<Report>, destination: &Destination) -> Report {
    let join = |mut all: Report, next| {
        all.append(next);
        all.output = match destination {
            Destination::Path(directory) => Some(directory.clone()),
            _ => None,
        };
        all
    };
    reports.into_iter().reduce(join).unwrap_or_default()
}
