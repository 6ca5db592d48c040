//! Compares a rewritten PE file with its original.

use super::image::{DATA_SIZE_AT, Image, RAW_OFFSET_AT, RAW_SIZE_AT, SYMBOL_LEN};
use crate::host::comparison::{Comparison, Fault, require};

const POINTER: Fault = "a pointer does not lead to what it did";

pub fn check(mut bytes: Comparison) -> Result<(), Fault> {
    let (old, new) = (Image::parse(bytes.old)?, Image::parse(bytes.new)?);
    let follows = |before: u64, after: u64| {
        let offset = old.locate(before, 1).map(|(_, offset)| offset);
        match offset.and_then(|offset| bytes.moves_in(&(offset..offset + 1)).first()) {
            Some((_, to)) if to.is_empty() => true,
            Some((_, to)) => new.locate(after, to.end - to.start).map(|at| at.1) == Some(to.start),
            None => before == after,
        }
    };
    let data_size = old.start + DATA_SIZE_AT;
    let mut excused = Vec::new();
    excused.push(data_size..data_size + 4);

    let (before, after) = (old.pointers()?, new.pointers()?);
    require(before.len() == after.len(), "a relocation is missing")?;
    for (before, after) in before.iter().zip(&after) {
        let is_right = before.place == after.place && follows(before.target, after.target);
        require(is_right, POINTER)?;
        excused.extend(
            before
                .is_wrapper
                .then_some(before.offset..before.offset + 8),
        );
    }
    let follow = (old.exports()?.zip(new.exports()?)).all(|(a, b)| follows(a, b));
    require(follow, POINTER)?;

    let (before, after) = (old.file_pointers()?, new.file_pointers()?);
    excused.extend(before.iter().map(|(at, _)| *at..at + 4));
    let symbols = old.symbols()?.0.step_by(SYMBOL_LEN as usize);
    for at in symbols {
        let number = old.number(at + 12, 2)? as usize;
        if number > 0 && bytes.holds_containers(number - 1) {
            excused.push(at + 8..at + 12);
        }
    }
    for (index, section) in old.sections.iter().enumerate() {
        let first = match bytes.holds_containers(index) {
            true => RAW_SIZE_AT,
            false => RAW_OFFSET_AT,
        };
        excused.push(section.header + first..section.header + RAW_OFFSET_AT + 4);
    }
    bytes.excuse(excused);

    let is_same = bytes.is_same(0..old.headers_len, 0);
    require(is_same, "a header has changed")?;
    let follow = before.len() == after.len()
        && (before.into_iter().zip(after)).all(|((_, a), (_, b))| bytes.is_same(a, b.start));
    require(follow, "debug information is not where the headers say")?;
    for (index, (before, after)) in old.sections.iter().zip(&new.sections).enumerate() {
        bytes.check_moves(index, before.contents(), after.contents())?;
        let is_same = bytes.is_same(before.contents(), after.raw.start);
        require(is_same, "the host's code or data has changed")?;
    }
    Ok(())
}
