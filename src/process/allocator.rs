//! The system allocator, with two things done for large blocks.
//!
//! They get huge pages: faulting in a 128 MiB zstd window 4 KiB at a time takes as long as
//! decompressing through it, and most distributions give huge pages only on request. And they are
//! where the demangler is stopped when a crafted name makes it take too much memory.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

use obundle_core::kernel::demangle;

const HUGE_PAGE: usize = 2 << 20;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// A large block as whole, aligned huge pages, where there are such. Any other is left as it is.
fn widened(layout: Layout) -> Layout {
    let wide = layout.align_to(HUGE_PAGE).map(|wide| wide.pad_to_align());
    wide.ok()
        .filter(|_| cfg!(target_os = "linux") && layout.size() >= HUGE_PAGE)
        .unwrap_or(layout)
}

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Whether an allocation has failed, which is then the reason for an abort.
#[cfg(unix)]
pub fn has_failed() -> bool {
    HAS_FAILED.load(Ordering::Relaxed)
}

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        HAS_FAILED.store(true, Ordering::Relaxed);
    }
    block
}

/// To be called before any thread is started.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn configure_glibc() {
    use rustix::process::{Resource, getrlimit};

    // SAFETY: the call takes no pointer.
    let set = |option, value: usize| unsafe { libc::mallopt(option, value as libc::c_int) };
    // By default glibc moves large blocks to its heap, where their alignment leaves gaps that can
    // double the memory in use.
    set(libc::M_MMAP_THRESHOLD, HUGE_PAGE);
    set(libc::M_TRIM_THRESHOLD, 2 * HUGE_PAGE);
    // It reserves 64 MiB of addresses for each thread that allocates. Under `ulimit -v`, that would
    // make the result depend on the number of threads.
    if getrlimit(Resource::As).current.is_some() {
        set(libc::M_ARENA_MAX, 1);
    }
}

// SAFETY: every block comes from `System` and goes back to it, with the same widened layout.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        demangle::check_allocation(layout.size());
        let layout = widened(layout);
        let block = unsafe { System.alloc(layout) };
        #[cfg(target_os = "linux")]
        if layout.align() >= HUGE_PAGE && !block.is_null() {
            // SAFETY: the range is the block, and this advice never changes its contents.
            unsafe { libc::madvise(block.cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        checked(block)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.size().max(size) < HUGE_PAGE {
            return checked(unsafe { System.realloc(block, layout, size) });
        }
        // SAFETY: the caller vouches for the block and for the new size, and the blocks are distinct.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, widened(layout)) }
    }
}
