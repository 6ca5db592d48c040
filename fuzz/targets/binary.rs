#![no_main]

use std::num::NonZeroU32;

use offload_bundle::{Bundle, Format, binary};

fn pairs<'a>(bundle: &'a Bundle, data: &'a [u8]) -> Vec<(&'a str, &'a [u8])> {
    let entries = bundle.entries().iter();
    entries
        .map(|entry| (entry.id.as_str(), &data[entry.range()]))
        .collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    if let Ok(bundle) = binary::parse(data, &limits) {
        assert_eq!(Format::detect(data), Some(Format::Binary));
        let entries = pairs(&bundle, &data[..bundle.size() as usize]);
        let copy = binary::write(&entries, NonZeroU32::MIN).to_vec();
        assert_eq!(
            pairs(&binary::parse(&copy, &limits).unwrap(), &copy),
            entries
        );
    }
});
