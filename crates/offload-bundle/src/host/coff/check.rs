//! Compares a rewritten COFF object with its original.

use super::shorten::UNUSUAL;
use super::{CONTENTS, Coff, RELOCATION_COUNT, SIZE, field};
use crate::host::comparison::{Comparison, Fault, require};

pub fn check(mut bytes: Comparison) -> Result<(), Fault> {
    let old = Coff::parse(bytes.old).map_err(|_| UNUSUAL)?;
    let new = Coff::parse(bytes.new).map_err(|_| UNUSUAL)?;
    let is_complete = old.headers.len() == new.headers.len()
        && old.symbols.len() == new.symbols.len()
        && old.strings == new.strings;
    require(is_complete, "a section or a symbol is missing")?;
    // Whether an offset in a section that was a container's start is so now.
    let follows = |section: usize, before: u64, after: u64| {
        let start = |coff: &Coff| field(&coff.headers[section], CONTENTS);
        let moved = (before < field(&old.headers[section], SIZE))
            .then(|| bytes.moved(start(&old) + before));
        (moved.flatten()).is_none_or(|moved| moved == start(&new).wrapping_add(after))
    };

    for (before, after) in old.symbols().zip(new.symbols()) {
        let is_right = match before.section.filter(|s| bytes.holds_containers(*s)) {
            Some(section) => follows(section, before.value, after.value),
            None => before.value == after.value,
        };
        let is_same = (before.index, before.section) == (after.index, after.section);
        require(is_right && is_same, "a symbol does not lead to what it did")?;
    }
    let before = old.references(|index| bytes.holds_containers(index))?;
    let after = new.references(|index| bytes.holds_containers(index))?;
    let follow = (before.iter().zip(&after)).all(|(a, b)| follows(a.section, a.target, b.target));
    let is_right = follow && before.len() == after.len();
    require(is_right, "a pointer does not lead to what it did")?;
    bytes.excuse(before.into_iter().map(|reference| reference.addend));

    for (index, (before, after)) in old.headers.iter().zip(new.headers).enumerate() {
        let is_same = before[..SIZE] == after[..SIZE]
            && before[RELOCATION_COUNT..] == after[RELOCATION_COUNT..]
            && (bytes.holds_containers(index) || field(before, SIZE) == field(after, SIZE));
        require(is_same, "a section's header has changed")?;
        let (before, after) = (old.ranges(index)?, new.ranges(index)?);
        if !(bytes.holds_containers(index) && after[0].is_empty()) {
            bytes.check_moves(index, before[0].clone(), after[0].clone())?;
        }
        let is_same = (before.into_iter().zip(after)).all(|(a, b)| bytes.is_same(a, b.start));
        require(is_same, "the host's code or data has changed")?;
    }
    Ok(())
}
