//! What the jobs that only read have in common.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::coverage;
use crate::error::{Cause, Error, Location, Result};
use crate::options::select::Selection;
use crate::plan::Monitor;
use crate::tree::Container;
use crate::tree::walk::{Event, Inspect, Reader, Walk};

/// What a job has to say besides its results. It serializes as `warnings` alone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Remarks {
    /// What could not be read. The results leave it out.
    pub errors: Vec<Error>,
    /// Remarks on files, such as that one has no device code.
    pub notes: Vec<(Location, String)>,
    /// What the results do not cover.
    pub warnings: Vec<String>,
    /// Why there are no results, if the selection or a pattern for names has matched nothing.
    pub unmatched: Option<String>,
}

impl Remarks {
    /// Runs `walk`, keeps its errors and notes, and gives its items and file ends to `deliver`.
    pub(crate) fn read<T: Send>(
        &mut self,
        walk: &Walk,
        monitor: &dyn Monitor,
        inspect: impl Inspect<T>,
        mut deliver: impl FnMut(Event<T>) -> Result<()>,
    ) -> Result<()> {
        walk.run(narrowed(inspect), |event| {
            let (bytes, location) = match &event {
                Event::Item(_) => return deliver(event),
                Event::Error(error) => {
                    self.errors.push(error.clone());
                    (0, error.location())
                }
                Event::FileEnd(end) => {
                    self.notes.extend(end.note());
                    (0, &end.location)
                }
                Event::Progress(bytes, location) => (*bytes, location),
            };
            if !monitor.advance(bytes, location) {
                return Err(Cause::Interrupted.at(location));
            }
            deliver(event)
        })
    }

    /// Adds what of `selection` has matched nothing.
    pub(crate) fn add_misses(&mut self, selection: &Selection) {
        for miss in selection.misses() {
            if miss.is_total {
                self.unmatched = Some(miss.message);
            } else {
                self.warnings.push(miss.message);
            }
        }
    }

    /// Whether all was read, and something was selected. No gate passes otherwise.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.unmatched.is_none()
    }
}

impl Serialize for Remarks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let warnings: Vec<_> = self.warnings.iter().chain(&self.unmatched).collect();
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("warnings", &warnings)?;
        map.end()
    }
}

/// `inspect`, to which only the images that the selection's GPUs load are selected.
pub fn narrowed<T>(inspect: impl Inspect<T>) -> impl Inspect<T> {
    move |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(T)| {
        let selection = &container.file().options().selection;
        if selection.gpus().is_empty() {
            return inspect(container, reader, emit);
        }
        // A runtime chooses among all images, whatever else the selection asks for.
        let (whole, mut loaded) = (container.reselected(|_| true), Vec::new());
        for (position, gpu) in selection.gpus().iter().enumerate() {
            for index in coverage::loaded_images(&whole, gpu) {
                if container.infos()[index].is_selected {
                    selection.note_loaded(position);
                    loaded.push(index);
                }
            }
        }
        inspect(
            &container.reselected(|image| loaded.contains(&image.index)),
            reader,
            emit,
        );
    }
}
