//! `ar` archives: GNU, BSD, COFF and thin ones are read, and GNU ones are written.
//! [`replace_members`] keeps the flavour that an archive has.

mod replace;

use std::collections::HashMap;
use std::ops::Range;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};

use crate::bytes::check_range;
use crate::{Error, Plan, Result};

pub use replace::replace_members;

const HEADER_LEN: u64 = 60;
/// The size field has ten digits.
const MAX_MEMBER_LEN: u64 = 9_999_999_999;

/// Any number of members can point at one name.
const MAX_NAME_LEN: usize = 4096;

fn damaged(problem: impl ToString) -> Error {
    Error::host("archive", problem)
}

/// A member of an archive that is being read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member<'data> {
    /// The member's name. In a thin archive it is a path, relative to the archive's directory.
    pub name: &'data [u8],
    /// Where the contents are. `None` in a thin archive, which only names its members.
    pub range: Option<Range<usize>>,
}

/// The members in order, without the index and the name table. The first error ends the iteration.
///
/// An archive that was cut between two members is an error too, if its index shows that.
pub fn members(data: &[u8]) -> Result<impl Iterator<Item = Result<Member<'_>>>> {
    let archive = ArchiveFile::parse(data).map_err(damaged)?;
    let members = archive.members().map(|member| {
        let member = member.map_err(damaged)?;
        if member.name().len() > MAX_NAME_LEN {
            return Err(damaged("a member's name is longer than any path"));
        }
        if member.is_thin() {
            return Ok(Member {
                name: member.name(),
                range: None,
            });
        }
        let (offset, size) = member.file_range();
        check_range("an archive member", offset, size, data.len() as u64)?;
        Ok(Member {
            name: member.name(),
            range: Some(offset as usize..(offset + size) as usize),
        })
    });
    let index_check = std::iter::once_with(move || {
        let symbols = archive.symbols().map_err(damaged)?;
        symbols.into_iter().flatten().try_for_each(|symbol| {
            let offset = symbol.map_err(damaged)?.offset().0;
            check_range(
                "a member that the archive's index names",
                offset,
                HEADER_LEN,
                data.len() as u64,
            )
        })
    });
    let all = members.chain(index_check.filter_map(|checked| checked.err().map(Err)));
    Ok(all.scan(false, |failed, member| {
        (!std::mem::replace(failed, member.is_err())).then_some(member)
    }))
}

/// A member of an archive that is to be written.
#[derive(Clone, Debug)]
pub struct NewMember<'data> {
    name: Vec<u8>,
    contents: Plan<'data>,
    /// `None` unless the member is a kind of file that has symbols.
    symbols: Option<Vec<Vec<u8>>>,
}

impl<'data> NewMember<'data> {
    /// A member that holds `contents`, whose symbols go into the index if it is an object file.
    ///
    /// Bitcode is not indexed: lld and llvm-link read its symbols themselves.
    pub fn new(name: impl Into<Vec<u8>>, contents: &'data [u8]) -> Self {
        Self::rewritten(name, Plan::of(contents), contents)
    }

    /// A member that holds `contents` and defines the same symbols as `original`.
    pub fn rewritten(name: impl Into<Vec<u8>>, contents: Plan<'data>, original: &[u8]) -> Self {
        NewMember {
            name: name.into(),
            contents,
            symbols: defined_symbols(original),
        }
    }
}

fn defined_symbols(data: &[u8]) -> Option<Vec<Vec<u8>>> {
    if data.starts_with(b"BC\xc0\xde") {
        return Some(Vec::new());
    }
    let file = object::File::parse(data).ok()?;
    let defined = file
        .symbols()
        .filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    Some(
        defined
            .filter_map(|symbol| Some(symbol.name_bytes().ok()?.to_vec()))
            .collect(),
    )
}

/// Plans a deterministic GNU archive, as `llvm-ar` writes it.
pub fn write(members: Vec<NewMember<'_>>) -> Result<Plan<'_>> {
    let mut long_names = Vec::new();
    let mut known_names = HashMap::new();
    let mut body = Plan::new();
    let mut symbols: Option<Vec<(Vec<u8>, u64)>> = None;
    for member in members {
        let shown = || String::from_utf8_lossy(&member.name);
        if member.name.contains(&b'\n') || member.contents.len() > MAX_MEMBER_LEN {
            return Err(Error::Unsupported(format!(
                "an archive cannot hold the member {:?}",
                shown()
            )));
        }
        let name = match str::from_utf8(&member.name) {
            Ok(name) if (1..16).contains(&name.len()) && name.is_ascii() && !name.contains('/') => {
                format!("{name}/")
            }
            _ => {
                let offset = known_names.entry(member.name).or_insert_with_key(|name| {
                    let offset = long_names.len();
                    long_names.extend(name.iter().chain(b"/\n"));
                    offset
                });
                format!("/{offset}")
            }
        };
        if let Some(names) = member.symbols {
            symbols
                .get_or_insert_default()
                .extend(names.into_iter().map(|name| (name, body.len())));
        }
        body.push(header(&name, "644", member.contents.len()));
        body.append(member.contents);
        body.push(&b"\n"[..(body.len() % 2) as usize]);
    }

    let mut name_table = Vec::new();
    if !long_names.is_empty() {
        long_names.resize(long_names.len().next_multiple_of(2), b'\n');
        name_table = format!("{:48}{:<10}`\n", "//", long_names.len()).into_bytes();
        name_table.extend(long_names);
    }
    let mut plan = Plan::of(&b"!<arch>\n"[..]);
    if let Some(symbols) = symbols {
        plan.push(index(&symbols, plan.len() + name_table.len() as u64));
    }
    plan.push(name_table);
    plan.append(body);
    Ok(plan)
}

fn header(name: &str, mode: &str, size: u64) -> Vec<u8> {
    format!("{name:16}{:12}{:6}{:6}{mode:8}{size:<10}`\n", "0", "0", "0").into_bytes()
}

/// The symbol index. The offsets in `symbols` leave out the index and `preamble` other bytes.
fn index(symbols: &[(Vec<u8>, u64)], preamble: u64) -> Vec<u8> {
    let names_len = symbols
        .iter()
        .map(|(name, _)| name.len() + 1)
        .sum::<usize>();
    // LLVM pads an index without names, for the sake of old readers.
    let names_len = if symbols.is_empty() { 3 } else { names_len };
    let size_with =
        |word: usize| (word * (symbols.len() + 1) + names_len).next_multiple_of(2) as u64;
    let last_offset =
        preamble + HEADER_LEN + size_with(4) + symbols.last().map_or(0, |last| last.1);
    let (name, word) = if u32::try_from(last_offset).is_ok() {
        ("/", 4)
    } else {
        ("/SYM64/", 8)
    };

    let total = HEADER_LEN + size_with(word);
    let mut index = header(name, "0", size_with(word));
    let offsets = symbols.iter().map(|(_, offset)| preamble + total + offset);
    for value in std::iter::once(symbols.len() as u64).chain(offsets) {
        index.extend(&value.to_be_bytes()[8 - word..]);
    }
    for (name, _) in symbols {
        index.extend(name.iter().chain(&[0]));
    }
    index.resize(total as usize, 0);
    index
}
