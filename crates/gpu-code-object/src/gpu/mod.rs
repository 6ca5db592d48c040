//! A particular GPU, as opposed to the [`Target`](crate::Target)s of the code that it can run.

mod advice;
mod device;
mod list;
mod product_table;
mod products;

pub use self::advice::ToolkitSupport;
pub use self::device::{Gpu, ParseGpuError, amd_processors};
pub use self::list::{ListedGpu, parse_gpu_list, split_gpu_list};
