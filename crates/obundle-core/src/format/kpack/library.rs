//! Gathers a split library's code from its archives, as HIP does.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use offload_bundle::host::Object;
use serde::Deserialize;

use super::archive::{Archive, from_msgpack};
use super::{processor, unit};
use crate::error::Cause;
use crate::format::container::External;
use crate::format::container::scattered::StoredImage;
use crate::format::file::*;
use crate::wording::{and_more, counted, listed};

/// The runtime reads no more of the marker.
const MAX_MARKER_LEN: usize = 64 << 10;
/// A message that named more would not be read.
const MAX_NAMED: usize = 8;
const WRAPPER_LEN: usize = 24;

/// What a library has in place of its device code.
#[derive(Default, Deserialize)]
pub struct Marker {
    #[serde(rename = "kpack_search_paths")]
    pub search_paths: Vec<String>,
    /// What the archives call the library.
    #[serde(rename = "kernel_name")]
    pub name: String,
    /// The number of each translation unit.
    #[serde(skip)]
    units: Vec<u32>,
}

#[derive(Default)]
struct Unit {
    images: Vec<StoredImage>,
    targets: HashSet<String>,
    on_disk: f64,
    outside_tree: u64,
}

impl Marker {
    /// `None` unless the file is split. A marker that cannot be read has no search paths.
    pub fn of(data: &[u8], object: &Object<'_>) -> Option<Marker> {
        let contents = |names: [&str; 2]| {
            let mut sections = object.sections().iter();
            let section = sections.find(|it| names.map(str::as_bytes).contains(&it.name))?;
            Some(&data[section.range.clone()?])
        };
        let marker = contents([".rocm_kpack_ref", ".kpackrf"]);
        let wrappers = contents([".hipFatBinSegment", ".hipFatB"]).unwrap_or_default();
        let units: Vec<u32> = (wrappers.as_chunks::<WRAPPER_LEN>().0.iter())
            .filter(|wrapper| wrapper.starts_with(b"HIPK"))
            .filter_map(|wrapper| Some(u32::from_le_bytes(*wrapper[16..].first_chunk()?)))
            .collect();
        if marker.is_none() && units.is_empty() {
            return None;
        }
        let marker = marker.unwrap_or_default();
        let marker = from_msgpack(&marker[..marker.len().min(MAX_MARKER_LEN)]);
        Some(Marker {
            units,
            ..marker.unwrap_or_default()
        })
    }

    /// Tells `sink` a container for each unit that has code, and returns what is missing.
    pub fn list(&self, input: &Input<'_>, sink: &mut dyn Sink) -> Result<Option<Absence>, Cause> {
        let mut units = BTreeMap::from_iter(self.units.iter().map(|n| (*n, Unit::default())));
        let (mut found, mut missing, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for pattern in &self.search_paths {
            let files = input.place.find(pattern);
            if files.is_empty() {
                missing.push(format!("{pattern} (not found)"));
            }
            for file in files.iter().filter(|file| seen.insert(file.path.clone())) {
                let name = pattern.replacen(External::PLACEHOLDER, &file.target, 1);
                let parse = |bytes| Archive::parse(&bytes, input.access.budget);
                match input.place.open(file).and_then(parse) {
                    Ok(archive) => self.take(archive, file, &mut units),
                    Err(cause) => sink.bad_container(0, in_archive(&name, cause))?,
                }
                found.push(name);
            }
        }
        let count = units.len();
        units.retain(|_, unit| !unit.images.is_empty());
        let lacking = count - units.len();
        let search_paths: Arc<[String]> = self.search_paths.as_slice().into();
        for own in units.into_values() {
            let stored: u64 = own.images.iter().map(|it| it.info.stored_size).sum();
            let external = External {
                search_paths: search_paths.clone(),
                density: own.on_disk / stored.max(1) as f64,
                outside_tree: own.outside_tree,
            };
            sink.container(unit(own.images, Some(external)))?;
        }
        Ok(absence(lacking, count, &found, &missing))
    }

    /// The first archive that has a target supplies it.
    fn take(&self, archive: Archive, file: &Neighbour, units: &mut BTreeMap<u32, Unit>) {
        // A file that is named for one GPU is never opened for another.
        let is_reached = |target: &str| {
            archive.targets.contains(target)
                && (file.target.is_empty() || processor(&file.target) == processor(target))
        };
        for (key, images) in archive.units {
            let Some(unit) = (units.get_mut(&key.index)).filter(|_| key.library == self.name)
            else {
                continue;
            };
            for image in images {
                let (target, size) = (image.info.target_name(), image.info.stored_size);
                if is_reached(target) && unit.targets.insert(target.to_owned()) {
                    unit.on_disk += size as f64 * file.density;
                    unit.outside_tree += if file.is_in_tree { 0 } else { size };
                    unit.images.push(image);
                }
            }
        }
    }
}

fn in_archive(name: &str, cause: Cause) -> Cause {
    match cause.damage() {
        _ if cause.limit().is_some() => cause,
        Some(_) => Cause::Damaged(format!("{name}: {cause}")),
        None => Cause::Unsupported(format!("{name}: {cause}")),
    }
}

/// `lacking` of the library's `count` units have no code in the archives that were `found`.
fn absence(lacking: usize, count: usize, found: &[String], missing: &[String]) -> Option<Absence> {
    let names = |names: &[String]| match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} {}", first.join(", "), and_more(rest.len())),
        _ => listed(names),
    };
    if lacking == 0 && count > 0 {
        let text = format!("some of its kpack archives are missing: {}", names(missing));
        return (!missing.is_empty()).then_some(Absence::Partly(text));
    }
    let share = match lacking == count {
        true => "it".to_owned(),
        false => format!("{lacking} of its {}", counted(count, "unit")),
    };
    let parts = [
        (!missing.is_empty()).then(|| names(missing)),
        (!found.is_empty()).then(|| format!("there is no code for {share} in {}", names(found))),
    ];
    let details = match Vec::from_iter(parts.into_iter().flatten()) {
        parts if parts.is_empty() => "the file does not say which".to_owned(),
        parts => parts.join("; "),
    };
    let text = format!("its device code was moved to kpack archives: {details}");
    Some(Absence::Elsewhere(text))
}
