use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::PathBuf;

use gpu_code_object::Needs;
use obundle_core::wording::{and_more, byte_size, counted, listed};
use obundle_core::{FileName, Report, UntouchedReport};

use super::Shared;
use crate::cli::outcome::Outcome;
use crate::cli::report::Align::{Left, Right};
use crate::cli::report::{Format, Out, Sheet, Table};
use crate::process::message;
use crate::process::printable::Printable;

/// What fits a screen. `--long` shows the rest.
const MAX_FILES: usize = 8;
const MAX_NAMES: usize = 3;

/// `summary` is what the command has to say before the sizes.
pub fn print(
    report: &Report,
    summary: &[String],
    paths: &[PathBuf],
    args: &Shared,
) -> io::Result<()> {
    report.warnings.iter().for_each(message::warning);
    let outcome = Outcome::of_notes(report.notes.clone());
    if args.json {
        let mut sheet = Sheet::new(Format::Json)?;
        sheet.fields(report)?;
        return sheet.finish(&outcome);
    }
    let mut out = Out::new().wide(args.long);
    summary
        .iter()
        .try_for_each(|line| writeln!(out, "{}", Printable(line)))?;
    let is_one_file = |file: &FileName| paths == [file.0.path()] && file.0.members().is_empty();
    if !report
        .files
        .iter()
        .all(|changed| is_one_file(&changed.file))
    {
        print_files(&mut out, report, args.long)?;
    }
    for (what, files) in [
        ("Left out", &report.removed),
        ("Linked to an equal one", &report.linked),
    ] {
        if !files.is_empty() {
            writeln!(out, "{what}: {}.", counted(files.len(), "file"))?;
            print_names(&mut out, files, args.long)?;
        }
    }
    for item in &report.untouched {
        print_untouched(&mut out, item)?;
        if !item.files.iter().all(is_one_file) {
            print_names(&mut out, &item.files, args.long)?;
        }
    }
    print_sizes(&mut out, report)?;
    if let Some(needs) = in_words(report.needs) {
        writeln!(out, "The result needs {needs}.")?;
    }
    for saving in &report.could_save {
        let (option, bytes) = (&saving.option, byte_size(saving.bytes));
        writeln!(
            out,
            "With {option} it would be about {bytes} smaller, and need that release or later."
        )?;
    }
    let is_unchanged =
        report.files.is_empty() && report.removed.is_empty() && report.linked.is_empty();
    if args.dry_run {
        writeln!(out, "Dry run: nothing was written.")?;
    } else if args.in_place && is_unchanged {
        writeln!(out, "Nothing was changed.")?;
    } else if let Some(path) = &report.output {
        writeln!(out, "Wrote {}", Printable(path.display()))?;
    } else {
        writeln!(out, "Changed {} in place.", counted(paths.len(), "path"))?;
    }
    out.finish(&outcome)
}

fn in_words(needs: Needs) -> Option<String> {
    let rocm = needs.rocm.map(|rocm| format!("ROCm {rocm} or later"));
    let driver = needs
        .driver
        .map(|driver| format!("NVIDIA driver {driver} or later"));
    Some(listed(&Vec::from_iter(rocm.into_iter().chain(driver)))).filter(|text| !text.is_empty())
}

fn print_files(out: &mut Out, report: &Report, long: bool) -> io::Result<()> {
    let mut files: Vec<_> = report
        .files
        .iter()
        .filter(|file| file.length[1] > 0)
        .collect();
    files.sort_by_key(|file| Reverse(file.length[0].saturating_sub(file.length[1])));
    let shown = if long {
        files.len()
    } else {
        files.len().min(MAX_FILES)
    };
    let mut table = Table::new([("BEFORE", Right), ("AFTER", Right), ("FILE", Left)]);
    table.has_paths = true;
    for file in &files[..shown] {
        table.push([
            byte_size(file.length[0]),
            byte_size(file.length[1]),
            file.file.0.to_string(),
        ]);
    }
    table.print(out)?;
    if shown < files.len() {
        writeln!(out, "  {}", and_more(files.len() - shown))?;
    }
    Ok(())
}

fn print_untouched(out: &mut Out, item: &UntouchedReport) -> io::Result<()> {
    let what = match item.containers {
        0 => counted(item.files.len(), "file"),
        count => format!("{} ({})", counted(count, "container"), byte_size(item.size)),
    };
    writeln!(out, "Left alone: {what}: {}.", Printable(&item.reason))
}

fn print_names(out: &mut Out, files: &[FileName], long: bool) -> io::Result<()> {
    let shown = if long {
        files.len()
    } else {
        files.len().min(MAX_NAMES)
    };
    files[..shown]
        .iter()
        .try_for_each(|file| writeln!(out, "  {}", Printable(&file.0)))?;
    match files.len() - shown {
        0 => Ok(()),
        hidden => writeln!(out, "  {}", and_more(hidden)),
    }
}

fn print_sizes(out: &mut Out, report: &Report) -> io::Result<()> {
    let change = |[old, new]: [u64; 2]| match old.checked_sub(new) {
        Some(saving) => format!(
            "{} -> {}, saving {}",
            byte_size(old),
            byte_size(new),
            byte_size(saving)
        ),
        None => format!("{} -> {}", byte_size(old), byte_size(new)),
    };
    let ([old, new], on_disk) = (report.length, report.size_on_disk);
    if old != new {
        writeln!(out, "Length: {}.", change(report.length))
    } else if !report.files.is_empty() && on_disk[1] < on_disk[0] {
        writeln!(out, "On disk: {}.", change(on_disk))?;
        let length = byte_size(old);
        writeln!(
            out,
            "The length is unchanged at {length}; the saving is in holes, which `cp` and `tar --sparse` keep."
        )
    } else {
        writeln!(out, "The length is unchanged at {}.", byte_size(old))
    }
}
