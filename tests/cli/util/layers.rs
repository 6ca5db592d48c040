//! Tar streams and container images, written and read with the `tar` crate alone.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Archive, Builder, EntryType, Header};

#[derive(Clone, PartialEq, Eq)]
pub enum Item {
    File(Vec<u8>),
    HardLink(String),
    Symlink(String),
}

impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Item::File(contents) => write!(f, "{} bytes, {:.8}", contents.len(), sha256(contents)),
            Item::HardLink(target) => write!(f, "hard link to {target}"),
            Item::Symlink(target) => write!(f, "symbolic link to {target}"),
        }
    }
}

pub type Items = Vec<(String, Item)>;

pub fn file(name: &str, contents: impl AsRef<[u8]>) -> (String, Item) {
    (name.into(), Item::File(contents.as_ref().into()))
}

pub fn hard_link(name: &str, target: &str) -> (String, Item) {
    (name.into(), Item::HardLink(target.into()))
}

pub fn symlink(name: &str, target: &str) -> (String, Item) {
    (name.into(), Item::Symlink(target.into()))
}

pub fn tar(items: &[(String, Item)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (name, item) in items {
        let mut header = Header::new_gnu();
        header.set_mode(0o751);
        header.set_uid(12);
        header.set_mtime(34);
        header.set_size(0);
        match item {
            Item::File(contents) => {
                header.set_size(contents.len() as u64);
                builder.append_data(&mut header, name, &contents[..])
            }
            Item::HardLink(target) | Item::Symlink(target) => {
                let is_hard = matches!(item, Item::HardLink(_));
                header.set_entry_type(if is_hard {
                    EntryType::Link
                } else {
                    EntryType::Symlink
                });
                builder.append_link(&mut header, name, target)
            }
        }
        .unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(data: &[u8]) -> Vec<u8> {
    zstd::encode_all(data, 3).unwrap()
}

pub fn decoded(data: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    match data {
        [0x1f, 0x8b, ..] => {
            _ = flate2::read::GzDecoder::new(data)
                .read_to_end(&mut plain)
                .unwrap()
        }
        [0x28, 0xb5, ..] => plain = zstd::decode_all(data).unwrap(),
        _ => plain = data.into(),
    }
    plain
}

/// It fails if an entry other than a whiteout has lost the attributes that [`tar`] gives.
pub fn untar(data: &[u8]) -> Items {
    let plain = decoded(data);
    let describe = |entry: std::io::Result<tar::Entry<'_, &[u8]>>| {
        let (mut entry, mut contents) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut contents).unwrap();
        let name = entry.path().unwrap().to_str().unwrap().to_owned();
        let target = || entry.link_name().unwrap().unwrap().to_str().unwrap().into();
        let header = entry.header();
        let attributes = (header.mode().ok(), header.uid().ok(), header.mtime().ok());
        assert!(name.contains(".wh.") || attributes == (Some(0o751), Some(12), Some(34)));
        match header.entry_type() {
            EntryType::Link => (name, Item::HardLink(target())),
            EntryType::Symlink => (name, Item::Symlink(target())),
            _ => (name, Item::File(contents)),
        }
    };
    Archive::new(&plain[..])
        .entries()
        .unwrap()
        .map(describe)
        .collect()
}

pub fn sha256(data: &[u8]) -> String {
    format!("{:x}", Sha256::digest(data))
}

/// The files of an OCI layout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout(pub BTreeMap<String, Vec<u8>>);

impl Layout {
    /// With one image, which Docker can load too.
    pub fn of(layers: &[Vec<u8>]) -> Layout {
        let mut layout = Layout::default();
        let descriptor = layout.add_image(layers);
        let manifest = layout.json(&descriptor);
        let paths: Vec<_> = manifest["layers"]
            .as_array()
            .unwrap()
            .iter()
            .map(path)
            .collect();
        let docker =
            json!([{"Config": path(&manifest["config"]), "RepoTags": ["a:1"], "Layers": paths}]);
        layout
            .0
            .insert("manifest.json".into(), docker.to_string().into());
        layout.set_index(&[descriptor]);
        layout
    }

    pub fn add(&mut self, kind: &str, data: impl AsRef<[u8]>) -> Value {
        let (data, kind) = (data.as_ref(), format!("application/vnd.oci.image.{kind}"));
        let digest = format!("sha256:{}", sha256(data));
        let descriptor = json!({"mediaType": kind, "digest": digest, "size": data.len()});
        self.0.insert(path(&descriptor), data.into());
        descriptor
    }

    pub fn add_image(&mut self, layers: &[Vec<u8>]) -> Value {
        let diff_id = |layer: &Vec<u8>| format!("sha256:{}", sha256(&decoded(layer)));
        let rootfs = json!({"diff_ids": layers.iter().map(diff_id).collect::<Vec<_>>()});
        let config = json!({"config": {"Entrypoint": ["run"]}, "unknown": 1, "rootfs": rootfs});
        let config = self.add("config.v1+json", config.to_string());
        let layers: Vec<_> = layers
            .iter()
            .map(|it| self.add("layer.v1.tar", it))
            .collect();
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        let mut descriptor = self.add("manifest.v1+json", manifest.to_string());
        descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": "1"});
        descriptor
    }

    pub fn set_index(&mut self, manifests: &[Value]) {
        let index = json!({"schemaVersion": 2, "manifests": manifests});
        self.0.insert("index.json".into(), index.to_string().into());
        self.0.insert("oci-layout".into(), b"{}".into());
    }

    pub fn from_archive(archive: &[u8]) -> Layout {
        let contents = |(name, item)| match item {
            Item::File(contents) => (name, contents),
            _ => panic!("{name} is a link"),
        };
        Layout(untar(archive).into_iter().map(contents).collect())
    }

    pub fn archive(&self) -> Vec<u8> {
        tar(&self
            .0
            .iter()
            .map(|(name, data)| file(name, data))
            .collect::<Vec<_>>())
    }

    /// It fails unless the blob is as the descriptor says.
    pub fn blob(&self, descriptor: &Value) -> &[u8] {
        let blob = &self.0[&path(descriptor)];
        assert_eq!(descriptor["digest"], format!("sha256:{}", sha256(blob)));
        assert_eq!(descriptor["size"], blob.len());
        blob
    }

    pub fn json(&self, descriptor: &Value) -> Value {
        serde_json::from_slice(self.blob(descriptor)).unwrap()
    }

    pub fn manifests(&self) -> Vec<Value> {
        let index: Value = serde_json::from_slice(&self.0["index.json"]).unwrap();
        index["manifests"].as_array().unwrap().clone()
    }

    /// Those of one image, as they are stored. It fails on a wrong diff ID or a changed config.
    pub fn layers(&self, image: usize) -> Vec<Vec<u8>> {
        let manifest = self.json(&self.manifests()[image]);
        let config = self.json(&manifest["config"]);
        assert_eq!(
            (&config["config"]["Entrypoint"][0], &config["unknown"]),
            (&json!("run"), &json!(1))
        );
        let layers = manifest["layers"].as_array().unwrap().iter();
        let layers: Vec<Vec<u8>> = layers.map(|it| self.blob(it).into()).collect();
        for (position, layer) in layers.iter().enumerate() {
            let diff_id = format!("sha256:{}", sha256(&decoded(layer)));
            assert_eq!(config["rootfs"]["diff_ids"][position], diff_id);
        }
        layers
    }
}

pub fn path(descriptor: &Value) -> String {
    format!(
        "blobs/{}",
        descriptor["digest"].as_str().unwrap().replace(':', "/")
    )
}
