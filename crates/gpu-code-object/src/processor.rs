//! Every AMD processor: its number in the ELF header, features and family.

use crate::occupancy::Hardware::{self, *};

pub(crate) struct Processor {
    /// The low byte of `e_flags`.
    pub machine: u8,
    pub name: &'static str,
    features: u8,
    /// `None` where the limits have not been checked against a compiler.
    pub hardware: Option<Hardware>,
    /// The generic processor whose code this one also runs.
    pub generic: Option<&'static str>,
}

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;
/// Runtimes may not yet know that the processor belongs to its generic family.
const NEWCOMER: u8 = 4;

impl Processor {
    pub fn has_xnack(&self) -> bool {
        self.features & XNACK != 0
    }

    pub fn has_sramecc(&self) -> bool {
        self.features & SRAMECC != 0
    }

    pub fn is_new_to_family(&self) -> bool {
        self.features & NEWCOMER != 0
    }

    pub fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }
}

pub(crate) fn by_machine(machine: u8) -> Option<&'static Processor> {
    ALL.iter().find(|processor| processor.machine == machine)
}

pub(crate) fn by_name(name: &str) -> Option<&'static Processor> {
    ALL.iter().find(|processor| processor.name == name)
}

/// The generation: 9 for `gfx90a`, 10 for `gfx1030` and for `gfx10-3-generic`.
pub(crate) fn major(name: &str) -> Option<u32> {
    let version = name.strip_prefix("gfx")?.split('-').next()?;
    let minor_and_stepping = if name.ends_with("-generic") { 0 } else { 2 };
    let major = version.get(..version.len().checked_sub(minor_and_stepping)?)?;
    major.parse().ok()
}

/// Successive compilers have marked the same gfx125x code as xnack "any",
/// "unsupported" and "on".
pub(crate) fn ignores_xnack(name: &str) -> bool {
    name.starts_with("gfx125") || name == "gfx12-5-generic"
}

const fn row(
    machine: u8,
    name: &'static str,
    features: u8,
    hardware: Option<Hardware>,
    generic: Option<&'static str>,
) -> Processor {
    Processor {
        machine,
        name,
        features,
        hardware,
        generic,
    }
}

#[rustfmt::skip]
pub(crate) static ALL: &[Processor] = &[
    row(0x20, "gfx600",          0,                  Some(Gfx6),      None),
    row(0x21, "gfx601",          0,                  Some(Gfx6),      None),
    row(0x3a, "gfx602",          0,                  Some(Gfx6),      None),
    row(0x22, "gfx700",          0,                  Some(Gfx7),      None),
    row(0x23, "gfx701",          0,                  Some(Gfx7),      None),
    row(0x24, "gfx702",          0,                  Some(Gfx7),      None),
    row(0x25, "gfx703",          0,                  Some(Gfx7),      None),
    row(0x26, "gfx704",          0,                  Some(Gfx7),      None),
    row(0x3b, "gfx705",          0,                  Some(Gfx7),      None),
    row(0x28, "gfx801",          XNACK,              Some(Gcn),       None),
    row(0x29, "gfx802",          0,                  Some(Gcn),       None),
    row(0x2a, "gfx803",          0,                  Some(Gcn),       None),
    row(0x3c, "gfx805",          0,                  Some(Gcn),       None),
    row(0x2b, "gfx810",          XNACK,              Some(Gcn),       None),
    row(0x2c, "gfx900",          XNACK,              Some(Gcn),       Some("gfx9-generic")),
    row(0x2d, "gfx902",          XNACK,              Some(Gcn),       Some("gfx9-generic")),
    row(0x2e, "gfx904",          XNACK,              Some(Gcn),       Some("gfx9-generic")),
    row(0x2f, "gfx906",          XNACK | SRAMECC,    Some(Gcn),       Some("gfx9-generic")),
    row(0x30, "gfx908",          XNACK | SRAMECC,    Some(Gcn),       None),
    row(0x31, "gfx909",          XNACK,              Some(Gcn),       Some("gfx9-generic")),
    row(0x3f, "gfx90a",          XNACK | SRAMECC,    Some(Cdna2),     None),
    row(0x32, "gfx90c",          XNACK,              Some(Gcn),       Some("gfx9-generic")),
    row(0x40, "gfx940",          XNACK | SRAMECC,    Some(Cdna2),     None),
    row(0x4b, "gfx941",          XNACK | SRAMECC,    Some(Cdna2),     None),
    row(0x4c, "gfx942",          XNACK | SRAMECC,    Some(Cdna2),     Some("gfx9-4-generic")),
    row(0x4f, "gfx950",          XNACK | SRAMECC,    Some(Cdna4),     Some("gfx9-4-generic")),
    row(0x33, "gfx1010",         XNACK,              Some(Rdna1),     Some("gfx10-1-generic")),
    row(0x34, "gfx1011",         XNACK,              Some(Rdna1),     Some("gfx10-1-generic")),
    row(0x35, "gfx1012",         XNACK,              Some(Rdna1),     Some("gfx10-1-generic")),
    row(0x42, "gfx1013",         XNACK,              Some(Rdna1),     Some("gfx10-1-generic")),
    row(0x36, "gfx1030",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x37, "gfx1031",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x38, "gfx1032",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x39, "gfx1033",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x3e, "gfx1034",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x3d, "gfx1035",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x45, "gfx1036",         0,                  Some(Rdna),      Some("gfx10-3-generic")),
    row(0x41, "gfx1100",         0,                  Some(RdnaLarge), Some("gfx11-generic")),
    row(0x46, "gfx1101",         0,                  Some(RdnaLarge), Some("gfx11-generic")),
    row(0x47, "gfx1102",         0,                  Some(Rdna),      Some("gfx11-generic")),
    row(0x44, "gfx1103",         0,                  Some(Rdna),      Some("gfx11-generic")),
    row(0x43, "gfx1150",         0,                  Some(Rdna),      Some("gfx11-generic")),
    row(0x4a, "gfx1151",         0,                  Some(RdnaLarge), Some("gfx11-generic")),
    row(0x55, "gfx1152",         0,                  Some(Rdna),      Some("gfx11-generic")),
    row(0x58, "gfx1153",         0,                  Some(Rdna),      Some("gfx11-generic")),
    row(0x57, "gfx1154",         NEWCOMER,           None,            Some("gfx11-generic")),
    row(0x5d, "gfx1170",         NEWCOMER,           None,            Some("gfx11-7-generic")),
    row(0x5e, "gfx1171",         NEWCOMER,           None,            Some("gfx11-7-generic")),
    row(0x5c, "gfx1172",         NEWCOMER,           None,            Some("gfx11-7-generic")),
    row(0x48, "gfx1200",         0,                  Some(RdnaLarge), Some("gfx12-generic")),
    row(0x4e, "gfx1201",         0,                  Some(RdnaLarge), Some("gfx12-generic")),
    row(0x49, "gfx1250",         SRAMECC,            Some(Gfx125),    Some("gfx12-5-generic")),
    row(0xeb, "gfx1250-strict",  SRAMECC,            None,            None),
    row(0x5a, "gfx1251",         SRAMECC | NEWCOMER, Some(Gfx125),    Some("gfx12-5-generic")),
    row(0x50, "gfx1310",         NEWCOMER,           None,            Some("gfx13-generic")),
    row(0x51, "gfx9-generic",    XNACK,              Some(Gcn),       None),
    row(0x5f, "gfx9-4-generic",  XNACK | SRAMECC,    Some(Cdna2),     None),
    row(0x52, "gfx10-1-generic", XNACK,              Some(Rdna1),     None),
    row(0x53, "gfx10-3-generic", 0,                  Some(Rdna),      None),
    row(0x54, "gfx11-generic",   0,                  Some(Rdna),      None),
    row(0x62, "gfx11-7-generic", 0,                  None,            None),
    row(0x59, "gfx12-generic",   0,                  Some(RdnaLarge), None),
    row(0x5b, "gfx12-5-generic", SRAMECC,            None,            None),
    row(0x63, "gfx13-generic",   0,                  None,            None),
];
