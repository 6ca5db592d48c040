//! A kernel's figures in a form that outlives its code object, and is small enough to keep a
//! million of.

use gpu_code_object::{Gpu, Kernel, Launch, Limiter};

/// One figure, in the order of the JSON keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// See [`Kernel::code_size`].
    CodeSize,
    /// See [`Kernel::registers`].
    Registers,
    /// See [`Kernel::sgprs`].
    Sgprs,
    /// See [`Kernel::agprs`].
    Agprs,
    /// See [`Kernel::vgpr_spills`].
    VgprSpills,
    /// See [`Kernel::sgpr_spills`].
    SgprSpills,
    /// See [`Kernel::spill_instructions`].
    SpillInstructions,
    /// See [`Kernel::scratch`].
    Scratch,
    /// See [`Kernel::shared`].
    Shared,
    /// See [`Kernel::args_size`].
    ArgsSize,
    /// See [`Kernel::max_threads`].
    MaxThreads,
    /// See [`Kernel::wave_size`].
    WaveSize,
    /// See [`Kernel::occupancy`].
    Occupancy,
}

impl Field {
    /// Each field with its key, in the same order.
    const KEYS: [(Field, &'static str); 13] = [
        (Field::CodeSize, "code_size"),
        (Field::Registers, "registers"),
        (Field::Sgprs, "sgprs"),
        (Field::Agprs, "agprs"),
        (Field::VgprSpills, "vgpr_spills"),
        (Field::SgprSpills, "sgpr_spills"),
        (Field::SpillInstructions, "spill_instructions"),
        (Field::Scratch, "scratch"),
        (Field::Shared, "shared"),
        (Field::ArgsSize, "args_size"),
        (Field::MaxThreads, "max_threads"),
        (Field::WaveSize, "wave_size"),
        (Field::Occupancy, "occupancy"),
    ];
    /// The counts of spills, of either vendor.
    pub const SPILLS: [Field; 3] = [
        Field::VgprSpills,
        Field::SgprSpills,
        Field::SpillInstructions,
    ];

    /// Every figure.
    pub fn all() -> impl Iterator<Item = Field> {
        Field::KEYS.into_iter().map(|(field, _)| field)
    }

    /// Its key in JSON and CSV.
    pub fn key(self) -> &'static str {
        Field::KEYS[self as usize].1
    }
}

/// All the figures of one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figures {
    values: [u32; Field::KEYS.len()],
    /// One bit per field.
    known: u16,
    /// See [`Kernel::spills`].
    pub spills: Option<bool>,
    /// See [`Kernel::scratch_is_lower_bound`].
    pub scratch_is_lower_bound: bool,
    /// What bounds the occupancy.
    pub limiter: Option<Limiter>,
}

impl Figures {
    /// The figures of `kernel`, with its occupancy in `launch`.
    pub fn of(kernel: &Kernel<'_>, launch: Launch) -> Figures {
        let occupancy = kernel.occupancy(launch);
        let values = [
            kernel.code_size().and_then(|size| size.try_into().ok()),
            kernel.registers,
            kernel.sgprs,
            kernel.agprs,
            kernel.vgpr_spills,
            kernel.sgpr_spills,
            kernel.spill_instructions,
            kernel.scratch,
            kernel.shared,
            kernel.args_size,
            kernel.max_threads,
            kernel.wave_size,
            occupancy.map(|occupancy| occupancy.waves),
        ];
        Figures {
            spills: kernel.spills(),
            scratch_is_lower_bound: kernel.scratch_is_lower_bound,
            limiter: occupancy.and_then(|occupancy| occupancy.limiter),
            ..Figures::from_values(values)
        }
    }

    /// The figures on whichever of `gpus` gives the lowest occupancy, or without any, on the
    /// kernel's own target.
    pub fn on(gpus: &[&Gpu], kernel: &Kernel<'_>, launch: Launch) -> Figures {
        let on_each = gpus.iter().map(|gpu| {
            let mut kernel = kernel.clone();
            kernel.set_gpu(gpu.target());
            Figures::of(&kernel, launch)
        });
        let worst = on_each.min_by_key(|figures| figures.get(Field::Occupancy));
        worst.unwrap_or_else(|| Figures::of(kernel, launch))
    }

    /// From a value for each [`Field`], in their order.
    pub fn from_values(values: [Option<u32>; Field::KEYS.len()]) -> Figures {
        Figures {
            values: values.map(Option::unwrap_or_default),
            known: values
                .iter()
                .rev()
                .fold(0, |bits, value| bits << 1 | u16::from(value.is_some())),
            ..Figures::default()
        }
    }

    /// `None` if it is not recorded, or does not apply.
    pub fn get(&self, field: Field) -> Option<u32> {
        (self.known >> field as u16 & 1 == 1).then_some(self.values[field as usize])
    }

    /// All kinds of spill together, if it is known whether there are any.
    pub fn spill_count(&self) -> Option<u32> {
        let counts = Field::SPILLS
            .into_iter()
            .filter_map(|field| self.get(field));
        self.spills.map(|_| counts.fold(0, u32::saturating_add))
    }
}
