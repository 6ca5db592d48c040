//! The first bytes of the containers that are laid out differently in a section.

/// Starts a binary bundle, a text bundle's markers and the name of an entry's section.
pub(crate) const BUNDLE: &str = "__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED: &[u8] = b"CCOB";
pub(crate) const OFFLOAD_BINARY: &[u8] = b"\x10\xff\x10\xad";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Magic {
    Binary,
    Compressed,
    OffloadBinary,
}

impl Magic {
    pub fn of(data: &[u8]) -> Option<Magic> {
        let all = [
            (BUNDLE.as_bytes(), Magic::Binary),
            (COMPRESSED, Magic::Compressed),
            (OFFLOAD_BINARY, Magic::OffloadBinary),
        ];
        let (_, magic) = all.into_iter().find(|(start, _)| data.starts_with(start))?;
        Some(magic)
    }
}
