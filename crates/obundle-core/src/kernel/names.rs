//! Kernel names, of which a library can have 400,000 copies at 2,000 characters each.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use regex::bytes::{Regex, RegexBuilder};
use xxhash_rust::xxh3::xxh3_128;

use crate::kernel::demangle::demangle;

/// An interned string. It compares and hashes by address, so only within one [`Names`].
#[derive(Clone)]
pub struct Name(Arc<Forms>);

struct Forms {
    mangled: Box<str>,
    demangled: OnceLock<Option<Box<str>>>,
}

impl Name {
    /// A name that equals no other. It saves the memory of [`Names`] where none is kept for long.
    pub fn unshared(text: &str) -> Name {
        Name(Arc::new(Forms {
            mangled: text.into(),
            demangled: OnceLock::new(),
        }))
    }

    /// The name as it is in the file.
    pub fn as_str(&self) -> &str {
        &self.0.mangled
    }

    /// The demangled name, or the name itself if it is not a mangled one.
    pub fn demangled(&self) -> &str {
        let demangled = self
            .0
            .demangled
            .get_or_init(|| demangle(self.as_str()).map(Into::into));
        demangled.as_deref().unwrap_or(self.as_str())
    }

    /// The demangled name for a table. Every kernel returns `void`, so that is left out.
    pub fn shown(&self) -> &str {
        self.demangled()
            .strip_prefix("void ")
            .unwrap_or(self.demangled())
    }

    /// Whether `regex` matches the name in any of its forms.
    pub fn matches(&self, regex: &Regex) -> bool {
        let is_match = |text: &str| regex.is_match(text.as_bytes());
        is_match(self.as_str()) || is_match(self.shown()) || is_match(self.demangled())
    }

    /// An order that is quick to compare, but differs from run to run.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Default for Name {
    fn default() -> Name {
        Name::unshared("")
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Keeps each distinct name once, and demangles it at most once.
#[derive(Default)]
pub struct Names {
    /// Split up so that threads seldom meet, and keyed by a hash that is made outside the lock.
    shards: [Mutex<HashMap<u128, Name>>; 16],
}

impl Names {
    /// The one [`Name`] for `text`.
    pub fn intern(&self, text: &str) -> Name {
        let key = xxh3_128(text.as_bytes());
        let shard = &self.shards[key as usize % self.shards.len()];
        let mut shard = shard.lock().unwrap_or_else(PoisonError::into_inner);
        shard
            .entry(key)
            .or_insert_with(|| Name::unshared(text))
            .clone()
    }
}

/// Parses a pattern for names. Classes and letter case are ASCII's: the Unicode tables would slow every start.
pub fn parse_pattern(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).unicode(false).build()
}
