//! Finds the files on disk that could be hard links to one another.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::error::{Locate, Location, Result};
use crate::io::output::attributes;
use crate::io::source::CHUNK_LEN;

pub type Hash = [u8; 32];

/// A file as it is, or as it is about to be.
pub struct Candidate {
    /// Its hard links.
    pub names: Vec<PathBuf>,
    pub metadata: Metadata,
    /// Its length, and its size on disk.
    pub size: [u64; 2],
    /// Set if it is about to get other contents.
    pub hash: Option<Hash>,
}

/// Each set of files with equal bytes, mode, owner and extended attributes, in the order of their
/// names. Only files that are alike in all else are read.
pub fn equal_sets(mut files: Vec<Candidate>) -> Result<Vec<Vec<Candidate>>> {
    files.retain(|file| file.size[0] > 0);
    files.sort_by(|a, b| a.names.cmp(&b.names));
    let by_length = groups(files, |file| file.size[0]).into_par_iter().flatten();
    let describe = |file: Candidate| {
        let (path, metadata) = (&file.names[0], &file.metadata);
        // Python's caches go by the time of their source file.
        let is_source = |name: &PathBuf| name.extension().is_some_and(|it| it == "py");
        let time = metadata
            .modified()
            .ok()
            .filter(|_| file.names.iter().any(is_source));
        let hash = file.hash.map_or_else(|| hash_of_file(path), Ok)?;
        Ok(((hash, attributes::describe(path, metadata), time), file))
    };
    let described = by_length.map(describe).collect::<Result<Vec<_>>>()?;
    let sets = groups(described, |it| it.0.clone()).into_iter();
    let files_of = |set: Vec<(_, Candidate)>| set.into_iter().map(|it| it.1).collect();
    Ok(sets.map(files_of).collect())
}

/// The groups of two or more, in the order in which they are met.
fn groups<T, K: std::hash::Hash + Eq>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut positions) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(positions.len(), Vec::new);
        groups[position].push(item);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

fn hash_of_file(path: &Path) -> Result<Hash> {
    (std::fs::File::open(path).and_then(hash)).at(&Location::of_path(path))
}

pub fn hash(mut contents: impl Read) -> io::Result<Hash> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; CHUNK_LEN]);
    while let len @ 1.. = contents.read(&mut buffer)? {
        hasher.update(&buffer[..len]);
    }
    Ok(hasher.finalize().into())
}
