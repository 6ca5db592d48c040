//! All that is compared of one side.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::{CodeObject, Kernel, Target, stable_name};
use obundle_core::internal::figures::Figures;
use obundle_core::internal::names::{Name, Names};
use obundle_core::{Container, ImageInfo, Kind, Location, Reader};
use xxhash_rust::xxh3::xxh3_64;

use super::Args;
use crate::outcome::Outcome;
use crate::reading::Reading;

/// PTX counts as a target of its own, under nvcc's name for it. It sorts as GPUs do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetName(Option<Target>, String);

impl TargetName {
    fn of(image: &ImageInfo) -> TargetName {
        match (&image.label, image.kind) {
            (Some(label), Kind::Ptx) => {
                TargetName(Some(label.to_virtual()), label.to_virtual().to_string())
            }
            (label, _) => TargetName(label.clone(), image.target_name().to_owned()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.1
    }
}

pub struct Origin {
    pub location: Location,
    pub target: TargetName,
    /// The same target, in a form that is quick to compare.
    target_key: Name,
}

/// One copy of a kernel.
pub struct Instance {
    pub origin: Arc<Origin>,
    pub name: Name,
    stable_name: Name,
    pub figures: Figures,
    pub code_hash: u64,
}

impl Instance {
    /// Equal for the instances, on either side, that are one kernel for one target.
    pub fn key(&self) -> (usize, usize) {
        (self.origin.target_key.address(), self.stable_name.address())
    }

    pub fn contents(&self) -> (&Figures, u64) {
        (&self.figures, self.code_hash)
    }
}

#[derive(Default)]
pub struct Snapshot {
    pub targets: BTreeSet<TargetName>,
    pub kernels: Vec<Instance>,
    /// Images whose kernels cannot be read, in containers that have no others.
    pub opaque: usize,
}

impl Snapshot {
    pub fn take(reading: &Reading, args: &Args, names: &Names) -> Result<(Snapshot, Outcome)> {
        let inspect =
            |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Snapshot)| {
                emit(Snapshot::of(container, reader, args, names));
            };
        let mut all = Snapshot::default();
        let outcome = reading.items(inspect, |part| {
            all.targets.extend(part.targets);
            all.kernels.extend(part.kernels);
            all.opaque += part.opaque;
            Ok(())
        })?;
        Ok((all, outcome))
    }

    fn of(container: &Container, reader: &mut Reader, args: &Args, names: &Names) -> Snapshot {
        let devices = || {
            container
                .infos()
                .iter()
                .filter(|image| image.is_selected && image.is_device_code())
        };
        let mut snapshot = Snapshot {
            targets: devices().map(TargetName::of).collect(),
            ..Snapshot::default()
        };
        // PTX beside machine code would only say everything twice.
        let has_machine_code = container.has_machine_code();
        let is_compared =
            |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && !has_machine_code;
        let mut compared = 0;
        let is_wanted = |image: &ImageInfo| image.is_selected && is_compared(image.kind);
        reader.read(container, is_wanted, |image, payload| {
            compared += 1;
            let target = TargetName::of(image);
            let origin = Arc::new(Origin {
                location: container.location_of(image),
                target_key: names.intern(target.as_str()),
                target,
            });
            for kernel in container.kernels(&CodeObject::parse(payload)?)? {
                let (name, stable) = (names.intern(kernel.name), stable_name(kernel.name));
                snapshot.kernels.push(Instance {
                    origin: origin.clone(),
                    stable_name: if stable == kernel.name {
                        name.clone()
                    } else {
                        names.intern(&stable)
                    },
                    name,
                    figures: Figures::of(&kernel, args.launch.launch()),
                    code_hash: code_hash(&kernel, image.kind, &stable),
                });
            }
            Ok(())
        });
        snapshot.opaque = if compared == 0 { devices().count() } else { 0 };
        snapshot
    }
}

fn code_hash(kernel: &Kernel<'_>, kind: Kind, stable_name: &str) -> u64 {
    let code = kernel.code.unwrap_or_default();
    match kind == Kind::Ptx && stable_name != kernel.name {
        // PTX spells out the kernel's name in each of its parameters.
        true => xxh3_64(
            String::from_utf8_lossy(code)
                .replace(kernel.name, stable_name)
                .as_bytes(),
        ),
        false => xxh3_64(code),
    }
}
