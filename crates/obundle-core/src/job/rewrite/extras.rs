//! Plans to leave out what the caller has named: files, debug data, symbols and pre-link code.

use std::collections::HashSet;

use offload_bundle::host::Strip;

use super::job::Job;
use super::settings::Extra;
use super::survey::Surveyed;
use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::options::matches_file;

impl Job<'_> {
    /// The rest of the job then knows nothing of the code in those files.
    pub fn remove_matching(&mut self) {
        for glob in &self.settings.remove {
            let is_match = |location: &_| matches_file(glob, location, self.input.path());
            let files = self.survey.wholes.iter_mut();
            let files = files.filter(|it| it.is_packaged && is_match(&it.location));
            let mut has_matched = false;
            for file in files {
                has_matched = true;
                file.refusal = self.plan.remove_file(&file.editable()).err();
            }
            let in_archives = self.survey.links.iter().map(|(link, _)| link.clone());
            for link in self
                .input
                .links()
                .chain(in_archives)
                .filter(|it| is_match(it))
            {
                has_matched = true;
                self.plan.remove_link(&link);
            }
            if !has_matched {
                let warning = format!("--remove '{glob}' matches no file");
                self.report.warnings.push(warning);
            }
        }
        let all = self
            .survey
            .containers
            .drain(..)
            .zip(self.decisions.drain(..));
        let staying = all.filter(|(container, _)| !self.plan.leaves_out(&container.location));
        (self.survey.containers, self.decisions) = staying.unzip();
    }

    pub fn drop_extras(&mut self) {
        let is_dropped = |extra| self.settings.drop.contains(&extra);
        let what = Strip {
            debug: is_dropped(Extra::Debug),
            symbols: is_dropped(Extra::Symbols),
        };
        if is_dropped(Extra::Prelink) {
            self.drop_prelink();
        }
        if what.debug {
            self.strip_images();
        }
        for file in &mut self.survey.wholes {
            let has_any =
                what.debug && file.host.debug > 0 || what.symbols && file.host.symbols > 0;
            if has_any && !self.plan.leaves_out(&file.location) {
                file.refusal = self.plan.strip_file(&file.editable(), what).err();
            }
        }
    }

    /// What a linker has yet to read stays as it is.
    fn strip_images(&mut self) {
        for (container, decision) in self.survey.containers.iter().zip(&self.decisions) {
            let is_loaded = |image: &&ImageInfo| {
                decision.keep[image.index]
                    && image.kind.is_machine_code()
                    && !container.candidates.is_prelink
            };
            for image in container.images.iter().filter(is_loaded) {
                // Whether it has debug data is not known yet, so a refusal is not worth a word.
                let _ = self.plan.strip_image(&decision.container, image.index);
            }
        }
    }

    fn drop_prelink(&mut self) {
        for (position, indices) in self.spare_prelink_images() {
            let decision = &mut self.decisions[position];
            match self.plan.remove_images(&decision.container, &indices) {
                Ok(()) => indices.iter().for_each(|it| decision.keep[*it] = false),
                Err(refusal) => decision.refuse(refusal),
            }
        }
    }

    /// The pre-link cubins whose linked file has a cubin for the same target, by their container's
    /// position. PTX stays, since the driver links it for GPUs that have no cubin.
    pub fn spare_prelink_images(&self) -> Vec<(usize, Vec<usize>)> {
        let cubins = |position: usize| {
            let container: &Surveyed = &self.survey.containers[position];
            let is_placed = container.layout == Layout::Fatbin && !container.is_embedded;
            let keep = &self.decisions[position].keep;
            let images = container.images.iter();
            let cubins =
                images.filter(move |it| is_placed && keep[it.index] && it.kind == Kind::Cubin);
            cubins.map(|it| (it.index, (container.location.file().key(), &it.label)))
        };
        let (units, linked): (Vec<usize>, Vec<usize>) = (0..self.decisions.len())
            .filter(|it| !self.survey.containers[*it].is_link_input)
            .partition(|it| self.survey.containers[*it].candidates.is_prelink);
        let linked: HashSet<_> = linked.into_iter().flat_map(cubins).map(|it| it.1).collect();
        let spare = |unit: usize| {
            let spare = cubins(unit).filter(|it| linked.contains(&it.1));
            (unit, spare.map(|it| it.0).collect::<Vec<_>>())
        };
        let all = units.into_iter().map(spare);
        all.filter(|(_, spare)| !spare.is_empty()).collect()
    }
}
