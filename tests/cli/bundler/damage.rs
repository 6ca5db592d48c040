//! Sweeps of truncations, header fields and bit flips.
//!
//! Each damaged file is unbundled with `-allow-missing-bundles`, which lets the most through. The
//! run must give the right outputs, or exit 1 with the file's name and the outputs untouched. The
//! exceptions are the kinds of [`Blind`] damage, which each sweep lists place by place. Those are
//! run again without the flag.

use std::ops::Range;

use super::*;
use crate::util::fixture_bytes;
use craft::{Ccob, MAGIC, ZLIB, ZSTD, field, with_field};

/// Damage that no reader can detect, because no checksum covers it and the result is well formed.
#[derive(Clone, Copy, PartialEq)]
enum Blind {
    /// Inside a payload, which comes out with just that damage.
    Payload,
    /// It leaves a file that is no bundle, or a bundle without the target. That is an error, except
    /// that `-allow-missing-bundles` asks for such files to be accepted.
    Label,
    /// It leaves a payload that starts or ends elsewhere in the padding around it, without touching
    /// another one.
    Extent,
}

fn blind_at(places: &[(Range<usize>, Blind)], at: usize) -> Option<Blind> {
    let place = places.iter().find(|(range, _)| range.contains(&at));
    place.map(|(_, blind)| *blind)
}

struct Sweep {
    dir: Dir,
    file_type: &'static str,
    file: Vec<u8>,
    /// Each target and its payload. The payload of a host object is the damaged file itself.
    expected: Vec<(&'static str, Option<Vec<u8>>)>,
    verify: &'static str,
}

impl Sweep {
    fn new(file_type: &'static str, file: Vec<u8>, entries: &[(&'static str, &[u8])]) -> Sweep {
        let expected = entries
            .iter()
            .map(|(id, payload)| (*id, Some(payload.to_vec())));
        Sweep {
            dir: Dir::new(),
            file_type,
            file,
            expected: expected.collect(),
            verify: "0",
        }
    }

    /// Where `part` first occurs.
    fn find(&self, part: impl AsRef<[u8]>) -> Range<usize> {
        let start = memchr::memmem::find(&self.file, part.as_ref()).unwrap();
        start..start + part.as_ref().len()
    }

    /// `hidden` tells the lengths at which what is left is a whole file of another kind.
    fn truncations(&self, step: usize, hidden: impl Fn(usize) -> bool) {
        assert!(
            self.unbundle(&self.file, "").is_some(),
            "the intact file is refused"
        );
        let lengths = (0..self.file.len()).filter(|len| *len < 100 || len % step == 0);
        for len in lengths {
            let blind = hidden(len).then_some(Blind::Label);
            self.check(&self.file[..len], blind, &format!("cut to {len} bytes"));
        }
    }

    /// Flips one bit in each byte, a different one from byte to byte.
    fn flips(&self, places: impl IntoIterator<Item = usize>, blind: &[(Range<usize>, Blind)]) {
        for at in places {
            let mut damaged = self.file.clone();
            damaged[at] ^= 1 << (at % 7);
            self.check(&damaged, blind_at(blind, at), &format!("flipped at {at}"));
        }
    }

    /// Gives each `(offset, width)` field values that are nearly right, and values that overflow.
    fn fields(&self, fields: &[(usize, usize)], blind: &[(Range<usize>, Blind)]) {
        for &(at, width) in fields {
            let right = field(&self.file, at, width);
            let near = [
                right.wrapping_sub(1),
                right.wrapping_add(1),
                right.wrapping_mul(2),
            ];
            for value in near.into_iter().chain([0, 1 << 31, 1 << 60, u64::MAX]) {
                let damaged = with_field(&self.file, at, width, value);
                self.check(&damaged, blind_at(blind, at), &format!("{value} at {at}"));
            }
        }
    }

    fn check(&self, damaged: &[u8], blind: Option<Blind>, what: &str) {
        for flag in ["-allow-missing-bundles"]
            .into_iter()
            .chain(blind.map(|_| ""))
        {
            let outputs = self.unbundle(damaged, flag).unwrap_or_default();
            for (output, (id, expected)) in outputs.iter().zip(&self.expected) {
                let Some(expected) = expected.as_ref().filter(|expected| *expected != output)
                else {
                    continue;
                };
                let is_stored = memchr::memmem::find(damaged, output).is_some();
                let is_explained = match blind {
                    Some(Blind::Payload) => is_stored && output.len() == expected.len(),
                    Some(Blind::Label) => {
                        !flag.is_empty() && (output.is_empty() || *id == HOST && output == damaged)
                    }
                    Some(Blind::Extent) => is_stored,
                    None => false,
                };
                assert!(
                    is_explained,
                    "{what} {flag}: {id} is {:.200}",
                    output.escape_ascii().to_string()
                );
            }
        }
    }

    /// The payloads, or `None` if the file was refused as it should be.
    fn unbundle(&self, file: &[u8], flag: &str) -> Option<Vec<Vec<u8>>> {
        let names = &["a", "b"][..self.expected.len()];
        let mut line = format!("-unbundle -type={} -input=input.bin {flag}", self.file_type);
        for (name, (id, _)) in names.iter().zip(&self.expected) {
            self.dir.write(name, "old");
            line += &format!(" -targets={id} -output={name}");
        }
        self.dir.write("input.bin", file);
        let outcome = self
            .dir
            .command(&line)
            .env("OBUNDLE_VERIFY", self.verify)
            .run();
        assert_eq!(self.dir.names("."), [names, &["input.bin"]].concat());
        let outputs = names.iter().map(|name| self.dir.read(name));
        if !outcome.status.success() {
            outcome.fails_with("input.bin");
            assert!(outputs.eq(names.iter().map(|_| b"old")), "{outcome}");
            return None;
        }
        let payload = |output: Vec<u8>| match self.file_type {
            "a" => archives::members(&output)
                .iter()
                .flat_map(|member| member.1.to_vec())
                .collect(),
            _ => output,
        };
        Some(outputs.map(payload).collect())
    }
}

/// Unlike the IDs, these do not hold the word `host`. Nor do they end in zeros, since a size that
/// left those out would pass for one that is followed by padding.
const ENTRIES: [(&str, &[u8]); 2] = [(HOST, b"CPU code"), (GFX906, b"GPU code")];

/// Too little of a magic number is left to tell a bundle from a very short file.
fn lacks_magic(len: usize) -> bool {
    len < 4
}

#[test]
fn binary_bundles() {
    for alignment in [1, 32] {
        let sweep = Sweep::new("o", craft::aligned_bundle(&ENTRIES, alignment), &ENTRIES);
        sweep.truncations(1, lacks_magic);
        let second = sweep.find(HOST).end;
        let mut blind = vec![
            (sweep.find(MAGIC), Blind::Label),
            (sweep.find(HOST), Blind::Label),
            (sweep.find(GFX906), Blind::Label),
            (sweep.find("CPU code"), Blind::Payload),
            (sweep.find("GPU code"), Blind::Payload),
        ];
        if alignment > 1 {
            // A size that takes in some of the padding after the first payload.
            blind.push((40..41, Blind::Extent));
        }
        sweep.fields(
            &[24, 32, 40, 48, second, second + 8, second + 16].map(|at| (at, 8)),
            &blind,
        );
        sweep.flips(0..sweep.file.len(), &blind);
    }
}

#[test]
fn text_bundles() {
    let sweep = Sweep::new("i", craft::text_bundle("//", &ENTRIES), &ENTRIES);
    // Any source may start like a marker. There is no count, so a cut between entries, give or
    // take a newline, leaves a shorter bundle.
    let first_len = craft::text_bundle("//", &ENTRIES[..1]).len();
    sweep.truncations(1, |len| {
        len <= "\n// __".len() || len.abs_diff(first_len) <= 1
    });
    // Markers come in pairs, so each vouches for the other.
    let blind = ["CPU code", "GPU code"].map(|payload| (sweep.find(payload), Blind::Payload));
    sweep.flips(0..sweep.file.len(), &blind);
}

#[test]
fn compressed_bundles_with_a_checksum() {
    let ours = inputs().run(&format!("{} -compress -output=-", bundle_pair("bc")));
    let zlib = |version| Ccob::new(version, ZLIB, &craft::bundle(&PAIR)).bytes();
    for (file, sizes) in [
        (ours.succeeds().stdout.clone(), &[(8, 8), (16, 8)][..]),
        (zlib(2), &[(8, 4), (12, 4)]),
        (zlib(1), &[(8, 4)]),
    ] {
        let sweep = Sweep::new("bc", file, &PAIR);
        sweep.truncations(1, lacks_magic);
        sweep.fields(&[&[(4, 2), (6, 2)], sizes].concat(), &[]);
        sweep.flips(0..sweep.file.len(), &[(0..4, Blind::Label)]);
    }
}

/// LLVM's frames have no checksum. Only the header's hash covers them, which is checked on request.
#[test]
fn llvms_compressed_bundles() {
    let code = fixture_bytes("amd/k908.co");
    let mut sweep = Sweep::new("o", fixture_bytes("amd/m.hipfb"), &[(GFX908, &code)]);
    sweep.truncations(37, lacks_magic);
    sweep.fields(&[(4, 2), (6, 2), (8, 8), (16, 8)], &[]);
    sweep.verify = "1";
    sweep.flips((0..sweep.file.len()).step_by(13), &[(0..4, Blind::Label)]);
}

#[test]
fn damage_far_beyond_the_wanted_entry_still_fails_the_checksum() {
    let dir = inputs();
    dir.write("device", craft::noise(2, 1 << 20));
    let mut file = dir
        .run(&format!("{} -compress -output=-", bundle_pair("bc")))
        .stdout;
    file[900_000] ^= 1;
    for target in [HOST, GFX908] {
        let sweep = Sweep::new("bc", Vec::new(), &[(target, b"")]);
        assert_eq!(sweep.unbundle(&file, "-allow-missing-bundles"), None);
    }
}

#[test]
fn a_damaged_second_bundle_is_not_passed_over() {
    let first = Ccob::new(3, ZSTD, &craft::bundle(&PAIR[..1])).bytes();
    let file = [first.clone(), craft::bundle(&PAIR[1..])].concat();
    let sweep = Sweep::new("o", file, &PAIR);
    sweep.truncations(1, |len| lacks_magic(len) || len == first.len());
    sweep.flips(first.len()..first.len() + 32, &[]);
}

/// A host fixture with [`ENTRIES`], and what is blind wherever the sections are.
fn object_sweep(host: &str) -> (Sweep, Vec<(Range<usize>, Blind)>) {
    let dir = Dir::new();
    dir.write("host", fixture_bytes(host))
        .write("device", "GPU code");
    let fat = dir.run(&format!("{} -output=-", bundle_pair("o")));
    let mut sweep = Sweep::new("o", fat.succeeds().stdout.clone(), &ENTRIES);
    sweep.expected[0].1 = None;
    let blind = vec![
        (sweep.find("GPU code"), Blind::Payload),
        (sweep.find(format!("{MAGIC}{GFX906}\0")), Blind::Label),
    ];
    (sweep, blind)
}

#[test]
fn elf_objects() {
    let (sweep, mut blind) = object_sweep("amd/h.o");
    sweep.truncations(5, lacks_magic);
    let header = |index: u64| (field(&sweep.file, 0x28, 8) + 64 * index) as usize;
    let (names, device) = (header(field(&sweep.file, 0x3e, 2)), sweep.file.len() - 64);
    blind.extend([
        (0..4, Blind::Label),
        // A lower count of sections, a name table that has moved, another name.
        (0x3c..0x3e, Blind::Label),
        (names + 24..names + 32, Blind::Label),
        (device..device + 4, Blind::Label),
        (device + 24..device + 40, Blind::Extent),
    ]);
    sweep.flips(0..sweep.file.len(), &blind);
    sweep.fields(
        &[
            (0x28, 8),
            (0x3a, 2),
            (0x3e, 2),
            (names + 32, 8),
            (device + 24, 8),
        ],
        &blind,
    );
}

#[test]
fn coff_objects() {
    let (sweep, mut blind) = object_sweep("amd/h.obj");
    // The magic is only a machine number, so the whole header is needed to recognise the format.
    sweep.truncations(5, |len| len < 18);
    let device = 20 + 40 * (field(&sweep.file, 2, 2) as usize - 1);
    blind.extend([
        // Another machine or a lower count of sections, an optional header, another name.
        (0..4, Blind::Label),
        (16..18, Blind::Label),
        (device..device + 8, Blind::Label),
        (device + 16..device + 24, Blind::Extent),
    ]);
    sweep.flips(0..sweep.file.len(), &blind);
}

#[test]
fn archives_with_an_index() {
    let expected = fixture_bytes("amd/expected/f.gfx908.a");
    for name in ["amd/f.a", "amd/bsd.a"] {
        let sweep = Sweep::new(
            "a",
            fixture_bytes(name),
            &[(GFX908, archives::members(&expected)[0].1)],
        );
        // The magic alone is the empty archive.
        sweep.truncations(211, |len| len == 8);
        let without_last = &sweep.file[..sweep.file.len() - fixture_bytes("amd/h.o").len() - 60];
        assert_eq!(sweep.unbundle(without_last, ""), None, "{name}");
    }
}

#[test]
fn archives_without_an_index() {
    let member = craft::bundle(&ENTRIES);
    let sweep = Sweep::new("a", craft::archive(&[("a.o", &member)]), &ENTRIES[1..]);
    sweep.truncations(1, |len| len == 8);
    let blind = [
        (sweep.find(MAGIC), Blind::Label),
        (sweep.find(GFX906), Blind::Label),
        (sweep.find("GPU code"), Blind::Payload),
    ];
    sweep.flips(0..sweep.file.len(), &blind);
}
