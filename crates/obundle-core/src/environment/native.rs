//! This machine's GPUs, as the Linux drivers describe them. No vendor library is loaded.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use gpu_code_object::{DriverVersion, Gpu, Vendor};

use super::Environment;

const KFD_NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const NVIDIA_GPUS: &str = "proc/driver/nvidia/gpus";
const NVIDIA_VERSION: &str = "proc/driver/nvidia/version";
const NORETRY: &str = "sys/module/amdgpu/parameters/noretry";
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub fn gpus(environment: Environment) -> Result<Vec<Gpu>, String> {
    let root = environment.system_root();
    let mut gpus = amd_gpus(environment, &root)?;
    gpus.extend(nvidia_gpus(environment, &root)?);
    if gpus.is_empty() {
        return Err(format!(
            "none is visible in /{KFD_NODES} or /{NVIDIA_GPUS}; name one, such as gfx908 or sm_80"
        ));
    }
    Ok(gpus.into_iter().map(Gpu::installed).collect())
}

/// The devices that a variable such as `1,0` or `GPU-8f3a` leaves visible, in its order. The list
/// ends at the first item that names none.
fn visible<T>(list: Option<String>, devices: Vec<T>, uuid: impl Fn(&T) -> String) -> Vec<T> {
    let Some(list) = list else {
        return devices;
    };
    let uuids: Vec<String> = devices.iter().map(|it| uuid(it).to_lowercase()).collect();
    let mut devices: Vec<_> = devices.into_iter().map(Some).collect();
    let take = |item: &str| {
        let item = item.trim().to_lowercase();
        let is_named = |uuid: &String| item.starts_with("gpu-") && uuid.starts_with(&item);
        let index = item.parse().ok().or(uuids.iter().position(is_named))?;
        devices.get_mut(index)?.take()
    };
    list.split(',').map_while(take).collect()
}

fn nvidia_gpus(environment: Environment, root: &Path) -> Result<Vec<Gpu>, String> {
    let mut all = devices(&root.join(NVIDIA_GPUS), "information");
    let list = environment.devices("CUDA_VISIBLE_DEVICES");
    // By default CUDA numbers the fastest GPU first, which the kernel does not tell. So where the
    // models differ, a number could be any of them. So could a MIG instance.
    let models: HashSet<_> = all.iter().map(|(_, it)| value(it, "Model:")).collect();
    let is_in_bus_order = environment.text("CUDA_DEVICE_ORDER").as_deref() == Some("PCI_BUS_ID");
    let is_clear = |list: &str| {
        let has_numbers = list.split(',').any(|it| it.trim().parse::<usize>().is_ok());
        !list.contains("MIG-") && (models.len() == 1 || is_in_bus_order || !has_numbers)
    };
    if list.as_deref().is_some_and(is_clear) {
        all = visible(list, all, |(_, it)| {
            value(it, "GPU UUID:").unwrap_or_default().into()
        });
    }
    let models = all.iter().filter_map(|(_, it)| value(it, "Model:"));
    models
        .map(|model| Ok(nvidia_gpu(model)?.with_driver(nvidia_driver(root))))
        .collect()
}

/// A node of the KFD driver that is a GPU.
struct Node {
    name: String,
    properties: String,
    /// Such as 90010 for gfx90a.
    version: u32,
}

impl Node {
    fn number(&self, key: &str) -> Option<u64> {
        value(&self.properties, &format!("{key} "))?.parse().ok()
    }

    /// Whether each process can have xnack on or off, whatever the driver's own setting.
    fn has_xnack_per_process(&self) -> bool {
        self.version == 90_010 || (90_400..100_000).contains(&self.version)
    }

    /// Whether the driver retries a faulting access, going by its parameter `noretry`.
    fn retries(&self, noretry: Option<&str>) -> bool {
        match noretry {
            Some("0") => true,
            Some("-1") | None => matches!(self.version, 90_002 | 90_004 | 90_009 | 90_012),
            Some(_) => false,
        }
    }
}

/// In the order in which HIP numbers them.
fn amd_gpus(environment: Environment, root: &Path) -> Result<Vec<Gpu>, String> {
    let node = |(name, properties): (String, String)| {
        let version = value(&properties, "gfx_target_version ")?.parse().ok()?;
        (version != 0).then_some(Node {
            name,
            properties,
            version,
        })
    };
    let all = devices(&root.join(KFD_NODES), "properties");
    let mut nodes: Vec<Node> = all.into_iter().filter_map(node).collect();
    nodes.sort_by_key(|node| node.name.parse::<u32>().ok());
    let xnack = xnack(environment, root, &nodes);

    let uuid = |node: &Node| format!("GPU-{:016x}", node.number("unique_id").unwrap_or(0));
    nodes = visible(environment.devices("ROCR_VISIBLE_DEVICES"), nodes, uuid);
    // HIP takes an empty variable for an unset one.
    let for_hip =
        (environment.text("HIP_VISIBLE_DEVICES")).or(environment.text("CUDA_VISIBLE_DEVICES"));
    let gpus = visible(for_hip, nodes, uuid).into_iter();
    gpus.filter_map(|node| amd_gpu(environment, &node, xnack).transpose())
        .collect()
}

/// The driver has one setting for a process, and grants only what all GPUs can do, hidden ones too.
/// `None` if its parameter cannot be read and no variable asks for one.
fn xnack(environment: Environment, root: &Path, nodes: &[Node]) -> Option<bool> {
    let noretry = fs::read_to_string(root.join(NORETRY)).ok();
    let (noretry, asked) = (
        noretry.as_deref().map(str::trim),
        switch(environment, "HSA_XNACK"),
    );
    if noretry.is_none() && asked.is_none() {
        return None;
    }
    let allows = |node: &Node| match node.version {
        ..90_000 => true,
        100_101.. => false,
        _ => node.retries(noretry) || asked.is_some() && node.has_xnack_per_process(),
    };
    Some(asked != Some(false) && nodes.iter().all(allows))
}

/// The name of each subdirectory, with the text of its `file`.
fn devices(directory: &Path, file: &str) -> Vec<(String, String)> {
    let read = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path().join(file)).ok()?;
        Some((entry.file_name().into_string().ok()?, text))
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut devices: Vec<_> = entries.filter_map(read).collect();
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
fn amd_gpu(
    environment: Environment,
    node: &Node,
    xnack: Option<bool>,
) -> Result<Option<Gpu>, String> {
    let version = overridden_version(environment, &node.name)?.unwrap_or(node.version);
    let capability = node.number("capability");
    let is_first_revision = capability.is_some_and(|bits| bits >> 22 & 0xf == 0);
    let wants_strict = switch(environment, "HSA_DISABLE_GFX12_STRICT") == Some(false);
    let gpu = match capability {
        Some(_) if version == 120_500 && is_first_revision && wants_strict => {
            "gfx1250-strict".parse().ok()
        }
        Some(capability) => Gpu::from_kfd_node(version, capability),
        None => Gpu::from_kfd_version(version),
    };
    Ok(gpu.map(|mut gpu| {
        if let Some(on) = switch(environment, "HSA_ENABLE_SRAMECC") {
            gpu = gpu.with_sramecc(on);
        }
        if let Some(on) = xnack {
            gpu = gpu.with_xnack(on);
        }
        gpu
    }))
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
