//! COFF objects, ordinary and `/bigobj`.

mod check;
mod shorten;

use std::borrow::Cow;
use std::ops::Range;

use byteorder::{ByteOrder, LE};
use object::FileKind;

pub(super) use self::check::check;
pub(super) use self::shorten::shorten;
use super::{Change, Names, Section, check_section_count, too_large, trimmed_len};
use crate::bytes::slice;
use crate::{Error, Plan, Result};

const HEADER_LEN: usize = 40;
/// Fields of a section header.
const SIZE: usize = 16;
const CONTENTS: usize = 20;
const RELOCATIONS: usize = 24;
const LINE_NUMBERS: usize = 28;
const RELOCATION_COUNT: usize = 32;
const LINE_NUMBER_COUNT: usize = 34;
const FLAGS: usize = 36;

const INITIALIZED_DATA: u32 = 0x40;
const RELOCATION_OVERFLOW: u32 = 0x0100_0000;
/// `IMAGE_SCN_LNK_REMOVE | IMAGE_SCN_MEM_READ`, as llvm-objcopy sets them.
const ENTRY_FLAGS: u32 = 0x4000_0800;
const MAX_SMALL_COUNT: usize = 0xfeff;
const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The place of a symbol's value.
const VALUE: usize = 8;
const CLASS_EXTERNAL: u8 = 2;
const CLASS_STATIC: u8 = 3;

#[derive(Clone, Copy)]
struct Symbol {
    index: usize,
    /// Counted from 0.
    section: Option<usize>,
    value: u64,
    is_external: bool,
    is_section: bool,
}

type Header = [u8; HEADER_LEN];

fn damaged(problem: impl ToString) -> Error {
    Error::host("COFF object", problem)
}

fn field(header: &[u8], at: usize) -> u64 {
    LE::read_u32(&header[at..]).into()
}

fn set_field(header: &mut [u8], at: usize, value: u64) -> Result<()> {
    LE::write_u32(
        &mut header[at..],
        u32::try_from(value).map_err(|_| too_large())?,
    );
    Ok(())
}

/// The magic is a mere machine number, so the lack of an optional header is asked for too.
pub(super) fn is_object(data: &[u8]) -> bool {
    match FileKind::parse(data) {
        Ok(FileKind::Coff) => data.get(16..18) == Some(&[0, 0]),
        Ok(FileKind::CoffBig) => true,
        _ => false,
    }
}

/// Where the two variants keep their fields.
struct Variant {
    header_len: usize,
    count_at: usize,
    /// The width of the section count, and of a symbol's section number.
    index_len: usize,
    symbols_at: usize,
    symbol_len: usize,
}

const SMALL: Variant = Variant {
    header_len: 20,
    count_at: 2,
    index_len: 2,
    symbols_at: 8,
    symbol_len: 18,
};
const BIG: Variant = Variant {
    header_len: 56,
    count_at: 44,
    index_len: 4,
    symbols_at: 48,
    symbol_len: 20,
};

pub(super) struct Coff<'data> {
    data: &'data [u8],
    variant: Variant,
    headers: &'data [Header],
    symbols: &'data [u8],
    /// With its leading length, from which offsets count.
    strings: &'data [u8],
}

impl<'data> Coff<'data> {
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let variant = if data.starts_with(&[0, 0]) {
            BIG
        } else {
            SMALL
        };
        let file = slice(data, "the COFF header", 0, variant.header_len as u64)?;
        let count = LE::read_uint(&file[variant.count_at..], variant.index_len);
        let table = slice(
            data,
            "the COFF section table",
            file.len() as u64,
            count * HEADER_LEN as u64,
        )?;
        check_section_count(count)?;
        let (symbols, strings) = match field(file, variant.symbols_at) {
            0 => (&[][..], &[0; 4][..]),
            at => {
                let size = field(file, variant.symbols_at + 4) * variant.symbol_len as u64;
                let strings_len =
                    field(slice(data, "the COFF string table", at + size, 4)?, 0).max(4);
                let strings = slice(data, "the COFF string table", at + size, strings_len)?;
                (slice(data, "the COFF symbols", at, size)?, strings)
            }
        };
        Ok(Coff {
            data,
            variant,
            headers: table.as_chunks().0,
            symbols,
            strings,
        })
    }

    /// The headers, and the symbols with their strings.
    pub fn tables(&self) -> [Range<usize>; 2] {
        let symbols = match field(self.data, self.variant.symbols_at) as usize {
            0 => 0..0,
            at => at..at + self.symbols.len() + self.strings.len(),
        };
        [
            0..self.variant.header_len + size_of_val(self.headers),
            symbols,
        ]
    }

    pub fn sections(&self) -> Result<Vec<Section<'data>>> {
        let mut names = Names::new(self.strings, self.data);
        (self.headers.iter())
            .map(|header| {
                let name = match name_offset(header) {
                    None => &header[..8],
                    Some(offset) => names.get(offset).map_err(damaged)?,
                };
                let (start, size) = (field(header, CONTENTS), field(header, SIZE));
                let range = match (start, size) {
                    (_, 0) => Some(0..0),
                    (0, _) => None,
                    _ => Some(slice(self.data, "a COFF section", start, size)?)
                        .map(|contents| start as usize..start as usize + contents.len()),
                };
                Ok(Section {
                    name: &name[..memchr::memchr(0, name).unwrap_or(name.len())],
                    range,
                    is_data: field(header, FLAGS) as u32 & INITIALIZED_DATA != 0,
                })
            })
            .collect()
    }

    /// The highest section number, and the highest string offset, that a symbol refers to.
    fn pinned(&self) -> (usize, u64) {
        let (mut section, mut name) = (0, 0);
        let mut records = self.symbols.chunks_exact(self.variant.symbol_len);
        while let Some(symbol) = records.next() {
            let number = LE::read_uint(&symbol[12..], self.variant.index_len) as usize;
            if number <= self.headers.len() {
                section = section.max(number);
            }
            if field(symbol, 0) == 0 {
                name = name.max(field(symbol, 4));
            }
            let auxiliary = symbol[symbol.len() - 1];
            records.by_ref().take(auxiliary.into()).for_each(drop);
        }
        (section, name)
    }

    pub fn edit(
        &self,
        changes: &[Change<'data>],
        added: &[(String, &'data [u8])],
    ) -> Result<Plan<'data>> {
        let removed: Vec<_> = changes.iter().map(Change::is_removal).collect();
        let (pinned_section, pinned_name) = self.pinned();
        let names = self.headers.iter().zip(&removed);
        let names = names.filter_map(|(header, gone)| Some((name_offset(header)?, *gone)));
        // The first name follows the table's length, not the end of another name.
        let mut strings = [&[0; 4], &self.strings[4..]].concat();
        strings.truncate(trimmed_len(&strings, pinned_name.max(3), names));

        let kept = removed
            .iter()
            .rposition(|gone| !gone)
            .map_or(0, |last| last + 1);
        let kept = kept.max(pinned_section);
        let count = kept + added.len();
        if self.variant.index_len == 2 && count > MAX_SMALL_COUNT {
            return Err(Error::Unsupported(
                "too many sections for a COFF object; compile with /bigobj".into(),
            ));
        }
        let mut front = self.data[..self.variant.header_len].to_vec();
        let mut plan = Plan::of(vec![0; front.len() + count * HEADER_LEN]);
        let mut limit = 2 * self.data.len() as u64 + (count * HEADER_LEN) as u64;
        let mut symbols = Cow::from(self.symbols);
        for (index, (old, change)) in self.headers.iter().zip(changes).enumerate().take(kept) {
            front.extend(match change {
                Change::Keep => self.copy_section(old, &mut plan)?,
                Change::Remove => entry_header([0; 8], 0, 0)?,
                Change::Replace(payload) => {
                    let mut header = entry_header([0; 8], plan.len(), payload.len())?;
                    header[..8].copy_from_slice(&old[..8]);
                    header[FLAGS..].copy_from_slice(&old[FLAGS..]);
                    self.set_section_len(symbols.to_mut(), index, payload.len())?;
                    plan.append(payload.clone());
                    limit += payload.len();
                    header
                }
            });
            if plan.len() > limit {
                return Err(damaged("its sections overlap"));
            }
        }
        for (name, payload) in added {
            front.extend(entry_header(
                long_name(strings.len() as u64),
                plan.len(),
                payload.len() as u64,
            )?);
            strings.extend(name.bytes().chain([0]));
            plan.push(*payload);
        }

        LE::write_uint(
            &mut front[self.variant.count_at..],
            count as u64,
            self.variant.index_len,
        );
        set_field(&mut front, self.variant.symbols_at, plan.len())?;
        set_field(
            &mut front,
            self.variant.symbols_at + 4,
            (self.symbols.len() / self.variant.symbol_len) as u64,
        )?;
        let strings_len = strings.len() as u64;
        set_field(&mut strings, 0, strings_len)?;
        plan.replace_first(front);
        plan.push(symbols);
        plan.push(strings);
        Ok(plan)
    }

    /// The symbols without their auxiliary records, which only take up indices.
    fn symbols(&self) -> impl Iterator<Item = Symbol> {
        let mut records = self
            .symbols
            .chunks_exact(self.variant.symbol_len)
            .enumerate();
        std::iter::from_fn(move || {
            let (index, record) = records.next()?;
            let [.., class, auxiliary] = *record else {
                return None;
            };
            let auxiliary = records.by_ref().take(auxiliary.into()).count();
            let number = LE::read_uint(&record[12..], self.variant.index_len) as usize;
            Some(Symbol {
                index,
                section: (number.checked_sub(1)).filter(|index| *index < self.headers.len()),
                value: field(record, VALUE),
                is_external: class == CLASS_EXTERNAL,
                is_section: class == CLASS_STATIC && auxiliary > 0 && field(record, VALUE) == 0,
            })
        })
    }

    /// Updates the record that follows a section's symbol. A checksum of 0 stands for none.
    fn set_section_len(&self, symbols: &mut [u8], section: usize, len: u64) -> Result<()> {
        for symbol in (self.symbols()).filter(|s| s.is_section && s.section == Some(section)) {
            let record = &mut symbols[(symbol.index + 1) * self.variant.symbol_len..];
            set_field(record, 0, len)?;
            set_field(record, 8, 0)?;
        }
        Ok(())
    }

    /// The field that points to each part of a section, and the part's size.
    fn parts(&self, header: &Header) -> Result<[(usize, u64); 3]> {
        let count = |at: usize| u64::from(LE::read_u16(&header[at..]));
        let mut relocations = count(RELOCATION_COUNT);
        if relocations == 0xffff && field(header, FLAGS) as u32 & RELOCATION_OVERFLOW != 0 {
            relocations = field(
                slice(self.data, "COFF relocations", field(header, RELOCATIONS), 4)?,
                0,
            );
        }
        Ok([
            (CONTENTS, field(header, SIZE)),
            (RELOCATIONS, relocations * 10),
            (LINE_NUMBERS, count(LINE_NUMBER_COUNT) * 6),
        ])
    }

    /// Appends all that a section's header points to, and returns the header with new pointers.
    fn copy_section(&self, old: &Header, plan: &mut Plan<'data>) -> Result<Header> {
        let parts = self.parts(old)?;
        let mut header = *old;
        for (pointer, size) in parts.into_iter().filter(|part| field(old, part.0) != 0) {
            set_field(&mut header, pointer, plan.len())?;
            plan.push(slice(
                self.data,
                "a COFF section",
                field(old, pointer),
                size,
            )?);
        }
        Ok(header)
    }
}

fn entry_header(name: [u8; 8], offset: u64, size: u64) -> Result<Header> {
    let mut header = [0; HEADER_LEN];
    header[..8].copy_from_slice(&name);
    set_field(&mut header, SIZE, size)?;
    set_field(&mut header, CONTENTS, if size == 0 { 0 } else { offset })?;
    set_field(&mut header, FLAGS, ENTRY_FLAGS.into())?;
    Ok(header)
}

/// A long name is `/` and its decimal offset in the string table, or `//` and six base-64 digits.
fn name_offset(header: &Header) -> Option<u64> {
    if let Some(digits) = header[..8].strip_prefix(b"//") {
        let value = |digit| BASE64.iter().position(|known| known == digit);
        return digits
            .iter()
            .try_fold(0, |sum, digit| Some(sum * 64 + value(digit)? as u64));
    }
    str::from_utf8(header[..8].strip_prefix(b"/")?)
        .ok()?
        .trim_end_matches('\0')
        .parse()
        .ok()
}

fn long_name(offset: u64) -> [u8; 8] {
    let mut name = [0; 8];
    if offset < 10_000_000 {
        let text = format!("/{offset}");
        name[..text.len()].copy_from_slice(text.as_bytes());
    } else {
        name = *b"//AAAAAA";
        for (place, digit) in name.iter_mut().rev().take(6).enumerate() {
            *digit = BASE64[(offset >> (6 * place)) as usize % 64];
        }
    }
    name
}
