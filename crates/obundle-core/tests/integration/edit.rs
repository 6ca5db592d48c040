use obundle_core::offload_bundle::Method;
use obundle_core::{Bytes, Cause, Compression, Edit, Edits, File, Image, Options, open};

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

/// The checked result, unless the file cannot be rebuilt.
fn apply(file: &File, edits: &Edits) -> Option<File> {
    let rebuilt = file.rebuild(edits, &()).unwrap();
    let bytes = rebuilt.contents.to_bytes().unwrap();
    file.check_rebuilt(edits, bytes.clone()).unwrap();
    rebuilt
        .untouched
        .is_empty()
        .then(|| Options::default().open_bytes("new", bytes))
}

#[test]
fn no_edits_give_back_the_same_bytes() {
    for path in all_fixtures() {
        let rebuilt = open(&path).unwrap().rebuild(&Edits::new(), &()).unwrap();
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
        let (file, mut edits) = (open(fixture("amd").join(name)).unwrap(), Edits::new());
        for image in device_images(&file) {
            edits.insert(
                image.location(),
                Edit::Replace(image.bytes().unwrap().clone()),
            );
        }
        assert!(edits.within(file.location()).count() > 0);
        assert!(
            *apply(&file, &edits).unwrap().bytes().unwrap() == *file.bytes().unwrap(),
            "{name}"
        );
    }
}

#[test]
fn removing_any_image_of_any_fixture_changes_no_other() {
    let mut count = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        let images = device_images(&file);
        for (index, image) in images.iter().enumerate().filter(|_| images.len() > 1) {
            let mut edits = Edits::new();
            edits.insert(image.location(), Edit::Remove);
            let Some(new) = apply(&file, &edits) else {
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
fn compressing_any_fixture_keeps_every_image() {
    let mut shorter = 0;
    for file in all_fixtures().iter().map(|path| open(path).unwrap()) {
        let (images, mut edits) = (device_images(&file), Edits::new());
        if file.location().file_name() == "thin.a" {
            continue;
        }
        for image in &images {
            edits.insert(
                image.container().location(),
                Edit::Compress(Compression::new(Method::Zstd)),
            );
        }
        let Some(new) = apply(&file, &edits) else {
            continue;
        };
        assert!(
            device_images(&new)
                .iter()
                .map(contents)
                .eq(images.iter().map(contents)),
            "{file:?}"
        );
        assert!(
            new.bytes().unwrap().len() <= file.bytes().unwrap().len(),
            "{file:?}"
        );
        shorter += usize::from(new.bytes().unwrap().len() < file.bytes().unwrap().len());
    }
    assert!(shorter > 30, "{shorter}");
}

#[test]
fn the_read_back_finds_a_wrong_result() {
    let file = open(fixture("amd/two.so")).unwrap();
    let (images, mut edits) = (device_images(&file), Edits::new());
    edits.insert(images[0].location(), Edit::Remove);
    let good = file
        .rebuild(&edits, &())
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
        let error = file.check_rebuilt(&edits, Bytes::from(bad)).unwrap_err();
        assert!(matches!(error.cause(), Cause::BadResult(_)), "{error}");
    }
    let mut other = Edits::new();
    other.insert(images[1].location(), Edit::Remove);
    file.check_rebuilt(&other, good).unwrap_err();
}
