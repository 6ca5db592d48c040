//! Whole trees for one GPU: per-GPU files, removal, links, several paths and the plan of `size`.

use super::*;
use crate::inspect::{rows, with_fixtures, zip};
use crate::util::craft::{Ccob, entries};

const TENSILE: &str = "lib/rocblas/library";

fn rocblas() -> Dir {
    let dir = with_fixtures();
    for gpu in ["906", "1100"] {
        let code = dir.read(format!("amd/k{gpu}.co"));
        dir.write(format!("in/{TENSILE}/Kernels.so-000-gfx{gpu}.hsaco"), code)
            .write(
                format!("in/{TENSILE}/TensileLibrary_lazy_gfx{gpu}.dat"),
                gpu,
            );
    }
    dir.write(
        format!("in/{TENSILE}/TensileLibrary_SS_fallback.dat"),
        "all",
    );
    dir
}

fn files_for(gpu: &str) -> Vec<String> {
    vec![
        format!("Kernels.so-000-{gpu}.hsaco"),
        "TensileLibrary_SS_fallback.dat".into(),
        format!("TensileLibrary_lazy_{gpu}.dat"),
    ]
}

#[test]
fn the_tables_and_bundles_of_other_gpus_go() {
    for (keep, gpu) in [("gfx906", "gfx906"), ("gfx11*", "gfx1100")] {
        let dir = rocblas();
        dir.run("shrink in --rocm 6.4 --in-place").succeeds();
        dir.run(&format!("prune in --gpu {keep} -o out")).succeeds();
        assert_eq!(dir.names(format!("out/{TENSILE}")), files_for(gpu));
        dir.run(&format!("diff --gpu {gpu} --exit-code in out"))
            .succeeds();
    }
}

#[test]
fn folders_and_databases_go_by_their_names() {
    let dir = with_fixtures();
    let kept = [
        "aotriton.images/amd-gfx90x/a.aks2",
        "miopen/db/gfx90878.kdb",
        "notes/gfx942.txt",
    ];
    let spare = [
        "aotriton.images/amd-gfx942/a.aks2",
        "miopen/db/gfx942130.kdb",
    ];
    for name in kept.iter().chain(&spare) {
        dir.write(format!("in/{name}"), name);
    }
    dir.write("in/lib.so", dir.read("amd/two.so"));
    dir.run("prune in -k gfx908 --in-place").succeeds();
    assert!(kept.iter().all(|name| dir.has(format!("in/{name}"))));
    assert!(!spare.iter().any(|name| dir.has(format!("in/{name}"))));
    assert_eq!(dir.names("in/aotriton.images"), ["amd-gfx90x"]);
}

#[cfg(unix)]
#[test]
fn what_a_kept_gpu_reaches_through_a_link_stays() {
    let dir = rocblas();
    let table = |gpu: &str| dir.path(format!("in/{TENSILE}/TensileLibrary_lazy_gfx{gpu}.dat"));
    let other = |gpu: &str| dir.path(format!("in/{TENSILE}/TensileLibrary_SS_gfx{gpu}.dat"));
    std::fs::remove_file(table("1100")).unwrap();
    std::fs::hard_link(table("906"), table("1100")).unwrap();
    std::fs::write(other("1030"), "shared").unwrap();
    std::os::unix::fs::symlink(other("1030"), other("1100")).unwrap();
    std::os::unix::fs::symlink(table("906"), table("900")).unwrap();
    dir.run("prune in -k gfx1100 --in-place").succeeds();
    assert_eq!(std::fs::read(table("1100")).unwrap(), b"906");
    assert_eq!(std::fs::read(other("1100")).unwrap(), b"shared");
    assert!(!table("906").exists() && !table("900").is_symlink());
}

#[test]
fn only_what_hip_loads_becomes_a_bundle_and_only_for_a_hip_that_reads_it() {
    let (dir, name) = (rocblas(), format!("{TENSILE}/Kernels.so-000-gfx906.hsaco"));
    let code = dir.read("amd/v5.co");
    dir.write(format!("in/{name}"), &code)
        .write("in/own.hsaco", &code);
    for (option, out) in [("", "default"), ("--rocm 5.7", "old")] {
        dir.run(&format!("shrink in {option} -o {out}")).succeeds();
        assert!(dir.read(format!("{out}/{name}")) == code);
    }
    dir.run("shrink in --rocm 6.4 -o new").succeeds();
    let plain = Ccob::parse(&dir.read(format!("new/{name}"))).plain();
    let found = entries(&plain);
    assert!(found.len() == 2 && found[0] == (HOST, &[][..]) && found[1].1 == code);
    assert!(dir.read("new/own.hsaco") == code);
}

#[test]
fn matching_files_leave_a_directory_and_a_wheel_with_their_records() {
    let dir = with_fixtures();
    let (library, archive) = (dir.read("amd/two.so"), dir.read("amd/lib.a"));
    let members = [
        ("p/lib.so", &library[..]),
        ("p/k_sm_90.bc", b"90"),
        ("p/k_sm_80.bc", b"80"),
        ("p/k_sm_75.bc", b"75"),
        ("p/lib.a", &archive),
    ];
    let listed = |count| members[..count].iter().map(|it| record_line(it.0, it.1));
    let record: String = listed(5).collect();
    let all = [&members[..], &[("p-1.dist-info/RECORD", record.as_bytes())]].concat();
    for (name, contents) in &all {
        dir.write(format!("site/{name}"), contents);
    }
    dir.write("p.whl", zip(&all));
    for path in ["site", "p.whl"] {
        let options = "--remove *.a --remove *_sm_{75,80}.bc --remove *.rs --exclude lib.so";
        let run = dir.run(&format!("shrink {path} {options} --in-place --json"));
        let report = run
            .succeeds()
            .says("--remove '*.rs' matches no file")
            .json();
        assert_eq!(report["removed"].as_array().unwrap().len(), 3);
    }
    assert_eq!(dir.names("site/p"), ["k_sm_90.bc", "lib.so"]);
    assert_eq!(
        dir.text("site/p-1.dist-info/RECORD"),
        listed(2).collect::<String>()
    );
    assert_eq!(
        wheels::unzip(&dir.read("p.whl"))[2].1,
        dir.read("site/p-1.dist-info/RECORD")
    );
}

#[cfg(unix)]
#[test]
fn files_that_end_up_equal_become_one() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    for (output, out) in [("--in-place", "in"), ("-o out", "out")] {
        let dir = with_fixtures();
        dir.run("shrink nvidia/multi.so -o small.so").succeeds();
        dir.write("in/a.so", dir.read("nvidia/multi.so"))
            .write("in/b.so", dir.read("nvidia/multi.so"))
            .write("in/c.so", dir.read("small.so"));
        for (name, text) in [
            ("d", "same"),
            ("e", "same"),
            ("f", "sane"),
            ("g", "same"),
            ("h", "same"),
        ] {
            dir.write(format!("in/{name}"), text);
        }
        std::fs::set_permissions(dir.path("in/g"), PermissionsExt::from_mode(0o700)).unwrap();
        let copies =
            dir.run("size in --json --exclude h").succeeds().json()["waste"]["copies"].clone();
        assert_eq!(copies, dir.read("in/a.so").len() + 4);

        let command =
            |path, output| format!("shrink {path} --link-duplicates --exclude h --json {output}");
        let report = dir.run(&command("in", output)).succeeds().json();
        let inode = |name| dir.path(format!("{out}/{name}")).metadata().unwrap().ino();
        let inodes = ["a.so", "b.so", "c.so", "d", "e", "f", "g", "h"].map(inode);
        let firsts = inodes.map(|own| inodes.iter().position(|it| *it == own).unwrap());
        assert_eq!(firsts, [0, 0, 0, 3, 3, 5, 6, 7]);
        assert!(dir.read(format!("{out}/b.so")) == dir.read("small.so"));
        assert_eq!(report["length"][1], dir.read("small.so").len() + 16);
        assert_eq!(dir.names(out).len(), 8);
        let again = dir.run(&command(out, "--in-place")).succeeds().json();
        assert!(rows(&again["linked"], "path").is_empty());
    }
}

#[test]
fn several_paths_need_code_in_only_one() {
    let dir = with_fixtures();
    let paths = "amd/h.o nvidia/multi.so amd/two.so";
    let report = dir
        .run(&format!("prune {paths} -k gfx908 -o out --json"))
        .succeeds()
        .json();
    assert_eq!(dir.names("out"), ["h.o", "multi.so", "two.so"]);
    assert_eq!(rows(&report["files"], "path"), ["amd/two.so"]);
    assert!(dir.read("out/multi.so") == dir.read("nvidia/multi.so"));
    dir.run(&format!("prune {paths} -k gfx1201 --in-place"))
        .exits(1);
    dir.run("shrink amd/two.so out/two.so -o both")
        .exits(2)
        .says("the same name");
    dir.run(&format!("prune {paths} -k gfx908 --in-place"))
        .succeeds();
    assert!(dir.read("amd/two.so") == dir.read("out/two.so"));
}

#[test]
fn a_bare_number_in_a_list_of_cmake_keeps_its_ptx() {
    let dir = with_fixtures();
    let kept = |list: &str| {
        dir.run(&format!("prune nvidia/multi.so -k {list} -o out.so"))
            .succeeds();
        crate::inspect::images(&dir, "out.so", "target kind")
    };
    assert_eq!(kept("80-real;90a"), kept("sm_80,9.0a+PTX"));
    assert_ne!(kept("80-real;90a"), kept("80;90a"));
}

#[test]
fn the_command_that_size_gives_saves_what_it_says() {
    let dir = rocblas();
    dir.write("in/lib/two.so", dir.read("amd/two.so"))
        .write("in/lib/lib.a", dir.read("amd/lib.a"));
    for name in ["in/host.so", "in/copy.so"] {
        dir.write(name, crate::util::fixture_bytes("debug/host.o"));
    }
    let plan = dir.run("size in --gpu gfx906 --json").succeeds().json();
    let options = rows(&plan["savings"], "option");
    assert_eq!(options[0], "prune");
    let sum = |key: &str, field: &str| -> u64 {
        let items = plan[key].as_array().unwrap().iter();
        items.map(|it| it[field].as_u64().unwrap()).sum()
    };
    assert_eq!(plan["total"], sum("rows", "stored_size"));
    let names = rows(&plan["rows"], "name").join(" ");
    for row in [
        "copies of files",
        "static libraries",
        "host code",
        "host debug data",
    ] {
        assert!(names.contains(row), "{names}");
    }

    let table = dir.run("size in --gpu gfx906");
    let command = table.succeeds().lines().pop().unwrap().replace('\'', "");
    let report = dir
        .run(&format!("{} --json", &command["obundle ".len()..]))
        .succeeds()
        .json();
    let foretold = plan["total"].as_u64().unwrap() - sum("savings", "bytes");
    let left = report["length"][1].as_u64().unwrap();
    assert!(
        foretold.abs_diff(left) < left / 10,
        "{foretold} for {left} after {command}"
    );
}

#[test]
fn a_licence_that_forbids_changes_is_named_with_the_way_around_it() {
    let dir = with_fixtures();
    for (name, licence) in [("nvidia", "LicenseRef-NVIDIA-Proprietary"), ("free", "MIT")] {
        let (library, path) = (dir.read("nvidia/multi.so"), format!("{name}/lib.so"));
        let metadata = format!("Name: {name}\nLicense-Expression: {licence}\n");
        let record = record_line(&path, &library);
        let [metadata_name, record_name] =
            ["METADATA", "RECORD"].map(|it| format!("{name}-1.dist-info/{it}"));
        let members = [
            (&*path, &*library),
            (&metadata_name, metadata.as_bytes()),
            (&record_name, record.as_bytes()),
        ];
        for (name, contents) in members {
            dir.write(format!("site/{name}"), contents);
        }
        dir.write(format!("{name}.whl"), zip(&members));
    }
    let warnings = |arguments: &str| {
        let report = dir
            .run(&format!("prune -k H100 --json {arguments}"))
            .succeeds()
            .json();
        report["warnings"].to_string()
    };
    for arguments in ["site -n", "nvidia.whl -n"] {
        assert!(warnings(arguments).contains("with --exclude nvidia/lib.so"));
    }
    for arguments in ["site -n --exclude nvidia/lib.so", "free.whl -n"] {
        assert_eq!(warnings(arguments), "[]");
    }
    assert!(warnings("site/nvidia --in-place").contains("with --exclude lib.so"));
}

#[test]
fn for_one_gpu_only_the_loss_of_what_it_loads_is_a_difference() {
    let dir = with_fixtures();
    dir.write("in/rdc.so", dir.read("nvidia/rdc.so"))
        .write("in/k.cubin", dir.read("nvidia/v13_sm_90a.cubin"))
        .write("in/multi.a", dir.read("nvidia/multi.a"));
    dir.run("shrink in --drop prelink --remove *.a -o lean")
        .succeeds();
    dir.run("diff --gpu H100 --exit-code in lean")
        .succeeds()
        .says("the static libraries are gone");
    dir.run("diff --exit-code in lean").exits(1);
    dir.run("shrink in --remove *.a --remove rdc.so -o lost")
        .succeeds();
    dir.run("diff --gpu H100 --exit-code in lost").exits(1);
    dir.run("diff --gpu H100 --exit-code in/multi.a in/k.cubin")
        .exits(1)
        .prints("Removed");
}
