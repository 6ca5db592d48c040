//! `obundle.kernels`.

use std::path::PathBuf;
use std::sync::Arc;
use std::vec;

use gpu_code_object::{CodeObject, Launch};
use obundle_core::kernel::figures::{Field, Figures};
use obundle_core::kernel::names::{Name, Names, parse_pattern};
use obundle_core::{Container, Event, ImageInfo, Kind, Location, Reader, Result, Walk};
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
    let (pattern, names) = (pattern.map_err(error::unplaced)?, Names::default());
    let inspect = move |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let is_read = |image: &ImageInfo| image.is_selected && image.kind.is_machine_code();
        reader.read(container, is_read, |image, payload| {
            let object = CodeObject::parse(payload)?;
            let origin = Arc::new(Origin {
                location: container.location_of(image),
                target: image.label.as_ref().unwrap_or(object.target()).to_string(),
                kind: image.kind,
            });
            let all = container.kernels(&object)?;
            let mut found = Vec::from_iter(all.iter().map(|kernel| Kernel {
                origin: origin.clone(),
                name: names.intern(kernel.name),
                figures: Figures::of(kernel, Launch::default()),
            }));
            found.retain(|kernel| pattern.iter().all(|pattern| kernel.name.matches(pattern)));
            emit(found);
            Ok(())
        });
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
    worker: Worker<Result<Vec<Kernel>>>,
    of_image: vec::IntoIter<Kernel>,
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
                return Py::new(py, place.add_subclass(kernel)).map(Some);
            }
            match self.worker.next(py)? {
                Some(found) => self.of_image = found.map_err(error::placed)?.into_iter(),
                None => return Ok(None),
            }
        }
    }
}

/// The image that a kernel is in.
struct Origin {
    location: Location,
    target: String,
    kind: Kind,
}

/// One kernel for one target. A figure that the file does not give is `None`.
#[pyclass(frozen, extends = Place, module = "obundle")]
pub struct Kernel {
    origin: Arc<Origin>,
    name: Name,
    figures: Figures,
}

/// PyO3 expands no macro inside `#[pymethods]`, so the macro holds all of the block.
macro_rules! methods {
    ($($key:ident: $field:ident),*; $($others:tt)*) => {
        #[pymethods]
        impl Kernel {
            $(
                #[getter]
                fn $key(&self) -> Option<u32> {
                    self.figures.get(Field::$field)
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
        self.figures.limiter.map(|limiter| limiter.key())
    }

    #[getter]
    fn scratch_is_lower_bound(&self) -> bool {
        self.figures.scratch_is_lower_bound
    }

    /// Whether it spills registers, by the figures of either vendor.
    #[getter]
    fn spills(&self) -> Option<bool> {
        self.figures.spills
    }

    #[getter]
    fn target(&self) -> &str {
        &self.origin.target
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.origin.kind.name()
    }

    #[getter]
    fn name(&self) -> &str {
        self.name.as_str()
    }

    #[getter]
    fn demangled(&self) -> &str {
        self.name.demangled()
    }

    fn __repr__(&self) -> String {
        format!("<Kernel {:?} for {:?}>", self.name.shown(), self.origin.target)
    }
}
