//! Images that a table outside them lists, each stored whole or as a zstd frame of its own.

use std::io::{Read, Write};
use std::sync::Arc;

use offload_bundle::Method;

use super::interface::*;
use crate::error::Cause;
use crate::format::image_info::ImageInfo;
use crate::io::source::{Bytes, Spool};

#[derive(Clone)]
pub struct Scattered {
    pub layout: Layout,
    pub images: Arc<[StoredImage]>,
    /// What to call the target of an image that names none.
    pub architecture: String,
    pub external: Option<Arc<External>>,
}

pub struct StoredImage {
    pub info: ImageInfo,
    pub stored: Bytes,
}

impl Scattered {
    pub fn size(&self, stored: u64) -> Size {
        let sizes = || self.images.iter().map(|image| image.info.size);
        Size {
            stored,
            plain: sizes().fold(0, u64::saturating_add),
            memory: sizes().max().unwrap_or(0).min(MAX_IN_MEMORY),
            is_stream: (self.images.iter()).any(|image| image.info.compression.is_some()),
        }
    }
}

impl StoredImage {
    /// Its first `max_len` bytes, or more.
    fn read(&self, max_len: u64) -> Result<Bytes, Cause> {
        let size = self.info.size;
        if self.info.compression != Some(Method::Zstd) {
            return Ok(self.stored.clone());
        }
        let bad_stream = |problem: String| offload_bundle::Error::Decompress(problem);
        // Asking for a byte too many finds the end of the frame, or shows that it is too long.
        let is_whole = max_len >= size;
        let wanted = size.saturating_add(1).min(max_len.saturating_add(1));
        let decoder = zstd::Decoder::with_buffer(&*self.stored)?.single_frame();
        let (mut decoder, mut spool) = (decoder.take(wanted), Spool::expecting(size.min(wanted)));
        let mut buffer = [0; 32 << 10];
        loop {
            match decoder.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => spool.write_all(&buffer[..count])?,
                Err(error) => return Err(bad_stream(error.to_string()).into()),
            }
        }
        self.stored.release();
        if spool.position() as u64 != if is_whole { size } else { wanted } {
            return Err(bad_stream(format!("it does not hold the declared {size} bytes")).into());
        }
        Ok(spool.finish()?)
    }
}

impl ContainerFormat for Scattered {
    fn open(&self, _: &Bytes, _: &Opening<'_>) -> Result<Table, Cause> {
        let entry = |image: &StoredImage| Entry {
            info: image.info.clone(),
            architecture: Some(self.architecture.clone()),
        };
        Ok(Table {
            layout: self.layout,
            header: None,
            entries: self.images.iter().map(entry).collect(),
            payloads: Box::new(self.clone()),
        })
    }

    fn external(&self) -> Option<&Arc<External>> {
        self.external.as_ref()
    }
}

impl Payloads for Scattered {
    fn get(&self, index: usize) -> Result<Bytes, Cause> {
        self.images[index].read(u64::MAX)
    }

    fn read(&self, requests: &[Request], visit: &mut Visit<'_>) -> Result<(), Cause> {
        for request in requests {
            match self.images[request.index].read(request.max_len) {
                Ok(payload) => visit(request.index, Ok(&payload)),
                Err(cause) => visit(request.index, Err(cause)),
            }
        }
        Ok(())
    }
}

/// A container of one image, which is a zstd frame if it has a `plain_size`.
pub fn single(
    file: &Bytes,
    architecture: &str,
    range: std::ops::Range<usize>,
    plain_size: Option<u64>,
) -> Extent {
    let stored = file.slice(range.clone());
    let mut info = ImageInfo::labelled("", range.len() as u64);
    if let Some(size) = plain_size {
        (info.size, info.compression) = (size, Some(Method::Zstd));
    }
    stored.release();
    let table = Scattered {
        layout: Layout::Embedded,
        images: [StoredImage { info, stored }].into(),
        architecture: architecture.to_owned(),
        external: None,
    };
    Extent {
        is_embedded: true,
        ..Extent::listed(range.start, table.size(range.len() as u64), table)
    }
}
