//! A directory that is a container image.

use std::collections::HashSet;

use super::{File, Source, directory};
use crate::error::{Locate, Location, Result};
use crate::format::Store;
use crate::options::Options;

impl File {
    /// The files of the image, if it is a directory in the OCI layout.
    pub(crate) fn layout(&self) -> Option<Result<&Store>> {
        let root = self.location().path();
        let open = || {
            let mut store = Store::default();
            for (path, len) in
                directory::files(root, &Options::default(), &mut HashSet::new()).found
            {
                let added = len.and_then(|_| store.add_file(root, &path));
                added.at(&Location::of_path(&path))?;
            }
            self.budget().scale_to(store.size());
            Ok(store)
        };
        let is_layout = || self.is_directory() && Store::is_layout(root);
        let layout = self
            .0
            .layout
            .get_or_init(|| is_layout().then(|| Box::new(open())));
        Some(layout.as_deref()?.as_ref().map_err(Clone::clone))
    }

    /// The same directory as the image `store`, with a budget of its own.
    pub(crate) fn with_layout(&self, store: Store, options: &Options) -> File {
        let file = File::on_disk(self.location().path(), Source::Directory, None, options);
        file.budget().scale_to(store.size());
        file.0.layout.get_or_init(|| Some(Box::new(Ok(store))));
        file
    }
}
