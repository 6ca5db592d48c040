//! Gives a new file the owner, the permissions and the extended attributes of an old one.

use std::fs::{File, Metadata};
use std::hash::Hash;
use std::io;
use std::path::Path;

/// What to do about an owner or an attribute that the system does not let us set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfDenied {
    Fail,
    /// Go without it, and without the permissions that depended on it.
    Narrow,
}

#[cfg(unix)]
const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// `new` must have been written by now, since a write clears set-ID bits and capabilities.
#[cfg(unix)]
pub fn copy(source: &Path, new: &File, if_denied: IfDenied) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let is_kept = |what: &str, result: io::Result<()>| match result {
        Err(error) if if_denied == IfDenied::Fail => {
            let cause = crate::error::without_code(&error);
            let problem = format!("its {what} cannot be kept: {cause}");
            Err(io::Error::new(error.kind(), problem))
        }
        result => Ok(result.is_ok()),
    };
    let (old, now) = (source.metadata()?, new.metadata()?);
    let mut mode = old.mode() & 0o7777;
    let without_group = |mode: u32| mode & !0o2070 | mode & (mode & 0o7) << 3;
    if old.gid() != now.gid() && !is_kept("group", fchown(new, None, Some(old.gid())))? {
        mode = without_group(mode);
    }
    if old.uid() != now.uid() && !is_kept("owner", fchown(new, Some(old.uid()), None))? {
        mode &= !0o6000;
    }
    if !is_kept("extended attributes", copy_extended(source, new))? && has_acl(source) {
        mode = without_group(mode);
    }
    new.set_permissions(PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
pub fn copy(source: &Path, new: &File, _: IfDenied) -> io::Result<()> {
    new.set_permissions(source.metadata()?.permissions())
}

/// Equal for two files that lose nothing but their times by becoming hard links.
#[cfg(unix)]
pub fn describe(path: &Path, metadata: &Metadata) -> impl Hash + Eq + Clone + Send + use<> {
    use std::os::unix::fs::MetadataExt;

    let names = xattr::list(path).into_iter().flatten();
    let with_value = |name| (xattr::get(path, &name).ok(), name);
    let extended: std::collections::BTreeSet<_> = names.map(with_value).collect();
    (
        metadata.dev(),
        metadata.mode(),
        metadata.uid(),
        metadata.gid(),
        extended,
    )
}

#[cfg(not(unix))]
pub fn describe(_: &Path, metadata: &Metadata) -> impl Hash + Eq + Clone + Send + use<> {
    metadata.permissions().readonly()
}

/// With an access control list, the mode's group bits are a mask, and not what the group may do.
pub fn has_acl(_path: &Path) -> bool {
    #[cfg(unix)]
    return xattr::get_deref(_path, ACLS[0]).is_ok_and(|acl| acl.is_some());
    #[cfg(not(unix))]
    return false;
}

/// Copies as many as it can, and gives the first error.
#[cfg(unix)]
fn copy_extended(source: &Path, new: &File) -> io::Result<()> {
    use xattr::FileExt;

    let mut names: Vec<_> = match xattr::list_deref(source) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(()),
        names => names?.collect(),
    };
    // A new file inherits lists from its directory, which the old one may not have.
    names.extend(
        new.list_xattr()?
            .filter(|name| ACLS.iter().any(|acl| name == acl)),
    );
    // A list can take away the permission to set the others.
    names.sort_by_key(|name| ACLS.iter().any(|acl| name == acl));
    let mut result = Ok(());
    for name in names {
        let copied = match (xattr::get_deref(source, &name)?, new.get_xattr(&name)?) {
            (old, now) if old == now => Ok(()),
            (Some(old), _) => new.set_xattr(&name, &old),
            (None, _) => new.remove_xattr(&name),
        };
        result = result.and(copied);
    }
    result
}
