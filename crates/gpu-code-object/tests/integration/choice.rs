//! The NVIDIA rows are what nvlink and ptxas accept; the AMD rows what comgr finds.

use gpu_code_object::Choice::{Jit, Native, Uncertain};
use gpu_code_object::Lookup::{CompressedBundle, Fatbin, PlainBundle};
use gpu_code_object::{Candidate, Choice, Doubt, Form, Gpu, Lookup};

use crate::*;

pub fn candidates(images: &str) -> Vec<Candidate> {
    let form = |image: &str| match image {
        "amdgcnspirv" => Form::Spirv,
        _ if image.starts_with("compute") => Form::Ptx,
        _ => Form::MachineCode,
    };
    images
        .split(' ')
        .map(|image| Candidate::new(target(image), form(image)))
        .collect()
}

pub fn gpu(name: &str) -> Gpu {
    name.parse().unwrap()
}

pub fn assert_choices(lookup: Lookup, rows: &[(&str, &str, Choice)]) {
    for &(name, images, expected) in rows {
        let choice = gpu(name).choose(&candidates(images), lookup);
        assert_eq!(choice, expected, "{images} on {name}");
    }
}

#[test]
fn nvidia_takes_the_closest_cubin_and_then_the_newest_ptx() {
    let rows = [
        ("sm_89", "sm_80 sm_86 sm_90", Native(1)),
        ("sm_86", "compute_86 sm_80", Native(1)),
        ("sm_90", "sm_80", Choice::None),
        ("sm_90", "sm_90 sm_90a", Native(1)),
        ("sm_103", "sm_100a", Choice::None),
        ("sm_107", "sm_100f", Native(0)),
        ("sm_120", "sm_100f compute_100f compute_90a", Choice::None),
        ("sm_107", "compute_100f", Jit(0)),
        ("sm_121", "compute_75 compute_90 sm_90", Jit(1)),
        ("sm_87", "sm_80", Uncertain(0, Doubt::Jetson)),
        ("sm_87", "sm_80 compute_80", Jit(1)),
        ("sm_89", "sm_87 sm_80", Native(1)),
        ("sm_110", "sm_101", Uncertain(0, Doubt::Renamed)),
    ];
    assert_choices(Fatbin, &rows);
}

#[test]
fn amd_takes_native_then_generic_then_spirv() {
    let rows = [
        ("gfx908", "gfx906 gfx908:xnack+ gfx908:xnack-", Native(2)),
        ("gfx908:sramecc-", "gfx908:sramecc+", Choice::None),
        ("gfx908", "gfx908:xnack- gfx908", Native(0)),
        ("gfx908", "gfx9-generic sm_80", Choice::None),
        ("gfx1100", "amdgcnspirv gfx11-generic gfx1100", Native(2)),
        ("gfx1101", "amdgcnspirv gfx11-generic gfx1100", Native(1)),
        ("gfx1030", "amdgcnspirv gfx11-generic gfx1100", Jit(0)),
        ("gfx900", "gfx9-generic", Native(0)),
        ("gfx942", "gfx9-4-generic", Native(0)),
        (
            "gfx906",
            "gfx9-generic",
            Uncertain(0, Doubt::GenericLacksSramecc),
        ),
        ("gfx1250", "gfx1250:xnack+", Native(0)),
    ];
    assert_choices(PlainBundle, &rows);
}

#[test]
fn compression_changes_the_search() {
    let rows = [
        ("gfx908", "gfx908 gfx908", Native(1)),
        ("gfx908", "gfx908 gfx908:xnack-", Native(0)),
        ("gfx1100", "gfx11-generic", Native(0)),
        (
            "gfx900",
            "gfx9-generic",
            Uncertain(0, Doubt::GenericInCompressedBundle),
        ),
    ];
    assert_choices(CompressedBundle, &rows);

    let choices = |edit: fn(&mut Candidate)| {
        let mut twins = candidates("gfx908 gfx908");
        edit(&mut twins[0]);
        twins[1].table_end = twins[0].table_end;
        twins[1].has_unusual_id = twins[0].has_unusual_id;
        [PlainBundle, CompressedBundle].map(|lookup| gpu("gfx908").choose(&twins, lookup))
    };
    assert_eq!(choices(|it| it.table_end = 4096), [Native(0), Native(1)]);
    assert_eq!(choices(|it| it.table_end = 4097), [Choice::None, Native(1)]);
    assert_eq!(choices(|it| it.is_empty = true), [Native(1), Native(1)]);
    assert_eq!(
        choices(|it| it.has_unusual_id = true),
        [Choice::None, Native(1)]
    );
}

#[test]
fn code_that_needs_linking_is_never_chosen() {
    let images = [Candidate::new(target("sm_90"), Form::NeedsLinking)];
    assert_eq!(gpu("H100").choose(&images, Fatbin), Choice::None);
    assert!(
        gpu("H100")
            .mismatch(&images[0], Fatbin)
            .unwrap()
            .is_near_miss()
    );
}

#[test]
fn a_mismatch_says_why() {
    for (name, image, lookup, expected) in [
        (
            "MI100",
            "gfx908:xnack+",
            PlainBundle,
            "needs a GPU with xnack+",
        ),
        (
            "MI100",
            "gfx9-generic",
            PlainBundle,
            "does not cover this processor",
        ),
        ("MI100", "sm_80", Fatbin, "is for NVIDIA GPUs"),
        ("B200", "compute_90a", Fatbin, "runs only on sm_90 itself"),
        (
            "H100",
            "sm_80",
            Fatbin,
            "is machine code for an older major version",
        ),
        ("T4", "compute_80", Fatbin, "needs a newer GPU"),
    ] {
        let mismatch = gpu(name).mismatch(&candidates(image)[0], lookup).unwrap();
        assert_eq!(mismatch.to_string(), format!("{image} {expected}"));
    }
    assert_eq!(gpu("A10").mismatch(&candidates("sm_80")[0], Fatbin), None);
}
