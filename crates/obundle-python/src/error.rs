//! `obundle.Error`.

use obundle_core::Location;
use obundle_core::environment::with_remedy;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    obundle,
    Error,
    PyException,
    "A file could not be read or written, or an argument names nothing. The attributes `path`, \
     `members`, `section`, `container` and `image` say where."
);

pub fn placed(error: obundle_core::Error) -> PyErr {
    let message = with_remedy(error.to_string(), error.cause().limit());
    new(message, Some(error.location()))
}

/// An error in an argument, and not in a file.
pub fn unplaced(message: impl ToString) -> PyErr {
    new(message.to_string(), None)
}

fn new(message: String, location: Option<&Location>) -> PyErr {
    let error = Error::new_err(message);
    let place = |py: Python<'_>| {
        let value = error.value(py);
        value.setattr("path", location.map(|at| at.path().as_os_str()))?;
        value.setattr("members", location.map_or(&[][..], Location::members))?;
        value.setattr("section", location.and_then(Location::section))?;
        value.setattr("container", location.and_then(Location::container))?;
        value.setattr("image", location.and_then(Location::image))
    };
    Python::attach(place).err().unwrap_or(error)
}
