//! Mapped input files.
//!
//! Parsers get plain slices. The mappings are also kept in a registry, so that any such slice can
//! be traced back to its file: to copy it without faulting it in, to keep resident memory low, and
//! to name the file if it shrinks.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use memmap2::Mmap;

use super::file::read_exact_at;

pub const SHRANK: &str = "the file shrank while it was being read";
/// Files beyond this many are closed once mapped, to stay clear of the limit on descriptors.
const MAX_OPEN: usize = 256;
/// How much of a file may be read before its pages are given back.
const MAX_RESIDENT: usize = 8 << 20;

static REGISTRY: RwLock<BTreeMap<usize, Weak<Mapping>>> = RwLock::new(BTreeMap::new());

pub struct Mapping {
    map: Mmap,
    file: Option<File>,
    name: String,
    /// The number of bytes read since pages were last given back, and the span that they lie in.
    read: Mutex<(usize, Range<usize>)>,
}

impl Mapping {
    pub fn new(file: &File, name: String) -> io::Result<Arc<Mapping>> {
        super::signals::install();
        // SAFETY: not in full. Another process can change the bytes under us, which the parsers
        // survive as they do any damage, or cut the file, which `signals` turns into an error.
        let map = unsafe { Mmap::map(file) }?;
        let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
        let file = if registry.len() < MAX_OPEN {
            file.try_clone().ok()
        } else {
            None
        };
        let mapping = Arc::new(Mapping {
            map,
            file,
            name,
            read: Mutex::default(),
        });
        registry.insert(mapping.map.as_ptr().addr(), Arc::downgrade(&mapping));
        Ok(mapping)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// The lost end of a last page reads as zeros and raises no signal, so it has to be asked for.
    pub fn check_intact(&self) -> io::Result<()> {
        match &self.file {
            Some(file) if file.metadata()?.len() < self.map.len() as u64 => {
                Err(io::Error::other(SHRANK))
            }
            _ => Ok(()),
        }
    }

    fn note_read(&self, range: Range<usize>) {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let (amount, span) = &mut *read;
        *span = if *amount == 0 {
            range.clone()
        } else {
            span.start.min(range.start)..span.end.max(range.end)
        };
        *amount += range.len();
        if *amount >= MAX_RESIDENT {
            let span = std::mem::take(&mut *read).1;
            drop(read);
            self.give_back(span);
        }
    }

    #[cfg(unix)]
    fn give_back(&self, span: Range<usize>) {
        // A fault maps its neighbours too, up to a huge page of them.
        let start = span.start.saturating_sub(2 << 20);
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the mapping is shared and read-only, so the pages come back with the same bytes.
        let _ = unsafe {
            self.map
                .unchecked_advise_range(advice, start, span.end - start)
        };
    }

    #[cfg(not(unix))]
    fn give_back(&self, _span: Range<usize>) {}
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
        registry.remove(&self.map.as_ptr().addr());
    }
}

/// The mapping that holds `address`, and the offset in it.
fn locate(address: usize) -> Option<(Arc<Mapping>, usize)> {
    let (start, mapping) = {
        let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
        let (start, mapping) = registry.range(..=address).next_back()?;
        (*start, mapping.upgrade()?)
    };
    (address - start < mapping.map.len()).then(|| (mapping, address - start))
}

/// Calls `report` with the name of the file that is mapped at `address`, if one is.
#[cfg(unix)]
pub(super) fn with_name_at(address: usize, report: impl FnOnce(&str)) {
    if let Some((mapping, _)) = locate(address) {
        report(&mapping.name);
    }
}

/// Copies `source` into `buffer`. Mapped bytes are read from their file, which is twice as fast as
/// faulting them in and leaves nothing resident.
pub fn copy(source: &[u8], buffer: &mut [u8]) -> io::Result<()> {
    let Some((mapping, offset)) = locate(source.as_ptr().addr()) else {
        buffer.copy_from_slice(source);
        return Ok(());
    };
    let Some(file) = &mapping.file else {
        buffer.copy_from_slice(source);
        mapping.give_back(offset..offset + source.len());
        return Ok(());
    };
    read_exact_at(file, buffer, offset as u64).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::UnexpectedEof => SHRANK.to_owned(),
            _ => error.to_string(),
        };
        io::Error::other(format!("cannot read '{}': {cause}", mapping.name))
    })
}

/// Says that `bytes` were read and are not needed soon. They stay valid.
pub fn done_with(bytes: &[u8]) {
    if let Some((mapping, offset)) = locate(bytes.as_ptr().addr()) {
        mapping.note_read(offset..offset + bytes.len());
    }
}
