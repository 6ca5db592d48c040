//! From the verdicts on files to one on their package.

use std::cmp::Reverse;

use gpu_code_object::{Gpu, Needs};
use serde::{Serialize, Serializer};

use super::Request;
use super::answer::Answer;
use super::owners::{Owner, Owners};
use crate::error::{FileName, Location};
use crate::job::coverage::{Judgement, Verdict};
use crate::wording::{counted, grouped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PackageVerdict {
    /// One that a file can have too.
    Like(Verdict),
    /// It has code for the GPU, and some kernels or whole files only for others.
    Selective,
    /// It has device code, none of it for the GPU's vendor.
    OtherVendor,
}

impl PackageVerdict {
    pub fn name(self) -> &'static str {
        match self {
            PackageVerdict::Like(verdict) => verdict.name(),
            PackageVerdict::Selective => "selective",
            PackageVerdict::OtherVendor => "other-vendor",
        }
    }

    /// Whether the package may well fail on the GPU.
    pub fn is_fault(self) -> bool {
        matches!(self, PackageVerdict::Like(verdict) if verdict >= Verdict::Unknown)
    }

    /// How early a report shows it.
    fn urgency(self) -> impl Ord {
        let verdict = match self {
            PackageVerdict::Like(verdict) => Some(verdict),
            _ => None,
        };
        (self.is_fault(), self == PackageVerdict::Selective, verdict)
    }
}

/// The verdict on one package for one GPU. It serializes as an item of `packages`.
pub struct Package {
    pub name: String,
    pub version: Option<String>,
    pub gpu: Gpu,
    pub verdict: PackageVerdict,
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
    use PackageVerdict::{Like, OtherVendor};
    let has_code = |package: &Package| {
        !matches!(
            package.verdict,
            OtherVendor | Like(Verdict::HostOnly | Verdict::Unknown)
        )
    };
    packages
        .iter()
        .any(|package| package.gpu == *gpu && has_code(package))
}

pub(super) fn judge_all(owners: &Owners, results: &[Answer], request: &Request) -> Vec<Package> {
    let index = owners.index();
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
}

type Rule = (PackageVerdict, fn(&Judgement) -> bool);

/// The first that holds for any file decides, once some file has code for the GPU.
const RULES: [Rule; 6] = {
    use PackageVerdict::{Like, Selective};
    use Verdict::*;
    [
        (Like(No), |file| file.is_runtime_too_old),
        (Like(Partial), |file| {
            file.verdict == Partial && !file.is_selective
        }),
        (Like(Unknown), |file| file.verdict == Unknown),
        (Selective, |file| file.verdict >= Partial),
        (Like(Jit), |file| file.verdict == Jit),
        (Like(Native), |file| file.verdict == Native),
    ]
};

impl Contents<'_> {
    fn judge(&self, owner: &Owner, gpu: &Gpu) -> Package {
        let with_code = (self.answers.iter().copied())
            .filter(|answer| answer.gpu == *gpu && answer.judgement.verdict != Verdict::HostOnly);
        let (foreign, mut own): (Vec<_>, Vec<_>) =
            with_code.partition(|answer| answer.judgement.is_other_vendor);
        let has_code = own.iter().any(|answer| answer.judgement.has_code);
        // As within a file, what only a link reads does not count beside code that loads.
        own.retain(|answer| !(has_code && answer.judgement.is_intermediate));
        let lacks_all: Rule = (PackageVerdict::Like(Verdict::No), |file| {
            file.verdict == Verdict::No
        });
        let mut rules = (!has_code).then_some(lacks_all).into_iter().chain(RULES);
        let decided = rules.find_map(|(verdict, holds)| {
            let deciding = Vec::from_iter(
                own.iter()
                    .copied()
                    .filter(|answer| holds(&answer.judgement)),
            );
            (!deciding.is_empty()).then_some((verdict, deciding))
        });

        let (verdict, reason, files) = match decided {
            Some((verdict, deciding)) => {
                let is_blamed = verdict.is_fault() || verdict == PackageVerdict::Selective;
                let files = deciding
                    .iter()
                    .filter(|_| is_blamed)
                    .map(|answer| &answer.file);
                (
                    verdict,
                    explain(verdict, &deciding, &own),
                    Vec::from_iter(files),
                )
            }
            None if !foreign.is_empty() => {
                let reason = format!(
                    "it has no {} code, in {} with device code",
                    gpu.vendor(),
                    counted(foreign.len(), "file")
                );
                (PackageVerdict::OtherVendor, reason, Vec::new())
            }
            None => self.without_code(owner),
        };
        let needs = own.iter().map(|answer| answer.judgement.needs);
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
        let [host_only, unknown] = [Verdict::HostOnly, Verdict::Unknown].map(PackageVerdict::Like);
        let Some(first) = self.unopened.first() else {
            return (host_only, "no device code".into(), Vec::new());
        };
        let reason = format!(
            "no device code found; {} of other formats, such as {}, went unread",
            counted(self.unopened.len(), "file"),
            first.file_name()
        );
        match owner.is_python {
            true => (host_only, reason, Vec::new()),
            false => (unknown, reason, self.unopened.clone()),
        }
    }
}

/// One line on the files that decide the verdict, among `all` that have code for the vendor.
fn explain(verdict: PackageVerdict, deciding: &[&Answer], all: &[&Answer]) -> String {
    let most_missing = deciding
        .iter()
        .min_by_key(|answer| Reverse(answer.judgement.missing.len()));
    let Some(example) = most_missing else {
        return String::new();
    };
    let name = example.file.file_name();
    let files = match deciding.len() {
        1 => name.clone(),
        count => format!("{name} and {}", counted(count - 1, "more file")),
    };
    match verdict {
        PackageVerdict::Like(Verdict::Native) => {
            format!("machine code in {}", counted(all.len(), "file"))
        }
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
                total(|file| file.kernels, &some),
            );
            let parts = [
                (!whole.is_empty())
                    .then(|| format!("{} of {}", grouped(whole.len()), counted(all.len(), "file"))),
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
            format!("only for other GPUs: {parts}, as in {name}")
        }
        _ => format!("{files}: {}", example.judgement.reason),
    }
}
