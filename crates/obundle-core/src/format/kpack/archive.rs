//! The table of contents of a kpack archive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use offload_bundle::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Cause, Resource};
use crate::format::container::scattered::StoredImage;
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::limits::Budget;
use crate::io::source::Bytes;

pub const MAGIC: &[u8] = b"KPAK";

pub struct Archive {
    /// The targets that the runtime looks for in it.
    pub targets: HashSet<String>,
    pub units: BTreeMap<Key, Vec<StoredImage>>,
}

/// One translation unit of one library.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub library: String,
    pub index: u32,
}

#[derive(Deserialize)]
struct Contents {
    gfx_arches: HashSet<String>,
    toc: BTreeMap<String, BTreeMap<String, Entry>>,
    compression_scheme: Option<String>,
    #[serde(default)]
    blobs: Vec<Blob>,
    zstd_offset: Option<u64>,
    zstd_size: Option<u64>,
}

#[derive(Deserialize)]
struct Entry {
    ordinal: usize,
    original_size: Option<u64>,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

pub fn from_msgpack<T: DeserializeOwned>(data: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(data);
    reader.set_max_depth(16);
    T::deserialize(&mut reader)
}

fn damaged(problem: impl fmt::Display) -> Cause {
    Cause::Damaged(format!("damaged or truncated kpack archive: {problem}"))
}

fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?))
}

fn range_in(data: &[u8], offset: u64, size: u64) -> Result<Range<usize>, Cause> {
    let end = (offset.checked_add(size)).filter(|end| *end <= data.len() as u64);
    let end = end.ok_or_else(|| damaged("its table points past its end"))?;
    Ok(offset as usize..end as usize)
}

impl Archive {
    pub fn parse(bytes: &Bytes, budget: &Budget) -> Result<Archive, Cause> {
        let contents = Contents::parse(bytes)?;
        let entries = || contents.toc.values().flat_map(BTreeMap::values);
        let count = entries().count();
        budget.check_room(Resource::Entries, count as u64)?;
        let (ranges, compression) = match contents.compression_scheme.as_deref() {
            None | Some("none") => (contents.blobs(bytes)?, None),
            Some("zstd-per-kernel") => (contents.frames(bytes)?, Some(Method::Zstd)),
            Some(other) => {
                let problem = format!("kpack compression '{other}' is not supported");
                return Err(Cause::Unsupported(problem));
            }
        };
        // Entries may share a code object, which still takes its room only once.
        let mut users = HashMap::<usize, u64>::new();
        entries().for_each(|entry| *users.entry(entry.ordinal).or_default() += 1);

        let image = |(target, entry): (&String, &Entry)| {
            let range = (ranges.get(entry.ordinal))
                .ok_or_else(|| damaged(format!("it has no code object {}", entry.ordinal)))?;
            let size = compression.map_or(Some(range.len() as u64), |_| entry.original_size);
            let size = size.ok_or_else(|| damaged("a compressed entry has no size"))?;
            let mut info = ImageInfo::labelled(target, size);
            (info.kind, info.compression) = (Kind::Amdgpu, compression);
            info.stored_size = range.len() as u64 / users[&entry.ordinal];
            let stored = bytes.slice(range.clone());
            Ok(StoredImage { info, stored })
        };
        let mut units = BTreeMap::new();
        for (key, targets) in &contents.toc {
            let images = targets.iter().map(image).collect::<Result<_, Cause>>()?;
            units.insert(Key::parse(key), images);
        }
        let spelled = |target: &String| ImageInfo::labelled(target, 0).target_name().to_owned();
        Ok(Archive {
            targets: contents.gfx_arches.iter().map(spelled).collect(),
            units,
        })
    }
}

impl Contents {
    fn parse(data: &[u8]) -> Result<Contents, Cause> {
        let offset = (data.get(8..).and_then(<[u8]>::first_chunk))
            .filter(|_| data.starts_with(MAGIC))
            .ok_or_else(|| damaged("it has no header"))?;
        if let Some(version) = u32_at(data, 4).filter(|version| *version != 1) {
            let problem = format!("kpack version {version} is not supported");
            return Err(Cause::Unsupported(problem));
        }
        let start = range_in(data, u64::from_le_bytes(*offset), 1)?.start;
        from_msgpack(&data[start..]).map_err(damaged)
    }

    fn blobs(&self, data: &[u8]) -> Result<Vec<Range<usize>>, Cause> {
        let range = |blob: &Blob| range_in(data, blob.offset, blob.size);
        self.blobs.iter().map(range).collect()
    }

    /// A count, and then each frame after its length.
    fn frames(&self, bytes: &Bytes) -> Result<Vec<Range<usize>>, Cause> {
        let (offset, size) = (self.zstd_offset.zip(self.zstd_size))
            .ok_or_else(|| damaged("it does not say where its frames are"))?;
        let area = range_in(bytes, offset, size)?;
        let data = &bytes[..area.end];
        let number = |at| u32_at(data, at).ok_or_else(|| damaged("its frames end early"));
        let (mut frames, mut at) = (Vec::new(), area.start + 4);
        for _ in 0..number(area.start)? {
            let frame = range_in(data, at as u64 + 4, number(at)?.into())?;
            if frame.is_empty() {
                return Err(damaged("a frame is empty"));
            }
            bytes.slice(at..frame.end).release();
            at = frame.end;
            frames.push(frame);
        }
        Ok(frames)
    }
}

impl Key {
    fn parse(text: &str) -> Key {
        let parts =
            (text.rsplit_once('#')).and_then(|(name, index)| Some((name, index.parse().ok()?)));
        let (library, index) = parts.unwrap_or((text, 0));
        Key {
            library: library.to_owned(),
            index,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.library, self.index)
    }
}
