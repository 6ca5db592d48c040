//! The report by package: those at fault, those that choose by GPU, and a count of the rest.

use std::io::{self, Write};

use gpu_code_object::{Gpu, Needs};
use obundle_core::job::check::{Package, PackageVerdict, has_code_for_vendor};
use obundle_core::wording::{and_more, counted, grouped};

use super::files::style;
use super::needs_clause;
use crate::cli::report::{DOUBTFUL, Out};
use crate::process::printable::Printable;

/// What fits a screen. `--long` shows the rest.
const MAX_FAULTS: usize = 12;
const MAX_SELECTIVE: usize = 6;

/// `all` are in order, the worst first.
pub fn print(out: &mut Out, gpu: &Gpu, all: &[Package], long: bool) -> io::Result<()> {
    let packages = Vec::from_iter(all.iter().filter(|package| package.gpu == *gpu));
    let (faults, rest) =
        packages.split_at(packages.partition_point(|package| package.verdict.is_fault()));
    let is_selective = |package: &&Package| package.verdict == PackageVerdict::Selective;
    let (selective, rest) = rest.split_at(rest.partition_point(is_selective));
    let shows_rest = long || packages.len() == 1;
    for (group, max) in [(faults, MAX_FAULTS), (selective, MAX_SELECTIVE)] {
        let shown = if long {
            group.len()
        } else {
            group.len().min(max)
        };
        group[..shown]
            .iter()
            .try_for_each(|package| print_package(out, package, long))?;
        if shown < group.len() {
            writeln!(out, "{:16}{}", "", and_more(group.len() - shown))?;
        }
    }
    if shows_rest {
        rest.iter()
            .try_for_each(|package| print_package(out, package, long))?;
    } else if !rest.is_empty() {
        let tally = rest.chunk_by(|a, b| a.verdict == b.verdict);
        let tally = tally.map(|same| format!("{} {}", grouped(same.len()), same[0].verdict.name()));
        let noun = if rest.len() < packages.len() {
            "other package"
        } else {
            "package"
        };
        let tally = Vec::from_iter(tally).join(", ");
        writeln!(
            out,
            "  {}: {tally}; --long lists them",
            counted(rest.len(), noun)
        )?;
    }
    if !selective.is_empty() {
        writeln!(
            out,
            "  A selective package runs here if it chooses its code by GPU, as vendors' libraries do; --strict refuses it."
        )?;
    }
    let is_foreign = |package: &&Package| package.verdict == PackageVerdict::OtherVendor;
    if rest.iter().any(is_foreign) && !has_code_for_vendor(all, gpu) {
        writeln!(
            out,
            "  No package has code for {} GPUs: this is a build for the other vendor's.",
            gpu.vendor()
        )?;
    }
    let neediest = packages
        .iter()
        .map(|package| package.needs)
        .fold(Needs::default(), Needs::max);
    match needs_clause(neediest, gpu).strip_prefix("; ") {
        Some(needs) => writeln!(out, "  The code for this GPU {needs} or later."),
        None => Ok(()),
    }
}

fn print_package(out: &mut Out, package: &Package, long: bool) -> io::Result<()> {
    let style = match package.verdict {
        PackageVerdict::Plain(verdict) => style(verdict),
        _ => DOUBTFUL,
    };
    let word = out
        .screen
        .paint(style, format_args!("{:12}", package.verdict.name()));
    let version = (package.version.as_ref()).map_or(String::new(), |version| format!(" {version}"));
    let line = format!("{}{version}: {}", package.name, package.reason);
    writeln!(out, "  {word}  {}", Printable(line))?;
    for file in package.files.iter().filter(|_| long) {
        writeln!(out, "{:16}{}", "", Printable(&file.0))?;
    }
    Ok(())
}
