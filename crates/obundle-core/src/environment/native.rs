//! This machine's GPUs, as the Linux drivers describe them. No vendor library is loaded.

use std::fs;
use std::path::Path;

use gpu_code_object::{DriverVersion, Gpu, Vendor};

use super::Environment;

const KFD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const NVIDIA_GPUS: &str = "proc/driver/nvidia/gpus";
const NVIDIA_VERSION: &str = "proc/driver/nvidia/version";
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub fn gpus(environment: Environment) -> Result<Vec<Gpu>, String> {
    let root = environment.system_root();
    let mut gpus = Vec::new();
    for (node, properties) in devices(&root.join(KFD_NODES), "properties") {
        gpus.extend(amd_gpu(environment, &node, &properties)?);
    }
    for (_, information) in devices(&root.join(NVIDIA_GPUS), "information") {
        let gpu = value(&information, "Model:").map(nvidia_gpu).transpose()?;
        gpus.extend(gpu.map(|gpu| gpu.with_driver(nvidia_driver(&root))));
    }
    if gpus.is_empty() {
        return Err(format!(
            "there is none in /{KFD_NODES} or /{NVIDIA_GPUS}; name one, such as gfx908 or sm_80"
        ));
    }
    Ok(gpus)
}

/// The name of each subdirectory, with the text of its `file`.
fn devices(directory: &Path, file: &str) -> Vec<(String, String)> {
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path().join(file)).ok()?;
        Some((entry.file_name().into_string().ok()?, text))
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut devices = Vec::from_iter(entries.filter_map(read));
    devices.sort();
    devices
}

/// The rest of the line that starts with `key`.
fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .map(str::trim)
}

fn nvidia_gpu(model: &str) -> Result<Gpu, String> {
    let gpu = model.parse::<Gpu>().ok();
    gpu.filter(|gpu| gpu.vendor() == Vendor::Nvidia).ok_or_else(|| {
        format!("the model '{model}' is not known; give the number from `nvidia-smi --query-gpu=compute_cap --format=csv`")
    })
}

/// The open and the closed kernel module put the version after different words.
fn nvidia_driver(root: &Path) -> Option<DriverVersion> {
    let text = fs::read_to_string(root.join(NVIDIA_VERSION)).ok()?;
    let words = value(&text, "NVRM version:")?.split_whitespace();
    words
        .filter(|word| word.contains('.'))
        .find_map(|word| word.parse().ok())
}

/// A node's GPU, with the variables by which the HSA runtime lets users change what it is.
/// `None` for a CPU, which is a node too.
fn amd_gpu(environment: Environment, node: &str, properties: &str) -> Result<Option<Gpu>, String> {
    let version = value(properties, "gfx_target_version ").and_then(|text| text.parse().ok());
    let Some(version) = version.filter(|version| *version != 0) else {
        return Ok(None);
    };
    let version = overridden_version(environment, node)?.unwrap_or(version);
    let mut gpu = match value(properties, "capability ").and_then(|text| text.parse().ok()) {
        Some(capability) => Gpu::from_kfd_node(version, capability),
        None => Gpu::from_kfd_version(version),
    };
    if let Some(on) = switch(environment, "HSA_ENABLE_SRAMECC") {
        gpu = gpu.map(|gpu| gpu.with_sramecc(on));
    }
    if let Some(on) = switch(environment, "HSA_XNACK") {
        gpu = gpu.map(|gpu| gpu.with_xnack(on));
    }
    Ok(gpu)
}

fn switch(environment: Environment, name: &str) -> Option<bool> {
    match environment.text(name)?.as_str() {
        "1" => Some(true),
        "0" => Some(false),
        _ => None,
    }
}

/// The `gfx_target_version` that a variable puts in the place of the node's own.
fn overridden_version(environment: Environment, node: &str) -> Result<Option<u32>, String> {
    let setting = |name: String| Some((environment.text(&name)?, name));
    let Some((text, name)) =
        setting(format!("{OVERRIDE}_{node}")).or_else(|| setting(OVERRIDE.into()))
    else {
        return Ok(None);
    };
    let parts = text
        .split('.')
        .map(|part| part.trim().parse::<u8>().ok().map(u32::from));
    let version = match Vec::from_iter(parts)[..] {
        [Some(major), Some(minor), Some(step)] => major * 10_000 + minor * 100 + step,
        _ => 0,
    };
    match Gpu::from_kfd_version(version) {
        Some(_) => Ok(Some(version)),
        None => Err(format!("{name}={text} names no GPU")),
    }
}
