//! How the mode is chosen, and how arguments, response files and paths are read.

use super::*;
use crate::util::PROGRAM;

#[track_caller]
fn assert_bundles_pair(dir: &Dir, line: &str, output: &str) {
    dir.run(line).succeeds_quietly();
    assert_eq!(dir.read(output), craft::bundle(&PAIR), "{line}");
    std::fs::remove_file(dir.path(output)).unwrap();
}

#[cfg(unix)]
#[test]
fn the_program_name_chooses_the_mode() {
    let dir = Dir::new();
    let version_as = |name: &str| {
        std::os::unix::fs::symlink(PROGRAM, dir.path(name)).unwrap();
        let outcome = dir.command_of(dir.path(name), "--version").run();
        outcome.succeeds_quietly().text().to_owned()
    };
    for name in [
        "clang-offload-bundler",
        "clang-offload-bundler-22",
        "clang-offload-bundler.exe",
        "x86_64-pc-linux-gnu-clang-offload-bundler",
    ] {
        // TensileLite wants three numbers after the word.
        assert!(version_as(name).starts_with("clang-offload-bundler version 22.1.8 "));
    }
    assert!(version_as("clang-offload-bundler-wrapper").starts_with("obundle "));
}

#[test]
fn a_leading_option_chooses_the_mode_unless_it_is_our_own() {
    let dir = Dir::new();
    dir.run("-version")
        .succeeds()
        .prints("clang-offload-bundler version");
    dir.run("-help")
        .succeeds()
        .prints("--allow-missing-bundles");
    dir.run("--help").succeeds().prints("shim");
    let bare = dir.command_of(PROGRAM, "").run();
    assert!(bare.fails_with("Usage:").stdout.is_empty());
}

#[test]
fn help_and_version_win_over_bad_options() {
    let dir = Dir::new();
    for flag in ["-help", "--help-hidden", "-help-list", "-type=o -h"] {
        let line = format!("-compress {flag}");
        dir.run(&line).succeeds_quietly().prints("USAGE:");
    }
    dir.run("-bad --help").succeeds().prints("USAGE:");
    dir.run("-bad --version").succeeds().prints("version 22");
    dir.run("-compress -h").fails_with("for the --type option");
}

#[test]
fn every_spelling_of_the_options_means_the_same() {
    let dir = inputs();
    let rest = "-input=host -input=device -output=out";
    for line in [
        format!("--type=bc --targets={HOST},{GFX906} --input=host --input=device --output=out"),
        format!("-type bc -targets {HOST},{GFX906} -input host -input device -output out"),
        format!("{rest} -targets={HOST} -targets={GFX906} -type=bc --"),
        format!(
            "-type=s -bundle-align=64 {} -bundle-align=1 -output=out",
            bundle_pair("bc")
        ),
        format!(
            "{} -output=out -compress -compress=0 -unbundle=false -list=FALSE",
            bundle_pair("bc")
        ),
        format!(
            "{} -output=out -color -print-options -print-all-options -###",
            bundle_pair("bc")
        ),
    ] {
        assert_bundles_pair(&dir, &line, "out");
    }
}

#[test]
fn a_separate_value_may_start_with_a_dash() {
    let line = format!("{} -output -list", bundle_pair("bc"));
    assert_bundles_pair(&inputs(), &line, "-list");
}

#[test]
fn numbers_take_the_prefixes_of_c() {
    let dir = inputs();
    for number in ["24", "0x18", "030", "0o30", "0b11000"] {
        let line = format!("{} -output=out -bundle-align={number}", bundle_pair("bc"));
        dir.run(&line).succeeds_quietly();
        assert_eq!(
            dir.read("out"),
            craft::aligned_bundle(&PAIR, 24),
            "{number}"
        );
    }
}

#[test]
fn the_old_list_options_work_with_a_warning() {
    let dir = inputs();
    let outcome = dir.run(&format!(
        "-type=bc -targets={HOST},{GFX906} -inputs=host,device -outputs=out"
    ));
    assert_eq!(
        outcome.succeeds().stderr,
        "warning: -inputs is deprecated, use -input instead\n\
         warning: -outputs is deprecated, use -output instead\n"
    );
    assert_eq!(dir.read("out"), craft::bundle(&PAIR));
}

#[test]
fn a_dash_is_stdin_and_reads_as_empty_the_second_time() {
    let line = format!("-type=bc -targets={HOST},{GFX906} -input=- -input=- -output=-");
    let outcome = Dir::new().command(&line).stdin("piped").run();
    let expected = craft::bundle(&[(HOST, b"piped"), (GFX906, b"")]);
    assert_eq!(outcome.succeeds_quietly().stdout, expected);
}

#[test]
fn several_outputs_to_stdout_follow_each_other_in_the_order_asked() {
    let plain = craft::bundle(&PAIR);
    let line = format!("-unbundle -type=o -targets={GFX906},{HOST} -input=- -output=- -output=-");
    for input in [craft::Ccob::new(3, craft::ZSTD, &plain).bytes(), plain] {
        let outcome = Dir::new().command(&line).stdin(input).run();
        assert_eq!(outcome.succeeds_quietly().text(), "devicehost");
    }
}

#[test]
fn response_files_are_read_however_an_editor_saved_them() {
    let dir = inputs();
    let text = format!(
        "{} \"-output=출력 1\" ",
        bundle_pair("bc").replace(' ', "\n")
    ) + "\n";
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let files: [Vec<u8>; 5] = [
        text.into(),
        windows.clone().into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ];
    for file in files {
        dir.write("arguments", file);
        assert_bundles_pair(&dir, "@arguments", "출력 1");
    }
}

#[test]
fn response_files_nest_from_the_working_directory_and_may_be_values() {
    let dir = inputs();
    dir.write("sub/outer", "@inner -output @name")
        .write("inner", bundle_pair("bc"))
        .write("sub/inner", "-wrong")
        .write("name", "out");
    assert_bundles_pair(&dir, "@sub/outer", "out");
}

#[test]
fn a_missing_or_recursive_response_file_is_an_error() {
    let dir = Dir::new();
    dir.write("a", "@b").write("b", "@a");
    dir.run("@a").fails_with("recursive expansion of: '");
    dir.run("@c")
        .fails_with("Unknown command line argument '@c'.");
}

#[test]
fn paths_may_hold_spaces_commas_and_hangul() {
    for name in ["a b", " a", "a,b", "커널 코드.co", "a=b", "'a'"] {
        assert_round_trip_through(name.as_ref());
    }
}

/// Other systems refuse such names themselves.
#[cfg(target_os = "linux")]
#[test]
fn paths_need_not_be_utf8() {
    use std::os::unix::ffi::OsStrExt;
    assert_round_trip_through(std::ffi::OsStr::from_bytes(b"\xc4\xbf\xb3\xce\xff"));

    let dir = inputs();
    dir.write("arguments", b"-output=\xff");
    dir.run(&format!("{} @arguments", bundle_pair("bc")))
        .succeeds_quietly();
    assert!(dir.has(std::ffi::OsStr::from_bytes(b"\xff")));
}

fn assert_round_trip_through(name: &std::ffi::OsStr) {
    let dir = inputs();
    let option = |option: &str| [option.as_ref(), name].join("=".as_ref());
    dir.command(&bundle_pair("bc"))
        .arg(option("-output"))
        .run()
        .succeeds_quietly();
    assert_eq!(dir.read(name), craft::bundle(&PAIR));
    let line = format!("-unbundle -type=bc -targets={GFX906} -output=-");
    let outcome = dir.command(&line).arg(option("-input")).run();
    assert_eq!(outcome.succeeds_quietly().text(), "device");
}
