//! `--target`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use gpu_code_object::Target;
use offload_bundle::EntryId;

use super::{Image, Kind};
use crate::message;
use crate::wording::listed;

struct Pattern {
    /// In lower case.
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
        let pattern = |word: &str| {
            let text = word.to_lowercase();
            Pattern {
                target: text.parse().ok(),
                id: text.parse().ok(),
                text,
                has_matched: false.into(),
            }
        };
        let patterns = patterns
            .iter()
            .flat_map(|text| text.split_whitespace())
            .map(pattern)
            .collect();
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
        let matching = self
            .patterns
            .iter()
            .filter(|pattern| pattern.matches(image));
        matching
            .map(|pattern| pattern.has_matched.store(true, Ordering::Relaxed))
            .count()
            > 0
    }

    /// Names the patterns that selected nothing, and returns false if that is all of them.
    pub fn report_misses(&self) -> bool {
        let missed = self
            .patterns
            .iter()
            .filter(|pattern| !pattern.has_matched.load(Ordering::Relaxed));
        let missed: Vec<_> = missed.map(|pattern| pattern.text.as_str()).collect();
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

impl Pattern {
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
