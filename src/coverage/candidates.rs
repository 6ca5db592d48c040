//! A container as a runtime sees it.

use gpu_code_object::{Candidate, Choice, CodeObject, Form, Format, Gpu, Lookup, Target, Vendor};
use offload_bundle::{EntryId, binary};

use crate::hip_id;
use crate::walk::{Container, Image, Kind, Packaging};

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
        let labelled = container
            .selected()
            .filter_map(|image| Some((image, image.label.as_ref()?)));
        let labelled: Vec<_> = labelled
            .map(|(image, label)| (image, label, form(container, image)))
            .collect();
        let needs_linking = labelled
            .iter()
            .all(|(.., form)| *form == Form::NeedsLinking);
        let is_prelink = container.site.is_prelink || !labelled.is_empty() && needs_linking;
        let is_nvidia = labelled
            .iter()
            .all(|(_, label, _)| label.vendor() == Vendor::Nvidia);
        // Only a table that HIP itself searches is held to HIP's demands.
        let is_searched = container.packaging == Packaging::Binary && !is_prelink;
        let lookup = match container.header {
            _ if is_nvidia => Lookup::Fatbin,
            Some(_) if is_searched => Lookup::CompressedBundle,
            _ => Lookup::PlainBundle,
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
            if let (Some(id), Some(table_ends)) = (&image.id, &table_ends) {
                candidate.has_unusual_id = !hip_id::is_usual(id);
                candidate.table_end = table_ends[image.index];
            }
            list.push(candidate);
            images.push(image.index);
        }
        let has_lost_processor = container.ids().any(hip_id::has_lost_processor);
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

/// Where each entry's row of a binary bundle's table ends.
fn table_ends(container: &Container) -> Vec<u64> {
    let header = binary::table_size([]);
    let add_row = |end: &mut u64, id: &EntryId| {
        *end += binary::table_size([id.as_str()]) - header;
        Some(*end)
    };
    container.ids().scan(header, add_row).collect()
}

fn form_once_linked(image: &Image, label: &Target) -> Form {
    match image.kind {
        Some(Kind::LtoIr) => Form::Ptx,
        _ if label.is_spirv() => Form::Spirv,
        _ => Form::MachineCode,
    }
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
        _ if image.label.as_ref().is_some_and(Target::is_spirv) => Form::Spirv,
        _ => Form::MachineCode,
    }
}
