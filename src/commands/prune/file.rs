//! Puts the rebuilt containers back into their file.

use anyhow::{Result, ensure};
use offload_bundle::archive::{self, NewMember};
use offload_bundle::host::Object;
use offload_bundle::{Format, Plan};

use super::container::Edit;
use crate::sys::mapping;
use crate::walk::Packaging;
use crate::{input, message};

pub fn rewrite<'a>(data: &'a [u8], edits: &'a [Edit]) -> Result<Plan<'a>> {
    let mut changes: Vec<&Edit> = edits.iter().filter(|edit| edit.drops_any()).collect();
    changes.sort_by_key(|edit| edit.original.as_ptr());
    match Format::detect(data) {
        Some(Format::Archive) => rewrite_archive(data, &changes),
        _ => rewrite_file(data, &changes),
    }
}

/// Where `edit`'s container starts in `data`, which it is a part of.
fn offset_in(data: &[u8], edit: &Edit) -> usize {
    input::offset_in(data, &edit.original).expect("only containers of the file itself are changed")
}

fn rewrite_file<'a>(data: &'a [u8], changes: &[&'a Edit]) -> Result<Plan<'a>> {
    if let Some(sections) = changes
        .iter()
        .find(|edit| edit.packaging == Packaging::Sections)
    {
        ensure!(
            changes.len() == 1,
            "an object that has both bundle sections and a linked-in bundle cannot be pruned"
        );
        return Ok(Object::parse(data)?.retain_entries(|entry| sections.keep[entry])?);
    }
    splice(data, changes, Format::detect(data) == Some(Format::Object))
}

/// With `in_place`, each container keeps its address, which code holds, and the rest of its space
/// is zeroed. Otherwise the file closes up.
fn splice<'a>(data: &'a [u8], changes: &[&'a Edit], in_place: bool) -> Result<Plan<'a>> {
    let (mut plan, mut at) = (Plan::new(), 0);
    for edit in changes {
        let start = offset_in(data, edit);
        ensure!(start >= at, "two of its containers overlap");
        plan.push(&data[at..start]);
        plan.append(edit.replacement()?);
        at = start + edit.original.len();
        if in_place {
            plan.pad_to(at as u64);
        } else if at < data.len() {
            // What follows keeps its alignment, at which its reader may rely on finding it.
            let alignment = if edit.packaging == Packaging::Fatbin {
                8
            } else {
                4096
            };
            plan.pad_to(plan.len() + (at as u64 - plan.len()) % alignment);
        }
    }
    plan.push(&data[at..]);
    Ok(plan)
}

fn rewrite_archive<'a>(data: &'a [u8], changes: &[&'a Edit]) -> Result<Plan<'a>> {
    let mut members = Vec::new();
    let mut rest = changes;
    for member in archive::members(data)? {
        let member = member?;
        let range = member.range.unwrap_or_default();
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|edit| offset_in(data, edit) < range.end));
        let contents = &data[range];
        members.push((member.name, rewrite_file(contents, own)?, contents));
        mapping::done_with(contents);
    }
    // If no member got shorter, the archive's headers and its index stay exactly as they are.
    if members
        .iter()
        .all(|(_, plan, contents)| plan.len() == contents.len() as u64)
    {
        return splice(data, changes, true);
    }
    if members
        .iter()
        .any(|(.., contents)| contents.starts_with(b"BC\xc0\xde"))
    {
        message::warning(
            "the new archive's index leaves out its bitcode members; lld copes, for other linkers run llvm-ranlib",
        );
    }
    let rewritten = |(name, plan, contents): (&[u8], _, _)| {
        let member = NewMember::rewritten(name, plan, contents);
        mapping::done_with(contents);
        member
    };
    Ok(archive::write(
        members.into_iter().map(rewritten).collect(),
    )?)
}
