//! Choosing images by target and kind.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use gpu_code_object::{Gpu, Target, split_gpu_list};
use offload_bundle::EntryId;

use crate::format::image_info::{ImageInfo, Kind};

#[derive(Debug)]
struct Pattern {
    given: String,
    /// In lower case, and with a GPU replaced by its processor.
    text: String,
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
    present: Mutex<BTreeSet<(Option<Target>, String)>>,
    /// Of the images that the patterns admit.
    kinds_seen: Mutex<BTreeSet<&'static str>>,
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

    /// Whether it admits every image.
    pub fn is_everything(&self) -> bool {
        self.patterns.is_empty() && self.kinds.is_empty()
    }

    pub(crate) fn admits(&self, image: &ImageInfo) -> bool {
        if !self.admits_target(image) {
            return false;
        }
        if self.kinds.is_empty() {
            return true;
        }
        let kind = image.kind.name();
        let mut seen = self
            .kinds_seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        seen.insert(kind);
        self.kinds.iter().any(|wanted| wanted.name() == kind)
    }

    fn admits_target(&self, image: &ImageInfo) -> bool {
        if self.patterns.is_empty() {
            return true;
        }
        if let Some(target) = &image.target {
            let mut present = self.present.lock().unwrap_or_else(PoisonError::into_inner);
            present.insert((image.label.clone(), target.to_string()));
        }
        let mut is_admitted = false;
        for pattern in self
            .patterns
            .iter()
            .filter(|pattern| pattern.matches(image))
        {
            pattern.has_matched.store(true, Ordering::Relaxed);
            is_admitted = true;
        }
        is_admitted
    }

    /// The patterns that have matched no image so far, as they were given.
    pub fn unmatched(&self) -> Vec<&str> {
        let patterns = self.patterns.iter();
        let missed = patterns.filter(|pattern| !pattern.has_matched.load(Ordering::Relaxed));
        missed.map(|pattern| pattern.given.as_str()).collect()
    }

    /// Whether there are patterns, and none of them has matched.
    pub fn has_matched_nothing(&self) -> bool {
        !self.patterns.is_empty() && self.unmatched().len() == self.patterns.len()
    }

    /// If none of the kinds has matched so far, their names and those that were seen instead.
    pub fn missed_kinds(&self) -> Option<[Vec<&'static str>; 2]> {
        let seen = self
            .kinds_seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let wanted = Vec::from_iter(self.kinds.iter().map(|kind| kind.name()));
        let is_missed = !wanted.is_empty() && !wanted.iter().any(|kind| seen.contains(kind));
        is_missed.then(|| [wanted, Vec::from_iter(seen.iter().copied())])
    }

    /// The targets that the patterns have been tried on, in the order of GPUs.
    pub fn targets_seen(&self) -> Vec<String> {
        let present = self.present.lock().unwrap_or_else(PoisonError::into_inner);
        present.iter().map(|(_, name)| name.clone()).collect()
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
            text,
            has_matched: false.into(),
        }
    }

    fn matches(&self, image: &ImageInfo) -> bool {
        let target = image.target_name().to_lowercase();
        let id = image.id.as_ref();
        let processor = target.split(':').next().unwrap_or_default();
        glob(&self.text, &target)
            || glob(&self.text, processor)
            || id.is_some_and(|id| glob(&self.text, &id.as_str().to_lowercase()))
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

/// `*` stands for any text and `?` for any one byte.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut p, mut t, mut retry) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), retry) {
            (Some(b'*'), _) => (p, retry) = (p + 1, Some((p + 1, t))),
            (Some(&wanted), _) if wanted == b'?' || wanted == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, from))) => {
                (p, t, retry) = (after_star, from + 1, Some((after_star, from + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}
