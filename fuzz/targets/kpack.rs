#![no_main]

#[path = "../../src/walk/kpack/reference.rs"]
mod reference;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let paths = reference::search_paths(data);
    assert!(paths.len() <= reference::MAX_NAMED);
    assert!(paths.iter().all(|path| path.len() < data.len()));
});
