#![no_main]

use offload_bundle::host::{Strip, Strippable};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(file) = Strippable::parse(data) else {
        return;
    };
    for (debug, symbols) in [(true, false), (false, true), (true, true)] {
        let what = Strip { debug, symbols };
        file.len_of(what);
        let Ok(Some(plan)) = file.strip(what) else {
            continue;
        };
        let new = plan.to_vec();
        assert!(new.len() <= data.len());
        for (range, start) in file.check_stripped(&new).unwrap() {
            assert!(data[range.clone()] == new[start..][..range.len()]);
        }
        let again = Strippable::parse(&new).unwrap().strip(what);
        assert!(matches!(again, Ok(None)));
    }
    let _ = file.check_stripped(&data[..data.len() / 2]);
});
