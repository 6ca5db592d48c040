//! Limits on what a kernel may use.

use std::collections::HashMap;
use std::sync::Arc;

use gpu_code_object::{Kernel, Launch};
use obundle_core::internal::coverage::{AssessedFile, ImageFacts};
use obundle_core::internal::figures::{Field, Figures};
use obundle_core::internal::names::{Name, Names};
use obundle_core::{Absence, ImageInfo, Location};

use crate::environment::parse_size;

#[derive(clap::Args)]
pub struct Budgets {
    /// Fail if a kernel spills registers
    #[arg(long, help_heading = "Budgets")]
    no_spills: bool,
    /// Fail if a kernel uses more than N vector registers per thread
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_registers: Option<u64>,
    /// Fail if a kernel uses more than N bytes of scratch or stack per thread
    #[arg(long, value_name = "N", value_parser = parse_size, help_heading = "Budgets")]
    max_scratch: Option<u64>,
    /// Fail if a kernel uses more than N bytes of static shared memory
    #[arg(long, value_name = "N", value_parser = parse_size, help_heading = "Budgets")]
    max_shared: Option<u64>,
    /// Fail if a kernel reaches fewer than N waves per SIMD, or warps per SM
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    min_occupancy: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budget {
    Spills,
    Registers,
    Scratch,
    Shared,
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

pub struct Violation {
    pub location: Arc<Location>,
    pub target: Option<Arc<str>>,
    /// `None` where not even the kernels' names can be read.
    pub name: Option<Name>,
    pub budget: Budget,
    pub limit: u64,
    /// `None` if the figure is unknown.
    pub value: Option<u32>,
}

/// The violations in each image of a container that was read.
#[derive(Default)]
pub struct Measured(HashMap<usize, Vec<Violation>>);

/// Holds kernels to the budgets while their images are read.
pub struct Gauge<'a> {
    pub budgets: &'a Budgets,
    pub launch: Launch,
    pub names: &'a Names,
}

impl Gauge<'_> {
    pub fn measure(
        &self,
        measured: &mut Measured,
        location: Location,
        image: &ImageInfo,
        kernels: &[Kernel<'_>],
    ) {
        if !self.budgets.are_set() {
            return;
        }
        let location = Arc::new(location);
        let violations = measured.0.entry(image.index).or_default();
        for kernel in kernels {
            let figures = Figures::of(kernel, self.launch);
            for (budget, limit) in self.budgets.limits() {
                let value = budget.measure(&figures, limit);
                if !value.is_some_and(|value| budget.allows(value, limit)) {
                    violations.push(Violation {
                        location: location.clone(),
                        target: image.target.clone(),
                        name: Some(self.names.intern(kernel.name)),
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

    pub fn are_set(&self) -> bool {
        self.limits().next().is_some()
    }

    /// Adds the violations in the images that count, and returns the number of kernels in those.
    ///
    /// With GPUs, those are the images that the first `gpus` load. Without, they are the machine
    /// code or, where a container has none, whatever it has: nothing passes by being unreadable.
    pub fn collect(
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
        if matches!(file.end.absence, Some(Absence::Elsewhere(_))) {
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
