//! Finding a kernel's descriptor and code in the symbol tables.
//!
//! Names are long and there are several for each kernel, so hashing them all
//! would cost more than the rest of the work. Compilers lay out descriptors in
//! the order of the metadata, which makes the next one by address nearly always
//! the right guess, and a descriptor gives the address of its code.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, STT_OBJECT, SymbolType};

use crate::elf::{Budget, Elf, Symbol, SymbolTable, u64_at};
use crate::section::settle;
use crate::{Function, Result};

/// A V2 kernel: a header that serves as its descriptor, then its code.
const STT_AMDGPU_HSA_KERNEL: SymbolType = SymbolType(10);
const V2_HEADER_SIZE: usize = 256;
const DESCRIPTOR_SIZE: u64 = 64;
const DESCRIPTOR_ENTRY_OFFSET: usize = 16;

/// The parts of a kernel outside the metadata.
#[derive(Default)]
pub(super) struct Parts<'data> {
    pub descriptor: Option<&'data [u8]>,
    pub code: Option<&'data [u8]>,
}

pub(super) struct Locator<'data> {
    elf: Elf<'data>,
    budget: Budget,
    descriptors: Index<'data>,
    functions: Index<'data>,
}

impl<'data> Locator<'data> {
    pub fn new(elf: &Elf<'data>) -> Result<Self> {
        let mut table = elf.symbol_table(SHT_DYNSYM)?;
        if table.symbols.is_empty() {
            table = elf.symbol_table(SHT_SYMTAB)?;
        }
        Ok(Locator {
            elf: *elf,
            budget: Budget::new(elf.data),
            descriptors: Index::new(table, may_be_descriptor),
            functions: Index::new(table, |symbol| symbol.st_type() == STT_FUNC),
        })
    }

    /// At least the number of kernels, in a sound file.
    pub fn descriptor_count(&self) -> usize {
        self.descriptors.by_address.len()
    }

    /// The name of some kernel that has a descriptor.
    pub fn any_kernel(&self) -> Result<Option<&'data [u8]>> {
        for (_, symbol) in &self.descriptors.by_address {
            let name = self
                .elf
                .symbol_name(&self.descriptors.table, symbol, &self.budget)?;
            if name.ends_with(b".kd") || symbol.st_type() == STT_AMDGPU_HSA_KERNEL {
                return Ok(Some(name.strip_suffix(b".kd").unwrap_or(name)));
            }
        }
        Ok(None)
    }

    /// Looks up a kernel by the name of its descriptor's symbol.
    pub fn locate(&mut self, name: &[u8]) -> Result<Parts<'data>> {
        let (elf, table) = (&self.elf, self.descriptors.table);
        let Some(symbol) = self.descriptors.named(name, elf, &self.budget)? else {
            return Ok(Parts::default());
        };
        let Some(bytes) = elf.symbol_bytes(&table, symbol) else {
            return Ok(Parts::default());
        };
        let (descriptor, code) = if symbol.st_type() == STT_AMDGPU_HSA_KERNEL {
            bytes.split_at_checked(V2_HEADER_SIZE).unzip()
        } else {
            // Before linking, the address of the code is still a relocation.
            let mut function = u64_at(bytes, DESCRIPTOR_ENTRY_OFFSET)
                .filter(|_| !elf.is_relocatable())
                .and_then(|offset| {
                    self.functions
                        .alone_at(address(symbol).wrapping_add(offset))
                });
            if function.is_none() {
                let name = name.strip_suffix(b".kd").unwrap_or(name);
                function = self.functions.named(name, elf, &self.budget)?;
            }
            let code = function.and_then(|function| elf.symbol_bytes(&table, function));
            (Some(bytes), code)
        };
        // Callers hash or compare each kernel's code, however many share it.
        self.budget.charge(code.unwrap_or_default())?;
        Ok(Parts { descriptor, code })
    }
}

fn address(symbol: &Symbol) -> u64 {
    symbol.st_value.get(LE)
}

fn may_be_descriptor(symbol: &Symbol) -> bool {
    symbol.st_type() == STT_AMDGPU_HSA_KERNEL
        || (symbol.st_type() == STT_OBJECT && symbol.st_size.get(LE) == DESCRIPTOR_SIZE)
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
        Ok(Some(self.by_address[self.next_guess - 1].1))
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
