//! How fast kernels are listed, and whether that stays linear in their number.

mod generate;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gpu_code_object::CodeObject;

/// About the mean in libraries of templates.
const NAME_LEN: usize = 200;

fn kernels(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("kernels");
    group.sample_size(10);
    for count in [1_000, 10_000, 100_000] {
        let names: Vec<_> = (0..count).map(|i| generate::name(i, NAME_LEN)).collect();
        group.throughput(Throughput::Elements(count as u64));
        let mut bench = |label, data: Vec<u8>| {
            group.bench_function(BenchmarkId::new(label, count), |bencher| {
                bencher.iter(|| {
                    let object = CodeObject::parse(black_box(&data)).unwrap();
                    assert_eq!(object.kernels().unwrap().len(), count);
                });
            });
        };
        bench("amdgpu", generate::amdgpu(&names, 0..count));
        // The worst case: every descriptor has to be looked up by name.
        bench(
            "amdgpu-reversed",
            generate::amdgpu(&names, (0..count).rev()),
        );
        bench("cubin", generate::cubin(&names));
    }
    group.finish();
}

criterion_group!(benches, kernels);
criterion_main!(benches);
