#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if data.starts_with(b"\x7fELF") {
        obundle_fuzz::edit_object(data);
    }
});
