//! Writes records of version 1, which every LLVM reads.

use super::read::{ENTRY_LEN, Image};
use super::record::{HEADER_LEN, MAGIC};
use crate::Plan;

/// An image that is to be written, with its description.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewImage<'data> {
    /// LLVM's number for the contents: 0 none, 1 object, 2 bitcode, 3 cubin, 4 fatbin, 5 PTX.
    pub image_kind: u16,
    /// LLVM's number for the language: 0 none, 1 OpenMP, 2 CUDA, 4 HIP (3 in older ones), 8 SYCL.
    pub offload_kind: u16,
    /// Stored as they are.
    pub flags: u32,
    /// Keys and values, such as `triple` and `arch`. Neither may hold a NUL.
    pub strings: Vec<(Vec<u8>, Vec<u8>)>,
    /// The code.
    pub payload: &'data [u8],
}

impl<'data> NewImage<'data> {
    /// An image with no kinds and no strings.
    pub fn new(payload: &'data [u8]) -> Self {
        NewImage {
            image_kind: 0,
            offload_kind: 0,
            flags: 0,
            strings: Vec::new(),
            payload,
        }
    }

    /// An image that is described as `original` is.
    pub fn like(original: &Image<'_>, payload: &'data [u8]) -> Self {
        let own = |(key, value): &(&[u8], &[u8])| (key.to_vec(), value.to_vec());
        NewImage {
            image_kind: original.image_kind_number,
            offload_kind: original.offload_kind_number,
            flags: original.flags,
            strings: original.strings.iter().map(own).collect(),
            payload,
        }
    }
}

/// Joins images into a run of records.
///
/// ```
/// use offload_bundle::Limits;
/// use offload_bundle::offload_binary::{Builder, NewImage, OffloadBinary};
///
/// let mut image = NewImage::new(b"code");
/// image.strings.push(("arch".into(), "gfx90a".into()));
/// let mut builder = Builder::new();
/// builder.push(&image);
/// let file = builder.finish().to_vec();
/// assert_eq!(OffloadBinary::parse(&file, &Limits::default())?.images()[0].arch, "gfx90a");
/// # Ok::<(), offload_bundle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Builder<'data> {
    plan: Plan<'data>,
}

impl<'data> Builder<'data> {
    /// No records yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a record that holds `image`.
    pub fn push(&mut self, image: &NewImage<'data>) {
        let map_at = HEADER_LEN + ENTRY_LEN;
        let table_at = map_at + 16 * image.strings.len() as u64;
        let (mut map, mut table) = (Vec::new(), vec![0]);
        for text in image.strings.iter().flat_map(|(key, value)| [key, value]) {
            map.extend((table_at + table.len() as u64).to_le_bytes());
            table.extend(text.iter().chain(&[0]));
        }
        let payload_at = (table_at + table.len() as u64).next_multiple_of(8);
        let payload_len = image.payload.len() as u64;
        let size = (payload_at + payload_len).next_multiple_of(8);

        let mut head = [MAGIC, &1u32.to_le_bytes()].concat();
        head.extend([size, HEADER_LEN, ENTRY_LEN].map(u64::to_le_bytes).concat());
        head.extend(image.image_kind.to_le_bytes());
        head.extend(image.offload_kind.to_le_bytes());
        head.extend(image.flags.to_le_bytes());
        let places = [map_at, image.strings.len() as u64, payload_at, payload_len];
        head.extend(places.map(u64::to_le_bytes).concat());
        self.plan.push([head, map, table].concat());
        self.plan.align(8);
        self.plan.push(image.payload);
        self.plan.align(8);
    }

    /// Adds a finished record.
    pub fn push_stored(&mut self, record: &'data [u8]) {
        self.plan.push(record);
        self.plan.align(8);
    }

    /// Plans the records.
    pub fn finish(self) -> Plan<'data> {
        self.plan
    }
}
