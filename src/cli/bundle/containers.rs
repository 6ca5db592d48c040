//! The three containers, from the same inputs.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use gpu_code_object::CodeObject;
use gpu_code_object::runtime::{Entry, Packing, Table};
use obundle_core::format::new_image;
use obundle_core::job::verify::{Request, traps};
use obundle_core::{Bytes, Kind, Rope};
use offload_bundle::fatbin::{self, Encoding};
use offload_bundle::offload_binary::{self, NewImage};
use offload_bundle::{Dialect, Method, Plan, binary, find_conflict};

use crate::dropin::duplicates::{self, Input, Policy};
use crate::process::message::{self, quoted};

const HOST: &str = "host-x86_64-unknown-linux-gnu";
const ALIGNMENT: NonZeroU32 = NonZeroU32::new(4096).unwrap();

fn to_rope(plan: &Plan<'_>, inputs: &[Input]) -> Rope {
    Rope::from_plan(plan, inputs.iter().map(|input| &input.bytes))
}

/// A cubin and the PTX for the same target are no duplicates.
fn distinct_by_kind(inputs: Vec<Input>, policy: Policy) -> Result<Vec<Input>> {
    if let Some(host) = inputs.iter().find(|input| input.id.is_host()) {
        bail!(
            "{}: only a bundle has an entry for the host",
            quoted(&host.path)
        );
    }
    duplicates::resolve_by(inputs, policy, |input| {
        (input.id.identity(), Kind::of(&input.bytes))
    })
}

pub fn bundle(inputs: Vec<Input>, policy: Policy, is_compressed: bool) -> Result<Rope> {
    if inputs
        .iter()
        .any(|input| matches!(Kind::of(&input.bytes), Kind::Cubin | Kind::Ptx))
    {
        message::warning("CUDA loads no clang bundle; --format fatbin writes what it does load");
    }
    let mut inputs = duplicates::resolve(inputs, policy)?;
    if let Some((first, other)) = find_conflict(inputs.iter().map(|input| &input.id)) {
        let (first, other) = (first.target_id(), other.target_id());
        bail!(
            "conflicting targets '{first}' and '{other}': name a feature for every entry of a processor, or for none"
        );
    }
    let hosts = inputs.iter().filter(|input| input.id.is_host()).count();
    ensure!(
        hosts <= 1,
        "a bundle has one host entry, but {hosts} were given"
    );
    if hosts == 0 {
        let (id, path, bytes) = (HOST.parse()?, PathBuf::new(), Bytes::default());
        inputs.insert(0, Input { id, path, bytes });
    }
    let entries: Vec<_> = inputs
        .iter()
        .map(|input| (input.id.spelled(Dialect::Current), &*input.bytes))
        .collect();
    warn_of_traps(&inputs, is_compressed);
    Ok(to_rope(&binary::write(&entries, ALIGNMENT)?, &inputs))
}

fn warn_of_traps(inputs: &[Input], is_compressed: bool) {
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
        message::warning(trap.message);
    }
}

pub fn fatbin(inputs: Vec<Input>, policy: Policy, level: Option<i32>) -> Result<Rope> {
    let mut encoding = Encoding::new(level.map(|_| Method::Zstd));
    encoding.level = level.unwrap_or(encoding.level);
    let mut builder = fatbin::Builder::new();
    for input in distinct_by_kind(inputs, policy)? {
        let mut add = || {
            let name = input.id.processor();
            let name = name
                .strip_prefix("sm_")
                .or(name.strip_prefix("compute_"))
                .unwrap_or_default();
            let digits = name.trim_end_matches(['a', 'f']);
            let sm = digits
                .parse()
                .ok()
                .context("a fatbin holds only code for NVIDIA's GPUs")?;
            builder.push(
                &new_image(&input.bytes, sm, name[digits.len()..].chars().next())?,
                encoding,
            )?;
            anyhow::Ok(())
        };
        add().with_context(|| quoted(&input.path))?;
        input.bytes.check_unchanged()?;
    }
    Ok(to_rope(&builder.finish(), &[]))
}

pub fn offload_binary(inputs: Vec<Input>, policy: Policy) -> Result<Rope> {
    let inputs = distinct_by_kind(inputs, policy)?;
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
