//! LLVM's error texts, which scripts match, and the order in which they are checked.

use super::*;
use craft::{Ccob, ZSTD};

/// Each line has its own fault and, where they can coexist, those of later lines.
#[track_caller]
fn assert_errors(dir: &Dir, cases: &[(&str, &str)]) {
    let before = dir.names(".");
    for (line, text) in cases {
        let spell = |text: &str| {
            text.replace("$H", HOST)
                .replace("$G", "hip-amdgcn-amd-amdhsa--")
        };
        let outcome = dir.run(&spell(line));
        outcome.fails_with(&format!(": error: {}", spell(text)));
        assert_eq!(outcome.stderr.matches("error:").count(), 1, "{outcome}");
        assert!(outcome.stdout.is_empty(), "{outcome}");
        assert_eq!(dir.names("."), before, "{outcome}");
    }
}

#[test]
fn the_parser_reports_every_bad_word() {
    let outcome = Dir::new()
        .run("-foo ---list -unb stray - -compress=x -bundle-align=1k -compression-level=+1 -input");
    let lines = outcome.exits(1).stderr.lines();
    let texts: Vec<_> = lines
        .map(|line| line.split("  Try: ").next().unwrap())
        .collect();
    let expected = [
        "Unknown command line argument '-foo'.",
        "Unknown command line argument '---list'.",
        "Unknown command line argument '-unb'.",
        "Unknown command line argument 'stray'.",
        "Unknown command line argument '-'.",
        "for the --compress option: 'x' is invalid value for boolean argument! Try 0 or 1",
        "for the --bundle-align option: '1k' value invalid for uint argument!",
        "for the --compression-level option: '+1' value invalid for integer argument!",
        "for the --input option: requires a value!",
        "for the --type option: must be specified at least once!",
    ];
    assert_eq!(
        texts,
        expected.map(|text| format!("clang-offload-bundler: {text}"))
    );
}

#[test]
#[rustfmt::skip]
fn options_are_checked_against_each_other_first() {
    assert_errors(&Dir::new(), &[
        ("-type=x -list -unbundle -input=a -inputs=a -output=b -outputs=b",
         "-inputs and -input cannot be used together, use only -input instead"),
        ("-type=x -list -unbundle -output=b -outputs=b",
         "-outputs and -output cannot be used together, use only -output instead"),
        ("-type=x -list -unbundle -output=b -targets=t", "-unbundle and -list cannot be used together"),
        ("-type=x -list -output=b -targets=t", "only one input file supported for -list"),
        ("-type=x -list -input=a -output=b -targets=t", "-outputs option is invalid for -list"),
        ("-type=x -list -input=a -targets=t -check-input-archive", "-targets option is invalid for -list"),
        ("-type=x -check-input-archive", "-check-input-archive cannot be used while bundling"),
        ("-type=x -check-input-archive -unbundle",
         "-check-input-archive can only be used for unbundling archives (-type=a)"),
        ("-type=x", "no output file specified!"),
        ("-type=x -output=b", "for the --targets option: must be specified at least once!"),
        ("-type=x -unbundle -output=b -targets=t,u", "only one input file supported in unbundling mode"),
        ("-type=x -unbundle -input=a -output=b -targets=t,",
         "number of output files and targets should match in unbundling mode"),
        ("-type=a -output=b -output=c -targets=t", "Archive files are only supported for unbundling"),
        ("-type=x -output=b -output=c -targets=t", "only one output file supported in bundling mode"),
        ("-type=x -output=b -targets=t", "number of input files and targets should match in bundling mode"),
    ]);
}

#[test]
#[rustfmt::skip]
fn targets_are_checked_before_files() {
    assert_errors(&Dir::new(), &[
        ("-type=x -input=a -input=a -output=b -targets=hip,cuda-foo-a-b-c",
         "Targets need to follow the format '<offload kind>-<target triple>', where '<target triple>' \
          follows the format '<kind>-<arch>-<vendor>-<os>-<env>[-<target id>[:target features]]'."),
        ("-type=x -input=a -input=a -output=b -targets=cuda-foo-a-b-c,hip",
         "invalid target 'cuda-foo-a-b-c', unknown offloading kind 'cuda', unknown target triple 'foo-a-b-c'\n"),
        ("-type=x -input=a -output=b -targets=HIP-amdgcn-a-b-c",
         "invalid target 'HIP-amdgcn-a-b-c', unknown offloading kind 'HIP'\n"),
        ("-type=x -input=a -output=b -targets=hip-foo-a-b-c",
         "invalid target 'hip-foo-a-b-c', unknown target triple 'foo-a-b-c'\n"),
        ("-type=x -input=a -input=a -input=a -output=b \
          -targets=$Ggfx906:xnack+,$Ggfx906,openmp-nvptx64-nvidia-cuda--sm_70",
         "Cannot bundle inputs with conflicting targets: '$Ggfx906' and '$Ggfx906:xnack+'\n"),
        ("-type=x -input=a -output=b -targets=openmp-nvptx64-nvidia-cuda--sm_70",
         "expecting exactly one host target but got 0"),
        ("-type=x -unbundle -input=a -output=b -output=c -targets=$H,host-i386-pc-linux-gnu",
         "expecting exactly one host target but got 2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn inputs_are_checked_before_outputs() {
    let dir = inputs();
    dir.write("cut", &Ccob::new(3, ZSTD, &dir.read("pair")).bytes()[..50])
        .write("bad-id", craft::bundle(&[("hip", b"")]))
        .write("lib.a", craft::archive(&[(
            "c.o",
            &craft::bundle(&[(&format!("{GFX906}:xnack+"), b"a"), (GFX906, b"b")]),
        )]));
    let absent = if cfg!(windows) { "" } else { "No such file or directory\n" };
    assert_errors(&dir, &[
        ("-type=x -input=a -output=no/b -targets=$H", &format!("'a': {absent}")),
        ("-type=x -list -input=a", &format!("'a': {absent}")),
        ("-type=x -list -input=cut", "Failed to decompress input: "),
        ("-type=x -list -input=bad-id", "'x': invalid file type specified"),
        ("-type=o -unbundle -input=bad-id -output=b -targets=$H", "invalid bundle id read from the bundle"),
        ("-type=o -unbundle -input=pair -output=b -targets=$Ggfx900", "Can't find bundles for $Ggfx900\n"),
        ("-type=o -unbundle -input=pair -output=b -output=c -output=d -targets=$Ggfx908,$H,$Ggfx900",
         "Can't find bundles for $Ggfx900 and $Ggfx908\n"),
        ("-type=o -unbundle -input=pair -output=b -output=c -output=d \
          -targets=$Ggfx908,$Ggfx1100,hip-amdgcn-amd-amdhsa-unknown-gfx900",
         "Can't find bundles for $Ggfx1100, $Ggfx900, and $Ggfx908\n"),
        ("-type=a -unbundle -input=pair -output=b -targets=$H", "file too small to be an archive"),
        ("-type=a -unbundle -input=lib.a -output=b -targets=$Ggfx900 -check-input-archive",
         "conflicting TargetIDs [$Ggfx906, $Ggfx906:xnack+] found in c.o of lib.a"),
        ("-type=a -unbundle -input=lib.a -output=b -targets=$Ggfx900",
         "no compatible code object found for the target '$Ggfx900' in heterogeneous archive library: lib.a"),
        ("-type=o -input=host -output=no/b -targets=$H", &format!("'no/b': {absent}")),
    ]);
}

/// LLVM dies of a division by zero.
#[test]
fn an_alignment_of_zero_is_refused() {
    let line = format!("{} -output=out -bundle-align=0", bundle_pair("bc"));
    assert_errors(&inputs(), &[(&line, "for the --bundle-align option")]);
}

#[test]
fn a_target_too_long_to_be_read_back_is_refused() {
    let line = format!(
        "-type=bc -input=host -output=out -targets={:x<1024}",
        "host-x86_64----"
    );
    assert_errors(&inputs(), &[(&line, "invalid target")]);
}

#[test]
fn a_missing_target_comes_with_those_that_are_there() {
    let line = format!("-unbundle -type=o -input=pair -targets={GFX908} -output=out");
    inputs()
        .run(&line)
        .fails_with(&format!("note: 'pair' holds {GFX906} and {HOST}"));
}

#[test]
fn stored_ids_cannot_drive_the_terminal() {
    let dir = Dir::new();
    dir.write("in", craft::bundle(&[(&format!("{GFX906}\x1b[2J\n"), b"")]));
    assert_eq!(
        listed(&dir, "o", "in"),
        [format!("{GFX906}\\u{{1b}}[2J\\n")]
    );
    let outcome = dir.run(&format!(
        "-unbundle -type=o -input=in -targets={GFX908} -output=out"
    ));
    assert!(!outcome.fails_with("[2J").stderr.contains('\x1b'));
}
