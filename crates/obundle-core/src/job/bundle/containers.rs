//! The three containers, from the same inputs.

use std::num::NonZeroU32;
use std::path::PathBuf;

use gpu_code_object::CodeObject;
use gpu_code_object::runtime::{Entry, Packing, Table};
use offload_bundle::fatbin::{self, Encoding};
use offload_bundle::offload_binary::{self, NewImage};
use offload_bundle::{Dialect, Method, Plan, binary, find_conflict};

use super::duplicates::{self, Policy};
use super::input::{Input, Warn};
use crate::error::{Cause, Locate, Location, Result};
use crate::format::container::fatbin::new_image;
use crate::format::image_info::Kind;
use crate::io::source::{Bytes, Rope};
use crate::job::verify::{Request, traps};

const HOST: &str = "host-x86_64-unknown-linux-gnu";
const ALIGNMENT: NonZeroU32 = NonZeroU32::new(4096).unwrap();

fn to_rope(plan: &Plan<'_>, inputs: &[Input]) -> Rope {
    Rope::from_plan(plan, inputs.iter().map(|input| &input.bytes))
}

/// A cubin and the PTX for the same target are no duplicates.
fn distinct_by_kind(inputs: Vec<Input>, policy: Policy, warn: &Warn<'_>) -> Result<Vec<Input>> {
    if let Some(host) = inputs.iter().find(|input| input.id.is_host()) {
        return Err(host.error(Cause::unsupported(
            "only a bundle has an entry for the host",
        )));
    }
    let key = |input: &Input| (input.id.identity(), Kind::of(&input.bytes));
    duplicates::resolve_by(inputs, policy, key, warn)
}

pub fn bundle(
    inputs: Vec<Input>,
    policy: Policy,
    is_compressed: bool,
    output: &Location,
    warn: &Warn<'_>,
) -> Result<Rope> {
    let is_for_cuda = |input: &Input| matches!(Kind::of(&input.bytes), Kind::Cubin | Kind::Ptx);
    if inputs.iter().any(is_for_cuda) {
        warn("CUDA loads no clang bundle; --format fatbin writes what it does load".into());
    }
    let mut inputs = duplicates::resolve(inputs, policy, warn)?;
    let refuse = |problem| Err(Cause::Unsupported(problem).at(output));
    if let Some((first, other)) = find_conflict(inputs.iter().map(|input| &input.id)) {
        let (first, other) = (first.target_id(), other.target_id());
        return refuse(format!(
            "conflicting targets '{first}' and '{other}': name a feature for every entry of a processor, or for none"
        ));
    }
    match inputs.iter().filter(|input| input.id.is_host()).count() {
        0 => {
            let (id, path, bytes) = (HOST.parse().at(output)?, PathBuf::new(), Bytes::default());
            inputs.insert(0, Input { id, path, bytes });
        }
        1 => {}
        hosts => {
            return refuse(format!(
                "a bundle has one host entry, but {hosts} were given"
            ));
        }
    }
    let entries = inputs
        .iter()
        .map(|it| (it.id.spelled(Dialect::Current), &*it.bytes));
    let plan = binary::write(&entries.collect::<Vec<_>>(), ALIGNMENT).at(output)?;
    warn_of_traps(&inputs, is_compressed, warn);
    Ok(to_rope(&plan, &inputs))
}

fn warn_of_traps(inputs: &[Input], is_compressed: bool, warn: &Warn<'_>) {
    let describe = |(index, input): (usize, &Input)| {
        let mut entry = Entry::default();
        entry.index = index;
        entry.id = Some(input.id.spelled(Dialect::Current).to_string());
        entry.label = input.id.target_id().parse().ok();
        if let Ok(object) = CodeObject::parse(&input.bytes) {
            entry.describe(&object);
        }
        entry
    };
    let compressed = Packing::CompressedBundle {
        header: 2,
        is_zstd: true,
    };
    let table = Table {
        packing: if is_compressed {
            compressed
        } else {
            Packing::PlainBundle
        },
        entries: inputs.iter().enumerate().map(describe).collect(),
    };
    for trap in traps(&table, &Request::default()) {
        warn(trap.message);
    }
}

pub fn fatbin(
    inputs: Vec<Input>,
    policy: Policy,
    level: Option<i32>,
    warn: &Warn<'_>,
) -> Result<Rope> {
    let mut encoding = Encoding::new(level.map(|_| Method::Zstd));
    encoding.level = level.unwrap_or(encoding.level);
    let mut builder = fatbin::Builder::new();
    for input in distinct_by_kind(inputs, policy, warn)? {
        let name = input.id.processor();
        let name = name.strip_prefix("sm_").or(name.strip_prefix("compute_"));
        let name = name.unwrap_or_default();
        let digits = name.trim_end_matches(['a', 'f']);
        let mut add = || -> Result<(), Cause> {
            let foreign = |_| Cause::unsupported("a fatbin holds only code for NVIDIA's GPUs");
            let (sm, suffix) = (
                digits.parse().map_err(foreign)?,
                name[digits.len()..].chars().next(),
            );
            Ok(builder.push(&new_image(&input.bytes, sm, suffix)?, encoding)?)
        };
        add().map_err(|cause| input.error(cause))?;
        input.bytes.check_unchanged()?;
    }
    Ok(to_rope(&builder.finish(), &[]))
}

pub fn offload_binary(inputs: Vec<Input>, policy: Policy, warn: &Warn<'_>) -> Result<Rope> {
    let inputs = distinct_by_kind(inputs, policy, warn)?;
    let mut builder = offload_binary::Builder::new();
    for Input { id, bytes, .. } in &inputs {
        let mut image = NewImage::new(bytes);
        image.image_kind = match Kind::of(bytes) {
            Kind::Amdgpu => 1,
            Kind::Bitcode => 2,
            Kind::Cubin => 3,
            Kind::Ptx => 5,
            _ => 0,
        };
        image.offload_kind = match id.kind() {
            "openmp" => 1,
            _ if id.triple()[0].starts_with("nvptx") => 2,
            _ => 4,
        };
        let triple = id.triple().join("-");
        image
            .strings
            .push(("triple".into(), triple.trim_end_matches('-').into()));
        image.strings.push(("arch".into(), id.target_id().into()));
        builder.push(&image);
    }
    Ok(to_rope(&builder.finish(), &inputs))
}
