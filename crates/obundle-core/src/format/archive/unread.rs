//! Files that no format reads, but for which "no device code" would be a wrong answer.

use gpu_code_object::NvidiaIr;
use offload_bundle::Format;

use crate::format::file::Absence;

/// Enough to say what kind of file went unread.
pub const KEPT_OF_UNWANTED: usize = 512;

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 file"),
    (b"LZIP\x01", "an lzip file"),
    (b"hsqs", "a SquashFS image"),
    (b"\xed\xab\xee\xdb", "an RPM package"),
    (b"\x03\x02\x23\x07", "a bare SPIR-V module"),
    (b"AKS2", "a pack of AOTriton's kernels"),
];

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

/// What only libraries, wheels and device code are called.
const CODE_EXTENSIONS: [&str; 8] = [
    "so", "dll", "pyd", "whl", "hsaco", "hipfb", "cubin", "fatbin",
];
/// What other files are called too.
const SHARED_EXTENSIONS: [&str; 8] = ["a", "o", "lib", "obj", "exe", "co", "ptx", "ltoir"];

/// `so` for `libk.so.1.2`.
fn extension(name: &str) -> String {
    let unversioned = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    let (_, extension) = unversioned.rsplit_once('.').unwrap_or_default();
    let is_whole = unversioned.len() == name.len()
        || name[unversioned.len()..].starts_with('.') && extension == "so";
    if is_whole {
        extension.to_lowercase()
    } else {
        String::new()
    }
}

/// Whether a file of this name can only be a library, a wheel or device code.
pub fn is_named_as_code(name: &str) -> bool {
    let extension = extension(name);
    CODE_EXTENSIONS.contains(&&*extension) || extension == "co" && name.contains("gfx")
}

/// What is wrong with a file called `name` in which nothing was recognised.
pub fn describe_misnamed(data: &[u8], name: &str, is_named: bool) -> Option<Absence> {
    let is_meant = is_named && SHARED_EXTENSIONS.contains(&&*extension(name));
    if data.is_empty() && (is_meant || is_named_as_code(name)) {
        return Some(Absence::Elsewhere(
            "it is empty, as after a failed link or download".into(),
        ));
    }
    let start = &data[..data.len().min(KEPT_OF_UNWANTED)];
    let has = |word: &[u8]| memchr::memmem::find(start, word).is_some();
    // A linker script stands for a library, and so does a symbolic link that was stored as a file.
    let is_stand_in = has(b"INPUT")
        || has(b"GROUP")
        || has(b"GNU ld script")
        || has(b".so") && !has(b" ") && !has(b"\0");
    let text = "it is not what its name says, and no loader opens it";
    (is_named_as_code(name) && !is_stand_in).then(|| Absence::Elsewhere(text.into()))
}

/// What the file called `name` is. `is_named` says that the caller asked for this very file.
pub fn describe(data: &[u8], name: &str, is_named: bool) -> Option<Absence> {
    if Format::detect(data) == Some(Format::ForeignObject) {
        return Some(Absence::Unopened("a Mach-O or WebAssembly file"));
    }
    if let Some(ir) = NvidiaIr::detect(data) {
        return Some(Absence::NvidiaIr(ir));
    }
    // What `unbundle` extracts is scrambled from its first byte on.
    if name.ends_with(".ltoir") && !data.is_empty() && !data.starts_with(LFS_POINTER) {
        return Some(Absence::NvidiaIr(NvidiaIr::Lto));
    }
    // Ultralytics puts a length and some JSON before the engine.
    let start = &data[..data.len().min(KEPT_OF_UNWANTED)];
    let is_named_as_engine = ["engine", "plan", "trt"].contains(&&*extension(name));
    if data.starts_with(b"ftrt\0")
        || data.starts_with(b"ptrt\0")
        || is_named_as_engine && memchr::memmem::find(start, b"ftrt").is_some()
    {
        return Some(Absence::Undecodable("a TensorRT engine"));
    }
    if name.ends_with(".kdb") && data.starts_with(b"SQLite format 3") {
        return Some(Absence::Unopened("a database of MIOpen's kernels"));
    }
    let searched = if is_named {
        data.len()
    } else {
        data.len().min(KEPT_OF_UNWANTED)
    };
    if data.starts_with(b"#!") && data[..searched].contains(&0) {
        return Some(Absence::Unopened("a script with an archive appended"));
    }
    if data.starts_with(LFS_POINTER) {
        // Only the name tells a pointer to a library from one to a picture.
        let is_binary = is_named_as_code(name) || SHARED_EXTENSIONS.contains(&&*extension(name));
        let text = "it is a Git LFS pointer, and not the file itself; run `git lfs pull`";
        return Some(match is_named || is_binary {
            true => Absence::Elsewhere(text.into()),
            false => Absence::Unopened("a Git LFS pointer"),
        });
    }
    let (_, kind) = SIGNATURES
        .iter()
        .find(|(magic, _)| data.starts_with(magic))?;
    Some(Absence::Unopened(kind))
}
