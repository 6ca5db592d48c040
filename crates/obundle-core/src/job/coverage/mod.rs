//! Which image each GPU would load from each container, and what that means for a whole file.
//! `check` reports it and `prune` acts on it, so that the two cannot disagree.

mod assess;
mod candidates;
mod files;
pub mod hip_id;
mod judge;
mod lacking;
mod offer;
mod reason;

pub use assess::{Assessment, Assessor, Fit, ImageFacts, Support};
pub use candidates::Candidates;
pub use files::{AssessedFile, Files};
pub use judge::Judgement;
pub use offer::Verdict;
pub use reason::target_list;
