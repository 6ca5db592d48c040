//! The system allocator, with two things done for large blocks.
//!
//! They get huge pages: faulting in a 128 MiB zstd window 4 KiB at a time takes as long as
//! decompressing through it, and most distributions give huge pages only on request. And they are
//! where a runaway on a [`leash`](super::leash) is stopped.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 2 << 20;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn obtain(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if size < LARGE {
        return allocate();
    }
    super::leash::check_allocation(size);
    let block = allocate();
    #[cfg(target_os = "linux")]
    if !block.is_null() {
        /// A multiple of every page size in use.
        const PAGE: usize = 64 << 10;
        let skipped = block.align_offset(PAGE);
        let len = (size - skipped) / PAGE * PAGE;
        // SAFETY: the range lies within the block, and this advice never changes its contents.
        unsafe { libc::madvise(block.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        obtain(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        obtain(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        super::leash::check_allocation(size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
