use std::collections::HashSet;
use std::io::Write;

use anyhow::Result;
use gpu_code_object::{CodeObject, Kernel};
use obundle_core::kernel::listing::{self, Listing};
use obundle_core::kernel::names::{Name, Names, parse_pattern};
use obundle_core::{Cause, Checks, Container, ImageInfo, Kind, Location, Reader};
use regex::bytes::Regex;

use crate::cli::reading::{self, Reading};
use crate::cli::report::{HEADING, Out};
use crate::cli::status::Status;
use crate::process::message;
use crate::process::printable::Printable;
use crate::toolchain::disassembly::Installed;

/// Print kernels' instructions, or their PTX
#[derive(clap::Args)]
#[command(after_help = "\
Machine code needs llvm-objdump for AMD and nvdisasm for NVIDIA, on PATH or in an install of ROCm or CUDA.

Examples:
  obundle disasm -t gfx90a --name 'csrmv.*double' librocsparse.so
  obundle disasm --kind ptx --name '^saxpy' app")]
pub struct Args {
    /// Only kernels whose mangled or demangled name matches [default: all]
    #[arg(long, value_name = "REGEX", value_parser = parse_pattern)]
    name: Option<Regex>,
    #[command(flatten)]
    inputs: reading::Inputs,
    #[command(flatten)]
    gpu: reading::GpuFilter,
}

/// The matching kernels of one image.
struct Found {
    location: Location,
    target: String,
    names: Vec<Name>,
    listings: Result<Vec<Listing>, Cause>,
}

pub fn run(args: &Args) -> Result<Status> {
    let (names, tools) = (Names::default(), Installed::new());
    let is_named = |kernel: &Kernel<'_>| {
        (args.name.as_ref()).is_none_or(|regex| names.intern(kernel.name).matches(regex))
    };
    let inspect = |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(Found)| {
        let is_wanted = |image: &ImageInfo| image.is_selected && image.kind.is_code_object();
        reader.read(container, is_wanted, |image, payload| {
            let object = CodeObject::parse(payload)?;
            let mut kernels = container.kernels(&object)?;
            kernels.retain(is_named);
            if !kernels.is_empty() {
                let suffix = if image.kind == Kind::Ptx { " ptx" } else { "" };
                emit(Found {
                    location: container.location_of(image),
                    target: format!("{}{suffix}", image.target_name()),
                    names: kernels.iter().map(|it| names.intern(it.name)).collect(),
                    listings: listing::list(&tools, &object, payload, &kernels),
                });
            }
            Ok(())
        });
    };

    let mut out = Out::new().stopping_early();
    let (mut has_printed, mut failures) = (false, HashSet::new());
    let options = args.gpu.to_core(&args.inputs.options, Checks::Streams)?;
    let outcome = Reading::new(&args.inputs.paths, &options).items(inspect, |found| {
        // A missing tool is said once, not for each image.
        if let Err(cause) = &found.listings
            && failures.insert(cause.to_string())
        {
            message::error(format_args!("{}: {cause}", found.location));
        }
        for (name, listing) in found.names.iter().zip(found.listings.iter().flatten()) {
            if std::mem::replace(&mut has_printed, true) {
                writeln!(out)?;
            }
            let heading = Printable(format!("// {} for {}", name.shown(), found.target));
            writeln!(out, "{}", out.screen.paint(HEADING, heading))?;
            write!(
                out,
                "// in {}\n{}",
                Printable(&found.location),
                listing.shown
            )?;
        }
        Ok(())
    })?;
    out.finish(&outcome)?;
    if !failures.is_empty() {
        return Ok(Status::Trouble);
    }
    if !has_printed && outcome.status() == Status::Done {
        match &args.name {
            Some(regex) => message::error(format_args!(
                "no kernel in machine code or PTX matches '{regex}'"
            )),
            None => message::error("there is no kernel in machine code or PTX"),
        }
    }
    Ok(outcome.status().with_finding(!has_printed))
}
