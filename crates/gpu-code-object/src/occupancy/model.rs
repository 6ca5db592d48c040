//! One kernel's launch on one processor, and the effect of changing it.

use super::amdgpu::{self, Hardware};
use super::cuda::{self, Limits, WARP_SIZE};
use super::next_step::{NextStep, Saving};
use super::outcome::{Limiter, Occupancy, Usage};

const MAX_BLOCK_SIZE: u32 = 1024;

const RESOURCES: [Limiter; 4] = [
    Limiter::Registers,
    Limiter::ScalarRegisters,
    Limiter::SharedMemory,
    Limiter::Barriers,
];

/// The hardware that holds the waves.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Amdgpu {
        hardware: Hardware,
        wgp_mode: bool,
        wave_size: u32,
    },
    Cuda(Limits),
}

impl Unit {
    pub fn cuda(sm: u32) -> Option<Unit> {
        Limits::of(sm).map(Unit::Cuda)
    }

    fn wave_size(self) -> u32 {
        match self {
            Unit::Amdgpu { wave_size, .. } => wave_size,
            Unit::Cuda(_) => WARP_SIZE,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub unit: Unit,
    pub usage: Usage,
    /// The size that the launch asks for.
    pub block_size: Option<u32>,
    pub required_size: Option<u32>,
    pub max_threads: Option<u32>,
    pub has_unused_registers: bool,
}

impl Model {
    pub fn occupancy(self) -> Occupancy {
        let mut occupancy = self.evaluate();
        // The best block size fills what a resource leaves, and so can tie with it.
        if occupancy.limiter == Some(Limiter::BlockSize) && self.fixed_size().is_none() {
            let holds_back = |&it: &Limiter| self.using(it, 0).evaluate().waves > occupancy.waves;
            occupancy.limiter = RESOURCES.into_iter().find(holds_back).or(occupancy.limiter);
        }
        occupancy
    }

    pub fn next_step(self) -> Option<NextStep> {
        let now = self.evaluate();
        let gains = |model: &Model| model.evaluate().waves > now.waves;
        let unlimited = |model: &Model| Model {
            usage: Usage::default(),
            ..*model
        };

        let mut sizes: Vec<_> = (1..=MAX_BLOCK_SIZE / self.unit.wave_size())
            .map(|waves| waves * self.unit.wave_size())
            .collect();
        sizes.sort_by_key(|size| size.abs_diff(now.block_size));
        let resized = sizes.into_iter().map(|size| Model {
            block_size: Some(size),
            required_size: None,
            max_threads: None,
            ..self
        });
        // Save resources if that is enough; else change the block size; else do both.
        let start = (Some(self).filter(|it| gains(&unlimited(it))))
            .or_else(|| resized.clone().find(gains))
            .or_else(|| resized.clone().find(|it| gains(&unlimited(it))))?;

        // Give back as much of each resource as the gain allows, the limiter last.
        let mut order = RESOURCES;
        let limiter = self.occupancy().limiter;
        order.sort_by_key(|&resource| Some(resource) == limiter);
        let mut best = unlimited(&start);
        for resource in order {
            let (mut fits, mut most) = (0, self.used(resource));
            while fits < most {
                let middle = most - (most - fits) / 2;
                if gains(&best.using(resource, middle)) {
                    fits = middle;
                } else {
                    most = middle - 1;
                }
            }
            best = best.using(resource, fits);
        }
        let saved = |resource| self.used(resource) - best.used(resource);
        let savings = RESOURCES.map(|resource| Saving {
            resource,
            amount: saved(resource),
        });
        Some(NextStep {
            waves: best.evaluate().waves,
            savings: savings.into_iter().filter(|it| it.amount > 0).collect(),
            block_size: best.block_size.filter(|_| !gains(&unlimited(&self))),
            has_unused_registers: self.has_unused_registers && saved(Limiter::Registers) > 0,
            are_warps: matches!(self.unit, Unit::Cuda(_)),
        })
    }

    fn fixed_size(&self) -> Option<u32> {
        self.block_size.or(self.required_size)
    }

    fn used(mut self, resource: Limiter) -> u32 {
        *self.slot(resource)
    }

    fn using(mut self, resource: Limiter, amount: u32) -> Model {
        *self.slot(resource) = amount;
        self
    }

    /// `resource` is one of [`RESOURCES`].
    fn slot(&mut self, resource: Limiter) -> &mut u32 {
        match resource {
            Limiter::Registers => &mut self.usage.registers,
            Limiter::ScalarRegisters => &mut self.usage.sgprs,
            Limiter::SharedMemory => &mut self.usage.shared,
            Limiter::Barriers | Limiter::BlockSize => &mut self.usage.barriers,
        }
    }

    fn evaluate(&self) -> Occupancy {
        let max_threads = match (self.unit, self.max_threads) {
            (Unit::Amdgpu { .. }, Some(bound)) => bound,
            (_, bound) => bound.unwrap_or(MAX_BLOCK_SIZE).min(MAX_BLOCK_SIZE),
        };
        let at_size = |size: u32| {
            let is_allowed = (1..=max_threads).contains(&size)
                && self.required_size.is_none_or(|required| required == size);
            match self.unit {
                Unit::Amdgpu {
                    hardware,
                    wgp_mode,
                    wave_size,
                } => amdgpu::occupancy(
                    hardware,
                    wgp_mode,
                    wave_size,
                    self.usage,
                    (size, is_allowed),
                ),
                Unit::Cuda(limits) => cuda::occupancy(&limits, self.usage, (size, is_allowed)),
            }
        };
        match (self.fixed_size(), self.unit) {
            (Some(size), _) => at_size(size),
            (None, Unit::Cuda(limits)) => cuda::at_best_size(&limits, self.usage, max_threads),
            // Like clang, try only the two ends of the range.
            (None, Unit::Amdgpu { wave_size, .. }) => {
                let largest = at_size(max_threads);
                if !matches!(
                    largest.limiter,
                    Some(Limiter::BlockSize | Limiter::SharedMemory)
                ) {
                    return largest;
                }
                let smallest = at_size(wave_size.min(max_threads));
                std::cmp::max_by_key(smallest, largest, |occupancy| occupancy.waves)
            }
        }
    }
}
