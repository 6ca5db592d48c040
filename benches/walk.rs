//! The walk, through the program itself, on generated libraries of 1,000 to 100,000 kernels.

#[path = "../crates/gpu-code-object/benches/kernels/generate.rs"]
mod generate;

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::{Command, Stdio};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use offload_bundle::binary;
use offload_bundle::compressed::{Options, compress};

const KERNELS_PER_UNIT: usize = 100;
const NAME_LEN: usize = 200;
const ID: &str = "hipv4-amdgcn-amd-amdhsa--gfx908";

/// Writes the same kernels as joined bundles, as compressed ones, and as a directory of cubins.
fn generate_inputs(directory: &Path, kernels: usize) {
    let mut plain = File::create(directory.join("plain")).unwrap();
    let mut compressed = File::create(directory.join("compressed")).unwrap();
    fs::create_dir(directory.join("cubins")).unwrap();
    for first in (0..kernels).step_by(KERNELS_PER_UNIT) {
        let indices = first..first + KERNELS_PER_UNIT;
        let names: Vec<_> = indices
            .map(|index| generate::name(index, NAME_LEN))
            .collect();
        let code = generate::amdgpu(&names, 0..names.len());
        let bundle = binary::write(&[(ID, &code)], NonZeroU32::new(4096).unwrap())
            .unwrap()
            .to_vec();
        plain.write_all(&bundle).unwrap();
        compress(
            &bundle[..],
            bundle.len() as u64,
            &Options::default(),
            &mut compressed,
        )
        .unwrap();
        fs::write(
            directory.join(format!("cubins/{first}")),
            generate::cubin(&names),
        )
        .unwrap();
    }
}

fn walk(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("walk");
    group.sample_size(10);
    for kernels in [1_000, 10_000, 100_000] {
        let directory = tempfile::tempdir().unwrap();
        generate_inputs(directory.path(), kernels);
        group.throughput(Throughput::Elements(kernels as u64));
        for command in ["list", "kernels", "size"] {
            for input in ["plain", "compressed", "cubins"] {
                let mut program = Command::new(env!("CARGO_BIN_EXE_obundle"));
                program
                    .args([command, "--json", input])
                    .current_dir(&directory)
                    .stdout(Stdio::null());
                group.bench_function(
                    BenchmarkId::new(format!("{command}-{input}"), kernels),
                    |bencher| {
                        bencher.iter(|| assert!(program.status().unwrap().success()));
                    },
                );
            }
        }
    }
    group.finish();
}

criterion_group!(benches, walk);
criterion_main!(benches);
