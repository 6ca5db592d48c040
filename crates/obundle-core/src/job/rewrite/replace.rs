//! Finds the one image that is to be replaced, and checks what takes its place.

use std::collections::HashMap;
use std::path::Path;

use gpu_code_object::{CodeObject, Detail, Format, Kernel};

use super::job::Job;
use super::report::Report;
use super::settings::{Destination, Settings};
use super::survey::Surveyed;
use crate::error::{Cause, Locate, Location, Refusal, Result};
use crate::format::image_info::{ImageInfo, Kind};
use crate::io::source::Bytes;
use crate::options::select::{Selection, glob};
use crate::plan::Monitor;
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

/// The code that [`replace`](crate::replace) puts in.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Replacement {
    /// The new image.
    pub contents: Bytes,
    /// Whether a kernel may take other arguments than the old one of its name. Host code goes on
    /// passing the old ones.
    pub allows_other_arguments: bool,
}

/// Writes a file in which one image has other contents. It fails unless exactly one matches.
pub fn replace(
    path: impl AsRef<Path>,
    selector: &Selector,
    replacement: &Replacement,
    destination: &Destination,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let mut settings = settings.clone();
    settings.options.edits_all_names_alike = true;
    let settings = &settings;
    let mut job = Job::start(path.as_ref(), destination, settings, &[], monitor)?;
    job.check_can_be_edited()?;
    let (position, index) = selector.find(job.input.file.location(), &job.survey.containers)?;
    let (container, contents) = (&mut job.survey.containers[position], &replacement.contents);
    let location = container.location.with_image(index);
    check_fit(&location, &container.images[index], contents)?;
    let planned =
        (job.plan).replace_image(&job.decisions[position].container, index, contents.clone());
    let refused = |refusal| Cause::Unsupported(format!("no image can be replaced {refusal}"));
    planned.map_err(refused).at(&container.library)?;
    let remark = compare_code(&job.input.file, container, &location, replacement)?;
    job.report
        .notes
        .extend(remark.map(|remark| (location, remark)));
    if let Ok(new) = CodeObject::parse(contents) {
        job.report.needs = new.needs();
        container.candidates.replace(index, &new);
    }
    job.must_apply = true;
    job.finish()
}

impl Selector {
    /// The position of the one container, and the number of its image.
    fn find(&self, input: &Location, containers: &[Surveyed]) -> Result<(usize, usize)> {
        let mut found = Vec::new();
        for (position, container) in containers.iter().enumerate() {
            if self.matches_member(&container.location) {
                let images = container
                    .images
                    .iter()
                    .filter(|it| self.matches(container, it));
                found.extend(images.map(|image| (position, image)));
            }
        }
        let name = |(position, image): &(usize, &ImageInfo)| {
            let location = containers[*position].location.with_image(image.index);
            format!(
                "{} {} in {location}",
                image.target_name(),
                image.kind.name()
            )
        };
        let problem = match found[..] {
            [(position, image)] => return Ok((position, image.index)),
            [] => "no image matches; `obundle list --long` shows them".to_owned(),
            _ => format!(
                "{} match, and it takes exactly one: {}",
                counted(found.len(), "image"),
                first_few(found.iter().map(name), "; ")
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
fn check_fit(location: &Location, old: &ImageInfo, new: &[u8]) -> Result<()> {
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

/// Refuses new code that a link or a launch would treat otherwise than the image at `location`.
/// Gives a remark if it cannot be read, or lacks kernels, which host code may still ask for.
fn compare_code(
    input: &File,
    container: &Surveyed,
    location: &Location,
    replacement: &Replacement,
) -> Result<Option<String>> {
    let Ok(new) = CodeObject::parse(&replacement.contents) else {
        return Ok(Some(
            "its replacement is no code object, and was not checked".into(),
        ));
    };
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
    let new: HashMap<&str, &Kernel<'_>> = new.iter().map(|it| (it.name, it)).collect();
    let (mut lost, mut changed) = (Vec::new(), Vec::new());
    for kernel in &old {
        match new
            .get(kernel.name)
            .map(|new| arguments(kernel).zip(arguments(new)))
        {
            None => lost.push(kernel.name),
            Some(Some((before, after))) if before != after => changed.push(kernel.name),
            Some(_) => {}
        }
    }
    let named = |kernels: &[&str]| {
        let names = first_few(kernels.iter().map(ToString::to_string), ", ");
        format!("{}: {names}", counted(kernels.len(), "kernel"))
    };
    if !changed.is_empty() && !replacement.allows_other_arguments {
        return Err(Refusal::OtherArguments(named(&changed))).at(location);
    }
    Ok((!lost.is_empty()).then(|| format!("its replacement lacks {}", named(&lost))))
}

/// The offset and the size of each argument that host code passes, if the kernel records them.
fn arguments(kernel: &Kernel<'_>) -> Option<Vec<(u32, u32)>> {
    if matches!(kernel.detail, Detail::Amdgpu(detail) if detail.lacks_metadata) {
        return None;
    }
    let mut arguments = kernel.args().ok()?;
    arguments.retain(|it| {
        !it.kind
            .as_ref()
            .is_some_and(|kind| kind.starts_with("hidden"))
    });
    Some(arguments.iter().map(|it| (it.offset, it.size)).collect())
}

fn first_few(mut items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut few: Vec<String> = items.by_ref().take(MAX_NAMED).collect();
    few.extend(items.next().map(|_| "and more".to_owned()));
    few.join(separator)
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
