//! Which CUDA releases can build for a GPU, so that advice to rebuild can be followed.

use super::device::Gpu;
use crate::target::Kind;
use crate::version::CudaVersion;

/// Whether a CUDA toolkit can build machine code for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolkitSupport {
    /// It can.
    Yes,
    /// It is too old. This is the first release that can.
    From(CudaVersion),
    /// It is too new. This is the last release that can.
    Until(CudaVersion),
    /// The GPU is AMD's, or newer than this crate.
    Unknown,
}

/// The first release that builds for an SM, and the last if it has been dropped.
fn releases(sm: u32) -> Option<(CudaVersion, Option<CudaVersion>)> {
    let cuda = CudaVersion::new;
    let first = match sm {
        20 | 21 | 30 | 35 => cuda(5, 0),
        32 | 50 => cuda(6, 0),
        37 | 52 => cuda(6, 5),
        53 => cuda(7, 0),
        60..=62 => cuda(8, 0),
        70 => cuda(9, 0),
        72 => cuda(9, 1),
        75 => cuda(10, 0),
        80 => cuda(11, 0),
        86 => cuda(11, 1),
        87 => cuda(11, 4),
        89 | 90 => cuda(11, 8),
        100 | 101 | 120 => cuda(12, 8),
        103 | 121 => cuda(12, 9),
        88 | 110 => cuda(13, 0),
        107 => cuda(13, 4),
        _ => return None,
    };
    let last = match sm {
        20 | 21 => Some(cuda(8, 0)),
        30 | 32 => Some(cuda(10, 2)),
        35 | 37 => Some(cuda(11, 8)),
        50..=72 | 101 => Some(cuda(12, 9)),
        _ => None,
    };
    Some((first, last))
}

impl Gpu {
    /// Whether `toolkit` accepts this GPU's [`compiler_flag`](Self::compiler_flag).
    pub fn toolkit_support(&self, toolkit: CudaVersion) -> ToolkitSupport {
        let Kind::Nvidia { sm, .. } = self.target().kind else {
            return ToolkitSupport::Unknown;
        };
        match releases(sm) {
            Some((first, _)) if toolkit < first => ToolkitSupport::From(first),
            Some((_, Some(last))) if toolkit > last => ToolkitSupport::Until(last),
            Some(_) => ToolkitSupport::Yes,
            None => ToolkitSupport::Unknown,
        }
    }

    /// How to get code for this GPU into a file, as a clause. `built_with` is the
    /// file's [toolkit](crate::CodeObject::toolkit), if known.
    ///
    /// ```
    /// use gpu_code_object::{CudaVersion, Gpu};
    ///
    /// let gpu: Gpu = "RTX 5090".parse()?;
    /// assert_eq!(
    ///     gpu.rebuild_advice(Some(CudaVersion::new(11, 8))),
    ///     "get a build for CUDA 12.8 or later; CUDA 11.8 cannot build for sm_120"
    /// );
    /// assert_eq!(
    ///     gpu.rebuild_advice(Some(CudaVersion::new(12, 9))),
    ///     "rebuild with -gencode arch=compute_120,code=sm_120"
    /// );
    /// # Ok::<(), gpu_code_object::ParseGpuError>(())
    /// ```
    pub fn rebuild_advice(&self, built_with: Option<CudaVersion>) -> String {
        let needs_other_toolkit = |toolkit| {
            let (release, direction) = match self.toolkit_support(toolkit) {
                ToolkitSupport::From(first) => (first, "later"),
                ToolkitSupport::Until(last) => (last, "earlier"),
                ToolkitSupport::Yes | ToolkitSupport::Unknown => return None,
            };
            Some(format!(
                "get a build for CUDA {release} or {direction}; CUDA {toolkit} cannot build for {self}"
            ))
        };
        built_with
            .and_then(needs_other_toolkit)
            .unwrap_or_else(|| format!("rebuild with {}", self.compiler_flag()))
    }
}
