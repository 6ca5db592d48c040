//! Gives new layers their names, and has configs, manifests and indexes follow.
//!
//! The JSON is edited as it is, so that tags, platforms, history and unknown fields stay.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::find::{Found, Image, blob_name, is_image, items, subject, text};
use super::store::{DOCKER_MANIFEST, DOCKER_TAGS, Edits, OCI_INDEX, Store, hash_in};
use crate::error::Cause;
use crate::format::archive::tar::{Written, digest};
use crate::io::source::{Bytes, Rope};

/// Annotations with these words hold offsets into a layer.
const LAYER_INDEXES: [&str; 2] = ["zstd-chunked", "stargz"];

/// A new file.
#[derive(Clone)]
struct Blob {
    name: String,
    digest: String,
    size: u64,
}

/// With its diff ID. `None` for a layer that keeps its bytes.
type NewLayer = Option<(Blob, String)>;

struct Relinker<'a> {
    store: &'a Store,
    layers: HashMap<Image, Vec<NewLayer>>,
    written: BTreeMap<String, (String, Rope)>,
    /// The hashes of the manifests and indexes that have changed or gone.
    stale: BTreeSet<String>,
    /// The signatures and attestations that speak of those.
    dropped: BTreeSet<String>,
    /// What has become of each manifest and index, in this round.
    done: HashMap<String, Option<Blob>>,
}

pub fn relink(
    store: &Store,
    found: &Found,
    mut layers: HashMap<&Image, Vec<Option<Written>>>,
) -> Result<Edits, Cause> {
    let mut relinker = Relinker {
        store,
        layers: HashMap::new(),
        written: BTreeMap::new(),
        stale: BTreeSet::new(),
        dropped: BTreeSet::new(),
        done: HashMap::new(),
    };
    for image in &found.images {
        let mut new = Vec::new();
        for (name, written) in image.iter().zip(layers.remove(image).unwrap_or_default()) {
            new.push(match written {
                Some(Written { stored, digest }) => {
                    let blob = relinker.write(name, stored)?;
                    Some((blob.clone(), digest.unwrap_or(blob.digest)))
                }
                None => None,
            });
        }
        if new.iter().any(Option::is_some) {
            relinker.layers.insert(image.clone(), new);
        }
    }
    if let Some(old) = store.json(OCI_INDEX)? {
        // A signature can come before what it signs, and can be signed itself.
        let (mut new, mut stale) = (old.clone(), None);
        while stale.replace(relinker.stale.len()) != Some(relinker.stale.len()) {
            new = old.clone();
            relinker.done.clear();
            relinker.index(&mut new)?;
        }
        relinker.replace(OCI_INDEX, &old, &new);
    }
    relinker.docker()?;

    // The layers are left out of this, since only their names count.
    let mut after = store.clone();
    for (name, (_, contents)) in &relinker.written {
        let is_layer = |it: &NewLayer| it.as_ref().is_some_and(|(blob, _)| blob.name == *name);
        if !relinker.layers.values().flatten().any(is_layer) {
            after.files.insert(name.clone(), contents.to_bytes()?);
        }
    }
    let used = Found::follow(&after)?.used;
    let mut edits = Edits {
        written: relinker.written,
        removed: found.used.difference(&used).cloned().collect(),
        remarks: Vec::new(),
    };
    edits.removed.retain(|name| store.files.contains_key(name));
    (edits.written).retain(|name, (old, _)| {
        name == old || used.contains(name) && !store.files.contains_key(name)
    });
    for digest in relinker.dropped {
        let remark = format!("the signature or attestation {digest} speaks of the old bytes");
        edits.remarks.push(remark + ", and was left out");
    }
    Ok(edits)
}

impl Relinker<'_> {
    /// Adds the successor of the file `old`, named by its hash in the way of that one.
    fn write(&mut self, old: &str, contents: Rope) -> Result<Blob, Cause> {
        let (digest, size) = (digest(&contents)?, contents.len());
        let hash = &digest["sha256:".len()..];
        let name = match hash_in(old) {
            _ if old.starts_with("blobs/") => format!("blobs/sha256/{hash}"),
            Some(old_hash) if !old.contains('/') => old.replace(old_hash, hash),
            _ => format!("{hash}.{}", old.rsplit_once('.').map_or("tar", |it| it.1)),
        };
        self.written.insert(name.clone(), (old.into(), contents));
        Ok(Blob { name, digest, size })
    }

    fn write_json(&mut self, old: &str, json: &Value) -> Result<Blob, Cause> {
        self.write(old, Bytes::from(json.to_string().into_bytes()).into())
    }

    fn replace(&mut self, name: &str, old: &Value, new: &Value) {
        if old != new {
            let contents = Bytes::from(new.to_string().into_bytes()).into();
            self.written.insert(name.into(), (name.into(), contents));
        }
    }

    fn index(&mut self, index: &mut Value) -> Result<(), Cause> {
        let Some(descriptors) = index.get_mut("manifests").and_then(Value::as_array_mut) else {
            return Ok(());
        };
        for mut descriptor in std::mem::take(descriptors) {
            let name = self.store.resolve(&blob_name(&descriptor));
            let old = self.store.json(&name)?.unwrap_or_default();
            let hash = hash_in(&name).unwrap_or_default().to_owned();
            if subject(&descriptor, &old).is_some_and(|it| self.stale.contains(it)) {
                self.dropped.insert(text(&descriptor["digest"]).into());
                self.stale.insert(hash);
                continue;
            }
            if !self.done.contains_key(&name) {
                let mut new = old.clone();
                self.index(&mut new)?;
                self.manifest(&mut new)?;
                let blob = (new != old).then(|| self.write_json(&name, &new));
                self.done.insert(name.clone(), blob.transpose()?);
            }
            if let Some(blob) = &self.done[&name] {
                describe(&mut descriptor, blob);
                self.stale.insert(hash);
            }
            descriptors.push(descriptor);
        }
        Ok(())
    }

    fn manifest(&mut self, manifest: &mut Value) -> Result<(), Cause> {
        let name = |descriptor| self.store.resolve(&blob_name(descriptor));
        let image: Image = items(&manifest["layers"]).iter().map(name).collect();
        let Some(layers) = self.layers.get(&image).filter(|_| is_image(manifest)) else {
            return Ok(());
        };
        let (config, layers) = (name(&manifest["config"]), layers.clone());
        describe(&mut manifest["config"], &self.config(&config, &layers)?);
        for (position, new) in layers.iter().enumerate() {
            if let Some((blob, _)) = new {
                describe(&mut manifest["layers"][position], blob);
            }
        }
        Ok(())
    }

    fn config(&mut self, name: &str, layers: &[NewLayer]) -> Result<Blob, Cause> {
        let mut config = self.store.json(name)?.unwrap_or_default();
        for (position, new) in layers.iter().enumerate() {
            if let Some((_, diff_id)) = new {
                config["rootfs"]["diff_ids"][position] = diff_id.as_str().into();
            }
        }
        self.write_json(name, &config)
    }

    fn docker(&mut self) -> Result<(), Cause> {
        let Some(old) = self.store.json(DOCKER_MANIFEST)? else {
            return Ok(());
        };
        let (mut new, mut renamed) = (old.clone(), HashMap::new());
        for item in new.as_array_mut().into_iter().flatten() {
            let name = |value| self.store.resolve(text(value));
            let image: Image = items(&item["Layers"]).iter().map(name).collect();
            let Some(layers) = self.layers.get(&image).cloned() else {
                continue;
            };
            item["Config"] = self.config(&name(&item["Config"]), &layers)?.name.into();
            for (position, (old, new)) in image.iter().zip(layers).enumerate() {
                let Some((blob, diff_id)) = new else { continue };
                item["Layers"][position] = blob.name.as_str().into();
                let hash = hash_in(old).unwrap_or_default();
                if let Some(sources) = item.get_mut("LayerSources").and_then(Value::as_object_mut)
                    && let Some(mut source) = sources.shift_remove(&format!("sha256:{hash}"))
                {
                    describe(&mut source, &blob);
                    sources.insert(diff_id, source);
                }
                if !old.ends_with("layer.tar") {
                    renamed.insert(hash.to_owned(), blob.digest["sha256:".len()..].to_owned());
                }
            }
        }
        self.replace(DOCKER_MANIFEST, &old, &new);

        // It gives each tag the name of its top layer.
        let old = self.store.json(DOCKER_TAGS)?.unwrap_or_default();
        let mut new = old.clone();
        for layer in values(&mut new).flat_map(values) {
            if let Some(hash) = renamed.get(text(layer)) {
                *layer = hash.as_str().into();
            }
        }
        self.replace(DOCKER_TAGS, &old, &new);
        Ok(())
    }
}

fn values(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object
        .as_object_mut()
        .into_iter()
        .flat_map(|it| it.values_mut())
}

/// Points a descriptor at `blob`, and drops what it knew of the old one.
fn describe(descriptor: &mut Value, blob: &Blob) {
    let Some(fields) = descriptor.as_object_mut() else {
        return;
    };
    fields.insert("digest".into(), blob.digest.as_str().into());
    fields.insert("size".into(), blob.size.into());
    fields.retain(|key, _| key != "data" && key != "urls");
    if let Some(annotations) = fields.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !LAYER_INDEXES.iter().any(|word| key.contains(word)));
    }
}
