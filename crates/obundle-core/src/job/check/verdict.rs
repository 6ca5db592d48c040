//! Judges the files of a package that have to work together.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use gpu_code_object::Gpu;

use super::answer::Answer;
use crate::error::Location;
use crate::job::coverage::{Role, Verdict};
use crate::kernel::names::Name;
use crate::library::{GpuFile, Library, Without};
use crate::wording::counted;

/// The verdict on a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackageVerdict {
    /// One that a file can have too.
    Plain(Verdict),
    /// It was built for the GPU, and has some kernels or whole files only for others.
    Selective,
    /// It has device code, none of it for the GPU's vendor.
    OtherVendor,
}

impl PackageVerdict {
    /// As reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            PackageVerdict::Plain(verdict) => verdict.name(),
            PackageVerdict::Selective => "selective",
            PackageVerdict::OtherVendor => "other-vendor",
        }
    }

    /// Whether the package may well fail on the GPU.
    pub fn is_fault(self) -> bool {
        matches!(self, PackageVerdict::Plain(verdict) if verdict >= Verdict::Unknown)
    }

    /// The greatest decides for a package, and is shown first.
    pub(super) fn urgency(self) -> impl Ord {
        let verdict = match self {
            PackageVerdict::Plain(verdict) => Some(verdict),
            _ => None,
        };
        (self.is_fault(), self == PackageVerdict::Selective, verdict)
    }
}

/// One file of a package, or one library's folder of per-GPU files.
pub(super) struct Part<'a> {
    pub verdict: PackageVerdict,
    pub location: Location,
    /// `None` for a folder.
    pub answer: Option<&'a Answer>,
    /// For a folder, what it lacks.
    pub reason: String,
}

struct Folder<'a> {
    library: &'static Library,
    files: Vec<&'a GpuFile>,
}

/// What each part of a package means for it on `gpu`. The `answers` are those for its files with code
/// of the GPU's vendor, and `gpu_files` all that its libraries open by GPU.
pub(super) fn parts<'a>(
    gpu: &Gpu,
    answers: &[&'a Answer],
    gpu_files: &[&'a GpuFile],
) -> Vec<Part<'a>> {
    let mut folders: BTreeMap<&PathBuf, Folder<'_>> = BTreeMap::new();
    for file in gpu_files {
        let (library, files) = (file.library, Vec::new());
        let folder = folders
            .entry(&file.folder)
            .or_insert(Folder { library, files });
        folder.files.push(file);
    }
    // A library opens no file for another GPU, and tries each setting of xnack until one loads.
    let (mut opened, mut loaded, mut failed) = (Vec::new(), HashSet::new(), HashSet::new());
    for answer in answers {
        let judgement = &answer.judgement;
        match GpuFile::at(&answer.file.joined_path()) {
            Some(file) if !file.is_for(gpu) => {}
            Some(file) if !judgement.has_code && judgement.verdict == Verdict::No => {
                opened.extend(judgement.is_runtime_too_old.then_some(*answer));
                failed.insert(file.folder);
            }
            file => {
                loaded.extend(file.map(|file| file.folder));
                opened.push(*answer);
            }
        }
    }
    let serves = |path: &PathBuf, folder: &Folder<'_>| {
        folder.files.iter().any(|file| file.is_for(gpu))
            && (loaded.contains(path) || !failed.contains(path))
    };
    let served = folders.iter().filter(|(path, folder)| serves(path, folder));
    let served: HashSet<&str> = served.map(|(_, folder)| folder.library.name).collect();
    let has_code = opened.iter().any(|answer| answer.judgement.has_code) || !served.is_empty();
    let is_dispensable = |library: &Library| match library.without {
        Without::Fails => false,
        Without::GivesWayTo(other) => served.contains(other),
        _ => has_code,
    };
    let lack = |is_excused| {
        if is_excused {
            PackageVerdict::Selective
        } else {
            PackageVerdict::Plain(Verdict::No)
        }
    };

    let mut parts = Vec::new();
    for (path, folder) in &folders {
        let (library, processor) = (folder.library, gpu.target().processor());
        let is_read_elsewhere = matches!(library.without, Without::Compiles | Without::LacksCode);
        let (verdict, reason) = if serves(path, folder) || is_read_elsewhere {
            (PackageVerdict::Plain(Verdict::Native), String::new())
        } else {
            let files = counted(folder.files.len(), "file");
            let reason = format!(
                "{} has nothing for {processor} among its {files} for single GPUs",
                library.name
            );
            (lack(is_dispensable(library)), reason)
        };
        // Of a kpack's archives, the library that refers to them tells.
        if library.without != Without::LacksCode {
            let location = Location::of_path(path);
            parts.push(Part {
                verdict,
                location,
                answer: None,
                reason,
            });
        }
    }
    let serving = Serving::among(&opened);
    for answer in &opened {
        let judgement = &answer.judgement;
        let is_spare = || {
            Library::of(&answer.file.joined_path()).is_some_and(is_dispensable)
                || serving.has_stand_in(answer)
        };
        let verdict = match judgement.verdict {
            // As within a file, what only a link reads does not count beside code that loads.
            Verdict::Unknown if has_code && judgement.role == Role::Intermediate => continue,
            Verdict::No | Verdict::Partial if judgement.is_runtime_too_old => lack(is_spare()),
            Verdict::Partial if judgement.is_selective => PackageVerdict::Selective,
            Verdict::Partial if is_spare() => PackageVerdict::Selective,
            Verdict::No => lack(match judgement.role {
                Role::Library => is_spare(),
                // The general library beside it has to be built for the GPU, and not merely reach it.
                Role::Specialised => serving.has_machine_code(),
                _ => has_code,
            }),
            verdict => PackageVerdict::Plain(verdict),
        };
        parts.push(Part {
            verdict,
            location: answer.file.clone(),
            answer: Some(answer),
            reason: String::new(),
        });
    }
    parts
}

/// The files that serve the GPU, by what another file must have in common with one to stand in for it.
struct Serving<'a> {
    /// By the first word of their names.
    libraries: HashMap<String, Vec<&'a Answer>>,
    /// The kernels of the other files, by folder.
    kernels: HashMap<PathBuf, HashSet<&'a Name>>,
}

impl<'a> Serving<'a> {
    fn among(answers: &[&'a Answer]) -> Serving<'a> {
        let (mut libraries, mut kernels) = (HashMap::new(), HashMap::new());
        for answer in answers {
            let judgement = &answer.judgement;
            if matches!(judgement.role, Role::Library | Role::Specialised)
                && (judgement.verdict <= Verdict::Jit || judgement.is_selective)
            {
                let word = first_word(&answer.file.file_name()).to_owned();
                libraries.entry(word).or_insert_with(Vec::new).push(*answer);
            } else if judgement.verdict == Verdict::Native {
                let folder = answer.file.joined_path().with_file_name("");
                kernels
                    .entry(folder)
                    .or_insert_with(HashSet::new)
                    .extend(&judgement.kernels);
            }
        }
        Serving { libraries, kernels }
    }

    fn has_machine_code(&self) -> bool {
        let mut libraries = self.libraries.values().flatten();
        libraries.any(|it| it.judgement.verdict != Verdict::Jit)
    }

    /// Whether the package has another file that it loads in place of this one.
    fn has_stand_in(&self, answer: &Answer) -> bool {
        let (path, kernels) = (answer.file.joined_path(), &answer.judgement.kernels);
        if answer.judgement.role != Role::Library {
            // Whoever has both the PTX and a cubin that was made from it loads the cubin.
            let compiled = self.kernels.get(&path.with_file_name(""));
            return path.extension().is_some_and(|it| it == "ptx")
                && compiled.is_some_and(|it| kernels.iter().all(|name| it.contains(name)));
        }
        let kernels: HashSet<_> = kernels.iter().collect();
        let namesakes = self.libraries.get(first_word(&answer.file.file_name()));
        namesakes.into_iter().flatten().any(|other| {
            let shared = other
                .judgement
                .kernels
                .iter()
                .filter(|it| kernels.contains(it));
            names_target(&path) || shared.count() * 2 >= kernels.len()
        })
    }
}

/// `libbitsandbytes` of `libbitsandbytes_cuda118.so`.
fn first_word(name: &str) -> &str {
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.find(|word| !word.is_empty()).unwrap_or(name)
}

/// Whether a file or its folder is named for a GPU, as in `ops_sm90.so` or `gfx942/ops.so`.
fn names_target(path: &std::path::Path) -> bool {
    let names = path.iter().rev().take(2).filter_map(|name| name.to_str());
    names.into_iter().any(|name| {
        let name = name.to_lowercase().replace("sm_", "sm");
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words.any(|word| {
            let number = word.strip_prefix("sm").or(word.strip_prefix("gfx"));
            number.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
        })
    })
}
