//! Asks for huge pages behind large allocations.
//!
//! Faulting in a 128 MiB zstd window 4 KiB at a time takes as long as decompressing through it,
//! and most distributions give huge pages only on request.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

const WORTH_IT: usize = 2 << 20;
/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= WORTH_IT && !block.is_null() {
        let skipped = block.align_offset(PAGE);
        let len = (size - skipped) / PAGE * PAGE;
        // SAFETY: the range lies within the block, and this advice never changes its contents.
        unsafe { libc::madvise(block.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
