//! Where something was found: in which file, member, section, container and image.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use offload_bundle::Limits;

use super::Image;
use crate::usage::Usage;

/// A file, or a member of one at any depth.
#[derive(Debug)]
pub struct Place {
    pub path: PathBuf,
    /// Outermost first.
    pub members: Vec<String>,
    /// The bytes on disk that one byte of this file takes: below 1 inside a compressed member.
    pub density: f64,
    /// Whether the user gave this very file.
    pub is_named: bool,
    /// Whether it lies within an image of some container.
    pub is_nested: bool,
    pub(super) usage: Arc<Usage>,
}

impl Place {
    pub(super) fn root(path: PathBuf, is_named: bool, limits: Limits) -> Arc<Place> {
        Arc::new(Place {
            path,
            members: Vec::new(),
            density: 1.0,
            is_named,
            is_nested: false,
            usage: Arc::new(Usage::new(limits)),
        })
    }

    /// A member of `size` bytes that takes `stored` bytes of this file.
    pub(super) fn member(&self, name: &[u8], stored: u64, size: u64) -> Arc<Place> {
        self.inner(
            String::from_utf8_lossy(name).into_owned(),
            stored,
            size,
            self.is_nested,
        )
    }

    /// An image that is a container itself counts as a member, named after its place in this file.
    pub(super) fn nested(&self, container: usize, image: &Image) -> Arc<Place> {
        self.inner(
            format!("image {container}.{}", image.index),
            image.stored_size,
            image.size,
            true,
        )
    }

    fn inner(&self, name: String, stored: u64, size: u64, is_nested: bool) -> Arc<Place> {
        Arc::new(Place {
            path: self.path.clone(),
            members: self.members.iter().cloned().chain([name]).collect(),
            density: self.density * (stored as f64 / size.max(1) as f64).min(1.0),
            is_named: false,
            is_nested,
            usage: self.usage.clone(),
        })
    }

    /// The last component of the innermost name.
    pub fn file_name(&self) -> String {
        match self.members.last() {
            Some(member) => member
                .rsplit(['/', '\\'])
                .next()
                .unwrap_or_default()
                .to_owned(),
            None => self
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        }
    }
}

/// `lib.whl(pkg/lib.a)(unit.o)`, as linkers name members.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.members
            .iter()
            .try_for_each(|member| write!(f, "({member})"))
    }
}

/// Where a container is.
#[derive(Clone, Debug)]
pub struct Site {
    pub place: Arc<Place>,
    pub section: Option<Arc<str>>,
    /// Counts from 0 through the file, and on through members that have the same name.
    pub number: usize,

    /// Whether it was found by searching, in a section that is not meant for containers.
    pub is_in_data: bool,
    /// Whether it lies in a section that only a device link reads.
    pub is_prelink: bool,
}

/// As much of a place as is known. With all its parts it identifies one image.
#[derive(Clone, Debug)]
pub struct Location {
    pub place: Arc<Place>,
    pub section: Option<Arc<str>>,
    pub container: Option<usize>,
    pub image: Option<usize>,
}

impl From<&Arc<Place>> for Location {
    fn from(place: &Arc<Place>) -> Self {
        Location {
            place: place.clone(),
            section: None,
            container: None,
            image: None,
        }
    }
}

impl From<&Site> for Location {
    fn from(site: &Site) -> Self {
        let (place, section) = (site.place.clone(), site.section.clone());
        Location {
            place,
            section,
            container: Some(site.number),
            image: None,
        }
    }
}

impl Location {
    /// `.hip_fatbin, container 3, image 1`, or the empty string.
    pub fn within_file(&self) -> String {
        let parts = [
            self.section.as_deref().map(str::to_owned),
            self.container.map(|number| format!("container {number}")),
            self.image.map(|number| format!("image {number}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.within_file() {
            within if within.is_empty() => write!(f, "{}", self.place),
            within => write!(f, "{} [{within}]", self.place),
        }
    }
}
