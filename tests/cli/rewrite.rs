//! `shrink`, `replace`, and `prune` on wheels and directories.

mod directories;
mod images;
#[cfg(target_os = "linux")]
mod in_place;
mod nesting;
mod packages;
mod refusals;
mod replace;
mod runtimes;
mod shrink;
mod stacks;
mod strip;
mod wheels;

use serde_json::Value;

use crate::util::Dir;

const HOST: &str = "host-x86_64-unknown-linux-gnu-";
const GFX906: &str = "hipv4-amdgcn-amd-amdhsa--gfx906";
const GFX908: &str = "hipv4-amdgcn-amd-amdhsa--gfx908";

/// The target, kind and bytes of each image that `arguments` select, in order.
fn contents(dir: &Dir, arguments: &str) -> Vec<(String, Vec<u8>)> {
    let _ = std::fs::remove_dir_all(dir.path("extracted"));
    let report = dir
        .run(&format!("unbundle --json -o extracted {arguments}"))
        .succeeds()
        .json();
    let describe = |image: &Value| {
        let file = format!("extracted/{}", image["file"].as_str().unwrap());
        (
            format!("{} {}", image["target"], image["kind"]),
            dir.read(file),
        )
    };
    let images: Vec<_> = report["images"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect();
    assert!(!images.is_empty());
    images
}

/// The line that `pip` expects in `RECORD`.
fn record_line(name: &str, contents: &[u8]) -> String {
    use base64::Engine;
    use sha2::Digest;
    let hash =
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(sha2::Sha256::digest(contents));
    format!("{name},sha256={hash},{}\r\n", contents.len())
}
