//! Opens containers, runs the command's inspector on them, and enters what is nested in them.

use anyhow::Result;

use super::discover::{Discovery, Step};
use super::unit::Unit;
use super::{Container, Event, Inspect, Kind, Location, Problem, Reader, Site, Walk};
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
            Step::Container(site, unit) => match self.open(site, unit) {
                Ok(container) => container,
                Err(Some(problem)) => return deliver(Event::Problem(problem)),
                Err(None) => return Ok(()),
            },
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

    /// Fails without a problem if its place has already been refused.
    fn open(&self, site: Site, unit: Unit) -> Result<Container, Option<Problem>> {
        let location = Location::from(&site);
        let place = &location.place;
        let charge = |entries, expansion| {
            let added = place.usage.add(entries, expansion, &self.walk.limits);
            added.map_err(|error| place.is_first_refusal().then(|| Problem::new(place, error)))
        };
        charge(0, 0)?;
        let container = Container::open(site, unit, self.walk)
            .map_err(|error| Problem::new(location.clone(), error))?;
        charge(container.images.len() as u64, container.expansion())?;
        Ok(container)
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
            if !discovery.may_go_on(&site.place)? {
                break;
            }
            let image = &container.images[index];
            let expansion = image.size.saturating_sub(image.stored_size);
            discovery.file(site.place.nested(site.number, image), bytes, 0, expansion)?;
        }
        Ok(())
    }
}
