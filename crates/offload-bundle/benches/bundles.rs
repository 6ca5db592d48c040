//! How fast each layout is read and planned, and whether that stays linear in the entries.

use std::hint::black_box;
use std::io::Cursor;
use std::num::NonZeroU32;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use offload_bundle::compressed::{Compressed, Options, compress};
use offload_bundle::host::Object;
use offload_bundle::text::{self, Leader};
use offload_bundle::{EntryId, Limits, binary, find_conflict};

/// An ELF object whose only section is the table of names.
fn empty_object() -> Vec<u8> {
    let mut file = vec![0; 64 + 8 + 2 * 64];
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    let header = [
        (0x10, 1),
        (0x14, 1),
        (0x28, 72),
        (0x34, 64),
        (0x3a, 64),
        (0x3c, 2),
        (0x3e, 1),
    ];
    let names = [(136 + 4, 3), (136 + 24, 64), (136 + 32, 1)];
    for (at, value) in header.into_iter().chain(names) {
        file[at] = value;
    }
    file
}

fn bundles(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("bundles");
    group.sample_size(10);
    let (limits, host) = (Limits::default(), empty_object());
    let host = Object::parse(&host).unwrap();
    for count in [1_000, 10_000, 100_000] {
        let entry = |index| {
            (
                format!("hipv4-amdgcn-amd-amdhsa--gfx{index}:xnack-"),
                &[b'x'; 200][..],
            )
        };
        let entries: Vec<_> = (0..count).map(entry).collect();
        let ids: Vec<EntryId> = entries.iter().map(|(id, _)| id.parse().unwrap()).collect();
        let plain = binary::write(&entries, NonZeroU32::MIN).unwrap().to_vec();
        let text = text::write(&entries, Leader::Hash).unwrap().to_vec();
        let fat = host.with_entries(&entries).unwrap().to_vec();
        let pack = || {
            let mut file = Cursor::new(Vec::new());
            compress(
                &plain[..],
                plain.len() as u64,
                &Options::default(),
                &mut file,
            )
            .unwrap();
            file.into_inner()
        };
        let packed = pack();

        group.throughput(Throughput::Elements(count));
        let mut bench = |label, work: &dyn Fn() -> u64| {
            group.bench_function(BenchmarkId::new(label, count), |bencher| bencher.iter(work));
        };
        bench("binary-write", &|| {
            binary::write(black_box(&entries), NonZeroU32::MIN)
                .unwrap()
                .len()
        });
        bench("binary-read", &|| {
            binary::parse(black_box(&plain), &limits).unwrap().size()
        });
        bench("text-write", &|| {
            text::write(black_box(&entries), Leader::Hash)
                .unwrap()
                .len()
        });
        bench("text-read", &|| {
            text::parse(black_box(&text), Leader::Hash, &limits)
                .unwrap()
                .size()
        });
        bench("sections-add", &|| {
            host.with_entries(black_box(&entries)).unwrap().len()
        });
        bench("sections-remove", &|| {
            let object = Object::parse(black_box(&fat)).unwrap();
            object.retain_entries(|_| false).unwrap().len()
        });
        bench("compress", &|| pack().len() as u64);
        bench("compressed-table", &|| {
            let bundle = Compressed::parse(black_box(&packed), &limits).unwrap();
            bundle.table(&limits).unwrap().unwrap().size()
        });
        bench("conflicts", &|| {
            find_conflict(black_box(&ids)).is_some().into()
        });
    }
    group.finish();
}

criterion_group!(benches, bundles);
criterion_main!(benches);
