//! `obundle.images`.

use std::path::PathBuf;

use obundle_core::kernel::rows::ImageRow;
use obundle_core::{Cause, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::place::Place;
use crate::worker::Worker;
use crate::{Words, error, options};

/// The images in a file, a wheel or a directory, as `obundle list` finds them.
#[pyfunction]
#[pyo3(signature = (path, target=None))]
pub fn images(path: PathBuf, target: Option<Words>) -> PyResult<Images> {
    let options = options(target)?;
    let worker = Worker::start(move |outlet| match options.open(path) {
        Ok(file) => file.images().try_for_each(|image| outlet.send(image)),
        Err(error) => outlet.send(Err(error)),
    })?;
    Ok(Images(worker))
}

#[pyclass(module = "obundle")]
pub struct Images(Worker<Result<obundle_core::Image>>);

#[pymethods]
impl Images {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<Image>>> {
        let Some(image) = self.0.next(py)?.transpose().map_err(error::placed)? else {
            return Ok(None);
        };
        let place = PyClassInitializer::from(Place(image.location().clone()));
        Py::new(py, place.add_subclass(Image(image))).map(Some)
    }
}

/// One entry of a bundle or a fatbin, or a code object of its own.
#[pyclass(frozen, extends = Place, module = "obundle")]
pub struct Image(obundle_core::Image);

impl Image {
    fn row(&self) -> ImageRow<'_> {
        ImageRow::new(self.0.location().clone(), &self.0)
    }
}

#[pymethods]
impl Image {
    /// Its bytes, decompressed, as `obundle unbundle` writes them.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        // The copy keeps the payload, so that a list of images does not grow as they are read.
        let image = self.0.clone();
        let read = || {
            let bytes = image.as_file()?.to_bytes();
            bytes.map_err(|cause| Cause::from(cause).at(image.location()))
        };
        Ok(PyBytes::new(py, &py.detach(read).map_err(error::placed)?))
    }

    #[getter]
    fn id(&self) -> Option<&str> {
        self.row().id
    }

    #[getter]
    fn target(&self) -> Option<&str> {
        self.row().target
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.row().kind.name()
    }

    #[getter]
    fn size(&self) -> u64 {
        self.row().size
    }

    #[getter]
    fn stored_size(&self) -> u64 {
        self.row().stored_size
    }

    #[getter]
    fn compression(&self) -> Option<&'static str> {
        self.row().compression
    }

    #[getter]
    fn duplicate(&self) -> bool {
        self.row().duplicate
    }

    #[getter]
    fn offset(&self) -> Option<u64> {
        self.row().offset
    }

    #[getter]
    fn version(&self) -> Option<String> {
        self.row().version
    }

    fn __repr__(&self) -> String {
        let place = self.0.location().to_string();
        format!("<Image {:?} in {place:?}>", self.0.target_name())
    }
}
