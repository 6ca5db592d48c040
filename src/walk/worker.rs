//! Opens containers, runs the command's inspector on them, and enters what is nested in them.

use anyhow::Result;

use super::discover::{Discovery, Step};

use super::{Container, Event, Inspect, Kind, Location, Problem, Reader, Walk};
use crate::sys::mapping;

pub(super) type Deliver<'a, T> = dyn FnMut(Event<T>) -> Result<()> + 'a;

/// One per thread.
pub(super) struct Worker<'a, I> {
    walk: &'a Walk<'a>,
    inspect: &'a I,
    reader: Reader,
}

impl<'a, I> Worker<'a, I> {
    pub fn new(walk: &'a Walk<'a>, inspect: &'a I) -> Self {
        let reader = Reader::new(walk.limits.container, walk.depth);
        Worker {
            walk,
            inspect,
            reader,
        }
    }

    pub fn perform<T>(&mut self, step: Step, deliver: &mut Deliver<'_, T>) -> Result<()>
    where
        I: Inspect<T>,
    {
        let container = match step {
            Step::Problem(problem) => return deliver(Event::Problem(problem)),
            Step::FileEnd(end) => return deliver(Event::FileEnd(end)),
            Step::Container(site, unit) => {
                let location = Location::from(&site);
                match Container::open(site, unit, self.walk) {
                    Ok(container) => container,
                    Err(error) => return deliver(Event::Problem(Problem::new(location, error))),
                }
            }
        };
        let mut delivered = Ok(());
        (self.inspect)(&container, &mut self.reader, &mut |item| {
            if delivered.is_ok() {
                delivered = deliver(Event::Item(item));
            }
        });
        delivered?;
        mapping::done_with(&container.bytes);
        for problem in self.reader.problems.drain(..) {
            deliver(Event::Problem(problem))?;
        }
        self.enter_nested(&container, deliver)
    }

    fn enter_nested<T>(&mut self, container: &Container, deliver: &mut Deliver<'_, T>) -> Result<()>
    where
        I: Inspect<T>,
    {
        let mut nested = std::mem::take(&mut self.reader.nested);
        if let Some(plain) = &container.plain {
            let images = container.images.iter();
            let images = images.filter(|image| image.kind == Some(Kind::Nested));
            nested.extend(images.map(|image| (image.index, plain.slice(image.range()))));
        }
        let (walk, site) = (self.walk, &container.site);
        let mut perform = |step| self.perform(step, deliver);
        let mut discovery = Discovery::new(walk, &mut perform);
        for (index, bytes) in nested {
            if !discovery.may_go_on(&site.place, 0)? {
                break;
            }
            let image = &container.images[index];
            let expansion = image.size.saturating_sub(image.stored_size);
            discovery.file(site.place.nested(site.number, image), bytes, 0, expansion)?;
        }
        Ok(())
    }
}
