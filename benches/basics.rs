//! The common operations, on their own. `compare.sh` sets them beside other crates.

use std::hint::black_box;

use autorelease::{AutoreleasePool, Object, Retained, Slot, with_pool};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

fn record() -> [u64; 3] {
    [black_box(1); 3]
}

struct Tree {
    _children: Option<[Retained<Tree>; 2]>,
}

fn tree(depth: u32) -> Retained<Tree> {
    let _children = (depth > 1).then(|| [tree(depth - 1), tree(depth - 1)]);
    Retained::new(Tree { _children })
}

fn objects(criterion: &mut Criterion) {
    let object = Retained::new(record());
    criterion
        .bench_function("new + drop", |b| b.iter(|| Retained::new(record())))
        .bench_function("clone + drop", |b| b.iter(|| object.clone()))
        .bench_function("tree of 8191", |b| b.iter(|| tree(black_box(13))));
}

fn pools(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("pool");
    for count in [1, 1_000] {
        group.throughput(Throughput::Elements(count));
        group.bench_function(BenchmarkId::new("alloc", count), |b| {
            b.iter(|| {
                AutoreleasePool::scope(|pool| {
                    for _ in 0..count {
                        black_box(&*pool.alloc(record()));
                    }
                })
            })
        });
        group.bench_function(BenchmarkId::new("autorelease", count), |b| {
            b.iter(|| {
                with_pool(|| {
                    for _ in 0..count {
                        black_box(&*Retained::new(record()).autorelease());
                    }
                })
            })
        });
    }
    group.finish();
}

fn slots(criterion: &mut Criterion) {
    let slot = Slot::new(Retained::new(record()));
    criterion
        .bench_function("slot/get", |b| {
            b.iter(|| AutoreleasePool::scope(|pool| slot.get(pool)[0]))
        })
        .bench_function("slot/load", |b| b.iter(|| slot.load()))
        .bench_function("slot/set", |b| b.iter(|| slot.set(Retained::new(record()))));
}

criterion_group!(benches, objects, pools, slots);
criterion_main!(benches);
