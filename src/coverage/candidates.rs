//! A container as a runtime sees it.

use gpu_code_object::{Candidate, Choice, CodeObject, Form, Format, Gpu, Lookup, Vendor};
use offload_bundle::{EntryId, binary};

use crate::walk::{Container, Image, Kind, Packaging};

/// HIP shows only this much of a plain bundle to the function that searches its table.
pub const MAX_PLAIN_TABLE: u64 = 4096;

pub struct Candidates {
    list: Vec<Candidate>,
    /// The index of each candidate's image.
    images: Vec<usize>,
    lookup: Lookup,
    /// Pre-link images are judged as what a link would make of them.
    pub is_prelink: bool,
    has_lost_processor: bool,
}

impl Candidates {
    pub fn of(container: &Container) -> Candidates {
        let labelled = || {
            container
                .images
                .iter()
                .filter(|image| image.is_selected && image.label.is_some())
        };
        let forms: Vec<Form> = labelled().map(|image| form(container, image)).collect();
        let needs_linking = |form: &Form| *form == Form::NeedsLinking;
        let is_prelink = container.is_in_prelink_section()
            || !forms.is_empty() && forms.iter().all(needs_linking);
        let is_nvidia = labelled()
            .filter_map(|image| image.label.as_ref())
            .all(|label| label.vendor() == Vendor::Nvidia);
        let lookup = match container.packaging {
            _ if is_nvidia => Lookup::Fatbin,
            Packaging::Binary if container.header.is_some() && !is_prelink => {
                Lookup::CompressedBundle
            }
            _ => Lookup::PlainBundle,
        };
        // Only a table that HIP itself searches is held to HIP's demands.
        let is_searched = container.packaging == Packaging::Binary && !is_prelink;
        let mut table_end = binary::table_size([]);
        let mut forms = forms.into_iter();
        let (mut list, mut images) = (Vec::new(), Vec::new());
        for image in &container.images {
            let id = image.id.as_ref().filter(|_| is_searched);
            table_end += binary::table_size(id.map(EntryId::as_str)) - binary::table_size([]);
            let Some(label) = image.label.as_ref().filter(|_| image.is_selected) else {
                continue;
            };
            let form = match forms.next().unwrap_or(Form::MachineCode) {
                Form::NeedsLinking if is_prelink && image.kind == Some(Kind::LtoIr) => Form::Ptx,
                Form::NeedsLinking if is_prelink && label.processor() == "amdgcnspirv" => {
                    Form::Spirv
                }
                Form::NeedsLinking if is_prelink => Form::MachineCode,
                form => form,
            };
            let mut candidate = Candidate::new(label.clone(), form);
            candidate.is_empty = image.size == 0;
            candidate.has_unusual_id = id.is_some_and(is_unusual);
            candidate.table_end = table_end;
            list.push(candidate);
            images.push(image.index);
        }
        let has_lost_processor = container.images.iter().any(Image::has_lost_processor);
        Candidates {
            list,
            images,
            lookup,
            is_prelink,
            has_lost_processor,
        }
    }

    pub fn vendor(&self) -> Option<Vendor> {
        let first = self.list.first().map(|candidate| candidate.target.vendor());
        first.or(self.has_lost_processor.then_some(Vendor::Amd))
    }

    pub fn choose(&self, gpu: &Gpu) -> Choice {
        gpu.choose(&self.list, self.lookup)
    }

    /// The image behind an index that [`choose`](Self::choose) gave.
    pub fn image(&self, candidate: usize) -> usize {
        self.images[candidate]
    }

    /// Every image that `gpu` could use, of which a runtime takes one.
    pub fn usable(&self, gpu: &Gpu) -> impl Iterator<Item = usize> {
        let fits =
            move |(candidate, _): &(&Candidate, _)| gpu.mismatch(candidate, self.lookup).is_none();
        self.list
            .iter()
            .zip(self.images.iter().copied())
            .filter(fits)
            .map(|pair| pair.1)
    }

    /// The images whose IDs a plain bundle's lookup passes over.
    pub fn with_unusual_id(&self) -> impl Iterator<Item = usize> {
        let is_missed = |candidate: &Candidate| {
            self.lookup == Lookup::PlainBundle
                && candidate.has_unusual_id
                && candidate.form == Form::MachineCode
        };
        self.list
            .iter()
            .zip(&self.images)
            .filter(move |pair| is_missed(pair.0))
            .map(|pair| *pair.1)
    }

    /// Why an image that a user would expect to fit does not.
    pub fn near_miss(&self, gpu: &Gpu) -> Option<String> {
        let mut mismatches = self
            .list
            .iter()
            .filter_map(|candidate| gpu.mismatch(candidate, self.lookup));
        let lost = || {
            self.has_lost_processor
                .then(|| "an entry's ID has lost its processor".to_owned())
        };
        mismatches
            .find(|mismatch| mismatch.is_near_miss())
            .map(|mismatch| mismatch.to_string())
            .or_else(lost)
    }

    /// Whether the loader takes `object`, whatever it was labelled.
    pub fn accepts(gpu: &Gpu, object: &CodeObject<'_>) -> bool {
        let form = if object.format() == Format::Ptx {
            Form::Ptx
        } else {
            Form::MachineCode
        };
        gpu.mismatch(
            &Candidate::new(object.target().clone(), form),
            Lookup::PlainBundle,
        )
        .is_none()
    }
}

fn is_unusual(id: &EntryId) -> bool {
    let rest = id
        .as_str()
        .strip_prefix(id.kind())
        .and_then(|rest| rest.strip_prefix("-amdgcn-amd-amdhsa--"));
    !((id.is_hip() || id.kind() == "hcc") && rest == Some(id.target_id()))
}

fn form(container: &Container, image: &Image) -> Form {
    let is_relocatable = || {
        let object = container
            .plain_payload(image)
            .and_then(|payload| CodeObject::parse(payload).ok());
        object.is_some_and(|object| object.is_relocatable())
    };
    match image.kind {
        Some(Kind::Ptx) => Form::Ptx,
        Some(Kind::Spirv) => Form::Spirv,
        Some(Kind::Bitcode | Kind::LtoIr) => Form::NeedsLinking,
        Some(Kind::Amdgpu | Kind::Cubin) if is_relocatable() => Form::NeedsLinking,
        // Source text, or a kind of fatbin entry such as Tile IR.
        Some(Kind::Other)
            if matches!(container.packaging, Packaging::Text(_) | Packaging::Fatbin) =>
        {
            Form::NeedsLinking
        }
        _ if image.target_name() == "amdgcnspirv" => Form::Spirv,
        _ => Form::MachineCode,
    }
}
