use obundle_core::offload_bundle::Method;
use obundle_core::{Bytes, Cause, Compression, File, Image, Layout, Options, Plan, Refusal, open};

use crate::{all_fixtures, fixture};

fn device_images(file: &File) -> Vec<Image> {
    file.images()
        .flatten()
        .filter(|image| image.is_device_code())
        .collect()
}

fn contents(image: &Image) -> (String, Vec<u8>) {
    (
        image.target_name().to_owned(),
        image.as_file().unwrap().to_bytes().unwrap().to_vec(),
    )
}

/// The checked result. Once a plan has taken an edit, only a lack of room can keep it from being made.
fn apply(file: &File, plan: &Plan) -> Option<File> {
    let rebuilt = file.rebuild(plan, &()).unwrap();
    let bytes = rebuilt.contents.to_bytes().unwrap();
    file.check_rebuilt(plan, bytes.clone()).unwrap();
    for (location, refusal) in &rebuilt.outcome.refused {
        let is_for_room = matches!(refusal, Refusal::DoesNotFit | Refusal::WouldGrow);
        assert!(is_for_room, "{location}: {refusal}");
    }
    (rebuilt.outcome.refused.is_empty())
        .then(|| Options::default().open_bytes(file.location().path(), bytes))
}

fn removing(image: &Image) -> Result<Plan, Refusal> {
    let mut plan = Plan::new();
    plan.remove_images(&image.container().editable(), &[image.index])?;
    Ok(plan)
}

#[test]
fn no_edits_give_back_the_same_bytes() {
    for path in all_fixtures() {
        let rebuilt = open(&path).unwrap().rebuild(&Plan::new(), &()).unwrap();
        assert!(
            *rebuilt.contents.to_bytes().unwrap() == std::fs::read(&path).unwrap(),
            "{}",
            path.display()
        );
    }
}

/// Unlike no edits, this goes through every writer between the image and the file.
#[test]
fn an_uncompressed_bundle_entry_replaced_by_itself_gives_back_the_same_bytes() {
    for name in [
        "a.o",
        "two.so",
        "lib.a",
        "bsd.a",
        "new.hipfb",
        "text.s",
        "w.dll",
        "k908.co",
    ] {
        let (file, mut plan) = (open(fixture("amd").join(name)).unwrap(), Plan::new());
        for image in device_images(&file) {
            let (container, same) = (image.container().editable(), image.bytes().unwrap().clone());
            plan.replace_image(&container, image.index, same).unwrap();
        }
        assert!(plan.touches(file.location()));
        assert!(
            *apply(&file, &plan).unwrap().bytes().unwrap() == *file.bytes().unwrap(),
            "{name}"
        );
    }
}

#[test]
fn removing_any_image_of_any_fixture_changes_no_other() {
    let mut count = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        let images = device_images(&file);
        for (index, image) in images.iter().enumerate() {
            let Some(new) = removing(image).ok().and_then(|plan| apply(&file, &plan)) else {
                continue;
            };
            let mut expected: Vec<_> = images.iter().map(contents).collect();
            expected.remove(index);
            assert!(
                Vec::from_iter(device_images(&new).iter().map(contents)) == expected,
                "{}",
                image.location()
            );
            count += 1;
        }
    }
    assert!(count > 150, "{count}");
}

#[test]
fn replacing_any_image_of_any_fixture_changes_no_other() {
    let mut count = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        let images = device_images(&file);
        let before: Vec<_> = images.iter().map(contents).collect();
        for (index, image) in images.iter().enumerate() {
            // One bit of the last kernel's code, which no table or checksum describes.
            let kernels = image.kernels().unwrap_or_default();
            let Some(code) = kernels.last().and_then(|kernel| kernel.code) else {
                continue;
            };
            let (mut expected, mut plan) = (before.clone(), Plan::new());
            let middle = image.bytes().unwrap().range_of(code).unwrap().start + code.len() / 2;
            let is_letter =
                |byte: &&mut u8| image.kind.is_machine_code() || byte.is_ascii_lowercase();
            let Some(byte) = expected[index].1[middle..].iter_mut().find(is_letter) else {
                continue;
            };
            *byte ^= 0x20;
            let new_image = Bytes::from(expected[index].1.clone());
            let planned = plan.replace_image(&image.container().editable(), image.index, new_image);
            let Some(new) = planned.ok().and_then(|()| apply(&file, &plan)) else {
                continue;
            };
            let bytes = |(_, bytes): (String, Vec<u8>)| bytes;
            let after = device_images(&new)
                .into_iter()
                .map(|it| bytes(contents(&it)));
            assert!(
                after.eq(expected.into_iter().map(bytes)),
                "{}",
                image.location()
            );
            count += 1;
        }
    }
    assert!(count > 100, "{count}");
}

#[test]
fn compressing_any_fixture_keeps_every_image() {
    let mut shorter = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        for method in [Method::Zstd, Method::Lz4, Method::Zlib] {
            let (images, mut plan) = (device_images(&file), Plan::new());
            for container in images.iter().map(Image::container) {
                let planned = plan.compress(&container.editable(), Compression::new(method));
                assert_eq!(planned.is_ok(), plan.touches(container.location()));
                let has_method = matches!(
                    (container.layout(), method),
                    (
                        Layout::Bundle | Layout::TextBundle | Layout::Fatbin | Layout::Bare,
                        Method::Zstd
                    ) | (Layout::Fatbin, Method::Lz4)
                );
                assert!(has_method || planned.is_err(), "{container:?}");
            }
            let Some(new) = apply(&file, &plan) else {
                continue;
            };
            let after = device_images(&new);
            assert!(
                after.iter().map(contents).eq(images.iter().map(contents)),
                "{file:?}"
            );
            let [old_len, new_len] = [&file, &new].map(|it| it.bytes().unwrap().len());
            assert!(new_len <= old_len, "{file:?}");
            shorter += usize::from(new_len < old_len);
        }
    }
    assert!(shorter > 30, "{shorter}");
}

#[test]
fn any_member_of_any_fixture_is_removed_and_replaced_or_that_is_refused() {
    let members = |file: &File| -> Vec<File> {
        let files = file.children().filter_map(|child| match child {
            Ok(obundle_core::Node::File(member)) => Some(member),
            _ => None,
        });
        files.collect()
    };
    let mut replaced = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        let removal = Plan::new().remove_file(&file.editable());
        assert_eq!(removal, Err(Refusal::NotInPackage));
        let before = members(&file);
        for (index, member) in before.iter().enumerate() {
            let mut plan = Plan::new();
            if plan.remove_file(&member.editable()).is_ok() {
                assert_eq!(
                    members(&apply(&file, &plan).unwrap()).len(),
                    before.len() - 1
                );
            }
            let (mut plan, other) = (Plan::new(), Bytes::from(b"other bytes.....".to_vec()));
            if plan.replace_file(&member.editable(), other.clone()).is_ok() {
                let after = members(&apply(&file, &plan).unwrap());
                assert_eq!(*after[index].bytes().unwrap(), *other);
                replaced += 1;
            }
        }
    }
    assert!(replaced > 5, "{replaced}");
}

#[test]
fn the_read_back_finds_a_wrong_result() {
    let file = open(fixture("amd/two.so")).unwrap();
    let images = device_images(&file);
    let plan = removing(&images[0]).unwrap();
    let good = file
        .rebuild(&plan, &())
        .unwrap()
        .contents
        .to_bytes()
        .unwrap();
    let kept_code =
        memchr::memmem::find(&good, &images[1].bytes().unwrap()[..4096]).unwrap() + 2000;
    let object = obundle_core::offload_bundle::host::Object::parse(&good).unwrap();
    let start_of = |name: &[u8]| {
        let section = object
            .sections()
            .iter()
            .find(|section| section.name == name);
        section.unwrap().range.clone().unwrap().start
    };
    for at in [kept_code, start_of(b".text"), start_of(b".rodata")] {
        let mut bad = good.to_vec();
        bad[at] ^= 1;
        let error = file.check_rebuilt(&plan, Bytes::from(bad)).unwrap_err();
        assert!(matches!(error.cause(), Cause::BadResult(_)), "{error}");
    }
    let other = removing(&images[1]).unwrap();
    file.check_rebuilt(&other, good).unwrap_err();
}
