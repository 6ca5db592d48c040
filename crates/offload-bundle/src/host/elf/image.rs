//! A 64-bit little-endian ELF file whose sections, segments and dynamic section agree.
//!
//! Only such a file is shortened, so the writer may use whichever description suits it.

use std::ops::Range;

use byteorder::{ByteOrder, LE};
use object::elf;

use super::{Elf, Header, SHF_ALLOC, SHT_NOBITS, TYPE_AT};
use crate::host::code::Machine;
use crate::host::group::Group;
use crate::host::slot::{Obstacle, is_zeros, overlap};

pub const PT_LOAD: u32 = elf::PT_LOAD.0;
pub const PT_PHDR: u32 = elf::PT_PHDR.0;
pub const PT_DYNAMIC: u32 = elf::PT_DYNAMIC.0;
const SHT_LLVM_OFFLOADING: u32 = 0x6fff_4c0b;
pub const SEGMENT_LEN: u64 = 56;
/// Fields of the file header.
pub const SEGMENTS_AT: u64 = 0x20;
pub const SECTIONS_AT: u64 = 0x28;
pub const SEGMENT_COUNT_AT: u64 = 0x38;
pub const NAMES_INDEX_AT: u64 = 0x3e;
/// The smallest page of the machines that are handled.
pub const PAGE: u64 = 4096;
/// No address space is larger, and sums of such numbers cannot overflow.
const MAX_ADDRESS: u64 = 1 << 56;
/// Linkers write about a dozen.
const MAX_SEGMENTS: u64 = 1000;

pub const UNUSUAL: Obstacle = "the file's ELF headers are unusual or contradict each other";

/// A program header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    pub fn parse(bytes: &[u8]) -> Self {
        let word = |at| LE::read_u64(&bytes[at..]);
        Segment {
            kind: LE::read_u32(bytes),
            flags: LE::read_u32(&bytes[4..]),
            offset: word(8),
            address: word(16),
            physical: word(24),
            file_size: word(32),
            memory_size: word(40),
            alignment: word(48),
        }
    }

    pub fn to_bytes(self) -> impl Iterator<Item = u8> {
        let words = [
            u64::from(self.kind) | u64::from(self.flags) << 32,
            self.offset,
            self.address,
            self.physical,
            self.file_size,
            self.memory_size,
            self.alignment,
        ];
        words.into_iter().flat_map(u64::to_le_bytes)
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.file_size
    }

    pub fn end_address(&self) -> u64 {
        self.address + self.memory_size
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.offset.max(range.start) < self.range().end.min(range.end)
    }
}

impl Header {
    pub(super) fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.file_size()
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.flags & SHF_ALLOC != 0
    }
}

pub struct Image<'data> {
    pub elf: Elf<'data>,
    pub machine: Machine,
    pub is_relocatable: bool,
    /// Whether the file is a program that is not PIE, whose pointers have no relocations.
    pub is_fixed: bool,
    pub segments: Vec<Segment>,
    /// Where `segments` are in the file.
    pub segment_table: Range<u64>,
    pub names: Vec<&'data [u8]>,
    /// The indices of the sections that have bytes in the file, in file order.
    pub by_offset: Vec<usize>,
}

impl<'data> Image<'data> {
    pub fn parse(data: &'data [u8]) -> Result<Self, Obstacle> {
        let elf = Elf::parse(data).map_err(|_| UNUSUAL)?;
        if !elf.is_64 || elf.is_big_endian {
            return Err("only 64-bit little-endian ELF files are shortened");
        }
        if elf.headers.is_empty() {
            return Err("the file has no section headers");
        }
        let half = |at: u64| LE::read_u16(&data[at as usize..]);
        let machine = match half(18) {
            number if number == elf::EM_X86_64.0 => Machine::X86_64,
            number if number == elf::EM_AARCH64.0 => Machine::Aarch64,
            _ => return Err("only files for x86-64 and aarch64 are shortened"),
        };
        let count = u64::from(half(SEGMENT_COUNT_AT));
        let start = match count {
            0 => 0,
            _ => LE::read_u64(&data[SEGMENTS_AT as usize..]),
        };
        let table = crate::bytes::slice(data, "", start, count * SEGMENT_LEN);
        let table = table.map_err(|_| UNUSUAL)?;
        let kind = half(TYPE_AT as u64);
        let is_relocatable = kind == elf::ET_REL.0;
        let is_linked = kind == elf::ET_EXEC.0 || kind == elf::ET_DYN.0;
        let has_segments = (1..MAX_SEGMENTS).contains(&count) && half(0x36) == SEGMENT_LEN as u16;
        if !(is_relocatable && count == 0 || is_linked && has_segments) {
            return Err(UNUSUAL);
        }
        let sections = elf.sections().map_err(|_| UNUSUAL)?;
        let mut by_offset: Vec<_> = (0..elf.headers.len()).collect();
        by_offset.retain(|&index| elf.headers[index].file_size() > 0);
        by_offset.sort_by_key(|&index| elf.headers[index].offset);
        let segments = table.chunks_exact(SEGMENT_LEN as usize);
        let image = Image {
            elf,
            machine,
            is_relocatable,
            is_fixed: kind == elf::ET_EXEC.0,
            segments: segments.map(Segment::parse).collect(),
            segment_table: start..start + table.len() as u64,
            names: sections.iter().map(|section| section.name).collect(),
            by_offset,
        };
        let is_sound = image.has_sound_segments() && image.has_sound_sections();
        is_sound.then_some(image).ok_or(UNUSUAL)
    }

    fn has_sound_segments(&self) -> bool {
        let is_in_bounds = |segment: &Segment| {
            let numbers = segment.offset | segment.file_size | segment.alignment;
            (numbers | segment.address | segment.memory_size) < MAX_ADDRESS
                && (segment.file_size == 0 || segment.range().end <= self.elf.data.len() as u64)
        };
        let is_mappable = |load: &Segment| {
            let alignment = load.alignment.max(PAGE);
            load.file_size <= load.memory_size
                && alignment.is_power_of_two()
                && load.offset % alignment == load.address % alignment
        };
        let mut own_entries = self.segments.iter().filter(|s| s.kind == PT_PHDR);
        let dynamic = self.segments.iter().filter(|s| s.kind == PT_DYNAMIC);
        self.segments.iter().all(is_in_bounds)
            && dynamic.count() <= 1
            && own_entries.all(|segment| segment.offset == self.segment_table.start)
            && self.loads().all(is_mappable)
            && (self.loads().zip(self.loads().skip(1))).all(|(a, b)| a.end_address() <= b.address)
    }

    fn has_sound_sections(&self) -> bool {
        let headers = &self.elf.headers;
        let is_mapped = |header: &Header| {
            self.is_relocatable
                || !header.is_loaded()
                || header.file_size() == 0
                || self.offset_of(header.address, header.size) == Some(header.offset)
        };
        let [file_header, section_table] =
            (self.elf.tables()).map(|r| r.start as u64..r.end as u64);
        let tables = [file_header, section_table, self.segment_table.clone()];
        // Each thread has its own copy of `.tbss`, which takes up no addresses here.
        let addresses = (headers.iter())
            .filter(|header| header.is_loaded() && !self.is_relocatable)
            .filter(|header| header.kind != SHT_NOBITS || header.flags & elf::SHF_TLS.0 == 0)
            .map(|header| header.address..header.address + header.size);
        headers[0].kind == super::SHT_NULL
            && (headers.iter()).all(|h| (h.address | h.size | h.offset) < MAX_ADDRESS)
            && headers.iter().all(is_mapped)
            && !(headers[1..].iter()).any(|h| h.kind == super::SHT_NULL && h.is_loaded())
            && !overlap(headers.iter().map(Header::range).chain(tables))
            && !overlap(addresses)
    }

    pub fn headers(&self) -> &[Header] {
        &self.elf.headers
    }

    pub fn bytes(&self, range: Range<u64>) -> &'data [u8] {
        (self.elf.data.get(range.start as usize..range.end as usize)).unwrap_or_default()
    }

    pub fn word(&self, offset: u64) -> u64 {
        LE::read_u64(&self.elf.data[offset as usize..])
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|s| s.kind == PT_LOAD)
    }

    /// The segment that maps `size` bytes at `address`.
    pub fn load_at(&self, address: u64, size: u64) -> Option<&Segment> {
        let end = address.checked_add(size)?;
        (self.loads()).find(|load| load.address <= address && end <= load.end_address())
    }

    /// Where a loader gets `size` bytes at `address` from.
    pub fn offset_of(&self, address: u64, size: u64) -> Option<u64> {
        let load = self.load_at(address, size)?;
        let within = address - load.address;
        (within + size <= load.file_size).then_some(load.offset + within)
    }

    /// The section that holds the byte at `offset`.
    pub fn section_at(&self, offset: u64) -> Option<usize> {
        let headers = self.headers();
        let after = (self.by_offset).partition_point(|&index| headers[index].offset <= offset);
        let index = *self.by_offset[..after].last()?;
        headers[index].range().contains(&offset).then_some(index)
    }

    /// The end of the unused zeros at `offset`.
    pub fn padding_end(&self, offset: u64) -> u64 {
        let end = self.next_used(offset);
        match is_zeros(self.bytes(offset..end)) {
            true => end,
            false => offset,
        }
    }

    /// Whether anything but zeros follows the last section, segment and table.
    pub fn has_appended_data(&self) -> bool {
        let sections = self
            .by_offset
            .iter()
            .map(|&index| self.headers()[index].range().end);
        let segments = self
            .segments
            .iter()
            .filter(|s| s.file_size > 0)
            .map(|s| s.range().end);
        let tables_end = self.segment_table.end.max(self.elf.table.end as u64);
        let end = sections.chain(segments).fold(tables_end, u64::max);
        !is_zeros(self.bytes(end..self.elf.data.len() as u64))
    }

    /// Checks that each container outside the sections for them is within the host's data.
    pub fn check_among_data(&self, groups: &[Group]) -> Result<(), Obstacle> {
        let is_in_data = |group: &Group| {
            self.section_at(group.range.start).is_some_and(|index| {
                let header = &self.headers()[index];
                let is_plain = header.kind == super::SHT_PROGBITS && !self.holds_wrappers(index);
                let is_offloading = header.kind == SHT_LLVM_OFFLOADING;
                (is_plain || is_offloading)
                    && group.range.end <= header.range().end
                    && self.names[index] != b".interp"
            })
        };
        groups.iter().all(is_in_data).then_some(()).ok_or(UNUSUAL)
    }

    /// The offset of the first section, table or segment that starts at or after `offset`.
    fn next_used(&self, offset: u64) -> u64 {
        let headers = self.headers();
        let next = (self.by_offset).partition_point(|&index| headers[index].offset < offset);
        let section = self.by_offset.get(next).map(|&index| headers[index].offset);
        let tables = [self.elf.table.start as u64, self.segment_table.start];
        let segments = self.segments.iter().filter(|s| s.file_size > 0);
        (segments.map(|s| s.offset).chain(section).chain(tables))
            .filter(|start| *start >= offset)
            .fold(self.elf.data.len() as u64, u64::min)
    }

    /// The multiple by which everything from `offset` on can move in the file.
    pub fn alignment_from(&self, offset: u64) -> u64 {
        let sections = (self.headers().iter())
            .filter(|header| header.offset >= offset && header.kind != SHT_NOBITS)
            .map(|header| {
                1 << (header.alignment.max(1) | header.offset | 1 << 16).trailing_zeros()
            });
        let loads = (self.loads())
            .filter(|load| load.offset >= offset || load.range().end > offset)
            .map(|load| load.alignment.max(PAGE));
        sections.chain(loads).fold(8, u64::max)
    }
}
