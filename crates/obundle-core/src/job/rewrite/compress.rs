//! Decides how each container may be compressed, so that the runtime it was built for loads it and
//! picks the same image.

use std::collections::HashMap;

use gpu_code_object::{CudaVersion, Form, Lookup, Needs, RocmVersion, Vendor};
use offload_bundle::{Method, find_conflict};

use super::settings::Settings;
use super::survey::Surveyed;
use crate::error::Key;
use crate::format::container::{Compression, Layout};
use crate::format::image_info::Kind;

const FIRST_ROCM_WITH_COMPRESSION: RocmVersion = RocmVersion::new(6, 2);
/// It also reads header 3, and finds generic targets in a compressed bundle.
const ROCM_7: RocmVersion = RocmVersion::new(7, 0);
const FIRST_NVLINK_WITH_ZSTD: CudaVersion = CudaVersion::new(12, 8);

/// The releases that a container's code was built with.
#[derive(Clone, Copy, Default)]
pub struct BuiltFor {
    pub rocm: Option<u32>,
    pub toolkit: Option<CudaVersion>,
}

impl BuiltFor {
    /// One for each container. A library is as new as its newest part, and code that links no HIP
    /// library, such as a bundle of its own, is loaded by the oldest one beside it.
    pub fn of_all(containers: &[Surveyed]) -> Vec<BuiltFor> {
        let oldest_rocm = containers
            .iter()
            .filter_map(|container| container.linked_rocm)
            .min();
        let mut toolkits: HashMap<Key, Option<CudaVersion>> = HashMap::new();
        for container in containers {
            let newest = toolkits.entry(container.location.file().key()).or_default();
            *newest = container.toolkit.max(*newest);
        }
        let built_for = |container: &Surveyed| BuiltFor {
            rocm: container.linked_rocm.or(oldest_rocm),
            toolkit: toolkits[&container.location.file().key()],
        };
        containers.iter().map(built_for).collect()
    }
}

/// How to compress the images of `container` that `keep` accepts, or why that would not be safe.
/// `None` where there is nothing to say.
pub fn decide(
    container: &Surveyed,
    keep: &[bool],
    built_for: BuiltFor,
    settings: &Settings,
) -> Option<Result<Compression, &'static str>> {
    let is_code = |index: usize| keep[index] && container.images[index].is_device_code();
    if container.is_nested || !(0..keep.len()).any(is_code) {
        return None;
    }
    let decision = match container.layout {
        Layout::Bare => return None,
        Layout::Fatbin => Ok(for_fatbin(container, built_for, settings)),
        Layout::Bundle if !container.candidates.is_prelink => {
            for_bundle(container, keep, built_for, settings)
        }
        _ => Err("of code that is yet to be linked, which not every linker reads compressed"),
    };
    Some(decision.map(|compression| Compression {
        level: settings.level,
        ..compression
    }))
}

fn for_fatbin(container: &Surveyed, built_for: BuiltFor, settings: &Settings) -> Compression {
    let driver_reads_zstd = match settings.driver {
        Some(driver) => Some(driver) >= Needs::ZSTD_FATBIN_ENTRY.driver,
        None => built_for
            .toolkit
            .is_some_and(|toolkit| toolkit.major() >= 12),
    };
    let linker_reads_zstd =
        !container.is_link_input || built_for.toolkit >= Some(FIRST_NVLINK_WITH_ZSTD);
    let mut compression = Compression::new(match driver_reads_zstd && linker_reads_zstd {
        true => Method::Zstd,
        false => Method::Lz4,
    });
    let has_zstd = container
        .images
        .iter()
        .any(|image| image.compression == Some(Method::Zstd));
    compression.converts_newer = has_zstd && settings.driver.is_some() && !driver_reads_zstd;
    compression
}

fn for_bundle(
    container: &Surveyed,
    keep: &[bool],
    built_for: BuiltFor,
    settings: &Settings,
) -> Result<Compression, &'static str> {
    let own_release = |major| RocmVersion::new(major, if major == 6 { 2 } else { 0 });
    let oldest =
        (settings.rocm.or(built_for.rocm.map(own_release))).unwrap_or(FIRST_ROCM_WITH_COMPRESSION);
    let mut compression = Compression::new(Method::Zstd);
    if let Some(header) = container.header {
        compression.converts_newer =
            header.version > 2 && settings.rocm.is_some_and(|rocm| rocm < ROCM_7);
        return Ok(compression);
    }
    let candidates = container.candidates.filtered(|image, _| keep[image]);
    let images = || {
        container
            .images
            .iter()
            .filter(|image| keep[image.index] && !image.is_host())
    };
    let is_repeat = |image: &crate::ImageInfo| image.duplicate_of.is_some_and(|first| keep[first]);
    let is_odd = |(_, candidate): (_, &gpu_code_object::Candidate)| {
        candidate.target.vendor() != Vendor::Amd
            || candidate.is_empty
            || candidate.table_end > Lookup::MAX_PLAIN_TABLE
            || candidate.form == Form::MachineCode
                && (candidate.has_unusual_id || candidate.has_legacy_id)
    };
    let is_fallback = |(_, candidate): (_, &gpu_code_object::Candidate)| {
        candidate.form == Form::Spirv || candidate.target.processor().ends_with("-generic")
    };
    if oldest < FIRST_ROCM_WITH_COMPRESSION {
        Err(match settings.rocm {
            Some(_) => "for a ROCm before 6.2, which loads no compressed bundle",
            None => {
                "built for ROCm 5, which loads no compressed bundle; --rocm 6.2 compresses them"
            }
        })
    } else if images().any(is_repeat)
        || find_conflict(images().filter_map(|image| image.id.as_ref())).is_some()
    {
        Err("with repeated or overlapping targets, of which HIP would pick another once compressed")
    } else if candidates.iter().any(is_odd)
        || images().any(|image| image.label.is_none() || image.kind == Kind::Nested)
    {
        Err("with unusual entries, which HIP looks up differently once compressed")
    } else if oldest < ROCM_7 && candidates.iter().any(is_fallback) {
        Err(
            "with generic or SPIR-V code, which ROCm 6 misses once compressed; --rocm 7.0 compresses them",
        )
    } else if oldest < ROCM_7 && container.size >= 4_000_000_000 {
        Err("too large for the compressed header of ROCm 6; --rocm 7.0 compresses them")
    } else {
        Ok(compression)
    }
}

/// The oldest runtimes that load what `keep` accepts, if `compression` was applied to it.
pub fn needs(container: &Surveyed, keep: &[bool], compression: Option<Compression>) -> Needs {
    let candidates = container.candidates.filtered(|image, _| keep[image]);
    let plain_size = container
        .header
        .map_or(container.size, |header| header.plain_size);
    candidates.needs(|candidate| match (compression, container.layout) {
        (Some(compression), Layout::Fatbin) => {
            candidate.is_zstd = compression.method == Method::Zstd
                || candidate.is_zstd && !compression.converts_newer;
        }
        (Some(_), _) => {
            candidate.header_version = Some(if plain_size < 4_000_000_000 { 2 } else { 3 })
        }
        (None, _) => {}
    })
}
