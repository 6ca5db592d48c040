//! What holds for any bytes at all.

use gpu_code_object::{Error, Launch, Result, stable_name};

use crate::*;

const SAMPLES: [&str; 9] = [
    "amd/hand.co",
    "nvidia/v11_32bit.cubin",
    "amd/v2.co",
    "amd/v3.co",
    "amd/k1100.co",
    "nvidia/v11_sm_50.cubin",
    "nvidia/v13_sm_100f.cubin",
    "nvidia/static1.cubin",
    "nvidia/v13_sm_75.ptx",
];

/// Calls everything, checks the promises about sizes, and returns the verdict.
fn exercise(data: &[u8]) -> Result<()> {
    let object = CodeObject::parse(data)?;
    assert!(object.len() <= data.len());
    assert!(!object.contradicts(&target(&object.target().to_string())));
    if let Ok(sections) = object.sections() {
        assert_eq!(
            sections.iter().map(|it| it.size).sum::<u64>(),
            data.len() as u64
        );
        assert!(sections.iter().all(|it| it.name.starts_with(it.stem())));
    }
    let kernels = object.kernels().unwrap_or_default();
    assert!(kernels.iter().map(|it| it.footprint).sum::<u64>() <= data.len() as u64);
    for kernel in kernels {
        for launch in [
            Launch::default(),
            Launch::new(Some(u32::MAX), u32::MAX),
            Launch::new(Some(0), 0),
        ] {
            assert!(
                kernel
                    .occupancy(launch)
                    .is_none_or(|it| it.waves <= it.max_waves)
            );
        }
        let now = kernel.occupancy(Launch::default()).map(|it| it.waves);
        assert!(
            kernel
                .next_step(Launch::default())
                .is_none_or(|it| Some(it.waves) > now)
        );
        assert!(stable_name(kernel.name).len() <= kernel.name.len());
    }
    let functions = object.functions().unwrap_or_default();
    assert!(functions.iter().map(|it| it.footprint).sum::<u64>() <= data.len() as u64);
    object.validate()
}

#[test]
fn every_fixture_is_sound_at_any_alignment() {
    let mut count = 0;
    for directory in ["amd", "nvidia", "nvidia/expected"] {
        for entry in fixture_path(directory).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path
                .extension()
                .is_some_and(|it| it == "co" || it == "cubin" || it == "ptx")
            {
                let shifted = [vec![0], std::fs::read(&path).unwrap()].concat();
                assert_eq!(exercise(&shifted[1..]), Ok(()), "{}", path.display());
                count += 1;
            }
        }
    }
    assert!(count > 40);
}

#[test]
fn every_truncation_of_an_elf_file_is_noticed() {
    for name in SAMPLES {
        let data = fixture(name);
        for len in 0..data.len() {
            // PTX that is cut between two definitions is still PTX.
            assert!(
                exercise(&data[..len]).is_err() || name.ends_with(".ptx"),
                "{name} at {len}"
            );
        }
    }
}

#[test]
fn no_changed_byte_causes_a_panic() {
    for name in SAMPLES {
        let mut data = fixture(name);
        let mut noticed = 0;
        for position in 0..data.len() {
            let original = data[position];
            for changed in [original ^ 1 << (position % 7), original ^ 0x80, 0xff] {
                data[position] = changed;
                noticed += usize::from(exercise(&data).is_err());
            }
            data[position] = original;
        }
        assert!(noticed > 100, "{name}");
    }
}

#[test]
fn errors_give_the_place() {
    let data = fixture("amd/k908.co");
    let key = memchr::memmem::find(&data, b"\xab.sgpr_count").unwrap();
    let mut damaged = data.clone();
    damaged[key] = 0xc1;
    let message = format!("malformed kernel metadata at offset {:#x}", key + 1);
    assert_eq!(parse(&damaged).kernels().unwrap_err().to_string(), message);

    let error = CodeObject::parse(&data[..1000]).unwrap_err();
    assert!(matches!(error, Error::OutOfBounds { len: 1000, .. }));
    assert_eq!(CodeObject::parse(b"MZ").unwrap_err(), Error::UnknownFormat);
}

#[test]
fn names_that_run_into_each_other_are_refused() {
    let names: Vec<_> = (0..1000).map(|index| generate::name(index, 100)).collect();
    let mut data = generate::cubin(&names);
    let ends: Vec<_> = memchr::memmem::find_iter(&data, b"Pf\0_Z").collect();
    for end in ends {
        data[end + 2] = b'x';
    }
    assert_eq!(parse(&data).kernels().unwrap_err(), Error::ExcessiveOverlap);
}
