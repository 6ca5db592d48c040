//! One file to be bundled, and the ID that it gets.

use std::path::{Path, PathBuf};

use gpu_code_object::{CodeObject, Target, runtime};
use offload_bundle::{EntryId, Format};

use crate::error::{Cause, Error, Locate, Location, Result};
use crate::format::image_info::Kind;
use crate::io::source::Bytes;

/// Takes a warning.
pub type Warn<'a> = dyn Fn(String) + 'a;

/// A file to be bundled.
#[derive(Debug)]
pub struct Input {
    /// Its entry's ID.
    pub id: EntryId,
    /// What messages call it.
    pub path: PathBuf,
    /// Its contents.
    pub bytes: Bytes,
}

impl Input {
    /// Opens a code object. `label` is a target or an entry ID, and by default the file's own target.
    pub fn open(path: &Path, label: Option<&str>, warn: &Warn<'_>) -> Result<Input> {
        let location = Location::of_path(path);
        let bytes = Bytes::open(path).at(&location)?;
        let warn = |problem| warn(format!("'{location}' is {problem}; it will not load"));
        let id = entry_id(label, &bytes, &warn).at(&location)?;
        bytes.release();
        Ok(Input {
            id,
            path: path.into(),
            bytes,
        })
    }

    pub(super) fn error(&self, cause: impl Into<Cause>) -> Error {
        cause.into().at(&Location::of_path(&self.path))
    }
}

fn entry_id(label: Option<&str>, bytes: &[u8], warn: &Warn<'_>) -> Result<EntryId, Cause> {
    let object = Kind::of(bytes)
        .is_code_object()
        .then(|| CodeObject::parse(bytes));
    let (object, format) = (object.transpose()?, Format::detect(bytes));
    let version = object.as_ref().and_then(CodeObject::version);
    let id = match (label, &object) {
        (Some(label), _) => match (label.parse::<Target>(), label.parse::<EntryId>()) {
            (_, Ok(id)) if id.has_known_architecture() => id,
            (Ok(target), _) => runtime::entry_id(&target, version).parse()?,
            _ => {
                return Err(Cause::Unsupported(format!(
                    "'{label}' is not a target such as gfx906, gfx908:xnack- or sm_75, nor an entry ID"
                )));
            }
        },
        (None, Some(object)) => runtime::entry_id(object.target(), version).parse()?,
        (None, None) => {
            return Err(Cause::unsupported(match format {
                Some(Format::Binary | Format::Compressed | Format::Fatbin) => {
                    "this is a bundle already; `obundle unbundle` gives its code objects"
                }
                Some(Format::Object) => {
                    "this is a host file; `obundle unbundle` gives the code objects in it"
                }
                _ => "this is no code object, so its target has to be given: TARGET=FILE",
            }));
        }
    };
    if let (Some(object), Ok(label)) = (&object, id.target_id().parse::<Target>())
        && object.contradicts(&label)
    {
        warn(format!(
            "labelled {label}, but its code is for {}",
            object.target()
        ));
    }
    // Other contents may be meant for a loader that obundle does not know.
    match format {
        _ if object.is_some() || !id.is_hip() => {}
        Some(Format::Object) => warn("a host file".into()),
        Some(Format::Binary | Format::Compressed) => warn("a bundle already".into()),
        _ if bytes.is_empty() => warn("empty".into()),
        _ => {}
    }
    Ok(id)
}
