//! Dividing a code object's bytes among its sections.

use std::fmt;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader as _;

use crate::Result;
use crate::elf::{Budget, Class, Elf};

/// One share of a code object's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section<'data> {
    /// The section's name. Shares that are not ELF sections have a name in
    /// brackets, such as `[headers]` and `[padding]`.
    pub name: &'data str,
    /// Bytes stored in the file. Those that sections share count for the first.
    pub size: u64,
    /// What the bytes are for.
    pub role: Role,
}

impl<'data> Section<'data> {
    pub(crate) fn new(name: &'data str, size: usize, role: Role) -> Self {
        let size = size as u64;
        Section { name, size, role }
    }

    /// The name without the function that it is for: `.text` for `.text.saxpy`.
    /// A cubin has several sections per kernel, and this is how to group them.
    pub fn stem(&self) -> &'data str {
        let len = stem_len(self.name.as_bytes());
        &self.name[..len.unwrap_or(self.name.len())]
    }
}

/// Where the function's name begins in a per-function section's, less the dot.
fn stem_len(name: &[u8]) -> Option<usize> {
    let mut len = 0;
    // The longest stem is `.nv.merc.rela.nv.constant0`.
    for part in name.split(|&byte| byte == b'.').take(6) {
        len += part.len();
        let is_bank = part.starts_with(b"constant") && part.last().is_some_and(u8::is_ascii_digit);
        if is_bank || matches!(part, b"text" | b"info" | b"shared" | b"local" | b"rodata") {
            return Some(len);
        }
        len += 1;
    }
    None
}

/// What a [`Section`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// Instructions.
    Code,
    /// Constants, initialised variables and AMD's kernel descriptors.
    Data,
    /// Notes and attributes that describe kernels to the runtime.
    Metadata,
    /// Symbol, string and hash tables.
    Symbols,
    /// Relocations.
    Relocations,
    /// Debug information and line tables.
    Debug,
    /// The ELF header and the section and program header tables.
    Headers,
    /// Bytes that nothing refers to.
    Padding,
    /// Anything else.
    Other,
}

/// Prints the variant's name in lower case.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Role::Code => "code",
            Role::Data => "data",
            Role::Metadata => "metadata",
            Role::Symbols => "symbols",
            Role::Relocations => "relocations",
            Role::Debug => "debug",
            Role::Headers => "headers",
            Role::Padding => "padding",
            Role::Other => "other",
        })
    }
}

fn role<C: Class>(section: &C::SectionHeader, name: &str) -> Role {
    // The second form of an sm_100 function mirrors the ordinary sections' names.
    let name = name.strip_prefix(".nv.merc").unwrap_or(name);
    let named = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let has_flag = |flag: elf::SectionFlags| section.sh_flags(LE).0 & flag.0 != 0;
    match section.sh_type(LE) {
        _ if named(&[".debug", ".zdebug", ".nv_debug", ".nv.debug"]) => Role::Debug,
        elf::SHT_SYMTAB | elf::SHT_DYNSYM | elf::SHT_SYMTAB_SHNDX => Role::Symbols,
        elf::SHT_STRTAB | elf::SHT_HASH | elf::SHT_GNU_HASH => Role::Symbols,
        elf::SHT_REL | elf::SHT_RELA => Role::Relocations,
        elf::SHT_NOTE => Role::Metadata,
        elf::SHT_DYNAMIC => Role::Other,
        _ if named(&[".symtab"]) => Role::Symbols,
        _ if named(&[".rel.", ".rela.", ".nv.rel.", ".nv.resolvedrela"]) => Role::Relocations,
        _ if named(&[".nv.info", ".nv.compat", ".nv.callgraph", ".nv.prototype"]) => Role::Metadata,
        _ if has_flag(elf::SHF_EXECINSTR) || named(&[".text", ".nv.capmerc"]) => Role::Code,
        _ if has_flag(elf::SHF_ALLOC) || named(&[".nv.constant", ".nv.global"]) => Role::Data,
        _ => Role::Other,
    }
}

/// Bytes of a file, and the index of the section or function that they belong to.
pub(crate) type Claim = (Range<usize>, usize);

/// Credits each claimed byte to one owner: the one whose claim starts first.
pub(crate) fn settle(mut claims: Vec<Claim>, mut credit: impl FnMut(usize, usize)) {
    claims.sort_by_key(|(range, _)| range.start);
    let mut settled = 0;
    for (range, owner) in claims {
        if range.end > settled {
            credit(owner, range.end - range.start.max(settled));
            settled = range.end;
        }
    }
}

pub(crate) fn partition<'data, C: Class>(elf: &Elf<'data, C>) -> Result<Vec<Section<'data>>> {
    let budget = Budget::new(elf.data);
    let mut shares = vec![Section::new("[headers]", 0, Role::Headers)];
    let mut claims = vec![
        (elf.range_of(elf.header), 0),
        (elf.range_of(elf.segments()?), 0),
        (elf.range_of(elf.sections), 0),
    ];
    for section in elf.sections {
        let contents = elf.contents(section)?;
        if !contents.is_empty() {
            let name = elf.text("section name", elf.section_name(section, &budget)?)?;
            claims.push((elf.range_of(contents), shares.len()));
            shares.push(Section::new(name, 0, role::<C>(section, name)));
        }
    }
    let mut unclaimed = elf.data.len();
    settle(claims, |owner, size| {
        shares[owner].size += size as u64;
        unclaimed -= size;
    });
    shares.push(Section::new("[padding]", unclaimed, Role::Padding));
    shares.retain(|share| share.size > 0);
    Ok(shares)
}
