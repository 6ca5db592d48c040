use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use obundle_core::Bytes;
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::wording::shell_word;

use crate::cli::status::Status;
use crate::dropin::bundler;
use crate::process::environment;
use crate::process::message::quoted;
use crate::process::printable::Printable;
use crate::toolchain::{self, Machine, Tool, shim};

const CLANG_TIMEOUT: Duration = Duration::from_secs(30);

/// Put obundle in a directory, in place of clang's bundler and packager
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle shim ~/obundle-shim --clang clang-22  then compile with -B ~/obundle-shim
  obundle shim --force /opt/rocm/llvm/bin       for builds that run the bundler by a fixed path
  obundle shim --undo /opt/rocm/llvm/bin")]
pub struct Args {
    /// The directory; created with its parents if need be
    dir: PathBuf,
    /// The clang that will be used with the shim [default: the one in DIR or that DIR was made
    /// for, else the first that `doctor` lists]
    #[arg(long, value_name = "PATH", conflicts_with = "undo")]
    clang: Option<PathBuf>,
    /// Take the place of LLVM's bundler and packager, which are kept as NAME.orig
    #[arg(long)]
    force: bool,
    /// Remove the shim, and put back the programs that it replaced
    #[arg(long, conflicts_with = "force")]
    undo: bool,
}

#[derive(PartialEq)]
enum Occupant {
    Nothing,
    Shim,
    Other,
}

/// Where one of LLVM's programs is stood in for.
struct Slot {
    path: PathBuf,
    backup: PathBuf,
    occupant: Occupant,
}

/// What a shim needs to know of a clang.
struct Clang {
    path: PathBuf,
    version: u64,
    wrapper: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Status> {
    let slots = shim::TOOLS.map(|tool| Slot::new(&args.dir, tool));
    let report = if args.undo {
        undo(&args.dir, &slots)?
    } else {
        install(args, &slots)?
    };
    for line in report {
        writeln!(io::stdout(), "{}", Printable(line))?;
    }
    Ok(Status::Done)
}

fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

impl Slot {
    fn new(dir: &Path, tool: &str) -> Slot {
        let path = shim::path_of(dir, tool);
        Slot {
            backup: path.with_added_extension("orig"),
            occupant: match (exists(&path), shim::is_obundle(&path)) {
                (false, _) => Occupant::Nothing,
                (true, true) => Occupant::Shim,
                (true, false) => Occupant::Other,
            },
            path,
        }
    }

    /// It gets a copy and not a link, so that it works in a sandbox that sees only its directory.
    fn fill(&self, program: &Bytes) -> Result<()> {
        let Slot { path, backup, .. } = self;
        let replaces = self.occupant == Occupant::Other;
        let mut output = Output::create_in_place(path, Mode::Exactly(0o777))?;
        output.write_rope(&program.clone().into())?;
        if replaces {
            fs::rename(path, backup).with_context(|| quoted(backup))?;
        }
        let result = Batch::from(output).commit();
        if result.is_err() && replaces {
            fs::rename(backup, path).with_context(|| quoted(path))?;
        }
        Ok(result?)
    }
}

/// Fails if the bundler at `path` has options that obundle lacks. Its callers may take the refusal
/// of one for an answer: Intel's SYCL driver would then link without a library's kernels.
fn ensure_replaceable(machine: &Machine, path: &Path) -> Result<()> {
    let help = machine.ask(path, &["--help"]).unwrap_or_default();
    let options = help
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("--"));
    let mut names = options.filter_map(|option| option.split([' ', '=', '[']).next());
    // Intel's may not start here, for want of its libraries.
    let of_intel = || shim::contains(path, b"check-section").then_some("check-section");
    if let Some(name) = names
        .find(|name| !name.is_empty() && !bundler::has_option(name))
        .or_else(of_intel)
    {
        bail!(
            "obundle cannot stand in for {}, which has the option --{name}",
            quoted(path)
        );
    }
    Ok(())
}

fn choose_clang(args: &Args, machine: &Machine) -> Result<Option<Clang>> {
    let probe = |path: PathBuf| Tool::probe(machine, "clang", path);
    let tool = match &args.clang {
        Some(path) => Some(probe(path.clone())),
        None => shim::own_clang(&args.dir)
            .map(probe)
            .filter(|clang| clang.version.is_some())
            .or_else(|| toolchain::default_clang(machine)),
    };
    let Some(tool) = tool else {
        return Ok(None);
    };
    if let Some(failure) = &tool.failure {
        bail!("{} {failure}", quoted(&tool.path));
    }
    let own_bundler = machine.ask(
        &tool.path,
        &[&format!("-print-prog-name={}", shim::BUNDLER)],
    );
    let own_bundler = own_bundler.map(|answer| PathBuf::from(answer.trim()));
    if let Ok(path) = own_bundler
        && path.is_absolute()
        && !shim::is_obundle(&path)
    {
        ensure_replaceable(machine, &path)?;
    }
    let unknown = || format!("{} does not say which clang it is", quoted(&tool.path));
    Ok(Some(Clang {
        version: tool.major_version().with_context(unknown)?,
        wrapper: toolchain::linker_wrapper(machine, &tool.path),
        path: tool.path,
    }))
}

fn install(args: &Args, slots: &[Slot; 3]) -> Result<Vec<String>> {
    let [bundler, packagers @ ..] = slots;
    ensure!(
        args.force || bundler.occupant != Occupant::Other,
        "{} is another bundler; --force replaces it and keeps it as {}",
        quoted(&bundler.path),
        quoted(&bundler.backup)
    );
    let machine = Machine {
        sysroot: environment::ENVIRONMENT.system_root(),
        timeout: CLANG_TIMEOUT,
    };
    if bundler.occupant == Occupant::Other {
        ensure_replaceable(&machine, &std::path::absolute(&bundler.path)?)?;
    }
    let clang = choose_clang(args, &machine)?;
    let (mut chosen, mut report) = (vec![bundler], Vec::new());
    for slot in packagers {
        match slot.occupant {
            Occupant::Other if !args.force => {
                report.push(format!("Kept {}; --force replaces it", slot.path.display()));
            }
            // What a packager has to write depends on the clang.
            Occupant::Nothing | Occupant::Other if clang.is_none() => {}
            _ => chosen.push(slot),
        }
    }
    for slot in &chosen {
        ensure!(
            slot.occupant != Occupant::Other || !exists(&slot.backup),
            "{} exists already; move it away first",
            quoted(&slot.backup)
        );
    }

    fs::create_dir_all(&args.dir).with_context(|| quoted(&args.dir))?;
    let program = std::env::current_exe().context("cannot find obundle's own file")?;
    // In memory, because the file may be one of those that are replaced.
    let program = fs::read(&program).with_context(|| quoted(&program))?.into();
    for slot in chosen {
        slot.fill(&program)?;
        report.push(format!("Installed {}", slot.path.display()));
    }
    report.push(match &clang {
        Some(clang) => adapt(&args.dir, clang).with_context(|| quoted(&args.dir))?,
        None => "No clang was found. For the new offload driver, name one with --clang.".into(),
    });

    let dir = shell_word(&std::path::absolute(&args.dir)?);
    match bundler.occupant {
        Occupant::Other => report.push(format!(
            "The old bundler is {}; `obundle shim --undo {dir}` puts it back.",
            bundler.backup.display()
        )),
        _ => report.extend([
            "To make a build use it:".to_owned(),
            format!("  clang, hipcc    add -B{dir}"),
            format!("  CMake           -DCMAKE_HIP_FLAGS=-B{dir}"),
            format!("  any of these    export COMPILER_PATH={dir}"),
        ]),
    }
    Ok(report)
}

/// Adds what the new offload driver of `clang` needs, and says what came of it.
fn adapt(dir: &Path, clang: &Clang) -> io::Result<String> {
    shim::remove_private(dir)?;
    shim::set_llvm_version(dir, clang.version)?;
    let name = format!("{} (version {})", clang.path.display(), clang.version);
    let own = shim::path_of(dir, shim::WRAPPER);
    let is_in_dir = |wrapper: &Path| fs::canonicalize(&own).is_ok_and(|own| own == wrapper);
    Ok(match &clang.wrapper {
        None => format!("It is for {name}, which has no {}.", shim::WRAPPER),
        Some(wrapper) if is_in_dir(wrapper) && !own.is_symlink() => {
            format!("It is for {name}, with either offload driver.")
        }
        Some(_) if exists(&own) => {
            format!(
                "It is for {name}. {} is not obundle's, so it stays.",
                own.display()
            )
        }
        #[cfg(unix)]
        Some(wrapper) => {
            shim::add_wrapper(dir, wrapper)?;
            format!("It is for {name}, with either offload driver.")
        }
        #[cfg(not(unix))]
        Some(wrapper) => format!(
            "It is for {name}. For its new offload driver, also copy {} into the directory, \
             and put LLVM's bin directory on PATH.",
            wrapper.display()
        ),
    })
}

fn undo(dir: &Path, slots: &[Slot; 3]) -> Result<Vec<String>> {
    let Slot { path, backup, .. } = &slots[0];
    match slots[0].occupant {
        Occupant::Other => bail!("{} is not obundle's, so it stays", quoted(path)),
        Occupant::Nothing if !exists(backup) => bail!("there is no shim at {}", quoted(path)),
        _ => {}
    }
    shim::remove_private(dir).with_context(|| quoted(dir))?;
    let mut report = Vec::new();
    for slot in slots.iter().filter(|slot| slot.occupant != Occupant::Other) {
        let Slot { path, backup, .. } = slot;
        if exists(backup) {
            fs::rename(backup, path).with_context(|| quoted(path))?;
            report.push(format!("Restored {}", path.display()));
        } else if slot.occupant == Occupant::Shim {
            fs::remove_file(path).with_context(|| quoted(path))?;
            report.push(format!("Removed {}", path.display()));
        }
    }
    Ok(report)
}
