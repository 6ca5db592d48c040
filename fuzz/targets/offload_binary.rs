#![no_main]

use std::hint::black_box;

use offload_bundle::offload_binary::OffloadBinary;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(binary) = OffloadBinary::parse(data, &obundle_fuzz::limits()) {
        // Callers step from record to record by the size.
        assert!(binary.size() > 0);
        let record = &data[..binary.size() as usize];
        for image in binary.images() {
            black_box(&record[image.range.clone()]);
        }
    }
});
