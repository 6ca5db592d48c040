//! Recognising containers by content.

use crate::{MAGIC, compressed, fatbin, host, offload_binary, text};

/// A kind of container, or of file that can hold one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A plain binary bundle: see [`binary`](crate::binary).
    Binary,
    /// A text bundle: see [`text`].
    Text(text::Leader),
    /// A compressed bundle: see [`compressed`].
    Compressed,
    /// An NVIDIA fatbin: see [`fatbin`].
    Fatbin,
    /// An LLVM offload binary: see [`offload_binary`].
    OffloadBinary,
    /// An ELF, COFF or PE file: see [`host`].
    Object,
    /// A Mach-O or WebAssembly file, which this crate can neither read nor edit.
    ForeignObject,
    /// An `ar` archive: see [`archive`](crate::archive).
    Archive,
}

impl Format {
    /// How much of a file [`detect`](Self::detect) looks at.
    pub const PREFIX_LEN: usize = 4096;

    /// Recognises a file by its first bytes.
    pub fn detect(data: &[u8]) -> Option<Format> {
        let data = &data[..data.len().min(Self::PREFIX_LEN)];
        // A file cut off inside the long magic is a damaged bundle, not some other file.
        let cut_in_magic = data.len() >= 4 && MAGIC.as_bytes().starts_with(data);
        if cut_in_magic || data.starts_with(MAGIC.as_bytes()) {
            Some(Format::Binary)
        } else if data.starts_with(compressed::MAGIC) {
            Some(Format::Compressed)
        } else if data.starts_with(&fatbin::SIGNATURE[..4]) {
            Some(Format::Fatbin)
        } else if data.starts_with(offload_binary::MAGIC) {
            Some(Format::OffloadBinary)
        } else if data.starts_with(b"!<arch>\n") || data.starts_with(b"!<thin>\n") {
            Some(Format::Archive)
        } else if host::Kind::detect(data).is_some() {
            Some(Format::Object)
        } else if let [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
        | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..]
        | [0, b'a', b's', b'm', ..] = data
        {
            Some(Format::ForeignObject)
        } else {
            text::Leader::detect(data).map(Format::Text)
        }
    }

    /// The offset of the first thing in `data` that begins like a binary bundle, a compressed one,
    /// a fatbin or an offload binary.
    ///
    /// Payloads hold such bytes too, so search only where no size tells, as after damage.
    pub fn find(data: &[u8]) -> Option<usize> {
        (0..data.len()).find(|at| match data[*at..] {
            [b'_', ..] => data[*at..].starts_with(MAGIC.as_bytes()),
            // The short magic numbers occur by chance, so a known version has to follow.
            [_, _, _, _, 1..=3, 0, ..] => {
                let magics = [
                    compressed::MAGIC,
                    &fatbin::SIGNATURE[..4],
                    offload_binary::MAGIC,
                ];
                magics.contains(&&data[*at..][..4])
            }
            _ => false,
        })
    }
}
