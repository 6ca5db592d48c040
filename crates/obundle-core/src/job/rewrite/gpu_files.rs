//! Plans to leave out the files that a known library opens only for other GPUs.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use gpu_code_object::Gpu;

use super::job::Job;
use super::keep::Keeper;
use super::served::Served;
use crate::error::{Key, Location, Result};
use crate::library::{GpuFile, Without};

impl Job<'_> {
    /// `wanted` says for each image of each container whether it was asked for.
    pub fn remove_gpu_files(&mut self, keeper: &Keeper<'_>, wanted: &[Vec<bool>], served: &Served) {
        let (mut useful, mut labels) = (HashSet::<Key>::new(), HashSet::new());
        for (container, wanted) in self.survey.containers.iter().zip(wanted) {
            for image in container.images.iter().filter(|it| wanted[it.index]) {
                useful.insert(container.library.key());
                labels.extend(image.label.as_ref().filter(|_| keeper.has_globs()));
            }
        }
        let mut gpus = keeper.gpus.clone();
        gpus.extend(labels.into_iter().flat_map(Gpu::named_by));
        // A kpack archive is judged by its contents, since it may serve a whole family.
        let is_spare = |location: &Location| {
            GpuFile::at(&location.joined_path()).is_some_and(|file| {
                file.library.without != Without::LacksCode
                    && !gpus.iter().any(|gpu| file.is_for(gpu))
                    && !file.processors.iter().any(|it| keeper.has_glob_for(it))
                    && !useful.contains(&location.key())
                    && served.can_spare(location)
            })
        };

        // People link one GPU's names to a similar GPU's files.
        let in_archives: HashMap<_, _> = self.survey.links.iter().cloned().collect();
        let links = self.input.links().chain(in_archives.keys().cloned());
        let (spare_links, links): (Vec<_>, Vec<_>) = links.partition(is_spare);
        let real = |location: &Location| match in_archives.get(location) {
            Some(target) => Some(target.clone()),
            None if location.is_placed() => Some(location.joined_path()),
            None => location.path().canonicalize().ok(),
        };
        let is_per_gpu = |link: &&Location| {
            let path = link.path();
            GpuFile::at(path)
                .or_else(|| GpuFile::at(&path.join("any")))
                .is_some()
        };
        let linked: HashSet<PathBuf> = links.iter().filter(is_per_gpu).filter_map(real).collect();
        let is_linked = |location: &Location| {
            !linked.is_empty()
                && real(location).is_some_and(|path| path.ancestors().any(|it| linked.contains(it)))
        };
        for link in spare_links.iter().filter(|it| !is_linked(it)) {
            self.plan.remove_link(link);
        }
        for file in self.survey.wholes.iter_mut().filter(|it| it.is_packaged) {
            let location = &file.location;
            if is_spare(location) && !is_linked(location) && !self.plan.leaves_out(location) {
                file.refusal = self.plan.remove_file(&file.editable()).err();
            }
        }
    }

    /// Code that no kept GPU can load goes under all of its hard links.
    pub fn remove_other_names(&mut self, removed: &HashSet<Key>) -> Result<()> {
        let mut others = HashSet::new();
        for links in self.input.files()?.iter().filter(|links| links.len() > 1) {
            let names = links.iter().map(|(path, _)| Location::of_path(path).key());
            if names.clone().any(|name| removed.contains(&name)) {
                others.extend(names);
            }
        }
        for file in &mut self.survey.wholes {
            if others.contains(&file.location.key()) {
                file.refusal = self.plan.remove_file(&file.editable()).err();
            }
        }
        Ok(())
    }
}
