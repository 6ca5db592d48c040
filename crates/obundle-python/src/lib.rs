//! The native half of the Python module `obundle`. `python/obundle/_native.pyi` describes it.

mod error;
mod gates;
mod images;
mod jobs;
mod kernels;
mod place;
mod worker;

use obundle_core::environment::Environment;

const ENVIRONMENT: Environment = Environment(|name| std::env::var_os(name));

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::error::Error;
    #[pymodule_export]
    use super::gates::{diff_files, size_of_files, verify_files};
    #[pymodule_export]
    use super::images::{Image, images};
    #[pymodule_export]
    use super::jobs::{check, prune, shrink};
    #[pymodule_export]
    use super::kernels::{Kernel, kernels};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

/// One name, or several.
#[derive(pyo3::FromPyObject)]
enum Words {
    One(String),
    Several(Vec<String>),
}

impl Words {
    fn into_vec(self) -> Vec<String> {
        match self {
            Words::One(word) => vec![word],
            Words::Several(words) => words,
        }
    }
}

/// The options for reading the images of `target`, or all.
fn options(target: Option<Words>) -> pyo3::PyResult<obundle_core::Options> {
    let mut options = ENVIRONMENT.options().map_err(error::unplaced)?;
    let targets = target.map(Words::into_vec).unwrap_or_default();
    options.selection = obundle_core::Selection::of_targets(&targets).into();
    Ok(options)
}
