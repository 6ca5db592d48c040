//! Whole files: zip files, the search of sections, kpack references, and all that can be nested.

#![no_main]

use std::convert::Infallible;

use obundle_core::{Checks, Container, Event, File, Kind, Options, Reader, Walk};

/// Each image that can be read, with its length.
fn by_walk(file: &File) -> Vec<(String, usize)> {
    let read_all = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let visit = |image: &obundle_core::ImageInfo, payload: &obundle_core::Bytes| {
            // LTO-IR is scrambled, and is given as it is stored.
            assert!(payload.len() as u64 == image.size || image.kind == Kind::LtoIr);
            emit((container.location_of(image).to_string(), payload.len()));
            Ok(())
        };
        reader.read(container, |_| true, visit);
    };
    let mut images = Vec::new();
    let Ok(()) = Walk::over(file).run(read_all, |event| {
        if let Event::Item(image) = event {
            images.push(image);
        }
        Ok::<(), Infallible>(())
    });
    images
}

fn by_iterator(file: &File) -> obundle_core::Result<Vec<(String, usize)>> {
    let describe =
        |image: obundle_core::Image| Ok((image.location().to_string(), image.bytes()?.len()));
    file.images().map(|image| describe(image?)).collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let checks = [Checks::Streams, Checks::Everything][data.len() % 2];
    let Some(file) = obundle_fuzz::open(data, |options: &mut Options| options.checks = checks)
    else {
        return;
    };
    let mut walked = by_walk(&file);
    if let Ok(mut iterated) = by_iterator(&file) {
        walked.sort();
        iterated.sort();
        assert_eq!(walked, iterated);
    }
});
