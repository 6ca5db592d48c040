//! The attributes that images and kernels share.

use std::ffi::OsStr;

use obundle_core::Location;
use pyo3::prelude::*;

#[pyclass(frozen, subclass, module = "obundle")]
pub struct Place(pub Location);

#[pymethods]
impl Place {
    /// The file on disk.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// Names within archives and wheels, outermost first.
    #[getter]
    fn members(&self) -> &[String] {
        self.0.members()
    }

    /// The host file's section.
    #[getter]
    fn section(&self) -> Option<&str> {
        self.0.section()
    }

    /// The number of the bundle or fatbin in its file or member.
    #[getter]
    fn container(&self) -> Option<usize> {
        self.0.container()
    }

    /// The image's number in its container.
    #[getter]
    fn image(&self) -> Option<usize> {
        self.0.image()
    }
}
