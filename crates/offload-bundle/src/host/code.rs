//! Finds the addresses that machine code computes without a relocation.
//!
//! Nothing is disassembled, so bytes that only look like such an instruction are reported too.
//! That mistake keeps a container in place, which costs only space.

use byteorder::{ByteOrder, LE};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Machine {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    /// What an instruction loads from, or takes the address of.
    Address(u64),
    /// A constant that may be an address.
    Number(u64),
    /// The 4 KiB page of an address whose low bits another instruction adds.
    Page(u64),
}

impl Machine {
    /// Reports the targets of `code`, which is loaded at `address`. The large code model counts
    /// from `got`, the address of the global offset table.
    pub fn scan(self, code: &[u8], address: u64, got: u64, found: impl FnMut(Target)) {
        match self {
            Machine::X86_64 => scan_x86_64(code, address, got, found),
            Machine::Aarch64 => scan_aarch64(code, address, found),
        }
    }
}

fn scan_x86_64(code: &[u8], address: u64, got: u64, mut found: impl FnMut(Target)) {
    const LEA: u8 = 0x8d;
    const MOV: u8 = 0x8b;
    for at in memchr::memchr2_iter(LEA, MOV, code) {
        // This form of the operand byte means: relative to the next instruction.
        if let Some([operand, displacement @ ..]) = code.get(at + 1..at + 6)
            && operand & 0xc7 == 0x05
        {
            let next = address.wrapping_add(at as u64 + 6);
            let displacement = LE::read_i32(displacement).into();
            found(Target::Address(next.wrapping_add_signed(displacement)));
        }
    }
    for at in memchr::memchr2_iter(0x48, 0x49, code) {
        // movabs
        if let Some([0xb8..=0xbf, value @ ..]) = code.get(at + 1..at + 10) {
            found(Target::Number(got.wrapping_add(LE::read_u64(value))));
        }
    }
}

fn scan_aarch64(code: &[u8], address: u64, mut found: impl FnMut(Target)) {
    // The page that `adrp` last put into each register.
    let mut pages = [None; 32];
    for (index, word) in code.as_chunks().0.iter().enumerate() {
        let word = u32::from_le_bytes(*word);
        let here = address.wrapping_add(4 * index as u64);
        let distance = i64::from((word << 8) as i32 >> 13 << 2 | (word >> 29 & 3) as i32);
        if word & 0x9f00_0000 == 0x1000_0000 {
            // adr
            found(Target::Address(here.wrapping_add_signed(distance)));
        } else if word & 0x9f00_0000 == 0x9000_0000 {
            // adrp
            let page = (here & !0xfff).wrapping_add_signed(distance << 12);
            pages[word as usize & 31] = Some(page);
            found(Target::Page(page));
        } else if word & 0xffc0_0000 == 0x9100_0000
            && let Some(page) = pages[word as usize >> 5 & 31]
        {
            // add
            found(Target::Address(page | u64::from(word >> 10 & 0xfff)));
        }
    }
}

/// Reports the numbers in the code or data of a program that is loaded at a fixed address.
/// An instruction can hold an address in four bytes, and a pointer has eight. Pointers count only
/// on multiples of 4, because any small number that is read one byte early looks like an address.
pub(super) fn scan_numbers(bytes: &[u8], is_code: bool, mut found: impl FnMut(Target)) {
    for window in bytes.windows(8).step_by(if is_code { 1 } else { 4 }) {
        found(Target::Number(LE::read_u64(window)));
    }
    for window in bytes.windows(4).filter(|_| is_code) {
        found(Target::Number(LE::read_u32(window).into()));
    }
}
