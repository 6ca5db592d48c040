//! All that is compared of one side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::{CodeObject, Launch, Target, stable_name};
use obundle_core::kernel::figures::Figures;
use obundle_core::kernel::names::{Name, Names};
use obundle_core::{Cause, Container, Error, Event, ImageInfo, Kind, Location, Reader};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::input::Input;
use crate::cli::outcome::Outcome;

/// PTX counts as a target of its own, under nvcc's name for it. It sorts as GPUs do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetName(Option<Target>, String);

impl TargetName {
    pub fn new(label: Option<Target>, name: &str, kind: Kind) -> TargetName {
        match (label, kind) {
            (Some(label), Kind::Ptx) => {
                TargetName(Some(label.to_virtual()), label.to_virtual().to_string())
            }
            (label, _) => TargetName(label, name.to_owned()),
        }
    }

    fn of(image: &ImageInfo) -> TargetName {
        TargetName::new(image.label.clone(), image.target_name(), image.kind)
    }

    pub fn as_str(&self) -> &str {
        &self.1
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

impl Place {
    pub fn is_saved_as(&self, other: &Place) -> bool {
        matches!((self, other), (Place::Saved(a), Place::Saved(b)) if a == b)
    }
}

pub struct Origin {
    pub place: Place,
    pub target: TargetName,
    /// The same target, in a form that is quick to compare.
    target_key: Name,
}

impl Origin {
    pub fn new(place: Place, target: TargetName, names: &Names) -> Arc<Origin> {
        Arc::new(Origin {
            place,
            target_key: names.intern(target.as_str()),
            target,
        })
    }
}

/// One copy of a kernel.
pub struct Instance {
    pub origin: Arc<Origin>,
    pub name: Name,
    stable_name: Name,
    pub figures: Figures,
    /// `None` in a baseline.
    pub code_hash: Option<u64>,
    pub knows_limiter: bool,
    pub knows_stack_bound: bool,
    /// Whether the baseline on the other side was written by rules that give this kernel another occupancy.
    pub has_disputed_occupancy: bool,
}

impl Instance {
    pub fn new(origin: Arc<Origin>, name: &str, figures: Figures, names: &Names) -> Instance {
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
            has_disputed_occupancy: false,
        }
    }

    /// Equal for the instances, on either side, that are one kernel for one target.
    pub fn key(&self) -> (usize, usize) {
        (self.origin.target_key.address(), self.stable_name.address())
    }

    pub fn contents(&self) -> (&Figures, Option<u64>) {
        (&self.figures, self.code_hash)
    }
}

#[derive(Default)]
pub struct Snapshot {
    pub targets: BTreeSet<TargetName>,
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
    /// For a baseline: whether its occupancies go by metadata alone.
    pub predates_descriptors: bool,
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
}

impl Snapshot {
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

/// Takes snapshots of binaries.
#[derive(Clone, Copy)]
pub struct Snapshotter<'a> {
    pub names: &'a Names,
    pub launch: Launch,
    /// The other side, if it is a baseline. Only what that could have listed is compared.
    pub baseline: Option<&'a Snapshot>,
}

impl Snapshotter<'_> {
    pub fn take(self, input: &Input<'_>) -> Result<(Snapshot, Outcome)> {
        let inspect =
            |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Snapshot)| {
                emit(self.of(container, reader));
            };
        let mut all = Snapshot::default();
        let outcome = input.walk(inspect, |event| {
            match event {
                Event::Item(part) => {
                    all.targets.extend(part.targets);
                    all.kernels.extend(part.kernels);
                    all.opaque.extend(part.opaque);
                    all.opaque_places.extend(part.opaque_places);
                    for (key, hashes) in part.functions {
                        all.functions.entry(key).or_default().extend(hashes);
                    }
                    all.skipped_ptx += part.skipped_ptx;
                    (all.has_binary, all.has_containers) = (true, true);
                }
                Event::FileEnd(end) => {
                    all.has_binary = all.has_binary || input.is_binary(end.location.path());
                    all.unreadable.extend(end.hidden_code());
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok((all, outcome))
    }

    fn of(self, container: &Container, reader: &mut Reader) -> Snapshot {
        let devices = || container.selected().filter(|image| image.is_device_code());
        let mut snapshot = Snapshot {
            targets: devices().map(TargetName::of).collect(),
            ..Snapshot::default()
        };
        // PTX beside machine code would only say everything twice.
        let mut compares_ptx = !container.has_machine_code();
        if let Some(baseline) = self.baseline {
            // A baseline names a target only where that has kernels.
            snapshot
                .targets
                .retain(|target| baseline.targets.contains(target));
            compares_ptx = baseline.has_ptx;
        }
        let checks_descriptors = self.baseline.is_some_and(|it| it.predates_descriptors);
        let is_compared = |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && compares_ptx;
        let mut compared = 0;
        let is_wanted = |image: &ImageInfo| image.is_selected && is_compared(image.kind);
        reader.read(container, is_wanted, |image, payload| {
            compared += 1;
            let place = Place::Found(container.location_of(image));
            let origin = Origin::new(place, TargetName::of(image), self.names);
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
                instance.has_disputed_occupancy =
                    checks_descriptors && kernel.descriptor_changes_occupancy(self.launch);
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
                (snapshot.opaque).insert((TargetName::of(image), xxh3_64(payload)));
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
    match kind == Kind::Ptx && stable_name != name {
        // PTX spells out the name in each of the parameters.
        true => xxh3_64(
            String::from_utf8_lossy(code)
                .replace(name, stable_name)
                .as_bytes(),
        ),
        false => xxh3_64(code),
    }
}
