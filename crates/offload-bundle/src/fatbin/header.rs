//! The fields of a fatbin's header and of its entries' headers.

use byteorder::{ByteOrder, LE};

/// The magic number, version 1 and the header's length.
pub(crate) const SIGNATURE: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
pub(super) const FATBIN_HEADER_LEN: u64 = 16;

/// The length of an entry's header without the strings that may follow it.
pub(super) const FIXED_LEN: u64 = 64;
pub(super) const VERSION: usize = 0x02;
/// In a group's member, its offset in the group.
pub(super) const HEADER_SIZE: usize = 0x04;
pub(super) const STORED_SIZE: usize = 0x08;
pub(super) const COMPRESSED_SIZE: usize = 0x10;
pub(super) const EXTRAS: usize = 0x14;
pub(super) const CODE_VERSION: usize = 0x18;
pub(super) const SM: usize = 0x1c;
pub(super) const IDENTIFIER: usize = 0x20;
pub(super) const FLAGS: usize = 0x28;
pub(super) const PLAIN_SIZE: usize = 0x38;

pub(super) const ENTRY_VERSION: u16 = 0x0101;

/// Entries from before CUDA 5, whose header may end after the flags.
pub(super) const OLD_ENTRY_VERSION: u16 = 0x0100;
pub(super) const OLD_FIXED_LEN: u64 = 48;

pub(super) const PTX: u16 = 1;
pub(super) const CUBIN: u16 = 2;
pub(super) const LTO_IR: u16 = 8;
pub(super) const GROUP: u16 = 0x100;

pub(super) const IS_64_BIT: u64 = 0x1;
pub(super) const LINUX_HOST: u64 = 0x10;
/// Linux, macOS and Windows.
pub(super) const ANY_HOST: u64 = 0x70;
pub(super) const ZLIB: u64 = 0x1000;
pub(super) const LZ4: u64 = 0x2000;
pub(super) const ZSTD: u64 = 0x8000;
pub(super) const SCRAMBLED: u64 = 0x1_0000;
pub(super) const ARCH_SPECIFIC: u64 = 0x10_0000;
pub(super) const FAMILY_SPECIFIC: u64 = 0x20_0000;
/// NVIDIA's tools set it on every cubin for sm_100 and later.
pub(super) const SECOND_FORM: u64 = 0x100_0000;

pub(super) fn u32_at(header: &[u8], at: usize) -> u64 {
    LE::read_u32(&header[at..]).into()
}

pub(super) fn flags(header: &[u8]) -> u64 {
    LE::read_u64(&header[FLAGS..])
}
