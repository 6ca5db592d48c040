//! Reads the output of `kernels --json` as one side, a row at a time.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use gpu_code_object::{Limiter, Target, Vendor};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::file_name::FileName;
use super::input::Input;
use super::snapshot::{Instance, Origin, Place, SavedLocation, Snapshot, TargetName};
use crate::format::image_info::{ImageInfo, Kind};
use crate::kernel::figures::Figures;
use crate::kernel::names::Names;
use crate::options::select::Selection;
use crate::wording::counted;

/// `--fields` can leave out any key, and what is left out is unknown.
#[derive(Deserialize)]
struct Row {
    path: Option<String>,
    members: Option<Vec<String>>,
    section: Option<String>,
    container: Option<usize>,
    image: Option<usize>,
    target: String,
    kind: Option<String>,
    name: String,
    code_size: Option<u32>,
    registers: Option<u32>,
    sgprs: Option<u32>,
    agprs: Option<u32>,
    vgpr_spills: Option<u32>,
    sgpr_spills: Option<u32>,
    spill_instructions: Option<u32>,
    scratch: Option<u32>,
    shared: Option<u32>,
    args_size: Option<u32>,
    max_threads: Option<u32>,
    wave_size: Option<u32>,
    occupancy: Option<u32>,
    scratch_is_lower_bound: Option<bool>,
    /// `Some(None)` for `null`, which says that nothing limits the kernel.
    #[serde(default, deserialize_with = "present")]
    limiter: Option<Option<String>>,
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(value).map(Some)
}

impl Row {
    fn can_show_regression(&self) -> bool {
        let figures = [
            self.vgpr_spills,
            self.sgpr_spills,
            self.spill_instructions,
            self.scratch,
            self.occupancy,
        ];
        figures.iter().any(Option::is_some) || self.scratch_is_lower_bound.is_some()
    }

    fn kind(&self, label: Option<&Target>) -> Kind {
        match (self.kind.as_deref(), label.map(Target::vendor)) {
            (Some("ptx"), _) => Kind::Ptx,
            (Some("cubin"), _) | (None, Some(Vendor::Nvidia)) => Kind::Cubin,
            _ => Kind::Amdgpu,
        }
    }

    fn figures(&self, kind: Kind) -> Figures {
        let mut figures = Figures::from_values([
            self.code_size,
            self.registers,
            self.sgprs,
            self.agprs,
            self.vgpr_spills,
            self.sgpr_spills,
            self.spill_instructions,
            self.scratch,
            self.shared,
            self.args_size,
            self.max_threads,
            self.wave_size,
            self.occupancy,
        ]);
        figures.spills = match (kind, self.spill_instructions) {
            (Kind::Cubin, Some(count)) => Some(count > 0),
            (Kind::Cubin, None) => (self.scratch == Some(0)).then_some(false),
            // AMD's counts say it all.
            _ => None,
        };
        figures.scratch_is_lower_bound = self.scratch_is_lower_bound == Some(true);
        figures.limiter = self
            .limiter
            .iter()
            .flatten()
            .find_map(|key| Limiter::from_key(key));
        figures
    }
}

#[derive(Deserialize)]
struct Remark {
    path: String,
    message: String,
}

/// A row's `target` and `kind`.
type SavedTarget = (String, Option<String>);

struct Baseline<'a> {
    names: &'a Names,
    selection: &'a Selection,
    snapshot: Snapshot,
    /// `None` for a target that is not selected.
    targets: HashMap<SavedTarget, Option<(TargetName, Kind)>>,
    rows: usize,
    errors: Vec<Remark>,
    /// The GPU that it was written for.
    gpu: Option<String>,
}

pub fn read(input: &Input<'_>, names: &Names) -> Snapshot {
    let mut baseline = Baseline {
        names,
        selection: &input.options.selection,
        snapshot: Snapshot {
            is_baseline: true,
            lacks_figures: true,
            ..Snapshot::default()
        },
        targets: HashMap::new(),
        rows: 0,
        errors: Vec::new(),
        gpu: None,
    };
    let parsed = input
        .text()
        .map_err(serde_json::Error::io)
        .and_then(|text| {
            let mut json = serde_json::Deserializer::from_reader(text);
            json.deserialize_map(Document(&mut baseline))?;
            json.end()
        });
    let gpu = baseline.selection.gpu().map(|gpu| gpu.to_string());
    let problem = match (parsed, &baseline.errors[..]) {
        (Err(error), _) => {
            format!("not a baseline from `kernels --json`, with at least target and name: {error}")
        }
        (Ok(()), errors @ [first, ..]) => format!(
            "the baseline is incomplete: it recorded {}, beginning with {}: {}",
            counted(errors.len(), "error"),
            first.path,
            first.message
        ),
        (Ok(()), []) if baseline.rows == 0 => {
            "the baseline lists no kernels; write one with `kernels --json`".to_owned()
        }
        (Ok(()), []) => match &baseline.gpu {
            own if *own == gpu => return baseline.snapshot,
            Some(own) => format!("the baseline was written with --gpu {own}; give the same"),
            None => "the baseline was written without --gpu; write it again with that".to_owned(),
        },
    };
    let mut unread = Snapshot {
        is_baseline: true,
        ..Snapshot::default()
    };
    unread.fail(input.error(problem));
    unread
}

/// Whether `selection` admits the image that a row with this target and kind came from.
fn is_selected(selection: &Selection, target: &str, kind: Kind) -> bool {
    let id = (kind == Kind::Amdgpu).then(|| format!("hipv4-amdgcn-amd-amdhsa--{target}"));
    let is_admitted = selection.admits(&ImageInfo {
        id: id.and_then(|id| id.parse().ok()),
        kind,
        ..ImageInfo::labelled(target, 0)
    });
    // A baseline is for the selection's GPU, or else it is refused.
    if is_admitted {
        selection.note_loaded(0);
    }
    is_admitted
}

impl Baseline<'_> {
    fn add(&mut self, mut row: Row) {
        self.rows += 1;
        let key = (row.target.clone(), row.kind.clone());
        let selected = self.targets.entry(key).or_insert_with(|| {
            let label = row.target.parse().ok();
            let kind = row.kind(label.as_ref());
            let name = TargetName::new(label.as_ref(), &row.target, kind, self.selection.gpu());
            is_selected(self.selection, &row.target, kind).then_some((name, kind))
        });
        let snapshot = &mut self.snapshot;
        snapshot.lacks_figures &= !row.can_show_regression();
        snapshot.has_ptx |= row.kind.as_deref() == Some("ptx");
        let Some((target, kind)) = selected else {
            return;
        };
        let figures = row.figures(*kind);
        let saved = SavedLocation {
            path: row.path.take(),
            members: row.members.take(),
            section: row.section.take(),
            container: row.container,
            image: row.image,
        };
        let is_ptx = *kind == Kind::Ptx;
        let is_same = |origin: &Arc<Origin>| {
            (&origin.target, origin.is_ptx) == (target, is_ptx)
                && matches!(&origin.place, Place::Saved(own) if *own == saved)
        };
        let last = snapshot.kernels.last().map(|kernel| kernel.origin.clone());
        let origin = last.filter(is_same).unwrap_or_else(|| {
            let path = saved.path.clone().unwrap_or_default();
            let name = FileName::new(path, saved.members.as_deref().unwrap_or_default());
            let file = name.key("");
            snapshot.targets.insert(target.clone());
            // Without paths, all files would count as one that has every target.
            if saved.path.is_some() && saved.members.is_some() {
                snapshot
                    .file(file.clone(), name)
                    .targets
                    .insert(target.clone());
            }
            Arc::new(Origin {
                place: Place::Saved(saved),
                file,
                is_ptx,
                target: target.clone(),
                target_key: self.names.intern(target.as_str()),
            })
        });
        let mut instance = Instance::new(origin, &row.name, figures, self.names);
        instance.knows_limiter = row.limiter.is_some();
        instance.knows_stack_bound = row.scratch_is_lower_bound.is_some();
        snapshot.kernels.push(instance);
    }
}

struct Document<'a, 'b>(&'a mut Baseline<'b>);

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "kernels" => map.next_value_seed(Rows(self.0))?,
                "gpu" => self.0.gpu = map.next_value()?,
                "errors" => self.0.errors = map.next_value()?,
                "schema" => match map.next_value::<u64>()? {
                    1 => {}
                    other => return Err(de::Error::custom(format!("unknown schema {other}"))),
                },
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

struct Rows<'a, 'b>(&'a mut Baseline<'b>);

impl<'de> DeserializeSeed<'de> for Rows<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, rows: D) -> Result<(), D::Error> {
        rows.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Rows<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of kernels")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            self.0.add(row);
        }
        Ok(())
    }
}
