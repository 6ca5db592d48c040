//! Writing fatbins and their entries.

use byteorder::{ByteOrder, LE};

use super::entry::{Entry, Image, Kind};
use super::header::*;
use crate::host::Object;
use crate::{Error, Method, Plan, Result, codec};

/// Joins entries into a fatbin.
///
/// ```
/// use offload_bundle::fatbin::{Builder, Encoding, Fatbin, NewImage};
/// use offload_bundle::{Limits, Method};
///
/// let ptx = b".version 8.0\n.target sm_90a\n";
/// let mut builder = Builder::new();
/// let image = NewImage::ptx(ptx, (8, 0), 90, Some('a'));
/// builder.push(&image, Encoding::new(Some(Method::Lz4)))?;
/// let file = builder.finish().to_vec();
///
/// let fatbin = Fatbin::parse(&file, &Limits::default())?;
/// assert!(fatbin.entries()[0].payload(&mut Vec::new())?.starts_with(ptx));
/// # Ok::<(), offload_bundle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Builder<'data> {
    body: Plan<'data>,
}

impl<'data> Builder<'data> {
    /// A fatbin without entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry that holds `image`.
    pub fn push(&mut self, image: &NewImage<'_>, encoding: Encoding) -> Result<()> {
        self.body.push(image.to_entry(encoding)?);
        Ok(())
    }

    /// Adds a finished entry: [`Entry::stored`] or [`Entry::rewrite`].
    pub fn push_stored(&mut self, entry: &'data [u8]) {
        self.body.push(entry);
    }

    /// Plans the fatbin.
    pub fn finish(self) -> Plan<'data> {
        let mut plan = Plan::of([SIGNATURE, self.body.len().to_le_bytes()].concat());
        plan.append(self.body);
        plan
    }
}

/// How an entry's payload is to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// LZ4, zstd, or `None` for no compression.
    pub method: Option<Method>,
    /// zstd's level. The default is 9.
    pub level: i32,
    /// How many threads a very large payload may use. The output does not depend on it.
    pub threads: usize,
}

impl Encoding {
    /// `method` at the default level.
    pub fn new(method: Option<Method>) -> Self {
        Encoding {
            method,
            level: 9,
            threads: 1,
        }
    }
}

/// An image that is to be written, with its label.
#[derive(Clone, Debug)]
pub struct NewImage<'data> {
    header: Vec<u8>,
    payload: &'data [u8],
    /// PTX has to end in a NUL.
    needs_terminator: bool,
}

impl<'data> NewImage<'data> {
    /// A cubin for `sm`, whose `suffix` is `a`, `f` or none.
    pub fn cubin(cubin: &'data [u8], sm: u32, suffix: Option<char>) -> Self {
        let abi = cubin.get(8).map_or(7, |abi| u16::from(*abi));
        let has_second_form = sm >= 100;
        let compatibility = has_second_form.then(|| section(cubin, b".nv.compat"));
        let mut image = Self::new(CUBIN, cubin, (1, abi), sm, suffix, compatibility.flatten());
        if has_second_form {
            image.set_flags(flags(&image.header) | SECOND_FORM);
        }
        image
    }

    /// PTX of ISA `version` for `sm`, whose `suffix` is `a`, `f` or none.
    pub fn ptx(text: &'data [u8], version: (u16, u16), sm: u32, suffix: Option<char>) -> Self {
        Self::new(PTX, text, version, sm, suffix, Some(b""))
    }

    /// Another form of the code in `old`, with all that its header says.
    pub fn in_place_of(old: &Image<'_>, payload: &'data [u8]) -> Self {
        NewImage {
            header: old.header.to_vec(),
            payload,
            needs_terminator: false,
        }
    }

    /// Marks the image as built for the same operating system as `other`.
    #[must_use]
    pub fn for_host_of(mut self, other: &Image<'_>) -> Self {
        self.set_flags(flags(&self.header) & !ANY_HOST | flags(other.header) & ANY_HOST);
        self
    }

    fn new(
        kind: u16,
        payload: &'data [u8],
        (major, minor): (u16, u16),
        sm: u32,
        suffix: Option<char>,
        extras: Option<&[u8]>,
    ) -> Self {
        let mut header = vec![0; FIXED_LEN as usize];
        LE::write_u16_into(&[kind, ENTRY_VERSION], &mut header[..4]);
        LE::write_u16_into(&[minor, major], &mut header[CODE_VERSION..][..4]);
        LE::write_u32(&mut header[SM..], sm);
        if let Some(extras) = extras {
            LE::write_u32(&mut header[EXTRAS..], FIXED_LEN as u32);
            header.extend((FIXED_LEN as u32 + 8).to_le_bytes());
            header.extend((extras.len() as u32).to_le_bytes());
            // The driver reads the records after the NUL that ends the options, which are empty.
            header.push(0);
            header.extend(extras);
            header.resize(header.len().next_multiple_of(8), 0);
        }
        let mut image = NewImage {
            header,
            payload,
            needs_terminator: kind == PTX && !payload.ends_with(&[0]),
        };
        let suffix = match suffix {
            Some('a') => ARCH_SPECIFIC,
            Some('f') => FAMILY_SPECIFIC,
            _ => 0,
        };
        image.set_flags(IS_64_BIT | LINUX_HOST | suffix);
        image
    }

    fn set_flags(&mut self, flags: u64) {
        LE::write_u64(&mut self.header[FLAGS..], flags);
    }

    fn to_entry(&self, encoding: Encoding) -> Result<Vec<u8>> {
        if self.needs_terminator {
            entry(&self.header, &[self.payload, &[0]].concat(), encoding)
        } else {
            entry(&self.header, self.payload, encoding)
        }
    }
}

fn section<'data>(elf: &'data [u8], name: &[u8]) -> Option<&'data [u8]> {
    let object = Object::parse(elf).ok()?;
    let section = object.sections().iter().find(|found| found.name == name)?;
    Some(&elf[section.range.clone()?])
}

/// What becomes of one image of an entry that is rewritten.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Change<'data> {
    /// It stays.
    Keep,
    /// It is left out.
    Remove,
    /// Another takes its place.
    Replace(NewImage<'data>),
}

impl Entry<'_> {
    /// Encodes the entry again, with one of `changes` for each of its images.
    ///
    /// A group that keeps several images stays a group, which must be compressed. Otherwise each
    /// image becomes an ordinary entry, so the result can be any number of entries.
    ///
    /// An entry of version 0x0100 is kept as it is: its header has no room for other encodings.
    /// zlib is not written, so asking for it leaves the images uncompressed.
    pub fn rewrite(&self, changes: &[Change<'_>], mut encoding: Encoding) -> Result<Vec<u8>> {
        let is_old = LE::read_u16(&self.stored()[VERSION..]) == OLD_ENTRY_VERSION;
        if is_old && matches!(changes, [Change::Keep]) {
            return Ok(self.stored().to_vec());
        }
        encoding.method.take_if(|method| *method == Method::Zlib);
        let mut buffer = Vec::new();
        let needs_payload = changes.iter().any(|change| matches!(change, Change::Keep));
        let payload = if needs_payload {
            self.payload(&mut buffer)?
        } else {
            &[]
        };
        let mut images = Vec::new();
        for (image, change) in self.images().iter().zip(changes) {
            match change {
                Change::Keep if image.kind == Kind::LtoIr => {
                    return Err(Error::Unsupported("LTO-IR cannot be encoded again".into()));
                }
                Change::Keep => {
                    images.push(NewImage::in_place_of(image, &payload[image.range.clone()]))
                }
                Change::Remove => {}
                Change::Replace(new) => images.push(new.clone()),
            }
        }
        let is_cubin = |image: &NewImage<'_>| LE::read_u16(&image.header) == CUBIN;
        if images.len() > 1 && encoding.method.is_some() && images.iter().all(is_cubin) {
            return self.regroup(&images, encoding);
        }
        let entries = images.iter().map(|image| image.to_entry(encoding));
        Ok(entries.collect::<Result<Vec<_>>>()?.concat())
    }

    fn regroup(&self, members: &[NewImage<'_>], encoding: Encoding) -> Result<Vec<u8>> {
        let (mut table, mut payload) = (Vec::new(), Vec::new());
        for member in members {
            let (mut header, offset) = (member.header.clone(), payload.len());
            payload.extend(member.payload);
            payload.resize(payload.len().next_multiple_of(8), 0);
            LE::write_u32(&mut header[HEADER_SIZE..], to_u32(offset)?);
            LE::write_u64(&mut header[STORED_SIZE..], (payload.len() - offset) as u64);
            table.extend(header);
        }
        let table_at = u32_at(self.stored(), EXTRAS).max(FIXED_LEN) as usize;
        let mut header = self.stored()[..table_at].to_vec();
        LE::write_u32(&mut header[EXTRAS..], table_at as u32);
        header.extend(to_u32(members.len())?.to_le_bytes());
        header.extend(to_u32(table.len() + 8)?.to_le_bytes());
        header.extend(table);
        header.resize(header.len().next_multiple_of(8), 0);
        entry(&header, &payload, encoding)
    }
}

/// Completes `header` with the sizes and the method, and appends the payload.
fn entry(header: &[u8], payload: &[u8], encoding: Encoding) -> Result<Vec<u8>> {
    let (flag, stream) = match encoding.method {
        None => (0, None),
        Some(Method::Lz4) => (LZ4, Some(lz4_flex::block::compress(payload))),
        Some(Method::Zstd) => {
            let stream = codec::zstd_frame(payload, encoding.level, encoding.threads)?;
            (ZSTD, Some(stream))
        }
        Some(other) => {
            return Err(Error::Unsupported(format!(
                "a fatbin entry cannot be written with {other}"
            )));
        }
    };
    let stored = stream.as_deref().unwrap_or(payload);
    let (compressed_size, plain_size) = match stream {
        Some(_) => (to_u32(stored.len())?, payload.len() as u64),
        None => (0, 0),
    };
    let padded = stored.len().next_multiple_of(8);
    let mut entry = [header, stored, &[0; 8][..padded - stored.len()]].concat();
    LE::write_u32(&mut entry[HEADER_SIZE..], to_u32(header.len())?);
    LE::write_u64(&mut entry[STORED_SIZE..], padded as u64);
    LE::write_u32(&mut entry[COMPRESSED_SIZE..], compressed_size);
    LE::write_u64(
        &mut entry[FLAGS..],
        flags(header) & !(ZLIB | LZ4 | ZSTD) | flag,
    );
    LE::write_u64(&mut entry[PLAIN_SIZE..], plain_size);
    Ok(entry)
}

fn to_u32(size: usize) -> Result<u32> {
    u32::try_from(size)
        .map_err(|_| Error::Unsupported("a compressed fatbin entry holds at most 4 GiB".into()))
}
