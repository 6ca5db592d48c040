//! The one place that does arithmetic on offsets taken from a file.

use crate::{Error, Result};

/// Checks that `size` bytes at `offset` end at or before `end`.
pub(crate) fn check_range(what: &'static str, offset: u64, size: u64, end: u64) -> Result<()> {
    match offset.checked_add(size) {
        Some(stop) if stop <= end => Ok(()),
        _ => Err(Error::Truncated {
            what,
            offset,
            size,
            end,
        }),
    }
}

pub(crate) fn slice<'data>(
    data: &'data [u8],
    what: &'static str,
    offset: u64,
    size: u64,
) -> Result<&'data [u8]> {
    check_range(what, offset, size, data.len() as u64)?;
    Ok(&data[offset as usize..][..size as usize])
}
