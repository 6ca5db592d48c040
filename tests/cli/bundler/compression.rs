//! Compressed bundles, and the variables and reports that go with them.

use super::*;
use crate::util::{Run, fixture_bytes};
use craft::{Ccob, ZLIB, ZSTD};

fn bundling(dir: &Dir, flags: &str) -> Run {
    dir.command(&format!("{} -output=- {flags}", bundle_pair("bc")))
}

fn written(run: Run) -> Ccob {
    Ccob::parse(&run.run().succeeds().stdout)
}

fn labels(report: &str) -> Vec<&str> {
    report
        .lines()
        .map(|line| line.split(':').next().unwrap())
        .collect()
}

#[test]
fn every_version_and_method_is_read_in_every_layout() {
    let dir = Dir::new();
    let (object, code) = (
        fixture_bytes("amd/bundled.obj"),
        fixture_bytes("amd/k908.co"),
    );
    let entries = [(GFX908, &code[..])];
    for (file_type, plain) in [
        ("bc", craft::bundle(&entries)),
        ("s", craft::text_bundle("#", &entries)),
        ("o", object),
    ] {
        for (version, method) in [1, 2, 3].into_iter().flat_map(|v| [(v, ZLIB), (v, ZSTD)]) {
            dir.write("in", Ccob::new(version, method, &plain).bytes());
            assert!(
                unbundled(&dir, file_type, "in", GFX908) == code,
                "{version} {method}"
            );
        }
    }
}

#[test]
fn llvms_bundle_is_read_and_written_again_with_the_same_hash() {
    let dir = Dir::with(&["amd/m.hipfb", "amd/k908.co"]);
    assert_eq!(unbundled(&dir, "o", "m.hipfb", GFX908), dir.read("k908.co"));
    let ours = written(dir.command(
        "-type=o -compress -input=/dev/null -input=k908.co -output=- \
         -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx908",
    ));
    let theirs = Ccob::parse(&dir.read("m.hipfb"));
    assert_eq!(
        (ours.version, ours.method, ours.hash),
        (3, ZSTD, theirs.hash)
    );
    assert_eq!(ours.plain(), theirs.plain());
}

#[test]
fn a_legacy_caller_gets_the_version_that_llvm_19_reads() {
    let dir = inputs();
    let legacy = || {
        bundling(
            &dir,
            "-compress -targets=hip-amdgcn-amd-amdhsa-gfx908 -input=other",
        )
    };
    assert_eq!(written(legacy()).version, 2);
    assert_eq!(
        written(legacy().env("COMPRESSED_BUNDLE_FORMAT_VERSION", "3")).version,
        3
    );
}

#[test]
fn a_variable_chooses_the_version() {
    let dir = inputs();
    let with = |value| bundling(&dir, "-compress").env("COMPRESSED_BUNDLE_FORMAT_VERSION", value);
    assert_eq!(written(with("2")).version, 2);
    assert_eq!(written(with("2")).plain(), craft::bundle(&PAIR));
    assert_eq!(written(with("7")).version, 3);
    with("7").run().says(
        "Warning: Invalid value for COMPRESSED_BUNDLE_FORMAT_VERSION: 7. \
         Valid values are 2 or 3. Using default version 3.",
    );
}

#[test]
fn only_a_value_of_1_turns_compression_on_and_the_option_wins() {
    let dir = inputs();
    let compresses = |flags, value, ignore| {
        let run = bundling(&dir, flags).env("OFFLOAD_BUNDLER_COMPRESS", value);
        let outcome = run.env("OFFLOAD_BUNDLER_IGNORE_ENV_VAR", ignore).run();
        outcome.succeeds_quietly().stdout.starts_with(b"CCOB")
    };
    assert!(compresses("", "1", "0"));
    assert!(!compresses("", "true", "0"));
    assert!(!compresses("-compress=false", "1", "0"));
    assert!(!compresses("", "1", "1"));
}

#[test]
fn a_variable_sets_the_level_and_the_option_wins() {
    let dir = inputs();
    let with = |flag: &str, level| {
        let run = bundling(&dir, &format!("-compress {flag}")).env("OFFLOAD_BUNDLER_VERBOSE", "1");
        run.env("OFFLOAD_BUNDLER_COMPRESSION_LEVEL", level).run()
    };
    with("", "9").succeeds().says("Compression level: 9\n");
    with("-compression-level=-5", "9")
        .succeeds()
        .says("Compression level: -5\n");
    (with("", "x").succeeds().says("Compression level: 3\n"))
        .says("Warning: Invalid value for OFFLOAD_BUNDLER_COMPRESSION_LEVEL: x. Ignoring it.");
}

#[test]
fn levels_beyond_zstds_range_are_accepted() {
    let dir = inputs();
    for level in [i32::MIN, 0, 99] {
        let run = bundling(&dir, &format!("-compress -compression-level={level}"));
        assert_eq!(written(run).plain(), craft::bundle(&PAIR));
    }
}

/// TensileLite reads stdout and stderr together as a list of IDs.
#[test]
fn listing_is_silent_about_bad_variables() {
    let run = inputs();
    let outcome = run
        .command("-list -type=o -input=pair")
        .env("COMPRESSED_BUNDLE_FORMAT_VERSION", "7")
        .run();
    assert_eq!(outcome.succeeds_quietly().lines(), [HOST, GFX906]);
}

#[test]
fn verbose_compression_has_llvms_labels() {
    let outcome = bundling(&inputs(), "-compress -verbose").run();
    let expected = [
        "Compressed bundle format version",
        "Total file size (including headers)",
        "Compression method used",
        "Compression level",
        "Binary size before compression",
        "Binary size after compression",
        "Compression rate",
        "Compression ratio",
        "Compression speed",
        "Truncated MD5 hash",
    ];
    assert_eq!(labels(&outcome.succeeds().stderr), expected);
}

#[test]
fn verbose_decompression_is_llvms_report() {
    let dir = Dir::with(&["amd/m.hipfb", "amd/gen.hipfb"]);
    let outcome = dir.run("-list -verbose -type=o -input=m.hipfb");
    let (before, after) = outcome
        .succeeds()
        .stderr
        .split_once("Decompression speed: ")
        .unwrap();
    assert_eq!(
        before,
        "Compressed bundle format version: 3\n\
         Total file size (from header): 2,421 bytes\n\
         Decompression method: zstd\n\
         Size before decompression: 2,389 bytes\n\
         Size after decompression: 9,533 bytes\n\
         Compression rate: 3.99\n\
         Compression ratio: 25.06%\n"
    );
    assert_eq!(
        after.split_once(" MB/s\n").unwrap().1,
        "Stored hash: 0x757e804bc25853f7\n\
         Recalculated hash: 0x757e804bc25853f7\n\
         Hashes match: Yes\n"
    );
    let plain = dir.run("-list -verbose -type=o -input=gen.hipfb");
    assert_eq!(plain.succeeds().stderr, "Uncompressed bundle.\n");
}

#[test]
fn a_stale_hash_is_an_error_only_on_request() {
    let dir = Dir::new();
    dir.write("in", Ccob::new(3, ZSTD, &craft::bundle(&PAIR)).bytes())
        .write("in.a", craft::archive(&[("in.o", &dir.read("in"))]));
    dir.run("-list -verbose -type=o -input=in")
        .succeeds()
        .says("Hashes match: No");
    let unbundle = format!("-unbundle -targets={GFX906} -output=out");
    for line in [
        "-list -type=o -input=in".into(),
        format!("{unbundle} -type=o -input=in"),
        format!("{unbundle} -type=a -input=in.a"),
    ] {
        dir.command(&line)
            .env("OBUNDLE_VERIFY", "1")
            .run()
            .fails_with("hash")
            .says("'in");
        dir.run(&line).succeeds_quietly();
    }
}

#[test]
fn a_compressed_file_passes_through_decompressed() {
    let dir = Dir::new();
    for plain in [b"no bundle".to_vec(), craft::bundle(&PAIR[1..])] {
        dir.write("in", Ccob::new(2, ZSTD, &plain).bytes());
        let outcome = dir.run(&format!(
            "-unbundle -allow-missing-bundles -type=o -input=in -targets={HOST} -output=-"
        ));
        assert_eq!(outcome.succeeds_quietly().stdout, plain);
    }
}
