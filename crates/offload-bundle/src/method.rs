use std::fmt;

/// A compression method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// A zlib stream, in bundles from an LLVM that was built without zstd, and in old fatbins.
    Zlib,
    /// A zstd frame.
    Zstd,
    /// A raw LZ4 block, in fatbins.
    Lz4,
}

impl Method {
    /// The method's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Method::Zlib => "zlib",
            Method::Zstd => "zstd",
            Method::Lz4 => "lz4",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
