//! Finds the one image that is to be replaced, and checks what takes its place.

use std::collections::HashSet;

use gpu_code_object::{CodeObject, Format};

use super::survey::Surveyed;
use crate::error::{Cause, Locate, Location, Result};
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::Bytes;
use crate::options::select::{Selection, glob};
use crate::tree::walk::{Event, Reader, Walk};
use crate::tree::{Container, File};
use crate::wording::counted;

const MAX_NAMED: usize = 4;

/// Names the image that [`replace`](crate::replace) exchanges. All of its parts have to match.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Selector {
    /// The container's and the image's number.
    pub number: Option<(usize, usize)>,
    /// The target and the kind.
    pub selection: Selection,
    /// The name, or a glob, of a member or of a file in a directory. Its last part is enough.
    pub member: Option<String>,
}

impl Selector {
    /// `read_only` are the containers that cannot be changed, which serve only for the error.
    pub(super) fn find_writable<'a>(
        &self,
        input: &Location,
        containers: &'a [Surveyed],
        read_only: &[Surveyed],
    ) -> Result<(&'a Surveyed, &'a ImageInfo)> {
        self.find(input, containers).map_err(|error| {
            let found = self.find(input, read_only).ok();
            match found.and_then(|(container, _)| container.read_only.as_ref()) {
                Some((file, reason)) => {
                    Cause::Unsupported(format!("no image can be replaced {reason}")).at(file)
                }
                None => error,
            }
        })
    }

    fn find<'a>(
        &self,
        input: &Location,
        containers: &'a [Surveyed],
    ) -> Result<(&'a Surveyed, &'a ImageInfo)> {
        let in_members = containers
            .iter()
            .filter(|container| self.matches_member(&container.location));
        let all = in_members
            .flat_map(|container| container.images.iter().map(move |image| (container, image)));
        let found: Vec<_> = all
            .filter(|(container, image)| self.matches(container, image))
            .collect();
        let name = |(container, image): &(&Surveyed, &ImageInfo)| {
            let location = container.location.with_image(image.index);
            format!(
                "{} {} in {location}",
                image.target_name(),
                image.kind.name()
            )
        };
        let problem = match found[..] {
            [only] => return Ok(only),
            [] => "no image matches; `obundle list --long` shows them".to_owned(),
            _ => format!(
                "{} match, and it takes exactly one: {}{}",
                counted(found.len(), "image"),
                Vec::from_iter(found.iter().take(MAX_NAMED).map(name)).join("; "),
                if found.len() > MAX_NAMED {
                    "; and more"
                } else {
                    ""
                }
            ),
        };
        Err(Cause::Unsupported(problem).at(input))
    }

    fn matches(&self, container: &Surveyed, image: &ImageInfo) -> bool {
        let is_numbered = match self.number {
            Some((number, index)) => {
                container.location.container() == Some(number) && image.index == index
            }
            None => image.is_device_code(),
        };
        is_numbered && self.selection.admits(image)
    }

    fn matches_member(&self, location: &Location) -> bool {
        let Some(pattern) = &self.member else {
            return true;
        };
        let path = location.path().to_string_lossy();
        let mut names = location
            .members()
            .iter()
            .map(String::as_str)
            .chain([&*path]);
        names.any(|name| glob(pattern, name) || glob(&format!("*/{pattern}"), name))
    }
}

/// The runtime goes by the label, which stays, so the new code has to be what that promises.
pub fn check_fit(location: &Location, old: &ImageInfo, new: &[u8]) -> Result<()> {
    let refuse = |problem: String| Err(Cause::Unsupported(problem).at(location));
    let (kind, label) = (Kind::of(new), old.target_name());
    if old.is_host() {
        return refuse("this is the host's entry, and only device code can be replaced".into());
    }
    if old.kind == Kind::LtoIr {
        return refuse("the image is LTO-IR, which only NVIDIA's tools can store".into());
    }
    let is_nvidia_code = |kind| matches!(kind, Kind::Cubin | Kind::Ptx);
    let may_differ = old.kind == Kind::Other || is_nvidia_code(old.kind) && is_nvidia_code(kind);
    if kind != old.kind && !may_differ {
        return refuse(format!(
            "the image is {}, but its replacement is {}",
            old.kind.name(),
            kind.name()
        ));
    }
    if !kind.is_code_object() {
        return Ok(());
    }
    let object = CodeObject::parse(new).and_then(|object| object.validate().map(|()| object));
    let object = object
        .map_err(|error| Cause::Damaged(format!("its replacement is damaged: {error}")))
        .at(location)?;
    if old.is_mislabelled(&object) {
        return refuse(format!(
            "the image is labelled {label}, but its replacement is for {}",
            object.target()
        ));
    }
    Ok(())
}

/// Refuses `new` if a link would treat it otherwise than `image`. Gives a remark if it cannot be read,
/// or lacks some of that image's kernels, which host code may still ask for.
pub fn compare_code(
    input: &File,
    container: &Surveyed,
    image: &ImageInfo,
    new: &[u8],
) -> Result<Option<String>> {
    let Ok(new) = CodeObject::parse(new) else {
        return Ok(Some(
            "its replacement is no code object, and was not checked".into(),
        ));
    };
    let location = &container.location.with_image(image.index);
    // A damaged image is a reason to replace it.
    let old = read_image(input, location)?.unwrap_or_default();
    let Ok(old) = CodeObject::parse(&old) else {
        return Ok(None);
    };
    let needs_linking = match old.format() {
        Format::Ptx => container.candidates.is_prelink,
        _ => old.is_relocatable(),
    };
    if new.format() != Format::Ptx && new.is_relocatable() != needs_linking {
        let problem = match needs_linking {
            true => "the image is yet to be linked, but its replacement is not relocatable",
            false => "the image can be loaded, but its replacement is yet to be linked",
        };
        return Err(Cause::unsupported(problem).at(location));
    }
    let (Ok(old), Ok(new)) = (old.kernels(), new.kernels()) else {
        return Ok(None);
    };
    let present: HashSet<&str> = new.iter().map(|kernel| kernel.name).collect();
    let lost = Vec::from_iter(
        old.iter()
            .map(|it| it.name)
            .filter(|it| !present.contains(it)),
    );
    Ok((!lost.is_empty()).then(|| {
        let more = if lost.len() > MAX_NAMED {
            " and more"
        } else {
            ""
        };
        format!(
            "its replacement lacks {}: {}{more}",
            counted(lost.len(), "kernel"),
            lost[..lost.len().min(MAX_NAMED)].join(", ")
        )
    }))
}

/// `None` if it cannot be read.
fn read_image(input: &File, location: &Location) -> Result<Option<Bytes>> {
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Bytes)| {
        let is_it = |image: &ImageInfo| container.location_of(image).key() == location.key();
        if container.location().contains(location) {
            reader.read(container, is_it, |_, payload| {
                emit(payload.clone());
                Ok(())
            });
        }
    };
    let mut found = None;
    Walk::over(&input.restarted(input.options())).run(inspect, |event| {
        if let Event::Item(payload) = event {
            found = Some(payload);
        }
        Result::Ok(())
    })?;
    Ok(found)
}
