use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};

#[test]
fn each_kind_of_change_is_reported_with_regressions_first() {
    let dir = with_fixtures();
    let report = dir
        .run("diff --json amd/old.hipfb amd/new.hipfb")
        .succeeds()
        .json();
    assert_eq!(report["targets_removed"], serde_json::json!(["gfx906"]));
    assert_eq!(
        rows(&report["added"], "target name old"),
        ["gfx908 added null"]
    );
    assert_eq!(
        rows(&report["removed"], "target name new").last().unwrap(),
        "gfx908 removed null"
    );
    assert_eq!(
        rows(&report["changed"], "name regression"),
        ["grows true", "retuned false"]
    );
    assert_eq!(
        report["changed"][0]["fields"]["scratch"],
        serde_json::json!([272, 528])
    );
    assert_eq!(
        rows(&report["changed"], "code_changed fields")[1],
        "true {}"
    );
}

#[test]
fn the_gates_fire_only_when_asked_and_due() {
    let dir = with_fixtures();
    dir.run("diff amd/old.hipfb amd/new.hipfb --fail-on-regression -t gfx908")
        .exits(1);
    dir.run("diff amd/a.o amd/only.o --fail-on-regression")
        .exits(1)
        .prints("Targets lost: gfx908:xnack-");
    dir.run("diff amd/new.hipfb amd/old.hipfb --fail-on-regression")
        .succeeds();
    dir.run("diff amd/new.hipfb amd/old.hipfb --exit-code")
        .exits(1);
    dir.run("diff amd/absent amd/old.hipfb")
        .exits(2)
        .says("amd/absent");
}

#[test]
fn order_compression_and_source_paths_are_not_changes() {
    let dir = with_fixtures();
    let (a, b) = (dir.read("amd/k906.co"), dir.read("amd/k908.co"));
    dir.write("ordered", bundle(&[(GFX906, &a), (GFX908, &b)]));
    dir.write(
        "reversed",
        Ccob::new(3, ZSTD, &bundle(&[(GFX908, &b), (GFX906, &a)])).bytes(),
    );
    for pair in [
        "ordered reversed",
        "amd/cuid1.hipfb amd/cuid2.hipfb",
        "amd/two.so amd/comp.so",
        "nvidia/anon1.cubin nvidia/anon2.cubin",
        "nvidia/static1.cubin nvidia/static2.cubin",
        "nvidia/none.fatbin nvidia/size.fatbin",
    ] {
        let files: Vec<_> = pair.split(' ').map(|name| dir.read(name)).collect();
        assert!(files[0] != files[1]);
        dir.run(&format!("diff --exit-code {pair}"))
            .succeeds()
            .prints("No differences");
    }
}

#[test]
fn code_that_cannot_be_compared_is_not_passed_over_in_silence() {
    let dir = with_fixtures();
    dir.run("diff amd/rdc_old.o amd/rdc_b.o --exit-code")
        .exits(1)
        .says("cannot be compared kernel by kernel")
        .prints("differ from the old ones");
    dir.run("diff amd/rdc_old.o amd/rdc_old.o --exit-code")
        .succeeds();
    for sides in ["amd/kpack.so amd/h.o", "amd/two.so amd/kpack.so"] {
        dir.run(&format!("diff {sides} --exit-code"))
            .exits(2)
            .says("kpack");
    }
    dir.run("diff amd/host_lto.o amd/host_lto.o")
        .exits(2)
        .says("host LTO object");
}

#[test]
fn a_changed_device_function_is_a_difference() {
    let dir = Dir::new();
    for (name, value) in [("old", 3), ("new", 5)] {
        let function = format!(".func helper() {{ .reg .u32 r; mov.u32 r, {value}; ret; }}");
        dir.write(
            name,
            format!(
                ".version 7.0\n.target sm_75\n{function}\n.entry k() {{ call helper; ret; }}\n"
            ),
        );
    }
    dir.run("diff --exit-code old old").succeeds();
    dir.run("diff --fail-on-regression old new").succeeds();
    dir.run("diff --exit-code old new")
        .exits(1)
        .prints("1 device function, beginning with helper for compute_75");
}
