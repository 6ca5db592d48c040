//! The native commands. Expected values are those of LLVM's and NVIDIA's tools, which
//! `fixtures/*/expected` records.

mod bundle;
mod check;
mod containers;
mod damage;
mod diff;
mod embedded;
#[cfg(unix)]
mod faults;
mod hostile_names;
mod kernels;
mod kpack;
mod limits;
#[cfg(unix)]
mod native;
mod package_files;
mod packages;
mod prune;
mod runtimes;
mod size;
mod slips;
mod unbundle;
mod verdicts;
mod verify;
mod wrapped;

use std::io::Write;

use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde_json::Value;

use crate::util::{Dir, fixture};

const HOST: &str = "host-x86_64-unknown-linux-gnu-";
const GFX906: &str = "hipv4-amdgcn-amd-amdhsa--gfx906";
const GFX908: &str = "hipv4-amdgcn-amd-amdhsa--gfx908";

/// A directory in which the fixtures are `amd/NAME` and `nvidia/NAME`.
pub fn with_fixtures() -> Dir {
    let dir = Dir::new();
    for vendor in ["amd", "nvidia"] {
        for entry in std::fs::read_dir(fixture(vendor))
            .unwrap()
            .map(Result::unwrap)
        {
            if entry.path().is_file() {
                dir.write(
                    std::path::Path::new(vendor).join(entry.file_name()),
                    std::fs::read(entry.path()).unwrap(),
                );
            }
        }
    }
    dir
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut archive = ZipArchiveWriter::new(&mut file);
    for (name, contents) in members {
        let builder = archive
            .new_file(*name)
            .compression_method(CompressionMethod::DEFLATE);
        let (mut entry, config) = builder.start().unwrap();
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(
            &mut entry,
            flate2::Compression::fast(),
        ));
        writer.write_all(contents).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    file
}

/// Each item of a JSON array as its values for the blank-separated `keys`, joined by blanks.
pub fn rows(items: &Value, keys: &str) -> Vec<String> {
    let cell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let row = |item: &Value| {
        let values = keys.split(' ').map(|key| {
            item.get(key)
                .unwrap_or_else(|| panic!("no {key} in {item}"))
        });
        values.map(cell).collect::<Vec<_>>().join(" ")
    };
    items.as_array().unwrap().iter().map(row).collect()
}

/// The device images in `path`, by the given keys.
pub fn images(dir: &Dir, path: &str, keys: &str) -> Vec<String> {
    let mut listed = dir.run(&format!("list --json {path}")).succeeds().json()["images"].take();
    listed
        .as_array_mut()
        .unwrap()
        .retain(|image| image["kind"] != "host");
    rows(&listed, keys)
}

/// `data` with each `old` replaced by `new`, which is as long.
pub fn replaced(data: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut result = data.to_vec();
    let places: Vec<usize> = memchr::memmem::find_iter(data, old).collect();
    assert!(!places.is_empty());
    for at in places {
        result[at..at + old.len()].copy_from_slice(new);
    }
    result
}
