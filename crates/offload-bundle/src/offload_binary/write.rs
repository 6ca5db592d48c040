//! Writes records of version 1, which every LLVM reads, and compressed ones of version 3.

use std::io::Write;

use flate2::write::ZlibEncoder;

use super::read::{ENTRY_LEN, Image};
use super::record::{HEADER_LEN, LONG_HEADER_LEN, MAGIC};
use crate::codec::zstd_frame;
use crate::{Error, Method, Plan, Result};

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
            offload_kind: original.offload_kind,
            flags: original.flags,
            strings: original.strings.iter().map(own).collect(),
            payload,
        }
    }
}

impl NewImage<'_> {
    /// Its row of the entry table.
    fn entry(&self, map_at: u64, payload_at: u64) -> Vec<u8> {
        let mut entry = [self.image_kind, self.offload_kind]
            .map(u16::to_le_bytes)
            .concat();
        entry.extend(self.flags.to_le_bytes());
        let places = [
            map_at,
            self.strings.len() as u64,
            payload_at,
            self.payload.len() as u64,
        ];
        entry.extend(places.map(u64::to_le_bytes).concat());
        entry
    }
}

/// One record of version 3 that holds all of `images`, compressed with zstd or zlib. No LLVM up to
/// 23 reads it. Without a `level`, that is LLVM's default.
pub fn compress(images: &[NewImage<'_>], method: Method, level: Option<i32>) -> Result<Vec<u8>> {
    const STRING_LEN: u64 = 24;
    let maps_at = LONG_HEADER_LEN + ENTRY_LEN * images.len() as u64;
    let strings = images.iter().flat_map(|image| &image.strings);
    let table_at = maps_at + STRING_LEN * strings.clone().count() as u64;
    let (mut maps, mut rest) = (Vec::new(), vec![0]);
    for (key, value) in strings {
        let key_at = table_at + rest.len() as u64;
        let item = [key_at, key_at + key.len() as u64 + 1, value.len() as u64];
        maps.extend(item.map(u64::to_le_bytes).concat());
        rest.extend([key, &b"\0"[..], value, b"\0"].concat());
    }
    let (mut body, mut map_at) = (Vec::new(), maps_at);
    for image in images {
        rest.resize(rest.len().next_multiple_of(8), 0);
        body.extend(image.entry(map_at, table_at + rest.len() as u64));
        rest.extend(image.payload);
        map_at += STRING_LEN * image.strings.len() as u64;
    }
    rest.resize(rest.len().next_multiple_of(8), 0);
    body.append(&mut maps);
    body.append(&mut rest);

    let stream = match method {
        Method::Zstd => zstd_frame(&body, level.unwrap_or(5), 1)?,
        Method::Zlib => {
            let level: u32 = level.and_then(|level| level.try_into().ok()).unwrap_or(6);
            let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::new(level.min(9)));
            encoder.write_all(&body)?;
            encoder.finish()?
        }
        _ => {
            return Err(Error::Unsupported(
                "an offload binary takes zstd or zlib".into(),
            ));
        }
    };
    let [size, inflated] = [stream.len(), body.len()].map(|len| LONG_HEADER_LEN + len as u64);
    let fields = [size, LONG_HEADER_LEN, images.len() as u64, inflated].map(u64::to_le_bytes);
    let mut record = [MAGIC, &3u32.to_le_bytes(), &fields.concat(), &stream].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    Ok(record)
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
        head.extend(image.entry(map_at, payload_at));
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
