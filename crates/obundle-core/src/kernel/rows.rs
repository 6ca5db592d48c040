//! The records that JSON, CSV and other languages get, with the keys that are promised.

use std::borrow::Cow;
use std::sync::Arc;

use gpu_code_object::{Detail, Kernel, Needs, Version};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::error::{Cause, FileName, Location};
use crate::format::image_info::{ImageInfo, Kind};
use crate::kernel::figures::Figures;
use crate::options::select::Selection;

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
    pub fn new(location: &Location, message: String) -> Remark {
        let file = FileName(location.clone());
        Remark { file, message }
    }
}

/// One image.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ImageRow<'a> {
    #[serde(flatten)]
    pub location: Location,
    pub id: Option<&'a str>,
    pub target: Option<&'a str>,
    pub kind: Kind,
    pub size: u64,
    pub stored_size: u64,
    pub compression: Option<&'static str>,
    pub duplicate: bool,
    pub offset: Option<u64>,
    pub version: Option<String>,
}

impl<'a> ImageRow<'a> {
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

/// One kernel in one image.
#[derive(Clone, Default, Serialize)]
pub struct KernelRow<'a> {
    #[serde(flatten)]
    pub location: Cow<'a, Location>,
    pub target: &'a str,
    pub kind: Kind,
    pub name: &'a str,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demangled: Option<&'a str>,
    /// `Some(None)` if the arguments were asked for and the file does not record them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Option<&'a [Argument]>>,
}

impl KernelRow<'_> {
    /// Whether `selection` admits the image that a saved row with this target and kind came from.
    pub fn is_selected(selection: &Selection, target: &str, kind: Kind) -> bool {
        let id = (kind == Kind::Amdgpu).then(|| format!("hipv4-amdgcn-amd-amdhsa--{target}"));
        selection.admits(&ImageInfo {
            id: id.and_then(|id| id.parse().ok()),
            kind,
            ..ImageInfo::labelled(target, 0)
        })
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Argument {
    pub offset: u32,
    pub size: u32,
    pub kind: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub name: Option<String>,
}

impl Argument {
    /// `None` if the file does not record them.
    pub fn all_of(kernel: &Kernel<'_>) -> Result<Option<Arc<[Argument]>>, Cause> {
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
