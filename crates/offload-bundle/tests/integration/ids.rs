//! The normalisation and matching of entry IDs.

use offload_bundle::{Dialect, EntryId, find_conflict};

use super::*;

/// A setting for `sramecc` and one for `xnack`.
type Features = [Option<bool>; 2];

/// Known, unknown, empty and missing fields, in any place.
fn any_id() -> impl Strategy<Value = EntryId> {
    "(host|hip|hipv4|openmp)-(x86_64|amd64|amdgcn|armv7a|z)\
     (-(|unknown|pc|amd|none|linux|amdhsa|win32|mingw32|gnu|eabi|z)){0,3}\
     (-{1,2}(|gfx906|gfx10-3-generic|sm_70|generic)(:(xnack|sramecc)[+-]){0,2})?"
        .prop_map(|text| text.parse().unwrap())
}

fn gpu(spelling: &str, processor: &str, features: Features, reversed: bool) -> EntryId {
    let sign = |on| if on { '+' } else { '-' };
    let mut named: Vec<_> = (["sramecc", "xnack"].iter().zip(features))
        .filter_map(|(name, setting)| Some(format!(":{name}{}", sign(setting?))))
        .collect();
    if reversed {
        named.reverse();
    }
    format!("{spelling}{processor}{}", named.concat())
        .parse()
        .unwrap()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn normalising_is_idempotent_and_keeps_the_meaning(id in any_id()) {
        for dialect in [Dialect::Legacy, Dialect::Current] {
            let stored: EntryId = id.spelled(dialect).parse()?;
            prop_assert_eq!(stored.spelled(dialect), stored.as_str());
            prop_assert_eq!(stored.target_id(), id.target_id());
            prop_assert_eq!(stored.identity(), id.identity());
            prop_assert!(stored.serves(&id) && id.serves(&stored));
        }
    }

    #[test]
    fn an_entry_serves_requests_that_repeat_its_features(
        spellings in vec("hip(v4)?-amdgcn-amd-amdhsa-(-|unknown-)?", 2),
        processors in vec("gfx(90|906|9-generic)", 2),
        stored: Features,
        asked: Features,
        reversed: bool,
    ) {
        let entry = gpu(&spellings[0], &processors[0], stored, false);
        let request = gpu(&spellings[1], &processors[1], asked, reversed);
        let agrees = (0..2).all(|index| stored[index].is_none() || stored[index] == asked[index]);
        prop_assert_eq!(entry.serves(&request), processors[0] == processors[1] && agrees);
    }
}

#[test]
fn conflicts_follow_llvms_lopsided_rule() {
    for (targets, conflicts) in [
        (["gfx906:xnack+", "gfx906"], true),
        (["gfx906:xnack+", "gfx908"], false),
        (["gfx906:xnack+", "gfx906:xnack-"], false),
        (["gfx906:xnack+", "gfx906:sramecc+:xnack+"], false),
        (["gfx906:sramecc+", "gfx906:sramecc+:xnack+"], true),
    ] {
        let ids = targets.map(|target| gpu("hip-amdgcn-amd-amdhsa--", target, [None; 2], false));
        assert_eq!(find_conflict(&ids).is_some(), conflicts, "{targets:?}");
    }
}

/// Found by fuzzing.
#[test]
fn a_vendor_that_looks_like_a_system_is_normalised_once() {
    let normalised = |text: &str| text.parse::<EntryId>().unwrap().spelled(Dialect::Current);
    let once = normalised("hip-amdgcn-uefiamd-amdhsa-uefig");
    assert_eq!(normalised(&once), once);
}
