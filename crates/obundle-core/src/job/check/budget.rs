//! Limits on what a kernel may use.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_code_object::{Gpu, Kernel};
use serde::{Serialize, Serializer};

use super::Request;
use crate::error::Location;
use crate::format::file::Absence;
use crate::format::image_info::ImageInfo;
use crate::job::coverage::{AssessedFile, ImageFacts};
use crate::kernel::figures::{Field, Figures};
use crate::kernel::names::{Name, Names};

/// The limits that kernels are held to.
#[derive(Clone, Copy, Default)]
pub struct Budgets {
    /// Whether a kernel may spill no register.
    pub no_spills: bool,
    /// Vector registers per thread.
    pub max_registers: Option<u64>,
    /// Bytes of scratch or stack per thread.
    pub max_scratch: Option<u64>,
    /// Bytes of static shared memory.
    pub max_shared: Option<u64>,
    /// Waves per SIMD, or warps per SM.
    pub min_occupancy: Option<u64>,
}

/// One of the [`Budgets`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budget {
    /// [`Budgets::no_spills`].
    #[default]
    Spills,
    /// [`Budgets::max_registers`].
    Registers,
    /// [`Budgets::max_scratch`].
    Scratch,
    /// [`Budgets::max_shared`].
    Shared,
    /// [`Budgets::min_occupancy`].
    Occupancy,
}

impl Budget {
    /// The flag, without its dashes.
    pub fn name(self) -> &'static str {
        match self {
            Budget::Spills => "no-spills",
            Budget::Registers => "max-registers",
            Budget::Scratch => "max-scratch",
            Budget::Shared => "max-shared",
            Budget::Occupancy => "min-occupancy",
        }
    }

    /// `None` if the figure is not known well enough to hold it to `limit`.
    fn measure(self, figures: &Figures, limit: u64) -> Option<u32> {
        match self {
            Budget::Spills => figures.spill_count(),
            Budget::Registers => figures.get(Field::Registers),
            Budget::Scratch => {
                let is_settled =
                    |scratch: &u32| !figures.scratch_is_lower_bound || u64::from(*scratch) > limit;
                figures.get(Field::Scratch).filter(is_settled)
            }
            Budget::Shared => figures.get(Field::Shared),
            Budget::Occupancy => figures.get(Field::Occupancy),
        }
    }

    fn allows(self, value: u32, limit: u64) -> bool {
        if self == Budget::Occupancy {
            u64::from(value) >= limit
        } else {
            u64::from(value) <= limit
        }
    }
}

impl Serialize for Budget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A kernel that breaks a budget, or may.
#[derive(Default, Serialize)]
pub struct Violation {
    /// Its image.
    #[serde(flatten)]
    pub location: Arc<Location>,
    /// The target of its image.
    pub target: Option<Arc<str>>,
    /// `None` where not even the kernels' names can be read.
    pub name: Option<Name>,
    /// Which it breaks.
    pub budget: Budget,
    /// What the budget allows.
    pub limit: u64,
    /// `None` if the figure is unknown.
    pub value: Option<u32>,
}

/// The violations in each image of a container that was read.
#[derive(Default)]
pub struct Measured(HashMap<usize, Vec<Violation>>);

/// Holds kernels to the budgets while their images are read.
pub struct Gauge<'a> {
    pub request: &'a Request,
    pub names: &'a Names,
}

impl Gauge<'_> {
    pub fn measure(
        &self,
        measured: &mut Measured,
        location: Location,
        image: &ImageInfo,
        kernels: &[Kernel<'_>],
        gpus: &[&Gpu],
    ) {
        let Request {
            budgets,
            launch,
            name: pattern,
            ..
        } = self.request;
        if !budgets.are_set() {
            return;
        }
        let location = Arc::new(location);
        let violations = measured.0.entry(image.index).or_default();
        for kernel in kernels {
            let name = self.names.intern(kernel.name);
            if pattern
                .as_ref()
                .is_some_and(|pattern| !name.matches(pattern))
            {
                continue;
            }
            let figures = Figures::on(gpus, kernel, *launch);
            for (budget, limit) in budgets.limits() {
                let value = budget.measure(&figures, limit);
                if !value.is_some_and(|value| budget.allows(value, limit)) {
                    violations.push(Violation {
                        location: location.clone(),
                        target: image.target.clone(),
                        name: Some(name.clone()),
                        budget,
                        limit,
                        value,
                    });
                }
            }
        }
    }
}

impl Budgets {
    fn limits(&self) -> impl Iterator<Item = (Budget, u64)> {
        let limits = [
            (Budget::Spills, self.no_spills.then_some(0)),
            (Budget::Registers, self.max_registers),
            (Budget::Scratch, self.max_scratch),
            (Budget::Shared, self.max_shared),
            (Budget::Occupancy, self.min_occupancy),
        ];
        limits
            .into_iter()
            .filter_map(|(budget, limit)| Some((budget, limit?)))
    }

    /// Whether there is any limit.
    pub fn are_set(&self) -> bool {
        self.limits().next().is_some()
    }

    /// Adds the violations in the images that count, and returns the number of kernels in those.
    ///
    /// With GPUs, those are the images that the first `gpus` load. Without, they are the machine
    /// code or, where a container has none, whatever it has: nothing passes by being unreadable.
    pub(super) fn collect(
        &self,
        file: &mut AssessedFile<Measured>,
        gpus: usize,
        violations: &mut Vec<Violation>,
    ) -> u64 {
        let unknown = |location: Location, target: Option<Arc<str>>| {
            let location = Arc::new(location);
            let violation = move |(budget, limit)| Violation {
                location: location.clone(),
                target: target.clone(),
                name: None,
                budget,
                limit,
                value: None,
            };
            self.limits().map(violation)
        };
        if file.end.absence.as_ref().is_some_and(Absence::hides_code) {
            violations.extend(unknown(file.end.location.clone(), None));
        }
        let mut kernels = 0;
        for (container, measured) in &mut file.containers {
            let is_machine_code = |image: &ImageFacts| image.kind.is_machine_code();
            let has_machine_code = container.images.iter().any(is_machine_code);
            let counts = |image: &&ImageFacts| match gpus {
                0 => is_machine_code(image) || !has_machine_code,
                _ => container.fits[..gpus]
                    .iter()
                    .any(|fit| fit.image == Some(image.index)),
            };
            for image in container.images.iter().filter(counts) {
                kernels += image.kernels.as_ref().map_or(0, Vec::len) as u64;
                match measured.0.remove(&image.index) {
                    Some(found) => violations.extend(found),
                    None => {
                        let location = container.location.with_image(image.index);
                        violations.extend(unknown(location, Some(image.target.clone())));
                    }
                }
            }
        }
        kernels
    }
}
