//! Describes a container to the model of the runtimes.

use std::collections::BTreeSet;

use gpu_code_object::runtime::{Entry, Form, Packing, Table};
use gpu_code_object::{CodeObject, CudaVersion, Defect, Gpu, Target, Vendor, Version};
use offload_bundle::{EntryId, Method};

use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::tree::Container;

/// The images of one container that a runtime chooses among.
#[derive(Clone, Debug)]
pub struct Candidates {
    /// Each entry has its image's index. One that is not selected has no label.
    pub table: Table,
    /// Pre-link images are judged as what a link would make of them.
    pub is_prelink: bool,
    /// Whether an ID is for an AMD GPU, and does not say which.
    pub(super) has_lost_processor: bool,
    layout: Layout,
}

/// A fatbin's headers do not say how its cubins were built. They come from one compiler run, so
/// the smallest speaks for all.
#[derive(Clone, Copy, Default)]
struct CubinSample {
    is_relocatable: bool,
    version: Option<Version>,
}

impl CubinSample {
    fn of(container: &Container, may_skim: bool) -> CubinSample {
        let cubins = container
            .infos()
            .iter()
            .filter(|image| image.kind == Kind::Cubin);
        let smallest = cubins
            .filter(|_| container.layout() == Layout::Fatbin)
            .min_by_key(|image| image.size);
        if let Some(front) = smallest
            .filter(|_| may_skim)
            .and_then(|it| container.skim(it))
        {
            return CubinSample {
                is_relocatable: front.is_relocatable,
                version: None,
            };
        }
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
    /// From the container's table and the headers of its images.
    pub fn of(container: &Container) -> Candidates {
        Candidates::with_sample(container, CubinSample::of(container, false))
    }

    /// The same for less, but a large cubin has no version until it is [read](Self::replace). The
    /// first container of a section still tells which CUDA built the file.
    pub(crate) fn skimmed(container: &Container) -> Candidates {
        let sample = CubinSample::of(container, !container.is_first_in_section());
        Candidates::with_sample(container, sample)
    }

    fn with_sample(container: &Container, sample: CubinSample) -> Candidates {
        let layout = container.layout();
        let describe = |image: &ImageInfo| {
            let mut entry = Entry::default();
            entry.index = image.index;
            entry.id = image.id.as_ref().map(EntryId::to_string);
            entry.label = image.label.clone().filter(|_| image.is_selected);
            entry.form = form(layout, image, sample);
            entry.is_empty = image.size == 0;
            entry.version =
                (image.version).or(sample.version.filter(|_| image.kind == Kind::Cubin));
            entry.own_target = image.own_target.clone();
            entry.is_zstd = layout == Layout::Fatbin && image.compression == Some(Method::Zstd);
            entry.loses_ties = image.loses_ties;
            entry
        };
        let mut entries: Vec<Entry> = container.infos().iter().map(describe).collect();
        let labelled = || entries.iter().filter(|entry| entry.label.is_some());
        // The PTX of a unit that was compiled for device linking lies beside its relocatable cubins.
        let needs_linking =
            sample.is_relocatable || labelled().all(|entry| entry.form == Form::NeedsLinking);
        let is_prelink =
            container.is_in_prelink_section() || labelled().next().is_some() && needs_linking;
        if is_prelink {
            for (entry, image) in entries.iter_mut().zip(container.infos()) {
                if entry.form == Form::NeedsLinking {
                    entry.form = form_once_linked(image);
                }
            }
        }
        let packing = match (layout, container.header()) {
            (Layout::Fatbin, _) => Packing::Fatbin {
                size: container.bytes().len() as u64,
            },
            _ if is_prelink => Packing::Other,
            (Layout::Bundle, None) => Packing::PlainBundle,
            (Layout::Bundle, Some(header)) => Packing::CompressedBundle {
                header: header.version,
                is_zstd: header.method == Method::Zstd,
            },
            (Layout::Bare | Layout::Embedded, _) => Packing::Bare,
            (Layout::Kpack, _) => Packing::Kpack,
            _ => Packing::Other,
        };
        Candidates {
            table: Table { packing, entries },
            is_prelink,
            has_lost_processor: container.ids().any(has_lost_processor),
            layout,
        }
    }

    /// Goes by `object` from now on for the image at `index`.
    pub(crate) fn replace(&mut self, index: usize, object: &CodeObject<'_>) {
        let entry = &mut self.table.entries[index];
        entry.describe(object);
        // Only HIP asks for `.strtab`, and host code may load what is embedded in any way.
        let is_loaded_by_hip = matches!(self.layout, Layout::Bare | Layout::Bundle | Layout::Kpack);
        if self.is_prelink
            || self.layout == Layout::Embedded
            || entry.defect == Some(Defect::Stripped) && !is_loaded_by_hip
        {
            entry.defect = None;
        }
    }

    /// Whether `gpu` could use the image at `index`, if it were alone and the driver new enough.
    pub(crate) fn suits(&self, index: usize, gpu: &Gpu) -> bool {
        let (entry, gpu) = (&self.table.entries[index], gpu.clone().with_driver(None));
        gpu.mismatch(&self.table.alone(entry), entry).is_none()
    }

    /// Reads the release of each cubin that competes for one of `gpus`, since a driver's choice
    /// depends on it, and one that was replaced may differ from the sample.
    pub(crate) fn read_rivals(&mut self, container: &Container, gpus: &[Gpu]) {
        let mut rivals = BTreeSet::new();
        for gpu in gpus.iter().filter(|_| self.layout == Layout::Fatbin) {
            let fits = |(entry, _): &(&Entry, _)| {
                entry.form == Form::MachineCode && self.suits(entry.index, gpu)
            };
            match Vec::from_iter(self.table.labelled().filter(fits)).as_slice() {
                [(_, only)] if only.processor() == gpu.target().processor() => {}
                fitting => rivals.extend(fitting.iter().map(|(entry, _)| entry.index)),
            }
        }
        for index in rivals {
            let image = container.image(&container.infos()[index]);
            if let Ok(Some(object)) = image.code_object() {
                self.table.entries[index].version = object.version();
            }
        }
    }

    /// Whose GPUs the code is for.
    pub fn vendor(&self) -> Option<Vendor> {
        let first = self.table.labelled().next();
        let vendor = first.map(|(_, label)| label.vendor());
        vendor.or(self.has_lost_processor.then_some(Vendor::Amd))
    }

    /// The index of the image that `gpu` loads, or may.
    pub fn image_for(&self, gpu: &Gpu) -> Option<usize> {
        gpu.load(&self.table).index()
    }

    /// The CUDA release that built it, if that shows.
    pub(crate) fn toolkit(&self) -> Option<CudaVersion> {
        let toolkit = |(entry, _): (&Entry, _)| entry.version?.toolkit();
        self.table.labelled().filter_map(toolkit).max()
    }
}

/// Whether `id` is for an AMD GPU but does not say which.
pub(crate) fn has_lost_processor(id: &EntryId) -> bool {
    id.is_hip() && matches!(id.triple()[0], "amdgcn" | "amdgpu") && id.processor().is_empty()
}

/// LTO-IR fits the GPUs that PTX would.
fn form_once_linked(image: &ImageInfo) -> Form {
    match image.kind {
        Kind::LtoIr => Form::Ptx,
        _ if image.label.as_ref().is_some_and(Target::is_spirv) => Form::Spirv,
        _ => Form::MachineCode,
    }
}

fn form(layout: Layout, image: &ImageInfo, sample: CubinSample) -> Form {
    match image.kind {
        Kind::Ptx => Form::Ptx,
        Kind::Spirv => Form::Spirv,
        Kind::Bitcode | Kind::LtoIr => Form::NeedsLinking,
        Kind::Amdgpu | Kind::Cubin if image.is_relocatable || sample.is_relocatable => {
            Form::NeedsLinking
        }
        // Source text, or a kind of fatbin entry such as Tile IR.
        Kind::Other if matches!(layout, Layout::TextBundle | Layout::Fatbin) => Form::NeedsLinking,
        _ if image.label.as_ref().is_some_and(Target::is_spirv) => Form::Spirv,
        _ => Form::MachineCode,
    }
}
