//! Outputs that are either as they were or whole and new.
//!
//! Everything is first written to the side. Only [`Batch::commit`] touches a destination, and by
//! then nothing that depends on the inputs can fail any more. Nothing is synced to disk: the
//! guarantee is against a failed or killed process, not against a power cut. Only a
//! transaction, which replaces the only copy of its files, covers that too.

pub(crate) mod attributes;
mod copy;
mod directory;
mod journal;
mod staged;
mod temporaries;
mod transaction;

use std::fs::{self, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

use crate::error::{Cause, Location, Result};
use crate::io::os;
pub(crate) use directory::DirectoryCopy;
pub(crate) use journal::{is_leftover, recover};
use staged::StagedFile;
use temporaries::with_temporaries;
pub use temporaries::{before_first_temporary, remove_temporaries};
pub(crate) use transaction::{Existing, Lock, Transaction};

/// Outputs beyond this many are closed while they wait, to stay clear of the limit on descriptors.
const MAX_OPEN: usize = 256;
const MAX_SYMLINKS: usize = 40;
const STREAM_MEMORY: usize = 8 << 20;
const WORTH_PREALLOCATING: u64 = 128 << 10;

/// The permissions of a new file, before the umask.
#[derive(Clone, Copy, Default)]
pub enum Mode {
    /// Those of the file that is replaced, or else read and write for all.
    #[default]
    Usual,
    /// These bits.
    Exactly(u32),
}

impl Mode {
    /// The permissions of the file at `path`, if it is a regular one.
    pub fn like(path: &Path) -> Mode {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
        let allowed = if attributes::has_acl(path) {
            0o707
        } else {
            0o777
        };
        metadata.map_or(Mode::Usual, |it| Mode::Exactly(os::mode(&it) & allowed))
    }
}

/// Adds the output's path to a failed write.
pub(crate) trait Writing<T> {
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T> Writing<T> for io::Result<T> {
    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|error| Cause::Write(error).at(&Location::of_path(path)))
    }
}

enum Stage {
    File(StagedFile),
    /// Stdout, a pipe or a device, which is written through and never replaced.
    Stream(SpooledTempFile),
}

/// A file that is being written, and has not yet taken its place.
pub struct Output {
    path: PathBuf,
    stage: Stage,
}

impl Output {
    /// Starts an output for `path`, which is left alone for now. `-` is standard output.
    pub fn create(path: &Path, mode: Mode) -> Result<Output> {
        let stage = Self::stage(path, mode).writing(path)?;
        Ok(Output {
            path: path.to_owned(),
            stage,
        })
    }

    /// Like [`create`](Self::create) for a name that came from an input: whatever has that name is
    /// replaced, and a symbolic link is not followed out of the directory.
    pub fn create_in_place(path: &Path, mode: Mode) -> Result<Output> {
        let file = StagedFile::create(path.to_owned(), mode, None).writing(path)?;
        Ok(Output {
            path: path.to_owned(),
            stage: Stage::File(file),
        })
    }

    /// Starts a file in `directory` that [`Batch::add_named`] will name.
    pub fn create_in(directory: &Path) -> Result<Output> {
        let file = StagedFile::create(directory.join("unnamed"), Mode::Usual, None);
        let stage = Stage::File(file.writing(directory)?);
        Ok(Output {
            path: directory.to_owned(),
            stage,
        })
    }

    fn stage(path: &Path, mode: Mode) -> io::Result<Stage> {
        let stream = || Ok(Stage::Stream(SpooledTempFile::new(STREAM_MEMORY)));
        if path == Path::new("-") {
            return stream();
        }
        let mut target = path.to_owned();
        for _ in 0..MAX_SYMLINKS {
            if os::is_special_name(&target) {
                return stream();
            }
            let old = match fs::symlink_metadata(&target) {
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && target.file_name().is_some() =>
                {
                    None
                }
                found => Some(found?),
            };
            match &old {
                Some(link) if link.is_symlink() => {
                    target = target.with_file_name("").join(fs::read_link(&target)?);
                    continue;
                }
                Some(old) if old.is_dir() => return Err(io::Error::other("Is a directory")),
                Some(old) if !old.is_file() => return stream(),
                Some(old) => os::check_writable(&target, old)?,
                None => {}
            }
            return StagedFile::create(target, mode, old.as_ref()).map(Stage::File);
        }
        Err(io::Error::other("Too many levels of symbolic links"))
    }

    /// Says how much is about to be written.
    pub fn expect(&self, len: u64) {
        if let (Stage::File(staged), true) = (&self.stage, len >= WORTH_PREALLOCATING) {
            os::preallocate(staged.file(), len);
        }
    }

    /// Appends `bytes`.
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).writing(&self.path)
    }

    /// The file that is being written, unless the output is a stream.
    pub(crate) fn staged_file(&self) -> Option<&fs::File> {
        match &self.stage {
            Stage::File(staged) => Some(staged.file()),
            Stage::Stream(_) => None,
        }
    }

    fn send(path: &Path, spool: &mut SpooledTempFile) -> io::Result<()> {
        spool.rewind()?;
        if path == Path::new("-") {
            let mut stdout = io::stdout().lock();
            return io::copy(spool, &mut stdout).and_then(|_| stdout.flush());
        }
        // Appending keeps what is already in a file that `/dev/stdout` stands for.
        let is_file = fs::metadata(path).is_ok_and(|metadata| metadata.is_file());
        io::copy(
            spool,
            &mut OpenOptions::new().write(true).append(is_file).open(path)?,
        )
        .map(drop)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.stage {
            Stage::File(staged) => staged.file().write(bytes),
            Stage::Stream(spool) => spool.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match &mut self.stage {
            Stage::File(staged) => staged.file().seek(position),
            Stage::Stream(spool) => spool.seek(position),
        }
    }
}

/// Finished outputs that wait to be put in place together. Dropping it discards them.
#[derive(Default)]
pub struct Batch {
    outputs: Vec<(usize, Output)>,
}

impl Batch {
    /// Outputs are committed in the order of their `rank`, which matters if they share a path.
    pub fn add(&mut self, rank: usize, mut output: Output) -> Result<()> {
        if let Stage::File(staged) = &mut output.stage {
            staged.close_if_many().writing(&output.path)?;
        }
        self.outputs.push((rank, output));
        Ok(())
    }

    /// Takes over the files of `other`, each under the path that `name` gives for its rank, in the
    /// same directory.
    pub fn add_named(&mut self, other: Batch, name: impl Fn(usize) -> PathBuf) {
        for (rank, mut output) in other.outputs {
            output.path = name(rank);
            if let Stage::File(staged) = &mut output.stage {
                staged.destination.clone_from(&output.path);
            }
            self.outputs.push((self.outputs.len(), output));
        }
    }

    /// Inputs must have been dropped by now, since Windows will not replace a mapped file.
    pub fn commit(mut self) -> Result<()> {
        self.outputs.sort_by_key(|(rank, _)| *rank);
        // Streams go first, because they are the ones that can still fail.
        for (_, output) in &mut self.outputs {
            if let Stage::Stream(spool) = &mut output.stage {
                Output::send(&output.path, spool).writing(&output.path)?;
            }
        }
        with_temporaries(|temporaries| {
            self.outputs
                .iter_mut()
                .try_for_each(|(_, output)| match &mut output.stage {
                    Stage::File(staged) => staged.commit(temporaries).writing(&output.path),
                    Stage::Stream(_) => Ok(()),
                })
        })
    }
}

impl From<Output> for Batch {
    fn from(output: Output) -> Batch {
        Batch {
            outputs: vec![(0, output)],
        }
    }
}
