//! Kernel names that stay the same from one build directory to the next.
//!
//! To keep the private kernels of different source files apart, compilers put a
//! hash of the file's path or command line into their names.

use std::borrow::Cow;

/// Removes the parts of a mangled name that depend on where it was compiled, so
/// that the kernels of two builds can be matched.
///
/// A name that could be demangled still can be. Private kernels of different
/// source files can end up with the same name.
///
/// ```
/// use gpu_code_object::stable_name;
///
/// assert_eq!(stable_name("_ZL4fillPf.intern.3c1f0a9be2d47765"), "_ZL4fillPf");
/// assert_eq!(stable_name("_Z4fillPf"), "_Z4fillPf");
/// ```
pub fn stable_name(name: &str) -> Cow<'_, str> {
    let name = without_clang_suffix(name);
    let name = without_nvcc_prefix(name).unwrap_or(name);
    let mut name = without_openmp_file_id(name).map_or(Cow::Borrowed(name), Cow::Owned);
    for marker in ["_GLOBAL__N__", "_INTERNAL_"] {
        if let Some(rewritten) = without_module_ids(&name, marker) {
            name = Cow::Owned(rewritten);
        }
    }
    name
}

fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `NAME.intern.HASH`, or `NAME__intern__HASH` where dots are not allowed.
fn without_clang_suffix(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_hexdigit());
    [".intern.", ".static.", "__intern__", "__static__"]
        .iter()
        .find_map(|marker| stem.strip_suffix(marker))
        .filter(|_| stem.len() < name.len())
        .unwrap_or(name)
}

/// `__nv_static_LENGTH_MODULE_NAME`, where LENGTH is that of MODULE.
fn without_nvcc_prefix(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// `__omp_offloading_DEVICE_INODE_NAME`.
fn without_openmp_file_id(name: &str) -> Option<String> {
    const PREFIX: &str = "__omp_offloading_";
    let (device, rest) = name.strip_prefix(PREFIX)?.split_once('_')?;
    let (inode, rest) = rest.split_once('_')?;
    (is_hash(device) && is_hash(inode)).then(|| format!("{PREFIX}0_0_{rest}"))
}

/// Rewrites each mangled identifier `MARKER HASH_LENGTH_FILE_HASH` to
/// `MARKER FILE`, with a length prefix to match. `None` if there is none.
fn without_module_ids(name: &str, marker: &str) -> Option<String> {
    let mut rewritten = String::new();
    let mut copied = 0;
    for start in memchr::memmem::find_iter(name.as_bytes(), marker) {
        let Some(before) = name.get(copied..start) else {
            continue;
        };
        let Some((file, least)) = source_file(&name[start + marker.len()..]) else {
            continue;
        };
        // The length prefix can follow other digits, so take as few as will do.
        let identifier = (1..=4).find_map(|digits| {
            let prefix = before.len().checked_sub(digits)?;
            let length: usize = before.get(prefix..)?.parse().ok()?;
            (length >= marker.len() + least && name.is_char_boundary(start + length))
                .then_some((&before[..prefix], length))
        });
        if let Some((before, length)) = identifier {
            rewritten.push_str(before);
            rewritten.push_str(&format!("{}{marker}{file}", marker.len() + file.len()));
            copied = start + length;
        }
    }
    (copied > 0).then(|| rewritten + &name[copied..])
}

/// The file name in a module ID, and how much of the ID it takes to get past it.
fn source_file(id: &str) -> Option<(&str, usize)> {
    let has_hash = id.get(..8).is_some_and(is_hash) && id[8..].starts_with('_');
    let rest = if has_hash { &id[9..] } else { id };
    let digits = rest.bytes().take(4).take_while(u8::is_ascii_digit).count();
    let length: usize = rest[..digits].parse().ok()?;
    let file = rest[digits..].strip_prefix('_')?.get(..length)?;
    let end = id.len() - rest.len() + digits + 1 + length;
    // Older toolkits name a temporary file, which has the process ID in it.
    Some((
        if file.starts_with("tmpxft_") {
            ""
        } else {
            file
        },
        end,
    ))
}
