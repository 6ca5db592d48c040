use super::*;
use crate::util::fixture_bytes;

fn kernels(dir: &Dir, arguments: &str, keys: &str) -> Vec<String> {
    rows(
        &dir.run(&format!("kernels --json {arguments}"))
            .succeeds()
            .json()["kernels"],
        keys,
    )
}

fn expected(name: &str) -> String {
    String::from_utf8(fixture_bytes(name)).unwrap()
}

#[test]
fn amd_figures_are_those_of_llvm_readelf() {
    let (dir, notes) = (with_fixtures(), expected("amd/expected/k908.notes"));
    for (ours, theirs) in [
        ("name", ".name"),
        ("registers", ".vgpr_count"),
        ("sgprs", ".sgpr_count"),
        ("vgpr_spills", ".vgpr_spill_count"),
        ("sgpr_spills", ".sgpr_spill_count"),
        ("scratch", ".private_segment_fixed_size"),
        ("shared", ".group_segment_fixed_size"),
        ("args_size", ".kernarg_segment_size"),
        ("max_threads", ".max_flat_workgroup_size"),
        ("wave_size", ".wavefront_size"),
    ] {
        let prefix = format!("    {theirs}:");
        let values: Vec<&str> = notes
            .lines()
            .filter_map(|line| Some(line.strip_prefix(&prefix)?.trim()))
            .collect();
        assert_eq!(values.len(), 4);
        // The same code object, bare and inside a compressed bundle.
        assert_eq!(kernels(&dir, "amd/k908.co", ours), values);
        assert_eq!(kernels(&dir, "amd/m.hipfb", ours), values);
    }
}

#[test]
fn amd_occupancy_is_that_of_clang() {
    let remarks = expected("amd/expected/k908.remarks");
    let values = remarks.lines().filter_map(|line| {
        line.split_once("Occupancy [waves/SIMD]: ")?
            .1
            .split(' ')
            .next()
    });
    assert_eq!(
        kernels(&with_fixtures(), "amd/k908.co", "occupancy"),
        values.collect::<Vec<_>>()
    );
}

#[test]
fn the_kernels_of_every_metadata_note_are_listed() {
    let mut names = kernels(&with_fixtures(), "amd/rdc.so", "name");
    names.sort();
    assert_eq!(
        names,
        [
            "lds", "lds2", "plain", "plain2", "scratch", "scratch2", "spill", "spill2"
        ]
    );
}

#[test]
fn a_stack_is_not_a_spill() {
    let dir = with_fixtures();
    let keys = "name scratch spill_instructions vgpr_spills";
    assert_eq!(
        kernels(&dir, "nvidia/k80.cubin --name ^(spills|array)$", keys),
        ["spills 152 74 null", "array 256 0 null"]
    );
    assert_eq!(
        kernels(&dir, "nvidia/k80.cubin amd/k908.co --spilling", "name"),
        ["spills", "spill"]
    );
}

#[test]
fn spills_that_an_old_toolkit_does_not_record_are_unknown() {
    let dir = with_fixtures();
    assert_eq!(
        kernels(
            &dir,
            "nvidia/v11_stack.cubin --name ^spills$",
            "spill_instructions"
        ),
        ["null"]
    );
    dir.run("kernels --spilling nvidia/v11_stack.cubin")
        .succeeds()
        .says("2 kernels left out");
}

#[test]
fn ptx_entry_points_are_listed_on_request() {
    let dir = with_fixtures();
    assert_eq!(
        kernels(&dir, "nvidia/speed.fatbin", "kind name"),
        ["cubin k"]
    );
    assert_eq!(
        kernels(&dir, "nvidia/speed.fatbin --ptx", "kind name")[1],
        "ptx k"
    );
    let converted = format!(
        "\u{feff}{}",
        dir.text("nvidia/v13_sm_75.ptx").replace('\n', "\r\n")
    );
    dir.write("saved.ptx", converted);
    assert_eq!(
        kernels(&dir, "saved.ptx --ptx", "target name registers"),
        ["sm_75 k null"]
    );
    dir.run("kernels saved.ptx").succeeds().says("--ptx");
}

#[test]
fn names_are_demangled_for_people_and_filters() {
    let dir = with_fixtures();
    dir.run("kernels nvidia/k80.cubin")
        .succeeds()
        .prints("  tmpl<7>(int*)");
    let found = kernels(
        &dir,
        "nvidia/k80.cubin --demangle --name ^tmpl<7>",
        "name demangled",
    );
    assert_eq!(found, ["_Z4tmplILi7EEvPi void tmpl<7>(int*)"]);
    assert_eq!(
        kernels(&dir, r"nvidia/k80.cubin --name (?i)^S\w{3}$", "name"),
        ["smem"]
    );
    dir.run("kernels nvidia/k80.cubin --name absent")
        .fails_with("no kernel matches");
}

#[test]
fn sorting_puts_the_worst_first() {
    let dir = with_fixtures();
    assert_eq!(
        kernels(&dir, "amd/k908.co --sort scratch --top 2", "name scratch"),
        ["scratch 272", "spill 80"]
    );
    assert_eq!(
        kernels(&dir, "nvidia/k80.cubin --sort occupancy --top 1", "name"),
        ["spills"]
    );
}

#[test]
fn arguments_have_offsets_and_sizes() {
    let listed = with_fixtures()
        .run("kernels --json --args --name ^plain$ nvidia/k80.cubin")
        .succeeds()
        .json();
    assert_eq!(
        rows(&listed["kernels"][0]["args"], "offset size"),
        ["0 8", "8 1", "16 8"]
    );
}

#[test]
fn csv_has_a_header_and_empty_cells_for_unknowns() {
    let listed = with_fixtures().run("kernels --csv --name ^spill$ amd/k908.co");
    let (header, row) = (listed.lines()[0].split(','), listed.lines()[1].split(','));
    let cells: std::collections::HashMap<_, _> = header.zip(row).collect();
    assert_eq!(
        (
            cells["name"],
            cells["vgpr_spills"],
            cells["spill_instructions"]
        ),
        ("spill", "19", "")
    );
}
