//! The files that a GPU library opens for one GPU and not for another.
//!
//! The libraries go by a file's name, and so does this. A file that no row claims is for all GPUs.

use std::path::{Path, PathBuf};

use gpu_code_object::{Gpu, amd_processors};

/// A library that keeps files for each GPU.
#[derive(Debug)]
pub struct Library {
    /// As its makers write it.
    pub name: &'static str,
    /// The last names of its folder. `?` is one that may be left out, such as a version.
    folder: &'static [&'static str],
    naming: Naming,
    /// How the name of the library's own file starts.
    pub file: Option<&'static str>,
    /// What becomes of a GPU for which the folder has nothing.
    pub without: Without,
}

/// Where in a path below the folder the GPU is named.
#[derive(Debug, PartialEq, Eq)]
enum Naming {
    /// In the first folder or, if that names none, anywhere in the file's name.
    FolderOrFile,
    /// In the first folder.
    Folder,
    /// At the start of the file's name, with the number of compute units right after it.
    FileStart,
    /// In the name of a file that Tensile wrote.
    Tensile,
}

/// What a library does on a GPU for which it has no files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Without {
    /// It fails.
    Fails,
    /// It fails, and its callers turn to this library if they have it.
    GivesWayTo(&'static str),
    /// Its callers take a slower way.
    IsSlower,
    /// It compiles what it needs.
    Compiles,
    /// That shows in the library itself, which is read together with its files.
    LacksCode,
}

const fn row(
    name: &'static str,
    folder: &'static [&'static str],
    naming: Naming,
    file: Option<&'static str>,
    without: Without,
) -> Library {
    Library {
        name,
        folder,
        naming,
        file,
        without,
    }
}

#[rustfmt::skip]
const LIBRARIES: &[Library] = {
    use Naming::*;
    use Without::*;
    &[
        row("rocBLAS",     &["rocblas", "?", "library"],     FolderOrFile, Some("librocblas"),     Fails),
        row("hipBLASLt",   &["hipblaslt", "?", "library"],   FolderOrFile, Some("libhipblaslt"),   GivesWayTo("rocBLAS")),
        row("hipSPARSELt", &["hipsparselt", "?", "library"], FolderOrFile, Some("libhipsparselt"), GivesWayTo("rocBLAS")),
        row("MIOpen",      &["miopen", "db"],                FileStart,    None,                   Compiles),
        row("AOTriton",    &["aotriton.images"],             Folder,       None,                   IsSlower),
        row("aiter",       &["aiter_meta", "hsa"],           Folder,       None,                   Fails),
        row("kpack",       &[".kpack"],                      FolderOrFile, None,                   LacksCode),
        row("Tensile",     &["library"],                     Tensile,      None,                   Fails),
    ]
};

/// A file that a library opens only on some GPUs.
#[derive(Clone, Debug)]
pub struct GpuFile {
    /// Whose it is.
    pub library: &'static Library,
    /// The folder that has the library's files for all GPUs.
    pub folder: PathBuf,
    /// The processors on which it is opened. There is at least one.
    pub processors: Vec<&'static str>,
}

impl GpuFile {
    /// What the file at `path` is, unless it is for all GPUs or of no known library.
    pub fn at(path: &Path) -> Option<GpuFile> {
        let names: Vec<&str> = path.iter().map(|it| it.to_str().unwrap_or("")).collect();
        if !names.iter().any(|name| name.contains("gfx")) {
            return None;
        }
        (1..names.len()).rev().find_map(|end| {
            let (folder, below) = names.split_at(end);
            let library = LIBRARIES.iter().find(|it| ends_with(folder, it.folder))?;
            let processors = library.processors(below);
            (!processors.is_empty()).then(|| GpuFile {
                library,
                folder: path.iter().take(end).collect(),
                processors,
            })
        })
    }

    /// Whether the library may open it on `gpu`. Either setting of xnack counts, since a variable
    /// can change that at the next start. So does each revision of gfx1250, which no name tells.
    pub fn is_for(&self, gpu: &Gpu) -> bool {
        let own = gpu.target().processor();
        self.processors.contains(&own.trim_end_matches("-strict"))
    }
}

impl Library {
    /// The library that the file at `path` is, or in whose folder it lies.
    pub fn of(path: &Path) -> Option<&'static Library> {
        let names: Vec<&str> = path.iter().map(|it| it.to_str().unwrap_or("")).collect();
        let (name, folder) = names.split_last()?;
        let is_own = |start: &str| {
            let rest = name.strip_prefix(start);
            rest.is_some_and(|rest| rest.starts_with(['.', '-']))
        };
        (LIBRARIES.iter()).find(|it| it.file.is_some_and(is_own) || ends_with(folder, it.folder))
    }

    /// Whether it hands the names of its code objects to HIP, which also takes compressed bundles.
    pub fn loads_through_hip(&self) -> bool {
        self.folder.ends_with(&["library"])
    }

    fn processors(&self, below: &[&str]) -> Vec<&'static str> {
        let (file, folders) = below.split_last().unwrap_or((&"", &[]));
        let by_folder = folders
            .first()
            .map(|name| named_in(name))
            .unwrap_or_default();
        match self.naming {
            Naming::FolderOrFile if by_folder.is_empty() => named_in(file),
            Naming::FolderOrFile | Naming::Folder => by_folder,
            Naming::Tensile => {
                let starts = ["TensileLibrary_", "Kernels.so-000-"];
                let is_own = folders.is_empty() && starts.iter().any(|it| file.starts_with(it));
                named_in(if is_own { file } else { "" })
            }
            // `gfx90a68` is gfx90a, and `gfx90878` gfx908.
            Naming::FileStart => amd_processors().filter(|it| file.starts_with(it)).collect(),
        }
    }
}

fn ends_with(names: &[&str], pattern: &[&str]) -> bool {
    match (names.split_last(), pattern.split_last()) {
        (_, None) => true,
        (None, _) => false,
        (Some((_, before)), Some((&"?", rest))) => {
            ends_with(names, rest) || ends_with(before, rest)
        }
        (Some((name, before)), Some((last, rest))) => {
            name.eq_ignore_ascii_case(last) && ends_with(before, rest)
        }
    }
}

/// The known processors that the last `gfx` word of a name stands for: `gfx90a`, `gfx1250v0`, or
/// `gfx110x` for four. A generic name is none of these.
fn named_in(name: &str) -> Vec<&'static str> {
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let word = words.rfind(|word| word.starts_with("gfx")).unwrap_or("");
    let word = word.trim_end_matches("v0").as_bytes();
    let fits = |(own, given): (u8, &u8)| own == *given || given.eq_ignore_ascii_case(&b'x');
    let is_named = |it: &&str| it.len() == word.len() && it.bytes().zip(word).all(fits);
    amd_processors().filter(is_named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_their_libraries_write_them() {
        for (path, expected) in [
            (
                "lib/rocblas/4.4.1/library/TensileLibrary_lazy_gfx1010.dat",
                "gfx1010",
            ),
            (
                "rocblas/library/TensileLibrary_Type_SS_CU104_gfx90a-xnack+.hsaco",
                "gfx90a",
            ),
            ("rocblas/library/TensileLibrary_Type_SS_fallback.dat", ""),
            ("rocblas/library/gfx942-xnack-/TensileLibrary.dat", "gfx942"),
            ("rocblas/library/TensileLibrary_lazy_gfx11-generic.dat", ""),
            ("rocblas/library/TensileLibrary_lazy_gfx9999.dat", ""),
            ("gfx906/hipblaslt/library/hipblasltTransform.hsaco", ""),
            (
                "hipblaslt/library/TensileLiteLibrary_lazy_gfx950_Mapping.dat",
                "gfx950",
            ),
            ("hipblaslt/library/gfx1250v0/a_gfx1250.co", "gfx1250"),
            ("hipblaslt/library/gfx1250-strict/a.dat.zlib", "gfx1250"),
            ("share/miopen/db/gfx90a68.kdb", "gfx90a"),
            ("share/miopen/db/gfx942130.HIP.fdb.txt", "gfx942"),
            ("share/miopen/db/gfx1030_36.db.txt", "gfx1030"),
            (
                "lib/aotriton.images/amd-gfx120x/flash/a_gfx942.aks2",
                "gfx1200 gfx1201",
            ),
            ("aiter_meta/hsa/gfx942/fmha/MI300/codegen.py", "gfx942"),
            ("aiter_meta/hsa/codegen_gfx942.py", ""),
            (".kpack/blas_gfx1100.kpack", "gfx1100"),
            ("library/TensileLibrary_lazy_gfx906.dat", "gfx906"),
            ("elsewhere/library/kernels_gfx906.dat", ""),
        ] {
            let file = GpuFile::at(Path::new(path));
            let processors = file.map(|file| file.processors).unwrap_or_default();
            assert_eq!(processors.join(" "), expected, "{path}");
        }
    }
}
