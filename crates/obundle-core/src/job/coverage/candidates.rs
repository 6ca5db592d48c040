//! A container as a runtime sees it.

use gpu_code_object::{
    Candidate, Choice, CodeObject, CudaVersion, Form, Format, Gpu, Lookup, Needs, Target, Vendor,
    Version,
};
use offload_bundle::{EntryId, Method, binary};

use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::job::coverage::hip_id;
use crate::tree::Container;

/// The images of one container that a runtime chooses among.
#[derive(Clone, Debug)]
pub struct Candidates {
    list: Vec<Candidate>,
    /// The index of each candidate's image.
    images: Vec<usize>,
    lookup: Lookup,
    /// Pre-link images are judged as what a link would make of them.
    pub is_prelink: bool,
    has_lost_processor: bool,
}

/// A fatbin's headers do not say how its cubins were built. They come from one compiler run, so
/// the smallest speaks for all.
#[derive(Clone, Copy, Default)]
struct CubinSample {
    is_relocatable: bool,
    version: Option<Version>,
}

impl CubinSample {
    fn of(container: &Container) -> CubinSample {
        let cubins = container
            .infos()
            .iter()
            .filter(|image| image.kind == Kind::Cubin);
        let smallest = cubins
            .filter(|_| container.layout() == Layout::Fatbin)
            .min_by_key(|image| image.size);
        let sample = smallest.map(|info| container.image(info));
        // Damage is reported by whoever reads the image for its own sake.
        let object = sample
            .as_ref()
            .and_then(|image| image.code_object().ok().flatten());
        object.map_or_else(CubinSample::default, |object| CubinSample {
            is_relocatable: object.is_relocatable(),
            version: object.version(),
        })
    }
}

impl Candidates {
    /// The selected images that have a GPU target on their label.
    pub fn of(container: &Container) -> Candidates {
        let sample = CubinSample::of(container);
        let labelled = container
            .selected()
            .filter_map(|image| Some((image, image.label.as_ref()?)));
        let labelled: Vec<_> = labelled
            .map(|(image, label)| (image, label, form(container, image, sample)))
            .collect();
        // The PTX of a unit that was compiled for device linking lies beside its relocatable cubins.
        let needs_linking = sample.is_relocatable
            || labelled
                .iter()
                .all(|(.., form)| *form == Form::NeedsLinking);
        let is_prelink = container.is_in_prelink_section() || !labelled.is_empty() && needs_linking;
        let is_nvidia = labelled
            .iter()
            .all(|(_, label, _)| label.vendor() == Vendor::Nvidia);
        // Only a table that HIP itself searches is held to HIP's demands.
        let is_searched = container.layout() == Layout::Bundle && !is_prelink;
        let header = container.header().filter(|_| is_searched);
        let lookup = match header {
            _ if is_nvidia => Lookup::Fatbin,
            Some(_) => Lookup::CompressedBundle,
            None => Lookup::PlainBundle,
        };
        let table_ends = is_searched.then(|| table_ends(container));
        let (mut list, mut images) = (Vec::new(), Vec::new());
        for (image, label, form) in labelled {
            let form = match form {
                Form::NeedsLinking if is_prelink => form_once_linked(image, label),
                form => form,
            };
            let mut candidate = Candidate::new(label.clone(), form);
            candidate.is_empty = image.size == 0;
            candidate.header_version = header.map(|header| header.version);
            candidate.version = image
                .version
                .or(sample.version.filter(|_| image.kind == Kind::Cubin));
            if container.layout() == Layout::Fatbin {
                candidate.is_zstd = image.compression == Some(Method::Zstd);
                candidate.loses_ties = image.loses_ties;
                candidate.fatbin_size = container.bytes().len() as u64;
            }
            if let (Some(id), Some(table_ends)) = (&image.id, &table_ends) {
                candidate.set_id(id.as_str());
                candidate.table_end = table_ends[image.index];
            }
            list.push(candidate);
            images.push(image.index);
        }
        Candidates {
            list,
            images,
            lookup,
            is_prelink,
            has_lost_processor: container.ids().any(hip_id::has_lost_processor),
        }
    }

    /// Each candidate with the index of its image.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Candidate)> {
        self.images.iter().copied().zip(&self.list)
    }

    /// Those whose image index `keep` accepts.
    pub(crate) fn filtered(&self, keep: impl Fn(usize, &Candidate) -> bool) -> Candidates {
        let kept = self
            .iter()
            .filter(|(image, candidate)| keep(*image, candidate));
        let (images, list) = kept
            .map(|(image, candidate)| (image, candidate.clone()))
            .unzip();
        Candidates {
            list,
            images,
            ..*self
        }
    }

    /// Goes by `new` from now on for the image at `index`.
    pub(crate) fn replace(&mut self, index: usize, new: &CodeObject<'_>) {
        if let Some(position) = self.images.iter().position(|image| *image == index) {
            let candidate = &mut self.list[position];
            (candidate.form, candidate.version) = (form_of(new), new.version());
        }
    }

    /// Whose GPUs the code is for.
    pub fn vendor(&self) -> Option<Vendor> {
        let first = self.list.first().map(|candidate| candidate.target.vendor());
        first.or(self.has_lost_processor.then_some(Vendor::Amd))
    }

    /// What the runtime does, and the index of the image that it picks.
    pub fn choose(&self, gpu: &Gpu) -> (Choice, Option<usize>) {
        let choice = gpu.choose(&self.list, self.lookup);
        (choice, choice.index().map(|index| self.images[index]))
    }

    /// Every image that `gpu` could use, of which a runtime takes one.
    pub fn usable(&self, gpu: &Gpu) -> impl Iterator<Item = usize> {
        let fits =
            |(_, candidate): &(_, &Candidate)| gpu.mismatch(candidate, self.lookup).is_none();
        self.iter().filter(fits).map(|(image, _)| image)
    }

    /// The oldest runtimes that load all of the machine code or, if there is none, the rest.
    /// `adjust` may first change how each image is stored.
    pub(crate) fn needs(&self, adjust: impl Fn(&mut Candidate)) -> Needs {
        let is_machine_code = |candidate: &Candidate| candidate.form == Form::MachineCode;
        let has_machine_code = self.list.iter().any(is_machine_code);
        let needs = self.list.iter().cloned().map(|mut candidate| {
            adjust(&mut candidate);
            // The version of PTX matters only to a GPU that has to compile it.
            if has_machine_code && !is_machine_code(&candidate) {
                candidate.version = None;
            }
            candidate.needs()
        });
        needs.fold(Needs::default(), Needs::max)
    }

    /// The oldest runtimes that load all of it, as it is stored.
    pub fn oldest_runtimes(&self) -> Needs {
        self.needs(|_| ())
    }

    /// The oldest runtime that loads the image that `gpu` picks or, if its runtime is too old for
    /// any, the image that the newest would pick.
    pub(super) fn needs_on(&self, gpu: &Gpu) -> Needs {
        let newest = || gpu.clone().with_rocm(None).with_driver(None);
        let pick = |gpu: &Gpu| gpu.choose(&self.list, self.lookup).index();
        let picked = pick(gpu).or_else(|| pick(&newest()));
        picked
            .map(|index| self.list[index].needs())
            .unwrap_or_default()
    }

    /// The CUDA release that built it, if that shows.
    pub(super) fn toolkit(&self) -> Option<CudaVersion> {
        let toolkit = |candidate: &Candidate| candidate.version?.toolkit();
        self.list.iter().filter_map(toolkit).max()
    }

    /// Whether only a newer ROCm or driver is needed for `gpu` to find an image.
    pub(super) fn is_runtime_too_old(&self, gpu: &Gpu) -> bool {
        let mismatch = gpu.near_miss(&self.list, self.lookup);
        mismatch.is_some_and(|mismatch| mismatch.is_runtime_too_old())
    }

    /// The images whose IDs a plain bundle's lookup passes over.
    pub fn with_unusual_id(&self) -> impl Iterator<Item = usize> {
        let is_missed = |(_, candidate): &(_, &Candidate)| {
            self.lookup == Lookup::PlainBundle
                && candidate.has_unusual_id
                && candidate.form == Form::MachineCode
        };
        self.iter().filter(is_missed).map(|(image, _)| image)
    }

    /// Why an image that a user would expect to fit does not.
    pub fn near_miss(&self, gpu: &Gpu) -> Option<String> {
        let lost = || {
            self.has_lost_processor
                .then(|| "an entry's ID has lost its processor".to_owned())
        };
        let mismatch = gpu.near_miss(&self.list, self.lookup);
        mismatch.map(|mismatch| mismatch.to_string()).or_else(lost)
    }

    /// Whether the loader takes `object`, whatever it was labelled.
    pub fn accepts(gpu: &Gpu, object: &CodeObject<'_>) -> bool {
        let candidate = Candidate::new(object.target().clone(), form_of(object));
        gpu.mismatch(&candidate, Lookup::PlainBundle).is_none()
    }
}

/// Where each entry's row of a binary bundle's table ends.
fn table_ends(container: &Container) -> Vec<u64> {
    let header = binary::table_size([]);
    let add_row = |end: &mut u64, id: &EntryId| {
        *end += binary::table_size([id.as_str()]) - header;
        Some(*end)
    };
    container.ids().scan(header, add_row).collect()
}

fn form_of(object: &CodeObject<'_>) -> Form {
    match object.format() {
        Format::Ptx => Form::Ptx,
        _ => Form::MachineCode,
    }
}

fn form_once_linked(image: &ImageInfo, label: &Target) -> Form {
    match image.kind {
        Kind::LtoIr => Form::Ptx,
        _ if label.is_spirv() => Form::Spirv,
        _ => Form::MachineCode,
    }
}

fn form(container: &Container, image: &ImageInfo, sample: CubinSample) -> Form {
    match image.kind {
        Kind::Ptx => Form::Ptx,
        Kind::Spirv => Form::Spirv,
        Kind::Bitcode | Kind::LtoIr => Form::NeedsLinking,
        Kind::Amdgpu | Kind::Cubin if image.is_relocatable || sample.is_relocatable => {
            Form::NeedsLinking
        }
        // Source text, or a kind of fatbin entry such as Tile IR.
        Kind::Other if matches!(container.layout(), Layout::TextBundle | Layout::Fatbin) => {
            Form::NeedsLinking
        }
        _ if image.label.as_ref().is_some_and(Target::is_spirv) => Form::Spirv,
        _ => Form::MachineCode,
    }
}
