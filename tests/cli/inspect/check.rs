use super::*;
use crate::util::craft::{Ccob, ZSTD, bundle};
use crate::util::fixture_bytes;

pub fn verdict(dir: &Dir, file: &str, gpu: &str) -> String {
    let checked = dir.command("check --json").args([file, "--gpu", gpu]).run();
    let [verdict] = &rows(&checked.json()["results"], "verdict")[..] else {
        panic!("not one result")
    };
    checked.exits(i32::from(
        ["partial", "no", "unknown"].contains(&verdict.as_str()),
    ));
    verdict.clone()
}

#[test]
fn the_runtimes_rules_decide() {
    let dir = with_fixtures();
    for (file, gpu, expected) in [
        ("amd/two.so", "MI100", "native"),
        ("amd/comp.so", "gfx908:sramecc+:xnack-", "native"),
        ("amd/two.so", "gfx908:xnack+", "no"),
        ("amd/two.so", "Radeon VII", "no"),
        ("amd/k906.co", "MI50", "native"),
        ("amd/gen.hipfb", "gfx1102", "native"),
        ("amd/gen.hipfb", "gfx900", "native"),
        ("amd/gen.hipfb", "gfx906:sramecc+", "no"),
        ("amd/gen.hipfb", "gfx908", "no"),
        ("amd/spv.hipfb", "gfx942", "jit"),
        ("amd/rdc_old.o", "gfx908", "native"),
        ("amd/h.o", "gfx908", "host-only"),
        ("amd/kpack.so", "gfx908", "unknown"),
        ("amd/two.so", "sm_80", "no"),
        // cuobjdump shows the kernel `clus` in all cubins but that for sm_80.
        ("nvidia/multi.so", "8.6", "partial"),
        ("nvidia/k80.cubin", "8.6", "native"),
        ("nvidia/multi.so", "RTX 2080", "no"),
        ("nvidia/multi.so", "H100", "native"),
        ("nvidia/multi.so", "sm_107", "native"),
        ("nvidia/multi.so", "sm_120", "no"),
        ("nvidia/multi.so", "sm_87", "unknown"),
        ("nvidia/v13_sm_100a.cubin", "sm_103", "no"),
        ("nvidia/v13_sm_100f.cubin", "sm_103", "native"),
        ("nvidia/size.fatbin", "sm_120", "jit"),
        // Its only PTX is pre-link code, which the driver compiles and links.
        ("nvidia/rdc.so", "sm_100", "jit"),
        ("nvidia/lto.fatbin", "sm_90", "unknown"),
    ] {
        assert_eq!(verdict(&dir, file, gpu), expected, "{file} on {gpu}");
    }
}

#[test]
fn one_container_without_the_gpu_is_not_hidden_by_the_others() {
    let dir = with_fixtures();
    let amd = dir
        .run("check --json amd/partial.so --gpu gfx908")
        .exits(1)
        .json();
    assert_eq!(
        rows(&amd["results"], "verdict missing_kernels"),
        [r#"partial ["plain3","lds3","scratch3","spill3"]"#]
    );
    let nvidia = dir.run("check nvidia/partial.so --gpu sm_75");
    nvidia
        .exits(1)
        .prints("1 of 2 kernels")
        .prints("missing: b")
        .prints("-gencode arch=compute_75,code=sm_75");
    dir.run("check nvidia/partial.so --gpu sm_75 --allow-partial")
        .succeeds();
}

#[test]
fn an_nvidia_kernel_may_have_a_fatbin_per_architecture() {
    let dir = with_fixtures();
    // The fatbin has the kernel `k` for sm_75. A copy whose entries say sm_120 has it for that.
    let first = dir.read("nvidia/none.fatbin");
    let relabelled = replaced(
        &first,
        &[75, 0, 0, 0, 0, 0, 0, 0],
        &[120, 0, 0, 0, 0, 0, 0, 0],
    );
    dir.write("both", [first, relabelled].concat());
    assert_eq!(verdict(&dir, "both", "sm_75"), "native");
}

#[test]
fn assumptions_are_stated_with_what_they_change() {
    let dir = with_fixtures();
    let checked = dir.run("check amd/two.so --gpu gfx908");
    checked
        .succeeds()
        .prints("assuming sramecc+ and xnack-")
        .prints("with xnack+ the verdict would be \"no\"");
    dir.run("check amd/k908.co --gpu gfx908")
        .succeeds()
        .prints("No other setting changes the answer");
}

#[test]
fn what_comgr_cannot_find_or_the_loader_refuses_is_no() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k908.co"));
    let unusual = bundle(&[("hip-amdgcn-amd-amdhsa-gfx908", &code)]);
    dir.write("unusual", &unusual)
        .write("packed", Ccob::new(2, ZSTD, &unusual).bytes());
    dir.write("mislabelled", bundle(&[(GFX906, &code)]));
    dir.write("lost", bundle(&[("hip-amdgcn-amd-amdhsa--", &code)]));
    assert_eq!(verdict(&dir, "unusual", "gfx908"), "no");
    // comgr 6.3 finds it, but not LLVM 22's unbundler, on which the newest comgr is built.
    assert_eq!(verdict(&dir, "packed", "gfx908"), "no");
    dir.run("check mislabelled --gpu gfx906")
        .exits(1)
        .prints("gfx906 is the label on code for gfx908");
    dir.run("check lost --gpu gfx908")
        .exits(1)
        .prints("lost its processor");
}

#[test]
fn each_library_in_a_wheel_gets_its_own_verdict() {
    let dir = with_fixtures();
    let members = [
        ("a.so", &dir.read("amd/two.so")[..]),
        ("b.so", &dir.read("amd/only.o")),
        ("c.o", &dir.read("amd/h.o")),
    ];
    dir.write("pkg.whl", zip(&members));
    let checked = dir.run("check --json pkg.whl --gpu gfx908").exits(1).json();
    assert_eq!(
        rows(&checked["results"], "members verdict"),
        [r#"["a.so"] native"#, r#"["b.so"] no"#]
    );
}

#[test]
fn budgets_name_the_kernel_and_its_figure() {
    let dir = with_fixtures();
    let checked = dir.run("check --json amd/k908.co --no-spills --max-scratch 100 --max-shared 16K --max-registers 23");
    let expected = [
        "scratch max-scratch 100 272",
        "spill no-spills 0 19",
        "spill max-registers 23 24",
    ];
    assert_eq!(
        rows(
            &checked.exits(1).json()["violations"],
            "name budget limit value"
        ),
        expected
    );
    dir.run("check amd/k908.co --max-scratch 272 --min-occupancy 1")
        .succeeds()
        .prints("Within budget: 4 kernels");
    dir.run("check nvidia/k80.cubin --min-occupancy 33")
        .exits(1)
        .prints("broken by 1 of 6");
}

#[test]
fn with_a_gpu_budgets_apply_to_what_it_loads() {
    let checked = with_fixtures()
        .run("check --json amd/a.o --gpu gfx908 --no-spills")
        .exits(1)
        .json();
    assert_eq!(
        rows(&checked["violations"], "target name"),
        ["gfx908:xnack- spill"]
    );
}

#[test]
fn an_unknown_figure_does_not_pass_silently() {
    let dir = with_fixtures();
    for file in [
        "nvidia/v11_stack.cubin",
        "nvidia/v13_sm_75.ptx",
        "amd/rdc_old.o",
        "amd/kpack.so",
    ] {
        let checked = dir
            .run(&format!("check --json {file} --no-spills"))
            .exits(1)
            .json();
        assert_eq!(rows(&checked["violations"], "value")[0], "null", "{file}");
        dir.run(&format!("check {file} --no-spills --allow-unknown"))
            .succeeds();
    }
}

#[test]
fn bad_usage_is_explained() {
    let dir = with_fixtures();
    dir.run("check amd/two.so --gpu MI1000")
        .exits(2)
        .says("MI100");
    dir.run("check amd/two.so").exits(2).says("--gpu");
}
