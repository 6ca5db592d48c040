//! Entry IDs: `kind-arch-vendor-os-env-processor:feature+:feature-`.

mod triple;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::{Error, Result};
use triple::Triple;

/// Real IDs are under 100 bytes. The bound keeps a damaged length from being believed.
pub(crate) const MAX_ID_LEN: u64 = 1024;

/// The name of a bundle entry, in any spelling that a clang from 14 on has used.
///
/// It keeps its text, and `==` compares that. [`serves`](Self::serves) compares meanings.
///
/// ```
/// use offload_bundle::{Dialect, EntryId};
///
/// let id: EntryId = "hip-amdgcn-amd-amdhsa-gfx90a:xnack+".parse()?;
/// assert_eq!((id.kind(), id.processor()), ("hip", "gfx90a"));
/// assert_eq!(id.dialect(), Dialect::Legacy);
/// assert_eq!(id.spelled(Dialect::Current), "hip-amdgcn-amd-amdhsa--gfx90a:xnack+");
/// # Ok::<(), offload_bundle::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    text: Box<str>,
    /// The kind and the four fields of the triple.
    fields: [Range<u16>; 5],
    /// The processor and its features.
    target: Range<u16>,
    dialect: Dialect,
}

/// The generation of LLVM that spells IDs a certain way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// Up to LLVM 19: a triple may have three fields, and empty fields stay empty.
    Legacy,
    /// After LLVM 19: a triple has four fields and is normalised.
    Current,
}

impl FromStr for EntryId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || Error::InvalidId(text.to_owned());
        if text.len() as u64 > MAX_ID_LEN || text.contains('\0') {
            return Err(invalid());
        }
        // Processors (`gfx10-3-generic`) and features (`xnack-`) hold dashes of their own.
        let features_at = text.find(':').unwrap_or(text.len());
        let mut fields = [const { 0..0 }; 5];
        let (mut count, mut at) = (0, 0);
        for field in text[..features_at].split('-').take(5) {
            if count >= 2 && (field.starts_with("gfx") || field.starts_with("sm_")) {
                break;
            }
            fields[count] = at as u16..(at + field.len()) as u16;
            count += 1;
            at += field.len() + 1;
        }
        if fields[0].is_empty() || count < 2 {
            return Err(invalid());
        }
        let rest = text[at.min(features_at)..].trim_start_matches('-');
        // LLVM 19 puts a dash after a processor that it does not know.
        let target = if rest.contains(':') {
            rest
        } else {
            rest.trim_end_matches('-')
        };
        let start = text.len() - rest.len();
        Ok(EntryId {
            text: text.into(),
            fields,
            target: start as u16..(start + target.len()) as u16,
            dialect: if count < 5 {
                Dialect::Legacy
            } else {
                Dialect::Current
            },
        })
    }
}

impl EntryId {
    pub(crate) fn from_stored(bytes: &[u8]) -> Result<Self> {
        let parsed = str::from_utf8(bytes)
            .ok()
            .and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| {
            let shown = &bytes[..bytes.len().min(100)];
            Error::InvalidStoredId(String::from_utf8_lossy(shown).into_owned())
        })
    }

    /// The ID as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The offload kind, such as `host`, `hip`, `hipv4` or `openmp`.
    pub fn kind(&self) -> &str {
        self.part(&self.fields[0])
    }

    /// Whether the kind is `host`.
    pub fn is_host(&self) -> bool {
        self.kind() == "host"
    }

    /// Whether the kind is `hip` or `hipv4`.
    pub fn is_hip(&self) -> bool {
        matches!(self.kind(), "hip" | "hipv4")
    }

    /// Architecture, vendor, operating system and environment as written; empty where left out.
    pub fn triple(&self) -> [&str; 4] {
        [1, 2, 3, 4].map(|index| self.part(&self.fields[index]))
    }

    /// Whether LLVM knows the triple's architecture.
    pub fn has_known_architecture(&self) -> bool {
        Triple(self.triple()).known_architecture().is_some()
    }

    /// The processor with its features, such as `gfx908:xnack-`. It may be empty.
    pub fn target_id(&self) -> &str {
        self.part(&self.target)
    }

    /// The processor alone. It need not be one that exists.
    pub fn processor(&self) -> &str {
        self.target_id().split(':').next().unwrap_or_default()
    }

    /// The features with their signs, such as `xnack-`, in written order.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.target_id().split(':').skip(1)
    }

    /// [`Dialect::Legacy`] if only an old LLVM accepts this spelling.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The six-field form that a bundler of the given generation stores.
    pub fn spelled(&self, dialect: Dialect) -> String {
        let triple = match dialect {
            Dialect::Legacy => Triple(self.triple()),
            Dialect::Current => Triple(self.triple()).normalized(),
        };
        format!(
            "{}-{}-{}",
            self.kind(),
            triple.0.join("-"),
            self.target_id()
        )
    }

    /// A string that is equal for two IDs exactly when they name the same target.
    ///
    /// Spelling and the order of features do not count; `hip` and `hipv4` stay apart.
    pub fn identity(&self) -> String {
        let mut features: Vec<_> = self.features().collect();
        features.sort_unstable();
        let triple = self.triple_meaning().0.join("-");
        format!(
            "{}-{triple}-{}:{}",
            self.kind(),
            self.processor(),
            features.join(":")
        )
    }

    /// Whether an entry stored under this ID answers `request`.
    ///
    /// A feature that the entry leaves out means "any", so `gfx906` serves `gfx906:xnack+`, but
    /// not the other way round.
    pub fn serves(&self, request: &EntryId) -> bool {
        (self.kind() == request.kind() || self.is_hip() && request.is_hip())
            && self.serves_target(request)
    }

    /// Like [`serves`](Self::serves), but HIP and OpenMP entries also stand in for each other.
    pub fn serves_hip_or_openmp(&self, request: &EntryId) -> bool {
        let pairs = |id: &EntryId| id.is_hip() || id.kind() == "openmp";
        (self.kind() == request.kind() || pairs(self) && pairs(request))
            && self.serves_target(request)
    }

    fn serves_target(&self, request: &EntryId) -> bool {
        let same_triple = || {
            self.triple() == request.triple() || self.triple_meaning() == request.triple_meaning()
        };
        self.processor() == request.processor()
            && self
                .features()
                .all(|feature| request.features().any(|asked| asked == feature))
            && same_triple()
    }

    /// The subarchitecture in `amdgpu9.06` says nothing that a processor does not.
    fn triple_meaning(&self) -> Triple<'_> {
        let mut triple = Triple(self.triple());
        if triple.is_amdgpu() && !self.processor().is_empty() {
            triple.0[0] = "amdgcn";
        }
        triple.meaning()
    }

    fn part(&self, range: &Range<u16>) -> &str {
        &self.text[range.start.into()..range.end.into()]
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Finds two IDs that may not share a bundle, such as `gfx906` and `gfx906:xnack+`.
///
/// This is LLVM's rule: among the IDs for one processor, none may name a feature that the first
/// in byte order leaves out.
pub fn find_conflict<'a>(
    ids: impl IntoIterator<Item = &'a EntryId>,
) -> Option<(&'a EntryId, &'a EntryId)> {
    let mut groups: BTreeMap<_, Vec<&EntryId>> = BTreeMap::new();
    for id in ids {
        let key = (id.kind(), id.triple_meaning(), id.processor());
        groups.entry(key).or_default().push(id);
    }
    let names = |id: &'a EntryId| id.features().map(|name| name.trim_end_matches(['+', '-']));
    groups.into_values().find_map(|mut group| {
        group.sort_by_key(|id| id.target_id());
        let first = group[0];
        let adds_feature =
            |other: &&'a EntryId| names(other).any(|name| !names(first).any(|own| own == name));
        Some((first, group.into_iter().find(adds_feature)?))
    })
}
