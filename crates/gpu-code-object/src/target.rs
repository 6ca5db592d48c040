//! The name of what code was compiled for.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::processor;

/// A maker of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Vendor {
    /// AMD.
    Amd,
    /// NVIDIA.
    Nvidia,
}

/// Prints `AMD` or `NVIDIA`.
impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Vendor::Amd => "AMD",
            Vendor::Nvidia => "NVIDIA",
        })
    }
}

/// What code was compiled for: `gfx908:xnack-`, `gfx9-generic`, `amdgcnspirv`,
/// `sm_90a` or `compute_90`.
///
/// Parsing ignores letter case and the order of features, and accepts processors
/// that this crate has not heard of. Targets sort by vendor and then by
/// generation, so `gfx90a` comes before `gfx1030` and `sm_90` before `sm_100`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    processor: Cow<'static, str>,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Amdgpu(Features),
    Spirv,
    Nvidia {
        sm: u32,
        suffix: Suffix,
        is_virtual: bool,
    },
}

/// AMD's target features; `None` means "any", or that the processor lacks it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Features {
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl Features {
    /// Parses what follows the processor: `:sramecc+:xnack-`, or nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let mut features = Features::default();
        for feature in text.split(':').skip(1) {
            let (slot, on) = match feature.trim() {
                "sramecc+" => (&mut features.sramecc, true),
                "sramecc-" => (&mut features.sramecc, false),
                "xnack+" => (&mut features.xnack, true),
                "xnack-" => (&mut features.xnack, false),
                _ => return None,
            };
            if slot.replace(on).is_some() {
                return None;
            }
        }
        Some(features)
    }

    pub fn named(self) -> [(&'static str, Option<bool>); 2] {
        [("sramecc", self.sramecc), ("xnack", self.xnack)]
    }
}

/// How far NVIDIA code reaches beyond its SM, from furthest to least far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Suffix {
    None,
    Family,
    Exact,
}

const SPIRV: &str = "amdgcnspirv";
const UNNAMED: &str = "gfx-unknown-";

impl Target {
    pub(crate) fn amdgpu(processor: impl Into<Cow<'static, str>>, features: Features) -> Self {
        Target {
            processor: processor.into(),
            kind: Kind::Amdgpu(features),
        }
    }

    pub(crate) fn unnamed_amdgpu(machine: u8, features: Features) -> Self {
        Target::amdgpu(format!("{UNNAMED}{machine:#04x}"), features)
    }

    pub(crate) fn nvidia(sm: u32, suffix: Suffix) -> Self {
        Target {
            processor: format!("sm_{sm}").into(),
            kind: Kind::Nvidia {
                sm,
                suffix,
                is_virtual: false,
            },
        }
    }

    /// Whose GPUs this is for.
    pub fn vendor(&self) -> Vendor {
        match self.kind {
            Kind::Amdgpu(_) | Kind::Spirv => Vendor::Amd,
            Kind::Nvidia { .. } => Vendor::Nvidia,
        }
    }

    /// The target without features or suffix: `gfx908` for `gfx908:xnack-`, and
    /// `sm_90` for both `sm_90a` and `compute_90`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Whether this is `amdgcnspirv`, which stands for any AMD GPU.
    pub fn is_spirv(&self) -> bool {
        self.kind == Kind::Spirv
    }

    /// Whether it ends in `a` or `f`, and so uses what only some of NVIDIA's GPUs have.
    pub fn has_suffix(&self) -> bool {
        matches!(self.kind, Kind::Nvidia { suffix, .. } if suffix != Suffix::None)
    }

    /// The name that nvcc gives to PTX for this target: `compute_90a` for
    /// `sm_90a`. AMD targets come back unchanged.
    pub fn to_virtual(&self) -> Target {
        let mut target = self.clone();
        if let Kind::Nvidia { is_virtual, .. } = &mut target.kind {
            *is_virtual = true;
        }
        target
    }

    /// The features that decide where code runs.
    pub(crate) fn features(&self) -> Features {
        match self.kind {
            Kind::Amdgpu(features) if processor::ignores_xnack(&self.processor) => Features {
                xnack: None,
                ..features
            },
            Kind::Amdgpu(features) => features,
            Kind::Spirv | Kind::Nvidia { .. } => Features::default(),
        }
    }

    /// See [`CodeObject::contradicts`](crate::CodeObject::contradicts).
    pub(crate) fn allows_label(
        &self,
        label: &Target,
        can_say_any: bool,
        records_family: bool,
    ) -> bool {
        match (self.kind, label.kind) {
            (Kind::Amdgpu(_), Kind::Amdgpu(_)) if self.processor.starts_with(UNNAMED) => {
                processor::by_name(&label.processor).is_none()
            }
            _ if self.processor != label.processor => false,
            (Kind::Nvidia { suffix: own, .. }, Kind::Nvidia { suffix, .. }) => {
                own == suffix || !(records_family || own.max(suffix) == Suffix::Exact)
            }
            _ => {
                let (own, label) = (self.features(), label.features());
                let allows = |own: Option<bool>, label: Option<bool>| {
                    own.is_none() || own == label || (label.is_none() && !can_say_any)
                };
                allows(own.sramecc, label.sramecc) && allows(own.xnack, label.xnack)
            }
        }
    }

    fn sort_key(&self) -> impl Ord {
        let generation = match self.kind {
            Kind::Amdgpu(_) => processor::major(&self.processor).unwrap_or(u32::MAX),
            Kind::Spirv => u32::MAX,
            Kind::Nvidia { sm, .. } => sm,
        };
        let is_generic = self.processor.ends_with("-generic");
        let name = self.processor();
        (self.vendor(), generation, is_generic, name, self.kind)
    }

    fn parse_lowercase(text: &str) -> Option<Target> {
        if text == SPIRV {
            return Some(Target {
                processor: SPIRV.into(),
                kind: Kind::Spirv,
            });
        }
        if let Some(number) = text.strip_prefix("sm_") {
            return Target::parse_sm(number);
        }
        if let Some(number) = text.strip_prefix("compute_") {
            return Some(Target::parse_sm(number)?.to_virtual());
        }
        let name = text.split(':').next()?;
        let features = Features::parse(text)?;
        if let Some(known) = processor::by_name(name) {
            return Some(Target::amdgpu(known.name, features));
        }
        let version = name.strip_prefix("gfx")?;
        let is_plausible = (version.starts_with(|c: char| c.is_ascii_digit())
            || name.starts_with(UNNAMED))
            && version.ends_with(|c: char| c.is_ascii_alphanumeric())
            && version
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plausible.then(|| Target::amdgpu(name.to_owned(), features))
    }

    fn parse_sm(text: &str) -> Option<Target> {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let suffix = match &text[digits..] {
            "" => Suffix::None,
            "f" => Suffix::Family,
            "a" => Suffix::Exact,
            _ => return None,
        };
        Some(Target::nvidia(text[..digits].parse().ok()?, suffix))
    }
}

impl Ord for Target {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Target {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.processor.clone();
        match self.kind {
            Kind::Amdgpu(features) => {
                for (name, setting) in features.named() {
                    if let Some(on) = setting {
                        text.to_mut().push_str(&format!(":{name}{}", sign(on)));
                    }
                }
            }
            Kind::Spirv => {}
            Kind::Nvidia {
                suffix, is_virtual, ..
            } => {
                if is_virtual {
                    text = text.replace("sm", "compute").into();
                }
                match suffix {
                    Suffix::None => {}
                    Suffix::Family => text.to_mut().push('f'),
                    Suffix::Exact => text.to_mut().push('a'),
                }
            }
        }
        f.pad(&text)
    }
}

pub(crate) fn sign(on: bool) -> char {
    if on { '+' } else { '-' }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

impl FromStr for Target {
    type Err = ParseTargetError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Target::parse_lowercase(&text.trim().to_ascii_lowercase())
            .ok_or_else(|| ParseTargetError(text.to_owned()))
    }
}

/// Text that does not have the form of a [`Target`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a GPU target such as gfx908, gfx908:xnack- or sm_90a")]
pub struct ParseTargetError(String);
