//! Checks that several targets share.

pub mod layers;
pub mod rewrite;

use std::hint::black_box;

use gpu_code_object::{CodeObject, Format, Launch, stable_name};
use offload_bundle::host::Object;
use offload_bundle::{Bundle, Limits};

/// Low enough that a run which keeps to them is quick.
pub fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_size = 4 << 20;
    limits.max_entries = 10_000;
    limits
}

/// The ID and the payload of each entry.
pub fn pairs<'a>(bundle: &'a Bundle, data: &'a [u8]) -> Vec<(&'a str, &'a [u8])> {
    let entries = bundle.entries().iter();
    entries
        .map(|entry| (entry.id.as_str(), &data[entry.range()]))
        .collect()
}

/// Reads a host object and edits it. Whatever an edit produces must read back as intended.
pub fn edit_object(data: &[u8]) {
    let Ok(object) = Object::parse(data) else {
        return;
    };
    black_box(object.is_signed());
    for range in (object.sections().iter()).filter_map(|section| section.range.clone()) {
        black_box(&data[range]);
    }
    let Ok(before) = payloads(data) else {
        return;
    };
    let id = "hip-amdgcn-amd-amdhsa--gfx906";
    if let Ok(plan) = object.with_entries(&[(id, b"payload")]) {
        let mut expected = before.clone();
        expected.push((id.to_owned(), b"payload".to_vec()));
        assert_eq!(payloads(&plan.to_vec()).unwrap(), expected);
    }
    if let Ok(plan) = object.retain_entries(|index| index % 2 == 1) {
        let expected: Vec<_> = before.into_iter().skip(1).step_by(2).collect();
        assert_eq!(payloads(&plan.to_vec()).unwrap(), expected);
    }
    if let Ok(plan) = object.retain_entries(|_| false) {
        assert_eq!(payloads(&plan.to_vec()).unwrap(), []);
    }
}

fn payloads(data: &[u8]) -> offload_bundle::Result<Vec<(String, Vec<u8>)>> {
    let entries = Object::parse(data)?.entries()?.into_iter();
    Ok(entries
        .map(|entry| (entry.id.to_string(), data[entry.range()].to_vec()))
        .collect())
}

/// Calls every method of a code object, if `data` is one in the given format.
pub fn read_code_object(data: &[u8], format: Format) {
    if Format::detect(data).is_some_and(|detected| detected != format) {
        return;
    }
    let object = match CodeObject::parse(data) {
        Ok(object) => object,
        Err(error) => return drop(error.to_string()),
    };
    assert!(object.len() <= data.len());
    black_box(format!("{object:?} {}", object.target()));
    black_box(object.version().map(|version| version.to_string()));
    black_box(object.is_relocatable());
    black_box(object.contradicts(object.target()));
    black_box(object.validate().is_ok());
    black_box(object.functions().is_ok());
    for section in object.sections().unwrap_or_default() {
        black_box(section.stem());
    }
    let launches = [
        Launch::default(),
        Launch::new(Some(0), 1),
        Launch::new(Some(256), 4096),
        Launch::new(Some(u32::MAX), u32::MAX),
    ];
    for kernel in object.kernels().unwrap_or_default() {
        black_box((kernel.code_size(), kernel.spills(), kernel.args().is_ok()));
        black_box(stable_name(kernel.name));
        black_box(launches.map(|launch| kernel.occupancy(launch)));
    }
}

/// Opens `data` with small limits and one thread. `None` for a thin archive, whose members would be
/// files of this machine.
pub fn open(
    data: &[u8],
    adjust: impl FnOnce(&mut obundle_core::Options),
) -> Option<obundle_core::File> {
    let mut options = obundle_core::Options::default();
    (options.limits.max_size, options.limits.max_entries) = (4 << 20, 1000);
    options.jobs = Some(std::num::NonZeroUsize::MIN);
    adjust(&mut options);
    (!data.starts_with(b"!<thin>")).then(|| options.open_bytes("input", data.to_vec()))
}
