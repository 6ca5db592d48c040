//! One call for a bundle in any layout.

use std::borrow::Cow;

use crate::compressed::Compressed;
use crate::host::Object;
use crate::{Entry, EntryId, Error, Format, Limits, Result, binary, text};

/// A clang bundle in any layout, with its payloads.
///
/// A compressed one is expanded in memory. [`Compressed`] streams instead.
#[derive(Clone, Debug)]
pub struct AnyBundle<'data> {
    data: Cow<'data, [u8]>,
    entries: Vec<Entry>,
}

impl<'data> AnyBundle<'data> {
    /// Reads the binary, text or compressed bundle at the start of `data`, or an object that has a
    /// section for each entry.
    pub fn parse(data: &'data [u8], limits: &Limits) -> Result<Self> {
        let data = match Format::detect(data) {
            Some(Format::Compressed) => Cow::Owned(Compressed::parse(data, limits)?.expand()?),
            _ => Cow::Borrowed(data),
        };
        let entries = match Format::detect(&data) {
            Some(Format::Binary) => binary::parse(&data, limits)?.into_entries(),
            Some(Format::Text(leader)) => text::parse(&data, leader, limits)?.into_entries(),
            Some(Format::Object) => Object::parse(&data)?.entries()?,
            _ => return Err(Error::Unsupported("not an offload bundle".into())),
        };
        Ok(AnyBundle { data, entries })
    }

    /// Each entry's ID and payload, in stored order and with repeats.
    pub fn entries(&self) -> impl Iterator<Item = (&EntryId, &[u8])> {
        (self.entries.iter()).map(|entry| (&entry.id, &self.data[entry.range()]))
    }

    /// The payload of the first entry that [serves](EntryId::serves) `request`.
    pub fn find(&self, request: &EntryId) -> Option<&[u8]> {
        let (_, payload) = self.entries().find(|(id, _)| id.serves(request))?;
        Some(payload)
    }
}
