//! Writes images to files of their own, decompressed.

mod file_names;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;

use self::file_names::FileNames;
use super::Remarks;
use crate::error::{Cause, Location, Result};
use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::output::{Batch, Mode, Output};
use crate::plan::Monitor;
use crate::tree::Container;
use crate::tree::walk::{Event, Reader, Walk};

/// One image that was written.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Extracted {
    /// Where it came from.
    #[serde(flatten)]
    pub location: Location,
    /// `None` for the host.
    pub target: Option<Arc<str>>,
    /// What it holds.
    pub kind: Kind,
    /// The length of its file.
    pub size: u64,
    /// The name in the output directory.
    pub file: String,
}

/// Writes each selected image into `directory`, under a name that is valid on any file system.
pub fn to_directory(
    walk: &Walk,
    directory: &Path,
    monitor: &dyn Monitor,
) -> Result<(Vec<Extracted>, Remarks)> {
    fs::create_dir_all(directory)
        .map_err(|error| Cause::Write(error).at(&Location::of_path(directory)))?;
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted =
            |image: &ImageInfo| is_distinct(image) && !(image.is_host() && image.size == 0);
        emit(stage(container, reader, is_wanted, || {
            Output::create_in(directory)
        }));
    };
    let (mut names, mut images, mut all) = (FileNames::default(), Vec::new(), Batch::default());
    let mut remarks = Remarks::default();
    // Names are given here, in input order, so that they do not depend on the threads.
    remarks.read(walk, monitor, inspect, |event| {
        if let Event::Item(staged) = event {
            let (mut found, batch): (Vec<Extracted>, Batch) = staged?;
            for image in &mut found {
                image.file = names.next(&image.location, image.target.as_deref(), image.kind);
            }
            all.add_named(batch, |rank| directory.join(&found[rank].file));
            images.append(&mut found);
        }
        Ok(())
    })?;
    remarks.add_misses(&walk.options().selection);
    let mut errors = remarks.errors.iter();
    if let Some(error) = errors.find(|error| matches!(error.cause(), Cause::Changed { .. })) {
        let problem = format!("{}, so nothing was written", error.cause());
        return Err(Cause::Unsupported(problem).at(error.location()));
    }
    all.commit()?;
    Ok((images, remarks))
}

/// Writes the one selected image to `output`, which may be `-`, and gives the number of selected
/// images. With any other number, or after an error, it writes nothing.
pub fn single(walk: &Walk, output: &Path, monitor: &dyn Monitor) -> Result<(usize, Remarks)> {
    let (selection, selected) = (&walk.options().selection, AtomicUsize::new(0));
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_distinct = distinct(container);
        let is_wanted =
            |image: &ImageInfo| is_distinct(image) && (!image.is_host() || selection.is_narrowed());
        let count = container.selected().filter(|it| is_wanted(it)).count();
        // Once there are two, only their number is of any use.
        if selected.fetch_add(count, Ordering::Relaxed) == 0 && count == 1 {
            emit(stage(container, reader, is_wanted, || {
                Output::create(output, Mode::Usual)
            }));
        }
    };
    let (mut remarks, mut staged) = (Remarks::default(), Batch::default());
    remarks.read(walk, monitor, inspect, |event| {
        if let Event::Item(item) = event {
            staged = item?.1;
        }
        Ok(())
    })?;
    remarks.add_misses(selection);
    let count = selected.into_inner();
    if count == 1 && remarks.errors.is_empty() {
        staged.commit()?;
    }
    Ok((count, remarks))
}

/// Writes the wanted images of a container aside. If it cannot be trusted, none of them is kept.
fn stage(
    container: &Container,
    reader: &mut Reader,
    wanted: impl Fn(&ImageInfo) -> bool,
    create: impl Fn() -> Result<Output>,
) -> Result<(Vec<Extracted>, Batch)> {
    let (mut images, mut batch, mut failure) = (Vec::new(), Batch::default(), None);
    let is_intact = reader.read(container, wanted, |image, payload| {
        if failure.is_some() {
            return Ok(());
        }
        let contents = container.as_file(image, payload)?;
        let write = |mut output: Output| {
            output.write_rope(&contents)?;
            batch.add(images.len(), output)
        };
        failure = create().and_then(write).err();
        images.push(Extracted {
            location: container.location_of(image),
            target: image.target.clone(),
            kind: image.kind,
            size: contents.len(),
            file: String::new(),
        });
        Ok(())
    });
    match failure {
        Some(error) => Err(error),
        None if is_intact => Ok((images, batch)),
        None => Ok(Default::default()),
    }
}

/// The selected images, but for those that hold others, which are extracted one by one.
/// All the host entries of an object stand for the object, so one is enough.
fn distinct(container: &Container) -> impl Fn(&ImageInfo) -> bool {
    let hosts = container.selected().filter(|image| image.is_host());
    let first_host = hosts.map(|image| image.index).next();
    let is_object = container.layout() == Layout::Sections;
    move |image| {
        image.is_selected
            && image.kind != Kind::Nested
            && !(is_object && image.is_host() && Some(image.index) != first_host)
    }
}
