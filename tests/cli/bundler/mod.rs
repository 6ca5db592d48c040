//! Drop-in mode. Expected texts and bytes are those of LLVM 22's bundler, unless a test says
//! that it departs from it.

mod archives;
mod arguments;
mod compression;
mod damage;
mod errors;
#[cfg(unix)]
mod faults;
mod layouts;
mod limits;
mod objects;
#[cfg(unix)]
mod outputs;
mod shim;
mod targets;

use crate::util::{Dir, craft};

const HOST: &str = "host-x86_64-pc-linux-gnu-";
const GFX906: &str = "hip-amdgcn-amd-amdhsa--gfx906";
const GFX908: &str = "hip-amdgcn-amd-amdhsa--gfx908";
const PAIR: [(&str, &[u8]); 2] = [(HOST, b"host"), (GFX906, b"device")];

/// A directory with the inputs `host`, `device` and `other`, each of which holds its own name,
/// and with `pair`, the binary bundle of the first two.
fn inputs() -> Dir {
    let dir = Dir::new();
    for name in ["host", "device", "other"] {
        dir.write(name, name);
    }
    dir.write("pair", craft::bundle(&PAIR));
    dir
}

/// The arguments that bundle [`PAIR`], but for the output.
fn bundle_pair(file_type: &str) -> String {
    format!("-type={file_type} -targets={HOST},{GFX906} -input=host -input=device")
}

/// What unbundling gives for one target, which must go without a word.
#[track_caller]
fn unbundled(dir: &Dir, file_type: &str, input: &str, target: &str) -> Vec<u8> {
    let line = format!("-unbundle -type={file_type} -input={input} -targets={target} -output=-");
    dir.run(&line).succeeds_quietly().stdout.clone()
}

#[track_caller]
fn listed(dir: &Dir, file_type: &str, input: &str) -> Vec<String> {
    let outcome = dir.run(&format!("-list -type={file_type} -input={input}"));
    let lines = outcome.succeeds_quietly().lines();
    lines.into_iter().map(String::from).collect()
}
