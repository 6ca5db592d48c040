#![no_main]
#![allow(dead_code)]

#[path = "../../src/dropin/packager/arguments.rs"]
mod arguments;
#[path = "../../src/dropin"]
mod dropin {
    pub mod bundler {
        pub mod syntax;
    }
}

use arguments::{Parsed, parse};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let words = Vec::from_iter(data.split(|byte| *byte == b' ').map(<[u8]>::to_vec));
    match parse(&words, "packager") {
        Parsed::Arguments(arguments) => {
            let mut keys = arguments
                .images
                .iter()
                .flat_map(|image| image.strings.keys());
            assert!(keys.all(|key| !key.contains(&b',') && !key.contains(&b'=')));
        }
        Parsed::Errors(errors) => assert!(!errors.is_empty()),
        Parsed::Help | Parsed::Version => {}
    }
});
