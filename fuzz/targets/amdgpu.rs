#![no_main]

use gpu_code_object::Format;

libfuzzer_sys::fuzz_target!(|data: &[u8]| obundle_fuzz::read_code_object(data, Format::Amdgpu));
