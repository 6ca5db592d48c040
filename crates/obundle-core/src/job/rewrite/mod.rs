//! Whole jobs that change a file, a wheel or a directory: [`shrink`], [`prune`] and [`replace`].
//!
//! They differ only in how they choose their edits. Each then rebuilds its input, reads the result
//! back, and puts it in place only if that succeeds.

mod compress;
mod estimate;
mod extras;
mod foretell;
mod gpu_files;
mod held_back;
mod hip_link;
mod input;
mod job;
mod keep;
mod layout;
mod licence;
mod links;
mod prune;
mod replace;
mod report;
mod runtime;
mod served;
mod settings;
mod several;
mod survey;
mod write;

pub use compress::options as runtime_options;
pub use estimate::{Estimate, estimate};
pub(crate) use foretell::foretell;
pub use held_back::Saving;
pub use job::shrink;
pub use keep::Keep;
pub use prune::prune;
pub use replace::{Replacement, Selector, replace};
pub use report::{FileReport, Report, UntouchedReport};
pub use served::Unserved;
pub use settings::{Destination, Extra, Settings};
pub use several::{each, prune_each};
