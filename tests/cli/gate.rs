//! `diff` as a gate: baselines, `--name`, `--allow` and renamed kernels.

use std::path::Path;

use serde_json::{Value, json};

use crate::util::{Dir, fixture_bytes};

const GATE: &str = "diff --fail-on-regression";

/// `grows` has more scratch in `new.hipfb`, which has also lost gfx906.
fn releases() -> Dir {
    Dir::with(&["amd/old.hipfb", "amd/new.hipfb"])
}

fn baseline(dir: &Dir, arguments: &str) -> String {
    let listed = dir.run(&format!("kernels --json {arguments}"));
    listed.succeeds().text().to_owned()
}

/// PTX whose kernels have these names.
fn ptx(names: &[&str]) -> String {
    let entries = names
        .iter()
        .map(|name| format!(".entry {name}() {{ ret; }}\n"));
    format!(
        ".version 8.0\n.target sm_80\n{}",
        String::from_iter(entries)
    )
}

#[test]
fn a_baseline_gates_however_it_was_saved_or_cut_down() {
    let dir = releases();
    let whole = baseline(&dir, "old.hipfb");
    let windows = format!("\u{feff}{}", whole.replace('\n', "\r\n"));
    for contents in [
        whole.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.clone().into_bytes(),
        baseline(&dir, "old.hipfb --fields name,target,scratch").into_bytes(),
    ] {
        dir.write("saved", &contents);
        dir.run("diff --exit-code saved old.hipfb")
            .succeeds_quietly();
        dir.run("diff --exit-code old.hipfb saved")
            .succeeds_quietly();
        let gate = dir.command(&format!("{GATE} --json -t gfx908 - new.hipfb"));
        let report = gate.stdin(contents).run().exits(1).json();
        assert_eq!(report["targets_removed"], json!([]));
        assert_eq!(report["changed"].as_array().unwrap().len(), 1);
        assert_eq!(report["changed"][0]["fields"]["scratch"], json!([272, 528]));
        assert_eq!(report["changed"][0]["code_changed"], Value::Null);
        dir.run(&format!("{GATE} saved new.hipfb"))
            .exits(1)
            .prints("Targets lost: gfx906");
    }
}

#[test]
fn what_a_baseline_could_not_list_is_no_difference() {
    let dir = Dir::with(&["nvidia/multi.so", "amd/spv.hipfb", "amd/dup.so"]);
    for (file, flags) in [("multi.so", ""), ("multi.so", "--ptx"), (".", "")] {
        dir.write("saved", baseline(&dir, &format!("{file} {flags}")));
        dir.run(&format!("diff --exit-code saved {file}"))
            .succeeds();
    }
}

#[test]
fn a_baseline_without_limiters_is_compared_as_it_is() {
    let dir = Dir::with(&["amd/waves.co"]);
    let mut saved: Value = serde_json::from_str(&baseline(&dir, "waves.co")).unwrap();
    let rows = saved["kernels"].as_array_mut().unwrap();
    for row in rows.iter_mut() {
        row.as_object_mut().unwrap().remove("limiter");
    }
    dir.write("early", json!({ "kernels": rows }).to_string());
    dir.run("diff --exit-code early waves.co")
        .succeeds_quietly();
    rows[0]["occupancy"] = 8.into();
    dir.write("early", json!({ "kernels": rows }).to_string());
    dir.run(&format!("{GATE} early waves.co"))
        .exits(1)
        .prints("occupancy 8 -> 2, limiter registers");
}

#[test]
fn a_target_that_one_file_lost_is_a_regression() {
    let dir = releases();
    let (both, gfx908) = (dir.read("old.hipfb"), "prune old.hipfb --keep gfx908 -o");
    // `a` keeps gfx906, and the very same kernels for it.
    for side in ["old", "new", "renamed", "emptied", "gone"] {
        dir.write(format!("{side}/a"), &both);
    }
    dir.write("old/b.so.1", &both)
        .write("emptied/b.so.1", fixture_bytes("amd/h.o"));
    dir.run(&format!("{gfx908} new/b.so.1")).succeeds();
    dir.run(&format!("{gfx908} renamed/b.so.2")).succeeds();
    dir.write("saved", baseline(&dir, "old"));
    for old in ["old", "old/", "saved"] {
        for (new, file) in [("new", "b.so.1"), ("renamed", "b.so.2")] {
            let report = dir
                .run(&format!("{GATE} --json {old} {new}"))
                .exits(1)
                .json();
            let lost =
                json!([{"path": Path::new(new).join(file), "members": [], "target": "gfx906"}]);
            assert_eq!(
                [&report["lost_in_files"], &report["passes"]],
                [&lost, &json!(false)]
            );
        }
        dir.run(&format!("{GATE} {old} emptied"))
            .exits(1)
            .prints("Targets lost in single files (2)");
        dir.run(&format!("{GATE} {old} gone")).succeeds();
        dir.run(&format!("{GATE} {old} new -t gfx908")).succeeds();
    }
    dir.run(&format!("{GATE} new old")).succeeds();
}

#[test]
fn an_added_kernel_that_spills_is_a_regression() {
    let dir = Dir::with(&["amd/k908.co"]);
    dir.write("saved", baseline(&dir, "k908.co --name ^(plain|lds)"));
    let gate = |flags: &str| dir.run(&format!("{GATE} saved k908.co {flags}"));
    gate("").exits(1).prints("added, and spills");
    gate("--allow ^spill")
        .succeeds()
        .prints("Allowed regressions (1)");
    gate("--name ^scratch").succeeds();
}

#[test]
fn size_and_growth_are_gates_to_the_byte() {
    let dir = Dir::with(&["amd/k908.co"]);
    dir.write("old/k.co", dir.read("k908.co"))
        .write("new/k.co", dir.read("k908.co"));
    let len = dir.read("k908.co").len();
    dir.write("old/data", vec![0; 100_000 - len])
        .write("new/data", vec![0; 110_000 - len]);
    for (line, passes) in [
        ("size new --max 110000", true),
        ("size new --max 109999", false),
        ("size new --max 1M", true),
        ("diff old new --max-growth 10%", true),
        ("diff old new --max-growth 9.99%", false),
        ("diff old new --max-growth 10000", true),
        ("diff old new --max-growth 9K", false),
        ("diff new old --max-growth 0", true),
    ] {
        let report = dir
            .run(&format!("{line} --json"))
            .exits((!passes).into())
            .json();
        assert_eq!(report["passes"], passes, "{line}");
    }
    assert_eq!(
        dir.run("diff --json old new").json()["length"],
        json!([100_000, 110_000])
    );
    dir.run("diff old new")
        .prints("100.0 kB -> 110.0 kB (+10.0%)");
    assert_eq!(
        dir.run("size --json new absent").exits(2).json()["passes"],
        false
    );
    dir.write("saved", baseline(&dir, "old"));
    dir.run("diff saved new --max-growth 1G")
        .exits(2)
        .says("a baseline has no length");
}

#[test]
fn an_old_side_that_says_nothing_passes_no_gate() {
    let dir = Dir::with(&["amd/k908.co", "amd/h.o"]);
    let whole = baseline(&dir, "k908.co");
    let (pointer, neither) = (
        "version https://git-lfs.github.com/spec/v1\n",
        "neither a binary nor",
    );
    for (contents, problem) in [
        ("", neither),
        (pointer, "Git LFS pointer"),
        (&whole[..whole.len() / 2], "EOF"),
        (
            &baseline(&dir, "k908.co --fields name"),
            "missing field `target`",
        ),
        (&baseline(&dir, "h.o"), "lists no kernels"),
        (
            dir.run("kernels --json k908.co absent").text(),
            "recorded 1 error",
        ),
    ] {
        dir.write("old", contents);
        dir.run(&format!("{GATE} old k908.co"))
            .exits(2)
            .says("old: ")
            .says(problem);
    }
    dir.write("tree/lib.so", pointer);
    dir.run(&format!("{GATE} tree k908.co"))
        .exits(2)
        .says("lib.so: it is a Git LFS pointer");
    dir.write("tree/lib.so", "");
    dir.run(&format!("{GATE} tree k908.co"))
        .exits(2)
        .says("lib.so: it is empty");
    dir.write("texts/README", "");
    dir.run(&format!("{GATE} texts k908.co"))
        .exits(2)
        .says("no binary");
    dir.run(&format!("{GATE} h.o k908.co"))
        .succeeds()
        .prints("Targets gained");
    dir.write("old", whole);
    dir.run("diff --code old k908.co")
        .exits(2)
        .says("needs two binaries");
}

#[test]
fn kernels_that_went_out_of_sight_pass_no_gate() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\n".to_vec();
    for (hidden, problem) in [
        (pointer, "Git LFS pointer"),
        (fixture_bytes("amd/kpack.so").to_vec(), "kpack"),
        (fixture_bytes("amd/rdc_old.o").to_vec(), "only bitcode"),
    ] {
        let dir = Dir::new();
        for side in ["whole", "hidden", "both", "fewer"] {
            dir.write(format!("{side}/a"), ptx(&["stays"]));
        }
        dir.write("whole/b.so", ptx(&["goes"]))
            .write("hidden/b.so", &hidden)
            .write("both/b.so", ptx(&["goes"]))
            .write("both/c.so", &hidden)
            .write("saved.json", baseline(&dir, "--ptx whole"));
        let gate = |arguments: &str| dir.run(&format!("{GATE} {arguments}"));
        for sides in ["whole hidden", "saved.json hidden"] {
            gate(sides).exits(2).says("hidden/b.so").says(problem);
        }
        // The bitcode has targets of its own, whose loss is a regression.
        let status = if problem == "only bitcode" { 1 } else { 2 };
        gate("hidden whole").exits(status);
        for arguments in [
            "whole fewer",
            "whole both",
            "both hidden",
            "whole hidden --name stays",
            "whole hidden --exclude b.so",
        ] {
            gate(arguments).succeeds();
        }
        dir.run("diff whole hidden").succeeds();
    }
}

#[test]
fn names_choose_what_is_judged_and_what_is_accepted() {
    let dir = releases();
    let gate = |flags: &str| dir.run(&format!("{GATE} old.hipfb new.hipfb {flags}"));
    gate("-t gfx908 --name same")
        .succeeds()
        .prints("No differences in 1 kernel");
    gate("-t gfx908 --name grows").exits(1);
    gate("--name added").succeeds();
    gate("--name same").exits(1).prints("Targets lost");
    gate("--name absent").fails_with("no kernel");
    gate("-t gfx908 --allow same").exits(1);
    gate("-t gfx908 --allow same --allow grows")
        .succeeds()
        .prints("Allowed regressions (1)");
    gate("--allow .").exits(1).prints("Targets lost");
}

#[test]
fn a_regression_is_found_across_a_change_of_signature() {
    let dir = Dir::new();
    for (file, name) in [("old.hipfb", b"_Z1ki"), ("new.hipfb", b"_Z1kl")] {
        let mut data = fixture_bytes(&format!("amd/{file}"));
        for at in Vec::from_iter(memchr::memmem::find_iter(&data, b"grows")) {
            data[at..][..name.len()].copy_from_slice(name);
        }
        dir.write(file, data);
    }
    let report = dir
        .run(&format!("{GATE} --json -t gfx908 old.hipfb new.hipfb"))
        .exits(1)
        .json();
    let change = &report["changed"][0];
    assert_eq!([&change["old_name"], &change["name"]], ["_Z1ki", "_Z1kl"]);
    assert_eq!(report["changed"][1]["old_name"], Value::Null);
}

#[test]
fn only_an_unambiguous_match_is_followed() {
    let [float, double, int] = ["_Z1kIfEvv", "_Z1kIdEvv", "_Z1kIiEvv"];
    let cases: [(&[&str], &[&str], usize); 6] = [
        (&["_Z1ki", "_Z1kf"], &["_Z1kl", "_Z1kf"], 1),
        (&["_Z1ki", "_Z1kf"], &["_Z1kl", "_Z1kd"], 0),
        (&["triton_poi_add_1"], &["triton_poi_add_2"], 1),
        (&["gemm_128"], &["gemm_256"], 0),
        (&[float], &[double], 1),
        (&[float, int], &[double, int], 0),
    ];
    for (old, new, followed) in cases {
        let dir = Dir::new();
        dir.write("old", ptx(old)).write("new", ptx(new));
        let report = dir.run("diff --json old new").succeeds().json();
        assert_eq!(
            report["changed"].as_array().unwrap().len(),
            followed,
            "{old:?}"
        );
    }
}

#[test]
fn what_a_baseline_cannot_show_is_said() {
    let dir = Dir::with(&["amd/k908.co", "nvidia/v13_sm_75.ptx"]);
    let listed = dir.run("kernels --json --fields target,name,registers k908.co");
    dir.write("baseline.json", &listed.stdout)
        .run("diff --fail-on-regression baseline.json .")
        .succeeds()
        .says("only a lost target can fail")
        .says("1 image of PTX cannot be compared");
}
