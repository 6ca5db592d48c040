mod container;
mod file;
mod report;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gpu_code_object::Gpu;
use offload_bundle::Format;
use offload_bundle::host::Object;

use crate::coverage::{Assessor, Judgement, Verdict, label, parse_gpus};
use crate::input::Bytes;
use crate::message::{self, quoted};
use crate::names::Names;
use crate::output::{Batch, Mode, Output};
use crate::status::Status;
use crate::sys::file::{is_same_file, size_on_disk};
use crate::walk::{self, Container, Depth, Reader, Walk};
use container::{Edit, Pruner, Witnesses};
use report::Report;

/// Copy a file with only the device code that the named GPUs would load
#[derive(clap::Args)]
#[command(after_help = "\
In a linked file nothing may move, so the copy has the same length, with holes where the dropped \
code was. It takes less disk space and compresses to less.

Examples:
  obundle prune librocsparse.so --keep gfx908 -o librocsparse-gfx908.so
  obundle prune libkernels.a --keep 'RTX 3090,H100' --dry-run")]
pub struct Args {
    /// A library, program, object, archive, bundle or fatbin; it is never changed
    path: PathBuf,
    /// The GPUs to keep code for, named as for `check --gpu`; repeatable
    #[arg(
        short,
        long,
        value_name = "GPU",
        value_delimiter = ',',
        required = true
    )]
    keep: Vec<String>,
    /// The file to write
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Show the saving, and write nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Use at most N threads [default: one per core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
}

/// The verdicts of a file or member, one for each kept GPU.
struct Verdicts {
    members: Vec<String>,
    judgements: Vec<Judgement>,
}

struct Job<'a> {
    args: &'a Args,
    gpus: Vec<Gpu>,
    names: Names,
}

pub fn run(args: &Args) -> Result<Status> {
    let job = Job {
        args,
        gpus: parse_gpus(&args.keep)?,
        names: Names::default(),
    };
    let Some((report, output)) = job.prune()? else {
        return Ok(Status::Finding);
    };
    if let Some(output) = output {
        Batch::from(output).commit()?;
    }
    report.print(&job.gpus, args.json)?;
    Ok(Status::Done)
}

impl Job<'_> {
    /// `None` if a kept GPU has no code.
    fn prune(&self) -> Result<Option<(Report, Option<Output>)>> {
        let path = &self.args.path;
        let input = self.open().with_context(|| quoted(path))?;
        let before = self.verdicts(path, &input)?;
        for (index, gpu) in self.gpus.iter().enumerate() {
            let judgements = || before.iter().map(|file| &file.judgements[index]);
            if !judgements().any(|judgement| judgement.has_code) {
                let reason = judgements()
                    .max_by_key(|judgement| judgement.verdict)
                    .map_or("", |judgement| &judgement.reason);
                message::error(format_args!(
                    "{} has no code for {}, so nothing was written: {reason}",
                    quoted(path),
                    label(gpu)
                ));
                return Ok(None);
            }
        }

        let pruner = Pruner {
            gpus: &self.gpus,
            witnesses: witnesses(&before),
        };
        let mut edits: Vec<Edit> = Vec::new();
        let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(_)| {
            emit(pruner.edit(container, reader))
        };
        let outcome = self
            .walk(path, &input, Depth::Hashes)?
            .items(inspect, |edit| edit.map(|edit| edits.push(edit)))?;
        ensure!(
            outcome.errors.is_empty(),
            "{} is damaged, so nothing was written",
            quoted(path)
        );
        let plan = file::rewrite(&input, &edits).with_context(|| quoted(path))?;

        let on_disk = fs::metadata(path)
            .ok()
            .filter(fs::Metadata::is_file)
            .map(|metadata| size_on_disk(&metadata));
        let mut report = Report::new(&edits, input.len() as u64, on_disk, &plan);
        let Some(destination) = self.args.output.as_deref().filter(|_| !self.args.dry_run) else {
            return Ok(Some((report, None)));
        };
        let mut output = Output::create(destination, Mode::like(path))?;
        output.write_sparse(&plan)?;
        input.check_intact().with_context(|| quoted(path))?;
        let file = output.staged_file().with_context(|| {
            format!(
                "{} is not a regular file, so it could not be checked",
                quoted(destination)
            )
        })?;
        let copy = Bytes::map(file, destination.display().to_string())?;
        self.confirm(&before, &self.verdicts(destination, &copy)?)?;
        report.written(destination, size_on_disk(&file.metadata()?));
        Ok(Some((report, Some(output))))
    }

    fn open(&self) -> Result<Bytes> {
        let path = &self.args.path;
        ensure!(!path.is_dir(), "prune takes one file, not a directory");
        let is_output = self
            .args
            .output
            .as_ref()
            .is_some_and(|output| is_same_file(path, output));
        ensure!(
            !is_output || self.args.dry_run,
            "the output is the input, which prune never changes"
        );
        let bytes = Bytes::open(path)?;
        ensure!(
            !walk::is_zip(&bytes),
            "a wheel records the hash of each file; unpack it, prune its libraries and pack it again"
        );
        ensure!(
            !bytes.starts_with(b"!<thin>"),
            "a thin archive only names its members; prune those"
        );
        if Format::detect(&bytes) == Some(Format::Object) && Object::parse(&bytes)?.is_signed() {
            bail!("it is signed, and pruning would break the signature; prune before signing");
        }
        Ok(bytes)
    }

    fn walk(&self, path: &Path, bytes: &Bytes, depth: Depth) -> Result<Walk<'static>> {
        let options = walk::Options {
            jobs: self.args.jobs,
            ..walk::Options::default()
        };
        Ok(Walk::new(&[], &options, depth)?.over(path.to_owned(), bytes.clone()))
    }

    fn verdicts(&self, path: &Path, bytes: &Bytes) -> Result<Vec<Verdicts>> {
        let assessor = Assessor {
            gpus: &self.gpus,
            names: &self.names,
            reads_all: false,
        };
        let mut files = Vec::new();
        let outcome = assessor.run(
            &self.walk(path, bytes, Depth::Payloads)?,
            |(), _, _, _| (),
            |file| {
                let judgements = self
                    .gpus
                    .iter()
                    .enumerate()
                    .map(|(index, gpu)| file.judge(index, gpu))
                    .collect();
                files.push(Verdicts {
                    members: file.end.place.members.clone(),
                    judgements,
                });
                Ok(())
            },
        )?;
        ensure!(
            outcome.errors.is_empty(),
            "{} cannot be read in full, so nothing was written",
            quoted(path)
        );
        Ok(files)
    }

    /// A member that had nothing for the GPU may have no device code at all afterwards.
    fn confirm(&self, before: &[Verdicts], after: &[Verdicts]) -> Result<()> {
        for (index, gpu) in self.gpus.iter().enumerate() {
            let runnable = |files: &[Verdicts]| -> Vec<(Vec<String>, Verdict)> {
                let with_code = files.iter().filter(|file| file.judgements[index].has_code);
                with_code
                    .map(|file| (file.members.clone(), file.judgements[index].verdict))
                    .collect()
            };
            ensure!(
                runnable(before) == runnable(after),
                "pruning would change the verdict for {}, so nothing was written",
                label(gpu)
            );
        }
        Ok(())
    }
}

/// An empty fatbin is nothing unusual, so emptying all that a GPU cannot load would hide that
/// kernels are missing. One small image per file stays, and `check` goes on saying "partial".
fn witnesses(files: &[Verdicts]) -> Witnesses {
    let mut witnesses = Witnesses::new();
    for file in files {
        for (container, image) in file
            .judgements
            .iter()
            .filter_map(|judgement| judgement.witness)
        {
            witnesses
                .entry((file.members.clone(), container))
                .or_default()
                .push(image);
        }
    }
    witnesses
}
