use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use obundle_core::Error;
use obundle_core::io::os::path_from_bytes;
use obundle_core::job::bundle::duplicates::Policy;
use obundle_core::job::bundle::{self, Input};

use crate::cli::report::refuse_terminal;
use crate::cli::status::Status;
use crate::process::message::warning;

/// Join code objects into a fat binary that HIP or CUDA can load
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle bundle -o app.hipfb gfx906.co gfx908.co
  obundle bundle -o app.hipfb --compress gfx90a:xnack-=a.co gfx1100=b.co
  obundle bundle -o app.fatbin --format fatbin sm_80.cubin sm_90.cubin sm_90.ptx")]
pub struct Args {
    /// A code object. TARGET is gfx906, gfx908:xnack-, sm_75 or an entry ID, and is read from the file if left out
    #[arg(value_name = "[TARGET=]FILE", required = true)]
    inputs: Vec<OsString>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The container to write
    #[arg(long, value_enum, default_value_t = Format::Bundle)]
    format: Format,
    /// Compress with zstd [default level: 3]
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "3")]
    compress: Option<i32>,
    /// The compressed header's version [default: 2 if the sizes fit, since ROCm 6 reads no other]
    #[arg(long, value_name = "2|3", requires = "compress", value_parser = clap::value_parser!(u16).range(2..=3))]
    compress_version: Option<u16>,
    /// What to do about a target that is given twice: keep one, with a warning if they differ, or fail
    #[arg(long, value_name = "POLICY", default_value = "first", value_parser = policy_parser())]
    duplicates: Policy,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// clang's, which HIP loads
    Bundle,
    /// NVIDIA's, which CUDA loads
    Fatbin,
    /// LLVM's, which its new offload driver links
    OffloadBinary,
}

pub fn run(args: &Args) -> Result<Status> {
    refuse_terminal(&args.output)?;
    ensure!(
        args.format == Format::Bundle || args.compress_version.is_none(),
        "--compress-version is for bundles only"
    );
    ensure!(
        args.format != Format::OffloadBinary || args.compress.is_none(),
        "an offload binary that every LLVM reads cannot be compressed"
    );
    let (level, version) = (args.compress, args.compress_version);
    let format = match args.format {
        Format::Bundle => bundle::Format::Bundle { level, version },
        Format::Fatbin => bundle::Format::Fatbin { level },
        Format::OffloadBinary => bundle::Format::OffloadBinary,
    };
    let inputs = args.inputs.iter().map(|argument| open(argument));
    let named = |error: Error| anyhow!("'{}': {}", error.location(), error.message());
    let inputs = inputs.collect::<Result<_, _>>().map_err(named)?;
    bundle::bundle(inputs, &args.output, format, args.duplicates, &warning)?;
    Ok(Status::Done)
}

fn policy_parser() -> impl TypedValueParser<Value = Policy> {
    PossibleValuesParser::new(["first", "last", "error"]).map(|name| match &*name {
        "first" => Policy::First,
        "last" => Policy::Last,
        _ => Policy::Error,
    })
}

/// Opens `[TARGET=]FILE`.
fn open(argument: &OsStr) -> obundle_core::Result<Input> {
    let (word, path) = (argument.as_encoded_bytes(), Path::new(argument));
    let Some(at) = memchr::memchr(b'=', word).filter(|_| !path.exists()) else {
        return Input::open(path, None, &warning);
    };
    let label = String::from_utf8_lossy(&word[..at]).trim().to_lowercase();
    Input::open(&path_from_bytes(&word[at + 1..]), Some(&label), &warning)
}
