//! Packages: the files that they own, and the manifests that list them.

pub mod record;
