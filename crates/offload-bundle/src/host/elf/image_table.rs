//! The table of a linked SYCL or OpenMP file's images.

use std::collections::HashMap;

use super::image::Image;

pub fn image_table(data: &[u8], name: &[u8]) -> Option<Vec<(usize, u64)>> {
    let image = Image::parse(data).ok()?;
    let table = &image.headers()[image.names.iter().position(|other| *other == name)?];
    // lld writes an address only into its relocation.
    let relocated: HashMap<u64, u64> = (image.pointers().unwrap_or_default().iter())
        .filter(|pointer| pointer.place.wrapping_sub(table.address) < table.size)
        .map(|pointer| (pointer.place, pointer.target))
        .collect();
    let entries = (0..table.file_size() / 16).filter_map(|index| {
        let (place, offset) = (table.address + 16 * index, table.offset + 16 * index);
        let address = (relocated.get(&place).copied()).unwrap_or(image.word(offset));
        let start = image.offset_of(address, 1).filter(|_| address != 0)?;
        Some((start as usize, image.word(offset + 8)))
    });
    Some(entries.collect())
}
