#![no_main]

use obundle_fuzz::rewrite;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if data.starts_with(b"\x7fELF") {
        rewrite::rewrite_containers(data);
    }
});
