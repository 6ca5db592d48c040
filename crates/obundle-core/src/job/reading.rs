//! What the jobs that only read have in common.

use super::coverage;
use crate::tree::Container;
use crate::tree::walk::{Inspect, Reader};

/// `inspect`, to which only the images that the selection's GPUs load are selected.
pub fn narrowed<T>(inspect: impl Inspect<T>) -> impl Inspect<T> {
    move |container: &Container, reader: &mut Reader, emit: &mut dyn FnMut(T)| {
        let selection = &container.file().options().selection;
        if selection.gpus().is_empty() {
            return inspect(container, reader, emit);
        }
        // A runtime chooses among all images, whatever else the selection asks for.
        let (whole, mut loaded) = (container.reselected(|_| true), Vec::new());
        for (position, gpu) in selection.gpus().iter().enumerate() {
            for index in coverage::loaded_images(&whole, gpu) {
                if container.infos()[index].is_selected {
                    selection.note_loaded(position);
                    loaded.push(index);
                }
            }
        }
        inspect(
            &container.reselected(|image| loaded.contains(&image.index)),
            reader,
            emit,
        );
    }
}
