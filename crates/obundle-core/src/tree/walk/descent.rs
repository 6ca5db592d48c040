//! Goes down through files and members, and turns them into a flat sequence of steps.

use super::event::FileEnd;
use super::pool::{Pool, Stopped};
use super::prefetch::{Listed, Prefetch};
use crate::error::Error;
use crate::format::file::Absence;
use crate::format::{Store, is_zip};
use crate::package;
use crate::tree::whole::Whole;
use crate::tree::{Child, File, Listing, Unopened};

pub enum Step {
    Container(Unopened),
    Error(Error),
    FileEnd(FileEnd),
}

pub struct Descent<'a, 'scope, 'env> {
    /// `None` on a worker, which must not wait for another.
    pool: Option<&'a Pool<'scope, 'env>>,
    take: &'a mut dyn FnMut(Step) -> Result<(), Stopped>,
    findings: usize,
    unopened: usize,
    excluded: usize,
}

impl<'a, 'scope, 'env> Descent<'a, 'scope, 'env> {
    pub fn new(
        pool: Option<&'a Pool<'scope, 'env>>,
        take: &'a mut dyn FnMut(Step) -> Result<(), Stopped>,
    ) -> Self {
        Descent {
            pool,
            take,
            findings: 0,
            unopened: 0,
            excluded: 0,
        }
    }

    pub fn children(&mut self, children: Vec<Child>) -> Result<(), Stopped> {
        let mut prefetch = Prefetch::new(self.pool, children);
        while let Some(batch) = prefetch.next_batch()? {
            batch.into_iter().try_for_each(|listed| match listed {
                Listed::File(file, listing) => self.file(&file, listing),
                Listed::Container(container) => self.finding(Step::Container(container)),
                Listed::Error(error) => self.finding(Step::Error(error)),
            })?;
        }
        Ok(())
    }

    pub fn file(&mut self, file: &File, listing: Listing) -> Result<(), Stopped> {
        let (findings, unopened, excluded) = (self.findings, self.unopened, self.excluded);
        let outside_tree = |child: &Child| match child {
            Child::Container(it) => Some(it.extent.format.external()?.outside_tree),
            _ => None,
        };
        let in_kpacks: u64 = listing.children.iter().filter_map(outside_tree).sum();
        self.children(listing.children)?;
        match listing.absence {
            Some(Absence::Unopened(_)) => self.unopened += 1,
            Some(Absence::Excluded) => self.excluded += 1,
            Some(Absence::Partly(_)) | None => {}
            Some(ref absence) => self.findings += usize::from(absence.hides_code()),
        }
        let is_read = !file.is_directory() && !matches!(listing.absence, Some(Absence::Excluded));
        let contents = is_read.then(|| file.load().ok()).flatten();
        let is_described = is_read && file.options().describes_wholes;
        let whole = is_described.then(|| Whole::of(file)).flatten();
        let bytes = file.own_bytes().cloned();
        let in_layout = file.layout().and_then(Result::ok).map_or(0, Store::size);
        let is_metadata = is_read
            && file.options().lists_every_name()
            && !file.location().members().is_empty()
            && package::is_metadata(&file.location().joined_path());
        (self.take)(Step::FileEnd(FileEnd {
            location: file.location().clone(),
            is_named: file.parent().is_none(),
            size_on_disk: bytes.as_ref().map_or(0, |bytes| bytes.len() as u64)
                + in_kpacks
                + in_layout,
            expansion: contents.as_ref().map_or(0, |_| file.expansion()),
            findings: self.findings - findings,
            unopened: self.unopened - unopened,
            excluded: self.excluded - excluded,
            is_package: file.is_package(),
            is_zip: contents.is_some_and(|contents| is_zip(&contents)),
            unpacked: file.unpacked().cloned(),
            metadata: is_metadata.then(|| file.bytes().ok()).flatten(),
            absence: listing.absence,
            whole: whole.map(Box::new),
            bytes,
        }))
    }

    fn finding(&mut self, step: Step) -> Result<(), Stopped> {
        self.findings += 1;
        (self.take)(step)
    }
}
