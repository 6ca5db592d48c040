mod containers;
mod input;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use obundle_core::io::output::{Batch, Mode, Output};
use offload_bundle::compressed;

use crate::cli::report::refuse_terminal;
use crate::cli::status::Status;
use crate::dropin::duplicates::Policy;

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
    /// What to do about a target that is given twice
    #[arg(long, value_enum, value_name = "POLICY", default_value_t = Policy::First)]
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
    Batch::from(write(args)?).commit()?;
    Ok(Status::Done)
}

fn write(args: &Args) -> Result<Output> {
    let inputs = args.inputs.iter().map(|argument| input::read(argument));
    let inputs = inputs.collect::<Result<_>>()?;
    let contents = match args.format {
        Format::Bundle => containers::bundle(inputs, args.duplicates, args.compress.is_some())?,
        Format::Fatbin => containers::fatbin(inputs, args.duplicates, args.compress)?,
        Format::OffloadBinary => containers::offload_binary(inputs, args.duplicates)?,
    };
    let mut output = Output::create(&args.output, Mode::Usual)?;
    match args.compress.filter(|_| args.format == Format::Bundle) {
        Some(level) => {
            let mut options = compressed::Options::default();
            (options.level, options.version) = (level, args.compress_version);
            output.write_compressed(&contents, options)?;
        }
        None => output.write_rope(&contents)?,
    }
    Ok(output)
}
