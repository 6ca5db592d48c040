//! From the verdicts on files to one on their package.

use std::cmp::Reverse;

use gpu_code_object::{Gpu, Needs, Vendor};
use serde::{Serialize, Serializer};

use super::Request;
use super::answer::Answer;
use super::verdict::{PackageVerdict, Part, parts};
use crate::error::{FileName, Location};
use crate::job::coverage::{Judgement, Role, Verdict};
use crate::job::owners::{Index, Owner, Owners};
use crate::library::GpuFile;
use crate::wording::{counted, grouped, listed};

/// How many libraries a package's line names.
const MAX_NAMED: usize = 4;

/// The verdict on one package for one GPU. It serializes as an item of `packages`.
pub struct Package {
    /// As `pip list` prints it, or the name of its file or path.
    pub name: String,
    /// `None` unless its metadata tells.
    pub version: Option<String>,
    /// The GPU that it was judged for.
    pub gpu: Gpu,
    /// What it comes to.
    pub verdict: PackageVerdict,
    /// Why, in one line.
    pub reason: String,
    /// The files at fault or, if it is selective, those that lack code for the GPU.
    pub files: Vec<FileName>,
    /// The oldest runtime that loads its images for the GPU.
    pub needs: Needs,
    /// The wheel, the `.dist-info` directory, or the path that was given.
    pub path: String,
}

#[derive(Default, Serialize)]
struct Row<'a> {
    name: &'a str,
    version: Option<&'a str>,
    gpu: String,
    verdict: &'static str,
    reason: &'a str,
    files: &'a [FileName],
    #[serde(serialize_with = "crate::kernel::rows::needs")]
    needs: Needs,
    path: &'a str,
}

impl Package {
    /// Something with the same keys, for the header of a table that has no rows.
    pub fn blank() -> impl Serialize {
        Row::default()
    }
}

impl Serialize for Package {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = Row {
            name: &self.name,
            version: self.version.as_deref(),
            gpu: self.gpu.to_string(),
            verdict: self.verdict.name(),
            reason: &self.reason,
            files: &self.files,
            needs: self.needs,
            path: &self.path,
        };
        row.serialize(serializer)
    }
}

/// Whether any of `packages` has code for the vendor of `gpu`.
pub fn has_code_for_vendor(packages: &[Package], gpu: &Gpu) -> bool {
    use PackageVerdict::{OtherVendor, Plain};
    let has_code = |package: &Package| {
        !matches!(
            package.verdict,
            OtherVendor | Plain(Verdict::HostOnly | Verdict::Unknown)
        )
    };
    packages
        .iter()
        .any(|package| package.gpu == *gpu && has_code(package))
}

pub(super) fn judge_all(
    owners: &Owners,
    index: &Index,
    results: &[Answer],
    request: &Request,
) -> Vec<Package> {
    let mut contents = Vec::from_iter(index.owners.iter().map(|_| Contents::default()));
    for answer in results.iter().filter(|answer| !answer.is_for_empty_path) {
        if let Some(owner) = index.owner_of(&answer.file) {
            contents[owner].answers.push(answer);
        }
    }
    for file in &owners.unopened {
        if let Some(owner) = index.owner_of(file) {
            contents[owner].unopened.push(file);
        }
    }
    // `--name` asks about kernels, which a folder's listing does not tell.
    for (location, file) in owners.gpu_files.iter().filter(|_| request.name.is_none()) {
        if let Some(owner) = index.owner_of(location) {
            contents[owner].gpu_files.push(file);
        }
    }
    let is_shown = |(owner, contents): &(&Owner, &Contents<'_>)| {
        !contents.answers.is_empty() || owner.stands_alone && request.name.is_none()
    };
    let mut packages = Vec::new();
    for gpu in &request.gpus {
        let first = packages.len();
        let shown = index.owners.iter().zip(&contents).filter(is_shown);
        packages.extend(shown.map(|(owner, contents)| contents.judge(owner, gpu)));
        packages[first..].sort_by_key(|package| Reverse(package.verdict.urgency()));
    }
    packages
}

#[derive(Default)]
struct Contents<'a> {
    /// For all GPUs.
    answers: Vec<&'a Answer>,
    unopened: Vec<&'a Location>,
    gpu_files: Vec<&'a GpuFile>,
}

impl Contents<'_> {
    fn judge(&self, owner: &Owner, gpu: &Gpu) -> Package {
        let with_code = (self.answers.iter().copied())
            .filter(|answer| answer.gpu == *gpu && answer.judgement.verdict != Verdict::HostOnly);
        let (foreign, own): (Vec<_>, Vec<_>) =
            with_code.partition(|answer| answer.judgement.is_other_vendor);
        let is_amd = gpu.vendor() == Vendor::Amd;
        let parts = parts(gpu, &own, if is_amd { &self.gpu_files } else { &[] });
        let worst = parts
            .iter()
            .map(|part| part.verdict)
            .max_by_key(|it| it.urgency());

        let (verdict, reason, files) = match worst {
            Some(verdict) => {
                let deciding: Vec<_> = parts.iter().filter(|it| it.verdict == verdict).collect();
                let is_blamed = verdict.is_fault() || verdict == PackageVerdict::Selective;
                let files = deciding.iter().filter(|_| is_blamed).map(|it| &it.location);
                (
                    verdict,
                    explain(verdict, &deciding, own.len()),
                    files.collect(),
                )
            }
            None if !foreign.is_empty() || !is_amd && !self.gpu_files.is_empty() => {
                let reason = format!(
                    "it has no {} code, in {} with device code",
                    gpu.vendor(),
                    counted(foreign.len().max(self.gpu_files.len()), "file")
                );
                (PackageVerdict::OtherVendor, reason, Vec::new())
            }
            None => self.without_code(owner),
        };
        let is_used = |part: &&Part<'_>| {
            part.verdict != PackageVerdict::Selective
                || part.answer.is_some_and(|it| it.judgement.has_code)
        };
        let needs = parts
            .iter()
            .filter(is_used)
            .filter_map(|it| Some(it.answer?.judgement.needs));
        Package {
            name: owner.name.clone(),
            version: owner.version.clone(),
            gpu: gpu.clone(),
            verdict,
            reason,
            files: files.into_iter().cloned().map(FileName).collect(),
            needs: needs.fold(Needs::default(), Needs::max),
            path: owner.path.to_string_lossy().into_owned(),
        }
    }

    fn without_code(&self, owner: &Owner) -> (PackageVerdict, String, Vec<&Location>) {
        let [host_only, unknown] = [Verdict::HostOnly, Verdict::Unknown].map(PackageVerdict::Plain);
        let Some(first) = self.unopened.first() else {
            return (host_only, "no device code".into(), Vec::new());
        };
        let reason = format!(
            "no device code found; {}, such as {}, went unread",
            counted(self.unopened.len(), "file"),
            first.file_name()
        );
        match owner.has_manifest {
            true => (host_only, reason, Vec::new()),
            false => (unknown, reason, self.unopened.clone()),
        }
    }
}

/// One line on the parts that decide the verdict, among `files` that have code for the vendor.
fn explain(verdict: PackageVerdict, parts: &[&Part<'_>], files: usize) -> String {
    // What a newer runtime cures comes first, then a whole library, and then the most kernels.
    let weight = |part: &&&Part<'_>| {
        part.answer
            .map_or((false, true, 0), |Answer { judgement, .. }| {
                (
                    judgement.is_runtime_too_old,
                    judgement.role == Role::Library,
                    judgement.missing.len(),
                )
            })
    };
    let Some(example) = parts.iter().rev().max_by_key(weight) else {
        return String::new();
    };
    let name = example.location.file_name();
    let (folders, deciding): (Vec<_>, Vec<_>) = (
        parts.iter().filter(|part| part.answer.is_none()).collect(),
        parts.iter().filter_map(|part| part.answer).collect(),
    );
    match verdict {
        PackageVerdict::Plain(Verdict::Native) => {
            let count = deciding.len().max(folders.len());
            format!("machine code in {}", counted(count, "file"))
        }
        PackageVerdict::Selective if deciding.is_empty() => example.reason.clone(),
        PackageVerdict::Selective => {
            let (whole, some): (Vec<&&Answer>, Vec<_>) = deciding
                .iter()
                .partition(|answer| !answer.judgement.has_code);
            let total = |count: fn(&Judgement) -> usize, answers: &[&&Answer]| {
                answers
                    .iter()
                    .map(|answer| count(&answer.judgement))
                    .sum::<usize>()
            };
            let (missing, kernels) = (
                total(|file| file.missing.len(), &some),
                total(|file| file.kernels.len(), &some),
            );
            let parts = [
                (!whole.is_empty())
                    .then(|| format!("{} of {}", grouped(whole.len()), counted(files, "file"))),
                (!some.is_empty()).then(|| {
                    format!(
                        "{} of {} in {}",
                        grouped(missing),
                        counted(kernels, "kernel"),
                        counted(some.len(), "file")
                    )
                }),
            ];
            let parts = Vec::from_iter(parts.into_iter().flatten()).join(" and ");
            let lacks: String = folders
                .iter()
                .map(|it| format!("; {}", it.reason))
                .collect();
            format!("only for other GPUs: {parts}, as in {name}{lacks}")
        }
        _ => {
            let is_named = |part: &&&Part<'_>| {
                !std::ptr::eq(**part, *example)
                    && part
                        .answer
                        .is_some_and(|it| it.judgement.role == Role::Library)
            };
            let others = parts.iter().filter(is_named).take(MAX_NAMED - 1);
            let mut names = vec![name];
            names.extend(others.map(|part| part.location.file_name()));
            if parts.len() > names.len() {
                names.push(counted(parts.len() - names.len(), "more file"));
            }
            match example.answer {
                Some(answer) => format!("{}: {}", listed(&names), answer.judgement.reason),
                None => example.reason.clone(),
            }
        }
    }
}
