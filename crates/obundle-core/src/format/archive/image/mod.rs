//! Container images: OCI layouts, oci-archives and docker-archives. Their members are the files
//! that a container would see.

mod find;
mod relink;
mod store;

use std::collections::HashMap;
use std::sync::Arc;

use super::codec::ZSTD_LEVEL;
use super::stack::{Layer, Stack};
use super::tar::{Tar, digest};
use crate::error::{Cause, Resource};
use crate::format::file::{Access, Contents, Member, Parts, Sink};
use crate::wording::grouped;
use find::Found;
use store::hash_in;
pub use store::{Edits, Store};

/// Whether a file of this name may be part of an image, whose manifests hold its hash.
pub fn is_named_as_blob(name: &str) -> bool {
    name == "layer.tar" || hash_in(name).is_some_and(|hash| name.split('.').next() == Some(hash))
}

/// One for each image. Each is judged and rebuilt on its own, since what a shared layer shows
/// depends on the layers above it.
fn stacks(store: &Store, found: &Found, access: Access<'_>) -> Result<Vec<Stack>, Cause> {
    let (mut tars, mut stacks) = (HashMap::new(), Vec::new());
    for (name, diff_ids) in &found.diff_ids {
        let (tar, ending) = Tar::open(&store.files[name], access, access.checks_digests);
        ending.map_err(|cause| match cause {
            Cause::Damaged(fault) => Cause::Damaged(format!("{name}: {fault}")),
            other => other,
        })?;
        let is_wrong = |id: &String| id.starts_with("sha256:") && tar.digest() != Some(id);
        if access.checks_digests && diff_ids.iter().any(is_wrong) {
            let fault = format!("{name}: it does not match its diff ID");
            return Err(Cause::Damaged(fault));
        }
        tars.insert(name, tar);
    }
    if access.checks_digests {
        check_digests(store, found, &tars)?;
    }
    for (number, image) in found.images.iter().enumerate() {
        let root = (found.images.len() > 1).then(|| format!("image {number}"));
        let layers = image.iter().map(|name| Layer {
            tar: tars[name].clone(),
            name: Some(name.clone()),
            root: root.clone().unwrap_or_default().into(),
        });
        let layers: Vec<Layer> = layers.collect();
        // Manifests can name one layer any number of times.
        let entries = layers.iter().map(|it| it.tar.entries().len() as u64).sum();
        let count = found.images.len() as u64;
        (access.budget).check_room(Resource::Entries, count.saturating_mul(entries))?;
        stacks.push(Stack::new(layers, true, access));
    }
    Ok(stacks)
}

fn check_digests(
    store: &Store,
    found: &Found,
    tars: &HashMap<&String, Arc<Tar>>,
) -> Result<(), Cause> {
    for name in &found.blobs {
        let (Some(bytes), Some(hash)) = (store.files.get(name), hash_in(name)) else {
            continue;
        };
        let plain = tars.get(name).filter(|tar| !tar.is_compressed());
        let actual = match plain.and_then(|tar| tar.digest()) {
            Some(known) => known.to_owned(),
            None => digest(&bytes.clone().into())?,
        };
        if !actual.ends_with(hash) {
            let fault = format!("{name}: it does not match its digest");
            return Err(Cause::Damaged(fault));
        }
    }
    Ok(())
}

pub fn list(store: &Store, access: Access<'_>, sink: &mut dyn Sink) -> Result<(), Cause> {
    let found = Found::in_store(store)?;
    sink.unpacked(&Default::default(), 0);
    for stack in stacks(store, &found, access)? {
        stack.list(sink)?;
    }
    // What lies beside the images is read too, but for the blobs that nothing uses any more.
    for (name, bytes) in &store.files {
        let is_blob = found.used.contains(name) || hash_in(name).is_some();
        if (found.foreign.contains(name) || !is_blob) && (access.is_wanted)(bytes) {
            sink.member(Member {
                name: name.clone().into(),
                contents: Contents::Stored(bytes.clone()),
            })?;
        }
    }
    Ok(())
}

pub fn rebuild(store: &Store, mut access: Access<'_>, parts: &Parts<'_>) -> Result<Edits, Cause> {
    access.checks_digests = false;
    let found = Found::in_store(store)?;
    let (mut first_member, mut remarks, mut layers) = (0, Vec::new(), HashMap::new());
    for (image, stack) in found.images.iter().zip(stacks(store, &found, access)?) {
        let new = stack.rebuild(parts, first_member, ZSTD_LEVEL)?;
        first_member += stack.member_count();
        remarks.extend(new.remarks);
        if let hidden @ 1.. = stack.hidden_size() {
            let hidden = grouped(hidden);
            remarks.push(format!(
                "{hidden} bytes stay in files that later layers hide"
            ));
        }
        layers.insert(image, new.layers);
    }
    let mut edits = relink::relink(store, &found, layers)?;
    edits.remarks.extend(remarks);
    Ok(edits)
}
