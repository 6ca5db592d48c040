//! Host files: their sections, and bundles that are stored as one section per entry.
//!
//! Edits of entries never renumber a section or a symbol. Contents are copied verbatim and only
//! headers are rewritten, so groups, relocations and unknown section types stay valid.
//!
//! [`Object::replace_containers`] changes the containers that a runtime loads, and shortens the
//! file by what that frees.

mod check;
mod code;
mod coff;
mod comparison;
mod draft;
mod elf;
mod group;
mod pe;
mod rewrite;
mod slot;

use std::ops::Range;

use crate::{Entry, EntryId, Error, MAGIC, Plan, Result};

pub use elf::{Strip, Strippable};
pub use slot::{Layout, Rewritten, Slot};

const RELOCATABLE_FATBINS: &str = "__nv_relfatbin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Elf,
    Coff,
    Pe,
}

impl Kind {
    pub(crate) fn detect(data: &[u8]) -> Option<Kind> {
        if data.starts_with(b"\x7fELF") {
            Some(Kind::Elf)
        } else if pe::is_image(data) {
            Some(Kind::Pe)
        } else {
            coff::is_object(data).then_some(Kind::Coff)
        }
    }
}

/// An ELF, COFF or PE file whose section table has been read.
#[derive(Clone, Debug)]
pub struct Object<'data> {
    data: &'data [u8],
    kind: Kind,
    sections: Vec<Section<'data>>,
    /// The parts of the file that are no section's, and that an edit rewrites.
    tables: [Range<usize>; 2],
}

/// One section of an [`Object`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section<'data> {
    /// The name. Most linkers cut it to eight bytes in a PE file.
    pub name: &'data [u8],
    /// Where the contents are, checked to lie within the file. `None` if the file does not hold
    /// them, as in a separate debug file.
    pub range: Option<Range<usize>>,
    /// Whether the section is initialised data that a program loads, as opposed to code or tables.
    pub is_data: bool,
}

/// What [`Object::replace_entries`] does with an entry.
#[derive(Clone, Debug)]
pub enum Change<'data> {
    /// Leaves it as it is.
    Keep,
    /// Removes it.
    Remove,
    /// Gives it another payload.
    Replace(Plan<'data>),
}

impl Change<'_> {
    fn is_removal(&self) -> bool {
        matches!(self, Change::Remove)
    }
}

impl Section<'_> {
    /// Whether the section is an entry of a bundle.
    pub fn is_entry(&self) -> bool {
        self.name.starts_with(MAGIC.as_bytes())
    }

    /// Whether the section is meant for bundles, fatbins or offload binaries, which then follow
    /// one another with only zeros between them.
    pub fn holds_containers(&self) -> bool {
        let names = [
            ".hip_fatbin",
            ".nv_fatbin",
            RELOCATABLE_FATBINS,
            ".llvm.offloading",
        ];
        names.into_iter().any(|name| self.is_named(name))
    }

    /// Whether only a device link reads the section, and no runtime.
    pub fn is_prelink(&self) -> bool {
        self.is_entry() || self.is_named(RELOCATABLE_FATBINS)
    }

    /// PE cuts names to eight bytes.
    fn is_named(&self, name: &str) -> bool {
        self.name == name.as_bytes() || self.name == &name.as_bytes()[..8]
    }
}

impl<'data> Object<'data> {
    /// Reads the headers.
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let kind = (Kind::detect(data))
            .ok_or_else(|| Error::Unsupported("not an ELF, COFF or PE file".into()))?;
        let (sections, tables) = match kind {
            Kind::Elf => {
                let elf = elf::Elf::parse(data)?;
                (elf.sections()?, elf.tables())
            }
            Kind::Coff => {
                let coff = coff::Coff::parse(data)?;
                (coff.sections()?, coff.tables())
            }
            Kind::Pe => (pe::sections(data)?, [0..0, 0..0]),
        };
        Ok(Object {
            data,
            kind,
            sections,
            tables,
        })
    }

    /// The sections in table order.
    pub fn sections(&self) -> &[Section<'data>] {
        &self.sections
    }

    /// Whether the file carries a signature that any change would break.
    pub fn is_signed(&self) -> bool {
        match self.kind {
            Kind::Elf => self.data.ends_with(b"~Module signature appended~\n"),
            Kind::Coff => false,
            Kind::Pe => pe::has_certificate(self.data),
        }
    }

    /// The file offset and the size of each image that the `.tgtimg` section of a linked SYCL or
    /// OpenMP file points to. The size of a compressed image is that of its contents.
    ///
    /// `None` unless the file is linked. It is empty if there is no table, or if the file is not
    /// for x86-64 or aarch64.
    pub fn image_table(&self) -> Option<Vec<(usize, u64)>> {
        const NAME: &[u8] = b".tgtimg";
        let is_relocatable = matches!(self.data.get(16..18), Some([1, 0] | [0, 1]));
        let read = match self.kind {
            Kind::Elf if !is_relocatable => elf::image_table,
            Kind::Pe => pe::image_table,
            Kind::Elf | Kind::Coff => return None,
        };
        let has_table = self.sections.iter().any(|section| section.name == NAME);
        let table = has_table.then(|| read(self.data, NAME)).flatten();
        Some(table.unwrap_or_default())
    }

    /// The entries that are stored as sections, in table order.
    ///
    /// The host entry's section is only a placeholder: its payload is the object itself, which
    /// [`retain_entries`](Self::retain_entries) gives.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.check_overlaps()?;
        let sections = self.sections.iter().filter(|section| section.is_entry());
        sections
            .map(|section| {
                let id = EntryId::from_stored(&section.name[MAGIC.len()..])?;
                let range = (section.range.clone()).ok_or_else(|| {
                    Error::host("object", format!("the section of {id} has no contents"))
                })?;
                Ok(Entry {
                    id,
                    offset: range.start as u64,
                    size: range.len() as u64,
                })
            })
            .collect()
    }

    /// An overlap is the only sign of an entry whose offset or size was damaged.
    fn check_overlaps(&self) -> Result<()> {
        if !self.sections.iter().any(Section::is_entry) {
            return Ok(());
        }
        let mut ranges: Vec<_> = (self.sections.iter())
            .filter_map(|section| Some((section.range.clone()?, section.is_entry())))
            .chain(self.tables.clone().map(|table| (table, false)))
            .filter(|(range, _)| !range.is_empty())
            .collect();
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        // Whether other sections overlap each other is the host's own business.
        let (mut any_end, mut entry_end) = (0, 0);
        for (range, is_entry) in ranges {
            if range.start < if is_entry { any_end } else { entry_end } {
                let problem = "an entry overlaps another section or a header";
                return Err(Error::malformed(range.start as u64, problem));
            }
            any_end = any_end.max(range.end);
            if is_entry {
                entry_end = range.end;
            }
        }
        Ok(())
    }

    /// Plans the object with one more section per `(ID, payload)` pair, which linkers leave out.
    ///
    /// By convention the host's payload is a single zero byte.
    pub fn with_entries(&self, entries: &[(impl AsRef<str>, &'data [u8])]) -> Result<Plan<'data>> {
        let added: Vec<_> = (entries.iter())
            .map(|(id, payload)| (section_name(id.as_ref()), *payload))
            .collect();
        self.edit(&vec![Change::Keep; self.sections.len()], &added)
    }

    /// Plans the object with only those of its [`entries`](Self::entries) whose index `keep` accepts.
    ///
    /// A section that cannot go without renumbering others stays, empty and unnamed.
    pub fn retain_entries(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Plan<'data>> {
        let count = self.sections.iter().filter(|s| s.is_entry()).count();
        let changes = (0..count).map(|index| match keep(index) {
            true => Change::Keep,
            false => Change::Remove,
        });
        self.replace_entries(changes.collect())
    }

    /// Plans the object with one change for each of its [`entries`](Self::entries).
    pub fn replace_entries(&self, entries: Vec<Change<'data>>) -> Result<Plan<'data>> {
        let count = self.sections.iter().filter(|s| s.is_entry()).count();
        if count != entries.len() {
            return Err(Error::Unsupported(format!(
                "the object has {count} entries, not {}",
                entries.len()
            )));
        }
        if entries.iter().all(|change| matches!(change, Change::Keep)) {
            return Ok(Plan::of(self.data));
        }
        let mut entries = entries.into_iter();
        let changes: Vec<_> = (self.sections.iter())
            .map(|section| section.is_entry().then(|| entries.next()).flatten())
            .map(|change| change.unwrap_or(Change::Keep))
            .collect();
        self.edit(&changes, &[])
    }

    /// The names of the libraries that the file asks its loader for. Empty if it asks for none,
    /// or if its tables cannot be read.
    pub fn needed_libraries(&self) -> Vec<&'data [u8]> {
        let names = match self.kind {
            Kind::Elf => elf::needed_libraries(self.data),
            Kind::Coff => None,
            Kind::Pe => pe::needed_libraries(self.data),
        };
        names.unwrap_or_default()
    }

    /// `changes` has one item for each section.
    fn edit(
        &self,
        changes: &[Change<'data>],
        added: &[(String, &'data [u8])],
    ) -> Result<Plan<'data>> {
        match self.kind {
            Kind::Elf => elf::Elf::parse(self.data)?.edit(changes, added),
            Kind::Coff => coff::Coff::parse(self.data)?.edit(changes, added),
            Kind::Pe => Err(Error::Unsupported(
                "the sections of a linked PE file cannot be edited".into(),
            )),
        }
    }
}

/// The name of the section that holds the entry with this ID.
pub fn section_name(id: &str) -> String {
    format!("{MAGIC}{id}")
}

/// Whether `bytes` start with what host code hands to a GPU runtime: HIP's or CUDA's magic number,
/// a version, and the address of a container.
fn is_wrapper(bytes: &[u8]) -> bool {
    bytes.len() >= 16 && (bytes.starts_with(b"FPIH") || bytes.starts_with(b"\xb1CbF"))
}

/// Finds section names in a string table, in time that stays in proportion to the file.
struct Names<'data> {
    table: &'data [u8],
    /// Real names overlap a few times at most, but every header could point at one huge name.
    budget: usize,
}

impl<'data> Names<'data> {
    fn new(table: &'data [u8], file: &[u8]) -> Self {
        let budget = file.len().saturating_mul(64);
        Names { table, budget }
    }

    fn get(&mut self, offset: u64) -> Result<&'data [u8], &'static str> {
        let rest = self.table.get(offset as usize..).unwrap_or_default();
        let len = memchr::memchr(0, rest).ok_or("a section's name lies outside the name table")?;
        self.budget =
            (self.budget.checked_sub(len)).ok_or("the section names are implausibly long")?;
        Ok(&rest[..len])
    }
}

/// The length of a string table without the removed names at its end, which is where
/// [`Object::with_entries`] puts them. `names` has each section's offset in the table and whether
/// it is removed, and `pinned` is the highest offset that anything else refers to.
fn trimmed_len(strings: &[u8], pinned: u64, names: impl Iterator<Item = (u64, bool)>) -> usize {
    let (mut last_used, mut unused) = (pinned, Vec::new());
    for (offset, is_removed) in names {
        match is_removed {
            true => unused.push(offset),
            false => last_used = last_used.max(offset),
        }
    }
    unused.retain(|offset| *offset > last_used);
    unused.sort_unstable();
    let mut len = strings.len();
    for offset in unused.into_iter().rev().map(|offset| offset as usize) {
        let tail = strings.get(offset - 1..len).unwrap_or_default();
        match tail {
            [0, name @ .., 0] if !name.contains(&0) => len = offset,
            _ => break,
        }
    }
    len
}

fn too_large() -> Error {
    Error::Unsupported("the object would outgrow the 32-bit offsets of its format".into())
}

/// A table of empty headers compresses to nothing, and each header takes memory here.
fn check_section_count(count: u64) -> Result<()> {
    const MAX_SECTIONS: u64 = 2_000_000;
    if count > MAX_SECTIONS {
        return Err(Error::Unsupported(format!(
            "{count} sections are over the limit of {MAX_SECTIONS}"
        )));
    }
    Ok(())
}
