//! Edits to the files of a container image. An input has four choices and then, apart by 0xff, a
//! recipe for each of three layers and a text that takes the place of the index.

#![no_main]

use obundle_fuzz::layers::{gzip, layer, rewrite};
use sha2::{Digest, Sha256};

type Files = Vec<(String, Vec<u8>)>;

fn blob(files: &mut Files, kind: &str, bytes: Vec<u8>) -> String {
    let (hash, size) = (format!("{:x}", Sha256::digest(&bytes)), bytes.len());
    files.push((format!("blobs/sha256/{hash}"), bytes));
    format!(r#"{{"mediaType":"image.{kind}","digest":"sha256:{hash}","size":{size}}}"#)
}

/// In `index`, `@` stands for the image's descriptor.
fn image(recipes: &[&[u8]], index: Option<&[u8]>) -> Vec<u8> {
    let (mut files, mut layers, mut diff_ids) = (Files::new(), Vec::new(), Vec::new());
    for recipe in recipes {
        let plain = layer(&recipe[..recipe.len().min(16)]);
        diff_ids.push(format!("sha256:{:x}", Sha256::digest(&plain)));
        let stored = if recipe.len() % 2 == 0 {
            plain
        } else {
            gzip(&plain)
        };
        layers.push(blob(&mut files, "layer.v1.tar", stored));
    }
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    let config = format!(r#"{{"rootfs":{{"diff_ids":{diff_ids:?}}}}}"#);
    let config = blob(&mut files, "config.v1+json", config.into());
    let docker = format!(
        r#"[{{"Config":"{}","Layers":{names:?}}}]"#,
        files[names.len()].0
    );
    let manifest = format!(r#"{{"config":{config},"layers":[{}]}}"#, layers.join(","));
    let descriptor = blob(&mut files, "manifest.v1+json", manifest.into());
    let index = String::from_utf8_lossy(index.unwrap_or(br#"{"manifests":[@]}"#));
    files.push((
        "index.json".into(),
        index.replacen('@', &descriptor, 4).into(),
    ));
    files.push(("manifest.json".into(), docker.into()));
    files.push(("oci-layout".into(), Vec::new()));

    let mut builder = tar::Builder::new(Vec::new());
    for (name, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        builder
            .append_data(&mut header, name, &contents[..])
            .unwrap();
    }
    builder.into_inner().unwrap()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((choices, rest)) = data.split_first_chunk::<4>() {
        let parts: Vec<&[u8]> = rest.splitn(4, |byte| *byte == 0xff).collect();
        rewrite(
            &image(&parts[..parts.len().min(3)], parts.get(3).copied()),
            choices,
        );
    }
});
