//! All that is compared of one side.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use gpu_code_object::{CodeObject, Gpu, Launch, Target, stable_name};
use offload_bundle::Format;
use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::file_name::{FileKey, FileName};
use super::input::Input;
use crate::error::{Cause, Error, Location, Result};
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::Bytes;
use crate::job::Remarks;
use crate::kernel::figures::Figures;
use crate::kernel::names::{Name, Names};
use crate::tree::Container;
use crate::tree::walk::{Event, Reader};
use crate::tree::whole::library_of;

/// What kernels are matched by besides their names. It sorts as GPUs do.
///
/// That is the selection's GPU or else the image's target, with PTX under nvcc's name for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetName(Option<Target>, String);

impl TargetName {
    pub(super) fn new(
        label: Option<&Target>,
        name: &str,
        kind: Kind,
        gpu: Option<&Gpu>,
    ) -> TargetName {
        let target = match (gpu, label, kind) {
            (Some(gpu), ..) => gpu.target().clone(),
            (None, Some(label), Kind::Ptx) => label.to_virtual(),
            _ => return TargetName(label.cloned(), name.to_owned()),
        };
        TargetName(Some(target.clone()), target.to_string())
    }

    /// Such as `gfx90a:xnack-` or `compute_90`.
    pub fn as_str(&self) -> &str {
        &self.1
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for TargetName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// As much of a location as a baseline has.
#[derive(PartialEq, Serialize)]
pub struct SavedLocation {
    pub path: Option<String>,
    pub members: Option<Vec<String>>,
    pub section: Option<String>,
    pub container: Option<usize>,
    pub image: Option<usize>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Place {
    Found(Location),
    Saved(SavedLocation),
}

/// The image that a kernel is in.
pub struct Origin {
    pub place: Place,
    pub file: FileKey,
    pub is_ptx: bool,
    pub target: TargetName,
    /// The same target, in a form that is quick to compare.
    pub target_key: Name,
}

/// One copy of a kernel.
#[derive(Clone)]
pub struct Instance {
    /// The mangled name.
    pub name: Name,
    /// What it uses. A baseline may lack any figure.
    pub figures: Figures,
    pub(super) origin: Arc<Origin>,
    pub(super) stable_name: Name,
    /// `None` in a baseline.
    pub(super) code_hash: Option<u64>,
    pub(super) knows_limiter: bool,
    pub(super) knows_stack_bound: bool,
}

impl Instance {
    pub(super) fn new(
        origin: Arc<Origin>,
        name: &str,
        figures: Figures,
        names: &Names,
    ) -> Instance {
        let (interned, stable) = (names.intern(name), stable_name(name));
        Instance {
            origin,
            stable_name: if stable == name {
                interned.clone()
            } else {
                names.intern(&stable)
            },
            name: interned,
            figures,
            code_hash: None,
            knows_limiter: true,
            knows_stack_bound: true,
        }
    }

    /// What it is for.
    pub fn target(&self) -> &TargetName {
        &self.origin.target
    }

    /// Its image, unless it comes from a baseline.
    pub fn location(&self) -> Option<&Location> {
        match &self.origin.place {
            Place::Found(location) => Some(location),
            Place::Saved(_) => None,
        }
    }

    /// Equal for the instances, on either side, that are one kernel for one target.
    pub(super) fn key(&self) -> (usize, usize) {
        (self.origin.target_key.address(), self.stable_name.address())
    }

    pub(super) fn contents(&self) -> (&Figures, Option<u64>) {
        (&self.figures, self.code_hash)
    }
}

#[derive(Default)]
pub struct FileTargets {
    pub name: FileName,
    pub targets: BTreeSet<TargetName>,
    /// Whether it may have code whose kernels were not read.
    pub may_hide_kernels: bool,
}

#[derive(Default)]
pub struct Snapshot {
    pub is_baseline: bool,
    pub remarks: Remarks,
    /// `None` for a baseline.
    pub length: Option<u64>,
    pub targets: BTreeSet<TargetName>,
    /// All but the archives and directories that have device code further down.
    pub files: BTreeMap<FileKey, FileTargets>,
    pub kernels: Vec<Instance>,
    /// The target and a hash of each image whose kernels cannot be read, in containers that have no
    /// others.
    pub opaque: BTreeSet<(TargetName, u64)>,
    /// The hashes of the device functions that have code of their own, by target and stable name.
    pub functions: BTreeMap<(TargetName, String), BTreeSet<u64>>,
    /// Images of PTX, in containers that have no others, which the baseline cannot list.
    pub skipped_ptx: usize,
    /// For a baseline: whether it was written with `--ptx`.
    pub has_ptx: bool,
    /// For a baseline: whether no row has a figure that could show a regression.
    pub lacks_figures: bool,
    /// For files: whether any is of a kind that can hold device code.
    pub has_binary: bool,
    /// For files: whether any device code was found.
    pub has_containers: bool,
    /// For files: why, for each that stands for device code that cannot be read from it.
    pub unreadable: Vec<Error>,
    /// Where the containers are whose images are in `opaque`.
    pub opaque_places: Vec<Location>,
    /// For one GPU: the code in static libraries, which is not yet part of the rest.
    pub in_static_libraries: Vec<Part>,
}

/// What one container holds, and its file.
pub type Part = (Snapshot, FileKey, FileName);

impl Snapshot {
    pub fn add(&mut self, (part, key, name): Part) {
        let file = self.file(key, name);
        file.may_hide_kernels |= !part.opaque.is_empty();
        file.targets.extend(part.targets.iter().cloned());
        self.targets.extend(part.targets);
        self.kernels.extend(part.kernels);
        self.opaque.extend(part.opaque);
        self.opaque_places.extend(part.opaque_places);
        for (key, hashes) in part.functions {
            self.functions.entry(key).or_default().extend(hashes);
        }
        self.skipped_ptx += part.skipped_ptx;
        self.has_binary = true;
        self.has_containers = true;
    }

    pub fn is_unread(&self) -> bool {
        self.targets.is_empty() && !self.remarks.errors.is_empty()
    }

    /// Says why the side cannot be compared, in place of any notes.
    pub fn fail(&mut self, error: Error) {
        self.remarks.notes.clear();
        self.remarks.errors.push(error);
    }

    /// The entry for a file, which is made if there is none.
    pub fn file(&mut self, key: FileKey, name: FileName) -> &mut FileTargets {
        self.files.entry(key).or_insert_with(|| FileTargets {
            name,
            ..FileTargets::default()
        })
    }

    /// Why kernels that only `other` lists may be here too, unread. Unreadable code that both sides
    /// have as much of is no reason, or a package that ships some could never drop a kernel.
    pub fn may_hide_kernels_of(&self, other: &Snapshot) -> Vec<Error> {
        let mut reasons = Vec::new();
        if self.unreadable.len() > other.unreadable.len() {
            reasons.extend(self.unreadable.iter().cloned());
        }
        if self.opaque_places.len() > other.opaque_places.len() {
            let problem = "it has only bitcode, SPIR-V, LTO-IR or other data, which may hold the kernels that only the other side lists";
            reasons.push(Cause::Unsupported(problem.into()).at(&self.opaque_places[0]));
        }
        reasons
    }
}

/// Takes the snapshot of a binary.
pub struct Snapshotter<'a> {
    pub input: &'a Input<'a>,
    pub names: &'a Names,
    pub launch: Launch,
    /// The other side, if it is a baseline. Only what that could have listed is compared.
    pub baseline: Option<&'a Snapshot>,
}

impl Snapshotter<'_> {
    pub fn take(&self) -> Result<Snapshot> {
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            let (key, name) = self.file_of(container.location());
            let (file, library) = (container.file(), library_of(container.file()));
            let is_archive = |bytes: Bytes| Format::detect(&bytes) == Some(Format::Archive);
            let is_apart = self.input.options.selection.gpu().is_some()
                && file.location() != library.location()
                && library.load().is_ok_and(is_archive);
            emit(((self.of(container, &key, reader), key, name), is_apart));
        };
        let (mut all, mut remarks, mut length) = (Snapshot::default(), Remarks::default(), 0);
        remarks.read(&self.input.walk(), self.input.monitor, inspect, |event| {
            match event {
                Event::Item((part, true)) => all.in_static_libraries.push(part),
                Event::Item((part, false)) => all.add(part),
                Event::FileEnd(end) => {
                    length += end.size_on_disk;
                    all.has_binary = all.has_binary || self.input.is_binary(end.location.path());
                    all.unreadable.extend(end.hidden_code());
                    if end.findings == 0 {
                        let (key, name) = self.file_of(&end.location);
                        all.file(key, name).may_hide_kernels |= end.absence.is_some();
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Snapshot {
            remarks,
            length: Some(length),
            ..all
        })
    }

    fn file_of(&self, location: &Location) -> (FileKey, FileName) {
        let name = FileName::new(location.path().to_string_lossy().into(), location.members());
        (name.key(&self.input.path.to_string_lossy()), name)
    }

    fn of(&self, container: &Container, file: &FileKey, reader: &mut Reader) -> Snapshot {
        let gpu = self.input.options.selection.gpu();
        let target_of = |image: &ImageInfo| {
            TargetName::new(image.label.as_ref(), image.target_name(), image.kind, gpu)
        };
        let devices = || container.selected().filter(|image| image.is_device_code());
        let mut snapshot = Snapshot {
            targets: devices().map(target_of).collect(),
            ..Snapshot::default()
        };
        // PTX beside machine code would only say everything twice.
        let mut compares_ptx = !container.has_machine_code();
        if let Some(baseline) = self.baseline {
            // A baseline names a target only where that has kernels.
            snapshot
                .targets
                .retain(|target| baseline.targets.contains(target));
            // A baseline for a GPU always has the PTX that the GPU loads.
            compares_ptx = baseline.has_ptx || gpu.is_some();
        }
        let is_compared = |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && compares_ptx;
        let mut compared = 0;
        let is_wanted = |image: &ImageInfo| image.is_selected && is_compared(image.kind);
        reader.read(container, is_wanted, |image, payload| {
            compared += 1;
            let target = target_of(image);
            let origin = Arc::new(Origin {
                place: Place::Found(container.location_of(image)),
                file: file.clone(),
                is_ptx: image.kind == Kind::Ptx,
                target_key: self.names.intern(target.as_str()),
                target,
            });
            let object = CodeObject::parse(payload)?;
            let kernels = container.kernels(&object)?;
            for function in object.functions()? {
                let stable = stable_name(function.name).into_owned();
                let hash = code_hash(function.code, image.kind, function.name, &stable);
                let hashes = snapshot.functions.entry((origin.target.clone(), stable));
                hashes.or_default().insert(hash);
            }
            snapshot
                .targets
                .extend(kernels.first().map(|_| origin.target.clone()));
            for kernel in kernels {
                let figures = Figures::of(&kernel, self.launch);
                let mut instance = Instance::new(origin.clone(), kernel.name, figures, self.names);
                instance.code_hash = Some(code_hash(
                    kernel.code.unwrap_or_default(),
                    image.kind,
                    kernel.name,
                    instance.stable_name.as_str(),
                ));
                snapshot.kernels.push(instance);
            }
            Ok(())
        });
        if compared == 0 {
            snapshot.skipped_ptx = devices().filter(|image| image.kind == Kind::Ptx).count();
            let is_opaque = |image: &ImageInfo| {
                image.is_selected && image.is_device_code() && image.kind != Kind::Ptx
            };
            reader.read(container, is_opaque, |image, payload| {
                snapshot.opaque.insert((target_of(image), xxh3_64(payload)));
                Ok(())
            });
            if !snapshot.opaque.is_empty() {
                snapshot.opaque_places.push(container.location().clone());
            }
        }
        snapshot
    }
}

fn code_hash(code: &[u8], kind: Kind, name: &str, stable_name: &str) -> u64 {
    if kind != Kind::Ptx || stable_name == name {
        return xxh3_64(code);
    }
    // PTX spells out the name in each of the parameters.
    let text = String::from_utf8_lossy(code).replace(name, stable_name);
    xxh3_64(text.as_bytes())
}
