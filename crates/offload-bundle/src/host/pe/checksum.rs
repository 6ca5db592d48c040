//! The checksum of a PE file, which Windows checks for drivers and some system DLLs.

use std::borrow::Cow;
use std::ops::Range;

use byteorder::{ByteOrder, LE};

use super::image::CHECKSUM_AT;
use crate::{Plan, Segment};

/// Where the checksum is, if the file has one.
pub fn checksum_range(data: &[u8]) -> Option<Range<u64>> {
    let start = u64::from(LE::read_u32(data.get(0x3c..0x40)?)) + CHECKSUM_AT;
    let field = data.get(start as usize..start as usize + 4)?;
    (field != [0; 4]).then_some(start..start + 4)
}

/// Gives `plan`, a new form of the file `old`, its own checksum if that had one.
pub fn with_checksum<'data>(old: &[u8], plan: Plan<'data>) -> Plan<'data> {
    let Some(field) = checksum_range(old).filter(|field| field.end <= plan.len()) else {
        return plan;
    };
    let with = |checksum: u32| {
        let mut file = part(&plan, 0..field.start);
        file.push(checksum.to_le_bytes().to_vec());
        file.append(part(&plan, field.end..plan.len()));
        file
    };
    with(checksum(&with(0)))
}

/// The sum of all 16-bit words with the carries added back in, plus the length.
fn checksum(file: &Plan) -> u32 {
    let (mut sum, mut at) = (0u64, 0);
    for segment in file.segments() {
        if let Segment::Bytes(bytes) = segment {
            let (high, rest) = bytes.split_at((at % 2) as usize);
            let (words, low) = rest.as_chunks();
            let words = words.iter().map(|word| u16::from_le_bytes(*word));
            sum += words.map(u64::from).sum::<u64>();
            sum += high.first().map_or(0, |byte| u64::from(*byte) << 8);
            sum += low.first().map_or(0, |byte| u64::from(*byte));
        }
        at += segment.size();
    }
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    (sum + file.len()) as u32
}

fn part<'data>(plan: &Plan<'data>, range: Range<u64>) -> Plan<'data> {
    let (mut part, mut at) = (Plan::new(), 0);
    for segment in plan.segments() {
        let within = |offset: u64| offset.saturating_sub(at).min(segment.size()) as usize;
        let wanted = within(range.start)..within(range.end);
        match segment {
            Segment::Bytes(Cow::Borrowed(bytes)) => part.push(&bytes[wanted]),
            Segment::Bytes(Cow::Owned(bytes)) => part.push(bytes[wanted].to_vec()),
            Segment::Zeros(_) => part.pad_to(part.len() + wanted.len() as u64),
        }
        at += segment.size();
    }
    part
}
