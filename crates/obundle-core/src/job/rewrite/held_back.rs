//! What `--rocm` and `--driver` would save beyond what a job was allowed.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use gpu_code_object::Needs;
use serde::Serialize;

use super::runtime::BuiltFor;
use super::settings::Settings;
use super::survey::Surveyed;
use super::{compress, estimate};
use crate::error::Key;
use crate::format::container::Compression;
use crate::tree::walk::{Event, Reader, Walk};
use crate::tree::{Container, File};

/// What one more option would save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Saving {
    /// As it is typed, such as `--rocm 6.2`.
    pub option: String,
    /// About how much.
    pub bytes: u64,
}

impl Saving {
    /// Adds each of `more` to the one of `all` that has its option, or else to the end.
    pub(crate) fn add_all(all: &mut Vec<Saving>, more: Vec<Saving>) {
        for saving in more {
            match all.iter_mut().find(|it| it.option == saving.option) {
                Some(same) => same.bytes += saving.bytes,
                None => all.push(saving),
            }
        }
    }
}

struct Trial {
    oldest: Needs,
    option: String,
    /// Without the option, and with it.
    compressions: [Option<Compression>; 2],
    /// How much of the container stays, in bytes and as a share.
    kept: u64,
    share: f64,
}

/// The containers that an older runtime keeps from being compressed as well as they could be.
#[derive(Default)]
pub struct HeldBack(HashMap<Key, Trial>);

impl HeldBack {
    pub fn add(
        &mut self,
        container: &Surveyed,
        keep: &[bool],
        built_for: &BuiltFor,
        settings: &Settings,
    ) {
        let Some(oldest) = compress::held_back_by(container, keep, built_for, settings) else {
            return;
        };
        let decide = |settings| compress::decide(container, keep, built_for, settings)?.ok();
        let sizes = || container.images.iter().map(|image| image.size);
        let kept: u64 = sizes().zip(keep).filter(|it| *it.1).map(|it| it.0).sum();
        let trial = Trial {
            oldest,
            option: compress::options(oldest),
            compressions: [decide(settings), decide(&settings.serving(oldest))],
            kept,
            share: kept as f64 / sizes().sum::<u64>().max(1) as f64,
        };
        self.0.insert(container.location.key(), trial);
    }

    /// For each runtime that holds back more than `least` bytes of code, the oldest release that
    /// lets more be compressed.
    pub fn first_step(&self, least: u64) -> Needs {
        let matters = |has: fn(&Needs) -> bool| {
            let trials = self.0.values().filter(|trial| has(&trial.oldest));
            trials.map(|trial| trial.kept).sum::<u64>() > least
        };
        let all = || self.0.values().map(|trial| trial.oldest);
        let rocm = all().filter_map(|it| it.rocm).min();
        let driver = all().filter_map(|it| it.driver).min();
        Needs::new(
            rocm.filter(|_| matters(|it| it.rocm.is_some())),
            driver.filter(|_| matters(|it| it.driver.is_some())),
        )
    }

    /// Samples them in `input`. Each option's saving includes those of the ones before it for the
    /// same runtime.
    pub fn savings(&self, input: &File) -> Vec<Saving> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let inspect = |container: &Container, _: &mut Reader, emit: &mut dyn FnMut(_)| {
            if let Some(trial) = self.0.get(&container.location().key()) {
                let [without, with] = (trial.compressions)
                    .map(|compression| estimate::saving(container, || compression).unwrap_or(0));
                emit((
                    &trial.option,
                    with.saturating_sub(without) as f64 * trial.share,
                ));
            }
        };
        let mut totals = BTreeMap::<&String, f64>::new();
        let Ok(()) = Walk::over(&input.restarted(input.options())).run(inspect, |event| {
            if let Event::Item((option, bytes)) = event {
                *totals.entry(option).or_default() += bytes;
            }
            Ok::<_, Infallible>(())
        });
        let with_earlier = |option: &String| {
            let is_alike = |other: &String| other.split(' ').next() == option.split(' ').next();
            let earlier = totals
                .range::<&String, _>(..=option)
                .filter(|it| is_alike(it.0));
            Saving {
                option: option.clone(),
                bytes: earlier.map(|it| it.1).sum::<f64>() as u64,
            }
        };
        let savings = totals.keys().map(|option| with_earlier(option));
        savings.filter(|saving| saving.bytes > 0).collect()
    }
}
