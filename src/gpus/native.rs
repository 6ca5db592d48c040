//! This machine's GPUs, as the Linux drivers describe them. No vendor library is loaded.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpu_code_object::{Gpu, Vendor};

const KFD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const NVIDIA_GPUS: &str = "proc/driver/nvidia/gpus";

pub fn gpus() -> Result<Vec<Gpu>> {
    let root = crate::environment::system_root();
    let mut gpus = Vec::new();
    for version in values(&root.join(KFD_NODES), "properties", "gfx_target_version ") {
        // A CPU is a node too, with version 0.
        let gpu = version.parse().ok().and_then(Gpu::from_kfd_version);
        gpus.extend(gpu.map(as_the_runtime_sees_it).transpose()?);
    }
    for model in values(&root.join(NVIDIA_GPUS), "information", "Model:") {
        let gpu = model
            .parse::<Gpu>()
            .ok()
            .filter(|gpu| gpu.vendor() == Vendor::Nvidia);
        gpus.push(gpu.with_context(|| {
            format!("the model '{model}' is not known; give the number from `nvidia-smi --query-gpu=compute_cap --format=csv`")
        })?);
    }
    ensure!(
        !gpus.is_empty(),
        "there is none in /{KFD_NODES} or /{NVIDIA_GPUS}; name one, such as gfx908 or sm_80"
    );
    Ok(gpus)
}

/// The rest of the line that starts with `key`, in the `file` of each subdirectory.
fn values(directory: &Path, file: &str, key: &str) -> Vec<String> {
    let mut devices: Vec<_> = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    devices.sort();
    let value = |device: &PathBuf| {
        let text = fs::read_to_string(device.join(file)).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(key))
            .map(|value| value.trim().to_owned())
    };
    devices.iter().filter_map(value).collect()
}

/// Applies the two variables with which the HSA runtime lets users change what a GPU is.
fn as_the_runtime_sees_it(mut gpu: Gpu) -> Result<Gpu> {
    if let Some(version) = env::var("HSA_OVERRIDE_GFX_VERSION")
        .ok()
        .filter(|version| !version.is_empty())
    {
        let parts: Vec<Option<u32>> = version
            .split('.')
            .map(|part| part.trim().parse::<u8>().ok().map(u32::from))
            .collect();
        let overridden = match parts[..] {
            [Some(major), Some(minor), Some(step)] => {
                Gpu::from_kfd_version(major * 10_000 + minor * 100 + step)
            }
            _ => None,
        };
        gpu = overridden
            .with_context(|| format!("HSA_OVERRIDE_GFX_VERSION={version} names no GPU"))?;
    }
    let sign = match env::var("HSA_XNACK").as_deref() {
        Ok("1") => '+',
        Ok("0") => '-',
        _ => return Ok(gpu),
    };
    // A processor without xnack ignores the variable.
    Ok(format!("{}:xnack{sign}", gpu.target().processor())
        .parse()
        .unwrap_or(gpu))
}
