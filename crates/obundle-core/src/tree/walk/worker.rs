//! Opens containers, runs the inspector on them, and enters what is nested in them.

use super::descent::{Descent, Step};
use super::event::Event;
use super::pool::Stopped;
use crate::error::{Cause, Error};
use crate::format::image_info::ImageInfo;
use crate::io::source::Bytes;
use crate::tree::Container;

pub type Deliver<'a, T> = dyn FnMut(Event<T>) -> Result<(), Stopped> + 'a;

/// Runs on a worker for each container, and passes its results to the last argument.
pub trait Inspect<T>: Fn(&Container, &mut Reader, &mut dyn FnMut(T)) + Sync {}
impl<T, F: Fn(&Container, &mut Reader, &mut dyn FnMut(T)) + Sync> Inspect<T> for F {}

/// Reads images for an inspector, and turns what fails into events.
#[derive(Debug, Default)]
pub struct Reader {
    errors: Vec<Error>,
}

impl Reader {
    /// Calls `visit` with each wanted image and its bytes. An image that cannot be read, or that
    /// `visit` fails on, is reported and the others are still visited.
    ///
    /// Returns false if the container as a whole cannot be trusted.
    pub fn read(
        &mut self,
        container: &Container,
        wanted: impl Fn(&ImageInfo) -> bool,
        mut visit: impl FnMut(&ImageInfo, &Bytes) -> Result<(), Cause>,
    ) -> bool {
        let read = container.read(wanted, |image, payload| {
            let locate = |cause: Cause| cause.at(&container.location_of(image));
            let visited = payload.and_then(|payload| visit(image, payload).map_err(locate));
            self.errors.extend(visited.err());
        });
        read.map_err(|error| self.errors.push(error)).is_ok() && container.wrong_hash().is_none()
    }
}

pub fn perform<T>(
    step: Step,
    inspect: &impl Inspect<T>,
    deliver: &mut Deliver<'_, T>,
) -> Result<(), Stopped> {
    let container = match step {
        Step::Error(error) => return deliver(Event::Error(error)),
        Step::FileEnd(end) => return deliver(Event::FileEnd(end)),
        Step::Container(container) => match container.open() {
            Ok(container) => container,
            Err(error) => return deliver(Event::Error(error)),
        },
    };
    let (mut reader, mut delivered) = (Reader::default(), Ok(()));
    inspect(&container, &mut reader, &mut |item| {
        if delivered.is_ok() {
            delivered = deliver(Event::Item(item));
        }
    });
    delivered?;
    container.bytes().release();
    reader.errors.extend(container.wrong_hash().cloned());
    reader
        .errors
        .into_iter()
        .map(Event::Error)
        .try_for_each(&mut *deliver)?;

    let mut take = |step| perform(step, inspect, deliver);
    let mut descent = Descent::new(None, &mut take);
    (container.nested().into_iter()).try_for_each(|(file, listing)| descent.file(&file, listing))
}
