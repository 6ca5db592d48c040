//! Container images.

use serde_json::{Value, json};

use super::record_line;
use crate::util::craft::noise;
use crate::util::layers::*;
use crate::util::{Dir, fixture_bytes};

const PRUNE: &str = "prune --keep gfx1100";

/// A directory, a library for two GPUs, and what `prune` makes of that.
pub fn libraries() -> (Dir, Vec<u8>, Vec<u8>) {
    let dir = Dir::with(&["amd/two.so"]);
    dir.run(&format!("{PRUNE} two.so -o one.so")).succeeds();
    let (two, one) = (dir.read("two.so"), dir.read("one.so"));
    (dir, two, one)
}

fn pruned(dir: &Dir, image: &Layout, options: &str) -> Layout {
    dir.write("in.tar", image.archive());
    dir.run(&format!("{PRUNE} in.tar -o out.tar {options}"))
        .succeeds();
    dir.run("verify out.tar").succeeds();
    Layout::from_archive(&dir.read("out.tar"))
}

fn write_layout(dir: &Dir, name: &str, layout: &Layout) {
    for (path, contents) in &layout.0 {
        dir.write(format!("{name}/{path}"), contents);
    }
}

fn read_layout(dir: &Dir, name: &str) -> Layout {
    let blobs = dir.names(format!("{name}/blobs/sha256")).into_iter();
    let paths = blobs.map(|it| format!("blobs/sha256/{it}"));
    let paths = paths.chain(dir.names(name).into_iter().filter(|it| it != "blobs"));
    Layout(
        paths
            .map(|it| (it.clone(), dir.read(format!("{name}/{it}"))))
            .collect(),
    )
}

#[test]
fn a_file_is_rewritten_in_its_layer_and_all_that_names_it_follows() {
    let (dir, two, one) = libraries();
    let long = format!("{}k.so", "long/".repeat(30));
    let items = |library: &[u8]| vec![file("a", "a"), file(&long, library), hard_link("h", &long)];
    for encode in [gzip, zstd, decoded] {
        let base = encode(&tar(&[file("etc/data", noise(1, 9000))]));
        let old = Layout::of(&[base.clone(), encode(&tar(&items(&two)))]);
        let new = pruned(&dir, &old, "");
        let layers = new.layers(0);
        assert_eq!(
            (&layers[0], &layers[1][..2]),
            (&base, &old.layers(0)[1][..2])
        );
        assert_eq!(untar(&layers[1]), items(&one));
        assert_eq!(new.0.len(), old.0.len());
        assert_eq!(
            new.manifests()[0]["annotations"],
            old.manifests()[0]["annotations"]
        );
        let docker: Value = serde_json::from_slice(&new.0["manifest.json"]).unwrap();
        let manifest = new.json(&new.manifests()[0]);
        assert_eq!(docker[0]["Layers"][1], path(&manifest["layers"][1]));
        assert_eq!(docker[0]["Config"], path(&manifest["config"]));
        assert_eq!(pruned(&dir, &old, "-j 1"), new);
        assert_eq!(pruned(&dir, &new, ""), new);
    }
}

#[test]
fn a_layout_and_a_compressed_archive_give_the_same_image() {
    let (dir, two, _) = libraries();
    let old = Layout::of(&[gzip(&tar(&[file("k.so", two)]))]);
    let expected = pruned(&dir, &old, "");
    write_layout(&dir, "all/image", &old);
    dir.write("in.tar.gz", gzip(&old.archive()));
    dir.run(&format!("{PRUNE} in.tar.gz -o out.tar.gz"))
        .succeeds();
    assert_eq!(Layout::from_archive(&dir.read("out.tar.gz")), expected);

    dir.run(&format!("{PRUNE} --in-place all"))
        .exits(2)
        .says("name the image");
    dir.run(&format!("{PRUNE} --in-place all/image/blobs"))
        .exits(2);
    dir.run(&format!("{PRUNE} all/image -o copy")).succeeds();
    assert_eq!(read_layout(&dir, "all/image"), old);
    assert_eq!(read_layout(&dir, "copy"), expected);
    dir.run(&format!("{PRUNE} --in-place all/image")).succeeds();
    assert_eq!(read_layout(&dir, "all/image"), expected);
}

#[test]
fn what_a_later_layer_hides_is_not_judged() {
    let (dir, old) = (Dir::new(), fixture_bytes("amd/k1100.co"));
    let new = |name| file(name, fixture_bytes("amd/k908.co"));
    for upper in [
        vec![file("gpu/.wh.old.co", ""), new("gpu/new.co")],
        vec![new("gpu/new.co"), file("gpu/.wh..wh..opq", "")],
        vec![file(".wh.gpu", ""), new("new.co")],
        vec![symlink("gpu", "."), new("new.co")],
        vec![new("gpu/old.co")],
    ] {
        let image = Layout::of(&[gzip(&tar(&[file("gpu/old.co", &old)])), tar(&upper)]);
        dir.write("image.tar", image.archive());
        dir.run("check --by package --gpu gfx1100 image.tar")
            .exits(1);
        dir.run("check --gpu gfx908 image.tar").succeeds();
        let size = dir.run("size --json image.tar").json();
        assert_eq!(size["waste"]["hidden"], old.len());
    }
}

#[test]
fn a_removed_file_brings_back_no_older_one_and_leaves_its_data_to_a_link() {
    let (dir, two, one) = libraries();
    let upper = [
        file("d/x.a", "new"),
        file("k.so", &two),
        hard_link("kept", "d/x.a"),
        hard_link("too", "d/x.a"),
    ];
    let image = Layout::of(&[tar(&[file("d/x.a", "old")]), gzip(&tar(&upper))]);
    let layers = pruned(&dir, &image, "--remove *.a").layers(0);
    let expected = [
        file("d/.wh.x.a", ""),
        file("k.so", one),
        file("kept", "new"),
        hard_link("too", "kept"),
    ];
    assert_eq!(untar(&layers[1]), expected);
}

#[test]
fn a_removed_file_brings_back_no_folder_that_it_replaced() {
    let dir = Dir::new();
    let image = Layout::of(&[tar(&[file("x.a/k", "old")]), tar(&[file("x.a", "new")])]);
    dir.write("in", image.archive());
    dir.run("shrink in --remove *.a -o out").succeeds();
    let layers = Layout::from_archive(&dir.read("out")).layers(0);
    assert_eq!(untar(&layers[1]), [file(".wh.x.a", "")]);
}

#[test]
fn a_link_in_a_later_layer_keeps_a_deleted_file_alive() {
    let (dir, two, one) = libraries();
    let upper = tar(&[hard_link("new.so", "old.so")]);
    let layers = [
        tar(&[file("old.so", two)]),
        upper.clone(),
        tar(&[file(".wh.old.so", "")]),
    ];
    let layers = pruned(&dir, &Layout::of(&layers), "").layers(0);
    assert_eq!(
        (untar(&layers[0]), &layers[1]),
        (vec![file("old.so", one)], &upper)
    );
}

#[test]
fn manifests_follow_from_an_earlier_and_a_later_layer() {
    let (dir, two, one) = libraries();
    let layers = |library: &[u8]| {
        let md5: String = fast_md5::digest(library)
            .iter()
            .map(|it| format!("{it:02x}"))
            .collect();
        let record = record_line("k.so", library);
        [
            vec![
                file("usr/lib/k-1.dist-info/RECORD", record),
                symlink("lib", "/usr/lib"),
            ],
            vec![file("usr/lib/k.so", library)],
            vec![file(
                "var/lib/dpkg/info/k:amd64.md5sums",
                md5 + "  lib/k.so\n",
            )],
        ]
    };
    let image = Layout::of(&layers(&two).map(|it| gzip(&tar(&it))));
    let new: Vec<_> = pruned(&dir, &image, "")
        .layers(0)
        .iter()
        .map(|it| untar(it))
        .collect();
    assert_eq!(new, layers(&one));
}

#[test]
fn each_platform_stays_and_only_attestations_of_old_bytes_go() {
    let (dir, two, one) = libraries();
    let (mut old, base) = (Layout::default(), gzip(&tar(&[file("k.so", two)])));
    let mut manifests = vec![
        old.add_image(&[base.clone(), tar(&[file("arch", "amd64")])]),
        old.add_image(&[base, tar(&[file("arch", "arm64")])]),
        old.add_image(&[tar(&[file("arch", "riscv64")])]),
    ];
    for subject in [0, 2] {
        let statement = old.add("in-toto+json", format!("[{subject}]"));
        let config = old.add("config.v1+json", format!("{{\"n\": {subject}}}"));
        let manifest = json!({"config": config, "layers": [statement]});
        let mut descriptor = old.add("manifest.v1+json", manifest.to_string());
        descriptor["annotations"] =
            json!({"vnd.docker.reference.digest": manifests[subject]["digest"]});
        manifests.push(descriptor);
    }
    old.set_index(&manifests);
    let new = pruned(&dir, &old, "");
    assert_eq!(
        new.manifests()[2..],
        [manifests[2].clone(), manifests[4].clone()]
    );
    assert_eq!(new.0.len(), old.0.len() - 3);
    assert_eq!(untar(&new.layers(0)[0]), [file("k.so", one)]);
    assert_eq!(new.layers(0)[0], new.layers(1)[0]);
    let again = dir.run(&format!("{PRUNE} in.tar --dry-run"));
    again.prints(manifests[3]["digest"].as_str().unwrap());
}

#[test]
fn a_damaged_blob_is_an_error_and_nothing_is_written() {
    let (dir, two, _) = libraries();
    let sound = Layout::of(&[
        tar(&[file("data", noise(1, 9000))]),
        gzip(&tar(&[file("k.so", two)])),
    ]);
    for name in sound.0.keys().filter(|name| name.starts_with("blobs")) {
        let (mut flipped, mut lacking) = (sound.clone(), sound.clone());
        let blob = flipped.0.get_mut(name).unwrap();
        let middle = blob.len() / 2;
        blob[middle] ^= 1;
        lacking.0.remove(name);
        // Docker's manifest leads to the image too.
        lacking.0.remove("manifest.json");
        for image in [flipped, lacking] {
            dir.write("in.tar", image.archive());
            dir.run(&format!("{PRUNE} in.tar -o out.tar"))
                .exits(2)
                .says(name);
            dir.run("verify in.tar").exits(1);
            assert!(!dir.has("out.tar"));
        }
    }
}

#[test]
fn a_damaged_file_in_a_sound_layer_is_copied() {
    let (dir, two, one) = libraries();
    let items = |library: &[u8]| {
        vec![
            file("cut.zip", b"PK\x03\x04 no more"),
            file("k.so", library),
        ]
    };
    dir.write("in.tar", Layout::of(&[gzip(&tar(&items(&two)))]).archive());
    dir.run(&format!("{PRUNE} in.tar -o out.tar")).succeeds();
    let new = Layout::from_archive(&dir.read("out.tar"));
    assert_eq!(untar(&new.layers(0)[0]), items(&one));
}

#[test]
fn a_pruned_image_has_lost_nothing_for_the_kept_gpu() {
    let (dir, two, _) = libraries();
    pruned(&dir, &Layout::of(&[gzip(&tar(&[file("k.so", two)]))]), "");
    let diff = dir.run("diff --gpu gfx1100 --exit-code --fail-on-regression in.tar out.tar");
    diff.succeeds();
}

#[test]
fn a_replaced_image_is_one_under_all_its_hard_links() {
    let dir = Dir::with(&["amd/old.hipfb", "amd/k906.co"]);
    let replace = "replace -t gfx906 --with k906.co";
    dir.run(&format!("{replace} old.hipfb -o new.hipfb"))
        .succeeds();
    let items = |name| {
        let bundle = dir.read(name);
        let record = file("p-1.dist-info/RECORD", record_line("b", &bundle));
        vec![file("a", bundle), hard_link("b", "a"), record]
    };
    dir.write(
        "in.tar",
        Layout::of(&[gzip(&tar(&items("old.hipfb")))]).archive(),
    );
    dir.run(&format!("{replace} in.tar -o out.tar")).succeeds();
    let new = Layout::from_archive(&dir.read("out.tar"));
    assert_eq!(untar(&new.layers(0)[0]), items("new.hipfb"));
}
