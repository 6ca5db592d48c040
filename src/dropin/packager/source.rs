//! Finds the images in a file that is to be extracted from.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail};
use obundle_core::Bytes;
use obundle_core::io::limits::Budget;
use obundle_core::io::source::open_member;
use offload_bundle::host::Object;
use offload_bundle::offload_binary::{NewImage, OffloadBinary, Record};
use offload_bundle::{Format, Limits, archive};

use super::kinds;
use crate::process::environment;
use crate::process::message::quoted;

#[derive(Clone)]
pub struct Image {
    /// The name of the file or archive member that holds it.
    pub origin: Vec<u8>,
    /// Its kinds and strings, without a payload.
    pub label: NewImage<'static>,
    pub payload: Bytes,
}

impl Image {
    /// The value of `key`. One that is not there is empty.
    pub fn string(&self, key: &[u8]) -> &[u8] {
        let pair = self.label.strings.iter().rfind(|(own, _)| own == key);
        pair.map_or(&[], |(_, value)| value)
    }
}

/// The images of the file at `path`, in stored order.
pub fn images(path: &Path) -> Result<Vec<Image>> {
    let mut search = Search::new()?;
    let bytes = Bytes::open(path).with_context(|| quoted(path))?;
    if Format::detect(&bytes) != Some(Format::Archive) {
        let origin = path.as_os_str().as_encoded_bytes();
        search.file(&bytes, origin).with_context(|| quoted(path))?;
        return Ok(search.images);
    }
    for member in archive::members(&bytes).with_context(|| quoted(path))? {
        let member = member.with_context(|| quoted(path))?;
        let name = String::from_utf8_lossy(member.name);
        let place = || format!("'{}({name})'", path.display());
        let contents = match member.range {
            Some(range) => bytes.slice(range),
            None => open_member(path, member.name).with_context(place)?,
        };
        // The name may go into a new archive, from which `ar x` would follow its directories.
        search
            .file(&contents, base_name(member.name))
            .with_context(place)?;
    }
    Ok(search.images)
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| b"/\\".contains(byte))
        .next()
        .unwrap_or(path)
}

/// `images`, with each that is itself an offload binary replaced by those in it.
pub fn unwrapped(images: &[&Image]) -> Result<Vec<Image>> {
    let (mut search, mut unwrapped) = (Search::new()?, Vec::new());
    search.images.extend(images.iter().rev().copied().cloned());
    for count in 0.. {
        let Some(image) = search.images.pop() else {
            break;
        };
        search.limits.check_entries(count)?;
        if Format::detect(&image.payload) == Some(Format::OffloadBinary) {
            let start = search.images.len();
            search.records(image.payload, &image.origin)?;
            search.images[start..].reverse();
        } else {
            unwrapped.push(image);
        }
    }
    Ok(unwrapped)
}

struct Search {
    limits: Limits,
    /// How many decompressed bytes are held.
    inflated: u64,
    images: Vec<Image>,
}

impl Search {
    fn new() -> Result<Search> {
        Ok(Search {
            limits: Budget::new(environment::options()?.limits).container_limits(),
            inflated: 0,
            images: Vec::new(),
        })
    }

    fn file(&mut self, bytes: &Bytes, origin: &[u8]) -> Result<()> {
        match Format::detect(bytes) {
            Some(Format::OffloadBinary) => self.records(bytes.clone(), origin),
            Some(Format::Object) => self.sections(bytes, origin),
            Some(Format::Archive) => bail!("an archive inside an archive is not supported"),
            _ if kinds::is_bitcode(bytes) => bail!(
                "extracting from bitcode is not supported; compile it first, with `clang -c -x ir`"
            ),
            _ => Ok(()),
        }
    }

    fn sections(&mut self, bytes: &Bytes, origin: &[u8]) -> Result<()> {
        for section in Object::parse(bytes)?.sections() {
            let Some(contents) = section.range.clone().map(|range| bytes.slice(range)) else {
                continue;
            };
            // In ELF the section can have any name.
            let is_renamed =
                || !section.is_data && Format::detect(&contents) == Some(Format::OffloadBinary);
            if section.name.starts_with(b".llvm.offloading") || is_renamed() {
                self.records(contents, origin)?;
            }
        }
        Ok(())
    }

    fn records(&mut self, mut rest: Bytes, origin: &[u8]) -> Result<()> {
        while let Some(start) = rest.iter().position(|byte| *byte != 0) {
            let record = Record::parse(&rest[start..], &self.limits)?;
            let end = start + record.stored().len();
            if record.method().is_some() {
                self.inflated = self.inflated.saturating_add(record.plain_size());
                self.limits.check_size(self.inflated)?;
            }
            let plain = match record.inflate()? {
                Cow::Borrowed(_) => rest.slice(start..end),
                Cow::Owned(inflated) => inflated.into(),
            };
            for image in OffloadBinary::parse(&plain, &self.limits)?.images() {
                self.images.push(Image {
                    origin: origin.to_vec(),
                    label: NewImage::like(image, &[]),
                    payload: plain.slice(image.range.clone()),
                });
                self.limits.check_entries(self.images.len() as u64)?;
            }
            rest = rest.slice(end..rest.len());
        }
        Ok(())
    }
}
