//! Drop-in mode for `llvm-offload-binary`. Names, numbers and texts are those of LLVM 22, or of
//! the sources of later ones for what it lacks.

use std::os::unix::fs::symlink;

use crate::util::{Dir, Outcome, PROGRAM, craft};

fn run_as(dir: &Dir, name: &str, line: &str) -> Outcome {
    if !dir.has(name) {
        symlink(PROGRAM, dir.path(name)).unwrap();
    }
    dir.command_of(dir.path(name), line).run()
}

fn run(dir: &Dir, line: &str) -> Outcome {
    run_as(dir, "llvm-offload-binary", line)
}

/// A directory with `p.bin`, which holds `a.o` for HIP and `b.s` for CUDA.
fn packed() -> Dir {
    let dir = Dir::new();
    dir.write("a.o", "first").write("b.s", "second");
    dir.write("words", "-image 'file=b.s,triple=t,arch=sm_80,kind=cuda'");
    let line =
        "-o p.bin --image=file=a.o,triple=t,arch=gfx906,kind=hip,feature=+a,feature=-b @words";
    run(&dir, line).succeeds_quietly();
    dir
}

#[test]
fn filters_compare_text_and_the_last_match_is_written() {
    let dir = packed();
    for (filter, expected) in [
        ("kind=hip", "first"),
        ("feature=+a,feature=-b", "first"),
        ("arch=sm_80,other=", "second"),
    ] {
        let outcome = run(&dir, &format!("p.bin --image=file=-,{filter}"));
        assert_eq!(outcome.succeeds_quietly().text(), expected);
    }
    let outcome = run(&dir, "p.bin --image=file=-,triple=t");
    assert_eq!(
        outcome.succeeds().says("Multiple inputs match").text(),
        "second"
    );
    run(&dir, "p.bin --image=triple=t").succeeds_quietly();
    assert_eq!(dir.text("p-t-gfx906.0.o"), "first");
    assert_eq!(dir.text("p-t-sm_80.1.s"), "second");
}

#[test]
fn the_name_decides_the_number_of_hip_and_either_is_read() {
    let dir = packed();
    for (name, number) in [
        ("llvm-offload-binary-22", 4),
        ("clang-offload-packager", 3),
        ("clang-offload-packager-19", 3),
        ("x86_64-linux-gnu-clang-offload-packager-21.1", 4),
    ] {
        run_as(&dir, name, "-o one --image=file=a.o,kind=hip").succeeds_quietly();
        let file = dir.read("one");
        let fields = [(4, 4), (32, 2), (34, 2)].map(|(at, width)| craft::field(&file, at, width));
        assert_eq!(fields, [1, 1, number], "{name}");
        assert_eq!(run(&dir, "one --image=file=-,kind=hip").text(), "first");
    }
}

#[test]
fn objects_and_archives_are_searched_and_archives_written() {
    let dir = Dir::with(&["amd/rdc_new.o"]);
    run(&dir, "rdc_new.o --image=file=k.bc,arch=gfx1100").succeeds_quietly();
    assert!(dir.read("k.bc").starts_with(b"BC\xc0\xde"));
    let members: [(&str, &[u8]); 2] = [("text", b"text"), ("k.o", &dir.read("rdc_new.o"))];
    dir.write("lib.a", craft::archive(&members));
    run(&dir, "lib.a --archive --image=file=out.a,arch=gfx1100").succeeds_quietly();
    let file = dir.read("out.a");
    let archive = goblin::archive::Archive::parse(&file).unwrap();
    assert_eq!(archive.members(), ["k.o"]);
    assert_eq!(archive.extract("k.o", &file).unwrap(), dir.read("k.bc"));
}

#[test]
fn stored_names_stay_in_the_directory() {
    let dir = packed();
    run(&dir, "-o q --image=file=a.o,triple=/../../x,arch=\x1b").succeeds_quietly();
    symlink("b.s", dir.path("q-_.._.._x-_.0.o")).unwrap();
    run(&dir, "q --image=").succeeds_quietly();
    assert_eq!(
        [dir.text("q-_.._.._x-_.0.o"), dir.text("b.s")],
        ["first", "second"]
    );
}

#[test]
fn extracting_nothing_is_never_silent() {
    let dir = packed();
    run(&dir, "p.bin --image=arch=gfx908")
        .succeeds()
        .says("no --image matches");
    run(&dir, "a.o --image=")
        .succeeds()
        .says("holds no offload binaries");
    dir.write("lto.o", b"BC\xc0\xde");
    run(&dir, "lto.o --image=").fails_with("'lto.o': extracting from bitcode is not supported");
}

#[test]
fn a_failure_changes_no_output() {
    let dir = packed();
    let whole = dir.read("p.bin");
    dir.write("out", "old")
        .write("cut", &whole[..whole.len() - 9]);
    for (line, message) in [
        ("-o out --image=file=a.o,file=gone", "'gone': No such file"),
        (
            "-o out --image=arch=x",
            "'file' is a required image arguments",
        ),
        ("-o out p.bin", "mutually exclusive"),
        ("-o out --bogus", "Unknown command line argument '--bogus'"),
        (
            "-o out --image",
            "for the --image option: requires a value!",
        ),
        ("p.bin cut", "Too many positional arguments"),
        ("cut --image=file=out", "'cut': truncated"),
        (
            "p.bin --archive --image=file=out --image=",
            "must have a 'file'",
        ),
    ] {
        run(&dir, line).fails_with(message);
        assert_eq!(dir.text("out"), "old");
    }
    run(&dir, "--archive").succeeds_quietly().prints("USAGE");
}

#[test]
fn without_a_filter_all_is_extracted_and_nested_binaries_are_unwrapped() {
    let dir = packed();
    run(
        &dir,
        "-o q --image=file=p.bin,triple=outer --image=file=a.o,triple=t",
    )
    .succeeds_quietly();
    let names = ["q-t-gfx906.0.o", "q-t-sm_80.1.s", "q-t.2.o"];
    assert_eq!(
        run(&dir, "q").succeeds_quietly().lines(),
        names.map(|name| format!("Extracted: {name}"))
    );
    assert_eq!(
        names.map(|name| dir.text(name)),
        ["first", "second", "first"]
    );
}

#[test]
fn one_member_of_an_archive_can_be_picked() {
    let dir = packed();
    run(&dir, "-o q --image=file=a.o,triple=t").succeeds_quietly();
    dir.write(
        "lib.a",
        craft::archive(&[("q.o", &dir.read("q")), ("p.o", &dir.read("p.bin"))]),
    );
    let picked = run(&dir, "lib.a --image=member=q.o,triple=t,file=-");
    assert_eq!(picked.succeeds_quietly().text(), "first");
}

#[test]
fn a_compressed_record_holds_all_images_in_one_stream() {
    let dir = Dir::new();
    dir.write("a.o", "first".repeat(1000))
        .write("b.spv", "second");
    let pack = "-o p --compress --image=file=a.o,arch=gfx906,kind=hip --image=file=b.spv,triple=t";
    for (flags, magic) in [
        ("--compression-level=9", 0x28),
        ("--compression-format zlib", 0x78),
    ] {
        run(&dir, &format!("{pack} {flags}")).succeeds_quietly();
        let file = dir.read("p");
        let header =
            [(4, 4), (16, 8), (24, 8), (40, 1)].map(|(at, width)| craft::field(&file, at, width));
        assert_eq!(header, [3, 40, 2, magic]);
        assert!(file.len() < 500 && file.len().is_multiple_of(8));
        run(&dir, "p").succeeds_quietly();
        assert_eq!(
            [dir.text("p--gfx906.0.o"), dir.text("p-t.1.spv")],
            [dir.text("a.o"), dir.text("b.spv")]
        );
    }
    run(&dir, &format!("{pack} --compression-level=23"))
        .fails_with("invalid zstd compression level");
}
