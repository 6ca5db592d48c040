//! One image, with its bytes and its kernels.

use std::ops::Deref;

use gpu_code_object::{CodeObject, Kernel};

use super::{Container, Image};
use crate::error::{Locate, Location, Result};
use crate::format::image_info::ImageInfo;
use crate::io::source::{Bytes, Rope};

impl Image {
    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The container that it is in.
    pub fn container(&self) -> &Container {
        &self.container
    }

    /// Its bytes, decompressed. In a fatbin they may end in padding.
    pub fn bytes(&self) -> Result<&Bytes> {
        if let Some(payload) = self.payload.get() {
            return Ok(payload);
        }
        let payload = self
            .container
            .payloads()
            .get(self.index)
            .at(&self.location)?;
        Ok(self.payload.get_or_init(|| payload))
    }

    /// The image as a file of its own: see [`Container::as_file`].
    pub fn as_file(&self) -> Result<Rope> {
        self.container
            .as_file(self, self.bytes()?)
            .at(&self.location)
    }

    /// The code, unless the image is of a [kind](crate::Kind::is_code_object) that cannot be read.
    pub fn code_object(&self) -> Result<Option<CodeObject<'_>>> {
        let parse = || CodeObject::parse(self.bytes()?).at(&self.location);
        self.kind.is_code_object().then(parse).transpose()
    }

    /// The kernels of machine code or PTX. Other kinds of image, such as bitcode, list none.
    pub fn kernels(&self) -> Result<Vec<Kernel<'_>>> {
        let read = |object| self.container.kernels(&object).at(&self.location);
        self.code_object()?.map_or(Ok(Vec::new()), read)
    }
}

impl Deref for Image {
    type Target = ImageInfo;

    fn deref(&self) -> &ImageInfo {
        &self.container.infos()[self.index]
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if let Some(payload) = self.payload.get() {
            payload.release();
        }
    }
}
