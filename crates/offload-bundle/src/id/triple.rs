//! As much of LLVM's target triple rules as bundle IDs need.

/// Architectures, each with its other spellings.
const ARCHITECTURES: &[&[&str]] = &[
    &["x86_64", "amd64", "x86_64h"],
    &["amdgcn", "amdgpu"],
    &["nvptx64"],
    &["i386", "i486", "i586", "i686"],
    &["aarch64", "arm64", "arm64e", "arm64ec"],
    &["aarch64_be"],
    &["powerpc", "ppc", "ppc32"],
    &["powerpcle", "ppcle", "ppc32le"],
    &["powerpc64", "ppc64"],
    &["powerpc64le", "ppc64le"],
    &["s390x", "systemz"],
    &["sparcv9", "sparc64"],
    &["mips", "mipseb"],
    &["mips64", "mips64eb"],
];
/// Architectures with one spelling.
const PLAIN_ARCHITECTURES: &[&str] = &[
    "nvptx",
    "r600",
    "spir",
    "spir64",
    "spirv",
    "spirv32",
    "spirv64",
    "riscv32",
    "riscv64",
    "loongarch32",
    "loongarch64",
    "arm",
    "armeb",
    "thumb",
    "thumbeb",
    "mipsel",
    "mips64el",
    "sparc",
    "wasm32",
    "wasm64",
    "ve",
    "hexagon",
    "amdil",
    "amdil64",
    "hsail",
    "hsail64",
    "bpf",
    "bpfel",
    "bpfeb",
    "avr",
    "msp430",
    "m68k",
    "csky",
    "xtensa",
    "dxil",
];
/// Architectures that are followed by a version, as in `armv7a`.
const VERSIONED_ARCHITECTURES: &[&str] = &[
    "armv", "armebv", "thumbv", "spirv1.", "spirv32v", "spirv64v", "amdgpu",
];
const VENDORS: &[&str] = &[
    "pc", "amd", "nvidia", "apple", "ibm", "intel", "suse", "mesa", "scei", "sie", "fsl", "img",
    "mti", "csr", "oe", "meta",
];
const SYSTEMS: &[&str] = &[
    "linux",
    "amdhsa",
    "cuda",
    "windows",
    "win32",
    "mingw",
    "cygwin",
    "amdpal",
    "mesa3d",
    "nvcl",
    "darwin",
    "macos",
    "ios",
    "freebsd",
    "netbsd",
    "openbsd",
    "dragonfly",
    "solaris",
    "aix",
    "zos",
    "fuchsia",
    "haiku",
    "hurd",
    "wasi",
    "emscripten",
    "vulkan",
    "uefi",
    "rtems",
];
/// Longer names come first, since these match as prefixes.
const ENVIRONMENTS: &[&str] = &[
    "gnueabihf",
    "gnueabi",
    "gnuabi64",
    "gnuabin32",
    "gnux32",
    "gnu_ilp32",
    "gnu",
    "musleabihf",
    "musleabi",
    "muslx32",
    "musl",
    "eabihf",
    "eabi",
    "msvc",
    "android",
    "itanium",
    "cygnus",
    "coreclr",
    "simulator",
    "macabi",
    "ohos",
    "opencl",
    "llvm",
];

fn by_name(names: &[&'static str], field: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| *name == field)
}

fn by_prefix(names: &[&'static str], field: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| field.starts_with(name))
}

/// Architecture, vendor, operating system and environment. Any but the first may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Triple<'a>(pub [&'a str; 4]);

impl<'a> Triple<'a> {
    /// The architecture's main spelling, if LLVM knows it.
    pub fn known_architecture(self) -> Option<&'a str> {
        let name = self.0[0];
        let aliased = ARCHITECTURES.iter().find(|names| names.contains(&name));
        (aliased.map(|names| names[0]))
            .or_else(|| by_name(PLAIN_ARCHITECTURES, name))
            .or_else(|| by_prefix(VERSIONED_ARCHITECTURES, name).map(|_| name))
    }

    /// Whether the architecture is `amdgcn`, or `amdgpu` with or without a subarchitecture.
    pub fn is_amdgpu(self) -> bool {
        let rest = self.0[0].strip_prefix("amdgpu");
        self.0[0] == "amdgcn"
            || rest.is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_ascii_digit()))
    }

    /// The spelling that LLVM 22 stores.
    pub fn normalized(self) -> Self {
        let [architecture, mut vendor, mut system, mut environment] = self.0;
        let bare_metal = vendor == "none" && by_prefix(ENVIRONMENTS, system).is_some();
        let lacks_vendor =
            by_prefix(SYSTEMS, vendor).is_some() && by_prefix(SYSTEMS, system).is_none();
        if environment.is_empty() && (bare_metal || lacks_vendor) {
            (vendor, system, environment) = ("", vendor, system);
        }
        match by_prefix(SYSTEMS, system) {
            Some("windows" | "win32") => {
                system = "windows";
                if by_prefix(ENVIRONMENTS, environment).is_none() {
                    environment = "msvc";
                }
            }
            Some("mingw") => (system, environment) = ("windows", "gnu"),
            Some("cygwin") => (system, environment) = ("windows", "cygnus"),
            _ => {}
        }
        let named = |field: &'a str| if field.is_empty() { "unknown" } else { field };
        let environment = if system == "amdhsa" {
            ""
        } else {
            named(environment)
        };
        Triple([architecture, named(vendor), named(system), environment])
    }

    /// Equal for triples that mean the same: aliases resolved, versions and unknown fields dropped.
    pub fn meaning(self) -> Self {
        let [architecture, vendor, system, environment] = self.normalized().0;
        Triple([
            self.known_architecture().unwrap_or(architecture),
            by_name(VENDORS, vendor).unwrap_or(""),
            by_prefix(SYSTEMS, system).unwrap_or(""),
            by_prefix(ENVIRONMENTS, environment).unwrap_or(""),
        ])
    }
}
