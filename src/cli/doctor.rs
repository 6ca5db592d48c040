use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cli::outcome::Outcome;
use crate::cli::report::{Format, Out, Sheet};
use crate::cli::status::Status;
use crate::process::message;
use crate::process::printable::Printable;
use crate::toolchain::{Compiler, Install, Machine, Problem, Shell, Survey, Tool, Vendor, shim};

/// Find ROCm and CUDA, and say what a compiler is missing
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  obundle doctor
  eval "$(obundle doctor --env)"
  obundle doctor --env --shell powershell | Invoke-Expression"#)]
pub struct Args {
    /// Print only the commands that set the missing variables
    #[arg(long, conflicts_with = "json")]
    env: bool,
    /// The shell to write those commands for
    #[arg(long, value_enum, default_value_t = Shell::NATIVE)]
    shell: Shell,
    /// Exit with status 1 if there is a problem
    #[arg(long)]
    strict: bool,
    /// Look for /opt and /usr under this directory, and run the compilers found there
    /// [default: $OBUNDLE_SYSROOT, or /]
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Also check the shim in this directory; repeatable
    #[arg(long, value_name = "DIR")]
    shim: Vec<PathBuf>,
    /// How long to wait for each program that is tried
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    timeout: NonZeroU32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    let sysroot = args
        .sysroot
        .clone()
        .unwrap_or_else(|| crate::process::environment::ENVIRONMENT.system_root());
    ensure!(
        sysroot.is_dir(),
        "{} is not a directory",
        message::quoted(&sysroot)
    );
    for dir in &args.shim {
        let bundler = shim::path_of(dir, crate::dropin::bundler::NAME);
        ensure!(
            shim::is_obundle(&bundler),
            "there is no shim in {}",
            message::quoted(dir)
        );
    }
    let machine = Machine {
        sysroot,
        timeout: Duration::from_secs(args.timeout.get().into()),
    };
    let survey = Survey::of(&machine, &args.shim);

    if args.json {
        print_json(&survey)?;
    } else if args.env {
        write_env(&mut io::stdout().lock(), &survey, args.shell)?;
    } else {
        let mut out = Out::new();
        write_report(&mut out, &survey, args.shell)?;
        out.flush()?;
    }
    Ok(Status::Done.with_finding(args.strict && !survey.problems.is_empty()))
}

fn print_json(survey: &Survey) -> io::Result<()> {
    let mut sheet = Sheet::new(Format::Json)?;
    sheet.field("installs", &survey.installs)?;
    sheet.field("compilers", &survey.compilers)?;
    sheet.field("problems", &survey.problems)?;
    sheet.field("settings", &survey.settings)?;
    sheet.finish(&Outcome::default())
}

fn write_env(out: &mut impl Write, survey: &Survey, shell: Shell) -> io::Result<()> {
    for Problem { message, fix, .. } in &survey.problems {
        message::warning(format_args!("{message}; {fix}"));
    }
    for setting in &survey.settings {
        out.write_all(&setting.command(shell))?;
        writeln!(out)?;
    }
    Ok(())
}

fn write_report(out: &mut impl Write, survey: &Survey, shell: Shell) -> io::Result<()> {
    for vendor in Vendor::ALL {
        let mut installs = survey
            .installs
            .iter()
            .filter(|i| i.vendor == vendor)
            .peekable();
        if installs.peek().is_none() {
            writeln!(out, "{vendor}: none found")?;
        }
        installs.try_for_each(|install| write_install(out, install))?;
    }
    for compiler in &survey.compilers {
        write_compiler(out, compiler)?;
    }

    writeln!(out)?;
    if survey.problems.is_empty() {
        writeln!(out, "No problems found.")?;
    }
    write_problems(out, &survey.problems)?;

    if !survey.settings.is_empty() {
        let recipe = match shell {
            Shell::Sh => r#"eval "$(obundle doctor --env)""#,
            Shell::Powershell => "obundle doctor --env --shell powershell | Invoke-Expression",
        };
        writeln!(
            out,
            "\nTo let compilers find all this, run {recipe}, which does:"
        )?;
        for setting in &survey.settings {
            line(
                out,
                format!("  {}", String::from_utf8_lossy(&setting.command(shell))),
            )?;
        }
    }
    Ok(())
}

fn write_install(out: &mut impl Write, install: &Install) -> io::Result<()> {
    let version = install.version.as_deref().unwrap_or("of unknown version");
    line(
        out,
        format!("{} {version} in {}", install.vendor, install.root.display()),
    )?;
    let label = match install.vendor {
        Vendor::Amd => "bitcode",
        Vendor::Nvidia => "libdevice",
    };
    let bitcode_dir = install
        .bitcode_dir
        .as_ref()
        .map(|dir| dir.display().to_string());
    detail(out, label, bitcode_dir)?;
    install
        .tools
        .iter()
        .try_for_each(|tool| detail(out, tool.name, Some(describe(tool))))
}

fn write_compiler(out: &mut impl Write, compiler: &Compiler) -> io::Result<()> {
    line(out, describe(&compiler.clang))?;
    detail(out, "bundler", compiler.bundler.as_ref().map(describe))
}

fn write_problems(out: &mut impl Write, problems: &[Problem]) -> io::Result<()> {
    for problem in problems {
        line(out, format!("problem: {}", problem.message))?;
        line(out, format!("    fix: {}", problem.fix))?;
    }
    Ok(())
}

fn describe(tool: &Tool) -> String {
    let state = match tool {
        Tool {
            failure: Some(_), ..
        } => "broken",
        Tool {
            is_obundle: true, ..
        } => "obundle",
        Tool { version, .. } => version.as_deref().unwrap_or("unknown version"),
    };
    format!("{} ({state})", tool.path.display())
}

fn detail(out: &mut impl Write, label: &str, value: Option<String>) -> io::Result<()> {
    line(
        out,
        format!("  {label:<10} {}", value.as_deref().unwrap_or("none found")),
    )
}

/// Paths and other programs' messages must not drive the terminal.
fn line(out: &mut impl Write, text: String) -> io::Result<()> {
    writeln!(out, "{}", Printable(text))
}
