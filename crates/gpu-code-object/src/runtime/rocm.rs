//! The releases of ROCm, and the rules in which they differ.
//!
//! "Run" means that the release's own libraries answered so, and "read" that only its source says
//! it. `fixtures/runtimes/hip.txt` has the answers.

use std::ops::RangeInclusive;

use self::Release::*;
use super::Span;
use crate::version::RocmVersion;

/// Releases that load alike, named for the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Release {
    /// Run: 5.2.3.
    V5_2,
    /// Run: 6.0.2 and 6.1.0. Read: 5.7.
    V5_7,
    /// Read.
    V6_2,
    /// Run: 6.3.3.
    V6_3,
    /// AMD's own build. Read.
    V6_4,
    /// Debian's build, which has the comgr of 7.0. Run: 6.4.3.
    V6_4Debian,
    /// Run: 7.0.0.
    V7_0,
    /// Run: 7.2.4.
    V7_2,
    /// Run: 7.14.
    V7_13,
}

const fn span(release: Release, first: (u32, u32), last: (u32, u32)) -> Span<Release, RocmVersion> {
    Span {
        release,
        first: RocmVersion::new(first.0, first.1),
        last: RocmVersion::new(last.0, last.1),
    }
}

pub(super) const RELEASES: &[Span<Release, RocmVersion>] = &[
    span(V5_2, (1, 0), (5, 2)),
    span(V5_7, (5, 7), (6, 1)),
    span(V6_2, (6, 2), (6, 2)),
    span(V6_3, (6, 3), (6, 3)),
    span(V6_4, (6, 4), (6, 4)),
    span(V6_4Debian, (6, 4), (6, 4)),
    span(V7_0, (7, 0), (7, 0)),
    span(V7_2, (7, 2), (7, 11)),
    span(V7_13, (7, 13), (u32::MAX, 0)),
];

/// The releases in which something holds.
pub(super) type Rule = RangeInclusive<Release>;

const fn from(first: Release) -> Rule {
    first..=V7_13
}

/// Code objects V2 and V3 load. Run.
pub(super) const CODE_OBJECT_V3: Rule = V5_2..=V7_0;
/// Code object V5 loads. Run.
pub(super) const CODE_OBJECT_V5: Rule = from(V5_7);
/// Code object V6 loads. Run.
pub(super) const CODE_OBJECT_V6: Rule = from(V6_3);

/// The loader takes generic code. Run.
pub(super) const GENERIC: Rule = from(V6_4);
/// Generic code is found in a compressed bundle. Run; that AMD's 6.4 misses it is read.
pub(super) const COMPRESSED_GENERIC: Rule = from(V6_4Debian);
/// HIP knows gfx1152 and gfx1153, as members of a family and by their code. Run.
pub(super) const GENERIC_FOR_GFX1152: Rule = from(V7_2);
/// HIP asks for generic code with the GPU's features, so that gfx906 misses gfx9-generic. Run.
pub(super) const GENERIC_NEEDS_SRAMECC: Rule = from(V7_2);
/// SPIR-V is found in a plain bundle. Run.
pub(super) const SPIRV: Rule = from(V7_0);
/// SPIR-V is found in a compressed bundle. Run.
pub(super) const COMPRESSED_SPIRV: Rule = from(V7_2);

/// How many bytes of a plain bundle HIP shows to comgr. Run.
pub(super) const MAX_PLAIN_TABLE: usize = 4096;
/// HIP reads each plain table itself, and not through comgr. Run.
pub(super) const OWN_PARSER: Rule = V5_2..=V5_2;
/// It does so if the bundle holds generic code. Run.
pub(super) const OWN_PARSER_FOR_GENERIC: Rule = V6_4..=V7_0;
/// HIP also asks for SPIR-V, so that comgr reads on after an answer, and passes over an empty one. Run.
pub(super) const ASKS_FOR_SPIRV: Rule = from(V6_4);

/// Compressed bundles load with header 2, and with header 1 and zlib. Run from 6.3. Before 6.2
/// they crash the process.
pub(super) const COMPRESSED: Rule = from(V6_2);
/// Header 3 loads. Run; for AMD's 6.4 it is not known.
pub(super) const HEADER_3: Rule = from(V6_4Debian);
/// In a compressed bundle, a triple of three fields hides its entry, and with nothing after it
/// fails the whole bundle. Run.
pub(super) const STRICT_IDS: Rule = from(V6_4);

/// kpack archives load. Read: an option in 7.12.
pub(super) const KPACK: Rule = from(V7_13);

/// The first version in which `rule` is sure to hold.
pub(super) fn first_version(rule: &Rule) -> RocmVersion {
    let is_sure = |span: &&Span<Release, RocmVersion>| {
        let builds = Span::covering(RELEASES, Some(span.first));
        builds.iter().all(|build| rule.contains(&build.release))
    };
    RELEASES.iter().find(is_sure).unwrap_or(&RELEASES[0]).first
}
