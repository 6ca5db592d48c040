//! The formats, one file each. They turn bytes into parts and back, and know nothing of the tree.

pub mod container;
pub mod file;

use gpu_code_object::Format as Code;

use crate::image_info::Kind;

impl Kind {
    /// The kind of an image, going by its first bytes.
    pub fn of(payload: &[u8]) -> Kind {
        match (file::recognise(payload), payload) {
            (Some(format), _) if format.can_be_nested() => Kind::Nested,
            (_, [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..]) => Kind::Bitcode,
            (_, [0x03, 0x02, 0x23, 0x07, ..]) => Kind::Spirv,
            _ => match file::code_format(payload) {
                Some(Code::Amdgpu) => Kind::Amdgpu,
                Some(Code::Cubin) => Kind::Cubin,
                Some(Code::Ptx) => Kind::Ptx,
                _ => Kind::Other,
            },
        }
    }
}
