//! Packing: one record of version 1 for each image.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use obundle_core::io::os::path_from_bytes;
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::{Bytes, Rope};
use offload_bundle::offload_binary::{Builder, NewImage};

use super::arguments::Description;
use super::kinds::{self, Numbering};
use crate::process::message::quoted;

pub fn run(descriptions: &[Description], output: &Path, numbering: Numbering) -> Result<Batch> {
    let mut inputs = Vec::new();
    for description in descriptions {
        let files = (description.file.as_ref()).context("'file' is a required image arguments")?;
        let mut texts = description.strings.iter().flat_map(<[_; 2]>::from);
        ensure!(
            texts.all(|text| !text.contains(&0)),
            "an image's keys and values cannot hold a NUL"
        );
        for path in files.split(|byte| *byte == b',').map(path_from_bytes) {
            let bytes = Bytes::open(&path).with_context(|| quoted(&path))?;
            inputs.push((description, kinds::image_kind(&path, &bytes), bytes));
        }
    }

    let mut builder = Builder::new();
    for (description, image_kind, bytes) in &inputs {
        let mut image = NewImage::new(bytes);
        image.image_kind = *image_kind;
        image.offload_kind = numbering.offload_kind(description.kind.as_deref().unwrap_or(b""));
        image.strings.extend(description.strings.clone());
        builder.push(&image);
    }
    let contents = Rope::from_plan(&builder.finish(), inputs.iter().map(|(.., bytes)| bytes));
    let mut output = Output::create(output, Mode::Usual)?;
    output.write_rope(&contents)?;
    Ok(output.into())
}
