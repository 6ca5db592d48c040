//! All the images under a file, one after another.

use super::{Child, File, Image, Listing};
use crate::error::{Cause, Error, Result};
use crate::format::file::Absence;

/// The iterator of [`File::images`].
pub struct Images {
    /// What is still to come, the next thing last.
    stack: Vec<Pending>,
    last_error: Option<Error>,
}

enum Pending {
    Child(Child),
    Listed(File, Listing),
    Image(Image),
    FileEnd(File),
}

impl File {
    /// The selected images at any depth, in input order, on the calling thread.
    ///
    /// What cannot be read is an error among the items, and the others still follow. So is device
    /// code that is known to be elsewhere.
    pub fn images(&self) -> Images {
        self.restarted(self.options()).images_on_this_budget()
    }

    pub(super) fn images_on_this_budget(&self) -> Images {
        Images {
            stack: vec![Pending::Child(Child::File(self.clone()))],
            last_error: None,
        }
    }
}

impl Images {
    fn advance(&mut self, pending: Pending) -> Result<Option<Image>> {
        match pending {
            Pending::Child(Child::Error(error)) => return Err(error),
            Pending::Child(Child::File(file)) => {
                let listing = file.list();
                self.stack.push(Pending::Listed(file, listing));
            }
            Pending::Listed(file, Listing { children, absence }) => {
                self.stack.push(Pending::FileEnd(file.clone()));
                self.stack
                    .extend(children.into_iter().rev().map(Pending::Child));
                let is_unread = |absence: &Absence| match absence {
                    Absence::Unopened(_) => file.parent().is_none(),
                    _ => absence.hides_code(),
                };
                if let Some(absence) = absence.filter(is_unread) {
                    return Err(Cause::Unsupported(absence.to_string()).at(file.location()));
                }
            }
            Pending::Child(Child::Container(container)) => {
                let container = container.open()?;
                let nested = container.nested().into_iter().rev();
                self.stack
                    .extend(nested.map(|(file, listing)| Pending::Listed(file, listing)));
                let selected = container
                    .infos()
                    .iter()
                    .rev()
                    .filter(|info| info.is_selected);
                self.stack
                    .extend(selected.map(|info| Pending::Image(container.image(info))));
                container
                    .wrong_hash()
                    .map_or(Ok(()), |error| Err(error.clone()))?;
            }
            Pending::Image(image) => return Ok(Some(image)),
            Pending::FileEnd(file) => file
                .own_bytes()
                .map_or(Ok(()), |bytes| bytes.check_unchanged())?,
        }
        Ok(None)
    }
}

impl Iterator for Images {
    type Item = Result<Image>;

    fn next(&mut self) -> Option<Result<Image>> {
        loop {
            let pending = self.stack.pop()?;
            match self.advance(pending).transpose() {
                Some(Err(error)) if error.repeats(&mut self.last_error) => {}
                None => {}
                item => return item,
            }
        }
    }
}
