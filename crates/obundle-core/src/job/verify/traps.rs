//! Asks the runtimes whether each image is loaded by a GPU that its label names.

use std::collections::HashSet;

use gpu_code_object::Needs;
use gpu_code_object::runtime::{Entry, Mismatch, Obstacle, Packing, Table, entry_id};

use super::Request;
use super::Severity::{self, Error, Warning};

/// Why a runtime does not load an image, or any image of a container.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trap {
    /// The image, unless the container as a whole is at fault.
    pub image: Option<usize>,
    /// As in a [`Finding`](super::Finding).
    pub severity: Severity,
    /// As in a [`Finding`](super::Finding).
    pub code: &'static str,
    /// What is wrong, and what cures it.
    pub message: String,
}

/// What keeps the oldest runtimes of `request`, or the newest, from loading the images of `table`.
pub fn traps(table: &Table, request: &Request) -> Vec<Trap> {
    let (mut traps, mut seen) = (too_new(table, request), HashSet::new());
    let releases = [Needs::new(request.rocm, request.driver), Needs::default()];
    let mismatches = releases.into_iter().flat_map(|it| table.mismatches(it));
    let found = mismatches.filter_map(|(entry, it)| trap(entry, &it, request));
    traps.extend(found.filter(|trap| seen.insert((trap.code, trap.image))));
    traps
}

fn too_new(table: &Table, request: &Request) -> Vec<Trap> {
    let whole = |severity, code, message| Trap {
        image: None,
        severity,
        code,
        message,
    };
    let mut traps = Vec::new();
    let needs = table.needs();
    if let Some((needed, given)) = needs.rocm.zip(request.rocm).filter(|(a, b)| a > b) {
        let message = format!("it needs ROCm {needed}, not {given}");
        traps.push(whole(Error, "runtime-too-old", message));
    }
    if let Some((needed, given)) = needs.driver.zip(request.driver).filter(|(a, b)| a > b) {
        let message = format!("it needs driver {needed}, not {given}");
        traps.push(whole(Error, "runtime-too-old", message));
    }
    if request.rocm.is_none()
        && matches!(table.packing, Packing::CompressedBundle { header: 3, .. })
    {
        let message = "ROCm 6 and LLVM 19 cannot read a version 3 header; \
                       build with COMPRESSED_BUNDLE_FORMAT_VERSION=2";
        traps.push(whole(Warning, "header-too-new", message.into()));
    }
    traps
}

fn trap(entry: &Entry, mismatch: &Mismatch, request: &Request) -> Option<Trap> {
    let (image, id) = (Some(entry.index), entry.id.as_deref().unwrap_or_default());
    let (image, severity, code, message) = match &mismatch.obstacle {
        Obstacle::Header(_) => {
            let message = "no ROCm loads a compressed bundle with a version 1 header and zstd";
            let severity = request.rocm.map_or(Warning, |_| Error);
            (None, severity, "header-too-old", message.into())
        }
        Obstacle::LongTable => {
            let message = format!("{mismatch}; compress the bundle or split it");
            (None, Warning, "table-too-long", message)
        }
        Obstacle::ShortId(_) => (None, Warning, "short-id", mismatch.to_string()),
        // An entry of another kind is meant for another loader.
        Obstacle::UnusualId if id.starts_with("hip") || id.starts_with("hcc") => {
            let usual = entry_id(&mismatch.image, entry.version);
            let message = format!("HIP does not find '{id}' in this bundle; it must read {usual}");
            (image, Warning, "unusual-id", message)
        }
        Obstacle::OldCodeObject => (image, Warning, "code-object-too-old", mismatch.to_string()),
        Obstacle::Defect(_) | Obstacle::HugeFatbin => {
            (image, Error, "not-loadable", mismatch.to_string())
        }
        _ => return None,
    };
    Some(Trap {
        image,
        severity,
        code,
        message,
    })
}
