//! One buffer per thread that is used again, since clearing new pages takes longer than
//! decompressing into them.

use std::cell::Cell;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The buffer that this thread last gave to [`recycle`], with any contents.
pub fn spare_buffer() -> Vec<u8> {
    SPARE.take()
}

/// Keeps `buffer` for this thread, unless it has room for more than `max_len`.
pub fn recycle(buffer: Vec<u8>, max_len: usize) {
    if buffer.capacity() <= max_len {
        SPARE.set(buffer);
    }
}
