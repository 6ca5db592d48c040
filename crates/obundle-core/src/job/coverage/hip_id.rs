//! Entry IDs as clang writes them and as HIP looks for them.

use gpu_code_object::{Target, Vendor, Version};
use offload_bundle::EntryId;

const AMD_TRIPLE: &str = "amdgcn-amd-amdhsa";

/// The ID that clang gives to such code.
pub fn for_code(target: &Target, version: Option<Version>) -> offload_bundle::Result<EntryId> {
    let (kind, triple) = match (target.vendor(), version) {
        (Vendor::Nvidia, _) => ("hip", "nvptx64-nvidia-cuda"),
        _ if target.is_spirv() => ("hip", "spirv64-amd-amdhsa"),
        (_, Some(Version::CodeObject(..4))) => ("hip", AMD_TRIPLE),
        _ => ("hipv4", AMD_TRIPLE),
    };
    format!("{kind}-{triple}--{target}").parse()
}

/// The one spelling of `id` that HIP finds in a plain bundle.
pub fn usual_spelling(id: &EntryId) -> String {
    format!("{}-{AMD_TRIPLE}--{}", id.kind(), id.target_id())
}

/// Whether HIP finds `id` in a plain bundle.
pub fn is_usual(id: &EntryId) -> bool {
    (id.is_hip() || id.kind() == "hcc") && id.as_str() == usual_spelling(id)
}

/// Whether `id` is for an AMD GPU but does not say which.
pub fn has_lost_processor(id: &EntryId) -> bool {
    id.is_hip() && matches!(id.triple()[0], "amdgcn" | "amdgpu") && id.processor().is_empty()
}
