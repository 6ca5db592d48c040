//! The program's own walk: zip files, the search of sections, and all that can be nested.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the commands are left out")]

#[path = "../../src/input/mod.rs"]
mod input;
#[path = "../../src/limits.rs"]
mod limits;
#[path = "../../src/message.rs"]
mod message;
#[path = "../../src/printable.rs"]
mod printable;
#[path = "../../src/progress.rs"]
mod progress;
#[path = "../../src/shares.rs"]
mod shares;
#[path = "../../src/status.rs"]
mod status;
#[path = "../../src/sys/mod.rs"]
mod sys;
#[path = "../../src/usage.rs"]
mod usage;
#[path = "../../src/walk/mod.rs"]
mod walk;
#[path = "../../src/wording.rs"]
mod wording;

use walk::{Container, Depth, Options, Reader, Walk};

fn read_all(container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(String)) {
    let is_wanted = |_: &_| true;
    reader.read(container, is_wanted, |image, kind, payload| {
        assert!(
            payload.len() as u64 == image.size
                || kind == walk::Kind::LtoIr
                || image.compression.is_some()
        );
        emit(container.location(image).to_string());
        Ok(())
    });
}

libfuzzer_sys::fuzz_target!(
    // SAFETY: no other thread reads the environment yet.
    init: unsafe {
        std::env::set_var("OBUNDLE_MAX_SIZE", "4M");
        std::env::set_var("OBUNDLE_MAX_ENTRIES", "1000");
    },
    |data: &[u8]| {
        // Its members would be files of this machine.
        if data.starts_with(b"!<thin>") {
            return;
        }
        let options = Options { jobs: Some(1), ..Options::default() };
        let depth = [Depth::Payloads, Depth::Everything][data.len() % 2];
        let walk = Walk::new(&[], &options, depth).unwrap();
        let walk = walk.over("input".into(), data.to_vec().into());
        walk.items(read_all, |_| Ok(())).unwrap();
    }
);
