#![no_main]

use std::hint::black_box;

use obundle_fuzz::pairs;
use offload_bundle::Format;
use offload_bundle::text::{self, Leader};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    black_box(Format::detect(data));
    for leader in [Leader::Slashes, Leader::Hash, Leader::Semicolon] {
        if let Ok(bundle) = text::parse(data, leader, &limits) {
            let entries = pairs(&bundle, data);
            let copy = text::write(&entries, leader).unwrap().to_vec();
            assert_eq!(
                pairs(&text::parse(&copy, leader, &limits).unwrap(), &copy),
                entries
            );
        }
    }
});
