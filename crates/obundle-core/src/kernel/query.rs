//! Finds the kernels that were asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpu_code_object::{CodeObject, Kernel, Launch};
use regex::bytes::Regex;

use super::figures::Figures;
use super::names::{Name, Names};
use super::rows::{Argument, KernelRow, Origin};
use crate::error::Cause;
use crate::format::image_info::{ImageInfo, Kind};
use crate::tree::Container;
use crate::tree::walk::Reader;

/// Which kernels to list, and what of each. The default is all those in machine code.
#[derive(Default)]
pub struct Query {
    /// Only kernels whose mangled or demangled name matches.
    pub name: Option<Regex>,
    /// Only kernels that are known to spill.
    pub spilling: bool,
    /// Whether to add the entry points of PTX.
    pub ptx: bool,
    /// Whether to read the arguments.
    pub arguments: bool,
    /// The launch that occupancy is worked out for.
    pub launch: Launch,
    /// The next step is worked out in images with no more matching kernels than this.
    pub next_steps: usize,
    /// Whether rows share their names. That suits rows that are kept or demangled.
    pub shares_names: bool,
    /// The names that are shared, or that have been demangled for matching.
    pub names: Names,
    /// What has been met so far.
    pub counts: Counts,
}

/// What tells "no kernel" from "none that could be judged".
#[derive(Default)]
pub struct Counts {
    /// The rows.
    pub matched: AtomicUsize,
    /// Kernels that [`Query::spilling`] has left out because their file does not tell.
    pub undecided: AtomicUsize,
    /// Images of PTX, bitcode, SPIR-V or LTO-IR that were not read.
    pub passed_over: AtomicUsize,
}

impl Query {
    /// An [inspector](crate::Inspect) that emits the rows of each image that has any.
    pub fn inspect(
        &self,
        container: &Container,
        reader: &mut Reader,
        emit: &mut dyn FnMut(Vec<KernelRow>),
    ) {
        let is_wanted = |kind: Kind| kind.is_machine_code() || kind == Kind::Ptx && self.ptx;
        let is_passed_over = |image: &&ImageInfo| {
            matches!(
                image.kind,
                Kind::Ptx | Kind::Bitcode | Kind::Spirv | Kind::LtoIr
            ) && !is_wanted(image.kind)
        };
        add(
            &self.counts.passed_over,
            container.selected().filter(is_passed_over).count(),
        );
        let is_read = |image: &ImageInfo| image.is_selected && is_wanted(image.kind);
        reader.read(container, is_read, |image, payload| {
            let object = CodeObject::parse(payload)?;
            let mut kernels = container.kernels(&object)?;
            kernels.retain(|kernel| self.admits(kernel));
            if kernels.is_empty() {
                return Ok(());
            }
            add(&self.counts.matched, kernels.len());
            let target = image.label.as_ref().unwrap_or(object.target());
            let origin = Arc::new(Origin {
                location: container.location_of(image),
                target: target.clone(),
                target_name: target.to_string(),
                kind: image.kind,
            });
            let has_next_step = kernels.len() <= self.next_steps;
            let rows = kernels
                .iter()
                .map(|kernel| self.row(&origin, kernel, has_next_step));
            emit(rows.collect::<Result<_, Cause>>()?);
            Ok(())
        });
    }

    fn admits(&self, kernel: &Kernel<'_>) -> bool {
        let is_named = || {
            self.name.as_ref().is_none_or(|regex| {
                regex.is_match(kernel.name.as_bytes())
                    || self.names.intern(kernel.name).matches(regex)
            })
        };
        match (self.spilling, kernel.spills()) {
            (false, _) | (true, Some(true)) => is_named(),
            (true, Some(false)) => false,
            (true, None) => {
                add(&self.counts.undecided, is_named().into());
                false
            }
        }
    }

    fn row(
        &self,
        origin: &Arc<Origin>,
        kernel: &Kernel<'_>,
        has_next_step: bool,
    ) -> Result<KernelRow, Cause> {
        let name = if self.shares_names {
            self.names.intern(kernel.name)
        } else {
            Name::unshared(kernel.name)
        };
        let arguments = self.arguments.then(|| Argument::all_of(kernel));
        let next_step = has_next_step.then(|| kernel.next_step(self.launch));
        Ok(KernelRow {
            origin: origin.clone(),
            name,
            figures: Figures::of(kernel, self.launch),
            arguments: arguments.transpose()?.flatten(),
            next_step: next_step.flatten().map(Box::new),
        })
    }
}

fn add(counter: &AtomicUsize, more: usize) {
    counter.fetch_add(more, Ordering::Relaxed);
}
