//! Takes debug data and symbols out of a 64-bit little-endian ELF file, for a CPU or a GPU.
//!
//! No section or symbol is renumbered: a section that goes leaves an empty header without a name.
//! What follows it moves up by a multiple of its alignment, and no address changes.

use std::ops::Range;

use byteorder::{ByteOrder, LE};
use object::elf;

use super::image::{PAGE, PT_LOAD, SECTIONS_AT, SEGMENT_COUNT_AT, SEGMENT_LEN, SEGMENTS_AT};
use super::image::{Segment, UNUSUAL};
use super::{Elf, Header, SHF_EXECINSTR, SHF_GROUP, SHT_PROGBITS, TYPE_AT};
use crate::host::comparison::{Fault, require};
use crate::host::slot::{Obstacle, is_zeros, overlap};
use crate::splice::Splices;
use crate::{Error, Plan, Result};

const EM_CUDA: u16 = 190;
const MAX_SEGMENTS: usize = 1000;
const HEADER_LEN: u64 = 64;
/// The alignment of what must not move at all.
const FIXED: u64 = 1 << 62;

/// What to take out of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strip {
    /// Debug data and line tables.
    pub debug: bool,
    /// The symbol table that no loader reads. Objects and GPU code need theirs, and keep it.
    pub symbols: bool,
}

/// An ELF file for x86-64, aarch64, or an AMD or NVIDIA GPU, which can be stripped.
pub struct Strippable<'data> {
    elf: Elf<'data>,
    names: Vec<&'data [u8]>,
    segments: Vec<Segment>,
    segment_table: Range<u64>,
}

impl<'data> Strippable<'data> {
    /// `None` for any other file, and for one that holds nothing but debug data.
    pub fn parse(data: &'data [u8]) -> Option<Self> {
        let elf = Elf::parse(data).ok();
        let elf = elf.filter(|elf| elf.is_64 && !elf.is_big_endian)?;
        let names = elf.sections().ok()?.iter().map(|it| it.name).collect();
        let len = u64::from(LE::read_u16(&data[SEGMENT_COUNT_AT as usize..])) * SEGMENT_LEN;
        let start = LE::read_u64(&data[SEGMENTS_AT as usize..]) * u64::from(len > 0);
        let table = crate::bytes::slice(data, "", start, len).ok()?;
        let segments = table.chunks_exact(SEGMENT_LEN as usize).map(Segment::parse);
        let file = Strippable {
            elf,
            names,
            segments: segments.collect(),
            segment_table: start..start + len,
        };
        let is_sound = |it: &Segment| {
            let end = it.offset.checked_add(it.file_size);
            it.alignment.max(1).is_power_of_two()
                && end.is_some_and(|end| end <= data.len() as u64 || it.file_size == 0)
        };
        let has_contents = |it: &Header| it.is_loaded() && it.kind == SHT_PROGBITS;
        let is_known = file.is_for_host() || [EM_CUDA, elf::EM_AMDGPU.0].contains(&file.machine());
        let is_whole = file.segments.iter().all(is_sound);
        let is_usable = is_known && is_whole && file.segments.len() < MAX_SEGMENTS;
        (is_usable && file.elf.headers.iter().any(has_contents)).then_some(file)
    }

    /// Whether it is for a CPU.
    pub fn is_for_host(&self) -> bool {
        [elf::EM_X86_64.0, elf::EM_AARCH64.0].contains(&self.machine())
    }

    /// The length of the sections that hold instructions.
    pub fn code_len(&self) -> u64 {
        let code = self.elf.headers.iter();
        let code = code.filter(|it| it.flags & SHF_EXECINSTR != 0);
        code.map(Header::file_size).sum()
    }

    /// The length of the sections that would go.
    pub fn len_of(&self, what: Strip) -> u64 {
        let headers = self.elf.headers.iter().zip(self.going(what));
        headers.filter(|it| it.1).map(|it| it.0.file_size()).sum()
    }

    /// The file header, the segment table and the section table.
    fn tables(&self) -> [Range<u64>; 3] {
        let sections = self.elf.table.start as u64..self.elf.table.end as u64;
        [0..HEADER_LEN, self.segment_table.clone(), sections]
    }

    fn machine(&self) -> u16 {
        LE::read_u16(&self.elf.data[TYPE_AT + 2..])
    }

    fn kind(&self) -> u16 {
        LE::read_u16(&self.elf.data[TYPE_AT..])
    }

    fn is_debug(&self, index: usize) -> bool {
        let mut name = self.names[index];
        for prefix in [".nv.merc", ".rela", ".rel", ".crel"] {
            name = name.strip_prefix(prefix.as_bytes()).unwrap_or(name);
        }
        // Every cubin has this one, however it was built.
        let is_usual = self.machine() == EM_CUDA && name == b".debug_frame";
        let starts = [".debug_", ".zdebug_", ".nv_debug_", ".gdb_index"];
        !is_usual && starts.iter().any(|it| name.starts_with(it.as_bytes()))
    }

    /// For each section, whether it goes. One that a remaining section refers to stays.
    fn going(&self, what: Strip) -> Vec<bool> {
        let headers = &self.elf.headers;
        let is_linked = [elf::ET_EXEC.0, elf::ET_DYN.0].contains(&self.kind());
        let drops_symbols = what.symbols && is_linked && self.is_for_host();
        let is_asked = |(index, header): (usize, &Header)| {
            let is_symbols = [elf::SHT_SYMTAB.0, elf::SHT_SYMTAB_SHNDX.0].contains(&header.kind)
                || self.names[index] == b".strtab";
            (what.debug && self.is_debug(index) || drops_symbols && is_symbols)
                && !header.is_loaded()
                && header.name != 0
                && ![0, self.elf.names_index].contains(&index)
        };
        let mut goes: Vec<bool> = headers.iter().enumerate().map(is_asked).collect();
        let mut staying: Vec<usize> = (1..goes.len()).filter(|it| !goes[*it]).collect();
        while let Some(index) = staying.pop() {
            let header = &headers[index];
            let is_relocation = [elf::SHT_REL.0, elf::SHT_RELA.0].contains(&header.kind);
            let info = is_relocation.then_some(header.info);
            for other in info.into_iter().chain([header.link]) {
                if goes.get_mut(other as usize).is_some_and(std::mem::take) {
                    staying.push(other as usize);
                }
            }
        }
        goes
    }

    /// Plans the file without `what`. `None` if it has none of that.
    pub fn strip(&self, what: Strip) -> Result<Option<Plan<'data>>> {
        let goes = self.going(what);
        if !goes.contains(&true) {
            return Ok(None);
        }
        let refuse = |obstacle: Obstacle| Error::Unsupported(obstacle.into());
        let mut splices = Splices::new(self.elf.data);
        for (range, left) in self.cuts(&goes).map_err(refuse)? {
            let mut zeros = Plan::new();
            zeros.pad_to(left);
            splices.resize(range, zeros);
        }
        let header = |(old, goes): (&Header, &bool)| {
            let offset = splices.offset(old.offset);
            let mut empty = Header::excluded(0, offset, 0);
            empty.flags |= old.flags & SHF_GROUP;
            if *goes {
                empty
            } else {
                Header { offset, ..*old }
            }
        };
        let headers: Vec<_> = self.elf.headers.iter().zip(&goes).map(header).collect();
        let segment = |old: &Segment| {
            // An empty segment can start within a cut, and a loader still wants it aligned.
            let (alignment, moved) = (old.alignment.max(1), splices.offset(old.offset));
            let excess = moved.wrapping_sub(old.offset) % alignment;
            let offset = moved.checked_sub(excess).unwrap_or(old.offset % alignment);
            Segment { offset, ..*old }.to_bytes()
        };
        let segments: Vec<u8> = self.segments.iter().flat_map(segment).collect();
        let tables = [
            (SEGMENTS_AT, self.segment_table.start, segments),
            (
                SECTIONS_AT,
                self.elf.table.start as u64,
                self.elf.section_table(&headers),
            ),
        ];
        for (field, start, table) in tables.into_iter().filter(|it| !it.2.is_empty()) {
            splices.put(field, splices.offset(start).to_le_bytes());
            splices.put(start, table);
        }
        splices.finish().map(Some).map_err(|_| refuse(UNUSUAL))
    }

    /// The bytes that stay, each with the multiple by which it may move, in file order.
    fn staying(&self, goes: &[bool]) -> Vec<(Range<u64>, u64)> {
        let sections = self.elf.headers.iter().zip(goes);
        let sections = sections.filter(|(header, goes)| !**goes && header.file_size() > 0);
        let sections = sections.map(|(header, _)| {
            let bits = (header.alignment.max(1) | 1 << 16).trailing_zeros();
            (header.range(), 1 << bits)
        });
        let page = if self.machine() == EM_CUDA { 1 } else { PAGE };
        let segments = self.segments.iter().map(|segment| {
            let least = if segment.kind == PT_LOAD { page } else { 1 };
            let alignment = segment.alignment.clamp(least, FIXED).next_power_of_two();
            (segment.range(), alignment)
        });
        // Linux before 5.18 works out the address of a program's segment table from its offset.
        let has_interpreter = self.segments.iter().any(|it| it.kind == elf::PT_INTERP.0);
        let is_program = self.is_for_host() && (has_interpreter || self.kind() == elf::ET_EXEC.0);
        let alignments = [8, if is_program { FIXED } else { 8 }, 8];
        let tables = self.tables().into_iter().zip(alignments);
        let mut staying: Vec<_> = sections.chain(segments).chain(tables).collect();
        staying.sort_by_key(|(range, _)| range.start);
        staying
    }

    /// The ranges that go, each with the number of zeros that keep what follows aligned.
    fn cuts(&self, goes: &[bool]) -> Result<Vec<(Range<u64>, u64)>, Obstacle> {
        let bytes = |range: Range<u64>| &self.elf.data[range.start as usize..range.end as usize];
        let is_in_a_table = |it: &Header| overlap(self.tables().into_iter().chain([it.range()]));
        require(!self.elf.headers.iter().any(is_in_a_table), UNUSUAL)?;
        let mut staying = self.staying(goes);
        for index in (1..staying.len()).rev() {
            staying[index - 1].1 = staying[index - 1].1.max(staying[index].1);
        }
        let sections = self.elf.headers.iter().zip(goes);
        let sections = sections.filter(|(header, goes)| **goes && header.file_size() > 0);
        let mut going: Vec<_> = sections.map(|(header, _)| header.range()).collect();
        going.sort_by_key(|range| range.start);
        let all = staying.iter().map(|it| &it.0).chain(&going);
        let end = all.filter(|it| !it.is_empty()).map(|it| it.end).max();
        if !is_zeros(bytes(end.unwrap_or(0)..self.elf.data.len() as u64)) {
            return Err("data is appended to the file, and may be found by its offset");
        }

        let (mut runs, mut used_end) = (Vec::<(Range<u64>, u64)>::new(), 0);
        let mut staying = staying.into_iter().peekable();
        for range in going {
            while let Some((used, _)) = staying.next_if(|it| it.0.start < range.end) {
                used_end = used_end.max(if used.is_empty() { 0 } else { used.end });
            }
            require(used_end <= range.start, UNUSUAL)?;
            let alignment = staying.peek().map_or(1, |it| it.1);
            match runs.last_mut() {
                Some((last, _))
                    if used_end <= last.start
                        && is_zeros(bytes(last.end.min(range.start)..range.start)) =>
                {
                    last.end = last.end.max(range.end);
                }
                _ => runs.push((range, alignment)),
            }
        }
        let with_rest = |(run, alignment): (Range<u64>, u64)| {
            let left = (run.end - run.start) % alignment;
            (run, left)
        };
        Ok(runs.into_iter().map(with_rest).collect())
    }

    /// Checks the headers of `new`, which is to be this file stripped. It gives the ranges of this
    /// file that have to be in `new`, each with its offset there, for the caller to compare.
    pub fn check_stripped(&self, new: &[u8]) -> Result<Vec<(Range<usize>, usize)>> {
        let new = Strippable::parse(new).ok_or("it cannot be read");
        let pairs = new.and_then(|new| self.compare(&new)).map_err(|fault| {
            Error::Unsupported(format!("the stripped file failed its check: {fault}"))
        })?;
        let narrow =
            |(from, to): (Range<u64>, u64)| (from.start as usize..from.end as usize, to as usize);
        Ok(pairs.into_iter().map(narrow).collect())
    }

    fn compare(&self, new: &Strippable<'_>) -> Result<Vec<(Range<u64>, u64)>, Fault> {
        let mut pairs = vec![(0..SEGMENTS_AT, 0), (0x30..HEADER_LEN, 0x30)];
        let counts = |it: &Strippable<'_>| (it.segments.len(), it.names.len());
        require(counts(self) == counts(new), "a header is missing")?;
        for (old, moved) in self.segments.iter().zip(&new.segments) {
            let (offset, shift) = (old.offset, old.offset.wrapping_sub(moved.offset));
            let is_aligned = shift.is_multiple_of(old.alignment.max(1));
            let is_same = Segment { offset, ..*moved } == *old;
            require(is_same && is_aligned, "a segment has changed")?;
            // The headers are compared field by field, and a segment may hold them.
            let mut tables = self.tables().to_vec();
            tables.sort_by_key(|table| table.start);
            tables.push(u64::MAX..u64::MAX);
            for [before, after] in tables.array_windows() {
                let range = before.end.max(offset)..after.start.min(old.range().end);
                if !range.is_empty() {
                    pairs.push((range.clone(), range.start.wrapping_sub(shift)));
                }
            }
        }
        let loaded = pairs.clone();
        let may_go = self.going(Strip {
            debug: true,
            symbols: true,
        });
        let headers = self.elf.headers.iter().zip(&new.elf.headers);
        for ((old, moved), may_go) in headers.zip(may_go) {
            let offset = old.offset;
            if (Header { offset, ..*moved }) != *old {
                require(may_go && moved.size == 0, "a section has changed")?;
                continue;
            }
            let is_covered = |(from, to): &(Range<u64>, u64)| {
                (from.start..=from.end).contains(&old.range().end)
                    && from.contains(&offset)
                    && to + (offset - from.start) == moved.offset
            };
            if old.file_size() > 0 && !loaded.iter().any(is_covered) {
                pairs.push((old.range(), moved.offset));
            }
        }
        Ok(pairs)
    }
}
