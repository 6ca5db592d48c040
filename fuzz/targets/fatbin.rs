#![no_main]

use std::hint::black_box;

use offload_bundle::fatbin::Fatbin;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let limits = obundle_fuzz::limits();
    black_box(Fatbin::candidates(data).count());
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
    }
    if let Ok(plan) = fatbin.retain(|number| number % 2 == 0) {
        assert!(plan.len() <= fatbin.size());
        assert_eq!(
            Fatbin::parse(&plan.to_vec(), &limits).unwrap().size(),
            plan.len()
        );
    }
});
