//! Which image each GPU would load from each container, and what that means for a whole file.
//! `check` reports it and `prune` acts on it, so that the two cannot disagree.

mod candidates;
mod gpus;
mod native;
mod reason;
mod verdict;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::{Choice, CodeObject, Gpu, Kernel, Vendor};

use crate::names::{Name, Names};
use crate::walk::{
    Container, Event, FileEnd, Image, Kind, Location, Outcome, Packaging, Place, Problem, Reader,
    Site, Walk,
};
pub use candidates::Candidates;
pub use gpus::{assumption, label, parse_gpus};
pub use reason::target_list;
pub use verdict::{Judgement, Verdict};

/// What one GPU gets from one container.
#[derive(Clone)]
pub enum Support {
    Native,
    Jit,
    Uncertain(String),
    /// With the reason, if an image came close.
    Missing(Option<String>),
}

pub struct Fit {
    pub support: Support,
    /// The image that the runtime picks.
    pub image: Option<usize>,
}

impl Fit {
    /// The runtime picks by label, whatever the entry holds.
    fn doubt_unknown_payload(&mut self, images: &[ImageFacts]) {
        let picked = images.iter().find(|facts| Some(facts.index) == self.image);
        if let Some(facts) = picked
            && matches!(facts.kind, Some(Kind::Other | Kind::Nested))
        {
            self.support =
                Support::Uncertain(format!("the {} entry is no code object", facts.target));
        }
    }
}

pub struct ImageFacts {
    pub index: usize,
    pub target: Arc<str>,
    pub kind: Option<Kind>,
    pub stored_size: u64,
    /// `None` if the image was not read, or is of a kind that does not list them.
    pub kernels: Option<Vec<Name>>,
}

pub struct Assessment {
    pub site: Site,
    /// `None` if no image has a GPU target.
    pub vendor: Option<Vendor>,
    /// Whether it is input for a device link, and not something that a runtime loads.
    pub is_prelink: bool,
    pub images: Vec<ImageFacts>,
    /// Whether `--target` left any device code out.
    pub is_filtered: bool,
    /// One for each GPU.
    pub fits: Vec<Fit>,
}

/// A file or member whose containers have all been assessed.
pub struct File<T> {
    pub end: FileEnd,
    /// Without the pre-link containers, if the file has linked code too.
    pub containers: Vec<(Assessment, T)>,
    pub is_damaged: bool,
}

#[derive(Default)]
struct OpenFile<T> {
    containers: Vec<(Assessment, T)>,
    problem: Option<Problem>,
}

impl<T> OpenFile<T> {
    fn close(mut self, end: FileEnd) -> File<T> {
        let mut containers = self.containers.iter().map(|(container, _)| container);
        if containers.any(|container| !container.is_prelink && !container.images.is_empty()) {
            self.containers
                .retain(|(container, _)| !container.is_prelink);
        }
        File {
            end,
            containers: self.containers,
            is_damaged: self.problem.is_some(),
        }
    }
}

pub struct Assessor<'a> {
    pub gpus: &'a [Gpu],
    pub names: &'a Names,
    /// Whether the kernels of all images are wanted, and not just those that decide a verdict.
    pub reads_all: bool,
}

impl Assessor<'_> {
    /// Assesses every container, and calls `take` for each file that has any or was named.
    ///
    /// `observe` sees the kernels of each image that is read, and adds to that container's `T`.
    pub fn run<T: Default + Send>(
        &self,
        walk: &Walk<'_>,
        observe: impl Fn(&mut T, Location, &Image, &[Kernel<'_>]) + Sync,
        mut take: impl FnMut(File<T>) -> Result<()>,
    ) -> Result<Outcome> {
        let inspect =
            |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut((Assessment, T))| {
                let mut observed = T::default();
                let observe = |image: &Image, kernels: &[Kernel<'_>]| {
                    observe(&mut observed, container.location(image), image, kernels)
                };
                if let Some(assessment) = self.assess(container, reader, observe) {
                    emit((assessment, observed));
                }
            };
        // Each keeps its place alive, so that the address cannot be used again.
        let mut open: HashMap<usize, OpenFile<T>> = HashMap::new();
        let key = |place: &Arc<Place>| Arc::as_ptr(place).addr();
        walk.run(inspect, |event| {
            match event {
                Event::Item(item) => {
                    let file = open.entry(key(&item.0.site.place)).or_default();
                    file.containers.push(item);
                }
                Event::Problem(problem) => {
                    let file = open.entry(key(&problem.location.place)).or_default();
                    file.problem = Some(problem);
                }
                Event::FileEnd(end) => {
                    let file = open.remove(&key(&end.place)).unwrap_or_default().close(end);
                    if !file.containers.is_empty() || file.is_damaged || file.end.is_remarkable() {
                        take(file)?;
                    }
                }
            }
            Ok(())
        })
    }

    /// `None` for a container that holds only other containers, which are judged as members.
    fn assess(
        &self,
        container: &Container,
        reader: &mut Reader,
        mut observe: impl FnMut(&Image, &[Kernel<'_>]),
    ) -> Option<Assessment> {
        let candidates = Candidates::of(container);
        let mut fits: Vec<Fit> = self.gpus.iter().map(|gpu| fit(gpu, &candidates)).collect();
        let lacks_fit = fits.iter().any(|fit| fit.image.is_none());
        let picked: Vec<Option<usize>> = fits.iter().map(|fit| fit.image).collect();
        let has_machine_code = container.has_machine_code();
        let is_wanted = |image: &Image| {
            // PTX is slow to read, and has no kernels that the machine code beside it lacks.
            let adds_names = image.kind != Some(Kind::Ptx) || !has_machine_code;
            image.may_be(Kind::is_code_object)
                && (picked.contains(&Some(image.index))
                    || (self.reads_all || lacks_fit) && adds_names)
        };

        let facts = container.images.iter().map(|image| ImageFacts {
            index: image.index,
            target: image.target_name().into(),
            kind: image.kind,
            stored_size: image.stored_size,
            kernels: None,
        });
        let mut images: Vec<ImageFacts> = facts.collect();
        reader.read(container, is_wanted, |image, kind, payload| {
            let facts = &mut images[image.index];
            facts.kind = Some(kind);
            if !kind.is_code_object() {
                return Ok(());
            }
            let object = CodeObject::parse(payload)?;
            let kernels = container.kernels(&object)?;
            observe(image, &kernels);
            let names = kernels.iter().map(|kernel| self.names.intern(kernel.name));
            facts.kernels = Some(names.collect());
            if image.is_mislabelled(&object) {
                self.reject(&mut fits, image, &object);
            }
            Ok(())
        });
        // An image with no GPU on its label that holds other containers is only their wrapping.
        let is_wrapping = |facts: &ImageFacts| {
            facts.kind == Some(Kind::Nested) && container.images[facts.index].label.is_none()
        };
        let has_wrapping = images.iter().any(is_wrapping);
        images.retain(|facts| {
            container.images[facts.index].is_selected
                && facts.kind != Some(Kind::Host)
                && !is_wrapping(facts)
        });
        if has_wrapping && images.is_empty() {
            return None;
        }
        if container.packaging == Packaging::Binary && !candidates.is_prelink {
            fits.iter_mut()
                .for_each(|fit| fit.doubt_unknown_payload(&images));
        }
        let is_blank = container.images.iter().all(Image::is_host);
        Some(Assessment {
            site: container.site.clone(),
            // A HIP bundle with nothing but its host entry fails on every GPU.
            vendor: candidates
                .vendor()
                .filter(|_| !images.is_empty())
                .or((is_blank && !container.images.is_empty()).then_some(Vendor::Amd)),
            is_prelink: candidates.is_prelink,
            is_filtered: container
                .images
                .iter()
                .any(|image| !image.is_selected && !image.is_host()),
            images,
            fits,
        })
    }

    /// The runtime picks by label, and only then does the loader look at the code.
    fn reject(&self, fits: &mut [Fit], image: &Image, object: &CodeObject<'_>) {
        for (gpu, fit) in self.gpus.iter().zip(fits) {
            if fit.image == Some(image.index) && !Candidates::accepts(gpu, object) {
                let (label, own) = (image.target_name(), object.target());
                let reason = format!("the image labelled {label} holds code for {own}");
                fit.support = Support::Missing(Some(reason));
            }
        }
    }
}

fn fit(gpu: &Gpu, candidates: &Candidates) -> Fit {
    let choice = candidates.choose(gpu);
    let support = match choice {
        Choice::Native(_) => Support::Native,
        Choice::Jit(_) => Support::Jit,
        Choice::Uncertain(_, doubt) => Support::Uncertain(doubt.to_string()),
        _ => Support::Missing(candidates.near_miss(gpu)),
    };
    Fit {
        support,
        image: choice.index().map(|index| candidates.image(index)),
    }
}
