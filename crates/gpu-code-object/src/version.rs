//! Versions of code objects, toolkits and runtimes.

use std::fmt;
use std::str::FromStr;

/// The version that a code object records about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Version {
    /// The AMDGPU code object version: 2 to 6 so far.
    CodeObject(u32),
    /// The major and minor version of the CUDA toolkit that wrote a cubin.
    Toolkit(u32, u32),
    /// The major and minor version of the PTX instruction set.
    PtxIsa(u32, u32),
}

impl Version {
    /// The CUDA release that wrote a cubin, or that introduced a PTX ISA. nvcc
    /// always writes its own ISA; other compilers may write an older one.
    pub fn toolkit(self) -> Option<CudaVersion> {
        let (major, minor) = match self {
            Version::Toolkit(major, minor) => (major, minor),
            Version::PtxIsa(4, minor @ 0..=3) => (6 + minor / 2, minor % 2 * 5),
            Version::PtxIsa(5, _) => (8, 0),
            Version::PtxIsa(6, minor @ 0..=5) => (9 + minor / 3, minor % 3),
            // CUDA 12.6 had no ISA of its own.
            Version::PtxIsa(8, minor @ 6..=8) => (12, minor + 1),
            Version::PtxIsa(major @ 7.., minor) => (major.saturating_add(4), minor),
            Version::PtxIsa(..) | Version::CodeObject(_) => return None,
        };
        Some(CudaVersion::new(major, minor))
    }
}

/// Prints `code object V5`, `CUDA 12.9` or `PTX ISA 8.8`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Version::CodeObject(version) => write!(f, "code object V{version}"),
            Version::Toolkit(major, minor) => write!(f, "CUDA {major}.{minor}"),
            Version::PtxIsa(major, minor) => write!(f, "PTX ISA {major}.{minor}"),
        }
    }
}

/// A release of the CUDA toolkit. Prints as `12.9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CudaVersion {
    major: u32,
    minor: u32,
}

impl CudaVersion {
    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        CudaVersion { major, minor }
    }

    /// The 12 of 12.9.
    pub const fn major(self) -> u32 {
        self.major
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

/// A release of ROCm. Parses from `6`, `6.2` or `6.2.1`, and prints as `6.2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RocmVersion {
    major: u32,
    minor: u32,
}

impl RocmVersion {
    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        RocmVersion { major, minor }
    }

    /// The 6 of 6.2.
    pub const fn major(self) -> u32 {
        self.major
    }
}

impl fmt::Display for RocmVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

impl FromStr for RocmVersion {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // ROCm's `.info/version` file adds a build number: `6.2.1-112`.
        let release = text.trim().split('-').next().unwrap_or_default();
        match major_and_minor(release) {
            Some((major @ 1..100, minor)) => Ok(RocmVersion { major, minor }),
            _ => Err(ParseVersionError {
                text: text.to_owned(),
                expected: "a ROCm version such as 6.2",
            }),
        }
    }
}

/// A branch of NVIDIA's driver. Parses from `550`, `550.54.14` or `R550`, and prints as `550`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DriverVersion(u32);

impl DriverVersion {
    /// The branch with this number.
    pub const fn new(major: u32) -> Self {
        DriverVersion(major)
    }

    /// The branch's number.
    pub const fn major(self) -> u32 {
        self.0
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for DriverVersion {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim();
        // A number below 100 is the CUDA version that nvidia-smi prints beside the driver's.
        match major_and_minor(number.strip_prefix(['R', 'r']).unwrap_or(number)) {
            Some((major @ 100.., _)) => Ok(DriverVersion(major)),
            _ => Err(ParseVersionError {
                text: text.to_owned(),
                expected: "an NVIDIA driver version such as 550 or 550.54.14",
            }),
        }
    }
}

/// The first two of one to three numbers between dots.
fn major_and_minor(text: &str) -> Option<(u32, u32)> {
    let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
    match numbers?[..] {
        [major] => Some((major, 0)),
        [major, minor] | [major, minor, _] => Some((major, minor)),
        _ => None,
    }
}

/// Text that is not a [`RocmVersion`] or a [`DriverVersion`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseVersionError {
    text: String,
    expected: &'static str,
}
