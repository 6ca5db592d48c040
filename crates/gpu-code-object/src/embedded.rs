//! Finding where bare code objects may start in a program's data.

use memchr::memmem;
use object::elf::ELFMAG;

use crate::format::Format;
use crate::ptx;

/// Small enough that the second search finds the block in the cache.
const BLOCK_LEN: usize = 128 * 1024;

/// The offsets at which `data` may hold an AMDGPU code object, a cubin or PTX, in order.
///
/// This is two substring searches. Confirm each offset with
/// [`CodeObject::parse_embedded`](crate::CodeObject::parse_embedded), and skip those
/// inside something already found: fatbins and bundles hold code objects too.
///
/// ```
/// use gpu_code_object::{CodeObject, embedded_starts};
///
/// let data = b".version 8.0 .target %s\0.version 8.0 .target sm_75 .entry k() { ret; }\0more";
/// let found: Vec<_> = embedded_starts(data)
///     .filter_map(|start| Some((start, CodeObject::parse_embedded(&data[start..])?.len())))
///     .collect();
/// assert_eq!(found, [(24, 46)]);
/// ```
pub fn embedded_starts(data: &[u8]) -> impl Iterator<Item = usize> {
    let finders = [&ELFMAG, ptx::VERSION_DIRECTIVE].map(memmem::Finder::new);
    let hits = (0..data.len()).step_by(BLOCK_LEN).flat_map(move |block| {
        let mut hits = Vec::new();
        for finder in &finders {
            let end = data
                .len()
                .min(block + BLOCK_LEN + finder.needle().len() - 1);
            hits.extend(finder.find_iter(&data[block..end]).map(|at| block + at));
        }
        hits.sort_unstable();
        hits
    });
    let mut previous_ptx = 0;
    hits.filter_map(move |at| {
        if data[at..].starts_with(&ELFMAG) {
            return Format::detect(&data[at..]).map(|_| at);
        }
        ptx::opens_module(&data[at..]).then(|| {
            let floor = std::mem::replace(&mut previous_ptx, at + ptx::VERSION_DIRECTIVE.len());
            floor + leading_comments(&data[floor..at])
        })
    })
}

/// Where the blank and `//` lines at the end of `before` start.
fn leading_comments(before: &[u8]) -> usize {
    let is_text = |byte: &u8| byte.is_ascii_whitespace() || !byte.is_ascii_control();
    let text_len = before.iter().rev().take_while(|byte| is_text(byte)).count();
    let mut start = before.len();
    for line in before[start - text_len..]
        .split_inclusive(|&byte| byte == b'\n')
        .rev()
    {
        let is_comment = line.trim_ascii().starts_with(b"//") && line.ends_with(b"\n");
        if !is_comment && !line.trim_ascii().is_empty() {
            // Compilers open with an empty comment, which can follow another string directly.
            return start - if line.ends_with(b"//\n") { 3 } else { 0 };
        }
        start -= line.len();
    }
    start
}
