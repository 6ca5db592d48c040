//! A particular GPU, as opposed to the [`Target`](crate::Target)s of the code that it can run.

mod advice;
mod candidate;
mod choice;
mod cuda;
mod device;
mod hip;
mod list;
mod mismatch;
mod product_table;
mod products;

pub use self::advice::ToolkitSupport;
pub use self::candidate::{Candidate, Choice, Doubt, Form, Lookup};
pub use self::device::{Gpu, ParseGpuError};
pub use self::list::{ListedGpu, parse_gpu_list, split_gpu_list};
pub use self::mismatch::Mismatch;
