//! NVIDIA's fatbins, against what cuobjdump finds in them.

use offload_bundle::fatbin::{Change, Encoding, Fatbin, Kind};
use offload_bundle::{Error, Limits, Method};

use super::*;

fn parse(file: &[u8]) -> Fatbin<'_> {
    Fatbin::parse(file, &Limits::default()).unwrap()
}

/// Each image's name, as in `Cubin 90a`, and its bytes.
fn images(file: &[u8]) -> Entries {
    let (mut images, mut buffer) = (Vec::new(), Vec::new());
    for entry in parse(file).entries() {
        let payload = entry.payload(&mut buffer).unwrap();
        for image in entry.images() {
            let name = format!(
                "{:?} {}{}",
                image.kind,
                image.sm,
                String::from_iter(image.suffix)
            );
            images.push((name, payload[image.range.clone()].to_vec()));
        }
    }
    images
}

fn names(images: &Entries) -> Vec<&str> {
    images.iter().map(|image| &image.0[..]).collect()
}

#[test]
fn cubins_are_what_cuobjdump_extracts() {
    let file = section("nvidia/multi.o", ".nv_fatbin");
    let images = images(&file);
    for (name, extracted) in [
        ("Cubin 80", "1.sm_80"),
        ("Cubin 90a", "2.sm_90a"),
        ("Cubin 100f", "3.sm_100"),
    ] {
        let expected = fixture(&format!("nvidia/expected/multi.{extracted}.cubin"));
        let (_, bytes) = images.iter().find(|image| image.0 == name).unwrap();
        assert!(
            bytes.starts_with(&expected) && bytes.len() < expected.len() + 8,
            "{name}"
        );
    }
    assert_eq!(images.len(), 5);
}

#[test]
fn every_compression_method_gives_the_same_cubin() {
    let cubin = fixture("nvidia/v13_sm_75.cubin");
    for (name, method) in [
        ("none", None),
        ("speed", Some(Method::Lz4)),
        ("size", Some(Method::Zstd)),
    ] {
        let file = fixture(&format!("nvidia/{name}.fatbin"));
        assert_eq!(parse(&file).size(), file.len() as u64);
        assert_eq!(parse(&file).entries()[0].method(), method);
        let images = images(&file);
        assert_eq!(names(&images), ["Cubin 75", "Ptx 75"]);
        assert!(images[0].1 == cubin, "{name}");
    }
}

#[test]
fn lto_input_is_given_as_stored() {
    let file = fixture("nvidia/lto.fatbin");
    let fatbin = parse(&file);
    let entry = &fatbin.entries()[0];
    assert_eq!(
        (entry.images()[0].kind, entry.images()[0].sm),
        (Kind::LtoIr, 90)
    );
    assert_eq!(
        entry.stored_payload().map(<[u8]>::len),
        Some(entry.images()[0].range.len())
    );
}

/// The group's fatbin with only the images whose numbers `keeps` accepts.
fn retained(fatbin: &Fatbin<'_>, keeps: impl Fn(usize) -> bool) -> Result<Vec<u8>, Error> {
    let (mut body, mut numbers) = (Vec::new(), 0..);
    for entry in fatbin.entries() {
        let change = |_| {
            if numbers.next().is_some_and(&keeps) {
                Change::Keep
            } else {
                Change::Remove
            }
        };
        let changes: Vec<_> = entry.images().iter().map(change).collect();
        body.extend(entry.rewrite(&changes, Encoding::new(Some(Method::Zstd)))?);
    }
    let header = [0x0010_0001_ba55_ed50, body.len() as u64].map(u64::to_le_bytes);
    Ok([header.concat(), body].concat())
}

#[test]
fn any_choice_of_images_can_be_retained_even_from_a_group() {
    let file = fixture("nvidia/group.fatbin");
    let all = images(&file);
    let mut sorted = names(&all);
    sorted.sort_unstable();
    assert_eq!(sorted, ["Cubin 100", "Cubin 120", "Cubin 75", "Ptx 75"]);
    for choice in 0..16 {
        let keeps = |number: usize| choice >> number & 1 == 1;
        let slim = retained(&parse(&file), keeps).unwrap();
        let expected = (0..4)
            .filter(|number| keeps(*number))
            .map(|number| all[number].clone());
        assert!(images(&slim).into_iter().eq(expected), "{choice:04b}");
    }
}

#[test]
fn every_truncation_is_an_error() {
    let file = fixture("nvidia/group.fatbin");
    assert!((0..file.len()).all(|len| Fatbin::parse(&file[..len], &Limits::default()).is_err()));
}

#[test]
fn limits_apply_to_images_and_declared_sizes() {
    let file = fixture("nvidia/group.fatbin");
    let (mut few, mut small) = (Limits::default(), Limits::default());
    (few.max_entries, small.max_size) = (3, 5000);
    assert!(matches!(
        Fatbin::parse(&file, &few),
        Err(Error::TooManyEntries {
            count: 4,
            limit: 3,
            ..
        })
    ));
    assert!(matches!(
        Fatbin::parse(&file, &small),
        Err(Error::TooLarge { limit: 5000, .. })
    ));
}

/// Fuzzing found a group member's damaged header that was copied into the result.
#[test]
fn whatever_is_retained_from_a_damaged_fatbin_parses() {
    let (mut file, mut count) = (fixture("nvidia/group.fatbin"), 0);
    let fatbin = parse(&file);
    let group = fatbin
        .entries()
        .iter()
        .find(|entry| entry.images().len() > 1)
        .unwrap();
    let start = group.stored().as_ptr().addr() - file.as_ptr().addr();
    for at in start..start + 300 {
        file[at] ^= 2;
        for parity in 0..2 {
            let damaged = Fatbin::parse(&file, &Limits::default());
            if let Ok(slim) =
                damaged.and_then(|fatbin| retained(&fatbin, |number| number % 2 == parity))
            {
                assert_eq!(parse(&slim).size(), slim.len() as u64);
                count += 1;
            }
        }
        file[at] ^= 2;
    }
    assert!(count > 0);
}
