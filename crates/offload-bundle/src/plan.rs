use std::borrow::Cow;
use std::io::{self, Read, Write};

/// A file to be written, as a list of pieces.
///
/// Payloads are borrowed and not touched, so planning a gigabyte costs only its headers, and the
/// caller decides how the bytes are moved.
#[derive(Clone, Debug, Default)]
pub struct Plan<'data> {
    segments: Vec<Segment<'data>>,
    len: u64,
}

/// A piece of a [`Plan`]. A writer has to handle every kind, so no more will be added.
#[derive(Clone, Debug)]
pub enum Segment<'data> {
    /// Bytes of an input, or new ones.
    Bytes(Cow<'data, [u8]>),
    /// A run of this many zeros.
    Zeros(u64),
}

impl Segment<'_> {
    /// The number of bytes, which is never 0 in a plan.
    pub fn size(&self) -> u64 {
        match self {
            Segment::Bytes(bytes) => bytes.len() as u64,
            Segment::Zeros(count) => *count,
        }
    }
}

impl<'data> Plan<'data> {
    /// The plan of an empty file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The plan of a file that holds just `bytes`.
    pub fn of(bytes: impl Into<Cow<'data, [u8]>>) -> Self {
        let mut plan = Plan::new();
        plan.push(bytes);
        plan
    }

    /// The length of the file.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the file is empty.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The pieces, in order.
    pub fn segments(&self) -> &[Segment<'data>] {
        &self.segments
    }

    /// Adds borrowed or owned bytes.
    pub fn push(&mut self, bytes: impl Into<Cow<'data, [u8]>>) {
        self.push_segment(Segment::Bytes(bytes.into()));
    }

    /// Adds zeros until the file is `len` bytes long.
    pub fn pad_to(&mut self, len: u64) {
        self.push_segment(Segment::Zeros(len.saturating_sub(self.len)));
    }

    /// Adds all of another plan.
    pub fn append(&mut self, other: Plan<'data>) {
        self.len += other.len;
        self.segments.extend(other.segments);
    }

    pub(crate) fn align(&mut self, alignment: u64) {
        self.pad_to(self.len.next_multiple_of(alignment));
    }

    /// Swaps in a header that could not be written until the rest was laid out.
    pub(crate) fn replace_first(&mut self, header: Vec<u8>) {
        debug_assert_eq!(self.segments[0].size(), header.len() as u64);
        self.segments[0] = Segment::Bytes(header.into());
    }

    fn push_segment(&mut self, segment: Segment<'data>) {
        if segment.size() > 0 {
            self.len += segment.size();
            self.segments.push(segment);
        }
    }

    /// Writes the file.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        self.segments.iter().try_for_each(|segment| match segment {
            Segment::Bytes(bytes) => out.write_all(bytes),
            Segment::Zeros(count) => io::copy(&mut io::repeat(0).take(*count), &mut out).map(drop),
        })
    }

    /// Builds the file in memory.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut file = Vec::with_capacity(self.len as usize);
        self.write_to(&mut file)
            .expect("writing to a Vec cannot fail");
        file
    }
}
