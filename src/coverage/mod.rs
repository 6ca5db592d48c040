//! Which image each GPU would load from each container, and what that means for a whole file.
//! `check` reports it and `prune` acts on it, so that the two cannot disagree.

mod candidates;
mod gpus;
mod native;
mod verdict;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use gpu_code_object::{Choice, CodeObject, Gpu, Kernel, Vendor};

use crate::names::{Name, Names};
use crate::walk::{
    Container, Event, FileEnd, Image, Kind, Location, Outcome, Place, Reader, Site, Walk,
};
pub use candidates::{Candidates, MAX_PLAIN_TABLE};
pub use gpus::{assumption, label, parse_gpus};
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
                let assessment = self.assess(container, reader, observe);
                emit((assessment, observed));
            };
        let key = |place: &Arc<Place>| Arc::as_ptr(place).addr();
        let mut open: HashMap<usize, (Vec<(Assessment, T)>, bool)> = HashMap::new();
        // Holding on to the places keeps their addresses from being used again.
        let mut damaged_places = Vec::new();
        walk.run(inspect, |event| {
            match event {
                Event::Item(item) => open
                    .entry(key(&item.0.site.place))
                    .or_default()
                    .0
                    .push(item),
                Event::Problem(problem) => {
                    open.entry(key(&problem.location.place)).or_default().1 = true;
                    damaged_places.push(problem.location.place);
                }
                Event::FileEnd(end) => {
                    let (mut containers, is_damaged) =
                        open.remove(&key(&end.place)).unwrap_or_default();
                    if containers
                        .iter()
                        .any(|(container, _)| !container.is_prelink && !container.images.is_empty())
                    {
                        containers.retain(|(container, _)| !container.is_prelink);
                    }
                    if !containers.is_empty() || is_damaged || end.is_remarkable() {
                        take(File {
                            end,
                            containers,
                            is_damaged,
                        })?;
                    }
                }
            }
            Ok(())
        })
    }

    fn assess(
        &self,
        container: &Container,
        reader: &mut Reader,
        mut observe: impl FnMut(&Image, &[Kernel<'_>]),
    ) -> Assessment {
        let candidates = Candidates::of(container);
        let mut fits: Vec<Fit> = self.gpus.iter().map(|gpu| fit(gpu, &candidates)).collect();
        let lacks_fit = fits.iter().any(|fit| fit.image.is_none());
        let picked: Vec<Option<usize>> = fits.iter().map(|fit| fit.image).collect();
        let has_machine_code = container
            .images
            .iter()
            .any(|image| image.is_selected && image.kind.is_some_and(Kind::is_machine_code));
        let is_wanted = |image: &Image| {
            // PTX is slow to read, and has no kernels that the machine code beside it lacks.
            let adds_names = image.kind != Some(Kind::Ptx) || !has_machine_code;
            image.may_be(Kind::is_code_object)
                && (picked.contains(&Some(image.index))
                    || (self.reads_all || lacks_fit) && adds_names)
        };

        let mut read: HashMap<usize, (Kind, Option<Vec<Name>>)> = HashMap::new();
        reader.read(container, is_wanted, |image, kind, payload| {
            read.insert(image.index, (kind, None));
            if !kind.is_code_object() {
                return Ok(());
            }
            let object = CodeObject::parse(payload)?;
            let kernels = object.kernels()?;
            observe(image, &kernels);
            read.insert(
                image.index,
                (
                    kind,
                    Some(
                        kernels
                            .iter()
                            .map(|kernel| self.names.intern(kernel.name))
                            .collect(),
                    ),
                ),
            );
            // The runtime picks by label, and only then does the loader look at the code.
            for (gpu, fit) in self
                .gpus
                .iter()
                .zip(&mut fits)
                .filter(|(_, fit)| fit.image == Some(image.index))
            {
                if image
                    .label
                    .as_ref()
                    .is_some_and(|label| object.contradicts(label))
                    && !Candidates::accepts(gpu, &object)
                {
                    let (label, own) = (image.target_name(), object.target());
                    fit.support = Support::Missing(Some(format!(
                        "the image labelled {label} holds code for {own}"
                    )));
                }
            }
            Ok(())
        });

        let devices = container
            .images
            .iter()
            .filter(|image| image.may_be(|kind| !matches!(kind, Kind::Host | Kind::Nested)));
        let facts = |image: &Image| {
            let (kind, kernels) = read
                .remove(&image.index)
                .map_or((image.kind, None), |(kind, kernels)| (Some(kind), kernels));
            ImageFacts {
                index: image.index,
                target: image.target_name().into(),
                kind,
                stored_size: image.stored_size,
                kernels,
            }
        };
        let mut images: Vec<ImageFacts> = devices.map(facts).collect();
        images.retain(|image| image.kind != Some(Kind::Nested));
        let is_blank = container.images.iter().all(Image::is_host);
        Assessment {
            site: container.site.clone(),
            // A HIP bundle with nothing but its host entry fails on every GPU.
            vendor: candidates
                .vendor()
                .filter(|_| !images.is_empty())
                .or((is_blank && !container.images.is_empty()).then_some(Vendor::Amd)),
            is_prelink: candidates.is_prelink,
            images,
            fits,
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
