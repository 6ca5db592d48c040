//! Fatbins that are older than any fixture, and offload binaries that are newer.

use std::io::Write;

use crate::util::{Dir, craft, fixture_bytes};

const PTX: &[u8] = b".version 3.1\n.target sm_20\n.address_size 64\n.visible .entry k() { ret; }\n";

type Compress = fn(&[u8]) -> Vec<u8>;

fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

fn zlib(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// A zstd frame of one raw block.
fn zstd(plain: &[u8]) -> Vec<u8> {
    let size = (plain.len() as u32).to_le_bytes();
    let block = ((plain.len() as u32) << 3 | 1).to_le_bytes();
    [b"\x28\xb5\x2f\xfd\xa0", &size[..], &block[..3], plain].concat()
}

/// A fatbin of PTX for sm_20. `tail` is the entry's header from its flags on.
fn fatbin(version: u64, tail: &[u64], payload: Vec<u8>) -> Vec<u8> {
    let (header_len, payload) = (40 + 8 * tail.len() as u64, padded(payload));
    let (start, len) = (header_len << 32 | version << 16 | 1, payload.len() as u64);
    let head = [
        0x10_0001_ba55_ed50,
        header_len + len,
        start,
        len,
        0,
        20 << 32 | 0x3_0001,
        0,
    ];
    [words(&head), words(tail), payload].concat()
}

/// A record of version 3 with one image for gfx906.
fn version_3(image: &[u8], compress: Option<Compress>) -> Vec<u8> {
    let entry = words(&[4 << 16 | 1, 80, 1, 120, image.len() as u64, 104, 109, 6]);
    let body = padded([&entry, &b"arch\0gfx906\0\0\0\0\0"[..], image].concat());
    let inflated = compress.map_or(0, |_| 40 + body.len() as u64);
    let stored = compress.map_or(body.clone(), |compress| compress(&body));
    [
        words(&[0x3_ad10_ff10, 40 + stored.len() as u64, 40, 1, inflated]),
        stored,
    ]
    .concat()
}

#[test]
fn old_fatbin_entries_give_their_ptx_before_and_after_shrinking() {
    let dir = Dir::new();
    let text = [PTX, &[b' '; 4000], b"\n"].concat();
    let stored = [&text[..], b"\0"].concat();
    for file in [
        fatbin(0x101, &[0x1015, 0, stored.len() as u64], zlib(&stored)),
        fatbin(0x100, &[0x15, 0], stored.clone()),
        fatbin(0x100, &[0x15], stored.clone()),
    ] {
        dir.write("k.fatbin", file);
        dir.run("verify k.fatbin").succeeds();
        dir.run("shrink k.fatbin -o small").succeeds();
        for name in ["k.fatbin", "small"] {
            assert_eq!(
                dir.run(&format!("unbundle {name} -o -")).succeeds().stdout,
                text
            );
        }
    }
}

#[test]
fn an_old_fatbin_is_found_in_a_data_section() {
    let mut object = fixture_bytes("nvidia/hidden.o");
    let at = object
        .windows(4)
        .position(|bytes| bytes == b"\x50\xed\x55\xba")
        .unwrap();
    let size = 16 + craft::field(&object, at + 8, 8) as usize;
    let old = fatbin(0x100, &[0x15, 0], PTX.to_vec());
    object[at..at + size].fill(0);
    object[at..at + old.len()].copy_from_slice(&old);
    Dir::new()
        .write("k.o", object)
        .run("list k.o")
        .succeeds()
        .prints("_20");
}

#[test]
fn a_zlib_entry_of_another_size_is_damaged() {
    for size in [PTX.len() - 1, PTX.len() + 1] {
        let file = fatbin(0x101, &[0x1015, 0, size as u64], zlib(PTX));
        Dir::new()
            .write("k", file)
            .run("unbundle k -o -")
            .exits(2)
            .says("bytes declared");
    }
}

#[test]
fn version_3_is_read_plain_and_compressed() {
    let (dir, code) = (Dir::new(), fixture_bytes("amd/k906.co"));
    let records = [None, Some(zlib as Compress), Some(zstd)].map(|c| version_3(&code, c));
    for record in &records {
        let outcome = dir
            .write("one", record)
            .run("unbundle one --target gfx906 -o -");
        assert_eq!(outcome.succeeds().stdout, code);
    }
    dir.write("all", records.map(padded).concat());
    let listing = dir.run("list all --json").succeeds().json();
    assert_eq!(listing["images"].as_array().unwrap().len(), 3);
}

#[test]
fn version_3_is_held_to_its_size_and_to_the_limit() {
    let dir = Dir::new();
    for compress in [zlib, zstd] {
        let record = version_3(&[7; 4000], Some(compress));
        for wrong in [100, 4119, 4121, 1 << 30] {
            dir.write("k", craft::with_field(&record, 32, 8, wrong));
            dir.run("list k").exits(2).says("Failed to decompress");
        }
        let limited = dir
            .write("k", record)
            .command("list k")
            .env("OBUNDLE_MAX_SIZE", "1000");
        limited.run().exits(2).says("over the limit");
    }
}

#[test]
fn a_later_version_is_not_called_damage() {
    let record = version_3(b"code", None);
    let later = craft::with_field(&record, 4, 4, 4);
    let later_fatbin = craft::with_field(&fatbin(0x101, &[0x15, 0, 0], PTX.to_vec()), 4, 2, 2);
    for file in [later.clone(), [record, later].concat(), later_fatbin] {
        // Damage would be a finding, which exits 1.
        Dir::new()
            .write("k", file)
            .run("verify k")
            .exits(2)
            .says("unknown");
    }
}
