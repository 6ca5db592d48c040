//! `--fields`, and the keys that are new with it.

use serde_json::{Value, json};

use crate::util::{Dir, fixture_bytes};

#[test]
fn only_the_chosen_keys_are_printed_in_their_order() {
    let dir = Dir::with(&["amd/k908.co", "amd/old.hipfb", "amd/new.hipfb"]);
    let listed = dir.run("kernels --csv --fields scratch,name --name ^spill$ k908.co");
    assert_eq!(listed.lines(), ["scratch,name", "80,spill"]);
    for (command, array, key, value) in [
        ("list k908.co", "images", "kind", "amdgpu"),
        ("kernels k908.co", "kernels", "target", "gfx908"),
        ("size k908.co", "rows", "name", "gfx908"),
        ("check --gpu gfx908 k908.co", "results", "verdict", "native"),
        ("diff old.hipfb new.hipfb", "changed", "name", "grows"),
    ] {
        let report = dir
            .run(&format!("{command} --json --fields {key}"))
            .succeeds()
            .json();
        assert_eq!(report[array][0], json!({ key: value }));
        let refused = dir.run(&format!("{command} --json --fields {key},absent"));
        assert_eq!(refused.exits(2).says("'absent'").says(key).text(), "");
    }
    let pruned = dir.run("prune old.hipfb --keep gfx908 -o out --json --fields output");
    assert_eq!(
        pruned.json(),
        json!({"schema": 1, "output": "out", "notes": [], "errors": []})
    );
    dir.run("list --fields kind k908.co")
        .exits(2)
        .says("--json");
}

/// They take different encoders.
#[test]
fn streamed_and_sorted_rows_are_the_same() {
    let dir = Dir::with(&["amd/waves.co", "nvidia/k80.cubin"]);
    for flags in [
        "--json",
        "--csv",
        "--json --args --demangle",
        "--csv --args --demangle",
        "--json --fields limiter,path",
    ] {
        let run = |more| dir.run(&format!("kernels waves.co k80.cubin {flags} {more}"));
        assert_eq!(run("").succeeds().text(), run("--sort target").text());
    }
}

#[test]
fn a_single_kernel_is_told_its_limiter_and_its_next_step() {
    let dir = Dir::with(&["amd/waves.co"]);
    // clang's remarks give v104 4 waves and v96 5.
    dir.run("kernels --name v104 waves.co")
        .prints(" registers ")
        .prints("On gfx942, 8 fewer registers give 5 waves.");
    assert!(!dir.run("kernels waves.co").text().contains("fewer"));
    assert_eq!(
        dir.run("kernels --json waves.co").json()["kernels"][0]["limiter"],
        "registers"
    );
}

#[test]
fn a_kernel_without_metadata_has_unknown_arguments_and_is_held_to_budgets() {
    let mut data = fixture_bytes("amd/hand.co");
    let note = memchr::memmem::find(&data, b"AMDGPU\0").unwrap();
    data[note] = b'X';
    let dir = Dir::new();
    dir.write("k.co", data);
    let listed = dir.run("kernels --json --args k.co").json();
    assert_eq!(listed["kernels"][0].get("args"), Some(&Value::Null));
    dir.run("kernels --args k.co").prints("arguments unknown");
    dir.run("check --max-registers 32 k.co").exits(1);
}

#[test]
fn an_unknown_key_is_refused_before_anything_is_written() {
    let dir = Dir::with(&["amd/old.hipfb", "amd/k906.co"]);
    for command in [
        "shrink old.hipfb -o out",
        "prune old.hipfb --keep gfx908 --in-place",
        "replace old.hipfb -t gfx906 --with k906.co -o out",
        "unbundle old.hipfb -o out",
    ] {
        dir.run(&format!("{command} --json --fields absent"))
            .exits(2)
            .says("'absent'");
        assert!(!dir.has("out"), "{command}");
        assert!(dir.read("old.hipfb") == fixture_bytes("amd/old.hipfb"));
    }
}

#[test]
fn naming_an_optional_key_is_enough() {
    let dir = Dir::with(&["nvidia/k80.cubin"]);
    let listed = dir.run("kernels --json --fields demangled,args --name tmpl k80.cubin");
    let row = &listed.succeeds().json()["kernels"][0];
    assert!(
        row["demangled"]
            .as_str()
            .unwrap()
            .ends_with("tmpl<7>(int*)")
    );
    assert_eq!(row["args"][0]["size"], 8);
}
