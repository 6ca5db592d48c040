//! What each release of each vendor's runtime loads from a container. No other module has a rule
//! about that.
//!
//! A version that was not run stands for the releases on both sides of it. Where those differ, the
//! answer is [`Outcome::Uncertain`] and not a guess.
//!
//! ```
//! use gpu_code_object::Gpu;
//! use gpu_code_object::runtime::{Entry, Form, Outcome, Packing, Table};
//!
//! let fatbin = Table {
//!     packing: Packing::Fatbin { size: 4096 },
//!     entries: vec![
//!         Entry::new(0, "sm_80".parse()?, Form::MachineCode),
//!         Entry::new(1, "compute_80".parse()?, Form::Ptx),
//!     ],
//! };
//! let on = |gpu: Gpu| gpu.load(&fatbin);
//! assert_eq!(on("RTX 4090".parse()?), Outcome::Native(0));
//! assert_eq!(on("H100".parse()?), Outcome::Jit(1));
//! assert_eq!(on("T4".parse()?), Outcome::Refused(None));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cuda;
mod hip;
mod mismatch;
mod needs;
mod outcome;
mod rocm;
mod table;
mod unbundler;

use std::collections::BTreeSet;

use self::cuda::Driver;
use self::hip::{Facts, Hip};
pub use self::hip::{entry_id, lengthened_id};
pub use self::mismatch::{Mismatch, Obstacle};
pub use self::needs::Needs;
pub use self::outcome::{Doubt, Effect, Outcome};
pub use self::table::{Entry, Form, Packing, Table};
use crate::gpu::Gpu;
use crate::target::{Kind, Target, Vendor};
use crate::version::{DriverVersion, RocmVersion};

/// No compiler writes this many targets into one container, and each costs a search of all of them.
const MAX_TARGETS: usize = 256;

/// The versions that a release stands for.
struct Span<R, V> {
    release: R,
    first: V,
    last: V,
}

impl<R, V: Copy + Ord> Span<R, V> {
    /// The releases that `version` may be like. `None` is the newest.
    fn covering(all: &[Self], version: Option<V>) -> &[Self] {
        let Some(version) = version else {
            return &all[all.len() - 1..];
        };
        let start = all.partition_point(|span| span.last < version);
        let end = all.partition_point(|span| span.first <= version);
        if start < end {
            &all[start..end]
        } else {
            &all[start.saturating_sub(1)..=start]
        }
    }

    /// The releases that `oldest` and all later versions may be like. `None` is all.
    fn from(all: &[Self], oldest: Option<V>) -> &[Self] {
        let is_passed =
            |pair: &[Self]| Some(pair[1].first) <= oldest && Some(pair[0].last) < oldest;
        &all[all.windows(2).take_while(|pair| is_passed(pair)).count()..]
    }
}

/// What one release's search of a table may yield.
#[derive(Default)]
struct Search<'a> {
    /// The likeliest first.
    picks: Vec<&'a Entry>,
    may_find_nothing: bool,
    /// Why there is more than one possibility.
    doubt: Option<Doubt>,
}

/// One release, at work on one table for one GPU.
enum Runtime<'a> {
    Hip(Hip<'a>),
    Cuda(Driver<'a>),
}

impl<'a> Runtime<'a> {
    fn search(&self) -> Search<'a> {
        match self {
            Runtime::Hip(hip) => hip.search(),
            Runtime::Cuda(driver) => driver.search(),
        }
    }

    fn can_find(&self, entry: &'a Entry) -> Result<(), Obstacle> {
        match self {
            Runtime::Hip(hip) => hip.can_find(entry),
            Runtime::Cuda(driver) => driver.can_find(entry),
        }
    }

    fn can_load(&self, entry: &Entry) -> Result<(), Obstacle> {
        match self {
            Runtime::Hip(hip) => hip.can_load(entry),
            Runtime::Cuda(driver) => driver.can_load(entry),
        }
    }

    fn loads(&self) -> bool {
        self.results().iter().any(Option::is_some)
    }

    /// Each thing that may happen: an entry is loaded, or none is.
    fn results(&self) -> Vec<Option<&'a Entry>> {
        let search = self.search();
        let loaded = |entry| self.can_load(entry).is_ok().then_some(entry);
        let nothing = search.may_find_nothing.then_some(None);
        search
            .picks
            .into_iter()
            .map(loaded)
            .chain(nothing)
            .collect()
    }
}

impl Gpu {
    fn runtimes_of<'a>(
        &'a self,
        facts: Facts<'a>,
        releases: &[Span<rocm::Release, RocmVersion>],
        branches: &[Span<cuda::Branch, DriverVersion>],
        version: Option<DriverVersion>,
    ) -> Vec<Runtime<'a>> {
        let Kind::Nvidia { sm, .. } = self.target().kind else {
            let hip = |span: &Span<_, _>| Hip::new(self.target(), span.release, facts);
            return releases.iter().map(hip).map(Runtime::Hip).collect();
        };
        let driver = |span: &Span<_, _>| Driver {
            sm,
            branch: span.release,
            version,
            table: facts.table,
        };
        branches.iter().map(driver).map(Runtime::Cuda).collect()
    }

    /// The releases that this GPU's runtime may be like.
    fn runtimes<'a>(&'a self, facts: Facts<'a>) -> Vec<Runtime<'a>> {
        let releases = Span::covering(rocm::RELEASES, self.rocm());
        let branches = Span::covering(cuda::BRANCHES, self.driver());
        self.runtimes_of(facts, releases, branches, self.driver())
    }

    /// Each release from `oldest` on. A driver is taken to be new enough for all code, and the last
    /// of CUDA 12 is there once more as it is.
    fn runtimes_from<'a>(&'a self, oldest: Needs, table: &'a Table) -> Vec<Runtime<'a>> {
        let releases = Span::from(rocm::RELEASES, oldest.rocm);
        let branches = Span::from(cuda::BRANCHES, oldest.driver);
        let (facts, old) = (Facts::of(table), Some(cuda::LAST_OF_CUDA_12));
        let mut runtimes = self.runtimes_of(facts, releases, branches, None);
        if oldest.driver <= old {
            runtimes.extend(self.runtimes_of(facts, &[], &branches[..1], old));
        }
        runtimes
    }

    /// What this GPU's runtime does with a container. The runtime is the newest, unless
    /// [`with_rocm`](Self::with_rocm) or [`with_driver`](Self::with_driver) named one.
    pub fn load(&self, table: &Table) -> Outcome {
        self.try_load(table)
            .unwrap_or_else(|| Outcome::Refused(self.near_miss(table)))
    }

    /// `None` if it surely fails.
    fn try_load(&self, table: &Table) -> Option<Outcome> {
        let runtimes = self.runtimes(Facts::of(table));
        let results: Vec<_> = runtimes.iter().rev().flat_map(Runtime::results).collect();
        let loaded = || results.iter().copied().flatten();
        let first = loaded().next()?;
        Some(if results.iter().any(Option::is_none) {
            let doubt = runtimes.iter().find_map(|runtime| runtime.search().doubt);
            Outcome::Uncertain(first.index, doubt.unwrap_or(Doubt::Release))
        } else if let Some(compiled) = loaded().find(|entry| entry.form != Form::MachineCode) {
            Outcome::Jit(compiled.index)
        } else {
            Outcome::Native(first.index)
        })
    }

    /// Why nothing is loaded, if some image is a [near miss](Mismatch::is_near_miss).
    fn near_miss(&self, table: &Table) -> Option<Mismatch> {
        let is_named = self.rocm().is_some() || self.driver().is_some();
        if is_named && let Some((entry, needs)) = self.first_to_load(table, true) {
            let rocm = needs.rocm.map(Obstacle::OldRocm);
            if let Some(obstacle) = rocm.or(needs.driver.map(Obstacle::OldDriver)) {
                return mismatch(entry, obstacle);
            }
        }
        let facts = Facts::of(table);
        let runtime = self.runtimes(facts).pop()?;
        let picked = runtime.search().picks.into_iter().find_map(|entry| {
            let obstacle = runtime.can_load(entry).err()?;
            mismatch(entry, obstacle)
        });
        picked.or_else(|| {
            let mut all = (table.entries.iter()).filter_map(|entry| self.mismatch_by(facts, entry));
            all.find(Mismatch::is_near_miss)
        })
    }

    /// The oldest runtime that is sure to load from `table`, and what it loads. With `is_later`,
    /// only those after this GPU's own count.
    fn first_to_load<'a>(&self, table: &'a Table, is_later: bool) -> Option<(&'a Entry, Needs)> {
        let sure = |gpu: &Gpu| match gpu.try_load(table)? {
            Outcome::Native(index) | Outcome::Jit(index) => table.entry(index),
            _ => None,
        };
        if self.vendor() == Vendor::Amd {
            let mut versions = (rocm::RELEASES.iter().map(|span| span.first))
                .filter(|version| !is_later || Some(*version) > self.rocm());
            return versions.find_map(|version| {
                let entry = sure(&self.clone().with_rocm(Some(version)))?;
                let needs = Needs::new(Some(version), None);
                Some((
                    entry,
                    if is_later {
                        needs
                    } else {
                        Needs::of_rocm(version)
                    },
                ))
            });
        }
        let entry = table.entry(self.clone().with_driver(None).try_load(table)?.index()?)?;
        let own = Needs::of_nvidia(entry).driver;
        let branches = cuda::BRANCHES[1..].iter().map(|span| Some(span.first));
        // That an old branch stumbles over another entry is no need of this one's, unless it is
        // what the user's own driver does.
        let mut versions = std::iter::once(own).chain(branches.filter(|version| *version > own));
        let is_cure = |version: &Option<_>| {
            *version > self.driver() && sure(&self.clone().with_driver(*version)).is_some()
        };
        let driver = if is_later {
            versions.find(is_cure)?
        } else {
            own
        };
        Some((entry, Needs::new(None, driver)))
    }

    /// The oldest runtime that loads this GPU's image from a container, whichever runtime the GPU has.
    pub fn needs(&self, table: &Table) -> Needs {
        let first = self.first_to_load(table, false);
        first.map(|(_, needs)| needs).unwrap_or_default()
    }

    /// Why this GPU could not use `entry` of `table` even if no other entry came first, or `None`
    /// if it can or might.
    pub fn mismatch(&self, table: &Table, entry: &Entry) -> Option<Mismatch> {
        self.mismatch_by(Facts::of(table), entry)
    }

    fn mismatch_by(&self, facts: Facts<'_>, entry: &Entry) -> Option<Mismatch> {
        let mut last = None;
        for runtime in self.runtimes(facts) {
            let result = runtime
                .can_find(entry)
                .and_then(|()| runtime.can_load(entry));
            last = Some(result.err()?);
        }
        mismatch(entry, last?)
    }

    /// Each entry that some runtime from `oldest` on may pick for this GPU, whether or not it then
    /// loads. There are none if no such runtime loads anything.
    pub fn picks(&self, table: &Table, oldest: Needs) -> BTreeSet<usize> {
        let mut runtimes = self.runtimes_from(oldest, table);
        // What an old driver falls back on is only worth its bytes if it loads.
        runtimes
            .retain(|it| it.loads() || !matches!(it, Runtime::Cuda(it) if it.version.is_some()));
        if !runtimes.iter().any(Runtime::loads) {
            return BTreeSet::new();
        }
        let picks = runtimes.iter().flat_map(|runtime| runtime.search().picks);
        picks.map(|entry| entry.index).collect()
    }

    /// What it means to this GPU, under each runtime from `oldest` on, that `before` becomes `after`.
    /// How a fatbin's entries are compressed is not compared: see [`Needs::of_nvidia`].
    pub fn effect(&self, before: &Table, after: &Table, oldest: Needs) -> Effect {
        let results = |runtime: &Runtime<'_>| -> BTreeSet<Option<usize>> {
            let results = runtime.results().into_iter();
            results.map(|entry| Some(entry?.index)).collect()
        };
        let compare = |(old, new): (&Runtime<'_>, &Runtime<'_>)| {
            let (old, new) = (results(old), results(new));
            if old.iter().all(Option::is_none) {
                if old == new {
                    Effect::Same
                } else {
                    Effect::LoadsMore
                }
            } else if old == new {
                Effect::Same
            } else if new.contains(&None) && !old.contains(&None) {
                Effect::LoadsLess
            } else {
                Effect::LoadsOther
            }
        };
        let [old, new] = [before, after].map(|table| self.runtimes_from(oldest, table));
        let effects = old.iter().zip(&new).map(compare);
        effects.max().unwrap_or(Effect::Same)
    }

    /// Whether a library needs an image for this GPU in each of its containers.
    ///
    /// HIP does. NVIDIA's libraries have a container per architecture for one kernel, and others
    /// with no kernel at all, so there it is the kernels that count.
    pub fn needs_every_container(&self) -> bool {
        self.vendor() == Vendor::Amd
    }
}

fn mismatch(entry: &Entry, obstacle: Obstacle) -> Option<Mismatch> {
    let label = entry.label.as_ref()?;
    let image = match entry.form {
        Form::Ptx => label.to_virtual(),
        _ => label.clone(),
    };
    Some(Mismatch { image, obstacle })
}

impl Table {
    fn labels(&self) -> impl Iterator<Item = &Target> {
        let labels: BTreeSet<_> = self.labelled().map(|(_, label)| label).collect();
        labels.into_iter().take(MAX_TARGETS)
    }

    /// Each known GPU, with each setting of its features, that some label names.
    pub fn gpus(&self) -> Vec<Gpu> {
        let mut gpus: Vec<Gpu> = self.labels().flat_map(Gpu::named_by).collect();
        gpus.sort_by(|a, b| a.target().cmp(b.target()));
        gpus.dedup();
        gpus
    }

    /// Each entry that no GPU which its label names could use under `runtimes`, with the reason.
    /// Without a version, that is the newest.
    pub fn mismatches(&self, runtimes: Needs) -> impl Iterator<Item = (&Entry, Mismatch)> {
        let facts = Facts::of(self);
        self.labelled().filter_map(move |(entry, label)| {
            let mut first = None;
            for gpu in Gpu::named_by(label) {
                let gpu = gpu.with_rocm(runtimes.rocm).with_driver(runtimes.driver);
                first.get_or_insert(gpu.mismatch_by(facts, entry)?);
            }
            Some((entry, first?))
        })
    }

    /// The oldest runtimes that load each target's machine code or, if there is none, the rest.
    pub fn needs(&self) -> Needs {
        let amd = self.labels().filter(|label| label.vendor() == Vendor::Amd);
        let of_amd = amd.filter_map(|label| Some(Gpu::named_by(label).first()?.needs(self)));
        let is_machine_code = |entry: &Entry| entry.form == Form::MachineCode;
        let has_machine_code = self.labelled().any(|(entry, _)| is_machine_code(entry));
        let nvidia = self
            .labelled()
            .filter(|(_, label)| label.vendor() == Vendor::Nvidia);
        // The version of PTX matters only to a GPU that has to compile it.
        let of_nvidia = nvidia.map(|(entry, _)| {
            Needs::of_nvidia(&Entry {
                version: entry
                    .version
                    .filter(|_| is_machine_code(entry) || !has_machine_code),
                is_zstd: entry.is_zstd,
                ..Entry::default()
            })
        });
        of_amd.chain(of_nvidia).fold(Needs::default(), Needs::max)
    }
}
