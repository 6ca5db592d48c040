//! The records that JSON, CSV and other languages get, with the keys that are promised.

use std::borrow::Cow;
use std::sync::Arc;

use gpu_code_object::{Detail, Kernel, Limiter, Needs, NextStep, Target, Version};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::error::{Cause, FileName, Location};
use crate::format::image_info::{ImageInfo, Kind};
use crate::kernel::figures::{Field, Figures};
use crate::kernel::names::Name;
use crate::wording::sheet::Cell;

/// The value of `schema`.
pub const SCHEMA: u32 = 1;

/// An item of `notes` or `errors`.
#[derive(Serialize)]
pub struct Remark {
    #[serde(flatten)]
    file: FileName,
    message: String,
}

impl Remark {
    /// A remark on the file that `location` is in.
    pub fn new(location: &Location, message: String) -> Remark {
        let file = FileName(location.clone());
        Remark { file, message }
    }
}

/// One image.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ImageRow<'a> {
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// A bundle entry's ID.
    pub id: Option<&'a str>,
    /// `None` for the host.
    pub target: Option<&'a str>,
    /// What it holds.
    pub kind: Kind,
    /// Its length once decompressed.
    pub size: u64,
    /// Its bytes in the container, or its share of a stream.
    pub stored_size: u64,
    /// `zstd`, `zlib` or `lz4`.
    pub compression: Option<&'static str>,
    /// Whether an earlier image of the container has the same ID.
    pub duplicate: bool,
    /// Where it starts in the file on disk, unless it is compressed.
    pub offset: Option<u64>,
    /// That of an AMD code object, or the ISA of PTX.
    pub version: Option<String>,
}

impl<'a> ImageRow<'a> {
    /// The row for `image`.
    pub fn new(location: Location, image: &'a ImageInfo) -> Self {
        ImageRow {
            location,
            id: image.id.as_ref().map(|id| id.as_str()),
            target: image.target.as_deref(),
            kind: image.kind,
            size: image.size,
            stored_size: image.stored_size,
            compression: image.compression.map(|method| method.name()),
            duplicate: image.duplicate_of.is_some(),
            offset: image.offset,
            version: match image.version {
                Some(Version::CodeObject(version)) => Some(version.to_string()),
                Some(Version::PtxIsa(major, minor)) => Some(format!("{major}.{minor}")),
                _ => None,
            },
        }
    }
}

/// The image that a kernel is in.
#[derive(Debug)]
#[non_exhaustive]
pub struct Origin {
    /// Where it is.
    pub location: Location,
    /// Its label or, without one, its own target.
    pub target: Target,
    /// The same as text.
    pub target_name: String,
    /// Machine code or PTX.
    pub kind: Kind,
}

/// One kernel in one image, in a form that outlives its code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelRow {
    /// The image.
    pub origin: Arc<Origin>,
    /// The mangled name.
    pub name: Name,
    /// What it uses.
    pub figures: Figures,
    /// `None` if they were not asked for, or are not recorded.
    pub arguments: Option<Arc<[Argument]>>,
    /// What would raise its occupancy, if that was asked for.
    pub next_step: Option<Box<NextStep>>,
}

/// One key of a [`KernelRow`].
#[derive(Clone, Copy)]
pub struct Column {
    /// The key in JSON, and the heading in CSV.
    pub key: &'static str,
    read: Read,
}

#[derive(Clone, Copy)]
enum Read {
    Text(fn(&KernelRow) -> Cow<'_, str>),
    Value(fn(&KernelRow) -> Value),
    Figure(Field),
}

impl Column {
    /// All of them in order, the last two being `demangled` and `args`.
    #[rustfmt::skip]
    pub fn all() -> impl Iterator<Item = Column> {
        let before = [
            ("path", Read::Text(|row| row.origin.location.path().to_string_lossy())),
            ("members", Read::Value(|row| row.origin.location.members().into())),
            ("section", Read::Value(|row| row.origin.location.section().into())),
            ("container", Read::Value(|row| row.origin.location.container().into())),
            ("image", Read::Value(|row| row.origin.location.image().into())),
            ("target", Read::Text(|row| row.origin.target_name.as_str().into())),
            ("kind", Read::Text(|row| row.origin.kind.name().into())),
            ("name", Read::Text(|row| row.name.as_str().into())),
        ];
        let figures = Field::all().map(|field| (field.key(), Read::Figure(field)));
        let after = [
            ("scratch_is_lower_bound", Read::Value(|row| row.figures.scratch_is_lower_bound.into())),
            ("limiter", Read::Value(|row| row.figures.limiter.map(Limiter::key).into())),
            ("demangled", Read::Text(|row| row.name.demangled().into())),
            ("args", Read::Value(|row| json!(row.arguments))),
        ];
        before.into_iter().chain(figures).chain(after).map(|(key, read)| Column { key, read })
    }

    /// Its value in `row`.
    pub fn cell(self, row: &KernelRow) -> Cell<'_> {
        match self.read {
            Read::Text(read) => Cell::Text(read(row)),
            Read::Value(read) => Cell::Value(read(row)),
            Read::Figure(field) => Cell::Value(row.figures.get(field).into()),
        }
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Argument {
    /// Where it lies in the argument block.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// AMD's value kind, such as `global_buffer`.
    pub kind: Option<String>,
    /// Its type in the source or in the PTX.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// Its name there.
    pub name: Option<String>,
}

impl Argument {
    /// `None` if the file does not record them.
    pub(crate) fn all_of(kernel: &Kernel<'_>) -> Result<Option<Arc<[Argument]>>, Cause> {
        if matches!(kernel.detail, Detail::Amdgpu(detail) if detail.lacks_metadata) {
            return Ok(None);
        }
        let own = |arg: gpu_code_object::Arg<'_>| Argument {
            offset: arg.offset,
            size: arg.size,
            kind: arg.kind.map(Into::into),
            type_name: arg.type_name.map(Into::into),
            name: arg.name.map(Into::into),
        };
        Ok(Some(kernel.args()?.into_iter().map(own).collect()))
    }
}

/// Serializes as `{"rocm": "6.2", "driver": 550}`.
pub fn needs<S: Serializer>(needs: &Needs, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Needs", 2)?;
    fields.serialize_field("rocm", &needs.rocm.map(|rocm| rocm.to_string()))?;
    fields.serialize_field("driver", &needs.driver.map(|driver| driver.major()))?;
    fields.end()
}
