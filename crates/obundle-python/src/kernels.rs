//! `obundle.kernels`.

use std::path::PathBuf;
use std::vec;

use obundle_core::kernel::figures::Field;
use obundle_core::kernel::names::parse_pattern;
use obundle_core::kernel::query::Query;
use obundle_core::kernel::rows::KernelRow;
use obundle_core::{Container, Event, Reader, Result, Walk};
use pyo3::prelude::*;

use crate::place::Place;
use crate::worker::Worker;
use crate::{Words, error, options};

/// The kernels of all machine code in a file, a wheel or a directory, once for each image.
#[pyfunction]
#[pyo3(signature = (path, target=None, name=None))]
pub fn kernels(path: PathBuf, target: Option<Words>, name: Option<&str>) -> PyResult<Kernels> {
    let walk = Walk::new(&[path], &options(target)?);
    let pattern = name.map(parse_pattern).transpose();
    let query = Query {
        name: pattern.map_err(error::unplaced)?,
        shares_names: true,
        ..Query::default()
    };
    let inspect = move |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        query.inspect(container, reader, emit);
    };
    let worker = Worker::start(move |outlet| {
        walk.run(inspect, |event| match event {
            Event::Item(found) => outlet.send(Ok(found)),
            Event::Error(error) => outlet.send(Err(error)),
            Event::FileEnd(end) => match end.hidden_code() {
                Some(error) => outlet.send(Err(error)),
                None => outlet.go_on(),
            },
            _ => outlet.go_on(),
        })
    })?;
    Ok(Kernels {
        worker,
        of_image: Default::default(),
    })
}

#[pyclass(module = "obundle")]
pub struct Kernels {
    worker: Worker<Result<Vec<KernelRow>>>,
    of_image: vec::IntoIter<KernelRow>,
}

#[pymethods]
impl Kernels {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<Kernel>>> {
        loop {
            if let Some(kernel) = self.of_image.next() {
                let place = PyClassInitializer::from(Place(kernel.origin.location.clone()));
                return Py::new(py, place.add_subclass(Kernel(kernel))).map(Some);
            }
            match self.worker.next(py)? {
                Some(found) => self.of_image = found.map_err(error::placed)?.into_iter(),
                None => return Ok(None),
            }
        }
    }
}

/// One kernel for one target. A figure that the file does not give is `None`.
#[pyclass(frozen, extends = Place, module = "obundle")]
pub struct Kernel(KernelRow);

/// PyO3 expands no macro inside `#[pymethods]`, so the macro holds all of the block.
macro_rules! methods {
    ($($key:ident: $field:ident),*; $($others:tt)*) => {
        #[pymethods]
        impl Kernel {
            $(
                #[getter]
                fn $key(&self) -> Option<u32> {
                    self.0.figures.get(Field::$field)
                }
            )*
            $($others)*
        }
    };
}

methods! {
    code_size: CodeSize, registers: Registers, sgprs: Sgprs, agprs: Agprs,
    vgpr_spills: VgprSpills, sgpr_spills: SgprSpills, spill_instructions: SpillInstructions,
    scratch: Scratch, shared: Shared, args_size: ArgsSize, max_threads: MaxThreads,
    wave_size: WaveSize, occupancy: Occupancy;

    #[getter]
    fn limiter(&self) -> Option<&'static str> {
        self.0.figures.limiter.map(|limiter| limiter.key())
    }

    #[getter]
    fn scratch_is_lower_bound(&self) -> bool {
        self.0.figures.scratch_is_lower_bound
    }

    /// Whether it spills registers, by the figures of either vendor.
    #[getter]
    fn spills(&self) -> Option<bool> {
        self.0.figures.spills
    }

    #[getter]
    fn target(&self) -> &str {
        &self.0.origin.target_name
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.0.origin.kind.name()
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name.as_str()
    }

    #[getter]
    fn demangled(&self) -> &str {
        self.0.name.demangled()
    }

    fn __repr__(&self) -> String {
        format!("<Kernel {:?} for {:?}>", self.0.name.shown(), self.0.origin.target_name)
    }
}
