//! Which runtime a file was built for.

use gpu_code_object::Version;
use offload_bundle::host::Object;

use crate::tree::Container;

/// The major ROCm release whose HIP library the container's file links, if that shows.
pub fn linked_rocm(container: &Container) -> Option<u32> {
    let bytes = container.file().load().ok()?;
    let libraries = Object::parse(&bytes).ok()?.needed_libraries();
    let names = libraries
        .iter()
        .map(|name| String::from_utf8_lossy(name).to_lowercase());
    let hip = names
        .into_iter()
        .find(|name| name.starts_with("libamdhip64") || name.starts_with("amdhip64"))?;
    // auditwheel and delvewheel put a hash before the extension.
    let version = match hip.split_once(".so") {
        Some((_, version)) => version.split('.').nth(1),
        None => Some(
            hip.split(['-', '.'])
                .next()?
                .split_once('_')
                .map_or("5", |(_, major)| major),
        ),
    };
    // Some wheels link their own copy under a name without a version. V5 is the default from ROCm 6.
    let is_old = |version: Option<Version>| matches!(version, Some(Version::CodeObject(..5)));
    let has_old_code = container.infos().iter().any(|image| is_old(image.version));
    version
        .and_then(|major| major.parse().ok())
        .or(has_old_code.then_some(5))
}
