//! Turns arguments and the environment into a job that is known to make sense.

use std::collections::HashSet;
use std::env;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use obundle_core::io::limits::Budget;
use obundle_core::io::source::Stream;
use obundle_core::{Bytes, Checks, Options};
use offload_bundle::text::Leader;
use offload_bundle::{Dialect, EntryId, compressed, find_conflict};

use super::arguments::Arguments;
use crate::process::environment;
use crate::process::message::print_line;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Bundle,
    Unbundle,
    UnbundleArchive,
    List,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Text(Leader),
    Binary,
    /// Sections if the host file is an object, and binary otherwise.
    Object,
}

pub struct Job {
    pub action: Action,
    file_type: String,
    pub targets: Vec<EntryId>,
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    /// Old callers give themselves away by their IDs, and get what their LLVM can read.
    pub dialect: Dialect,
    pub alignment: NonZeroU32,
    pub compression: Option<compressed::Options>,
    pub allow_missing: bool,
    pub check_archive: bool,
    pub verbose: bool,
    pub check_hash: bool,
    /// Of the one file that is unbundled.
    pub budget: Budget,
    hip_openmp_compatible: bool,
}

impl Job {
    pub fn new(mut arguments: Arguments) -> Result<Job> {
        let inputs = one_form("input", &mut arguments.input, &mut arguments.inputs)?;
        let outputs = one_form("output", &mut arguments.output, &mut arguments.outputs)?;
        let action = action(&arguments, inputs.len(), outputs.len())?;
        let targets = arguments.targets.iter().map(|text| target(text));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        check_targets(&targets, action)?;
        let is_legacy = targets.iter().any(|id| id.dialect() == Dialect::Legacy);
        let alignment = match action {
            Action::Bundle => NonZeroU32::new(arguments.bundle_align.unwrap_or(1))
                .context("for the --bundle-align option: must be at least 1")?,
            _ => NonZeroU32::MIN,
        };
        let Options { limits, checks, .. } = environment::options()?;
        Ok(Job {
            action,
            targets,
            inputs,
            outputs,
            dialect: if is_legacy {
                Dialect::Legacy
            } else {
                Dialect::Current
            },
            alignment,
            compression: compression(&arguments, is_legacy, action),
            allow_missing: arguments.allow_missing_bundles,
            check_archive: arguments.check_input_archive,
            verbose: arguments
                .verbose
                .unwrap_or_else(|| is_on("OFFLOAD_BUNDLER_VERBOSE")),
            check_hash: checks >= Checks::Hashes,
            budget: Budget::new(limits),
            hip_openmp_compatible: arguments.hip_openmp_compatible,
            file_type: arguments.file_type.unwrap_or_default(),
        })
    }

    /// Not settled earlier, because LLVM reports an unreadable input before an unknown type.
    pub fn layout(&self) -> Result<Layout> {
        Ok(match self.file_type.as_str() {
            "i" | "ii" | "cui" | "hipi" => Layout::Text(Leader::Slashes),
            "d" | "s" => Layout::Text(Leader::Hash),
            "ll" => Layout::Text(Leader::Semicolon),
            "bc" | "gch" | "ast" => Layout::Binary,
            "o" | "a" => Layout::Object,
            other => bail!("'{other}': invalid file type specified"),
        })
    }

    /// Starts to decode a compressed bundle.
    pub fn stream<'a>(&self, bytes: &'a Bytes) -> Result<Stream<'a>> {
        let limits = self.budget.container_limits();
        Ok(Stream::open(bytes, &limits, self.check_hash)?)
    }

    pub fn serves(&self, stored: &EntryId, request: &EntryId) -> bool {
        if self.hip_openmp_compatible {
            return stored.serves_hip_or_openmp(request);
        }
        stored.serves(request)
    }
}

fn one_form(
    name: &str,
    repeated: &mut Vec<PathBuf>,
    listed: &mut Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    if listed.is_empty() {
        return Ok(std::mem::take(repeated));
    }
    ensure!(
        repeated.is_empty(),
        "-{name}s and -{name} cannot be used together, use only -{name} instead"
    );
    print_line(format_args!(
        "warning: -{name}s is deprecated, use -{name} instead"
    ));
    Ok(std::mem::take(listed))
}

fn action(arguments: &Arguments, inputs: usize, outputs: usize) -> Result<Action> {
    let targets = arguments.targets.len();
    let is_archive = arguments.file_type.as_deref() == Some("a");
    if arguments.list {
        ensure!(
            !arguments.unbundle,
            "-unbundle and -list cannot be used together"
        );
        ensure!(inputs == 1, "only one input file supported for -list");
        ensure!(outputs == 0, "-outputs option is invalid for -list");
        ensure!(targets == 0, "-targets option is invalid for -list");
        return Ok(Action::List);
    }
    if arguments.check_input_archive {
        ensure!(
            arguments.unbundle,
            "-check-input-archive cannot be used while bundling"
        );
        ensure!(
            is_archive,
            "-check-input-archive can only be used for unbundling archives (-type=a)"
        );
    }
    ensure!(outputs > 0, "no output file specified!");
    ensure!(
        targets > 0,
        "for the --targets option: must be specified at least once!"
    );
    if arguments.unbundle {
        ensure!(
            inputs == 1,
            "only one input file supported in unbundling mode"
        );
        ensure!(
            outputs == targets,
            "number of output files and targets should match in unbundling mode"
        );
        return Ok(if is_archive {
            Action::UnbundleArchive
        } else {
            Action::Unbundle
        });
    }
    ensure!(
        !is_archive,
        "Archive files are only supported for unbundling"
    );
    ensure!(
        outputs == 1,
        "only one output file supported in bundling mode"
    );
    ensure!(
        inputs == targets,
        "number of input files and targets should match in bundling mode"
    );
    Ok(Action::Bundle)
}

fn target(text: &str) -> Result<EntryId> {
    let Ok(id) = text.parse::<EntryId>() else {
        bail!(
            "Targets need to follow the format '<offload kind>-<target triple>', where \
             '<target triple>' follows the format \
             '<kind>-<arch>-<vendor>-<os>-<env>[-<target id>[:target features]]'. Got '{text}'"
        );
    };
    let mut faults = String::new();
    if !(id.is_host() || id.is_hip() || id.kind() == "openmp") {
        faults += &format!(", unknown offloading kind '{}'", id.kind());
    }
    if !id.has_known_architecture() {
        faults += &format!(", unknown target triple '{}'", id.triple().join("-"));
    }
    if id.spelled(Dialect::Current).parse::<EntryId>().is_err() {
        faults += ", too long to be stored";
    }
    ensure!(faults.is_empty(), "invalid target '{text}'{faults}");
    Ok(id)
}

fn check_targets(targets: &[EntryId], action: Action) -> Result<()> {
    if let Some((first, other)) = find_conflict(targets) {
        bail!("Cannot bundle inputs with conflicting targets: '{first}' and '{other}'");
    }
    let hosts = targets
        .iter()
        .filter(|id| id.is_host())
        .map(EntryId::identity);
    let hosts = hosts.collect::<HashSet<_>>().len();
    let may_lack_host = action != Action::Bundle || targets.iter().all(EntryId::is_hip);
    ensure!(
        hosts == 1 || hosts == 0 && may_lack_host,
        "expecting exactly one host target but got {hosts}"
    );
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    let is_ignored = env::var_os("OFFLOAD_BUNDLER_IGNORE_ENV_VAR").is_some_and(|it| it == "1");
    let value = env::var_os(name).filter(|_| !is_ignored)?;
    Some(value.to_string_lossy().into_owned())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value == "1")
}

fn compression(
    arguments: &Arguments,
    is_legacy: bool,
    action: Action,
) -> Option<compressed::Options> {
    // TensileLite reads the stderr of `-list` as entry IDs.
    let warn = |name: &str, value: &str, outcome: &str| {
        if action != Action::List {
            print_line(format_args!(
                "Warning: Invalid value for {name}: {value}. {outcome}"
            ));
        }
    };
    let mut options = compressed::Options::default();
    let name = "OFFLOAD_BUNDLER_COMPRESSION_LEVEL";
    if let Some(value) = variable(name) {
        match value.parse() {
            Ok(level) => options.level = level,
            Err(_) => warn(name, &value, "Ignoring it."),
        }
    }
    options.level = arguments.compression_level.unwrap_or(options.level);

    // LLVM 19 cannot read version 3, so a legacy caller gets it only if the sizes demand it.
    options.version = if is_legacy { None } else { Some(3) };
    let name = "COMPRESSED_BUNDLE_FORMAT_VERSION";
    match variable(name).as_deref() {
        Some("2") => options.version = Some(2),
        Some("3") => options.version = Some(3),
        Some(value) => {
            let default = options.version.unwrap_or(2);
            let outcome = format!("Valid values are 2 or 3. Using default version {default}.");
            warn(name, value, &outcome);
        }
        None => {}
    }
    arguments
        .compress
        .unwrap_or_else(|| is_on("OFFLOAD_BUNDLER_COMPRESS"))
        .then_some(options)
}
