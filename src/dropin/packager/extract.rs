//! Extracting the images that each `--image` matches.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use obundle_core::Rope;
use obundle_core::io::os::path_from_bytes;
use obundle_core::io::output::{Batch, Mode, Output};
use offload_bundle::archive::{self, NewMember};

use super::arguments::{Arguments, Description};
use super::kinds::{self, Llvm};
use super::source::{self, Image};
use crate::process::message::{self, quoted};
use crate::process::printable::Printable;

/// The outputs, and the lines that name those whose names were made up.
pub fn run(arguments: &Arguments, input: &Path, llvm: Llvm) -> Result<(Batch, String)> {
    let (images, everything) = (source::images(input)?, [Description::default()]);
    // Up to LLVM 22, nothing is extracted without a filter.
    let (filters, as_archive, llvm) = match &arguments.images[..] {
        [] => (&everything[..], false, llvm.max(Llvm(23))),
        filters => (filters, arguments.archive, llvm),
    };
    let mut listing = String::new();
    let (mut batch, mut rank) = (Batch::default(), 0);
    let mut write = |mut output: Output, contents: Rope| {
        output.write_rope(&contents)?;
        rank += 1;
        batch.add(rank, output)
    };
    for filter in filters {
        let found: Vec<_> = images.iter().filter(|it| matches(filter, it)).collect();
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
                for (index, image) in source::unwrapped(&found)?.iter().enumerate() {
                    let path = default_name(input, image, index, llvm);
                    listing += &format!("Extracted: {}\n", Printable(path.display()));
                    let output = Output::create_in_place(&path, Mode::Usual)?;
                    write(output, image.payload.clone().into())?;
                }
            }
        }
    }
    // LLVM succeeds here too, but without a word.
    if rank == 0 {
        let reason = if images.is_empty() {
            "it holds no offload binaries"
        } else {
            "no --image matches"
        };
        let input = quoted(input);
        message::warning(format_args!("nothing is extracted from {input}: {reason}"));
    }
    if filters.iter().any(|it| it.file.as_deref() == Some(b"-")) {
        listing.clear();
    }
    Ok((batch, listing))
}

fn matches(filter: &Description, image: &Image) -> bool {
    let is_kind = |name: &Vec<u8>| kinds::is_offload_kind(image.label.offload_kind, name);
    let has = |(key, value): (&Vec<u8>, &Vec<u8>)| match &key[..] {
        b"member" => source::base_name(&image.origin) == value,
        _ => image.string(key) == value,
    };
    filter.kind.as_ref().is_none_or(is_kind) && filter.strings.iter().all(has)
}

fn archived(images: &[&Image]) -> Result<Rope> {
    let members = (images.iter()).map(|image| NewMember::new(&image.origin[..], &image.payload));
    let plan = archive::write(members.collect())?;
    let payloads = images.iter().map(|image| &image.payload);
    Ok(Rope::from_plan(&plan, payloads))
}

/// LLVM's name, except that text from the file cannot lead out of the directory.
fn default_name(input: &Path, image: &Image, index: usize, llvm: Llvm) -> PathBuf {
    let is_unsafe =
        |c: char| c.is_control() || "/\\".contains(c) || cfg!(windows) && "<>:\"|?*".contains(c);
    let [triple, arch] = [&b"triple"[..], b"arch"]
        .map(|key| String::from_utf8_lossy(image.string(key)).replace(is_unsafe, "_"));
    let (stem, _) = kinds::split_name(input);
    let extension = kinds::extension(image.label.image_kind);
    let dash = if arch.is_empty() && llvm > Llvm(22) {
        ""
    } else {
        "-"
    };
    format!("{stem}-{triple}{dash}{arch}.{index}.{extension}").into()
}
