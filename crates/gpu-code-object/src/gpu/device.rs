//! A GPU with its features and the version of its runtime.

use std::fmt;
use std::str::FromStr;

use super::products;
use crate::processor;
use crate::target::{Features, Kind, Suffix, Target, Vendor};
use crate::version::{DriverVersion, RocmVersion};

/// In a KFD node's `capability`.
const KFD_SRAM_ECC: u64 = 0x0400_0000;

const KNOWN_SMS: &[u32] = &[
    20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101,
    103, 107, 110, 120, 121,
];
/// The rules for NVIDIA go by number, so they also serve generations yet to come.
const FUTURE_SMS: std::ops::Range<u32> = 130..200;

/// A GPU as its runtime sees it: one processor, with every feature on or off.
///
/// It parses from a processor (`gfx908`, `gfx908:sramecc+:xnack-`, `sm_75`), an
/// ISA name (`amdgcn-amd-amdhsa--gfx908`), a compute capability (`7.5`) or
/// a product name (`MI100`, `Radeon VII`,
/// `NVIDIA GeForce RTX 2080 Ti`, `mi250x:xnack+`), in any letter case.
///
/// ```
/// let gpu: gpu_code_object::Gpu = "Instinct MI100".parse()?;
/// assert_eq!(gpu.to_string(), "gfx908:sramecc+:xnack-");
/// assert_eq!(gpu.assumed_features(), ["sramecc+", "xnack-"]);
/// # Ok::<(), gpu_code_object::ParseGpuError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gpu {
    target: Target,
    product: Option<&'static str>,
    /// The features that were not stated.
    assumed: Features,
    rocm: Option<RocmVersion>,
    driver: Option<DriverVersion>,
    is_installed: bool,
}

impl Gpu {
    fn new(target: Target, product: Option<&'static str>, assumed: Features) -> Gpu {
        Gpu {
            target,
            product,
            assumed,
            rocm: None,
            driver: None,
            is_installed: false,
        }
    }

    /// Each known GPU that code with this label is meant for, under each setting of the features
    /// that the label leaves open. The usual setting comes first.
    pub fn named_by(label: &Target) -> Vec<Gpu> {
        if let Kind::Nvidia { sm, .. } = label.kind {
            let target = Target::nvidia(sm, Suffix::None);
            return vec![Gpu::new(target, None, Features::default())];
        }
        let is_member = |known: &&processor::Processor| {
            known.generic == Some(label.processor()) || label.is_spirv() && !known.is_generic()
        };
        let members = processor::ALL.iter().filter(is_member);
        let mut names: Vec<&str> = members.map(|known| known.name).collect();
        if names.is_empty() {
            names.push(label.processor());
        }
        let usual =
            (names.into_iter()).filter_map(|name| Gpu::amd(name, label.features(), None).ok());
        usual
            .flat_map(|gpu| {
                let others = gpu.alternatives();
                let assumed = Features::default();
                [Gpu { assumed, ..gpu }].into_iter().chain(others)
            })
            .collect()
    }

    /// As [`from_kfd_version`](Self::from_kfd_version), with sramecc as the
    /// node's `capability` property reports it.
    pub fn from_kfd_node(version: u32, capability: u64) -> Option<Gpu> {
        Some(Gpu::from_kfd_version(version)?.with_sramecc(capability & KFD_SRAM_ECC != 0))
    }

    /// The GPU that Linux's KFD driver describes with this `gfx_target_version`,
    /// such as 90010 for gfx90a. `None` for 0, which is a CPU.
    pub fn from_kfd_version(version: u32) -> Option<Gpu> {
        let (major, minor, stepping) = (version / 10_000, version / 100 % 100, version % 100);
        if major == 0 || minor > 0xf || stepping > 0xf {
            return None;
        }
        let name = format!("gfx{major}{minor:x}{stepping:x}");
        Gpu::amd(&name, Features::default(), None).ok()
    }

    /// Fills in the usual settings. Fails with a stated feature that it lacks.
    fn amd(
        name: &str,
        stated: Features,
        product: Option<&'static str>,
    ) -> Result<Gpu, &'static str> {
        let known = processor::by_name(name);
        let has_sramecc = known.is_some_and(|known| known.has_sramecc());
        let has_xnack = known.is_some_and(|known| known.has_xnack());
        if stated.sramecc.is_some() && !has_sramecc {
            return Err("sramecc");
        }
        if stated.xnack.is_some() && !has_xnack && !processor::ignores_xnack(name) {
            return Err("xnack");
        }
        // The one consumer card among the processors that have ECC runs without it.
        let usual_sramecc = product != Some("Radeon VII");
        let assumed = Features {
            sramecc: (has_sramecc && stated.sramecc.is_none()).then_some(usual_sramecc),
            xnack: (has_xnack && stated.xnack.is_none()).then_some(false),
        };
        let features = Features {
            sramecc: stated.sramecc.or(assumed.sramecc),
            xnack: stated.xnack.or(assumed.xnack),
        };
        let target = Target::amdgpu(name.to_owned(), features);
        Ok(Gpu::new(target, product, assumed))
    }

    /// This GPU with sramecc on or off. A processor without it is unchanged.
    #[must_use]
    pub fn with_sramecc(mut self, on: bool) -> Gpu {
        if let Kind::Amdgpu(features) = &mut self.target.kind {
            features.sramecc = features.sramecc.and(Some(on));
            self.assumed.sramecc = None;
        }
        self
    }

    /// This GPU with xnack on or off. A processor without it is unchanged.
    #[must_use]
    pub fn with_xnack(mut self, on: bool) -> Gpu {
        if let Kind::Amdgpu(features) = &mut self.target.kind {
            features.xnack = features.xnack.and(Some(on));
            self.assumed.xnack = None;
        }
        self
    }

    /// This GPU under one ROCm release, or with `None` the newest. Code that the
    /// release cannot load does not count. It has no effect on an NVIDIA GPU.
    #[must_use]
    pub fn with_rocm(self, rocm: Option<RocmVersion>) -> Gpu {
        Gpu { rocm, ..self }
    }

    /// As [`with_rocm`](Self::with_rocm), for NVIDIA's driver.
    #[must_use]
    pub fn with_driver(self, driver: Option<DriverVersion>) -> Gpu {
        Gpu { driver, ..self }
    }

    /// This GPU as one of this machine's, which HIP goes through in order.
    #[must_use]
    pub fn installed(self) -> Gpu {
        Gpu {
            is_installed: true,
            ..self
        }
    }

    /// Whether it was marked as [`installed`](Self::installed).
    pub fn is_installed(&self) -> bool {
        self.is_installed
    }

    /// What [`with_rocm`](Self::with_rocm) was given.
    pub fn rocm(&self) -> Option<RocmVersion> {
        self.rocm
    }

    /// What [`with_driver`](Self::with_driver) was given.
    pub fn driver(&self) -> Option<DriverVersion> {
        self.driver
    }

    /// The processor with all of its settings: `gfx908:sramecc+:xnack-`, `sm_75`.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Who makes it.
    pub fn vendor(&self) -> Vendor {
        self.target.vendor()
    }

    /// The product's usual name, if it was parsed from one.
    pub fn product(&self) -> Option<&'static str> {
        self.product
    }

    /// The features that were left out and took their usual setting, such as
    /// `xnack-`.
    pub fn assumed_features(&self) -> Vec<&'static str> {
        let sramecc = self
            .assumed
            .sramecc
            .map(|on| if on { "sramecc+" } else { "sramecc-" });
        let xnack = self
            .assumed
            .xnack
            .map(|on| if on { "xnack+" } else { "xnack-" });
        sramecc.into_iter().chain(xnack).collect()
    }

    /// This GPU under every other setting of its assumed features, those that
    /// differ in one feature first.
    pub fn alternatives(&self) -> Vec<Gpu> {
        let Kind::Amdgpu(features) = self.target.kind else {
            return Vec::new();
        };
        let flipped = |assumed: Option<bool>| assumed.map(|on| Some(!on));
        let (sramecc, xnack) = (flipped(self.assumed.sramecc), flipped(self.assumed.xnack));
        let settings = [
            Some(features.sramecc).zip(xnack),
            sramecc.zip(Some(features.xnack)),
            sramecc.zip(xnack),
        ];
        let alternatives = settings.into_iter().flatten().map(|(sramecc, xnack)| Gpu {
            target: Target::amdgpu(
                self.target.processor().to_owned(),
                Features { sramecc, xnack },
            ),
            assumed: Features::default(),
            ..*self
        });
        alternatives.collect()
    }

    /// The option that makes hipcc or nvcc produce machine code for this GPU.
    pub fn compiler_flag(&self) -> String {
        match self.target.kind {
            Kind::Nvidia { sm, .. } => format!("-gencode arch=compute_{sm},code=sm_{sm}"),
            _ => format!("--offload-arch={}", self.target.processor()),
        }
    }
}

/// The processor in an ISA name, whose triple may be `amdgpu9.06-amd-amdhsa-unknown`.
pub(super) fn without_triple(name: &str) -> &str {
    match name.find("-gfx") {
        Some(end) if name[..end].contains("-amd-amdhsa") => &name[end + 1..],
        _ => name,
    }
}

/// The SM in `sm_90a`, `compute_90`, `sm90`, `90` or `9.0`.
fn parse_sm(name: &str) -> Option<u32> {
    let number = name.trim_start_matches("sm").trim_start_matches("compute");
    let number = number.trim_start_matches(['_', ' ', '-']);
    let number = number.strip_suffix(['a', 'f']).unwrap_or(number);
    let sm = match number.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse(),
        _ => number.parse(),
    };
    sm.ok()
        .filter(|sm| KNOWN_SMS.contains(sm) || FUTURE_SMS.contains(sm))
}

/// Each AMD processor that this crate knows, without the generic ones.
pub fn amd_processors() -> impl Iterator<Item = &'static str> {
    let processors = processor::ALL.iter().filter(|known| !known.is_generic());
    processors.map(|known| known.name)
}

fn nearest_names(name: &str) -> Vec<String> {
    let sms = KNOWN_SMS.iter().map(|sm| format!("sm_{sm}"));
    if name.starts_with(|c: char| c.is_ascii_digit()) && name.contains('.') {
        return products::nearest(&format!("sm{name}"), sms);
    }
    // Only a brand or a series: `Jetson`, `RX`.
    let in_series = |product: &&str| {
        product
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(name))
    };
    let series = products::all()
        .map(|(product, _)| product)
        .filter(in_series);
    let series: Vec<_> = series.take(8).map(String::from).collect();
    if !series.is_empty() {
        return series;
    }
    let others = products::all()
        .map(|(product, _)| product)
        .chain(amd_processors());
    products::nearest(name, others.map(String::from).chain(sms))
}

impl FromStr for Gpu {
    type Err = ParseGpuError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lowercase = text.to_ascii_lowercase();
        let name = lowercase.split(':').next().unwrap_or_default().trim();
        let name = without_triple(name);
        let stated = Features::parse(&lowercase).ok_or_else(|| ParseGpuError::BadFeatures {
            text: text.to_owned(),
        })?;
        let (product, processor) = match products::find(name) {
            Some((product, processor)) => (Some(product), processor),
            None => (None, name),
        };
        let lacks = |feature| ParseGpuError::NoSuchFeature {
            processor: processor.to_owned(),
            feature,
        };
        if let Some(sm) = parse_sm(processor) {
            if let Some((feature, _)) = stated.named().iter().find(|(_, on)| on.is_some()) {
                return Err(lacks(feature));
            }
            let target = Target::nvidia(sm, Suffix::None);
            return Ok(Gpu::new(target, product, Features::default()));
        }
        if amd_processors().any(|known| known == processor) {
            return Gpu::amd(processor, stated, product).map_err(lacks);
        }
        // A generic processor is no GPU, but its members are.
        let members = processor::ALL
            .iter()
            .filter(|known| known.generic == Some(name));
        let members: Vec<_> = members.map(|known| known.name.to_owned()).collect();
        Err(ParseGpuError::Unknown {
            name: text.trim().to_owned(),
            nearest: if members.is_empty() {
                nearest_names(name)
            } else {
                members
            },
        })
    }
}

/// Prints the [target](Gpu::target).
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

/// Text that does not name a [`Gpu`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseGpuError {
    /// No processor or product has this name.
    #[error("unknown GPU {name:?}; nearest known: {}", .nearest.join(", "))]
    #[non_exhaustive]
    Unknown {
        /// The name as it was given.
        name: String,
        /// The known names that are most like it.
        nearest: Vec<String>,
    },

    /// A list has no GPU in it.
    #[error("no GPU is named; give one such as gfx908, sm_80 or H100")]
    Empty,

    /// What follows the name is not a list of features.
    #[error(
        "bad features in {text:?}: give each of sramecc and xnack at most once, as in gfx908:sramecc+:xnack-"
    )]
    #[non_exhaustive]
    BadFeatures {
        /// The text as it was given.
        text: String,
    },

    /// A feature was stated that the processor does not have.
    #[error("{processor} has no {feature} setting")]
    #[non_exhaustive]
    NoSuchFeature {
        /// The processor.
        processor: String,
        /// The feature.
        feature: &'static str,
    },
}
