//! ROCm's archives of device code, and the libraries whose code was moved into them.
//!
//! An archive holds the code of many libraries for one GPU, and a library's code is spread over
//! many archives. Either way, the targets of one translation unit make one container.

mod archive;
mod library;

use std::sync::Arc;

use crate::error::Cause;
use crate::format::container::scattered::{Scattered, StoredImage};
use crate::format::container::{Extent, External, Layout};
use crate::format::file::*;
pub use library::Marker;

pub struct Kpack;

impl FileFormat for Kpack {
    fn recognises(&self, data: &[u8]) -> bool {
        // The version's high bytes tell an archive from a text that starts with the same word.
        data.starts_with(archive::MAGIC) && data.iter().take(8).skip(6).all(|byte| *byte == 0)
    }

    fn can_be_nested(&self) -> bool {
        false
    }

    /// What a library in the same tree refers to is listed there, and not here.
    fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let archive = archive::Archive::parse(input.bytes, input.access.budget)?;
        let claimed = input.place.split_libraries();
        for (key, images) in archive.units {
            if images.is_empty() || claimed.contains(&key.library) {
                continue;
            }
            sink.enter(Some(SectionInfo {
                name: key.to_string().into(),
                range: input.bytes.range_of(&images[0].stored).unwrap_or_default(),
                is_prelink: false,
            }));
            sink.container(unit(images, None))?;
        }
        Ok(None)
    }
}

/// The runtime tries a GPU's most specific target first, so that is the order of the images.
fn unit(mut images: Vec<StoredImage>, external: Option<External>) -> Extent {
    images.sort_by_cached_key(|image| {
        let target = image.info.target_name();
        let lacks = ["sramecc", "xnack"].map(|feature| !target.contains(feature));
        (processor(target).to_owned(), lacks)
    });
    let unit = Scattered {
        layout: Layout::Kpack,
        images: images.into(),
        architecture: String::new(),
        external: external.map(Arc::new),
    };
    Extent::listed(0, unit.size(0), unit)
}

fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or_default()
}
