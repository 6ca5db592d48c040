#![no_main]

use std::hint::black_box;

use gpu_code_object::{Gpu, Target, stable_name};

libfuzzer_sys::fuzz_target!(|text: &str| {
    black_box(stable_name(text));
    if let Ok(target) = text.parse::<Target>() {
        assert_eq!(target.to_string().parse::<Target>().unwrap(), target);
        black_box((target.vendor(), target.processor(), target.to_virtual()));
    }
    // Finding the nearest names takes a thousand times as long as the rest.
    if text.len() > 40 {
        return;
    }
    match text.parse::<Gpu>() {
        Ok(gpu) => {
            black_box((gpu.to_string(), gpu.compiler_flag(), gpu.product()));
            black_box((gpu.assumed_features(), gpu.alternatives()));
        }
        Err(error) => drop(error.to_string()),
    }
    black_box(text.parse().ok().and_then(Gpu::from_kfd_version));
});
