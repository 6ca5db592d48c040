//! The first pass of a job, which keeps what is needed to choose the edits.

use gpu_code_object::{CudaVersion, Gpu, Vendor};
use offload_bundle::compressed::Header;

use super::runtime;
use crate::error::{Cause, Error, Location, Result};
use crate::format;
use crate::format::container::Layout;
use crate::format::container::scattered::IN_KPACK;
use crate::format::file::Checks;
use crate::format::image_info::ImageInfo;
use crate::format::is_zip;
use crate::job::coverage::{AssessedFile, Assessor, Candidates, Files};
use crate::kernel::names::Names;
use crate::plan::Monitor;
use crate::tree::walk::{Event, Reader, Walk};
use crate::tree::{Container, File};

/// What is known of one container.
pub struct Surveyed {
    pub location: Location,
    /// The file that a program or a linker opens by name: one on disk, or a member of a wheel.
    pub library: Location,
    /// Whether the library lies in a wheel or a directory.
    pub is_packaged: bool,
    /// Whether the container is all of the library.
    pub is_whole_library: bool,
    pub library_size: u64,
    pub layout: Layout,
    pub header: Option<Header>,
    pub size: u64,
    pub is_embedded: bool,
    pub is_nested: bool,
    /// Whether its images were gathered from kpack archives.
    pub is_external: bool,
    /// The outermost file that keeps it from being changed, and why.
    pub read_only: Option<(Location, &'static str)>,
    /// Whether the linker has yet to read it.
    pub is_link_input: bool,
    pub images: Vec<ImageInfo>,
    pub candidates: Candidates,
    pub linked_rocm: Option<u32>,
    pub toolkit: Option<CudaVersion>,
}

impl Surveyed {
    /// Whether it is a code object or a kpack archive that a wheel or a directory can do without.
    pub fn is_loose(&self) -> bool {
        matches!(self.layout, Layout::Bare | Layout::Kpack)
            && self.is_packaged
            && self.is_whole_library
    }

    pub fn of(container: &Container) -> Surveyed {
        let file = container.file();
        let holds_libraries =
            |file: &&File| file.is_directory() || !file.is_nested() && file.is_package();
        let library = file
            .ancestry()
            .take_while(|file| !holds_libraries(file))
            .last()
            .unwrap_or(file);
        let candidates = Candidates::of(container);
        let toolkits = candidates
            .iter()
            .filter_map(|(_, candidate)| candidate.version?.toolkit());
        // The type field of an ELF header: a program or a shared library.
        let is_linked = |bytes: crate::Bytes| {
            bytes.starts_with(b"MZ")
                || bytes.starts_with(b"\x7fELF") && matches!(bytes.get(16), Some(2 | 3))
        };
        let external = container.external();
        let read_only = file.ancestry().filter_map(|file| {
            let reason = format::recognise(&file.load().ok()?)?.why_read_only()?;
            Some((file.location().clone(), reason))
        });
        Surveyed {
            read_only: read_only
                .last()
                .or(external.map(|_| (library.location().clone(), IN_KPACK))),
            location: container.location().clone(),
            library: library.location().clone(),
            is_packaged: library.parent().is_some(),
            is_whole_library: library.location().is_in_same_file(container.location()),
            library_size: library.load().map_or(0, |bytes| bytes.len() as u64),
            layout: container.layout(),
            header: container.header().copied(),
            size: match container.layout() {
                Layout::Kpack => container.infos().iter().map(|it| it.stored_size).sum(),
                _ => container.bytes().len() as u64,
            },
            is_embedded: container.is_embedded(),
            is_nested: file.is_nested(),
            is_external: external.is_some(),
            is_link_input: candidates.is_prelink && !file.load().is_ok_and(is_linked),
            images: container.infos().to_vec(),
            linked_rocm: (candidates.vendor() == Some(Vendor::Amd))
                .then(|| runtime::linked_rocm(container))
                .flatten(),
            toolkit: toolkits.max(),
            candidates,
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub containers: Vec<Surveyed>,
    /// The files with their assessments, if there were GPUs to assess them for.
    pub files: Vec<AssessedFile<()>>,
    /// What could not be read, in files that are copied as they are.
    pub unread: Vec<Error>,
    /// Why the file that was named has no device code, or where a file's code is instead.
    pub notes: Vec<(Location, String)>,
}

impl Survey {
    /// Reads all of `input`, with the hashes of its compressed bundles.
    ///
    /// It fails if the file that was named is damaged, or cannot be read at all.
    pub fn take(input: &File, gpus: &[Gpu], monitor: &dyn Monitor) -> Result<Survey> {
        let names = Names::default();
        let assessor = Assessor {
            gpus,
            names: &names,
            reads_all: false,
        };
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            let surveyed = Surveyed::of(container);
            let assess = || assessor.assess(container, &surveyed.candidates, reader, |_, _| ());
            let assessment = (!gpus.is_empty()).then(assess).flatten();
            emit((surveyed, assessment));
        };
        let mut options = input.options().clone();
        options.checks = options.checks.max(Checks::Hashes);
        options.lists_whole_kpacks = true;
        let (mut survey, mut files) = (Survey::default(), Files::default());
        Walk::over(&input.restarted(&options)).run(inspect, |event| {
            match event {
                Event::Item((surveyed, assessment)) => {
                    survey.containers.push(surveyed);
                    assessment
                        .into_iter()
                        .for_each(|assessment| files.add(assessment, ()));
                }
                Event::Error(error) if is_fatal(input, &error) => return Err(error),
                Event::Error(error) => survey.unread.push(error),
                Event::FileEnd(end) => {
                    survey.notes.extend(
                        end.is_remarkable()
                            .then(|| (end.location.clone(), end.why_no_code())),
                    );
                    survey.files.extend(files.end(end));
                }
                Event::Progress(bytes, location) if !monitor.advance(bytes, &location) => {
                    return Err(Cause::Interrupted.at(&location));
                }
                Event::Progress(..) => {}
            }
            Ok(())
        })?;
        // Where the archives are at hand, they stand for the code, since only they can be left out.
        let is_archive = |it: &Surveyed| it.layout == Layout::Kpack && !it.is_external;
        if survey.containers.iter().any(is_archive) {
            survey.containers.retain(|container| !container.is_external);
        }
        survey.leave_out_unread();
        Ok(survey)
    }

    /// Damage may reach further than it shows, so none of a damaged file on disk is changed.
    fn leave_out_unread(&mut self) {
        let is_affected = |container: &Surveyed, error: &Error| match error.cause().damage() {
            Some(_) => error.location().path() == container.location.path(),
            None => {
                container.library.contains(error.location())
                    || error.location().contains(&container.location)
            }
        };
        let unread = &self.unread;
        self.containers
            .retain(|container| !unread.iter().any(|error| is_affected(container, error)));
    }
}

/// A directory's other files are still worth doing, and so are a sound wheel's other members.
fn is_fatal(input: &File, error: &Error) -> bool {
    let is_refusal = error.cause().refusal().is_some();
    let is_in_wheel =
        !error.location().members().is_empty() && input.load().is_ok_and(|bytes| is_zip(&bytes));
    match input.is_directory() {
        true => !is_refusal && error.cause().damage().is_none() && error.cause().limit().is_none(),
        false => !(is_refusal && is_in_wheel),
    }
}
