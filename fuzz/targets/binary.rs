#![no_main]

use std::num::NonZeroU32;

use obundle_fuzz::pairs;
use offload_bundle::{Format, binary};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    if let Ok(bundle) = binary::parse(data, &limits) {
        assert_eq!(Format::detect(data), Some(Format::Binary));
        let entries = pairs(&bundle, &data[..bundle.size() as usize]);
        let copy = binary::write(&entries, NonZeroU32::MIN).unwrap().to_vec();
        assert_eq!(
            pairs(&binary::parse(&copy, &limits).unwrap(), &copy),
            entries
        );
    }
});
