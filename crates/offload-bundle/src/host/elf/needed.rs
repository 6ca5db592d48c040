//! The libraries that a file needs, read as its loader does, without section headers.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

pub fn needed_libraries(data: &[u8]) -> Option<Vec<&[u8]>> {
    match data.get(4) {
        Some(1) => read::<FileHeader32<Endianness>>(data),
        _ => read::<FileHeader64<Endianness>>(data),
    }
}

fn read<F: FileHeader<Endian = Endianness>>(data: &[u8]) -> Option<Vec<&[u8]>> {
    /// A name is a path, and any number of entries can point at one.
    const MAX_NAME_LEN: usize = 4096;

    let file = F::parse(data).ok()?;
    let endian = file.endian().ok()?;
    let segments = file.program_headers(endian, data).ok()?;
    let dynamic = (segments.iter()).find_map(|segment| segment.dynamic(endian, data).ok()?)?;
    let values = |tag| {
        (dynamic.iter())
            .take_while(move |entry| entry.d_tag(endian) != elf::DT_NULL)
            .filter(move |entry| entry.d_tag(endian) == tag)
            .map(move |entry| -> u64 { entry.d_val(endian).into() })
    };
    let (address, size) = (
        values(elf::DT_STRTAB).next()?,
        values(elf::DT_STRSZ).next()?,
    );
    let strings = (segments.iter())
        .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
        .find_map(|segment| segment.data_range(endian, data, address, size).ok()?)?;
    let names = values(elf::DT_NEEDED).filter_map(|offset| {
        let rest = strings.get(offset as usize..)?;
        Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_NAME_LEN)])?])
    });
    Some(names.collect())
}
