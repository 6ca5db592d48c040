//! Divides one container among its images, their kernels and their sections.

use crate::error::{Cause, Location};
use crate::format::container::Layout;
use crate::format::image_info::{ImageInfo, Kind};
use crate::format::shares::Shares;
use crate::job::rewrite::{Estimate, estimate};
use crate::kernel::names::{Name, Names};
use crate::tree::Container;
use crate::tree::walk::Reader;
use gpu_code_object::{CodeObject, Role};

use super::amount::Amount;
use super::{By, Request};

/// A piece of an image.
pub struct Part {
    pub name: Name,
    pub amount: Amount,
    /// The length of a kernel's or function's code. `None` for any other part.
    pub code_size: Option<u64>,
}

pub struct MeasuredImage {
    pub target: Name,
    pub kind: Kind,
    pub amount: Amount,
    pub debug: Amount,
    /// The part of that which every cubin has, however it was built.
    pub frames: u64,
    /// Kernels, device functions and the rest. They add up to the image.
    pub symbols: Vec<Part>,
    /// Sections or their categories, if those were asked for. They too add up to the image.
    pub sections: Vec<Part>,
}

pub struct Measured {
    pub file: Location,
    pub is_prelink: bool,
    pub images: Vec<MeasuredImage>,
    /// Headers and padding.
    pub overhead: Amount,
    /// The bytes of the file, before any zip compression, that all of this stands for.
    pub covered: u64,
    /// The rest of the container, but for the containers in it.
    pub unselected: Amount,
    pub shrinkable: Estimate,
}

pub struct Meter<'a> {
    pub request: &'a Request,
    /// Whether only some images or kernels count.
    pub is_filtered: bool,
    /// Whether just the images that some GPUs load count.
    pub is_for_gpus: bool,
    pub names: &'a Names,
}

impl Meter<'_> {
    pub fn measure(&self, container: &Container, reader: &mut Reader) -> Measured {
        let density = container.density();
        let on_disk = |bytes: u64| {
            if density < 1.0 {
                (bytes as f64 * density) as u64
            } else {
                bytes
            }
        };
        let in_images = container
            .infos()
            .iter()
            .map(|image| image.stored_size)
            .fold(0, u64::saturating_add);
        let extent = if matches!(container.layout(), Layout::Sections | Layout::Kpack) {
            in_images
        } else {
            container.bytes().len() as u64
        };
        // Entries that share one payload would otherwise count for more than there is.
        let mut shares = Shares::new(in_images.min(extent), [in_images]);
        let stored: Vec<u64> = container
            .infos()
            .iter()
            .map(|image| shares.take(image.stored_size))
            .collect();

        let mut images = Vec::new();
        let mut is_done = vec![false; container.infos().len()];
        let mut covered = 0;
        let mut add = |image: &ImageInfo, payload: Option<&[u8]>| -> Result<(), Cause> {
            if image.kind != Kind::Nested {
                let amount = Amount {
                    stored: on_disk(stored[image.index]),
                    size: image.size,
                };
                images.push(self.divide(
                    container,
                    image,
                    amount,
                    payload.filter(|_| image.kind.is_code_object()),
                )?);
                covered += stored[image.index];
            }
            Ok(())
        };
        let is_read = |image: &ImageInfo| image.is_selected && image.kind.is_code_object();
        reader.read(container, is_read, |image, payload| {
            add(image, Some(payload))?;
            is_done[image.index] = true;
            Ok(())
        });
        // What is not a code object, or is a damaged one, still takes its room.
        for image in container
            .infos()
            .iter()
            .filter(|image| image.is_selected && !image.is_host() && !is_done[image.index])
        {
            add(image, None).expect("nothing is parsed without a payload");
        }

        let overhead = if self.is_filtered {
            0
        } else {
            extent.saturating_sub(in_images)
        };
        let nested = container
            .infos()
            .iter()
            .filter(|it| it.kind == Kind::Nested);
        let nested: u64 = nested.map(|image| stored[image.index]).sum();
        let unselected = extent.saturating_sub(covered + overhead + nested);
        Measured {
            unselected: Amount {
                stored: on_disk(unselected),
                size: unselected,
            },
            is_prelink: container.is_in_prelink_section(),
            images,
            overhead: Amount {
                stored: on_disk(overhead),
                size: overhead,
            },
            covered: covered + overhead,
            // Running out of memory for a trial is no reason to fail.
            shrinkable: estimate(container).unwrap_or_default(),
            file: container.location().file(),
        }
    }

    fn divide(
        &self,
        container: &Container,
        image: &ImageInfo,
        amount: Amount,
        payload: Option<&[u8]>,
    ) -> Result<MeasuredImage, Cause> {
        let kind = image.kind;
        let part = |name: &str, amount, code_size| Part {
            name: self.names.intern(name),
            amount,
            code_size,
        };
        let target = self.names.intern(image.target_name());
        let mut measured = MeasuredImage {
            target,
            kind,
            amount,
            debug: Amount::default(),
            frames: 0,
            symbols: Vec::new(),
            sections: Vec::new(),
        };
        let Some(payload) = payload else {
            let whole = || part(&format!("[{}]", kind.name()), amount, None);
            measured.symbols.push(whole());
            measured.sections.push(whole());
            return Ok(self.filtered(measured));
        };
        let object = CodeObject::parse(payload)?;
        let divider = || {
            let mut shares = Shares::new(amount.stored, [amount.size]);
            move |size: u64| Amount {
                stored: shares.take(size),
                size,
            }
        };

        let sections = object.sections()?;
        let mut share = divider();
        let mut groups: Vec<(&str, Role, u64)> = sections
            .iter()
            .map(|section| (section.stem(), section.role, section.size))
            .collect();
        groups.sort_unstable_by_key(|(stem, ..)| *stem);
        for group in groups.chunk_by(|a, b| a.0 == b.0) {
            let (stem, role, _) = group[0];
            let amount = share(group.iter().map(|(.., size)| size).sum());
            if role == Role::Debug {
                measured.debug += amount;
                if kind == Kind::Cubin && stem.ends_with(".debug_frame") {
                    measured.frames += amount.stored;
                }
            }
            let name = match self.request.by {
                By::Section => stem,
                By::Category if kind == Kind::Ptx => "ptx",
                By::Category => &role.to_string(),
                _ => continue,
            };
            measured.sections.push(part(name, amount, None));
        }

        let (kernels, functions) = (container.kernels(&object)?, object.functions()?);
        container.count_kernels(functions.len())?;
        let kernels = kernels
            .iter()
            .map(|it| (it.name, it.footprint, it.code_size().or(Some(0))));
        let functions = functions
            .iter()
            .map(|it| (it.name, it.footprint, Some(it.code.len() as u64)));
        let rest = [
            ("[debug information]", measured.debug.size, None),
            ("[symbols, tables and shared data]", u64::MAX, None),
        ];
        let (mut share, mut left) = (divider(), amount.size);
        for (name, size, code_size) in kernels.chain(functions).chain(rest) {
            let size = size.min(left);
            left -= size;
            if size > 0 {
                measured.symbols.push(part(name, share(size), code_size));
            }
        }
        Ok(self.filtered(measured))
    }

    /// With `--name`, an image is no more than its matching kernels.
    fn filtered(&self, mut image: MeasuredImage) -> MeasuredImage {
        let Some(regex) = &self.request.name else {
            return image;
        };

        image
            .symbols
            .retain(|part| part.code_size.is_some() && part.name.matches(regex));
        image.amount = image.symbols.iter().map(|part| part.amount).sum();
        image.debug = Amount::default();
        image.sections = vec![Part {
            name: self.names.intern("[matching kernels]"),
            amount: image.amount,
            code_size: None,
        }];
        image
    }
}
