//! Read and write the containers that GPU code ships in.
//!
//! | Container | Read | Write |
//! |---|---|---|
//! | clang's bundle in any layout | [`AnyBundle`] | |
//! | clang's binary bundle | [`binary::parse`] | [`binary::write`] |
//! | clang's text bundle | [`text::parse`] | [`text::write`] |
//! | one section per entry in an ELF or COFF object | [`host::Object::entries`] | [`host::Object::with_entries`] |
//! | compressed bundle (`CCOB`) | [`compressed::Compressed`] | [`compressed::compress`] |
//! | NVIDIA fatbin | [`fatbin::Fatbin`] | [`fatbin::Builder`] |
//! | LLVM offload binary | [`offload_binary::OffloadBinary`] | [`offload_binary::Builder`] |
//! | `ar` archive | [`archive::members`] | [`archive::write`] |
//!
//! The crate opens no files. Readers borrow their input and touch only its headers. Writers
//! return a [`Plan`], which refers to the payloads instead of copying them. Entries are an ordered
//! list and never a map, so a bundle that holds one target twice reads as it is.
//!
//! ```
//! use offload_bundle::{EntryId, Limits, binary};
//! use std::num::NonZeroU32;
//!
//! let code = b"a code object";
//! let entries = [
//!     ("host-x86_64-unknown-linux-gnu-", &[][..]),
//!     ("hipv4-amdgcn-amd-amdhsa--gfx906", &code[..]),
//! ];
//! let file = binary::write(&entries, NonZeroU32::MIN)?.to_vec();
//!
//! // Old spellings, and requests that are more specific than the entry, match too.
//! let request: EntryId = "hip-amdgcn-amd-amdhsa-gfx906:xnack-".parse()?;
//! let bundle = binary::parse(&file, &Limits::default())?;
//! let entry = bundle.entries().iter().find(|entry| entry.id.serves(&request)).unwrap();
//! assert_eq!(&file[entry.range()], code);
//! # Ok::<(), offload_bundle::Error>(())
//! ```

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod any;
pub mod archive;
pub mod binary;
mod bundle;
mod bytes;
mod codec;
pub mod compressed;
mod error;
pub mod fatbin;
mod format;
pub mod host;
mod id;
mod limits;
mod magic;
mod method;
pub mod offload_binary;
mod plan;
mod splice;
pub mod text;

pub use any::AnyBundle;
pub use bundle::{Bundle, Entry};
pub use error::{Error, Result};
pub use format::Format;
pub use id::{Dialect, EntryId, find_conflict};
pub use limits::Limits;
pub use method::Method;
pub use plan::{Plan, Segment};

use magic::BUNDLE as MAGIC;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
