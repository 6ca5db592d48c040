//! What each GPU gets from one container.

use std::collections::HashSet;
use std::sync::Arc;

use gpu_code_object::{Choice, CodeObject, CudaVersion, Gpu, Kernel, Needs, Vendor};

use super::candidates::Candidates;
use crate::error::Location;
use crate::format::container::{External, Layout};
use crate::format::image_info::{ImageInfo, Kind};
use crate::kernel::names::{Name, Names};
use crate::tree::Container;
use crate::tree::walk::Reader;

/// What one GPU gets from one container.
#[derive(Clone)]
pub enum Support {
    Native,
    Jit,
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
}

pub struct ImageFacts {
    pub index: usize,
    pub target: Arc<str>,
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

pub struct Assessor<'a> {
    pub gpus: &'a [Gpu],
    pub names: &'a Names,
    /// Whether to read the images that no GPU picks too. Only they show that a picked one lacks
    /// kernels.
    pub reads_all: bool,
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
        let mut fits: Vec<Fit> = self
            .gpus
            .iter()
            .map(|gpu| fit(gpu, container, candidates))
            .collect();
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
                    || (self.reads_all || lacks_fit) && adds_names)
        };

        let mut kernels = vec![None; container.infos().len()];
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
            if image.is_mislabelled(&object) {
                self.reject(&mut fits, image, &object);
            }
            Ok(())
        });
        // An image with no GPU on its label that holds other containers is only their wrapping.
        let is_wrapping = |image: &ImageInfo| image.kind == Kind::Nested && image.label.is_none();
        let judged = container
            .selected()
            .filter(|image| !image.is_host() && !is_wrapping(image));
        let facts = judged.map(|image| ImageFacts {
            index: image.index,
            target: image.target_name().into(),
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
        Some(Assessment {
            location: container.location().clone(),
            vendor: vendor.or(is_blank.then_some(Vendor::Amd)),
            is_prelink: candidates.is_prelink,
            is_optional: container.is_optional(),
            layout: container.layout(),
            external: container.external().cloned(),
            toolkit: candidates.toolkit(),
            is_filtered: all
                .iter()
                .any(|image| !image.is_selected && !image.is_host()),
            images,
            fits,
        })
    }

    /// The runtime picks by label, and only then does the loader look at the code.
    fn reject(&self, fits: &mut [Fit], image: &ImageInfo, object: &CodeObject<'_>) {
        for (gpu, fit) in self.gpus.iter().zip(fits) {
            if fit.image == Some(image.index) && !Candidates::accepts(gpu, object) {
                let (label, own) = (image.target_name(), object.target());
                let reason = format!("the image labelled {label} holds code for {own}");
                fit.support = Support::Missing(Some(reason));
            }
        }
    }
}

fn fit(gpu: &Gpu, container: &Container, candidates: &Candidates) -> Fit {
    let (choice, image) = candidates.choose(gpu);
    // The runtime picks by label, whatever the entry holds.
    let unknown_payload = (image.map(|index| &container.infos()[index]))
        .filter(|image| matches!(image.kind, Kind::Other | Kind::Nested))
        .filter(|_| matches!(container.layout(), Layout::Bundle | Layout::Kpack))
        .filter(|_| !candidates.is_prelink);
    let support = match (choice, unknown_payload) {
        (_, Some(image)) => Support::Uncertain(format!(
            "the {} entry is no code object",
            image.target_name()
        )),
        (Choice::Native(_), _) => Support::Native,
        (Choice::Jit(_), _) => Support::Jit,
        (Choice::Uncertain(_, doubt), _) => Support::Uncertain(doubt.to_string()),
        _ if candidates.is_runtime_too_old(gpu) => {
            Support::TooNew(candidates.near_miss(gpu).unwrap_or_default())
        }
        _ => Support::Missing(candidates.near_miss(gpu)),
    };
    Fit {
        support,
        image,
        needs: candidates.needs_on(gpu),
        has_vendor: (candidates.iter()).any(|(_, it)| it.target.vendor() == gpu.vendor()),
    }
}

fn processor(image: &ImageInfo) -> Option<&str> {
    Some(image.label.as_ref()?.processor())
}
