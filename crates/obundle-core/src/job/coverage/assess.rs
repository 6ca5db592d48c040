//! What each GPU gets from one container.

use std::collections::HashSet;
use std::sync::Arc;

use gpu_code_object::runtime::{Outcome, Table};
use gpu_code_object::{CodeObject, CudaVersion, Gpu, Kernel, Needs, Target, Vendor};

use super::candidates::Candidates;
use super::host_names;
use crate::error::Location;
use crate::format::container::{External, Layout};
use crate::format::image_info::{ImageInfo, Kind};
use crate::kernel::names::{Name, Names};
use crate::tree::Container;
use crate::tree::walk::Reader;

/// Reading all images of a container this small costs next to nothing.
const SMALL: u64 = 256 << 10;

/// What one GPU gets from one container.
#[derive(Clone)]
pub enum Support {
    Native,
    Jit,
    /// The driver compiles and links the file's pre-link PTX, which is for this target.
    Relinked(String),
    Uncertain(String),
    /// With the reason, if an image came close.
    Missing(Option<String>),
    /// There is an image, but it needs a newer runtime than the GPU has. With the reason.
    TooNew(String),
}

pub struct Fit {
    pub support: Support,
    /// The image that the runtime picks.
    pub image: Option<usize>,
    pub needs: Needs,
    /// Whether any image is for the GPU's vendor. One container can have code for both.
    pub has_vendor: bool,
    /// What the driver makes of a pre-link container's PTX, if any fits.
    pub(super) ptx: Option<Box<Fit>>,
}

pub struct ImageFacts {
    pub index: usize,
    pub target: Arc<str>,
    pub label: Option<Target>,
    pub kind: Kind,
    pub stored_size: u64,
    /// `None` if the image was not read, or is of a kind that does not list them.
    pub kernels: Option<Vec<Name>>,
}

pub struct Assessment {
    pub location: Location,
    /// `None` if no image has a GPU target.
    pub vendor: Option<Vendor>,
    /// Whether it is input for a device link, and not something that a runtime loads.
    pub is_prelink: bool,
    pub(super) is_in_prelink_section: bool,
    /// Whether a library hands it to the runtime as it is opened.
    pub is_registered: bool,
    /// Whether its file is a program or a shared library.
    pub is_in_linked_file: bool,
    /// The mangled names among the strings of its file. Only the first registered container has them.
    pub(crate) host_names: Vec<Vec<Name>>,
    /// Whether host code decides if it is loaded.
    pub is_optional: bool,
    pub layout: Layout,
    /// Set if its images were gathered from kpack archives.
    pub(super) external: Option<Arc<External>>,
    /// The CUDA release that built it.
    pub toolkit: Option<CudaVersion>,
    pub images: Vec<ImageFacts>,
    /// Whether the selection left any device code out.
    pub is_filtered: bool,
    /// One for each GPU.
    pub fits: Vec<Fit>,
}

impl Assessment {
    /// The kernels of the images that were read, with repeats.
    pub fn kernels(&self) -> impl Iterator<Item = &Name> {
        (self.images.iter()).flat_map(|image| image.kernels.iter().flatten())
    }
}

pub struct Assessor<'a> {
    pub gpus: &'a [Gpu],
    pub names: &'a Names,
    /// Whether to read the images that no GPU picks too. Only they show that a picked one lacks
    /// kernels.
    pub reads_all: bool,
    /// Whether the kernels' names are all that is wanted of an image that no GPU could use.
    pub may_skim: bool,
}

impl Assessor<'_> {
    /// `observe` sees the kernels of each image that is read.
    ///
    /// `None` for a container that holds only other containers, which are judged as members.
    pub fn assess(
        &self,
        container: &Container,
        candidates: &Candidates,
        reader: &mut Reader,
        mut observe: impl FnMut(&ImageInfo, &[Kernel<'_>]),
    ) -> Option<Assessment> {
        let all_fits = |candidates: &Candidates| -> Vec<Fit> {
            let fits = self.gpus.iter();
            fits.map(|gpu| fit(gpu, container, candidates)).collect()
        };
        let mut fits = all_fits(candidates);
        let is_small = container.infos().iter().map(|it| it.size).sum::<u64>() <= SMALL;
        let lacks_fit = fits.iter().any(|fit| fit.image.is_none());
        let picked: Vec<Option<usize>> = fits.iter().map(|fit| fit.image).collect();
        let machine_code = container
            .selected()
            .filter(|image| image.kind.is_machine_code());
        let compiled: HashSet<_> = machine_code.map(processor).collect();
        let is_wanted = |image: &ImageInfo| {
            // PTX is slow to read, and has no kernels that the machine code for its own SM lacks.
            let adds_names = image.kind != Kind::Ptx || !compiled.contains(&processor(image));
            image.is_selected
                && image.kind.is_code_object()
                && (picked.contains(&Some(image.index))
                    || (self.reads_all || is_small || lacks_fit) && adds_names)
        };

        let mut kernels = vec![None; container.infos().len()];
        let could_use =
            |image: &ImageInfo| (self.gpus.iter()).any(|gpu| candidates.suits(image.index, gpu));
        for image in container.infos().iter().filter(|it| it.kind == Kind::Cubin) {
            if self.may_skim && is_wanted(image) && !could_use(image) {
                let names = container.skim(image).map(|front| front.kernels);
                let names = names.filter(|it| container.count_kernels(it.len()).is_ok());
                kernels[image.index] =
                    names.map(|names| names.iter().map(|it| self.names.intern(it)).collect());
            }
        }
        let is_skimmed: Vec<bool> = kernels.iter().map(Option::is_some).collect();
        let is_wanted = |image: &ImageInfo| is_wanted(image) && !is_skimmed[image.index];
        // The runtime picks by label, and only then does the loader look at the code.
        let mut corrected = None;
        reader.read(container, is_wanted, |image, payload| {
            let object = CodeObject::parse(payload)?;
            let found = container.kernels(&object)?;
            observe(image, &found);
            kernels[image.index] = Some(
                found
                    .iter()
                    .map(|kernel| self.names.intern(kernel.name))
                    .collect(),
            );
            let expected = candidates.table.entries[image.index].version;
            let is_other_release = image.kind == Kind::Cubin && object.version() != expected;
            if is_other_release || image.is_mislabelled(&object) || object.defect().is_some() {
                (corrected.get_or_insert_with(|| candidates.clone())).replace(image.index, &object);
            }
            Ok(())
        });
        if let Some(corrected) = &corrected {
            fits = all_fits(corrected);
        }
        // An image with no GPU on its label that holds other containers is only their wrapping.
        let is_wrapping = |image: &ImageInfo| image.kind == Kind::Nested && image.label.is_none();
        let judged = container
            .selected()
            .filter(|image| !image.is_host() && !is_wrapping(image));
        let facts = judged.map(|image| ImageFacts {
            index: image.index,
            target: image.target_name().into(),
            label: image.label.clone(),
            kind: image.kind,
            stored_size: image.stored_size,
            kernels: kernels[image.index].take(),
        });
        let (images, all) = (Vec::from_iter(facts), container.infos());
        if images.is_empty() && all.iter().any(is_wrapping) {
            return None;
        }
        // A HIP bundle with nothing but its host entry fails on every GPU.
        let is_blank = !all.is_empty() && all.iter().all(ImageInfo::is_host);
        let vendor = candidates.vendor().filter(|_| !images.is_empty());
        let is_in_linked_file = container.file().is_linked();
        let is_registered = is_in_linked_file
            && container.location().section().is_some()
            && !container.is_optional()
            && !candidates.is_prelink;
        let has_host_names = self.reads_all
            && is_registered
            && matches!(container.layout(), Layout::Bundle | Layout::Fatbin)
            && container.is_first_in_section();
        Some(Assessment {
            location: container.location().clone(),
            vendor: vendor.or(is_blank.then_some(Vendor::Amd)),
            is_prelink: candidates.is_prelink,
            is_in_prelink_section: container.is_in_prelink_section(),
            is_registered,
            is_in_linked_file,
            host_names: if has_host_names {
                host_names::names_in(container.file(), self.names)
            } else {
                Vec::new()
            },
            is_optional: container.is_optional(),
            layout: container.layout(),
            external: container.external().cloned(),
            toolkit: corrected.as_ref().unwrap_or(candidates).toolkit(),
            is_filtered: all
                .iter()
                .any(|image| !image.is_selected && !image.is_host()),
            images,
            fits,
        })
    }
}

fn fit(gpu: &Gpu, container: &Container, candidates: &Candidates) -> Fit {
    let mut fit = fit_of_table(gpu, &candidates.table);
    let image = fit.image.map(|index| &container.infos()[index]);
    let is_searched = matches!(container.layout(), Layout::Bundle | Layout::Kpack);
    match image.map(|image| (image.kind, image.target_name())) {
        // The runtime picks by label, whatever the entry holds.
        Some((Kind::Other | Kind::Nested, target)) if is_searched && !candidates.is_prelink => {
            fit.support = Support::Uncertain(format!("the {target} entry is no code object"));
        }
        Some((Kind::LtoIr, _)) if container.is_in_prelink_section() => {
            fit.support = Support::Native
        }
        Some((Kind::LtoIr, target)) => {
            fit.support = Support::Uncertain(format!(
                "the {target} code is LTO-IR, which no driver loads until the program has linked it"
            ));
        }
        None if candidates.has_lost_processor && matches!(fit.support, Support::Missing(None)) => {
            fit.support = Support::Missing(Some("an entry's ID has lost its processor".into()));
        }
        _ => {}
    }
    if candidates.is_prelink && container.layout() == Layout::Fatbin {
        let is_ptx = |index: usize| container.infos()[index].kind == Kind::Ptx;
        let ptx = candidates.table.filtered(|entry| is_ptx(entry.index));
        let mut relinked = fit_of_table(gpu, &ptx);
        if let (Support::Jit, Some(index)) = (&relinked.support, relinked.image) {
            relinked.support = Support::Relinked(container.infos()[index].target_name().into());
        }
        fit.ptx = (!matches!(relinked.support, Support::Missing(_))).then(|| relinked.into());
    }
    fit
}

fn fit_of_table(gpu: &Gpu, table: &Table) -> Fit {
    let outcome = gpu.load(table);
    Fit {
        image: outcome.index(),
        support: match outcome {
            Outcome::Native(_) => Support::Native,
            Outcome::Jit(_) => Support::Jit,
            Outcome::Uncertain(_, doubt) => Support::Uncertain(doubt.to_string()),
            Outcome::Refused(Some(why)) if why.is_runtime_too_old() => {
                Support::TooNew(why.to_string())
            }
            Outcome::Refused(why) => Support::Missing(why.map(|why| why.to_string())),
        },
        needs: gpu.needs(table),
        has_vendor: (table.labelled()).any(|(_, label)| label.vendor() == gpu.vendor()),
        ptx: None,
    }
}

fn processor(image: &ImageInfo) -> Option<&str> {
    Some(image.label.as_ref()?.processor())
}
