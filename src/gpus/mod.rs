//! GPUs as users name them.

mod native;

use anyhow::{Context, Result, ensure};
use gpu_code_object::{
    DriverVersion, Gpu, ListedGpu, RocmVersion, Vendor, parse_gpu_list, split_gpu_list,
};
use obundle_core::Keep;
pub use obundle_core::internal::check::assumption;

/// The distinct GPUs that `lists` name, in order. `native` stands for those of this machine.
pub fn parse_gpus(lists: &[String]) -> Result<Vec<Gpu>> {
    let mut keep = Keep::default();
    lists
        .iter()
        .try_for_each(|list| add_list(&mut keep, list))?;
    ensure!(
        keep.gpus.is_empty() == lists.is_empty(),
        "the name of a GPU cannot be empty"
    );
    Ok(keep.gpus)
}

/// Like [`parse_gpus`], with the PTX and the globs that the lists name.
pub fn parse_keep(lists: &[String]) -> Result<Keep> {
    let mut keep = Keep::default();
    for list in lists {
        let is_glob = |word: &&str| word.contains(['*', '?']);
        match split_gpu_list(list)
            .into_iter()
            .partition::<Vec<_>, _>(is_glob)
        {
            (globs, _) if globs.is_empty() => add_list(&mut keep, list)?,
            (globs, gpus) => {
                keep.globs.extend(globs.into_iter().map(str::to_owned));
                gpus.iter().try_for_each(|gpu| add_list(&mut keep, gpu))?;
            }
        }
    }
    ensure!(
        !keep.gpus.is_empty() || !keep.globs.is_empty(),
        "the name of a GPU cannot be empty"
    );
    Ok(keep)
}

fn add_list(keep: &mut Keep, list: &str) -> Result<()> {
    for listed in parse_gpu_list(list)? {
        let gpus = match listed {
            ListedGpu::Named { gpu, ptx, .. } => {
                keep.ptx.extend(ptx);
                vec![gpu]
            }
            _ => native::gpus().context("cannot tell which GPU is 'native'")?,
        };
        for gpu in gpus {
            if !keep.gpus.contains(&gpu) {
                keep.gpus.push(gpu);
            }
        }
    }
    Ok(())
}

/// The runtimes that code is to be judged for.
#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Runtimes {
    /// The oldest ROCm to be served [default: the newest]
    #[arg(long, value_name = "X.Y")]
    pub rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver to be served [default: the newest, or that of a native GPU]
    #[arg(long, value_name = "N")]
    pub driver: Option<DriverVersion>,
}

impl Runtimes {
    /// `gpu` under its own vendor's runtime.
    pub fn apply(self, gpu: Gpu) -> Gpu {
        let driver = self.driver.or(gpu.driver());
        match gpu.vendor() {
            Vendor::Nvidia => gpu.with_driver(driver),
            _ => gpu.with_rocm(self.rocm),
        }
    }
}
