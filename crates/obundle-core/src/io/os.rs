//! Operations that the standard library lacks, or spells differently on each system.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

pub(crate) use portable::*;

/// A path from bytes in a response file, an archive or an argument that was split.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The path without `.` and `..`, going by its text alone.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
            other => result.push(other),
        }
    }
    result
}

/// The path from the top of the tree that it is unpacked into, which it cannot leave.
pub(crate) fn within_root(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = result.pop(),
            Component::Normal(name) => result.push(name),
            _ => {}
        }
    }
    result
}

/// The cores that this process may use. Asking reads several files, so small jobs do not.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Whether both paths lead to one file that exists.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identify = |path: &Path| identity(path, &path.metadata().ok()?).ok();
    identify(a).is_some_and(|a| Some(a) == identify(b))
}

/// Makes an unnamed file in `directory`, which vanishes with the process unless it is [`link`]ed.
#[cfg(target_os = "linux")]
pub(crate) fn create_unnamed(directory: &Path, mode: u32) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    static CAN_LINK: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| Path::new("/proc/self/fd").exists());
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let create = || rustix::fs::open(directory, flags, Mode::from_raw_mode(mode)).ok();
    CAN_LINK.then(create).flatten().map(File::from)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn create_unnamed(_directory: &Path, _mode: u32) -> Option<File> {
    None
}

/// Names a file from [`create_unnamed`]. It fails if `path` exists.
#[cfg(target_os = "linux")]
pub(crate) fn link(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn link(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Reserves space, which speeds up the writes and spares ext4 a flush when the file is renamed.
/// It is only a hint: a full disk shows in the writes.
pub(crate) fn preallocate(_file: &File, _len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(_file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, _len);
}

#[cfg(unix)]
mod portable {
    use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};

    use super::*;

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)
    }

    pub fn mode(metadata: &Metadata) -> u32 {
        metadata.mode() & 0o777
    }

    /// Gives `file` the permissions and, as far as allowed, the owner of the file that it replaces.
    pub fn inherit(file: &File, old: &Metadata) {
        let _ = std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()));
        let _ = file.set_permissions(PermissionsExt::from_mode(mode(old)));
    }

    pub(crate) fn has_same_owner(a: &Metadata, b: &Metadata) -> bool {
        a.uid() == b.uid()
    }

    /// Makes the names in a directory last. Some file systems have no call for that.
    pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, Unsupported};
        match File::open(path)?.sync_all() {
            Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
            synced => synced,
        }
    }

    pub fn check_writable(path: &Path, _metadata: &Metadata) -> io::Result<()> {
        Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
    }

    /// Whether `path` stands for an open descriptor, as the target of `/dev/stdout` does.
    pub fn is_special_name(path: &Path) -> bool {
        let directory = path.parent().filter(|parent| parent.ends_with("fd"));
        let directory = directory.and_then(|directory| directory.canonicalize().ok());
        directory.is_some_and(|real| real.starts_with("/proc") || real == Path::new("/dev/fd"))
    }

    /// Equal for two paths that lead to one file.
    pub fn identity(_path: &Path, metadata: &Metadata) -> io::Result<Identity> {
        Ok((metadata.dev(), metadata.ino()))
    }

    pub type Identity = (u64, u64);

    pub fn copy_link(link: &Path, new: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(link.read_link()?, new)
    }

    pub fn size_on_disk(metadata: &Metadata) -> u64 {
        metadata.blocks() * 512
    }
}

#[cfg(windows)]
mod portable {
    use std::os::windows::fs::FileExt;

    use super::*;

    pub fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let count = file.seek_read(buffer, offset)?;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            (buffer, offset) = (&mut buffer[count..], offset + count as u64);
        }
        Ok(())
    }

    pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            let count = file.seek_write(bytes, offset)?;
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            (bytes, offset) = (&bytes[count..], offset + count as u64);
        }
        Ok(())
    }

    pub fn create_new(path: &Path, _mode: u32) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)
    }

    pub fn mode(_metadata: &Metadata) -> u32 {
        0o666
    }

    pub fn inherit(_file: &File, _old: &Metadata) {}

    pub(crate) fn has_same_owner(_: &Metadata, _: &Metadata) -> bool {
        true
    }

    pub(crate) fn sync_directory(_path: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn check_writable(_path: &Path, metadata: &Metadata) -> io::Result<()> {
        match metadata.permissions().readonly() {
            true => Err(io::ErrorKind::PermissionDenied.into()),
            false => Ok(()),
        }
    }

    /// Whether `path` names a device or a pipe.
    pub fn is_special_name(path: &Path) -> bool {
        let name = path.to_string_lossy().to_lowercase();
        name == "nul" || name == r"\\.\nul" || name.starts_with(r"\\.\pipe\")
    }

    /// Equal for two paths that lead to one file.
    pub fn identity(path: &Path, _metadata: &Metadata) -> io::Result<Identity> {
        path.canonicalize()
    }

    pub type Identity = PathBuf;

    pub fn copy_link(link: &Path, new: &Path) -> io::Result<()> {
        match link.is_dir() {
            true => std::os::windows::fs::symlink_dir(link.read_link()?, new),
            false => std::os::windows::fs::symlink_file(link.read_link()?, new),
        }
    }

    pub fn size_on_disk(metadata: &Metadata) -> u64 {
        metadata.len()
    }
}
