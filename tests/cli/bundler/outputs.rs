//! What kinds of file an output may be, and the permissions that it gets.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use super::*;
use crate::util::faults::{make_fifo, unless_stuck};

fn mode(dir: &Dir, name: &str) -> u32 {
    fs::metadata(dir.path(name)).unwrap().permissions().mode() & 0o7777
}

pub fn set_mode(dir: &Dir, name: &str, mode: u32) {
    fs::set_permissions(dir.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn modes_follow_the_umask_as_with_llvm() {
    let dir = Dir::with(&["amd/h.o", "amd/f.a"]);
    set_mode(&dir, "h.o", 0o775);
    let binary = format!("-type=bc -targets={HOST} -input=h.o");
    let sections = format!("-type=o -targets={HOST} -input=h.o");
    let archive = format!("-type=a -unbundle -targets={GFX908} -input=f.a");
    // The mode of a new file, and of one that had 604.
    for (line, umask, expected) in [
        (&binary, "022", [0o644, 0o604]),
        (&binary, "077", [0o600, 0o604]),
        (&binary, "002", [0o664, 0o604]),
        (&sections, "022", [0o755, 0o755]),
        (&sections, "077", [0o700, 0o700]),
        (&archive, "022", [0o644, 0o644]),
        (&archive, "002", [0o664, 0o664]),
    ] {
        dir.write("old", "old");
        set_mode(&dir, "old", 0o604);
        let modes = ["new", "old"].map(|name| {
            let run = dir.command_after(&format!("umask {umask}"), line);
            run.args(["-output", name]).run().succeeds_quietly();
            mode(&dir, name)
        });
        assert_eq!(modes, expected, "umask {umask}: {line}");
        fs::remove_file(dir.path("new")).unwrap();
    }
}

#[test]
fn symlinks_are_written_through_even_if_they_dangle() {
    let dir = inputs();
    dir.write("sub/old", "old");
    for (link, target) in [
        ("sub/to-old", "old"),
        ("chain", "sub/to-old"),
        ("sub/to-new", "new"),
    ] {
        symlink(target, dir.path(link)).unwrap();
    }
    for (link, file) in [("chain", "sub/old"), ("sub/to-new", "sub/new")] {
        dir.run(&format!("{} -output={link}", bundle_pair("bc")))
            .succeeds_quietly();
        assert!(dir.path(link).is_symlink());
        assert_eq!(dir.read(file), craft::bundle(&PAIR));
    }
}

#[test]
fn a_loop_of_symlinks_is_an_error() {
    let dir = inputs();
    symlink("loop", dir.path("loop")).unwrap();
    for line in [
        format!("{} -output=loop", bundle_pair("bc")),
        "-list -type=o -input=loop".into(),
    ] {
        dir.run(&line)
            .fails_with("'loop': Too many levels of symbolic links");
    }
}

#[test]
fn a_fifo_is_written_through_and_stays() {
    let dir = inputs();
    let fifo = make_fifo(&dir, "fifo");
    // Compression has to go back to its header, which a pipe does not allow.
    let running = dir
        .command(&bundle_pair("bc"))
        .args(["-compress", "-output=fifo"])
        .spawn();
    let received = unless_stuck(move || fs::read(fifo).unwrap());
    running.wait().succeeds_quietly();
    assert_eq!(craft::Ccob::parse(&received).plain(), craft::bundle(&PAIR));
    assert!(
        fs::metadata(dir.path("fifo"))
            .unwrap()
            .file_type()
            .is_fifo()
    );
}

#[test]
fn of_two_outputs_with_one_path_the_last_stays() {
    let dir = inputs();
    dir.run(&format!(
        "-unbundle -type=o -input=pair -targets={GFX906},{HOST} -output=out -output=./out"
    ))
    .succeeds_quietly();
    assert_eq!(dir.text("out"), "host");
}

#[test]
fn one_impossible_output_leaves_the_others_as_they_were() {
    let dir = inputs();
    dir.write("first", "old").write("sub/file", "");
    let before = dir.names(".");
    for second in [
        "sub",
        "absent/file",
        "host/file",
        "absent/",
        "absent/.",
        "",
        &"x".repeat(300),
    ] {
        let line = format!(
            "-unbundle -type=o -input=pair -targets={HOST},{GFX906} -output=first -output={second}"
        );
        dir.run(&line).fails_with(&format!("'{second}': "));
        assert_eq!(
            (dir.text("first"), dir.names(".")),
            ("old".into(), before.clone()),
            "{second}"
        );
    }
}
