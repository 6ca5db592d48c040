//! Follows an OCI index and Docker's `manifest.json` down to the layers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::store::{DOCKER_MANIFEST, OCI_INDEX, Store};
use crate::error::Cause;

/// Real indexes nest two deep.
const MAX_INDEX_DEPTH: usize = 8;

/// The names of its layers' files, lowest first. Tags and configs with the same layers are one image.
pub type Image = Vec<String>;

#[derive(Default)]
pub struct Found {
    pub images: Vec<Image>,
    /// What the configs say of each layer's decoded bytes.
    pub diff_ids: BTreeMap<String, BTreeSet<String>>,
    /// The files that a manifest or an index names.
    pub used: BTreeSet<String>,
    /// Those that a descriptor names as layers, of images or of other artifacts.
    pub blobs: BTreeSet<String>,
    /// The blobs of artifacts that are neither images nor statements about one.
    pub foreign: BTreeSet<String>,
    /// An index may name platforms that were not pulled.
    absent: Option<String>,
    /// A layer that is missing from an image that has others.
    incomplete: Option<String>,
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn blob_name(descriptor: &Value) -> String {
    format!(
        "blobs/{}",
        text(&descriptor["digest"]).replacen(':', "/", 1)
    )
}

/// The digest of the manifest that a signature or an attestation speaks of, in hex.
pub fn subject<'a>(descriptor: &'a Value, manifest: &'a Value) -> Option<&'a str> {
    let annotations = &descriptor["annotations"];
    let digests = [
        &manifest["subject"]["digest"],
        &annotations["vnd.docker.reference.digest"],
    ];
    // cosign files its signatures under the tag `sha256-HEX.sig`.
    let tag = text(&annotations["org.opencontainers.image.ref.name"]);
    let by_tag = || tag.split_once("sha256-")?.1.get(..64);
    (digests
        .iter()
        .find_map(|it| text(it).strip_prefix("sha256:")))
    .or_else(by_tag)
}

impl Found {
    pub fn in_store(store: &Store) -> Result<Found, Cause> {
        let found = Found::follow(store)?;
        match (&found.incomplete, &found.absent) {
            (Some(name), _) => Err(missing(name)),
            (_, Some(name)) if found.images.is_empty() => Err(missing(name)),
            _ => Ok(found),
        }
    }

    /// Like [`in_store`](Self::in_store), but layers may be missing.
    pub fn follow(store: &Store) -> Result<Found, Cause> {
        let mut found = Found::default();
        if let Some(index) = store.json(OCI_INDEX)? {
            found.index(store, &index, 0)?;
        }
        for image in items(&store.json(DOCKER_MANIFEST)?.unwrap_or_default()) {
            let layers = items(&image["Layers"])
                .iter()
                .map(|it| store.resolve(text(it)));
            found.image(
                store,
                &store.resolve(text(&image["Config"])),
                layers.collect(),
            )?;
        }
        Ok(found)
    }

    fn index(&mut self, store: &Store, index: &Value, depth: usize) -> Result<(), Cause> {
        if depth > MAX_INDEX_DEPTH {
            return Err(Cause::Damaged("its indexes nest too deep".into()));
        }
        for descriptor in items(&index["manifests"]) {
            let name = self.blob(store, descriptor)?;
            let Some(manifest) = store.json(&name)? else {
                self.absent = Some(name);
                continue;
            };
            if !self.used.insert(name) {
                continue;
            }
            self.index(store, &manifest, depth + 1)?;
            let Some(layers) = manifest["layers"].as_array() else {
                continue;
            };
            let names = layers.iter().map(|it| self.blob(store, it));
            let names = names.collect::<Result<Vec<_>, _>>()?;
            let config = self.blob(store, &manifest["config"])?;
            self.blobs.extend(names.iter().cloned());
            self.used
                .extend(names.iter().cloned().chain([config.clone()]));
            if is_image(&manifest) {
                self.image(store, &config, names)?;
            } else if subject(descriptor, &manifest).is_none() {
                self.foreign.extend(names);
            }
        }
        Ok(())
    }

    fn blob(&self, store: &Store, descriptor: &Value) -> Result<String, Cause> {
        let name = store.resolve(&blob_name(descriptor));
        match store.files.get(&name) {
            Some(bytes) if descriptor["size"] != bytes.len() => Err(Cause::Damaged(format!(
                "{name}: it has {} bytes, not the declared {}",
                bytes.len(),
                descriptor["size"]
            ))),
            _ => Ok(name),
        }
    }

    fn image(&mut self, store: &Store, config: &str, layers: Image) -> Result<(), Cause> {
        self.used
            .extend(layers.iter().cloned().chain([config.into()]));
        let is_there = |name: &&String| store.files.contains_key(*name);
        if let Some(name) = layers.iter().find(|name| !is_there(name)) {
            if layers.iter().any(|name| is_there(&name)) {
                self.incomplete = Some(name.clone());
            }
            self.absent = Some(name.clone());
            return Ok(());
        }
        let json = store.json(config)?.ok_or_else(|| missing(config))?;
        let diff_ids = items(&json["rootfs"]["diff_ids"]);
        if diff_ids.len() != layers.len() {
            let fault = format!("{config}: it does not have one diff ID for each layer");
            return Err(Cause::Damaged(fault));
        }
        for (layer, diff_id) in layers.iter().zip(diff_ids) {
            let declared = self.diff_ids.entry(layer.clone()).or_default();
            declared.insert(text(diff_id).into());
        }
        if !self.images.contains(&layers) {
            self.images.push(layers);
        }
        Ok(())
    }
}

/// Attestations have an image's config too, and JSON for layers.
pub fn is_image(manifest: &Value) -> bool {
    let config = text(&manifest["config"]["mediaType"]);
    let is_tar = |layer: &Value| text(&layer["mediaType"]).contains(".tar");
    (config.ends_with("image.config.v1+json") || config.ends_with("container.image.v1+json"))
        && items(&manifest["layers"]).iter().all(is_tar)
}

fn missing(name: &str) -> Cause {
    Cause::Damaged(format!("{name}: the image needs it, and it is not there"))
}
