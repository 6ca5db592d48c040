//! The licences that forbid changing a package's files.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Whether a Python or conda package names its licence in a file of this name.
pub fn is_named_in(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    path.ends_with("METADATA") && folder.extension().is_some_and(|it| it == "dist-info")
        || path.ends_with("info/index.json")
        || folder.ends_with("conda-meta")
}

/// Whether such a file names one of NVIDIA's own licences, such as those of CUDA and cuDNN.
pub fn forbids_changes(metadata: &[u8]) -> bool {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let field = r#"(?im-u)(^|")license(-expression)?"?:[^,\n]*(nvidia.proprietary|nvidia.end.user|cudnn)"#;
        Regex::new(field).expect("the pattern is valid")
    });
    FIELD.is_match(metadata)
}
