//! The common view over the three formats.

use std::fmt;

use crate::amdgpu::Defect;
use crate::elf::{self, Class32, Elf};
use crate::format::wide_encoding;
use crate::ptx::{self, Ptx};
use crate::{CudaVersion, Error, Format, Function, Kernel, Result, Section, Target, Version};
use crate::{amdgpu, cubin, section};

/// GPU code for one target: an AMDGPU ELF file, a cubin or a PTX text.
#[derive(Clone)]
pub struct CodeObject<'data> {
    file: File<'data>,
    target: Target,
    version: Option<Version>,
}

#[derive(Clone)]
enum File<'data> {
    Amdgpu(Elf<'data>),
    Cubin(Elf<'data>),
    Cubin32(Elf<'data, Class32>),
    Ptx(Ptx<'data>),
}

impl<'data> CodeObject<'data> {
    /// Reads the headers of a code object. `data` need not be aligned, and may
    /// end in the padding that a fatbin adds.
    pub fn parse(data: &'data [u8]) -> Result<Self> {
        let (file, (target, version)) = match Format::detect(data).ok_or(Error::UnknownFormat)? {
            Format::Amdgpu if elf::is_32_bit(data) => {
                let what = "a 32-bit AMDGPU code object";
                return Err(Error::Unsupported { what });
            }
            Format::Ptx if wide_encoding(data).is_some() => {
                let what = "PTX saved as UTF-16";
                return Err(Error::Unsupported { what });
            }
            Format::Cubin if elf::is_32_bit(data) => {
                let elf = Elf::parse(data)?;
                (File::Cubin32(elf), cubin::identify(&elf)?)
            }
            Format::Amdgpu => {
                let elf = Elf::parse(data)?;
                (File::Amdgpu(elf), amdgpu::identify(&elf)?)
            }
            Format::Cubin => {
                let elf = Elf::parse(data)?;
                (File::Cubin(elf), cubin::identify(&elf)?)
            }
            Format::Ptx => {
                let ptx = Ptx::new(data);
                (File::Ptx(ptx), ptx.identify()?)
            }
        };
        Ok(CodeObject {
            file,
            target,
            version,
        })
    }

    /// Reads a code object that `data` starts with and that anything may follow, as at one
    /// of the [`embedded_starts`](crate::embedded_starts). [`len`](Self::len) tells where it ends.
    ///
    /// `None` unless it is whole. An ELF file must have sections, and tables and
    /// kernels that can be read. PTX must define a kernel, and have no unfinished
    /// statement and no placeholder such as `%s`.
    pub fn parse_embedded(data: &'data [u8]) -> Option<Self> {
        let extent = if data.starts_with(&object::elf::ELFMAG) {
            CodeObject::parse(data).ok()?.extent()?
        } else {
            ptx::whole_module(data)?.len()
        };
        let object = CodeObject::parse(&data[..extent]).ok()?;
        object.validate_tables().ok()?;
        let has_kernels = !object.kernels().ok()?.is_empty();
        (has_kernels || object.format() != Format::Ptx).then_some(object)
    }

    /// Where machine code ends, going by its own tables. `None` for PTX and without sections.
    pub fn extent(&self) -> Option<usize> {
        match &self.file {
            File::Amdgpu(elf) | File::Cubin(elf) if !elf.sections.is_empty() => elf.extent().ok(),
            File::Cubin32(elf) if !elf.sections.is_empty() => elf.extent().ok(),
            _ => None,
        }
    }

    /// Which of the formats this is.
    pub fn format(&self) -> Format {
        match self.file {
            File::Amdgpu(_) => Format::Amdgpu,
            File::Cubin(_) | File::Cubin32(_) => Format::Cubin,
            File::Ptx(_) => Format::Ptx,
        }
    }

    /// The target that the code object names for itself.
    ///
    /// PTX names an `sm_` target too. An AMD processor newer than this crate
    /// takes its name from the metadata or, failing that, is
    /// `gfx-unknown-0xNN` after its number in the ELF header.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The version of the format or of the toolkit, if recorded.
    pub fn version(&self) -> Option<Version> {
        self.version
    }

    /// What keeps AMD's loader from loading this on any GPU, although it is well-formed.
    pub fn defect(&self) -> Option<Defect> {
        match &self.file {
            File::Amdgpu(elf) if !elf.is_relocatable() => amdgpu::defect(elf),
            _ => None,
        }
    }

    /// The `.comment` section of an AMDGPU code object, in which its compiler names itself.
    pub fn comment(&self) -> Option<&'data [u8]> {
        let File::Amdgpu(elf) = &self.file else {
            return None;
        };
        let mut sections = elf.sections.iter();
        let comment = sections.find(|it| elf.name_onward(it).starts_with(b".comment\0"))?;
        elf.contents(comment).ok()
    }

    /// The CUDA release that built this cubin or PTX. See [`Version::toolkit`].
    pub fn toolkit(&self) -> Option<CudaVersion> {
        self.version?.toolkit()
    }

    /// Whether this is machine code that must be linked before it can be loaded.
    pub fn is_relocatable(&self) -> bool {
        match &self.file {
            File::Amdgpu(elf) | File::Cubin(elf) => elf.is_relocatable(),
            File::Cubin32(elf) => elf.is_relocatable(),
            File::Ptx(_) => false,
        }
    }

    /// The length without a fatbin's padding: what cuobjdump would extract.
    /// AMD's containers do not pad, so there it is the length of the input.
    #[expect(clippy::len_without_is_empty, reason = "there is always a header")]
    pub fn len(&self) -> usize {
        match &self.file {
            File::Amdgpu(elf) => elf.data.len(),
            File::Cubin(elf) => elf.extent().unwrap_or(elf.data.len()),
            File::Cubin32(elf) => elf.extent().unwrap_or(elf.data.len()),
            File::Ptx(ptx) => ptx.text().len(),
        }
    }

    /// Whether a container that files this code object under `label` is wrong.
    ///
    /// It is if the processor differs, or if the label admits GPUs that the code
    /// does not. A label that is merely narrower (`gfx908:xnack-` on code for any
    /// xnack setting) is harmless, and so is one that says what the file cannot:
    /// "any" before code object V4, or the `f` of `sm_100f` in a cubin.
    pub fn contradicts(&self, label: &Target) -> bool {
        let can_say_any = !matches!(self.version, Some(Version::CodeObject(..4)));
        let records_family = self.format() == Format::Ptx;
        !self.target.allows_label(label, can_say_any, records_family)
    }

    /// The kernels, in the order that the vendor's tools list them.
    ///
    /// This reads metadata and symbol tables, but no instructions or debug
    /// information, so it touches few pages of a mapped file.
    pub fn kernels(&self) -> Result<Vec<Kernel<'data>>> {
        match &self.file {
            File::Amdgpu(elf) => amdgpu::kernels(elf, &self.target),
            File::Cubin(elf) => cubin::kernels(elf),
            File::Cubin32(elf) => cubin::kernels(elf),
            File::Ptx(ptx) => ptx.kernels(),
        }
    }

    /// The device functions that have code of their own.
    ///
    /// That leaves out those that were inlined, and those that NVIDIA's compiler
    /// copied into each caller's section.
    pub fn functions(&self) -> Result<Vec<Function<'data>>> {
        match &self.file {
            File::Amdgpu(elf) => amdgpu::functions(elf),
            File::Cubin(elf) => cubin::functions(elf),
            File::Cubin32(elf) => cubin::functions(elf),
            File::Ptx(ptx) => ptx.functions(),
        }
    }

    /// Where the bytes go. No size is zero, and the sizes add up to exactly the
    /// length of the input, padding included.
    pub fn sections(&self) -> Result<Vec<Section<'data>>> {
        match &self.file {
            File::Amdgpu(elf) | File::Cubin(elf) => section::partition(elf),
            File::Cubin32(elf) => section::partition(elf),
            File::Ptx(ptx) => ptx.sections(),
        }
    }

    /// Looks for damage: a section or table outside the file, metadata that does
    /// not decode, a kernel without its descriptor or its metadata.
    ///
    /// Code objects have no checksum, so damage to instructions goes unnoticed.
    pub fn validate(&self) -> Result<()> {
        self.validate_tables()?;
        let kernels = match &self.file {
            File::Amdgpu(elf) => amdgpu::complete_kernels(elf, &self.target)?,
            _ => self.kernels()?,
        };
        kernels
            .iter()
            .try_for_each(|kernel| kernel.args().map(drop))
    }

    fn validate_tables(&self) -> Result<()> {
        match &self.file {
            File::Amdgpu(elf) | File::Cubin(elf) => elf.validate(),
            File::Cubin32(elf) => elf.validate(),
            File::Ptx(_) => Ok(()),
        }
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodeObject")
            .field("format", &self.format())
            .field("target", &self.target)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
