//! Names that tell which files of two inputs are one.

use std::iter;
use std::sync::Arc;

use crate::format::container_image::is_named_as_blob;

/// A file's path within its input, with a slash before each component and each member.
pub type FileKey = Arc<str>;

/// The name of a file or a member, as a report gives it.
#[derive(Clone, Debug, Default)]
pub struct FileName {
    pub path: String,
    pub members: Vec<String>,
}

impl FileName {
    /// An image that holds containers is part of its file, and its number is no name.
    pub fn new(path: String, members: &[String]) -> FileName {
        let members = members.iter().take_while(|it| !it.starts_with("image "));
        FileName {
            path,
            members: members.cloned().collect(),
        }
    }

    /// `root` is the input's own path.
    pub fn key(&self, root: &str) -> FileKey {
        let path = self.path.strip_prefix(root).unwrap_or(&self.path);
        // A layer's name changes with its contents.
        let is_layer = |name: &str| is_named_as_blob(name.rsplit('/').next().unwrap_or(name));
        let (outer, own) = self.members.split_at(self.members.len().saturating_sub(1));
        let members = outer.iter().filter(|name| !is_layer(name)).chain(own);
        let names = iter::once(path).chain(members.map(String::as_str));
        let parts = names.flat_map(|name| name.split(['/', '\\']));
        let parts = parts.filter(|part| !matches!(*part, "" | "."));
        parts
            .flat_map(|part| ["/", part])
            .collect::<String>()
            .into()
    }
}
