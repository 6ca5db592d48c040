#![no_main]

use std::hint::black_box;

use offload_bundle::{Dialect, EntryId, find_conflict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let ids: Vec<EntryId> = text.lines().filter_map(|line| line.parse().ok()).collect();
    black_box(find_conflict(&ids));
    for id in &ids {
        assert!(id.serves(id));
        black_box((id.has_known_architecture(), ids[0].serves_hip_or_openmp(id)));
        for dialect in [Dialect::Legacy, Dialect::Current] {
            // Padding can take an ID past the longest that is accepted.
            if let Ok(stored) = id.spelled(dialect).parse::<EntryId>() {
                assert_eq!(stored.spelled(dialect), stored.as_str());
                assert_eq!(stored.identity(), id.identity());
                assert!(stored.serves(id));
            }
        }
    }
});
