//! The native commands under faults: each output is the old one or the whole new one.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle, noise};
use crate::util::faults::{Before, make_fifo, unless_stuck};
use crate::util::fixture_bytes;

/// A write fails part of the way through, just as on a full disk.
#[test]
fn a_file_size_limit_leaves_every_output_as_it_was() {
    let dir = Dir::with(&["amd/k908.co", "amd/mixed.so"]);
    dir.write("k908.co.0.gfx908.co", "old")
        .write("obundle.1", "old");
    let before = Before::of(&dir);
    for line in [
        "bundle k908.co -o out",
        "bundle k908.co --compress -o out",
        "unbundle k908.co -o .",
        "prune mixed.so -k gfx908 -o out",
        "size k908.co --html out",
        "man .",
    ] {
        dir.command_after("ulimit -f 1", line)
            .run()
            .exits(2)
            .says("File too large");
        before.assert_unchanged(&dir);
    }
    assert_eq!(
        [dir.text("k908.co.0.gfx908.co"), dir.text("obundle.1")],
        ["old"; 2]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_stdout_is_an_error() {
    let dir = Dir::with(&["amd/k908.co"]);
    for command in [
        "list",
        "kernels",
        "kernels --json",
        "check -g MI100",
        "size --csv",
        "diff k908.co",
        "verify",
        "unbundle -o -",
        "prune -n -k MI100",
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let run = dir
            .command(&format!("{command} k908.co"))
            .stdout(full)
            .run();
        run.exits(2).says("No space left on device");
    }
}

#[test]
fn an_input_that_shrinks_is_an_error() {
    let code = fixture_bytes("amd/k908.co");
    // The end of a last page reads as zeros, where the loss of whole pages raises a signal.
    for new_len in [0, code.len() as u64 - 10] {
        for command in [
            "list",
            "kernels",
            "check -g MI100",
            "size",
            "verify",
            "unbundle -o images",
            "bundle -o out",
        ] {
            let dir = Dir::new();
            dir.write("in", &code).write("images/out", "old");
            let fifo = make_fifo(&dir, "fifo");
            let before = Before::of(&dir);
            let second = if command.starts_with("bundle") {
                "gfx906=fifo"
            } else {
                "fifo"
            };
            let running = dir.command(&format!("{command} in {second}")).spawn();
            // Inputs are opened in order, so the first is mapped by now.
            let pipe = unless_stuck(move || File::create(fifo).unwrap());
            let input = File::options().write(true).open(dir.path("in")).unwrap();
            input.set_len(new_len).unwrap();
            drop(pipe);
            running.wait().exits(2).says("the file shrank");
            before.assert_unchanged(&dir);
            assert_eq!(dir.names("images"), ["out"]);
        }
    }
}

#[test]
fn an_input_that_is_overwritten_is_an_error() {
    let code = fixture_bytes("amd/k908.co");
    for command in [
        "kernels in fifo",
        "unbundle in fifo -o .",
        "bundle in gfx906=fifo -o out",
    ] {
        let dir = Dir::new();
        let input = File::options()
            .write(true)
            .open(dir.write("in", &code).path("in"))
            .unwrap();
        input.set_modified(std::time::UNIX_EPOCH).unwrap();
        let fifo = make_fifo(&dir, "fifo");
        let before = Before::of(&dir);
        let running = dir.command(command).spawn();
        let pipe = unless_stuck(move || File::create(fifo).unwrap());
        (&input).write_all(&code).unwrap();
        drop(pipe);
        running.wait().exits(2).says("the file changed");
        before.assert_unchanged(&dir);
    }
}

#[test]
fn no_image_takes_its_place_until_all_are_written() {
    let dir = Dir::with(&["amd/v5.co", "amd/k908.co"]);
    let names = ["out/v5.co.0.gfx906.co", "out/k908.co.0.gfx908.co"];
    dir.run("unbundle v5.co k908.co -o out").succeeds();
    names
        .iter()
        .for_each(|name| assert!(dir.has(name) && dir.write(name, "old").has(name)));
    dir.command_after("ulimit -f 10", "unbundle -j1 v5.co k908.co -o out")
        .run()
        .exits(2);
    assert_eq!(names.map(|name| dir.text(name)), ["old"; 2]);
}

/// The images have been written aside, most of them under temporary names, and wait for their turn.
#[test]
fn a_signal_leaves_no_part_of_an_extraction() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let dir = Dir::new();
        let payload = noise(1, 8000);
        dir.write(
            "in",
            Ccob::new(3, ZSTD, &bundle(&[(GFX906, &payload[..]); 400])).bytes(),
        );
        let fifo = make_fifo(&dir, "fifo");
        let running = dir
            .command("unbundle -j2 --no-verify in fifo -o out")
            .heeding_signals()
            .spawn();
        let _pipe = unless_stuck(move || File::create(fifo).unwrap());
        let out = dir.path("out");
        unless_stuck(move || {
            while std::fs::read_dir(&out).unwrap().next().is_none() {
                std::thread::yield_now();
            }
        });
        kill_process(Pid::from_child(&running.child), signal).unwrap();
        assert_eq!(running.wait().status.signal(), Some(signal.as_raw()));
        assert_eq!(dir.names("out"), [""; 0]);
    }
}
