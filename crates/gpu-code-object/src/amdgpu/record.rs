//! What either kind of metadata says about one kernel.

use std::ops::Range;

use crate::kernel::{AmdgpuDetail, Kernel};

pub(super) struct Record<'data> {
    pub kernel: Kernel<'data>,
    pub detail: AmdgpuDetail,
    /// The name of the descriptor's symbol.
    pub symbol: &'data [u8],
    /// Where the record lies in the file.
    pub extent: Range<usize>,
}
