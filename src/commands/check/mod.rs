mod budget;
mod report;

use anyhow::{Result, ensure};
use gpu_code_object::Gpu;
use obundle_core::internal::coverage::{
    AssessedFile, Assessor, Candidates, Files, Judgement, Verdict,
};
use obundle_core::internal::names::Names;
use obundle_core::{Checks, Container, Event, Location, Reader};

use crate::figure_options::LaunchOptions;
use crate::gpus::{assumption, parse_gpus};
use crate::reading;
use crate::status::Status;
use budget::{Budgets, Gauge, Measured, Violation};

/// Say whether files will run on a GPU, and hold their kernels to budgets
#[derive(clap::Args)]
#[command(after_help = "\
Verdicts: native (all machine code), jit (some is compiled at load time), partial (some kernels \
have nothing), no, unknown, host-only. partial, no and unknown exit 1, as does a broken budget.

Examples:
  obundle check --gpu MI100 /opt/rocm/lib
  obundle check --gpu 'RTX 2080' --gpu sm_90 torch.whl
  obundle check --gpu gfx90a,gfx942 --no-spills --max-scratch 0 libkernels.so")]
pub struct Args {
    /// gfx908, gfx908:sramecc+:xnack-, sm_75, 7.5, a product such as MI100, or native; repeatable.
    /// Budgets then apply to the images that these GPUs load
    #[arg(short, long = "gpu", value_name = "GPU")]
    gpus: Vec<String>,
    #[command(flatten)]
    budgets: Budgets,
    /// Accept the verdict "partial"
    #[arg(long)]
    allow_partial: bool,
    /// Accept the verdict "unknown", and budgets on figures that a file does not record
    #[arg(long)]
    allow_unknown: bool,
    /// Show every file, missing kernel and violation
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    launch: LaunchOptions,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    report: crate::report::Options,
}

struct Answer {
    file: Location,
    gpu: Gpu,
    judgement: Judgement,
    /// The other settings of the assumed features under which the verdict differs.
    otherwise: Vec<(Gpu, Verdict)>,
}

#[derive(Default)]
struct Findings {
    answers: Vec<Answer>,
    violations: Vec<Violation>,
    /// The kernels that were held to the budgets.
    budgeted: u64,
}

pub fn run(args: &Args) -> Result<Status> {
    let asked = parse_gpus(&args.gpus)?;
    let has_budgets = args.budgets.are_set();
    ensure!(
        has_budgets || !asked.is_empty(),
        "nothing to check: give --gpu, or a budget such as --no-spills"
    );
    ensure!(
        !(args.report.csv && has_budgets && !asked.is_empty()),
        "--csv holds one table, and --gpu with budgets gives two; use --json"
    );
    let alternatives: Vec<Vec<Gpu>> = asked.iter().map(Gpu::alternatives).collect();
    let gpus: Vec<Gpu> = asked
        .iter()
        .chain(alternatives.iter().flatten())
        .cloned()
        .collect();

    let names = Names::default();
    let assessor = Assessor {
        gpus: &gpus,
        names: &names,
        reads_all: asked.is_empty(),
    };
    let mut findings = Findings::default();
    let gauge = Gauge {
        budgets: &args.budgets,
        launch: args.launch.launch(),
        names: &names,
    };
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
        let mut measured = Measured::default();
        let assessment = assessor.assess(
            container,
            &Candidates::of(container),
            reader,
            |image, kernels| {
                gauge.measure(&mut measured, container.location_of(image), image, kernels)
            },
        );
        if let Some(assessment) = assessment {
            emit((assessment, measured));
        }
    };
    let mut files = Files::default();
    let outcome = args
        .inputs
        .reading(Checks::Streams)?
        .run(inspect, |event| {
            match event {
                Event::Item((assessment, measured)) => files.add(assessment, measured),
                Event::Error(error) => files.add_error(&error),
                Event::FileEnd(end) => {
                    if let Some(mut file) = files.end(end) {
                        findings.answer(&file, &asked, &alternatives);
                        findings.budgeted +=
                            args.budgets
                                .collect(&mut file, asked.len(), &mut findings.violations);
                    }
                }
                _ => {}
            }
            Ok(())
        })?;

    match args.report.format() {
        Some(format) => report::print_sheet(&findings, format, !asked.is_empty(), &outcome)?,
        None => report::print_text(&findings, args, &asked, &outcome)?,
    }
    let is_accepted = |answer: &Answer| args.accepts(answer.judgement.verdict);
    let is_excused = |violation: &Violation| violation.value.is_none() && args.allow_unknown;
    let passes =
        findings.answers.iter().all(is_accepted) && findings.violations.iter().all(is_excused);
    Ok(outcome.status().with_finding(!passes))
}

impl Args {
    fn accepts(&self, verdict: Verdict) -> bool {
        match verdict {
            Verdict::HostOnly | Verdict::Native | Verdict::Jit => true,
            Verdict::Unknown => self.allow_unknown,
            Verdict::Partial => self.allow_partial,
            Verdict::No => false,
        }
    }
}

impl Findings {
    /// The file was assessed for the `asked` GPUs first, and then for each one's `alternatives`.
    fn answer(&mut self, file: &AssessedFile<Measured>, asked: &[Gpu], alternatives: &[Vec<Gpu>]) {
        let mut indices = asked.len()..;
        for (index, (gpu, alternatives)) in asked.iter().zip(alternatives).enumerate() {
            let judgement = file.judge(index, gpu);
            let others = alternatives.iter().zip(indices.by_ref());
            let others =
                others.map(|(other, index)| (other.clone(), file.judge(index, other).verdict));
            let otherwise = others
                .filter(|(_, verdict)| *verdict != judgement.verdict)
                .collect();
            self.answers.push(Answer {
                file: file.end.location.clone(),
                gpu: gpu.clone(),
                judgement,
                otherwise,
            });
        }
    }
}

impl Answer {
    fn alternative(&self) -> Option<String> {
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
