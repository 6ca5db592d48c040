//! Choosing images by target, kind and GPU.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gpu_code_object::{Gpu, Target, split_gpu_list};
use offload_bundle::EntryId;
use wildmatch::WildMatch;

use crate::format::image_info::{ImageInfo, Kind};
use crate::wording::{gpu_label, listed};

#[derive(Debug)]
struct Pattern {
    given: String,
    /// In lower case, and with a GPU replaced by its processor.
    text: String,
    glob: WildMatch,
    target: Option<Target>,
    id: Option<EntryId>,
    has_matched: AtomicBool,
}

/// Which images are of interest. The default is all of them.
///
/// It remembers what it has been shown, so that a pattern that matches nothing can be reported.
#[derive(Debug, Default)]
pub struct Selection {
    patterns: Vec<Pattern>,
    kinds: Vec<Kind>,
    gpus: Vec<Gpu>,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    /// In the order of GPUs.
    targets: BTreeSet<(Option<Target>, String)>,
    /// Of the images that the patterns admit.
    kinds: BTreeSet<&'static str>,
    /// The positions of the GPUs that have loaded a selected image.
    gpus: BTreeSet<usize>,
}

/// A part of a [`Selection`] that has matched no image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Miss {
    /// What was asked for, and what there is instead.
    pub message: String,
    /// Whether nothing at all is selected.
    pub is_total: bool,
}

impl Selection {
    /// The images for any of `patterns`, or all if there is none. A pattern is a target, an entry
    /// ID, a glob such as `gfx11*`, or a GPU's name, which stands for its processor.
    pub fn of_targets(patterns: &[impl AsRef<str>]) -> Selection {
        let words = patterns
            .iter()
            .flat_map(|text| split_gpu_list(text.as_ref()));
        // The name of a product has blanks of its own.
        let words = words.flat_map(|word| match processor_of(word) {
            Some(_) => vec![word],
            None => word.split_whitespace().collect(),
        });
        let patterns = words.map(Pattern::new).collect();
        Selection {
            patterns,
            ..Selection::default()
        }
    }

    /// Narrows it to images of these kinds, unless there is none.
    #[must_use]
    pub fn with_kinds(mut self, kinds: &[Kind]) -> Selection {
        self.kinds = kinds.to_vec();
        self
    }

    /// Narrows it to the images that any of these GPUs loads, unless there is none.
    ///
    /// That takes a whole container to tell, so it is the [jobs](crate::job) that apply it, and
    /// any inspector that is passed through [`narrowed`](crate::job::narrowed).
    #[must_use]
    pub fn with_gpus(mut self, gpus: Vec<Gpu>) -> Selection {
        self.gpus = gpus;
        self
    }

    /// The GPUs that it is narrowed to.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// The GPU that figures are worked out for, if it is narrowed to just one.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.gpus.first().filter(|_| self.gpus.len() == 1)
    }

    /// Whether it leaves any image out.
    pub fn is_narrowed(&self) -> bool {
        !(self.patterns.is_empty() && self.kinds.is_empty() && self.gpus.is_empty())
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn admits(&self, image: &ImageInfo) -> bool {
        if !self.is_narrowed() {
            return true;
        }
        let mut is_admitted = self.patterns.is_empty();
        for pattern in self.patterns.iter().filter(|it| it.matches(image)) {
            pattern.has_matched.store(true, Ordering::Relaxed);
            is_admitted = true;
        }
        let (mut seen, kind) = (self.seen(), image.kind.name());
        if let Some(target) = &image.target {
            seen.targets
                .insert((image.label.clone(), target.to_string()));
        }
        seen.kinds.extend(is_admitted.then_some(kind));
        is_admitted && (self.kinds.is_empty() || self.kinds.iter().any(|it| it.name() == kind))
    }

    /// Notes that the GPU at `position` loads a selected image.
    pub(crate) fn note_loaded(&self, position: usize) {
        self.seen().gpus.insert(position);
    }

    /// The patterns that have matched no image so far, as they were given.
    pub(crate) fn unmatched(&self) -> Vec<&str> {
        let patterns = self.patterns.iter();
        let missed = patterns.filter(|pattern| !pattern.has_matched.load(Ordering::Relaxed));
        missed.map(|pattern| pattern.given.as_str()).collect()
    }

    /// The targets of the images so far, in the order of GPUs.
    pub(crate) fn targets_seen(&self) -> Vec<String> {
        self.seen().targets.iter().map(|it| it.1.clone()).collect()
    }

    /// What has matched no image so far. Only the last can be total.
    pub fn misses(&self) -> Vec<Miss> {
        let present = |noun: &str, names: String| match names.as_str() {
            "" => "no device code was found".to_owned(),
            _ => format!("the {noun} present are {names}"),
        };
        let targets = present("targets", self.targets_seen().join(", "));
        let seen = self.seen();
        let mut misses: Vec<Miss> = Vec::new();
        let mut add = |is_total, message| {
            if !misses.iter().any(|miss| miss.is_total) {
                misses.push(Miss { message, is_total });
            }
        };

        let missed = self.unmatched();
        if !missed.is_empty() {
            let message = format!("nothing matches {}; {targets}", listed(&missed));
            add(missed.len() == self.patterns.len(), message);
        }
        let wanted: Vec<_> = self.kinds.iter().map(|kind| kind.name()).collect();
        if !wanted.is_empty() && !wanted.iter().any(|kind| seen.kinds.contains(kind)) {
            let kinds: Vec<_> = seen.kinds.iter().copied().collect();
            let kinds = present("kinds", kinds.join(", "));
            add(
                true,
                format!("nothing matches --kind {}; {kinds}", wanted.join(",")),
            );
        }
        let idle = (0..self.gpus.len()).filter(|position| !seen.gpus.contains(position));
        let idle: Vec<_> = idle
            .map(|position| gpu_label(&self.gpus[position]))
            .collect();
        if !idle.is_empty() {
            add(
                seen.gpus.is_empty(),
                format!("no image is loaded by {}; {targets}", listed(&idle)),
            );
        }
        misses
    }
}

/// `gfx908` for `MI100`, and `sm_75` for `7.5`. A target stands for itself.
fn processor_of(name: &str) -> Option<String> {
    if name.parse::<Target>().is_ok() || name.contains(['*', '?', ':']) {
        return None;
    }
    Some(name.parse::<Gpu>().ok()?.target().processor().to_owned())
}

impl Pattern {
    fn new(given: &str) -> Pattern {
        let text = processor_of(given).unwrap_or_else(|| given.to_lowercase());
        Pattern {
            given: given.to_owned(),
            target: text.parse().ok(),
            id: text.parse().ok(),
            glob: WildMatch::new(&text),
            text,
            has_matched: false.into(),
        }
    }

    fn matches(&self, image: &ImageInfo) -> bool {
        let target = image.target_name().to_lowercase();
        let id = image.id.as_ref();
        let processor = target.split(':').next().unwrap_or_default();
        self.glob.matches(&target)
            || self.glob.matches(processor)
            || id.is_some_and(|id| self.glob.matches(&id.as_str().to_lowercase()))
            || (self.id.as_ref().zip(id))
                .is_some_and(|(asked, id)| id.serves(asked) && asked.serves(id))
            || self
                .target
                .as_ref()
                .zip(image.label.as_ref())
                .is_some_and(|(asked, label)| {
                    let covers =
                        |label: &Target| asked == label || self.names_part_of(asked, label);
                    covers(label) || image.kind == Kind::Ptx && *asked == label.to_virtual()
                })
    }

    /// `sm_90` takes `sm_90a`, and `gfx908:xnack-` takes `gfx908:sramecc+:xnack-`.
    fn names_part_of(&self, asked: &Target, label: &Target) -> bool {
        let (mut parts, label_text) = (self.text.split(':'), label.to_string());
        asked.processor() == label.processor()
            && parts.next() == Some(label.processor())
            && parts.all(|feature| label_text.split(':').any(|own| own == feature))
    }
}

/// `*` stands for any text and `?` for any one character.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}
