#![no_main]

use std::hint::black_box;

use offload_bundle::Method;
use offload_bundle::fatbin::{Change, Encoding, Fatbin};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    let Ok(fatbin) = Fatbin::parse(data, &limits) else {
        return;
    };
    let mut buffer = Vec::new();
    for entry in fatbin.entries() {
        if let Ok(payload) = entry.payload(&mut buffer) {
            for image in entry.images() {
                black_box(&payload[image.range.clone()]);
            }
        }
        let change = |number| {
            if number % 2 == 0 {
                Change::Keep
            } else {
                Change::Remove
            }
        };
        let changes: Vec<_> = (0..entry.images().len()).map(change).collect();
        if let Ok(body) = entry.rewrite(&changes, Encoding::new(Some(Method::Zstd))) {
            let file = [
                &0x0010_0001_ba55_ed50_u64.to_le_bytes()[..],
                &(body.len() as u64).to_le_bytes(),
                &body,
            ]
            .concat();
            assert_eq!(
                Fatbin::parse(&file, &limits).unwrap().size(),
                file.len() as u64
            );
        }
    }
});
