use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gpu_code_object::{CodeObject, Lookup, Target};
use obundle_core::internal::hip_id;
use obundle_core::internal::os::path_from_bytes;
use obundle_core::internal::output::{Batch, Mode, Output};
use obundle_core::{Bytes, Kind, Rope};
use offload_bundle::{Dialect, EntryId, Format, binary, compressed, find_conflict};

use crate::duplicates::{self, Input, Policy};
use crate::message::{self, quoted};
use crate::report::refuse_terminal;
use crate::status::Status;

const HOST: &str = "host-x86_64-unknown-linux-gnu";
const ALIGNMENT: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// Join code objects into a fat binary that HIP can load
#[derive(clap::Args)]
#[command(after_help = "Examples:
  obundle bundle -o app.hipfb gfx906.co gfx908.co
  obundle bundle -o app.hipfb --compress gfx90a:xnack-=a.co gfx1100=b.co")]
pub struct Args {
    /// A code object. TARGET is gfx906, gfx908:xnack-, sm_75 or an entry ID, and is read from the file if left out
    #[arg(value_name = "[TARGET=]FILE", required = true)]
    inputs: Vec<OsString>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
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

pub fn run(args: &Args) -> Result<Status> {
    refuse_terminal(&args.output)?;
    Batch::from(write(args)?).commit()?;
    Ok(Status::Done)
}

fn write(args: &Args) -> Result<Output> {
    let inputs = args
        .inputs
        .iter()
        .map(|argument| input(argument))
        .collect::<Result<_>>()?;
    let mut inputs = duplicates::resolve(inputs, args.duplicates)?;
    if let Some((first, other)) = find_conflict(inputs.iter().map(|input| &input.id)) {
        let (first, other) = (first.target_id(), other.target_id());
        bail!(
            "conflicting targets '{first}' and '{other}': name a feature for every entry of a processor, or for none"
        );
    }
    match inputs.iter().filter(|input| input.id.is_host()).count() {
        0 => inputs.insert(
            0,
            Input {
                id: HOST.parse()?,
                path: PathBuf::new(),
                bytes: Vec::new().into(),
            },
        ),
        hosts => ensure!(
            hosts == 1,
            "a bundle has one host entry, but {hosts} were given"
        ),
    }
    let entries: Vec<_> = inputs
        .iter()
        .map(|input| (input.id.spelled(Dialect::Current), &*input.bytes))
        .collect();
    let plan = binary::try_write(&entries, ALIGNMENT)?;
    let contents = Rope::from_plan(&plan, inputs.iter().map(|input| &input.bytes));
    let mut output = Output::create(&args.output, Mode::Usual)?;

    if let Some(level) = args.compress {
        let mut options = compressed::Options::default();
        (options.level, options.version) = (level, args.compress_version);
        output.write_compressed(&contents, options)?;
        return Ok(output);
    }
    let (table, limit) = (
        binary::table_size(entries.iter().map(|(id, _)| id.as_str())),
        Lookup::MAX_PLAIN_TABLE,
    );
    if table > limit {
        message::warning(format_args!(
            "HIP reads only the first {limit} bytes of a plain bundle's table, and this one has {table}; use --compress"
        ));
    }
    output.write_rope(&contents)?;
    Ok(output)
}

fn input(argument: &OsStr) -> Result<Input> {
    let word = argument.as_encoded_bytes();
    let (label, path) = match memchr::memchr(b'=', word).filter(|_| !Path::new(argument).exists()) {
        Some(at) => (
            Some(String::from_utf8_lossy(&word[..at]).trim().to_lowercase()),
            path_from_bytes(&word[at + 1..]),
        ),
        None => (None, argument.into()),
    };
    let bytes = Bytes::open(&path).with_context(|| quoted(&path))?;
    let id = entry_id(label.as_deref(), &bytes, &path).with_context(|| quoted(&path))?;
    bytes.release();
    Ok(Input { id, path, bytes })
}

fn entry_id(label: Option<&str>, bytes: &[u8], path: &Path) -> Result<EntryId> {
    let object = Kind::of(bytes)
        .is_code_object()
        .then(|| CodeObject::parse(bytes))
        .transpose()?;
    let format = Format::detect(bytes);
    let version = object.as_ref().and_then(CodeObject::version);
    let id = match (label, &object) {
        (Some(label), _) => match (label.parse::<Target>(), label.parse::<EntryId>()) {
            (_, Ok(id)) if id.has_known_architecture() => id,
            (Ok(target), _) => hip_id::for_code(&target, version)?,
            _ => bail!(
                "'{label}' is not a target such as gfx906, gfx908:xnack- or sm_75, nor an entry ID"
            ),
        },
        (None, Some(object)) => hip_id::for_code(object.target(), version)?,
        (None, None)
            if matches!(
                format,
                Some(Format::Binary | Format::Compressed | Format::Fatbin)
            ) =>
        {
            bail!("this is a bundle already; `obundle unbundle` gives its code objects")
        }
        (None, None) if format == Some(Format::Object) => {
            bail!("this is a host file; `obundle unbundle` gives the code objects in it")
        }
        (None, None) => bail!("this is no code object, so its target has to be given: TARGET=FILE"),
    };
    if let (Some(object), Ok(label)) = (&object, id.target_id().parse::<Target>())
        && object.contradicts(&label)
    {
        let (name, own) = (quoted(path), object.target());
        message::warning(format_args!(
            "{name} is labelled {label}, but its code is for {own}; it will not load"
        ));
    }
    // Other contents may be meant for a loader that obundle does not know.
    let mistake = match format {
        _ if object.is_some() || !id.is_hip() => None,
        Some(Format::Object) => Some("a host file"),
        Some(Format::Binary | Format::Compressed) => Some("a bundle already"),
        _ => bytes.is_empty().then_some("empty"),
    };
    if let Some(what) = mistake {
        message::warning(format_args!("{} is {what}; it will not load", quoted(path)));
    }
    Ok(id)
}
