//! Packing: one record of version 1 for each image, or one compressed record for all.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use obundle_core::io::os::path_from_bytes;
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::{Bytes, Rope};
use offload_bundle::Method;
use offload_bundle::offload_binary::{self, Builder, NewImage};

use super::arguments::Arguments;
use super::kinds::Llvm;
use crate::process::message::quoted;

pub fn run(arguments: &Arguments, output: &Path, llvm: Llvm) -> Result<Batch> {
    // No earlier LLVM can ask for compression.
    let llvm = if arguments.compress {
        llvm.max(Llvm(24))
    } else {
        llvm
    };
    let mut inputs = Vec::new();
    for description in &arguments.images {
        let files = (description.file.as_ref()).context("'file' is a required image arguments")?;
        let mut texts = description.strings.iter().flat_map(<[_; 2]>::from);
        ensure!(
            texts.all(|text| !text.contains(&0)),
            "an image's keys and values cannot hold a NUL"
        );
        for path in files.split(|byte| *byte == b',').map(path_from_bytes) {
            let bytes = Bytes::open(&path).with_context(|| quoted(&path))?;
            inputs.push((description, llvm.image_kind(&path, &bytes), bytes));
        }
    }

    let images = inputs.iter().map(|(description, image_kind, bytes)| {
        let mut image = NewImage::new(bytes);
        image.image_kind = *image_kind;
        image.offload_kind = llvm.offload_kind(description.kind.as_deref().unwrap_or(b""));
        image.strings.extend(description.strings.clone());
        image
    });
    let contents = if arguments.compress {
        compressed(&images.collect::<Vec<_>>(), arguments)?
    } else {
        let mut builder = Builder::new();
        images.for_each(|image| builder.push(&image));
        Rope::from_plan(&builder.finish(), inputs.iter().map(|(.., bytes)| bytes))
    };
    let mut output = Output::create(output, Mode::Usual)?;
    output.write_rope(&contents)?;
    Ok(output.into())
}

fn compressed(images: &[NewImage<'_>], arguments: &Arguments) -> Result<Rope> {
    let method = arguments.method.unwrap_or(Method::Zstd);
    let (least, most) = if method == Method::Zlib {
        (-1, 9)
    } else {
        (-131_072, 22)
    };
    if let Some(level) = arguments.level.filter(|it| !(least..=most).contains(it)) {
        let name = method.name();
        bail!("invalid {name} compression level {level}; expected a value in [{least}, {most}]");
    }
    let record = offload_binary::compress(images, method, arguments.level)?;
    Ok(Bytes::from(record).into())
}
