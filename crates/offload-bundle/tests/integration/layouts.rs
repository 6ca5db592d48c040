//! What is written reads back, in every layout but that of sections.

use std::io::Cursor;
use std::num::NonZeroU32;

use offload_bundle::archive::{self, NewMember};
use offload_bundle::compressed::{Compressed, Options, compress};
use offload_bundle::text::{self, Leader};
use offload_bundle::{Error, Format, Limits, binary};
use proptest::sample::select;

use super::*;

fn compressed(plain: &[u8], options: &Options) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    compress(plain, plain.len() as u64, options, &mut file).unwrap();
    file.into_inner()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn binary_bundles_read_back_whatever_follows(entries in entries(), alignment in 1..5000u32, rest: Vec<u8>) {
        let plan = binary::write(&borrowed(&entries), NonZeroU32::new(alignment).unwrap()).unwrap();
        let file = [plan.to_vec(), rest].concat();
        let bundle = binary::parse(&file, &Limits::default())?;
        prop_assert_eq!(bundle.size(), plan.len());
        prop_assert!(bundle.entries().iter().all(|entry| entry.offset % u64::from(alignment) == 0));
        prop_assert_eq!(&contents(bundle.entries(), &file), &entries);
    }

    #[test]
    fn text_bundles_read_back(
        entries in entries(),
        leader in select(&[Leader::Slashes, Leader::Hash, Leader::Semicolon][..]),
    ) {
        let file = text::write(&borrowed(&entries), leader)?.to_vec();
        let bundle = text::parse(&file, leader, &Limits::default())?;
        prop_assert_eq!(Format::detect(&file), entries.first().map(|_| Format::Text(leader)));
        prop_assert_eq!(contents(bundle.entries(), &file), entries);
    }

    #[test]
    fn compressed_bundles_read_back(entries in entries(), version in 2..=3u16, level in -2..6) {
        let plain = binary::write(&borrowed(&entries), NonZeroU32::MIN).unwrap().to_vec();
        let mut options = Options::default();
        (options.version, options.level) = (Some(version), level);
        let file = compressed(&plain, &options);
        let bundle = Compressed::parse(&file, &Limits::default())?;
        prop_assert_eq!(bundle.header().version, version);
        prop_assert_eq!(bundle.header().total_size, file.len() as u64);

        let (mut decoder, mut decoded) = (bundle.decoder()?.checking_hash(), vec![0; plain.len()]);
        decoder.fill(&mut decoded)?;
        decoder.finish()?;
        let table = bundle.table(&Limits::default())?.unwrap();
        prop_assert_eq!(contents(table.entries(), &decoded), entries);
    }

    #[test]
    fn archives_read_back_here_and_in_goblin(
        members in vec(("[a-z][a-z.+-]{0,30}", vec(any::<u8>(), 0..40)), 0..6),
    ) {
        let new = members.iter().map(|(name, bytes)| NewMember::new(&name[..], bytes));
        let file = archive::write(new.collect())?.to_vec();
        let theirs = goblin::archive::Archive::parse(&file)?;
        let ours = archive::members(&file)?.collect::<Result<Vec<_>, _>>()?;
        prop_assert_eq!([ours.len(), theirs.len()], [members.len(); 2]);
        for (index, (name, bytes)) in members.iter().enumerate() {
            let (ours, theirs) = (&ours[index], theirs.get_at(index).unwrap());
            prop_assert_eq!([ours.name, theirs.extended_name().as_bytes()], [name.as_bytes(); 2]);
            prop_assert_eq!(&file[ours.range.clone().unwrap()], bytes);
            prop_assert_eq!(&file[theirs.offset as usize..][..theirs.size()], bytes);
        }
    }
}

#[test]
fn compressed_bytes_do_not_depend_on_the_number_of_threads() {
    let plain = fixture("amd/two.so").repeat(120);
    let mut options = Options::default();
    let alone = compressed(&plain, &options);
    options.threads = 4;
    assert!(compressed(&plain, &options) == alone);
}

#[test]
fn version_2_refuses_over_4_gib_before_reading_anything() {
    let mut options = Options::default();
    options.version = Some(2);
    let result = compress(&[][..], 1 << 32, &options, Cursor::new(Vec::new()));
    assert!(matches!(result, Err(Error::Unsupported(text)) if text.contains("version 3")));
}

#[test]
fn llvms_hash_is_ours() {
    for file in [fixture("amd/m.hipfb"), section("amd/c2.o", ".hip_fatbin")] {
        let bundle = Compressed::parse(&file, &Limits::default()).unwrap();
        assert!(!bundle.has_checksum());
        bundle.decoder().unwrap().checking_hash().finish().unwrap();
    }
}

#[test]
fn the_first_whole_signature_is_found() {
    assert_eq!(
        Format::find(b"__CLANG_x CCOB\x10\xff\x10\xad\x01\0CCOB\x02\0"),
        Some(14)
    );
    assert_eq!(Format::find(b"x__CLANG_OFFLOAD_BUNDLE__"), Some(1));
    assert_eq!(Format::find(b"x__CLANG_OFFLOAD_BUNDLE_"), None);
}
