//! Package files, kpack archives and the image tables of linked files.
//!
//! Each input is read as a file, and as the kpack archive of a split library in a tar archive.

#![no_main]

const LIBRARY: &[u8] = include_bytes!("../../fixtures/amd/kpack.so");

fn read(data: &[u8]) {
    let Some(file) = obundle_fuzz::open(data, |_| ()) else {
        return;
    };
    for image in file.images().flatten() {
        if let Ok(payload) = image.bytes() {
            assert!(payload.len() as u64 == image.size || image.kind == obundle_core::Kind::LtoIr);
        }
    }
    for member in file.children().flatten().take(4) {
        _ = member.bytes();
    }
}

fn beside_library(archive: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, contents) in [("kpack.so", LIBRARY), (".kpack/demo_all.kpack", archive)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        builder.append_data(&mut header, name, contents)?;
    }
    builder.into_inner()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    read(data);
    if data.starts_with(b"KPAK") {
        read(&beside_library(data).unwrap());
    }
});
