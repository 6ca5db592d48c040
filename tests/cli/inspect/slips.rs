//! What a newcomer types first, and what must not mislead them.

use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};

#[test]
fn a_file_in_place_of_a_command_gets_a_tip() {
    with_fixtures()
        .run("amd/a.o")
        .exits(2)
        .says("put 'list' before it");
}

#[test]
fn a_gpu_selects_its_processor() {
    let dir = with_fixtures();
    for (file, gpu, processor) in [
        ("amd/a.o", "MI100", "gfx908"),
        ("nvidia/size.fatbin", "7.5", "sm_75"),
        ("nvidia/size.fatbin", "RTX 2080", "sm_75"),
    ] {
        let list = |target| {
            dir.command(&format!("list --json {file} -t"))
                .arg(target)
                .run()
        };
        assert_eq!(list(gpu).succeeds_quietly().stdout, list(processor).stdout);
    }
    dir.run("list amd/a.o -t H100")
        .exits(1)
        .says("nothing matches H100");
}

#[test]
fn code_that_was_not_selected_is_not_called_absent() {
    let checked = with_fixtures().run("check -g MI100 -t gfx908 amd/k908.co amd/k906.co --json");
    assert_eq!(
        rows(&checked.exits(1).json()["results"], "verdict"),
        ["native", "no"]
    );
}

#[test]
fn budgets_are_not_called_met_by_what_was_not_read() {
    let dir = with_fixtures();
    dir.run("check --max-registers 256 absent")
        .exits(2)
        .prints("No kernels were found");
    dir.run("check --max-registers 256 absent amd/k908.co")
        .exits(2)
        .prints("in what could be read");
}

#[test]
fn a_diff_needs_two_sides_and_a_target_on_one() {
    let dir = with_fixtures();
    assert!(
        dir.run("diff absent amd/k908.co")
            .exits(2)
            .stdout
            .is_empty()
    );
    assert_eq!(
        rows(
            &dir.run("diff amd/k908.co absent --json").exits(2).json()["errors"],
            "path"
        ),
        ["absent"]
    );
    dir.run("diff amd/k908.co amd/k906.co -t gfx908")
        .succeeds_quietly()
        .prints("Targets lost: gfx908");
    dir.run("diff amd/k906.co amd/k908.co -t gfx908")
        .succeeds_quietly()
        .prints("Targets gained: gfx908");
    dir.run("diff amd/k906.co amd/k908.co -t sm_75")
        .exits(1)
        .says("are gfx906, gfx908");
}

#[test]
fn the_top_kernels_of_a_directory_say_where_they_are() {
    Dir::with(&["amd/k908.co"])
        .run("kernels --top 1 .")
        .succeeds()
        .prints("k908.co\n");
}

#[test]
fn a_gate_fails_even_if_nobody_reads_why() {
    let dir = with_fixtures();
    dir.write("cut", &dir.read("amd/m.hipfb")[..100]);
    for line in [
        "check -g sm_75 amd/k908.co",
        "diff --exit-code amd/k906.co amd/k908.co",
        "verify cut",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        dir.command(line).stdout(writer).run().exits(1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn code_is_not_written_to_a_terminal() {
    let dir = Dir::with(&["amd/k908.co"]);
    for command in ["bundle", "unbundle"] {
        let terminal = std::fs::File::options()
            .write(true)
            .open("/dev/ptmx")
            .unwrap();
        let run = dir
            .command(&format!("{command} k908.co -o -"))
            .stdout(terminal)
            .run();
        run.exits(2).says("does not write to a terminal");
    }
}

#[test]
fn extraction_goes_on_when_nobody_reads_its_report() {
    let dir = Dir::new();
    dir.write("in", bundle(&[(GFX906, b"code")]).repeat(1000));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    dir.command("unbundle --json in -o out")
        .stdout(writer)
        .run()
        .succeeds_quietly();
    assert_eq!(dir.names("out").len(), 1000);
}

#[test]
fn a_page_does_not_replace_the_file_that_it_shows() {
    let dir = Dir::with(&["amd/k908.co"]);
    for input in ["./k908.co", "."] {
        dir.run(&format!("size --html k908.co {input}"))
            .exits(2)
            .says("would replace");
        dir.run(&format!("size --html page.html {input}"))
            .succeeds();
    }
}

#[test]
fn bundling_what_no_gpu_loads_gets_a_warning() {
    let dir = Dir::with(&["amd/h.o"]);
    let run = dir
        .write("empty", "")
        .run("bundle -o out gfx906=empty gfx908=h.o");
    run.succeeds()
        .says("'empty' is empty")
        .says("'h.o' is a host file");
}

#[test]
fn an_entry_that_is_no_code_object_is_not_called_native() {
    let dir = Dir::with(&["amd/k908.co", "amd/h.o"]);
    let inner = bundle(&[(GFX908, &dir.read("k908.co"))]);
    for (payload, verdicts) in [
        (dir.read("h.o"), &["unknown"][..]),
        (inner, &["native", "unknown"]),
    ] {
        let outer = bundle(&[(GFX908, &payload)]);
        for file in [Ccob::new(2, ZSTD, &outer).bytes(), outer] {
            let checked = dir.write("in", file).run("check -g gfx908 in --json");
            assert_eq!(
                rows(&checked.exits(1).json()["results"], "verdict"),
                verdicts
            );
            dir.run("verify in").prints("[unknown-payload]");
        }
    }
}

#[test]
fn a_bundle_around_a_bundle_is_not_one_of_its_images() {
    let dir = Dir::with(&["amd/k908.co"]);
    let inner = bundle(&[(GFX908, &dir.read("k908.co"))]);
    dir.write(
        "in",
        Ccob::new(2, ZSTD, &bundle(&[(GFX908, &inner)])).bytes(),
    );
    assert_eq!(
        dir.run("unbundle --no-verify in -o -").succeeds().stdout,
        dir.read("k908.co")
    );
}

#[test]
fn check_says_what_went_unread_in_a_wheel() {
    let dir = Dir::new();
    dir.write("in.whl", zip(&[("k.co.gz", b"\x1f\x8b\x08")]));
    dir.run("check -g gfx908 in.whl")
        .succeeds()
        .prints("1 file of other formats");
}

#[test]
fn the_host_of_an_object_is_extracted_once_under_any_number_of_spellings() {
    let dir = Dir::with(&["amd/h.o", "amd/k906.co"]);
    let targets = "host-x86_64-unknown-linux,hip-amdgcn-amd-amdhsa-gfx906";
    dir.run(&format!(
        "-type=o -targets={targets} -input=h.o -input=k906.co -output=fat.o"
    ))
    .succeeds();
    dir.run("unbundle fat.o -o out").succeeds();
    assert_eq!(dir.names("out"), ["fat.o.0.gfx906.co", "fat.o.0.host.bin"]);
    assert_eq!(
        dir.run("unbundle fat.o -t host -o -").succeeds().stdout,
        dir.read("out/fat.o.0.host.bin")
    );
}
