//! Which image each GPU would load from each container, and what that means for a whole file.
//! `check` reports it and `prune` acts on it, so that the two cannot disagree.

mod assess;
mod built_for;
mod candidates;
mod files;
mod host_names;
mod judge;
mod lacking;
mod offer;
mod reason;
mod registered;
mod relink;

use gpu_code_object::runtime::Form;

use crate::format::container::Layout;
pub use assess::{Assessment, Assessor, ImageFacts};
pub(crate) use built_for::is_comparable;
pub use candidates::Candidates;
pub(crate) use candidates::has_lost_processor;
pub use files::{AssessedFile, Files};
pub use judge::{Judgement, Role};
pub use offer::Verdict;
pub use reason::target_list;

/// The indices of the images of `container` that `gpu` loads, or may load where that is in doubt.
pub fn loaded_images(container: &crate::tree::Container, gpu: &gpu_code_object::Gpu) -> Vec<usize> {
    let mut candidates = Candidates::of(container);
    // Of the units that a library was linked from, the driver takes nothing but the PTX.
    if container.layout() == Layout::Fatbin
        && container.is_in_prelink_section()
        && container.file().is_linked()
    {
        candidates.table = candidates.table.filtered(|it| it.form == Form::Ptx);
    }
    candidates.image_for(gpu).into_iter().collect()
}
