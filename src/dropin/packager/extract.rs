//! Extracting the images that each `--image` matches.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use obundle_core::Rope;
use obundle_core::io::os::path_from_bytes;
use obundle_core::io::output::{Batch, Mode, Output};
use offload_bundle::archive::{self, NewMember};

use super::arguments::Description;
use super::kinds;
use super::source::{self, Image};
use crate::process::message::{self, quoted};

pub fn run(input: &Path, filters: &[Description], as_archive: bool) -> Result<Batch> {
    let images = source::images(input)?;
    let (mut batch, mut rank) = (Batch::default(), 0);
    let mut write = |mut output: Output, contents: Rope| {
        output.write_rope(&contents)?;
        rank += 1;
        batch.add(rank, output)
    };
    for filter in filters {
        let found = Vec::from_iter(images.iter().filter(|image| matches(filter, image)));
        let Some(last) = found.last() else {
            continue;
        };
        match (filter.file.as_deref().map(path_from_bytes), as_archive) {
            (None, true) => bail!("Image must have a 'file' argument."),
            (Some(path), true) => write(Output::create(&path, Mode::Usual)?, archived(&found)?)?,
            (Some(path), false) => {
                if found.len() > 1 {
                    let path = quoted(&path);
                    message::warning(format_args!(
                        "Multiple inputs match to a single file, {path}"
                    ));
                }
                let output = Output::create(&path, Mode::Usual)?;
                write(output, last.payload.clone().into())?;
            }
            (None, false) => {
                for (index, image) in found.iter().enumerate() {
                    let path = default_name(input, image, index);
                    let output = Output::create_in_place(&path, Mode::Usual)?;
                    write(output, image.payload.clone().into())?;
                }
            }
        }
    }
    // LLVM succeeds here too, but without a word.
    if rank == 0 {
        let reason = match (&images[..], filters) {
            ([], _) => "it holds no offload binaries",
            (_, []) => "there is no --image; an empty --image= matches all",
            _ => "no --image matches",
        };
        let input = quoted(input);
        message::warning(format_args!("nothing is extracted from {input}: {reason}"));
    }
    Ok(batch)
}

fn matches(filter: &Description, image: &Image) -> bool {
    let is_kind = |name: &Vec<u8>| kinds::is_offload_kind(image.label.offload_kind, name);
    filter.kind.as_ref().is_none_or(is_kind)
        && (filter.strings.iter()).all(|(key, value)| image.string(key) == value)
}

fn archived(images: &[&Image]) -> Result<Rope> {
    let members = (images.iter()).map(|image| NewMember::new(&image.origin[..], &image.payload));
    let plan = archive::write(members.collect())?;
    let payloads = images.iter().map(|image| &image.payload);
    Ok(Rope::from_plan(&plan, payloads))
}

/// LLVM's name, except that text from the file cannot lead out of the directory.
fn default_name(input: &Path, image: &Image, index: usize) -> PathBuf {
    let is_unsafe =
        |c: char| c.is_control() || "/\\".contains(c) || cfg!(windows) && "<>:\"|?*".contains(c);
    let [triple, arch] = [&b"triple"[..], b"arch"]
        .map(|key| String::from_utf8_lossy(image.string(key)).replace(is_unsafe, "_"));
    let (stem, _) = kinds::split_name(input);
    let extension = kinds::extension(image.label.image_kind);
    format!("{stem}-{triple}-{arch}.{index}.{extension}").into()
}
