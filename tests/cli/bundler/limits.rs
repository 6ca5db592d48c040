//! Small files that ask for a great deal, and jobs that are really large.

use super::*;
use crate::util::Run;
use craft::{Ccob, ZLIB, ZSTD, with_field};

/// A run within 1 GB of memory and 1,024 descriptors, on the system that enforces both.
fn capped(dir: &Dir, line: &str) -> Run {
    #[cfg(target_os = "linux")]
    return dir.command_after("ulimit -v 1000000 && ulimit -n 1024", line);
    #[cfg(not(target_os = "linux"))]
    return dir.command(line);
}

fn unbundling(dir: &Dir, file: impl AsRef<[u8]>) -> Run {
    dir.write("in", file);
    let line =
        format!("-unbundle -allow-missing-bundles -type=o -input=in -targets={GFX906} -output=-");
    capped(dir, &line)
}

#[test]
fn a_count_of_2_to_the_60_is_refused() {
    let dir = Dir::new();
    let plain = with_field(&craft::bundle(&PAIR), 24, 8, 1 << 60);
    for file in [Ccob::new(3, ZSTD, &plain).bytes(), plain] {
        let run = unbundling(&dir, file).env("OBUNDLE_MAX_ENTRIES", u64::MAX.to_string());
        run.run().fails_with("'in': truncated: the entry table");
    }
}

#[test]
fn a_declared_size_past_the_limit_is_refused() {
    let dir = Dir::new();
    let mut file = Ccob::new(3, ZLIB, &craft::bundle(&PAIR));
    file.plain_size = (16 << 30) + 1;
    let outcome = unbundling(&dir, file.bytes()).run();
    outcome
        .fails_with("over the limit")
        .says("OBUNDLE_MAX_SIZE raises it");
    // Allowed is not the same as believed.
    let outcome = unbundling(&dir, file.bytes())
        .env("OBUNDLE_MAX_SIZE", "1T")
        .run();
    outcome.fails_with("the stream ends after");
}

#[test]
fn a_stream_that_outgrows_its_declared_size_is_refused() {
    let dir = Dir::new();
    let plain = craft::bundle(&PAIR);
    for (version, method) in [(1, ZLIB), (2, ZLIB), (1, ZSTD), (3, ZSTD)] {
        let mut file = Ccob::new(version, method, &[&plain[..], &[0; 1 << 20]].concat());
        file.plain_size = plain.len() as u64;
        let outcome = unbundling(&dir, file.bytes()).run();
        assert!(
            outcome
                .fails_with("Failed to decompress input")
                .stdout
                .is_empty()
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_window_larger_than_memory_is_an_error() {
    // A frame with a window of 2 GiB and no size, then a last block of 100 zeros.
    let stream = b"\x28\xb5\x2f\xfd\x00\xa8\x23\x03\x00\x00".to_vec();
    let file = Ccob {
        stream,
        ..Ccob::new(3, ZSTD, &[0; 100])
    };
    unbundling(&Dir::new(), file.bytes())
        .run()
        .fails_with("not enough memory");
}

#[test]
fn variables_move_the_limits() {
    let dir = Dir::new();
    let plain = craft::bundle(&PAIR);
    let file = Ccob::new(3, ZSTD, &plain).bytes();
    for (name, enough) in [
        ("OBUNDLE_MAX_ENTRIES", 2),
        ("OBUNDLE_MAX_SIZE", plain.len()),
    ] {
        let with = |value: &str| unbundling(&dir, &file).env(name, value).run();
        with(&enough.to_string())
            .succeeds_quietly()
            .prints("device");
        with(&(enough - 1).to_string()).fails_with(&format!("{name} raises it"));
        with("plenty").fails_with(&format!("{name}: 'plenty' is not a number"));
    }
}

#[test]
fn nesting_is_limited() {
    let dir = Dir::new();
    let nested = |depth| {
        (0..depth).fold(craft::bundle(&PAIR), |inner, _| {
            Ccob::new(2, ZSTD, &inner).bytes()
        })
    };
    unbundling(&dir, nested(8))
        .run()
        .succeeds_quietly()
        .prints("device");
    unbundling(&dir, nested(50))
        .run()
        .fails_with("OBUNDLE_MAX_DEPTH raises it");
    let raised = |depth| {
        unbundling(&dir, nested(depth))
            .env("OBUNDLE_MAX_DEPTH", "1000000")
            .run()
    };
    raised(50).succeeds_quietly().prints("device");
    raised(1000).fails_with("nested deeper");
}

#[test]
fn the_entry_limit_covers_all_the_bundles_of_a_file_together() {
    let file = Ccob::new(2, ZSTD, &craft::bundle(&PAIR).repeat(3)).bytes();
    let dir = Dir::new();
    let with = |value| {
        unbundling(&dir, &file)
            .env("OBUNDLE_MAX_ENTRIES", value)
            .run()
    };
    with("6").succeeds_quietly().prints("device");
    with("5").fails_with("OBUNDLE_MAX_ENTRIES raises it");
}

#[test]
fn response_files_cannot_multiply_without_bound() {
    let dir = Dir::new();
    for level in 0..40 {
        dir.write(level.to_string(), format!("@{0} @{0}", level + 1));
    }
    capped(&dir, "@0")
        .run()
        .fails_with("too many nested response files");
}

/// Decoding from the start for each comparison would take hours.
#[test]
fn many_stored_duplicates_are_compared_in_one_pass() {
    let dir = Dir::new();
    let file = Ccob::new(
        3,
        ZSTD,
        &craft::bundle(&vec![(GFX906, &[7; 1000][..]); 30_000]),
    )
    .bytes();
    assert_eq!(
        unbundling(&dir, &file).run().succeeds_quietly().stdout,
        [7; 1000]
    );
    dir.write("in.a", craft::archive(&[("a.o", &file)]));
    assert_eq!(
        archives::members(&unbundled(&dir, "a", "in.a", GFX906)).len(),
        1
    );
}

#[test]
fn ten_thousand_targets_need_few_descriptors() {
    let dir = Dir::new();
    let ids: Vec<_> = (0..10_000)
        .map(|index| format!("{GFX906}{index}"))
        .collect();
    // Every fifth is large enough to be mapped.
    let payload =
        |index: usize| craft::noise(index as u64, if index.is_multiple_of(5) { 5000 } else { 9 });
    let (mut bundling, mut unbundling) = (String::new(), String::new());
    for (index, id) in ids.iter().enumerate() {
        dir.write(format!("in/{index}"), payload(index));
        bundling += &format!("-targets={id} -input=in/{index}\n");
        unbundling += &format!("-targets={id} -output=out/{index}\n");
    }
    dir.write("bundling", bundling)
        .write("unbundling", unbundling);
    for flag in ["", "-compress"] {
        std::fs::create_dir(dir.path("out")).unwrap();
        capped(&dir, &format!("-type=o @bundling -output=fat {flag}"))
            .run()
            .succeeds_quietly();
        assert_eq!(listed(&dir, "o", "fat"), ids);
        capped(&dir, "-type=o @unbundling -input=fat -unbundle")
            .run()
            .succeeds_quietly();
        assert_eq!(dir.names("out").len(), ids.len());
        assert!((0..ids.len()).all(|index| dir.read(format!("out/{index}")) == payload(index)));
        std::fs::remove_dir_all(dir.path("out")).unwrap();
    }
}

#[test]
fn one_compressed_entry_can_serve_more_outputs_than_there_are_descriptors() {
    for payload in ["", "device"] {
        let dir = Dir::new();
        let requests = (0..1500).map(|index| format!("-targets={GFX906} -output={index}\n"));
        dir.write("requests", requests.collect::<String>());
        dir.write(
            "in",
            Ccob::new(3, ZSTD, &craft::bundle(&[(GFX906, payload.as_bytes())])).bytes(),
        );
        capped(&dir, "-type=o -unbundle -input=in @requests")
            .run()
            .succeeds_quietly();
        assert!((0..1500).all(|index| dir.text(index.to_string()) == payload));
    }
}
