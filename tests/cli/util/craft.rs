//! Builds and reads containers without the code under test, and without any checks.

use std::io::{Read, Write};

pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
pub const ZLIB: u16 = 0;
pub const ZSTD: u16 = 1;

/// The little-endian number of `width` bytes at `at`.
pub fn field(bytes: &[u8], at: usize, width: usize) -> u64 {
    let digits = bytes[at..at + width].iter().rev();
    digits.fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// A copy of `bytes` with another number at `at`.
pub fn with_field(bytes: &[u8], at: usize, width: usize, value: u64) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    copy[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
    copy
}

/// A 64-bit ELF file as `sstrip` leaves it.
pub fn without_sections(elf: &[u8]) -> Vec<u8> {
    with_field(&with_field(elf, 0x28, 8, 0), 0x3c, 4, 0)
}

/// Bytes that do not compress, and that are the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut bytes = Vec::with_capacity(len + 8);
    while bytes.len() < len {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

/// A binary bundle without padding.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    aligned_bundle(entries, 1)
}

pub fn aligned_bundle(entries: &[(&str, &[u8])], alignment: usize) -> Vec<u8> {
    let table_len = 32 + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    let mut table = [MAGIC.as_bytes(), &(entries.len() as u64).to_le_bytes()].concat();
    let mut file = vec![0; table_len];
    for (id, payload) in entries {
        file.resize(file.len().next_multiple_of(alignment), 0);
        for number in [file.len(), payload.len(), id.len()] {
            table.extend((number as u64).to_le_bytes());
        }
        table.extend(id.bytes());
        file.extend_from_slice(payload);
    }
    file[..table_len].copy_from_slice(&table);
    file
}

/// A binary bundle whose `count` entries all point at one payload.
pub fn sharing_bundle(id: &str, count: usize, payload: &[u8]) -> Vec<u8> {
    let fields = [32 + count * (24 + id.len()), payload.len(), id.len()];
    let mut row = fields.map(|number| (number as u64).to_le_bytes()).concat();
    row.extend(id.bytes());
    [
        MAGIC.as_bytes(),
        &(count as u64).to_le_bytes(),
        &row.repeat(count),
        payload,
    ]
    .concat()
}

/// The IDs and payloads of a binary bundle.
pub fn entries(file: &[u8]) -> Vec<(&str, &[u8])> {
    assert!(file.starts_with(MAGIC.as_bytes()), "not a binary bundle");
    let mut at = 32;
    let next = |_| {
        let [offset, size, id_len] = [0, 8, 16].map(|place| field(file, at + place, 8) as usize);
        let id = str::from_utf8(&file[at + 24..][..id_len]).unwrap();
        at += 24 + id_len;
        (id, &file[offset..][..size])
    };
    (0..field(file, 24, 8)).map(next).collect()
}

/// A text bundle whose markers are comments that start with `leader`.
pub fn text_bundle(leader: &str, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = Vec::new();
    for (id, payload) in entries {
        file.extend(format!("\n{leader} {MAGIC}__START__ {id}\n").bytes());
        file.extend_from_slice(payload);
        file.extend(format!("\n{leader} {MAGIC}__END__ {id}\n").bytes());
    }
    file
}

/// A GNU archive without an index. Names have at most 15 bytes.
pub fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = b"!<arch>\n".to_vec();
    for (name, contents) in members {
        let (name, size) = (format!("{name}/"), contents.len());
        file.extend(format!("{name:16}{0:<12}{0:<6}{0:<6}644     {size:<10}`\n", 0).bytes());
        file.extend_from_slice(contents);
        file.resize(file.len().next_multiple_of(2), b'\n');
    }
    file
}

/// A compressed bundle. The total size in its header always follows from the rest.
#[derive(Clone, Debug)]
pub struct Ccob {
    pub version: u16,
    pub method: u16,
    pub plain_size: u64,
    pub hash: u64,
    pub stream: Vec<u8>,
}

impl Ccob {
    /// Compresses `plain` with a stale hash of 0. Like LLVM's, a zstd frame has no checksum.
    pub fn new(version: u16, method: u16, plain: &[u8]) -> Ccob {
        let stream = if method == ZLIB {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        } else {
            let mut stream = vec![0; zstd_safe::compress_bound(plain.len())];
            let len = zstd_safe::compress(&mut stream[..], plain, 3).unwrap();
            stream[..len].to_vec()
        };
        Ccob {
            version,
            method,
            plain_size: plain.len() as u64,
            hash: 0,
            stream,
        }
    }

    /// Reads a file that is exactly one compressed bundle.
    pub fn parse(file: &[u8]) -> Ccob {
        assert!(file.starts_with(b"CCOB"), "not a compressed bundle");
        let version = field(file, 4, 2) as u16;
        let (total_width, plain_width) = Self::widths(version);
        if total_width > 0 {
            assert_eq!(field(file, 8, total_width), file.len() as u64);
        }
        let hash_at = 8 + total_width + plain_width;
        Ccob {
            version,
            method: field(file, 6, 2) as u16,
            plain_size: field(file, 8 + total_width, plain_width),
            hash: field(file, hash_at, 8),
            stream: file[hash_at + 8..].to_vec(),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let (total_width, plain_width) = Self::widths(self.version);
        let total = (16 + total_width + plain_width + self.stream.len()) as u64;
        let parts: [&[u8]; 7] = [
            b"CCOB",
            &self.version.to_le_bytes(),
            &self.method.to_le_bytes(),
            &total.to_le_bytes()[..total_width],
            &self.plain_size.to_le_bytes()[..plain_width],
            &self.hash.to_le_bytes(),
            &self.stream,
        ];
        parts.concat()
    }

    /// The bundle inside.
    pub fn plain(&self) -> Vec<u8> {
        let mut plain = vec![0; self.plain_size as usize];
        if self.method == ZLIB {
            let mut decoder = flate2::read::ZlibDecoder::new(&self.stream[..]);
            decoder.read_exact(&mut plain).unwrap();
        } else {
            let len = zstd_safe::decompress(&mut plain[..], &self.stream);
            assert_eq!(len, Ok(plain.len()));
        }
        plain
    }

    fn widths(version: u16) -> (usize, usize) {
        match version {
            1 => (0, 4),
            2 => (4, 4),
            _ => (8, 8),
        }
    }
}
