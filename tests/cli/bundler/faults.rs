//! Whatever befalls a run, each output is the old one or the whole new one, with nothing beside it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::outputs::set_mode;
use super::*;
use crate::util::Running;
use crate::util::faults::{Before, make_fifo, unless_stuck};

/// More than a pipe holds, and enough to be mapped.
const LARGE: usize = 2 << 20;

/// A write fails part of the way through, just as on a full disk.
#[test]
fn a_file_size_limit_is_an_error_in_every_layout() {
    let dir = Dir::with(&["amd/h.o"]);
    let plain = craft::bundle(&[(HOST, b"host"), (GFX906, &craft::noise(3, LARGE))]);
    dir.write("host", dir.read("h.o"))
        .write("device", craft::noise(3, LARGE))
        .write("packed", craft::Ccob::new(3, craft::ZSTD, &plain).bytes())
        .write("lib.a", craft::archive(&[("a.o", &plain)]))
        .write("plain", plain);
    let before = Before::of(&dir);
    let bundling =
        ["bc", "bc -compress", "s", "o"].map(|kind| format!("{} -output=big", bundle_pair(kind)));
    // The small output is complete by the time the large one fails.
    let unbundling = ["o -input=plain", "o -input=packed", "a -input=lib.a"].map(|input| {
        format!("-unbundle -type={input} -targets={HOST},{GFX906} -output=out -output=big")
    });
    for line in bundling.iter().chain(&unbundling) {
        dir.command_after("ulimit -f 64", line)
            .run()
            .fails_with("'big': File too large");
        before.assert_unchanged(&dir);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_stdout_fails_before_any_file_is_replaced() {
    let dir = inputs();
    let before = Before::of(&dir);
    let unbundle =
        format!("-unbundle -type=o -input=pair -targets={HOST},{GFX906} -output=out -output=-");
    for line in [&unbundle, "-list -type=o -input=pair", "-version"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        dir.command(line)
            .stdout(full)
            .run()
            .fails_with("No space left on device");
        before.assert_unchanged(&dir);
    }
}

/// Starts a run that has written `out` and `others` more files to the side, and is now stuck in
/// the middle of its last output, a FIFO.
fn stuck_mid_write(others: usize) -> (Dir, Before, Running, File) {
    let dir = Dir::new();
    dir.write(
        "in",
        craft::bundle(&[(HOST, b"host"), (GFX906, &craft::noise(4, LARGE))]),
    );
    let fifo = make_fifo(&dir, "fifo");
    let before = Before::of(&dir);
    let line =
        format!("-unbundle -type=o -input=in -targets={HOST},{GFX906} -output=out -output=fifo");
    let more =
        (0..others).flat_map(|index| [format!("-targets={HOST}"), format!("-output={index}")]);
    let running = dir.command(&line).args(more).heeding_signals().spawn();
    let mut pipe = unless_stuck(move || File::open(fifo).unwrap());
    pipe.read_exact(&mut [0; 100]).unwrap();
    (dir, before, running, pipe)
}

#[test]
fn a_signal_removes_even_the_temporary_files_that_have_names() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let (dir, before, running, _pipe) = stuck_mid_write(300);
        assert!(dir.names(".").len() > before.0.len());
        kill_process(Pid::from_child(&running.child), signal).unwrap();
        assert_eq!(running.wait().status.signal(), Some(signal.as_raw()));
        before.assert_unchanged(&dir);
    }
}

/// Elsewhere a temporary file has to have a name.
#[cfg(target_os = "linux")]
#[test]
fn sigkill_leaves_nothing_behind() {
    let (dir, before, mut running, _pipe) = stuck_mid_write(10);
    running.child.kill().unwrap();
    assert_eq!(running.wait().status.signal(), Some(libc::SIGKILL));
    before.assert_unchanged(&dir);
}

#[test]
fn a_reader_that_goes_away_fails_the_run() {
    let (dir, before, running, pipe) = stuck_mid_write(300);
    drop(pipe);
    running.wait().exits(1);
    before.assert_unchanged(&dir);
}

#[test]
fn of_two_writers_of_one_path_the_later_wins_whole() {
    let (dir, before, running, mut pipe) = stuck_mid_write(0);
    dir.run(&format!(
        "-unbundle -type=o -input=in -targets={GFX906} -output=out"
    ))
    .succeeds_quietly();
    assert!(dir.read("out") == craft::noise(4, LARGE));
    pipe.read_to_end(&mut Vec::new()).unwrap();
    running.wait().succeeds_quietly();
    assert_eq!((dir.text("out"), dir.names(".")), ("host".into(), before.0));
}

#[test]
fn writers_that_race_to_create_one_path_all_succeed() {
    let dir = Dir::new();
    let payloads: Vec<_> = (0..8)
        .map(|seed| craft::noise(seed, 200_000 + seed as usize))
        .collect();
    let start = |payload: &Vec<u8>| {
        let line = format!("-type=bc -targets={GFX906} -input=- -output=out");
        dir.command(&line).stdin(&payload[..]).spawn()
    };
    for running in Vec::from_iter(payloads.iter().map(start)) {
        running.wait().succeeds_quietly();
    }
    let written = dir.read("out");
    assert!(
        payloads
            .iter()
            .any(|payload| written == craft::bundle(&[(GFX906, payload)]))
    );
    assert_eq!(dir.names("."), ["out"]);
}

#[test]
fn an_input_that_shrinks_is_an_error() {
    // The end of a last page reads as zeros, where the loss of whole pages raises a signal.
    for new_len in [0, LARGE as u64 - 10] {
        for kind in ["bc", "bc -compress", "s", "o"] {
            let dir = Dir::new();
            dir.write("host", craft::noise(5, LARGE));
            let fifo = make_fifo(&dir, "device");
            let before = Before::of(&dir);
            let running = dir.command(&bundle_pair(kind)).arg("-output=out").spawn();
            // Inputs are opened in order, so the first is mapped by now.
            let pipe = unless_stuck(move || File::create(fifo).unwrap());
            let host = File::options().write(true).open(dir.path("host")).unwrap();
            host.set_len(new_len).unwrap();
            drop(pipe);
            running.wait().fails_with("'host': the file shrank");
            before.assert_unchanged(&dir);
        }
    }
}

#[test]
fn an_unwritable_directory_or_file_is_an_error() {
    let dir = inputs();
    // Root may write anywhere, so it runs a copy of the program as nobody.
    dir.run("shim .").succeeds();
    dir.write("open/locked", "old")
        .write("open/free", "old")
        .write("closed/old", "old");
    for name in dir.names(".").iter().map(String::as_str).chain(["."]) {
        set_mode(&dir, name, 0o755);
    }
    let modes = [
        ("open", 0o777),
        ("open/free", 0o666),
        ("open/locked", 0o444),
        ("closed/old", 0o666),
        ("closed", 0o555),
    ];
    for (name, mode) in modes {
        set_mode(&dir, name, mode);
    }
    for output in ["closed/new", "closed/old", "open/locked"] {
        let line = format!(
            "-unbundle -type=o -input=pair -targets={HOST},{GFX906} -output=open/free -output={output}"
        );
        let mut run = dir.command_of(dir.path("clang-offload-bundler"), &line);
        if geteuid().is_root() {
            run.command.uid(65534).gid(65534);
        }
        run.run()
            .fails_with(&format!("'{output}': Permission denied"));
    }
    for (name, _) in modes.iter().filter(|(name, _)| name.contains('/')) {
        assert_eq!(fs::read(dir.path(name)).unwrap(), b"old");
    }
    assert_eq!(
        [dir.names("open"), dir.names("closed")].concat(),
        ["free", "locked", "old"]
    );
    set_mode(&dir, "closed", 0o755);
}
