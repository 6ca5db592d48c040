//! Lists of GPUs, in which `native` stands for those of this machine.

use gpu_code_object::{Gpu, ListedGpu, parse_gpu_list, split_gpu_list};

use super::{Environment, native};
use crate::job::rewrite::Keep;

const EMPTY: &str = "the name of a GPU cannot be empty";

impl Environment {
    /// The distinct GPUs that `lists` name, in order.
    pub fn gpus(self, lists: &[String]) -> Result<Vec<Gpu>, String> {
        let mut keep = Keep::default();
        for list in lists {
            self.add_list(&mut keep, list)?;
        }
        match keep.gpus.is_empty() == lists.is_empty() {
            true => Ok(keep.gpus),
            false => Err(EMPTY.into()),
        }
    }

    /// Like [`gpus`](Self::gpus), with the PTX and the globs that the lists name.
    pub fn keep(self, lists: &[String]) -> Result<Keep, String> {
        let mut keep = Keep::default();
        for list in lists {
            let words = split_gpu_list(list).into_iter();
            // A generic target is no GPU, so it matches only itself.
            let is_glob = |word: &&str| word.contains(['*', '?']) || word.ends_with("-generic");
            let (globs, gpus): (Vec<_>, _) = words.partition(is_glob);
            for list in if globs.is_empty() {
                vec![list.as_str()]
            } else {
                gpus
            } {
                self.add_list(&mut keep, list)?;
            }
            keep.globs.extend(globs.into_iter().map(str::to_owned));
        }
        match keep.gpus.is_empty() && keep.globs.is_empty() {
            true => Err(EMPTY.into()),
            false => Ok(keep),
        }
    }

    fn add_list(self, keep: &mut Keep, list: &str) -> Result<(), String> {
        for listed in parse_gpu_list(list).map_err(|error| error.to_string())? {
            let gpus = match listed {
                ListedGpu::Named { gpu, ptx, .. } => {
                    keep.ptx.extend(ptx);
                    vec![gpu]
                }
                _ => native::gpus(self)
                    .map_err(|why| format!("cannot tell which GPU is 'native': {why}"))?,
            };
            for gpu in gpus {
                if !keep.gpus.contains(&gpu) {
                    keep.gpus.push(gpu);
                }
            }
        }
        Ok(())
    }
}
