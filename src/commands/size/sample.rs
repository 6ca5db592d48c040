//! Estimates what compression would save.

use obundle_core::{Container, ImageInfo, Kind};

/// One byte in this many is compressed on trial, which keeps the estimate as cheap as the walk.
const SAMPLE_RATE: u64 = 32;
const MIN_SAMPLE: u64 = 64 << 10;
const MAX_SAMPLE: u64 = 8 << 20;
const WINDOW: usize = 16 << 10;
const LEVEL: i32 = 3;

/// Windows of a container's uncompressed images. They lie at the same relative places in each,
/// because most of what a bundle gains comes from one GPU's code resembling the next one's.
pub struct Sample {
    bytes: Vec<u8>,
    fraction: f64,
    stands_for: u64,
}

impl Sample {
    pub fn new(container: &Container) -> Sample {
        let size = container.bytes().len() as u64;
        let wanted = (size / SAMPLE_RATE).clamp(MIN_SAMPLE, MAX_SAMPLE);
        Sample {
            bytes: Vec::new(),
            fraction: (wanted as f64 / size.max(1) as f64).min(1.0),
            stands_for: 0,
        }
    }

    pub fn add(&mut self, image: &ImageInfo, payload: &[u8]) {
        if image.compression.is_some() || image.kind == Kind::Nested || payload.is_empty() {
            return;
        }
        self.stands_for += image.size;
        let wanted = (payload.len() as f64 * self.fraction).ceil() as usize;
        let windows = wanted.div_ceil(WINDOW).max(4);
        for stretch in payload.chunks(payload.len().div_ceil(windows)) {
            let len = wanted.div_ceil(windows).min(stretch.len());
            self.bytes
                .extend(&stretch[(stretch.len() - len) / 2..][..len]);
        }
    }

    pub fn saving(&self) -> u64 {
        if self.bytes.is_empty() {
            return 0;
        }
        let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(self.bytes.len()));
        let size = zstd_safe::compress(&mut compressed, &self.bytes, LEVEL).unwrap_or(usize::MAX);
        (self.stands_for as f64 * (1.0 - size as f64 / self.bytes.len() as f64)) as u64
    }
}
