//! Bundling.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use obundle_core::io::output::{Batch, Mode, Output};
use obundle_core::job::bundle::Input;
use obundle_core::job::bundle::duplicates::{self, Policy};
use obundle_core::{Bytes, Rope};
use offload_bundle::host::Object;
use offload_bundle::{Dialect, EntryId, Format, Plan, binary, text};

use super::job::{Job, Layout};
use super::verbose;
use crate::process::message::quoted;

pub fn run(job: &Job) -> Result<Batch> {
    let open = |(id, path): (&EntryId, &PathBuf)| {
        let bytes = Bytes::open(path).with_context(|| quoted(path))?;
        Ok(Input {
            id: id.clone(),
            path: path.clone(),
            bytes,
        })
    };
    let inputs = job
        .targets
        .iter()
        .zip(&job.inputs)
        .map(open)
        .collect::<Result<_>>()?;
    let layout = job.layout()?;
    let inputs = duplicates::resolve(inputs, Policy::First, &crate::process::message::warning)?;
    let to_rope = |plan: &Plan<'_>| Rope::from_plan(plan, inputs.iter().map(|input| &input.bytes));

    let host = inputs
        .iter()
        .find(|input| input.id.is_host() && layout == Layout::Object);
    match host.map(|host| (host, Format::detect(&host.bytes))) {
        Some((host, Some(Format::Object))) => {
            let plan =
                as_sections(host, &inputs, job.dialect).with_context(|| quoted(&host.path))?;
            return write_plain(job, &to_rope(&plan), Mode::like(&host.path));
        }
        Some((host, Some(Format::ForeignObject))) => {
            bail!(
                "{}: only ELF and COFF host objects can hold a bundle",
                quoted(&host.path)
            );
        }
        _ => {}
    }

    let entries: Vec<_> = inputs
        .iter()
        .map(|input| (input.id.spelled(job.dialect), &*input.bytes))
        .collect();
    let plan = match layout {
        Layout::Text(leader) => text::write(&entries, leader)?,
        Layout::Binary | Layout::Object => binary::write(&entries, job.alignment)?,
    };
    let Some(options) = job.compression else {
        return write_plain(job, &to_rope(&plan), Mode::Usual);
    };
    let started = Instant::now();
    let mut output = Output::create(&job.outputs[0], Mode::Usual)?;
    let header = output.write_compressed(&to_rope(&plan), options)?;
    if job.verbose {
        verbose::compressed(&header, options.level, started.elapsed());
    }
    Ok(output.into())
}

fn write_plain(job: &Job, contents: &Rope, mode: Mode) -> Result<Batch> {
    let mut output = Output::create(&job.outputs[0], mode)?;
    output.write_rope(contents)?;
    Ok(output.into())
}

fn as_sections<'a>(host: &'a Input, inputs: &'a [Input], dialect: Dialect) -> Result<Plan<'a>> {
    let mut sections: Vec<(String, &[u8])> = Vec::new();
    for Input { id, bytes, .. } in inputs {
        let payload: &[u8] = if id.is_host() { &[0] } else { bytes };
        let spelled = id.spelled(dialect);
        if dialect == Dialect::Current {
            sections.push((spelled, payload));
            continue;
        }
        // clang 15 and 19 pass the same arguments, yet LLVM 15 finds only IDs as given, and LLVM 19
        // finds the host only with a final dash. Both read an object that has both.
        sections.push((id.to_string(), payload));
        if id.is_host() && spelled != id.as_str() {
            sections.push((spelled, payload));
        }
    }
    Ok(Object::parse(&host.bytes)?.with_entries(&sections)?)
}
