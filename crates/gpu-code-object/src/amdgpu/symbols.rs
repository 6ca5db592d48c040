//! Finding a kernel's descriptor and code in the symbol tables.
//!
//! Names are long and there are several for each kernel, so hashing them all
//! would cost more than the rest of the work. Compilers lay out descriptors in
//! the order of the metadata, which makes the next one by address nearly always
//! the right guess, and a descriptor gives the address of its code.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, STT_OBJECT, Sym64, SymbolType};

use super::descriptor;
use crate::elf::{Budget, Elf, SymbolTable, u64_at};
use crate::section::settle;
use crate::{Function, Result};

/// A V2 kernel: a header that serves as its descriptor, then its code.
const STT_AMDGPU_HSA_KERNEL: SymbolType = SymbolType(10);

type Symbol = Sym64<LE>;

/// The parts of a kernel outside the metadata.
#[derive(Default)]
pub(super) struct Parts<'data> {
    pub descriptor: Option<&'data [u8]>,
    pub code: Option<&'data [u8]>,
    /// Whether no symbol gives the size of the code.
    pub is_unsized: bool,
}

pub(super) struct Locator<'data> {
    elf: Elf<'data>,
    budget: Budget,
    descriptors: Index<'data>,
    functions: Index<'data>,
    /// For each of `descriptors`, whether it has been looked up.
    is_located: Vec<bool>,
    /// The file offset of every function, and whether it has a size. Filled in on first use.
    code_starts: Vec<(usize, bool)>,
}

impl<'data> Locator<'data> {
    pub fn new(elf: &Elf<'data>) -> Result<Self> {
        let mut table = elf.symbol_table(SHT_DYNSYM)?;
        if !table.symbols.iter().any(may_be_descriptor) {
            table = elf.symbol_table(SHT_SYMTAB)?;
        }
        let descriptors = Index::new(table, may_be_descriptor);
        Ok(Locator {
            elf: *elf,
            budget: Budget::new(elf.data),
            is_located: vec![false; descriptors.by_address.len()],
            code_starts: Vec::new(),
            descriptors,
            functions: Index::new(table, |symbol| symbol.st_type() == STT_FUNC),
        })
    }

    /// At least the number of kernels, in a sound file.
    pub fn descriptor_count(&self) -> usize {
        self.descriptors.by_address.len()
    }

    /// Looks up a kernel by the name of its descriptor's symbol.
    pub fn locate(&mut self, name: &[u8]) -> Result<Parts<'data>> {
        match self.descriptors.position(name, &self.elf, &self.budget)? {
            Some(position) => self.parts(position, name),
            None => Ok(Parts::default()),
        }
    }

    /// The kernels that have not been looked up, in address order.
    pub fn remaining_kernels(&mut self) -> Result<Vec<(&'data str, Parts<'data>)>> {
        let mut kernels = Vec::new();
        for position in 0..self.descriptor_count() {
            if self.is_located[position] {
                continue;
            }
            let (_, symbol) = self.descriptors.by_address[position];
            let name = self
                .elf
                .symbol_name(&self.descriptors.table, symbol, &self.budget)?;
            let v2_name = (symbol.st_type() == STT_AMDGPU_HSA_KERNEL).then_some(name);
            if let Some(kernel) = v2_name.or(name.strip_suffix(b".kd")) {
                let parts = self.parts(position, name)?;
                if parts.descriptor.is_some() {
                    kernels.push((self.elf.text("symbol name", kernel)?, parts));
                }
            }
        }
        Ok(kernels)
    }

    fn parts(&mut self, position: usize, name: &[u8]) -> Result<Parts<'data>> {
        self.is_located[position] = true;
        let (_, symbol) = self.descriptors.by_address[position];
        let (elf, table) = (self.elf, self.descriptors.table);
        let parts = if symbol.st_type() == STT_AMDGPU_HSA_KERNEL {
            let whole = self.code_of(symbol)?;
            let (descriptor, code) = whole
                .and_then(|it| it.split_at_checked(descriptor::V2_SIZE))
                .unzip();
            Parts {
                descriptor,
                code,
                is_unsized: false,
            }
        } else if let Some(bytes) = elf.symbol_bytes(&table, symbol) {
            // Before linking, the address of the code is still a relocation.
            let entry = u64_at(bytes, descriptor::ENTRY_OFFSET)
                .filter(|_| !elf.is_relocatable())
                .map(|offset| address(symbol).wrapping_add(offset));
            let mut function = entry.and_then(|entry| self.functions.alone_at(entry));
            if function.is_none() {
                let name = name.strip_suffix(b".kd").unwrap_or(name);
                function = self.functions.named(name, &elf, &self.budget)?;
            }
            let code = match (function, entry) {
                (Some(function), _) => self.code_of(function)?,
                (None, Some(entry)) => self.until_next_function(code_onward(&elf, entry), true)?,
                (None, None) => None,
            };
            Parts {
                descriptor: Some(bytes),
                code,
                is_unsized: function.is_some_and(|it| !has_code(it)),
            }
        } else {
            Parts::default()
        };
        // Callers hash or compare each kernel's code, however many share it.
        self.budget.charge(parts.code.unwrap_or_default())?;
        Ok(parts)
    }

    /// Hand-written assembly often leaves out `.size`.
    fn code_of(&mut self, symbol: &Symbol) -> Result<Option<&'data [u8]>> {
        let table = &self.descriptors.table;
        match symbol.st_size.get(LE) {
            0 => self.until_next_function(self.elf.symbol_onward(table, symbol), false),
            _ => Ok(self.elf.symbol_bytes(table, symbol)),
        }
    }

    /// The start of `onward`, up to the next function. Labels do not count. Code that
    /// a sized function starts with is that function's, unless `may_be_sized`.
    fn until_next_function(
        &mut self,
        onward: Option<&'data [u8]>,
        may_be_sized: bool,
    ) -> Result<Option<&'data [u8]>> {
        let Some(onward) = onward else {
            return Ok(None);
        };
        if self.code_starts.is_empty() {
            self.code_starts = code_starts(&self.elf)?;
        }
        let start = self.elf.offset_of(onward);
        let next = self
            .code_starts
            .partition_point(|&(offset, _)| offset <= start);
        let is_taken = !may_be_sized && self.code_starts[..next].last() == Some(&(start, true));
        let len = (self.code_starts[next].0 - start).min(onward.len());
        Ok((!is_taken).then_some(&onward[..len]))
    }
}

/// Sorted, and ending with an offset beyond every file.
fn code_starts(elf: &Elf<'_>) -> Result<Vec<(usize, bool)>> {
    let mut starts = vec![(usize::MAX, false)];
    for kind in [SHT_SYMTAB, SHT_DYNSYM] {
        let table = elf.symbol_table(kind)?;
        for symbol in table.symbols {
            if matches!(symbol.st_type(), STT_FUNC | STT_AMDGPU_HSA_KERNEL)
                && let Some(code) = elf
                    .symbol_onward(&table, symbol)
                    .filter(|it| !it.is_empty())
            {
                starts.push((elf.offset_of(code), symbol.st_size.get(LE) > 0));
            }
        }
    }
    starts.sort_unstable();
    Ok(starts)
}

/// The bytes from an address to the end of `.text`.
fn code_onward<'data>(elf: &Elf<'data>, address: u64) -> Option<&'data [u8]> {
    // Linkers put `.text` among the first sections; the limit keeps a crafted file from taking long.
    let mut sections = elf.sections.iter().take(64);
    let text = sections.find(|it| elf.name_onward(it).starts_with(b".text\0"))?;
    let start = address.checked_sub(text.sh_addr.get(LE))?;
    elf.contents(text).ok()?.get(start.try_into().ok()?..)
}

fn address(symbol: &Symbol) -> u64 {
    symbol.st_value.get(LE)
}

fn may_be_descriptor(symbol: &Symbol) -> bool {
    symbol.st_type() == STT_AMDGPU_HSA_KERNEL
        || (symbol.st_type() == STT_OBJECT && symbol.st_size.get(LE) == descriptor::SIZE as u64)
}

fn has_code(symbol: &Symbol) -> bool {
    symbol.st_type() == STT_FUNC && symbol.st_size.get(LE) > 0
}

/// Some of a table's symbols.
struct Index<'data> {
    table: SymbolTable<'data>,
    by_address: Vec<(u64, &'data Symbol)>,
    /// Positions in `by_address`, filled in when a guess first fails.
    by_name: HashMap<&'data [u8], usize>,
    next_guess: usize,
}

impl<'data> Index<'data> {
    fn new(table: SymbolTable<'data>, wanted: fn(&Symbol) -> bool) -> Self {
        let mut by_address: Vec<_> = (table.symbols.iter())
            .filter(|symbol| wanted(symbol))
            .map(|symbol| (address(symbol), symbol))
            .collect();
        by_address.sort_unstable_by_key(|&(address, _)| address);
        Index {
            table,
            by_address,
            by_name: HashMap::new(),
            next_guess: 0,
        }
    }

    /// The symbol at an address, unless there are several: a kernel without
    /// instructions shares its address with the next.
    fn alone_at(&self, address: u64) -> Option<&'data Symbol> {
        let start = self.by_address.partition_point(|entry| entry.0 < address);
        let mut found = self.by_address[start..]
            .iter()
            .take_while(|entry| entry.0 == address);
        let (_, symbol) = found.next()?;
        found.next().is_none().then_some(symbol)
    }

    fn named(
        &mut self,
        name: &[u8],
        elf: &Elf<'data>,
        budget: &Budget,
    ) -> Result<Option<&'data Symbol>> {
        let position = self.position(name, elf, budget)?;
        Ok(position.map(|position| self.by_address[position].1))
    }

    fn position(
        &mut self,
        name: &[u8],
        elf: &Elf<'data>,
        budget: &Budget,
    ) -> Result<Option<usize>> {
        let guessed = self.by_address.get(self.next_guess).is_some_and(|entry| {
            let rest = self.table.name_onward(entry.1).strip_prefix(name);
            rest.is_some_and(|rest| rest.starts_with(b"\0"))
        });
        if !guessed {
            if self.by_name.is_empty() {
                for (position, (_, symbol)) in self.by_address.iter().enumerate() {
                    let name = elf.symbol_name(&self.table, symbol, budget)?;
                    self.by_name.insert(name, position);
                }
            }
            match self.by_name.get(name) {
                Some(&position) => self.next_guess = position,
                None => return Ok(None),
            }
        }
        self.next_guess += 1;
        Ok(Some(self.next_guess - 1))
    }
}

/// The function symbols that have no descriptor, in address order.
pub(crate) fn functions<'data>(elf: &Elf<'data>) -> Result<Vec<Function<'data>>> {
    let mut table = elf.symbol_table(SHT_SYMTAB)?;
    if table.symbols.is_empty() {
        table = elf.symbol_table(SHT_DYNSYM)?;
    }
    let budget = Budget::new(elf.data);
    let mut candidates = Index::new(table, has_code);
    let mut kernel_code = Vec::new();
    for (_, descriptor) in Index::new(table, may_be_descriptor).by_address {
        if let Some(name) = elf
            .symbol_name(&table, descriptor, &budget)?
            .strip_suffix(b".kd")
        {
            let symbol = candidates.named(name, elf, &budget)?;
            let code = symbol.and_then(|symbol| elf.symbol_bytes(&table, symbol));
            kernel_code.extend(code.map(<[u8]>::as_ptr));
        }
    }
    kernel_code.sort_unstable();

    let mut functions = Vec::new();
    for (_, symbol) in candidates.by_address {
        let code = elf.symbol_bytes(&table, symbol);
        if let Some(code) = code.filter(|code| kernel_code.binary_search(&code.as_ptr()).is_err()) {
            functions.push(Function {
                name: elf.text("symbol name", elf.symbol_name(&table, symbol, &budget)?)?,
                code,
                footprint: 0,
            });
        }
    }
    // An alias is another name for the same code.
    functions.sort_by_key(|function| function.code.as_ptr());
    functions.dedup_by_key(|function| function.code.as_ptr());
    let claims = functions.iter().map(|function| elf.range_of(function.code));
    settle(claims.zip(0..).collect(), |owner, size| {
        functions[owner].footprint += size as u64
    });
    Ok(functions)
}
