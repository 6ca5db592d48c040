//! Goes down through files and members, and turns them into a flat sequence of steps.

use super::event::FileEnd;
use super::pool::{Pool, Stopped};
use super::prefetch::{Listed, Prefetch};
use crate::error::Error;
use crate::format::file::Absence;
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
        let (findings, unopened) = (self.findings, self.unopened);
        self.children(listing.children)?;
        match listing.absence {
            Some(Absence::Unopened(_)) => self.unopened += 1,
            Some(Absence::Elsewhere(_)) => self.findings += 1,
            Some(Absence::DebugFile) | None => {}
        }
        let is_unreadable = !file.is_directory() && file.load().is_err();
        let bytes = file.own_bytes().cloned();
        (self.take)(Step::FileEnd(FileEnd {
            location: file.location().clone(),
            is_named: file.parent().is_none(),
            size_on_disk: bytes.as_ref().map_or(0, |bytes| bytes.len() as u64),
            expansion: if is_unreadable { 0 } else { file.expansion() },
            findings: self.findings - findings,
            unopened: self.unopened - unopened,
            absence: listing.absence,
            bytes,
        }))
    }

    fn finding(&mut self, step: Step) -> Result<(), Stopped> {
        self.findings += 1;
        (self.take)(step)
    }
}
