//! `--target`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use gpu_code_object::{Gpu, Target};
use offload_bundle::EntryId;

use super::{Image, Kind};
use crate::message;
use crate::wording::listed;

struct Pattern {
    given: String,
    /// In lower case, and with a GPU replaced by its processor.
    text: String,
    target: Option<Target>,
    id: Option<EntryId>,
    has_matched: AtomicBool,
}

pub(super) struct Selection {
    patterns: Vec<Pattern>,
    present: Mutex<BTreeSet<(Option<Target>, String)>>,
}

impl Selection {
    pub fn new(patterns: &[String]) -> Selection {
        let mut words = Vec::new();
        for text in patterns {
            // The name of a product has blanks of its own.
            match processor_of(text) {
                Some(_) => words.push(text.trim()),
                None => words.extend(text.split_whitespace()),
            }
        }
        let patterns = words.into_iter().map(Pattern::new).collect();
        Selection {
            patterns,
            present: Mutex::default(),
        }
    }

    pub fn admits(&self, image: &Image) -> bool {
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

    /// Names the patterns that selected nothing, and returns false if that is all of them.
    pub fn report_misses(&self) -> bool {
        let missed = self
            .patterns
            .iter()
            .filter(|pattern| !pattern.has_matched.load(Ordering::Relaxed));
        let missed: Vec<_> = missed.map(|pattern| pattern.given.as_str()).collect();
        if missed.is_empty() {
            return true;
        }
        let present = self.present.lock().unwrap_or_else(PoisonError::into_inner);
        let present = match present
            .iter()
            .map(|(_, name)| name.as_str())
            .collect::<Vec<_>>()
        {
            names if names.is_empty() => "no device code was found".to_owned(),
            names => format!("the targets present are {}", names.join(", ")),
        };
        let some_matched = missed.len() < self.patterns.len();
        let report = if some_matched {
            message::warning
        } else {
            message::error
        };
        report(format!("nothing matches {}; {present}", listed(&missed)));
        some_matched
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

    fn matches(&self, image: &Image) -> bool {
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
                    covers(label) || image.kind == Some(Kind::Ptx) && *asked == label.to_virtual()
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
fn glob(pattern: &str, text: &str) -> bool {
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
