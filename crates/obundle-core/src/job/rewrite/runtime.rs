//! The oldest runtime that each container is known to need already. A rewrite serves all from there on.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use gpu_code_object::runtime::Form;
use gpu_code_object::{CudaVersion, Needs, RocmVersion, Target};

use super::hip_link::shipped_version;
use super::survey::Surveyed;
use crate::error::{Key, Location};
use crate::format::container::Layout;

/// What a container's code was built with and for.
#[derive(Clone, Default)]
pub struct BuiltFor {
    /// The oldest runtimes that can have loaded its file.
    pub oldest: Needs,
    /// See [`HipLink::is_debian_6`](super::hip_link::HipLink::is_debian_6).
    pub is_debian_6: bool,
    /// The newest CUDA release in its file.
    pub toolkit: Option<CudaVersion>,
    /// The targets for which its file has an entry that is compressed with zstd.
    pub zstd_targets: Arc<HashSet<(Target, Form)>>,
}

impl BuiltFor {
    /// One for each container. `shipped` are the files of the input that are HIP runtimes.
    pub fn of_all(containers: &[Surveyed], shipped: &[Location]) -> Vec<BuiltFor> {
        let shipped: Vec<_> = shipped.iter().map(shipped_version).collect();
        let mut files: HashMap<Key, BuiltFor> = HashMap::new();
        for container in containers {
            let file = files.entry(container.location.file().key()).or_default();
            file.add(container, &shipped);
        }
        let own = |container: &Surveyed| &files[&container.location.file().key()];

        // A library loads the data files in its folder and below, so the oldest there counts for them.
        let mut folders: HashMap<PathBuf, Option<RocmVersion>> = HashMap::new();
        for library in containers.iter().filter(|it| it.hip_link.is_some()) {
            let (mut folder, rocm) = (library.location.joined_path(), own(library).oldest.rocm);
            folder.pop();
            let oldest = folders.entry(folder).or_insert(rocm);
            *oldest = rocm.min(*oldest);
        }
        let has_debian_6 = files.values().any(|file| file.is_debian_6);
        let built_for = |container: &Surveyed| {
            let mut built_for = own(container).clone();
            if container.hip_link.is_none() && container.location.section().is_none() {
                let path = container.location.joined_path();
                let around = path.ancestors().filter_map(|it| folders.get(it));
                let rocm = around.min().max(shipped.iter().min()).copied().flatten();
                built_for.oldest.rocm = built_for.oldest.rocm.max(rocm);
                built_for.is_debian_6 = has_debian_6;
            }
            built_for
        };
        containers.iter().map(built_for).collect()
    }

    /// A file is as new as its newest part.
    fn add(&mut self, container: &Surveyed, shipped: &[Option<RocmVersion>]) {
        let table = &container.candidates.table;
        self.toolkit = self.toolkit.max(container.toolkit);
        if let Some(link) = container.hip_link {
            let major = |rocm: &Option<RocmVersion>| rocm.map(RocmVersion::major);
            let is_linked = |rocm: &&_| major(rocm) >= major(&link.rocm) || rocm.is_none();
            let beside = shipped.iter().filter(is_linked).min().copied().flatten();
            self.oldest = self.oldest.max(Needs::new(link.rocm.max(beside), None));
            self.is_debian_6 |= link.is_debian_6;
        }
        if container.candidates.is_prelink || container.is_embedded {
            return;
        }
        if container.header.is_some() && container.layout == Layout::Bundle {
            self.oldest = self.oldest.max(Needs::compressed_bundle());
        }
        for (entry, label) in table.labelled() {
            if let (Form::MachineCode, Some(version)) = (entry.form, entry.version) {
                let driver = Needs::from(version).driver;
                self.oldest = self.oldest.max(Needs::new(None, driver));
            }
            if entry.is_zstd {
                Arc::make_mut(&mut self.zstd_targets).insert((label.clone(), entry.form));
            }
        }
    }
}
