//! The verdict on one file for one GPU.

use gpu_code_object::{Gpu, Needs, Vendor};
use serde::{Serialize, Serializer};

use crate::error::{FileName, Location};
use crate::job::coverage::{AssessedFile, Judgement, Verdict};
use crate::kernel::names::Name;

/// It serializes as an item of `results`.
pub struct Answer {
    /// The file or member.
    pub file: Location,
    /// The GPU that it was judged for.
    pub gpu: Gpu,
    /// What it comes to.
    pub judgement: Judgement,
    /// The other settings of the assumed features under which the verdict differs.
    pub otherwise: Vec<(Gpu, Verdict)>,
    /// Whether it only says that a path which the caller gave holds no device code.
    pub(super) is_for_empty_path: bool,
}

#[derive(Default, Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    file: FileName,
    gpu: String,
    verdict: Verdict,
    reason: String,
    missing_kernels: &'a [Name],
    assumed: Vec<&'static str>,
    otherwise: Vec<OtherVerdict>,
    #[serde(serialize_with = "crate::kernel::rows::needs")]
    needs: Needs,
}

#[derive(Serialize)]
struct OtherVerdict {
    gpu: String,
    verdict: Verdict,
}

/// `sramecc+ and xnack-`, if any feature was left out.
pub fn assumption(gpu: &Gpu) -> Option<String> {
    Some(gpu.assumed_features().join(" and ")).filter(|features| !features.is_empty())
}

/// HIP registers a library's bundles for each of the machine's GPUs in turn, and stops at the first
/// that has no image. This is such a GPU before the last of `gpus`.
fn hindrance<'a, T>(file: &AssessedFile<T>, gpus: &'a [Gpu]) -> Option<&'a str> {
    let is_hip = |gpu: &Gpu| gpu.is_installed() && gpu.vendor() == Vendor::Amd;
    let (_, earlier) = gpus.split_last().filter(|(own, _)| is_hip(own))?;
    let lacks_image = |index: usize| {
        let mut containers = file.containers.iter().map(|(container, _)| container);
        containers.any(|it| {
            it.is_registered && it.vendor == Some(Vendor::Amd) && it.fits[index].image.is_none()
        })
    };
    let mut earlier = earlier.iter().enumerate();
    let (_, gpu) = earlier.find(|(index, gpu)| is_hip(gpu) && lacks_image(*index))?;
    Some(gpu.target().processor())
}

impl Answer {
    /// `file` was assessed for `gpus` first, and then for each one's alternatives.
    pub(super) fn for_each_gpu<T>(file: &AssessedFile<T>, gpus: &[Gpu]) -> Vec<Answer> {
        let mut indices = gpus.len()..;
        let answer = |(index, gpu): (usize, &Gpu)| {
            let mut judgement = file.judge(index, gpu);
            if let Some(earlier) = hindrance(file, &gpus[..=index]).filter(|_| judgement.has_code) {
                judgement.verdict = Verdict::No;
                judgement.reason = format!(
                    "HIP stops at the {earlier} that comes first, for which it has no code; \
                     hide that GPU with HIP_VISIBLE_DEVICES"
                );
            }
            let others = gpu.alternatives().into_iter().zip(indices.by_ref());
            let otherwise = others
                .map(|(other, index)| (file.judge(index, &other).verdict, other))
                .filter(|(verdict, _)| *verdict != judgement.verdict)
                .map(|(verdict, other)| (other, verdict))
                .collect();
            Answer {
                file: file.end.location.clone(),
                gpu: gpu.clone(),
                judgement,
                otherwise,
                is_for_empty_path: file.end.findings == 0 && !file.is_damaged,
            }
        };
        gpus.iter().enumerate().map(answer).collect()
    }

    pub(super) fn unknown(file: Location, gpu: &Gpu, reason: &str) -> Answer {
        Answer {
            file,
            gpu: gpu.clone(),
            judgement: Judgement {
                reason: reason.into(),
                ..Judgement::default()
            },
            otherwise: Vec::new(),
            is_for_empty_path: false,
        }
    }

    /// Something with the same keys, for the header of a table that has no rows.
    pub fn blank() -> impl Serialize {
        Row::default()
    }

    /// The first other setting that changes the verdict, as a clause.
    pub fn alternative(&self) -> Option<String> {
        let (other, verdict) = self.otherwise.first()?;
        let (own, other) = (self.gpu.to_string(), other.to_string());
        let changed: Vec<&str> = other
            .split(':')
            .filter(|part| !own.split(':').any(|known| known == *part))
            .collect();
        Some(format!(
            "with {} the verdict would be \"{}\"",
            changed.join(" and "),
            verdict.name()
        ))
    }

    /// The reason, with what was assumed to arrive at it.
    fn full_reason(&self) -> String {
        let reason = &self.judgement.reason;
        match assumption(&self.gpu).filter(|_| self.judgement.verdict != Verdict::HostOnly) {
            Some(assumed) => {
                let other = self
                    .alternative()
                    .unwrap_or_else(|| "no other setting changes this".into());
                format!("{reason} (assumed {assumed}; {other})")
            }
            None => reason.clone(),
        }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let other = |(gpu, verdict): &(Gpu, Verdict)| OtherVerdict {
            gpu: gpu.to_string(),
            verdict: *verdict,
        };
        let row = Row {
            file: FileName(self.file.clone()),
            gpu: self.gpu.to_string(),
            verdict: self.judgement.verdict,
            reason: self.full_reason(),
            missing_kernels: &self.judgement.missing,
            assumed: self.gpu.assumed_features(),
            otherwise: self.otherwise.iter().map(other).collect(),
            needs: self.judgement.needs,
        };
        row.serialize(serializer)
    }
}
