//! Which libraries and packages have anything for the kept GPUs.
//!
//! One that has nothing keeps its files. Without them it would look as if it had no device code, and
//! pass on every GPU.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use gpu_code_object::{Gpu, Vendor};
use serde::Serialize;

use super::survey::Survey;
use crate::error::{FileName, Location};
use crate::job::coverage::Role;
use crate::job::owners::Index;
use crate::library::{GpuFile, Without};

/// A library, or its folder of per-GPU files, that has nothing for a kept GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unserved {
    /// Which.
    #[serde(flatten)]
    pub file: FileName,
    /// The GPU's target.
    pub gpu: String,
}

pub struct Served {
    index: Index,
    owners: HashSet<usize>,
    folders: HashSet<PathBuf>,
}

impl Served {
    /// `wanted` says for each image of each container whether it was asked for.
    pub fn of(survey: &Survey, wanted: &[Vec<bool>], gpus: &[Gpu]) -> Served {
        let (index, mut folders) = (survey.owners.index(), HashSet::new());
        let containers = survey.containers.iter().zip(wanted);
        let with_wanted = containers.filter(|(_, wanted)| wanted.contains(&true));
        let mut owners = HashSet::new();
        for (container, _) in with_wanted {
            owners.extend(index.owner_of(&container.library));
            folders.extend(GpuFile::at(&container.library.joined_path()).map(|it| it.folder));
        }
        for (_, file) in &survey.owners.gpu_files {
            if gpus.iter().any(|gpu| file.is_for(gpu)) {
                folders.insert(file.folder.clone());
            }
        }
        Served {
            index,
            owners,
            folders,
        }
    }

    /// Whether `check` can still tell without this file that other GPUs are not served.
    pub fn can_spare(&self, file: &Location) -> bool {
        match GpuFile::at(&file.joined_path()) {
            Some(it) if it.library.without == Without::Compiles => true,
            Some(it) if it.library.without != Without::LacksCode => {
                self.folders.contains(&it.folder)
            }
            _ => (self.index.owner_of(file)).is_some_and(|owner| self.owners.contains(&owner)),
        }
    }
}

/// `gpus` are the first of those that the survey was taken for.
pub fn unserved(survey: &Survey, gpus: &[Gpu]) -> Vec<Unserved> {
    let mut unserved = Vec::new();
    for (index, gpu) in gpus.iter().enumerate() {
        let mut add = |location| {
            unserved.push(Unserved {
                file: FileName(location),
                gpu: gpu.to_string(),
            })
        };
        for file in &survey.files {
            let judgement = file.judge(index, gpu);
            let is_per_gpu = GpuFile::at(&file.end.location.joined_path()).is_some();
            if !is_per_gpu
                && judgement.role == Role::Library
                && !judgement.has_code
                && !judgement.is_other_vendor
            {
                add(file.end.location.clone());
            }
        }
        let mut folders = BTreeMap::<&PathBuf, bool>::new();
        for (_, file) in &survey.owners.gpu_files {
            let is_needed = !matches!(file.library.without, Without::Compiles | Without::LacksCode);
            if is_needed && gpu.vendor() == Vendor::Amd {
                *folders.entry(&file.folder).or_default() |= file.is_for(gpu);
            }
        }
        for (folder, _) in folders.into_iter().filter(|(_, is_served)| !is_served) {
            add(Location::of_path(folder));
        }
    }
    unserved
}
