#![no_main]

use gpu_code_object::{CubinFront, Format};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    obundle_fuzz::read_code_object(data, Format::Cubin);
    CubinFront::read(data);
});
