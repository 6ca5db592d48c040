#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // This takes in PE files too.
    if !data.starts_with(b"\x7fELF") {
        obundle_fuzz::edit_object(data);
    }
});
