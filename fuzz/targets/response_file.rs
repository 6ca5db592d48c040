#![no_main]

use obundle_core::io::response_file::{Quoting, split};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for quoting in [Quoting::Gnu, Quoting::Windows] {
        let words = split(data, quoting);
        assert!(words.iter().all(|word| !word.is_empty()));
        // A unit of UTF-16 becomes at most three bytes.
        assert!(words.concat().len() <= data.len() * 3 / 2);
    }
});
