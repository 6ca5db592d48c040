//! ELF of either width and byte order.

mod check;
mod cut;
mod image;
mod image_table;
mod linked;
mod needed;
mod references;
mod relocatable;
mod room;
mod strip;
mod symbols;
mod tables;

use std::ops::Range;

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

pub(super) use self::check::check;
pub(super) use self::image_table::image_table;
pub(super) use self::needed::needed_libraries;
pub use self::strip::{Strip, Strippable};
use super::draft::Draft;
use super::group::Group;
use super::slot::{Layout, Stop};
use super::{Change, Names, Section, check_section_count, too_large, trimmed_len};
use crate::bytes::{check_range, slice};
use crate::{Error, Plan, Result};

const SHT_NULL: u32 = elf::SHT_NULL.0;
const SHT_PROGBITS: u32 = elf::SHT_PROGBITS.0;
const SHT_NOBITS: u32 = elf::SHT_NOBITS.0;
const SHF_ALLOC: u64 = elf::SHF_ALLOC.0;
const SHF_EXECINSTR: u64 = elf::SHF_EXECINSTR.0;
const SHF_GROUP: u64 = elf::SHF_GROUP.0;
const SHF_EXCLUDE: u64 = elf::SHF_EXCLUDE.0;
/// From this count on, the number of sections is kept in section 0.
const SHN_LORESERVE: usize = 0xff00;
/// The place of `e_type` in the file header.
const TYPE_AT: usize = 16;

fn damaged(problem: impl ToString) -> Error {
    Error::host("ELF file", problem)
}

pub(super) fn shorten<'data>(
    data: &'data [u8],
    groups: &mut [Group<'data>],
    layout: Layout,
) -> Result<Draft<'data>, Stop> {
    let image = image::Image::parse(data)?;
    image.check_among_data(groups)?;
    if image.has_appended_data() {
        return Err("data is appended to the file, and may be found by its offset".into());
    }
    match image.is_relocatable {
        true => relocatable::shorten(&image, groups),
        false => linked::shorten(&image, groups, layout),
    }
}

/// A section header in a form that is the same for every ELF class.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Header {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u32,
    info: u32,
    alignment: u64,
    entry_size: u64,
}

impl Header {
    fn excluded(name: u32, offset: u64, size: u64) -> Self {
        let (kind, flags) = (SHT_PROGBITS, SHF_EXCLUDE);
        Header {
            name,
            kind,
            flags,
            offset,
            size,
            alignment: 1,
            ..Header::default()
        }
    }

    fn file_size(&self) -> u64 {
        if matches!(self.kind, SHT_NULL | SHT_NOBITS) {
            0
        } else {
            self.size
        }
    }
}

/// What an edit must leave alone.
#[derive(Default)]
struct Pinned {
    /// The end of the file header and of everything that a loader maps.
    file_end: u64,
    /// The highest section index that something refers to.
    section: usize,
    /// The highest offset of a symbol's name in the section name table, which clang shares.
    name: u64,
}

pub(super) struct Elf<'data> {
    data: &'data [u8],
    is_64: bool,
    is_big_endian: bool,
    headers: Vec<Header>,
    /// Where `headers` are in the file.
    table: Range<usize>,
    names_index: usize,
}

impl<'data> Elf<'data> {
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let elf = match data.get(4) {
            Some(1) => Self::parse_as::<FileHeader32<Endianness>>(data),
            _ => Self::parse_as::<FileHeader64<Endianness>>(data),
        };
        let elf = elf?;
        // A linked file can do without sections, but here they must have been lost.
        let relocatable = if elf.is_big_endian { [0, 1] } else { [1, 0] };
        if elf.headers.is_empty() && data[TYPE_AT..].starts_with(&relocatable) {
            return Err(damaged("a relocatable object has no sections"));
        }
        for header in elf.headers.iter().filter(|header| header.file_size() > 0) {
            check_range(
                "an ELF section",
                header.offset,
                header.size,
                data.len() as u64,
            )?;
        }
        Ok(elf)
    }

    fn parse_as<F: FileHeader<Endian = Endianness>>(data: &'data [u8]) -> Result<Self> {
        let file = F::parse(data).map_err(damaged)?;
        let endian = file.endian().map_err(damaged)?;
        let table = file.section_headers(endian, data).map_err(damaged)?;
        check_section_count(table.len() as u64)?;
        let headers: Vec<Header> = (table.iter())
            .map(|header| Header {
                name: header.sh_name(endian),
                kind: header.sh_type(endian).0,
                flags: header.sh_flags(endian).0,
                address: header.sh_addr(endian).into(),
                offset: header.sh_offset(endian).into(),
                size: header.sh_size(endian).into(),
                link: header.sh_link(endian),
                info: header.sh_info(endian),
                alignment: header.sh_addralign(endian).into(),
                entry_size: header.sh_entsize(endian).into(),
            })
            .collect();
        let names_index = if headers.is_empty() {
            0
        } else {
            file.shstrndx(endian, data).map_err(damaged)? as usize
        };
        let (is_64, is_big_endian) = (file.is_class_64(), file.is_big_endian());
        if headers.is_empty() {
            // Nothing else would show that such a file was cut.
            for segment in file.program_headers(endian, data).map_err(damaged)? {
                let (offset, size) = segment.file_range(endian);
                if size > 0 {
                    check_range("an ELF segment", offset, size, data.len() as u64)?;
                }
            }
        }
        let table_at = if headers.is_empty() {
            0
        } else {
            file.e_shoff(endian).into() as usize
        };
        Ok(Elf {
            data,
            is_64,
            is_big_endian,
            headers,
            table: table_at..table_at + size_of_val(table),
            names_index,
        })
    }

    fn header_len(&self) -> usize {
        if self.is_64 { 64 } else { 52 }
    }

    /// The file header and the section table.
    pub fn tables(&self) -> [Range<usize>; 2] {
        [0..self.header_len(), self.table.clone()]
    }

    fn names(&self) -> Result<&'data [u8]> {
        match self.headers.get(self.names_index) {
            Some(header) if header.kind == elf::SHT_STRTAB.0 && self.names_index > 0 => {
                slice(self.data, "the section names", header.offset, header.size)
            }
            _ => Err(damaged("there is no table of section names")),
        }
    }

    pub fn sections(&self) -> Result<Vec<Section<'data>>> {
        if self.headers.is_empty() {
            return Ok(Vec::new());
        }
        let mut names = Names::new(self.names()?, self.data);
        let sections = (self.headers.iter())
            .map(|header| {
                let start = header.offset.min(self.data.len() as u64) as usize;
                Ok(Section {
                    name: names.get(header.name.into()).map_err(damaged)?,
                    range: (!matches!(header.kind, SHT_NULL | SHT_NOBITS))
                        .then(|| start..start + header.size as usize),
                    is_data: header.kind == SHT_PROGBITS
                        && header.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC,
                })
            })
            .collect::<Result<Vec<_>>>()?;
        if sections[0].is_entry() || sections[self.names_index].is_entry() {
            return Err(damaged(
                "a section that must stay is named as a bundle entry",
            ));
        }
        Ok(sections)
    }

    /// Symbols matter only when sections go, and reading them is most of the cost.
    fn pinned<F: FileHeader<Endian = Endianness>>(&self, removing: bool) -> object::Result<Pinned> {
        let file = F::parse(self.data)?;
        let endian = file.endian()?;
        let mut pinned = Pinned {
            file_end: size_of::<F>() as u64,
            section: self.names_index,
            name: 0,
        };
        let segments = file.program_headers(endian, self.data)?;
        if !segments.is_empty() {
            let table = (file.e_phoff(endian).into(), size_of_val(segments) as u64);
            let ranges = segments
                .iter()
                .map(|segment| segment.file_range(endian))
                .chain([table]);
            let ends = ranges.map(|(offset, size): (u64, u64)| offset.saturating_add(size));
            pinned.file_end = ends.fold(pinned.file_end, u64::max);
        }
        if !removing {
            return Ok(pinned);
        }
        let sections = file.sections(endian, self.data)?;
        for (index, section) in sections.enumerate().skip(1) {
            let info = if section.has_info_link(endian) {
                section.sh_info(endian)
            } else {
                0
            };
            let own = if section.sh_flags(endian).0 & SHF_GROUP != 0 {
                index.0
            } else {
                0
            };
            pinned.section = pinned
                .section
                .max(own)
                .max(section.sh_link(endian).max(info) as usize);
        }
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let symbols = sections.symbols(endian, self.data, kind)?;
            for (index, symbol) in symbols.enumerate() {
                let section = symbols.symbol_section(endian, symbol, index)?;
                pinned.section = pinned.section.max(section.map_or(0, |section| section.0));
                if symbols.string_section().0 == self.names_index {
                    pinned.name = pinned.name.max(symbol.st_name(endian).into());
                }
            }
        }
        Ok(pinned)
    }

    pub fn edit(
        &self,
        changes: &[Change<'data>],
        added: &[(String, &'data [u8])],
    ) -> Result<Plan<'data>> {
        let removed: Vec<_> = changes.iter().map(Change::is_removal).collect();
        let removing = removed.contains(&true);
        let pinned = match self.is_64 {
            true => self.pinned::<FileHeader64<Endianness>>(removing),
            false => self.pinned::<FileHeader32<Endianness>>(removing),
        };
        let pinned = pinned.map_err(damaged)?;
        let mut names = self.names()?;

        let mut headers = self.headers.clone();
        let offsets = headers.iter().map(|header| header.name.into());
        names = &names[..trimmed_len(names, pinned.name, offsets.zip(removed.iter().copied()))];
        for (header, _) in headers.iter_mut().zip(&removed).filter(|pair| *pair.1) {
            *header = Header::excluded(0, 0, 0);
        }
        let last_kept = removed.iter().rposition(|gone| !gone).unwrap_or(0);
        headers.truncate(last_kept.max(pinned.section) + 1);

        let mut name_table = Plan::of(names);
        let mut new_headers = Vec::new();
        for (name, payload) in added {
            let name_at = u32::try_from(name_table.len()).map_err(|_| too_large())?;
            new_headers.push(Header::excluded(name_at, 0, payload.len() as u64));
            name_table.push([name.as_bytes(), &[0]].concat());
        }

        let header_len = self.header_len();
        let mut body = Plan::of(&self.data[..header_len]);
        body.push(&slice(self.data, "an ELF segment", 0, pinned.file_end)?[header_len..]);
        self.lay_out(&mut headers, changes, name_table, &mut body)?;
        for (header, (_, payload)) in new_headers.iter_mut().zip(added) {
            header.offset = body.len();
            body.push(*payload);
        }
        headers.extend(new_headers);
        body.align(if self.is_64 { 8 } else { 4 });
        if !self.is_64 && u32::try_from(body.len()).is_err() {
            return Err(too_large());
        }

        let extended = headers.len() >= SHN_LORESERVE;
        headers[0].size = if extended { headers.len() as u64 } else { 0 };
        let count = if extended { 0 } else { headers.len() as u64 };
        body.replace_first(self.file_header(header_len, body.len(), count));
        body.push(self.section_table(&headers));
        Ok(body)
    }

    /// Appends the sections that lie beyond `body` to it, in their old order, without the gaps.
    fn lay_out(
        &self,
        headers: &mut [Header],
        changes: &[Change<'data>],
        names: Plan<'data>,
        body: &mut Plan<'data>,
    ) -> Result<()> {
        let pinned_end = body.len();
        let mut order: Vec<usize> = (1..headers.len()).collect();
        order.retain(|&index| {
            let header = &headers[index];
            index == self.names_index
                || matches!(changes[index], Change::Replace(_))
                || header.offset.saturating_add(header.file_size().max(1)) > pinned_end
        });
        order.sort_by_key(|&index| (headers[index].offset, headers[index].file_size()));
        let (mut names, mut old_end) = (Some(names), 0);
        for index in order {
            let header = &mut headers[index];
            let (old_offset, size) = (header.offset, header.file_size());
            if size > 0 {
                if old_offset < old_end {
                    return Err(Error::malformed(old_offset, "two ELF sections overlap"));
                }
                old_end = old_offset + size;
            }
            // No more alignment than the file had, which also disarms an absurd value.
            let bits = header
                .alignment
                .max(1)
                .trailing_zeros()
                .min(old_offset.trailing_zeros());
            body.align(1 << bits.min(16));
            header.offset = body.len();
            if let Some(names) = names.take_if(|_| index == self.names_index) {
                header.size = names.len();
                body.append(names);
            } else if let Change::Replace(payload) = &changes[index] {
                header.size = payload.len();
                body.append(payload.clone());
            } else if size > 0 {
                body.push(slice(self.data, "an ELF section", old_offset, size)?);
            }
        }
        Ok(())
    }

    fn file_header(&self, len: usize, table_offset: u64, count: u64) -> Vec<u8> {
        let (offset_at, word) = if self.is_64 { (0x28, 8) } else { (0x20, 4) };
        let mut header = self.data[..offset_at].to_vec();
        self.put(&mut header, table_offset, word);
        header.extend(&self.data[offset_at + word..len - 4]);
        self.put(&mut header, count, 2);
        header.extend(&self.data[len - 2..len]);
        header
    }

    fn section_table(&self, headers: &[Header]) -> Vec<u8> {
        let word = if self.is_64 { 8 } else { 4 };
        let mut table = Vec::with_capacity(headers.len() * 64);
        for header in headers {
            let fields = [
                (header.name.into(), 4),
                (header.kind.into(), 4),
                (header.flags, word),
                (header.address, word),
                (header.offset, word),
                (header.size, word),
                (header.link.into(), 4),
                (header.info.into(), 4),
                (header.alignment, word),
                (header.entry_size, word),
            ];
            for (value, width) in fields {
                self.put(&mut table, value, width);
            }
        }
        table
    }

    fn put(&self, out: &mut Vec<u8>, value: u64, width: usize) {
        match self.is_big_endian {
            true => out.extend(&value.to_be_bytes()[8 - width..]),
            false => out.extend(&value.to_le_bytes()[..width]),
        }
    }
}
