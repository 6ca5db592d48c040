//! Small files that ask the reading commands for a great deal.

use super::*;
use crate::util::craft::{
    Ccob, ZLIB, ZSTD, archive, bundle, sharing_bundle, with_field, without_sections,
};
use crate::util::fixture_bytes;

#[test]
fn nesting_is_limited_and_the_limit_can_be_raised() {
    let dir = Dir::new();
    let inner = bundle(&[(GFX908, b"code")]);
    type Wrap = fn(&[u8]) -> Vec<u8>;
    let wrappers: [Wrap; 3] = [
        |inner| zip(&[("z", inner)]),
        |inner| archive(&[("a", inner)]),
        |inner| bundle(&[(GFX906, inner)]),
    ];
    for wrap in wrappers {
        dir.write("deep", (0..12).fold(inner.clone(), |inner, _| wrap(&inner)));
        dir.run("list deep").exits(2).says("OBUNDLE_MAX_DEPTH");
        dir.command("list deep")
            .env("OBUNDLE_MAX_DEPTH", "12")
            .run()
            .succeeds()
            .prints("gfx908");
    }
}

#[cfg(unix)]
#[test]
fn declared_sizes_are_held_to_the_limit_within_a_gigabyte() {
    let dir = Dir::new();
    let huge = Ccob {
        plain_size: 1 << 60,
        ..Ccob::new(3, ZSTD, b"tiny")
    };
    let fatbin = fixture_bytes("nvidia/size.fatbin");
    let plain_size_at = 16 + 0x38;
    dir.write("bundle", huge.bytes())
        .write("fatbin", with_field(&fatbin, plain_size_at, 8, 1 << 60));
    dir.write("believable", with_field(&fatbin, plain_size_at, 8, 8 << 30));
    for (file, cause) in [
        ("bundle", "OBUNDLE_MAX_SIZE"),
        ("fatbin", "OBUNDLE_MAX_SIZE"),
        ("believable", "does not hold"),
    ] {
        dir.command_after("ulimit -v 1000000", &format!("kernels {file}"))
            .run()
            .exits(2)
            .says(cause);
    }
    dir.write("pkg.whl", zip(&[("k.co", &fixture_bytes("amd/k908.co"))]));
    dir.command("list pkg.whl")
        .env("OBUNDLE_MAX_SIZE", "4K")
        .run()
        .exits(2)
        .says("OBUNDLE_MAX_SIZE");
}

#[test]
fn a_zip_member_may_not_outgrow_its_declared_size() {
    let (dir, wheel) = (Dir::new(), zip(&[("k.co", &fixture_bytes("amd/k908.co"))]));
    let size_at = memchr::memmem::rfind(&wheel, b"PK\x01\x02").unwrap() + 24;
    dir.write("pkg.whl", with_field(&wheel, size_at, 4, 5000))
        .run("list pkg.whl")
        .exits(2)
        .says("outgrows");
}

/// 100^7 images in 40 kB, within the limits on each container and on nesting.
#[test]
fn nesting_cannot_multiply_the_entries() {
    let dir = Dir::new();
    let nest = |inner: Vec<u8>, _| sharing_bundle(GFX908, 100, &inner);
    let bomb = (0..7).fold(b"code".to_vec(), nest);
    dir.write("plain", &bomb)
        .write("packed", Ccob::new(3, ZSTD, &bomb).bytes());
    dir.write("good", bundle(&[(GFX906, b"code")]));
    for command in [
        "list plain",
        "kernels packed",
        "check -g gfx908 plain",
        "size packed",
        "verify -t gfx906 plain",
    ] {
        let run = dir.command(&format!("{command} good --json"));
        let run = run.env("OBUNDLE_MAX_ENTRIES", "1000").run();
        run.exits(2)
            .says("the file as a whole")
            .says("OBUNDLE_MAX_ENTRIES raises it");
        let failed = rows(&run.json()["errors"], "path");
        assert!(failed == ["plain"] || failed == ["packed"], "{failed:?}");
    }
}

#[test]
fn members_and_containers_count_towards_the_limit_of_their_file() {
    let (dir, one) = (Dir::new(), bundle(&[(GFX906, b"code")]));
    let members = vec![("empty", &b""[..]); 21];
    for file in [archive(&members), zip(&members), one.repeat(11)] {
        dir.write("in", file);
        let with = |limit| {
            dir.command("list in")
                .env("OBUNDLE_MAX_ENTRIES", limit)
                .run()
        };
        with("3").succeeds_quietly();
        with("2").exits(2).says("the file as a whole");
    }
}

#[test]
fn what_containers_expand_to_is_limited_together() {
    let dir = Dir::new();
    let packed = Ccob::new(3, ZSTD, &bundle(&[(GFX906, &[0; 60_000])])).bytes();
    for command in ["verify in", "-list -type=o -input=in"] {
        let with = |count| {
            dir.write("in", packed.repeat(count));
            dir.command(command).env("OBUNDLE_MAX_SIZE", "64K").run()
        };
        let within = with(10);
        assert!(matches!(within.status.code(), Some(0 | 1)) && !within.stderr.contains("limit"));
        with(11)
            .says("the file as a whole")
            .says("OBUNDLE_MAX_SIZE raises it");
    }
}

/// Extracting it would write 20 GB.
#[test]
fn entries_that_share_a_payload_each_count_towards_the_size_limit() {
    let dir = Dir::new();
    dir.write("in", sharing_bundle(GFX906, 20_000, &vec![1; 1 << 20]));
    dir.run("unbundle in -o out")
        .exits(2)
        .says("OBUNDLE_MAX_SIZE raises it");
    assert!(dir.names("out").is_empty());
}

/// Without sections, a linked file is searched for anything that begins like a container.
#[test]
fn a_search_through_false_signatures_ends() {
    let dir = Dir::new();
    let stripped = without_sections(&fixture_bytes("amd/kpack.so"));
    let with = |signature: &[u8]| {
        dir.write("in", [stripped.clone(), signature.repeat(200_000)].concat());
        dir.run("list in")
    };
    with(b"CCOB\x02\0").exits(2).says("begin like a container");
    with(b"CCOB").succeeds_quietly();
    with(b"\x50\xed\x55\xba\x01\0")
        .succeeds_quietly()
        .prints("no device code");
}

#[test]
fn a_container_that_fails_still_counts_for_what_it_expanded_to() {
    let dir = Dir::new();
    let mut failing = Ccob::new(3, ZLIB, &[7; 60_000]);
    *failing.stream.last_mut().unwrap() ^= 1;
    let errors = |count| {
        let run = dir
            .write("in", failing.bytes().repeat(count))
            .command("list in --json");
        let run = run.env("OBUNDLE_MAX_SIZE", "64K").run();
        rows(
            &run.exits(2).says("the file as a whole").json()["errors"],
            "path",
        )
        .len()
    };
    assert_eq!(errors(9), 2);
    // These declare too much between them, so none is expanded.
    assert_eq!(errors(90), 1);
}

#[test]
fn the_members_of_an_archive_share_their_limit_in_drop_in_mode() {
    let dir = Dir::new();
    let packed = Ccob::new(3, ZSTD, &bundle(&[(GFX906, &[0; 60_000])])).bytes();
    dir.write("in", archive(&[("a.o", &packed[..]); 11]));
    let run = dir.command(&format!(
        "-unbundle -type=a -input=in -targets={GFX906} -output=out"
    ));
    run.env("OBUNDLE_MAX_SIZE", "64K")
        .run()
        .fails_with("the file as a whole");
}

#[test]
fn kernels_count_towards_the_limit_of_their_file() {
    let dir = Dir::new();
    let ptx = ".version 8.0 .target sm_75 ".to_owned() + &".entry k(){}".repeat(500);
    dir.write(
        "in",
        sharing_bundle("hip-nvptx64-nvidia-cuda--sm_75", 3, ptx.as_bytes()),
    );
    for command in [
        "kernels --ptx in",
        "size in",
        "diff in in",
        "check --max-shared 0 in",
    ] {
        let with = |limit| dir.command(command).env("OBUNDLE_MAX_ENTRIES", limit).run();
        let within = with("15");
        assert!(matches!(within.status.code(), Some(0 | 1)) && !within.stderr.contains("limit"));
        with("14").exits(2).says("over the limit of 1,400 kernels");
    }
}

#[test]
fn a_long_name_counts_as_several_members() {
    let dir = Dir::new();
    let run = |name: &str| {
        dir.write("in", zip(&[(name, b"")]));
        dir.command("list in").env("OBUNDLE_MAX_ENTRIES", "1").run()
    };
    run("short").succeeds_quietly();
    run(&"long".repeat(1000))
        .exits(2)
        .says("the file as a whole");
}

/// Each expansion is small enough for memory, and all of them together are not.
#[cfg(target_os = "linux")]
#[test]
fn many_expansions_are_not_all_held_in_memory() {
    let dir = Dir::new();
    let plain = [bundle(&[(GFX906, b"code")]), vec![0; 15 << 20]].concat();
    dir.write(
        "in",
        Ccob::new(3, ZSTD, &sharing_bundle(GFX906, 40, &plain)).bytes(),
    );
    // Unlike -v, this leaves out mapped files.
    dir.command_after("ulimit -d 500000", "kernels in")
        .run()
        .succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn a_lack_of_memory_is_an_error() {
    let dir = Dir::new();
    let ptx = ".version 8.0 .target sm_75 ".to_owned() + &".entry k(){}".repeat(400_000);
    let run = dir
        .write("in.ptx", ptx)
        .command_after("ulimit -d 50000", "kernels --ptx in.ptx");
    run.run().exits(2).says("out of memory").says("'in.ptx'");
}

#[test]
fn a_wheel_over_the_limit_loses_only_the_members_that_do_not_fit() {
    let (dir, small) = (Dir::new(), bundle(&[(GFX906, b"code")]));
    let large = bundle(&[(GFX906, &[1; 40_000])]);
    let data = [1; 70_000];
    dir.write(
        "in",
        zip(&[
            ("a", &small),
            ("b", &large),
            ("data", &data),
            ("c", &large),
            ("d", &small),
        ]),
    );
    let run = |line| dir.command(line).env("OBUNDLE_MAX_SIZE", "64K").run();
    let listed = run("list --json in").exits(2).json();
    assert_eq!(
        rows(&listed["images"], "members"),
        [r#"["a"]"#, r#"["b"]"#, r#"["d"]"#]
    );
    let verified = run("verify --json in").json();
    assert_eq!(rows(&verified["errors"], "members"), [r#"["c"]"#]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_window_that_does_not_fit_in_memory_is_not_damage() {
    // A frame with a window of 2 GiB and no size, then a last block of 100 zeros.
    let stream = b"\x28\xb5\x2f\xfd\x00\xa8\x23\x03\x00\x00".to_vec();
    let (dir, file) = (
        Dir::new(),
        Ccob {
            stream,
            ..Ccob::new(3, ZSTD, &[0; 100])
        },
    );
    let run = dir
        .write("in", file.bytes())
        .command_after("ulimit -v 1000000", "verify in");
    run.run().exits(2).says("not enough memory");
}

/// A compressed bundle whose one payload is `size` zeros, written as run-length blocks.
fn zeros(size: u64) -> Vec<u8> {
    const BLOCK: u64 = 1 << 17;
    let table = with_field(&bundle(&[(GFX908, b"")]), 40, 8, size);
    let block = |header: u64| header.to_le_bytes()[..3].to_vec();
    let mut stream = [
        b"\x28\xb5\x2f\xfd\0\x38".to_vec(),
        block((table.len() as u64) << 3),
        table.clone(),
    ]
    .concat();
    stream.extend(
        [block(BLOCK << 3 | 2), vec![0]]
            .concat()
            .repeat((size / BLOCK) as usize),
    );
    stream.extend([block((size % BLOCK) << 3 | 3), vec![0]].concat());
    let plain_size = table.len() as u64 + size;
    Ccob {
        stream,
        plain_size,
        ..Ccob::new(3, ZSTD, b"")
    }
    .bytes()
}

/// Expanding any of them would run into the limit on the size of a temporary file.
#[cfg(unix)]
#[test]
fn a_file_that_declares_too_much_is_refused_before_any_of_it_is_expanded() {
    let (dir, one) = (Dir::new(), zeros((16 << 30) - 4096));
    let nested = Ccob::new(2, ZSTD, &bundle(&[(GFX908, &one[..]); 11])).bytes();
    for file in [one.repeat(11), nested, zip(&[("a", &one.repeat(11))])] {
        let run = dir
            .write("in", file)
            .command_after("ulimit -v 1000000; ulimit -f 100000", "kernels in")
            .run();
        run.exits(2).says("the file as a whole is over the limit");
        assert_eq!(run.stderr.lines().count(), 1);
    }
}

#[test]
fn the_stream_of_a_bundle_that_is_too_large_or_too_new_is_not_searched() {
    let (dir, good) = (Dir::new(), bundle(&[(GFX906, b"code")]));
    for (first, cause) in [
        (zeros(17 << 30), "over the limit"),
        (with_field(&zeros(1 << 20), 4, 2, 4), "version 4"),
    ] {
        let run = dir
            .write("in", [first, good.clone()].concat())
            .run("verify in");
        run.exits(2).says(cause).prints("1 image checked");
        assert_eq!(run.stderr.lines().count(), 1);
        assert!(!String::from_utf8_lossy(&run.stdout).contains("bad-stream"));
    }
}

#[test]
fn a_file_of_too_many_kernels_is_refused_before_they_are_printed() {
    let dir = Dir::new();
    let ptx = ".version 8.0 .target sm_75 ".to_owned() + &".entry k(){}".repeat(900);
    let inner = Ccob::new(2, ZSTD, &bundle(&[(GFX908, ptx.as_bytes())])).bytes();
    dir.write(
        "in",
        Ccob::new(2, ZSTD, &bundle(&[(GFX908, &inner[..]); 13])).bytes(),
    );
    let run = dir
        .command("kernels --ptx --csv in")
        .env("OBUNDLE_MAX_ENTRIES", "100")
        .run();
    run.exits(2).says("over the limit of 10,000 kernels");
    assert_eq!(
        run.stdout.iter().filter(|byte| **byte == b'\n').count(),
        1 + 900
    );
}

#[cfg(target_os = "linux")]
#[test]
fn what_passes_with_two_threads_under_a_memory_cap_passes_with_many() {
    let dir = Dir::new();
    let padded = [fixture_bytes("amd/k908.co"), vec![0; 2 << 20]].concat();
    dir.write("in", bundle(&[(GFX908, &padded)]).repeat(40));
    let with = |jobs| {
        dir.command_after("ulimit -v 700000", &format!("kernels -j{jobs} in"))
            .run()
            .succeeds_quietly()
            .stdout
            .clone()
    };
    assert!(with(2) == with(16));
}
