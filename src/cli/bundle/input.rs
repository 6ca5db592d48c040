//! One `[TARGET=]FILE` argument.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gpu_code_object::{CodeObject, Target, runtime};
use obundle_core::io::os::path_from_bytes;
use obundle_core::{Bytes, Kind};
use offload_bundle::{EntryId, Format};

use crate::dropin::duplicates::Input;
use crate::process::message::{self, quoted};

pub fn read(argument: &OsStr) -> Result<Input> {
    let word = argument.as_encoded_bytes();
    let (label, path) = match memchr::memchr(b'=', word).filter(|_| !Path::new(argument).exists()) {
        Some(at) => (
            Some(String::from_utf8_lossy(&word[..at]).trim().to_lowercase()),
            path_from_bytes(&word[at + 1..]),
        ),
        None => (None, argument.into()),
    };
    let bytes = Bytes::open(&path).with_context(|| quoted(&path))?;
    let id = entry_id(label.as_deref(), &bytes, &path).with_context(|| quoted(&path))?;
    bytes.release();
    Ok(Input { id, path, bytes })
}

fn entry_id(label: Option<&str>, bytes: &[u8], path: &Path) -> Result<EntryId> {
    let object = Kind::of(bytes)
        .is_code_object()
        .then(|| CodeObject::parse(bytes))
        .transpose()?;
    let format = Format::detect(bytes);
    let version = object.as_ref().and_then(CodeObject::version);
    let id = match (label, &object) {
        (Some(label), _) => match (label.parse::<Target>(), label.parse::<EntryId>()) {
            (_, Ok(id)) if id.has_known_architecture() => id,
            (Ok(target), _) => runtime::entry_id(&target, version).parse()?,
            _ => bail!(
                "'{label}' is not a target such as gfx906, gfx908:xnack- or sm_75, nor an entry ID"
            ),
        },
        (None, Some(object)) => runtime::entry_id(object.target(), version).parse()?,
        (None, None)
            if matches!(
                format,
                Some(Format::Binary | Format::Compressed | Format::Fatbin)
            ) =>
        {
            bail!("this is a bundle already; `obundle unbundle` gives its code objects")
        }
        (None, None) if format == Some(Format::Object) => {
            bail!("this is a host file; `obundle unbundle` gives the code objects in it")
        }
        (None, None) => bail!("this is no code object, so its target has to be given: TARGET=FILE"),
    };
    if let (Some(object), Ok(label)) = (&object, id.target_id().parse::<Target>())
        && object.contradicts(&label)
    {
        let (name, own) = (quoted(path), object.target());
        message::warning(format_args!(
            "{name} is labelled {label}, but its code is for {own}; it will not load"
        ));
    }
    // Other contents may be meant for a loader that obundle does not know.
    let mistake = match format {
        _ if object.is_some() || !id.is_hip() => None,
        Some(Format::Object) => Some("a host file"),
        Some(Format::Binary | Format::Compressed) => Some("a bundle already"),
        _ => bytes.is_empty().then_some("empty"),
    };
    if let Some(what) = mistake {
        message::warning(format_args!("{} is {what}; it will not load", quoted(path)));
    }
    Ok(id)
}
