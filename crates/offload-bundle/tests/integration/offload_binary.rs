//! The new offload driver's records, against `llvm-objdump --offloading`.

use offload_bundle::Limits;
use offload_bundle::offload_binary::{OffloadBinary, Record};

use super::*;

/// Each image's kind (1 is OpenMP, 2 CUDA and 4 HIP), triple and architecture, and how its contents start.
fn described(mut data: &[u8]) -> Vec<(String, &[u8])> {
    let mut images = Vec::new();
    while !data.is_empty() {
        let record = OffloadBinary::parse(data, &Limits::default()).unwrap();
        for image in record.images() {
            let label = format!("{} {} {}", image.offload_kind, image.triple, image.arch);
            images.push((label, &data[image.range.clone()][..4]));
        }
        data = &data[Record::parse(data, &Limits::default())
            .unwrap()
            .stored()
            .len()..];
    }
    images
}

#[test]
fn clangs_records_are_read_one_after_another() {
    let bitcode = &b"BC\xc0\xde"[..];
    let expected =
        ["gfx1100", "gfx908:xnack-"].map(|arch| (format!("4 amdgcn-amd-amdhsa {arch}"), bitcode));
    assert_eq!(
        described(&section("amd/rdc_new.o", ".llvm.offloading")),
        expected
    );
    let expected = [("2 nvptx64-nvidia-cuda sm_80".to_owned(), &b"\x7fELF"[..])];
    assert_eq!(
        described(&section("nvidia/clang.o", ".llvm.offloading")),
        expected
    );
}

#[test]
fn version_2_has_an_array_of_entries_and_values_with_lengths() {
    let header = [0x2_ad10_ff10, 154, 32, 2];
    let (hip, openmp) = ([4 << 16, 112, 1, 150, 4], [1 << 16, 0, 0, 150, 4]);
    let words = [&header[..], &hip, &openmp, &[136, 141, 6]].concat();
    let mut file: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    file.extend(b"arch\0gfx906...code");
    let expected = ["4  gfx906", "1  "].map(|label| (label.to_owned(), &b"code"[..]));
    assert_eq!(described(&file), expected);
}

#[test]
fn truncations_and_later_versions_are_refused() {
    let mut file = section("nvidia/clang.o", ".llvm.offloading");
    let error = |data: &[u8]| {
        OffloadBinary::parse(data, &Limits::default())
            .unwrap_err()
            .to_string()
    };
    assert!((0..file.len()).all(|len| error(&file[..len]).starts_with("truncated")));
    file[4] = 4;
    assert_eq!(error(&file), "unknown offload binary version 4");
}
