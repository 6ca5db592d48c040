//! Linked Windows files.

mod check;
mod checksum;
mod image;
mod shorten;

use byteorder::{ByteOrder, LE};
use object::pe::{self, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, PeFile, optional_header_magic};
use object::{LittleEndian, read};

pub(super) use self::check::check;
pub(super) use self::checksum::{checksum_range, with_checksum};
pub(super) use self::shorten::shorten;
use super::{Names, Section};
use crate::bytes::check_range;
use crate::{Error, Result};

/// `MZ` alone is too common, so the signature that it points to has to be there too.
pub(super) fn is_image(data: &[u8]) -> bool {
    let signature = data
        .get(0x3c..0x40)
        .map(LE::read_u32)
        .and_then(|at| data.get(at as usize..));
    data.starts_with(b"MZ") && signature.is_some_and(|rest| rest.starts_with(b"PE\0\0"))
}

struct Headers<'data> {
    sections: read::coff::SectionTable<'data>,
    has_certificate: bool,
}

fn headers(data: &[u8]) -> read::Result<Headers<'_>> {
    fn parse<Nt: ImageNtHeaders>(data: &[u8]) -> read::Result<Headers<'_>> {
        let file = PeFile::<Nt>::parse(data)?;
        let has_certificate = file
            .data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY)
            .is_some();
        Ok(Headers {
            sections: file.section_table(),
            has_certificate,
        })
    }
    match optional_header_magic(data)? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse::<ImageNtHeaders32>(data),
        _ => parse::<ImageNtHeaders64>(data),
    }
}

pub(super) fn has_certificate(data: &[u8]) -> bool {
    headers(data).is_ok_and(|headers| headers.has_certificate)
}

/// MinGW's linker keeps long section names in the string table that follows the symbols.
fn long_names(data: &[u8]) -> Option<&[u8]> {
    let field = |at: usize| Some(LE::read_u32(data.get(at..)?.get(..4)?) as usize);
    let header = field(0x3c)?;
    let symbols = field(header + 12).filter(|offset| *offset != 0)?;
    let start = symbols.checked_add(field(header + 16)?.checked_mul(18)?)?;
    let table = data.get(start..)?.get(..field(start)?)?;
    Some(&table[..=memchr::memrchr(0, table)?])
}

pub(super) fn sections(data: &[u8]) -> Result<Vec<Section<'_>>> {
    let table = headers(data)
        .map_err(|error| Error::host("PE file", error))?
        .sections;
    let strings = long_names(data).unwrap_or_default();
    let mut names = Names::new(strings, data);
    (table.iter())
        .map(|header| {
            let (offset, size) = header.pe_file_range();
            // The loader ignores the offset of a section that has no bytes in the file.
            if size > 0 {
                check_range(
                    "a PE section",
                    offset.into(),
                    size.into(),
                    data.len() as u64,
                )?;
            }
            let flags = header.characteristics.get(LittleEndian);
            let long_name = (header.name_offset().ok().flatten())
                .filter(|offset| (*offset as usize) < strings.len())
                .map(|offset| names.get(offset.into()))
                .transpose()
                .map_err(|problem| Error::host("PE file", problem))?;
            Ok(Section {
                name: long_name.unwrap_or(header.raw_name()),
                range: (size > 0).then(|| offset as usize..offset as usize + size as usize),
                is_data: flags.contains(pe::IMAGE_SCN_CNT_INITIALIZED_DATA),
            })
        })
        .collect()
}

/// The linker may pad between the entries with zeros.
pub(super) fn image_table(data: &[u8], name: &[u8]) -> Option<Vec<(usize, u64)>> {
    let image = image::Image::parse(data).ok()?;
    let table = image.sections.iter().find(|section| section.name == name)?;
    let entries = image
        .bytes(table.contents())
        .chunks_exact(16)
        .filter_map(|entry| {
            let (_, start) = image.locate(LE::read_u64(entry).checked_sub(image.base)?, 1)?;
            Some((start as usize, LE::read_u64(&entry[8..])))
        });
    Some(entries.collect())
}

pub(super) fn needed_libraries(data: &[u8]) -> Option<Vec<&[u8]>> {
    fn parse<Nt: ImageNtHeaders>(data: &[u8]) -> read::Result<Vec<&[u8]>> {
        let file = PeFile::<Nt>::parse(data)?;
        let mut names = Vec::new();
        if let Some(table) = file.import_table()? {
            for descriptor in table.descriptors()? {
                names.push(table.name(descriptor?.name.get(LittleEndian))?);
            }
        }
        let directories = file.data_directories();
        if let Some(table) = directories.delay_load_import_table(data, &file.section_table())? {
            for descriptor in table.descriptors()? {
                names.push(table.name(descriptor?.dll_name_rva.get(LittleEndian))?);
            }
        }
        Ok(names)
    }
    match optional_header_magic(data).ok()? {
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => parse::<ImageNtHeaders32>(data).ok(),
        _ => parse::<ImageNtHeaders64>(data).ok(),
    }
}
