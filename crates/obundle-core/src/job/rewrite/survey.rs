//! The first pass of a job, which keeps what is needed to choose the edits.

use std::collections::HashSet;
use std::path::PathBuf;

use gpu_code_object::{CudaVersion, Gpu, Vendor};
use offload_bundle::compressed::Header;

use super::hip_link::{HipLink, is_hip_library};
use crate::error::{Cause, Error, Key, Location, Refusal, Result};
use crate::format::container::{Compression, Layout, bare};
use crate::format::file::Checks;
use crate::format::image_info::ImageInfo;
use crate::format::is_zip;
use crate::job::coverage::{AssessedFile, Assessor, Candidates, Files};
use crate::job::owners::Owners;
use crate::kernel::names::Names;
use crate::options::Options;
use crate::package::Links;
use crate::plan::{EditableContainer, EditableFile, Monitor};
use crate::tree::walk::{Event, Reader, Walk};
use crate::tree::whole::{HostParts, Whole, library_of};
use crate::tree::{Child, Container, File};

/// What is known of one container.
pub struct Surveyed {
    pub location: Location,
    /// The file that a program or a linker opens by name: one on disk, or a member of a wheel.
    pub library: Location,
    /// Whether the library lies in a wheel or a directory.
    pub is_packaged: bool,
    /// Whether the container is all of the library.
    pub is_whole_library: bool,
    pub layout: Layout,
    pub header: Option<Header>,
    pub size: u64,
    /// See [`Container::density`].
    pub density: f64,
    pub is_embedded: bool,
    pub is_nested: bool,
    /// Whether its images were gathered from kpack archives.
    pub is_external: bool,
    /// Whether a file that is one code object has nothing after it.
    pub is_only_code: bool,
    /// Whether the linker has yet to read it.
    pub is_link_input: bool,
    pub images: Vec<ImageInfo>,
    pub candidates: Candidates,
    pub hip_link: Option<HipLink>,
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
        let library = library_of(file);
        let candidates = Candidates::of(container);
        Surveyed {
            is_only_code: container.layout() != Layout::Bare
                || bare::has_other_data(container.bytes()) == Some(false),
            location: container.location().clone(),
            library: library.location().clone(),
            is_packaged: library.parent().is_some(),
            is_whole_library: library.location().is_in_same_file(container.location()),
            layout: container.layout(),
            header: container.header().copied(),
            size: match container.layout() {
                Layout::Kpack => container.infos().iter().map(|it| it.stored_size).sum(),
                _ => container.bytes().len() as u64,
            },
            density: container.density(),
            is_embedded: container.is_embedded(),
            is_nested: file.is_nested(),
            is_external: container.external().is_some(),
            is_link_input: candidates.is_prelink && !file.is_linked(),
            images: container.infos().to_vec(),
            hip_link: (candidates.vendor() == Some(Vendor::Amd))
                .then(|| HipLink::of(container))
                .flatten(),
            toolkit: candidates.toolkit(),
            candidates,
        }
    }
}

/// What may be done to one container, and what has been planned for it.
pub struct Decision {
    pub container: EditableContainer,
    pub library: EditableFile,
    /// For each image, whether it stays.
    pub keep: Vec<bool>,
    pub compression: Option<Compression>,
    pub refusals: Vec<Refusal>,
    /// The images that were to go, and have to stay.
    pub undropped: usize,
}

impl Decision {
    fn keep_all(container: &Container) -> Decision {
        Decision {
            container: container.editable(),
            library: library_of(container.file()).editable(),
            keep: vec![true; container.infos().len()],
            compression: None,
            refusals: Vec::new(),
            undropped: 0,
        }
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        if !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }

    /// Notes what the plan has said to removing all but `keep`.
    pub fn record_removal(&mut self, keep: Vec<bool>, answer: Result<(), Refusal>) {
        match answer {
            Ok(()) => self.keep = keep,
            Err(refusal) => {
                self.undropped += keep.iter().filter(|keep| !**keep).count();
                self.keep.fill(true);
                self.refuse(refusal);
            }
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub containers: Vec<Surveyed>,
    /// The files with their assessments, if there were GPUs to assess them for.
    pub files: Vec<AssessedFile<()>>,
    /// Each file and member, and each further name of a file on disk.
    pub wholes: Vec<Whole>,
    pub owners: Owners,
    /// Whether the input is made of tar streams in which files may be linked and changed.
    pub has_hard_links: bool,
    /// The symbolic links in tar streams, as if those were unpacked in place, with their targets.
    pub links: Vec<(Location, PathBuf)>,
    /// The files that are HIP runtimes.
    pub hip_libraries: Vec<Location>,
    /// What could not be read, in files that are copied as they are.
    pub unread: Vec<Error>,
    /// Why the file that was named has no device code, or where a file's code is instead.
    pub notes: Vec<(Location, String)>,
}

impl Survey {
    /// Reads all of `input`, with the hashes of its compressed bundles. Each container comes with
    /// the decision to leave it as it is.
    ///
    /// It fails if the file that was named is damaged, or cannot be read at all.
    pub fn take(
        input: &File,
        gpus: &[Gpu],
        monitor: &dyn Monitor,
    ) -> Result<(Survey, Vec<Decision>)> {
        let names = Names::default();
        let assessor = Assessor {
            gpus,
            names: &names,
            reads_all: false,
            may_skim: true,
        };
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            let mut surveyed = Surveyed::of(container);
            surveyed.candidates.read_rivals(container, gpus);
            let assess = || assessor.assess(container, &surveyed.candidates, reader, |_, _| ());
            let assessment = (!gpus.is_empty()).then(assess).flatten();
            emit((surveyed, Decision::keep_all(container), assessment));
        };
        let mut options = input.options().clone();
        options.checks = options.checks.max(Checks::Hashes);
        options.lists_whole_kpacks = true;
        options.describes_wholes = true;
        let (mut survey, mut files) = (Survey::default(), Files::default());
        let mut found = Vec::new();
        Walk::over(&input.restarted(&options)).run(inspect, |event| {
            match event {
                Event::Item((surveyed, decision, assessment)) => {
                    found.push((surveyed, decision));
                    if let Some(assessment) = assessment {
                        files.add(assessment, ());
                    }
                }
                Event::Error(error) if is_fatal(input, &error) => return Err(error),
                Event::Error(error) => survey.unread.push(error),
                Event::FileEnd(mut end) => {
                    survey.wholes.extend(end.whole.take().map(|whole| *whole));
                    survey.owners.add(&end);
                    if let Some(unpacked) = &end.unpacked {
                        survey.has_hard_links |= end.is_named && !end.is_zip;
                        survey.add_links(&end.location, &unpacked.links, &options);
                    }
                    if is_hip_library(&end.location.file_name()) {
                        survey.hip_libraries.push(end.location.clone());
                    }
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
        // If the kpack archives are in the input, they are pruned, and not the library.
        let has_archives = found
            .iter()
            .any(|(it, _)| it.layout == Layout::Kpack && !it.is_external);
        let is_unread = reach_of(&survey.unread);
        found.retain(|(container, _)| {
            !(has_archives && container.is_external
                || is_unread(&container.library, &container.location))
        });
        survey.add_other_names(input);
        survey.has_hard_links &= input.is_directory() || input.allowed().is_ok();
        // A file on disk can go unread, but its package could not be put together again.
        survey.wholes.retain_mut(|file| {
            let is_read = !is_unread(&file.library, &file.location);
            if !is_read {
                file.host = HostParts::default();
            }
            is_read || file.location.members().is_empty() || file.location.is_placed()
        });
        let decisions;
        (survey.containers, decisions) = found.into_iter().unzip();
        Ok((survey, decisions))
    }

    fn add_links(&mut self, archive: &Location, links: &Links, options: &Options) {
        let root = archive.joined_path();
        for link in links.paths() {
            if !options.excludes_member(&link.to_string_lossy()) {
                let target = root.join(links.resolve(link));
                self.links
                    .push((Location::of_path(&root.join(link)), target));
            }
        }
    }

    /// The walk meets a file by only one of its hard links, which gets the edits of its contents.
    fn add_other_names(&mut self, input: &File) {
        if !input.is_directory() || input.layout().is_some() {
            return;
        }
        let mut options = input.options().clone();
        options.lists_hard_links = true;
        let met: HashSet<Key> = self.wholes.iter().map(|it| it.location.key()).collect();
        for child in input.restarted(&options).list().children {
            if let Child::File(file) = child
                && !met.contains(&file.location().key())
            {
                let name = |whole| Whole {
                    len: 0,
                    host: HostParts::default(),
                    ..whole
                };
                self.wholes.extend(Whole::of(&file).map(name));
            }
        }
    }
}

/// Whether a node in a library has to stay because of one of the errors. Damage may reach further
/// than it shows, so none of a damaged file on disk or in a tar stream is changed.
fn reach_of(errors: &[Error]) -> impl Fn(&Location, &Location) -> bool + use<> {
    let (mut unread, mut around_unread) = (HashSet::<Key>::new(), HashSet::new());
    for error in errors {
        let location = error.location();
        unread.insert(match error.cause().damage() {
            Some(_) => location.unpacked_file_key(),
            None => location.key(),
        });
        around_unread.extend(location.keys_on_way());
    }
    move |library, node| {
        around_unread.contains(&library.key())
            || node.keys_on_way().any(|key| unread.contains(&key))
    }
}

/// The other files of a directory or a tar stream are still worth doing, and so are a sound
/// wheel's other members.
fn is_fatal(input: &File, error: &Error) -> bool {
    let is_refusal = error.cause().refusal().is_some();
    let is_in_wheel =
        !error.location().members().is_empty() && input.load().is_ok_and(|bytes| is_zip(&bytes));
    let ends_reading = matches!(error.cause(), Cause::OverLimit(over) if over.is_final);
    let is_unpacked = !error.location().unpacked_file_key().1.is_empty() && !ends_reading;
    match input.is_directory() && input.layout().is_none() || is_unpacked {
        true => !is_refusal && error.cause().damage().is_none() && error.cause().limit().is_none(),
        false => !(is_refusal && is_in_wheel),
    }
}
