//! Decides how each container may be compressed, so that each runtime that is served loads what it
//! did before.

use gpu_code_object::runtime::{Effect, Entry, Packing, Table, entry_id, lengthened_id};
use gpu_code_object::{CudaVersion, Needs, RocmVersion, Vendor};
use offload_bundle::Method;

use super::runtime::BuiltFor;
use super::settings::Settings;
use super::survey::Surveyed;
use crate::format::container::{Compression, Layout, bare};
use crate::format::image_info::{ImageInfo, Kind};
use crate::library::GpuFile;

const FIRST_NVLINK_WITH_ZSTD: CudaVersion = CudaVersion::new(12, 8);
/// From this length on, a bundle needs header 3.
const HUGE_BUNDLE: u64 = 4_000_000_000;

/// The values of `--rocm` that let more be compressed, each with why it is needed.
const STEPS: [(RocmVersion, &str); 3] = [
    (
        RocmVersion::new(6, 2),
        "that a ROCm before 6.2 may load, which crashes on compressed bundles; --rocm 6.2 compresses them",
    ),
    (
        RocmVersion::new(7, 0),
        "that ROCm 6 would load differently once compressed; --rocm 7.0 compresses them",
    ),
    (
        RocmVersion::new(7, 2),
        "that ROCm 7.0 would load differently once compressed; --rocm 7.2 compresses them",
    ),
];

/// How to compress the images of `container` that `keep` accepts, or why that would not be safe.
/// `None` where there is nothing to say.
pub fn decide(
    container: &Surveyed,
    keep: &[bool],
    built_for: &BuiltFor,
    settings: &Settings,
) -> Option<Result<Compression, &'static str>> {
    let is_code = |index: usize| keep[index] && container.images[index].is_device_code();
    if container.is_nested || !(0..keep.len()).any(is_code) {
        return None;
    }
    let table = container.candidates.table.filtered(|it| keep[it.index]);
    let decision = match container.layout {
        Layout::Bare if is_loaded_through_hip(container) => {
            for_bundle(container, &table, built_for, settings)
        }
        Layout::Bare => return None,
        Layout::Fatbin => Ok(for_fatbin(container, &table, built_for, settings)),
        Layout::Bundle if !container.candidates.is_prelink => {
            for_bundle(container, &table, built_for, settings)
        }
        _ => Err("of code that is yet to be linked, which not every linker reads compressed"),
    };
    Some(decision.map(|compression| Compression {
        level: settings.level,
        ..compression
    }))
}

/// Other code objects may be handed to ROCr, which takes no bundle.
fn is_loaded_through_hip(container: &Surveyed) -> bool {
    let file = GpuFile::at(&container.library.joined_path());
    container.is_whole_library
        && container.is_only_code
        && !container.candidates.is_prelink
        && container.images.iter().all(|it| it.kind == Kind::Amdgpu)
        && file.is_some_and(|file| file.library.loads_through_hip())
}

/// The oldest runtime that has to be named for `container` to be compressed better than `settings`
/// allow.
pub fn held_back_by(
    container: &Surveyed,
    keep: &[bool],
    built_for: &BuiltFor,
    settings: &Settings,
) -> Option<Needs> {
    let has_zstd = |settings: &Settings| {
        let decision = decide(container, keep, built_for, settings);
        decision.is_some_and(|it| it.is_ok_and(|it| it.method == Method::Zstd))
    };
    if has_zstd(settings) {
        return None;
    }
    let rocms = STEPS.map(|(rocm, _)| Needs::new(Some(rocm).max(built_for.oldest.rocm), None));
    let mut steps = rocms.into_iter().chain([Needs::ZSTD_FATBIN_ENTRY]);
    steps.find(|step| has_zstd(&settings.serving(*step)))
}

/// The options that name `oldest`.
pub fn options(oldest: Needs) -> String {
    let rocm = oldest.rocm.map(|rocm| format!("--rocm {rocm}"));
    let driver = oldest.driver.map(|driver| format!("--driver {driver}"));
    let options: Vec<String> = rocm.into_iter().chain(driver).collect();
    options.join(" ")
}

fn for_fatbin(
    container: &Surveyed,
    table: &Table,
    built_for: &BuiltFor,
    settings: &Settings,
) -> Compression {
    let reads_zstd = |driver| driver >= Needs::ZSTD_FATBIN_ENTRY.driver;
    let needs_it_already = |(entry, label): (&Entry, &gpu_code_object::Target)| {
        reads_zstd(Needs::of_nvidia(entry).max(built_for.oldest).driver)
            || built_for
                .zstd_targets
                .contains(&(label.clone(), entry.form))
    };
    let driver_reads_zstd = match settings.driver {
        Some(_) => reads_zstd(settings.driver),
        None => table.labelled().all(needs_it_already),
    };
    let linker_reads_zstd =
        !container.is_link_input || built_for.toolkit >= Some(FIRST_NVLINK_WITH_ZSTD);
    let mut compression = Compression::new(Method::Lz4);
    if driver_reads_zstd && linker_reads_zstd {
        compression.method = Method::Zstd;
    }
    let has_zstd = table.entries.iter().any(|entry| entry.is_zstd);
    compression.converts_newer = has_zstd && settings.driver.is_some() && !driver_reads_zstd;
    compression
}

fn for_bundle(
    container: &Surveyed,
    table: &Table,
    built_for: &BuiltFor,
    settings: &Settings,
) -> Result<Compression, &'static str> {
    let mut compression = Compression::new(Method::Zstd);
    if let Some(header) = container.header {
        let is_too_new = |rocm| table.needs().rocm > Some(rocm);
        compression.converts_newer = header.version > 2 && settings.rocm.is_some_and(is_too_new);
    }
    let (after, gpus) = (compressed(container, table, compression), table.gpus());
    let effect = |rocm| {
        let effects = (gpus.iter()).map(|gpu| gpu.effect(table, &after, Needs::new(rocm, None)));
        effects.max().unwrap_or(Effect::Same)
    };
    let oldest = settings.rocm.or(built_for.oldest.rocm);
    if container.header.is_some() {
        return match effect(oldest) {
            Effect::Same => Ok(compression),
            Effect::LoadsMore if settings.rocm.is_some() => Ok(compression),
            _ => Err("that some HIP would load differently under another header"),
        };
    }

    let is_foreign = |image: &ImageInfo| {
        let vendor = image.label.as_ref().map(|label| label.vendor());
        !image.is_host() && (vendor != Some(Vendor::Amd) || image.kind == Kind::Nested)
    };
    let is_found = |gpu: &gpu_code_object::Gpu| !gpu.picks(table, Needs::default()).is_empty();
    if (table.entries.iter()).any(|entry| is_foreign(&container.images[entry.index]))
        || !gpus.iter().any(is_found)
    {
        return Err("with entries for another loader than HIP");
    }
    // Older releases crash on a compressed bundle, even one that they would load nothing from.
    let is_safe = |rocm| {
        table.needs().rocm.max(rocm) >= Needs::compressed_bundle().rocm
            && effect(rocm) == Effect::Same
    };
    if !is_safe(oldest) {
        let step = STEPS.iter().find(|(rocm, _)| is_safe(Some(*rocm)));
        return Err(step.map_or(
            "with repeated, overlapping or unusual entries, which HIP would load differently once compressed",
            |(_, reason)| reason,
        ));
    }
    if built_for.is_debian_6 && settings.rocm.is_none() {
        return Err(
            "for Debian's ROCm 6, whose comgr mixes up compressed bundles in its cache; --rocm 6.4 compresses them",
        );
    }
    Ok(compression)
}

/// What `table`, which is of `container`, becomes under `compression`.
fn compressed(container: &Surveyed, table: &Table, compression: Compression) -> Table {
    let mut table = table.clone();
    if container.layout == Layout::Fatbin {
        for entry in &mut table.entries {
            entry.is_zstd =
                compression.method == Method::Zstd || entry.is_zstd && !compression.converts_newer;
        }
        return table;
    }
    if container.layout == Layout::Bare {
        for entry in &mut table.entries {
            entry.id = entry.label.as_ref().map(|it| entry_id(it, entry.version));
        }
        let mut host = Entry::default();
        (host.index, host.id, host.is_empty) = (1, Some(bare::HOST_ID.into()), true);
        table.entries.insert(0, host);
    }
    let oldest_header = |len| if len < HUGE_BUNDLE { 2 } else { 3 };
    let header = match container.header {
        Some(header) if compression.converts_newer => oldest_header(header.plain_size),
        Some(header) => header.version.max(2),
        None => {
            for id in table.entries.iter_mut().filter_map(|it| it.id.as_mut()) {
                *id = lengthened_id(id).unwrap_or(std::mem::take(id));
            }
            oldest_header(container.size)
        }
    };
    table.packing = Packing::CompressedBundle {
        header,
        is_zstd: true,
    };
    table
}

/// The oldest runtimes that load what `keep` accepts, if `compression` was applied to it.
pub fn needs(container: &Surveyed, keep: &[bool], compression: Option<Compression>) -> Needs {
    let table = container.candidates.table.filtered(|it| keep[it.index]);
    match compression {
        Some(compression) => compressed(container, &table, compression).needs(),
        None => table.needs(),
    }
}
