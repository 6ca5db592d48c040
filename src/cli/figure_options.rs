//! The options that concern a kernel's figures.

use clap::ValueEnum;
use gpu_code_object::Launch;
use obundle_core::kernel::figures::Field;

use crate::process::environment::parse_size;

/// What `--sort` takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SortKey {
    Field(Field),
    Spills,
    Name,
    Target,
}

impl ValueEnum for SortKey {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: std::sync::LazyLock<Vec<SortKey>> = std::sync::LazyLock::new(|| {
            let fields = Field::all().map(SortKey::Field);
            fields
                .chain([SortKey::Spills, SortKey::Name, SortKey::Target])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        let (name, aliases): (_, &[_]) = match self {
            SortKey::Field(Field::CodeSize) => ("code_size", &["code-size", "size"]),
            SortKey::Field(Field::VgprSpills) => ("vgpr_spills", &["vgpr-spills"]),
            SortKey::Field(Field::SgprSpills) => ("sgpr_spills", &["sgpr-spills"]),
            SortKey::Field(Field::SpillInstructions) => {
                ("spill_instructions", &["spill-instructions"])
            }
            SortKey::Field(Field::ArgsSize) => ("args_size", &["args-size"]),
            SortKey::Field(Field::MaxThreads) => ("max_threads", &["max-threads"]),
            SortKey::Field(Field::WaveSize) => ("wave_size", &["wave-size"]),
            SortKey::Field(field) => (field.key(), &[]),
            SortKey::Spills => ("spills", &[]),
            SortKey::Name => ("name", &[]),
            SortKey::Target => ("target", &[]),
        };
        Some(clap::builder::PossibleValue::new(name).aliases(aliases.iter().copied()))
    }
}

/// What occupancy depends on that is not in the file.
#[derive(clap::Args, Clone, Copy)]
pub struct LaunchOptions {
    /// Work out occupancy for blocks of N threads [default: the best size for each kernel]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    block_size: Option<u32>,
    /// Work out occupancy with this much dynamic shared memory per block
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = parse_size)]
    dynamic_shared: u64,
}

impl LaunchOptions {
    pub fn launch(self) -> Launch {
        Launch::new(
            self.block_size,
            self.dynamic_shared.try_into().unwrap_or(u32::MAX),
        )
    }
}
