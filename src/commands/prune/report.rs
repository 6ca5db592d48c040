use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gpu_code_object::Gpu;
use offload_bundle::{Plan, Segment};

use super::container::{Edit, Untouched};
use crate::coverage::{assumption, label, target_list};
use crate::message;
use crate::printable::Printable;
use crate::report::{Format, Out, Sheet, Value};
use crate::walk::{Image, Outcome};
use crate::wording::{byte_size, counted, grouped};

const BLOCK: u64 = 4096;

pub struct Report {
    kept_targets: String,
    kept: u64,
    dropped: u64,
    emptied: usize,
    witnesses: usize,
    /// The number of containers and their bytes.
    untouched: BTreeMap<Untouched, (usize, u64)>,
    length: [u64; 2],
    on_disk: [u64; 2],
    output: Option<PathBuf>,
}

impl Report {
    pub fn new(edits: &[Edit], length: u64, on_disk: Option<u64>, plan: &Plan<'_>) -> Report {
        let is_device = |image: &&Image| !image.is_host();
        let pruned = || edits.iter().filter(|edit| edit.untouched.is_none());
        let kept = || pruned().flat_map(Edit::kept).filter(is_device);
        let mut untouched = BTreeMap::<_, (usize, u64)>::new();
        for (edit, reason) in edits
            .iter()
            .filter_map(|edit| Some((edit, edit.untouched?)))
        {
            let (count, bytes) = untouched.entry(reason).or_default();
            (*count, *bytes) = (*count + 1, *bytes + edit.original.len() as u64);
        }
        let on_disk = on_disk.unwrap_or(length);
        Report {
            kept_targets: target_list(kept().map(|image| (image.target_name(), image.kind))),
            kept: kept().count() as u64,
            dropped: edits
                .iter()
                .flat_map(|edit| &edit.keep)
                .filter(|keep| !**keep)
                .count() as u64,
            emptied: pruned()
                .filter(|edit| edit.drops_any() && !edit.kept().any(|image| is_device(&image)))
                .count(),
            witnesses: pruned().map(|edit| edit.witnesses).sum(),
            untouched,
            length: [length, plan.len()],
            on_disk: [on_disk, expected_size_on_disk(plan).min(on_disk)],
            output: None,
        }
    }

    pub fn written(&mut self, path: &Path, on_disk: u64) {
        (self.output, self.on_disk[1]) = (Some(path.to_owned()), on_disk);
    }

    pub fn print(&self, gpus: &[Gpu], json: bool) -> io::Result<()> {
        if self.emptied > 0 {
            let containers = counted(self.emptied, "container");
            message::warning(format_args!(
                "{containers} had nothing for the kept GPUs, and now no device code at all"
            ));
        }
        if json {
            self.print_json()
        } else {
            self.print_text(gpus)
        }
    }

    fn print_json(&self) -> io::Result<()> {
        let untouched = self.untouched.iter().map(|(why, (count, bytes))| {
            Value::Object(vec![
                ("reason", why.reason().into()),
                ("containers", (*count).into()),
                ("size", (*bytes).into()),
            ])
        });
        let mut sheet = Sheet::new(Format::Json)?;
        sheet.field(
            "output",
            self.output
                .as_ref()
                .map(|path| path.to_string_lossy().into_owned()),
        )?;
        sheet.field("kept", self.kept)?;
        sheet.field("dropped", self.dropped)?;
        sheet.field("length", Value::from_iter(self.length))?;
        sheet.field("size_on_disk", Value::from_iter(self.on_disk))?;
        sheet.field("untouched", untouched.collect::<Value<'_>>())?;
        sheet.finish(&Outcome::default())
    }

    fn print_text(&self, gpus: &[Gpu]) -> io::Result<()> {
        let mut out = Out::new();
        for (gpu, assumed) in gpus.iter().filter_map(|gpu| Some((gpu, assumption(gpu)?))) {
            writeln!(out, "Keeping for {}, assuming {assumed}.", label(gpu))?;
        }
        let targets = if self.kept > 0 {
            format!(" ({})", Printable(&self.kept_targets))
        } else {
            String::new()
        };
        writeln!(
            out,
            "Kept {}{targets}, dropped {}.",
            counted(self.kept, "image"),
            grouped(self.dropped)
        )?;
        if self.witnesses > 0 {
            let images = counted(self.witnesses, "small image");
            writeln!(
                out,
                "That includes {images} for other GPUs, so that `check` still shows that kernels are missing."
            )?;
        }
        for (why, (count, bytes)) in &self.untouched {
            writeln!(
                out,
                "Left alone: {} ({}) {}.",
                counted(*count, "container"),
                byte_size(*bytes),
                why.reason()
            )?;
        }
        let ([old_disk, new_disk], [old_length, new_length]) =
            (self.on_disk.map(byte_size), self.length.map(byte_size));
        let saving = byte_size(self.on_disk[0].saturating_sub(self.on_disk[1]));
        writeln!(out, "On disk: {old_disk} -> {new_disk}, saving {saving}.")?;
        if self.length[0] != self.length[1] {
            writeln!(out, "Length: {old_length} -> {new_length}.")?;
        } else if self.dropped > 0 {
            writeln!(
                out,
                "The length is unchanged at {old_length}; the saving is in holes, which `cp` and `tar --sparse` keep."
            )?;
        }
        match &self.output {
            Some(path) => writeln!(out, "Wrote {}", Printable(path.display()))?,
            None => writeln!(out, "Dry run: nothing was written.")?,
        }
        out.flush()
    }
}

/// The plan's blocks, less those that lie wholly in its runs of zeros.
fn expected_size_on_disk(plan: &Plan<'_>) -> u64 {
    let (mut at, mut holes) = (0u64, 0);
    for segment in plan.segments() {
        let end = at + segment.size();
        if matches!(segment, Segment::Zeros(_)) {
            holes += (end / BLOCK).saturating_sub(at.div_ceil(BLOCK));
        }
        at = end;
    }
    (plan.len().div_ceil(BLOCK) - holes) * BLOCK
}
