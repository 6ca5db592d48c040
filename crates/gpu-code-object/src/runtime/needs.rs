//! The oldest runtime that loads each kind of code and container.

use super::rocm;
use super::table::Entry;
use crate::CodeObject;
use crate::version::{DriverVersion, RocmVersion, Version};

/// The first driver that compiles each PTX ISA. Run for 575, 590 and 595, and otherwise read.
#[rustfmt::skip]
const PTX_DRIVERS: &[((u32, u32), u32)] = &[
    ((7, 0), 450), ((7, 1), 455), ((7, 2), 460), ((7, 3), 465), ((7, 4), 470), ((7, 5), 495),
    ((7, 6), 510), ((7, 7), 515), ((7, 8), 520),
    ((8, 0), 525), ((8, 1), 530), ((8, 2), 535), ((8, 3), 545), ((8, 4), 550), ((8, 5), 555),
    ((8, 6), 565), ((8, 7), 570), ((8, 8), 575),
    ((9, 0), 580), ((9, 1), 590), ((9, 2), 595), ((9, 3), 610), ((9, 4), 615),
];

/// Driver branches are numbered in steps of at least this.
const BRANCH_STEP: u32 = 5;

/// The oldest ROCm and NVIDIA driver that load something.
///
/// `None` means that no limit is known from ROCm 5.7 or driver 450 on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Needs {
    /// The oldest ROCm.
    pub rocm: Option<RocmVersion>,
    /// The oldest NVIDIA driver.
    pub driver: Option<DriverVersion>,
}

impl Needs {
    /// What a fatbin entry needs because it is compressed with zstd. LZ4 needs nothing. Read.
    pub const ZSTD_FATBIN_ENTRY: Needs = Needs::of_driver(550);

    /// What any compressed bundle needs.
    pub fn compressed_bundle() -> Needs {
        Needs::of_rocm(rocm::first_version(&rocm::COMPRESSED))
    }

    /// This ROCm and this driver.
    pub const fn new(rocm: Option<RocmVersion>, driver: Option<DriverVersion>) -> Needs {
        Needs { rocm, driver }
    }

    pub(super) fn of_rocm(version: RocmVersion) -> Needs {
        Needs::new(
            Some(version).filter(|it| *it > RocmVersion::new(5, 7)),
            None,
        )
    }

    const fn of_driver(major: u32) -> Needs {
        Needs::new(None, Some(DriverVersion::new(major)))
    }

    /// What a cubin or PTX needs as it is stored.
    pub fn of_nvidia(entry: &Entry) -> Needs {
        let stored = entry.is_zstd.then_some(Needs::ZSTD_FATBIN_ENTRY);
        let code = entry.version.map(Needs::from);
        stored.unwrap_or_default().max(code.unwrap_or_default())
    }

    /// What loads both: the later version of each runtime.
    #[must_use]
    pub fn max(self, other: Needs) -> Needs {
        Needs {
            rocm: self.rocm.max(other.rocm),
            driver: self.driver.max(other.driver),
        }
    }
}

impl CodeObject<'_> {
    /// The oldest runtime that loads this, going by its [version](Self::version).
    /// [`Gpu::needs`](crate::Gpu::needs) adds those of its container.
    pub fn needs(&self) -> Needs {
        self.version().map(Needs::from).unwrap_or_default()
    }
}

/// What code of this version needs. PTX needs it only on a GPU that has to compile it.
///
/// For a PTX ISA after 9.4 or a CUDA after 13, the driver is a lower bound.
impl From<Version> for Needs {
    fn from(version: Version) -> Needs {
        match version {
            Version::CodeObject(6..) => Needs::of_rocm(rocm::first_version(&rocm::CODE_OBJECT_V6)),
            Version::CodeObject(_) => Needs::default(),
            // A cubin loads on every driver of its major release, as does that release's first ISA.
            Version::Toolkit(major, _) => ptx_needs((major.saturating_sub(4), 0)),
            Version::PtxIsa(major, minor) => ptx_needs((major, minor)),
        }
    }
}

fn ptx_needs(isa: (u32, u32)) -> Needs {
    match PTX_DRIVERS.iter().rfind(|row| row.0 <= isa) {
        Some(&(known, driver)) if known == isa => Needs::of_driver(driver),
        Some(&(_, driver)) => Needs::of_driver(driver + BRANCH_STEP),
        None => Needs::default(),
    }
}
