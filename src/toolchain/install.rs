//! Recognising a ROCm or CUDA install, and reading its version.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::layouts::{self, Layouts};
use super::machine::Machine;
use super::search::{self, version_in};
use super::tool::Tool;

/// Names the bitcode directory itself. Both clang and XLA read it.
pub const DEVICE_LIB_VARIABLE: &str = "HIP_DEVICE_LIB_PATH";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    pub const ALL: [Vendor; 2] = [Vendor::Amd, Vendor::Nvidia];

    pub(super) fn layouts(self) -> &'static Layouts {
        match self {
            Vendor::Amd => &layouts::ROCM,
            Vendor::Nvidia => &layouts::CUDA,
        }
    }
}

/// The name of the vendor's toolchain.
impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Vendor::Amd => "ROCm",
            Vendor::Nvidia => "CUDA",
        })
    }
}

#[derive(Serialize)]
pub struct Install {
    pub vendor: Vendor,
    #[serde(serialize_with = "super::lossy")]
    pub root: PathBuf,
    /// Holds ROCm's device libraries, or CUDA's libdevice.
    #[serde(serialize_with = "lossy_option")]
    pub bitcode_dir: Option<PathBuf>,
    pub version: Option<String>,
    pub tools: Vec<Tool>,
}

impl Install {
    fn examine(
        machine: &Machine,
        vendor: Vendor,
        root: PathBuf,
        bitcode_dir: Option<PathBuf>,
    ) -> Install {
        let layouts = vendor.layouts();
        let tools: Vec<Tool> = (layouts.tools.iter())
            .filter_map(|name| Some(Tool::probe(machine, name, layouts.program(&root, name)?)))
            .collect();
        let version = match vendor {
            Vendor::Amd => rocm_version(&root),
            Vendor::Nvidia => cuda_version(&root, &tools),
        };
        let version = version.or_else(|| version_in_name(&search::resolve(&root)));
        Install {
            vendor,
            root,
            bitcode_dir,
            version,
            tools,
        }
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// The install to recommend: the first that has bitcode, or failing that the first.
pub fn preferred(installs: &[Install], vendor: Vendor) -> Option<&Install> {
    (installs.iter().filter(|install| install.vendor == vendor))
        .min_by_key(|install| install.bitcode_dir.is_none())
}

pub fn find(machine: &Machine) -> Vec<Install> {
    let site_packages = layouts::site_packages(machine);
    let mut installs = Vec::new();
    for vendor in Vendor::ALL {
        let layouts = vendor.layouts();
        let mut found = recognise(layouts, layouts.roots(machine, &site_packages));
        if vendor == Vendor::Amd {
            put_chosen_bitcode_first(machine, &mut found);
        }
        let examine = |(root, bitcode_dir)| Install::examine(machine, vendor, root, bitcode_dir);
        installs.extend(found.into_iter().map(examine));
    }
    installs
}

/// A root and its bitcode directory.
type Found = (PathBuf, Option<PathBuf>);

fn recognise(layouts: &Layouts, roots: Vec<PathBuf>) -> Vec<Found> {
    let mut found: Vec<Found> = (roots.into_iter())
        .map(|root| std::path::absolute(&root).unwrap_or(root))
        .map(|root| (root.clone(), layouts.bitcode_dir(&root)))
        .collect();
    let complete: Vec<PathBuf> = (found.iter())
        .filter_map(|(root, bitcode_dir)| bitcode_dir.as_ref().map(|_| search::resolve(root)))
        .collect();
    found.retain(|(root, bitcode_dir)| {
        // Neither `/opt/rocm/hip` nor the `/usr` around `/usr/lib/cuda` is an install of its own.
        let real = search::resolve(root);
        let nested = complete
            .iter()
            .any(|other| real.starts_with(other) || other.starts_with(&real));
        bitcode_dir.is_some() || (layouts.is_marked(root) && !nested)
    });
    found
}

/// Bitcode that the user points at overrides every root, and may lie outside all of them.
fn put_chosen_bitcode_first(machine: &Machine, found: &mut Vec<Found>) {
    let chosen = [DEVICE_LIB_VARIABLE, "DEVICE_LIB_PATH"]
        .into_iter()
        .filter_map(|name| machine.variable(name))
        .find(|dir| layouts::ROCM.is_bitcode_dir(dir));
    let Some(chosen) = chosen.as_deref().map(search::resolve) else {
        return;
    };
    let is_owner = |(_, dir): &Found| {
        dir.as_deref()
            .is_some_and(|dir| search::resolve(dir) == chosen)
    };
    match found.iter().position(is_owner) {
        Some(owner) => found[..=owner].rotate_right(1),
        None => found.insert(0, (chosen.clone(), Some(chosen))),
    }
}

fn rocm_version(root: &Path) -> Option<String> {
    let read = |file| fs::read_to_string(root.join(file)).ok();
    (read(".info/version").and_then(|text| version_in(&text)))
        .or_else(|| package_version(root, "conda-meta/rocm-device-libs-*"))
        .or_else(|| {
            let package = root.file_name()?.to_str()?.strip_prefix('_')?;
            package_version(root.parent()?, &format!("{package}-*.dist-info"))
        })
        .or_else(|| hip_release(&read("share/hip/version").or_else(|| read("bin/.hipVersion"))?))
}

/// HIP shares ROCm's major and minor numbers. Its third is a build number.
fn hip_release(text: &str) -> Option<String> {
    let field = |key| text.lines().find_map(|line| line.strip_prefix(key));
    Some(format!(
        "{}.{}",
        field("HIP_VERSION_MAJOR=")?,
        field("HIP_VERSION_MINOR=")?
    ))
}

fn cuda_version(root: &Path, tools: &[Tool]) -> Option<String> {
    (tools.iter().find_map(|tool| tool.version.clone()))
        .or_else(|| {
            let manifest: serde_json::Value =
                serde_json::from_slice(&fs::read(root.join("version.json")).ok()?).ok()?;
            Some(manifest["cuda"]["version"].as_str()?.to_owned())
        })
        .or_else(|| package_version(root, "conda-meta/cuda-nvvm-tools-*"))
}

/// The version in the name of a package manager's record.
fn package_version(dir: &Path, pattern: &str) -> Option<String> {
    version_in_name(search::glob(dir, pattern).first()?)
}

fn version_in_name(path: &Path) -> Option<String> {
    version_in(path.file_name()?.to_str()?)
}

fn lossy_option<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(to)
}
