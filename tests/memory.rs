//! Resident memory, as the kernel counts it. Run with `--nocapture` to see the figures.
//!
//! It is a binary of its own because the suite's global allocator makes every block larger.
#![cfg(all(
    feature = "slab",
    not(feature = "diagnostics"),
    not(any(autorelease_asan, autorelease_tsan)),
    target_os = "linux",
    target_arch = "x86_64"
))]

#[path = "suite/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::thread;

use autorelease::{AutoreleasePool, Object, Retained};

use crate::common::{alone, on_thread};

type Payload = [u64; 3];

const MANY: usize = 10_000_000;
const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

/// The resident size at one moment.
struct Baseline(f64);

impl Baseline {
    fn now() -> Self {
        Self(memory_stats::memory_stats().unwrap().physical_mem as f64)
    }

    fn growth(&self) -> f64 {
        Self::now().0 - self.0
    }
}

#[track_caller]
fn at_most(limit: f64, measured: f64, what: &str) {
    eprintln!("{measured:.2} {what} (limit {limit})");
    assert!(measured <= limit);
}

/// Room for the handles, resident already so that it is not counted.
fn places(len: usize) -> Vec<Option<Retained<Payload>>> {
    let mut places = Vec::with_capacity(len);
    places.resize_with(len, || black_box(None));
    places
}

fn fill(places: &mut [Option<Retained<Payload>>]) {
    places.fill_with(|| Some(Retained::new([1, 2, 3])));
}

#[test]
fn ten_million_objects_take_34_bytes_each_and_leave_16_mib_when_dropped() {
    alone(|| {
        let mut places = places(MANY);
        let start = Baseline::now();
        fill(&mut places);
        at_most(34.0, start.growth() / MANY as f64, "bytes an object");
        places.clear();
        at_most(16.0, start.growth() / MIB, "MiB kept after the drop");
    });
}

#[test]
fn memory_goes_back_when_another_thread_drops_the_objects_and_both_then_idle() {
    alone(|| {
        let mut places = places(MANY);
        let start = Baseline::now();
        fill(&mut places);
        on_thread(|| {
            places.clear();
            at_most(
                16.0,
                start.growth() / MIB,
                "MiB kept after another thread's drop",
            );
        });
    });
}

#[test]
fn memory_goes_back_when_objects_drop_in_scattered_order() {
    alone(|| {
        let len = MANY / 5;
        let mut places = places(len);
        let start = Baseline::now();
        fill(&mut places);
        // The stride has no factor in common with the length, so it reaches every place.
        (0..len).for_each(|n| places[n * 1_234_567 % len] = None);
        at_most(
            16.0,
            start.growth() / MIB,
            "MiB kept after a scattered drop",
        );
    });
}

#[test]
fn a_drained_pool_of_ten_million_leaves_16_mib() {
    alone(|| {
        let start = Baseline::now();
        let pool = AutoreleasePool::new();
        (0..MANY).for_each(|_| _ = pool.alloc::<Payload>([1, 2, 3]));
        pool.drain();
        at_most(16.0, start.growth() / MIB, "MiB kept after the drain");
    });
}

#[test]
fn a_large_pool_that_is_cleared_and_stays_open_leaves_16_mib() {
    alone(|| {
        let start = Baseline::now();
        let mut pool = AutoreleasePool::new();
        // Twice, since glibc keeps a freed buffer of a size that it has seen freed before.
        for _ in 0..2 {
            (0..MANY / 10).for_each(|_| drop(Retained::<Payload>::new([1, 2, 3]).autorelease()));
            pool.clear();
        }
        at_most(16.0, start.growth() / MIB, "MiB kept after the clear");
    });
}

#[test]
fn a_thread_that_holds_four_sizes_takes_32_kib() {
    const THREADS: usize = 200;
    alone(|| {
        let step = Barrier::new(THREADS + 1);
        let pause = || _ = (step.wait(), step.wait());
        let growth = thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    pause();
                    let _small = (Retained::new([1_u8; 8]), Retained::new([1_u8; 24]));
                    let _large = (Retained::new([1_u8; 100]), Retained::new([1_u8; 500]));
                    pause();
                });
            }
            step.wait();
            let start = Baseline::now();
            pause();
            let growth = start.growth();
            step.wait();
            growth
        });
        at_most(32.0, growth / THREADS as f64 / KIB, "KiB a thread");
    });
}

#[test]
fn a_producer_and_a_consumer_stay_flat() {
    alone(|| {
        let (sender, batches) = mpsc::sync_channel(4);
        let consumer = thread::spawn(|| batches.into_iter().for_each(drop));
        let produce = |batches| {
            for _ in 0..batches {
                let batch = (0..1_000).map(|n| Retained::<Payload>::new([n; 3]));
                sender.send(Vec::from_iter(batch)).unwrap();
            }
        };
        produce(200);
        let start = Baseline::now();
        produce(2_000);
        at_most(
            1.0,
            start.growth() / MIB,
            "MiB of growth over 2 million objects",
        );
        drop(sender);
        consumer.join().unwrap();
    });
}

#[test]
fn threads_that_come_and_go_leaving_objects_behind_stay_flat() {
    alone(|| {
        // Each thread's survivors stay until 500 more threads have run.
        let mut survivors = vec![None; 500];
        let mut run = |threads| {
            for n in 0..threads {
                survivors[n % 500] = Some(on_thread(|| {
                    let pool = AutoreleasePool::new();
                    (0..200).for_each(|n| _ = pool.alloc::<Payload>([n; 3]));
                    (
                        pool.alloc::<Payload>([1; 3]).retain(),
                        Retained::new([1_u8; 200]),
                    )
                }));
            }
        };
        run(50);
        let start = Baseline::now();
        run(3_000);
        at_most(
            1.0,
            start.growth() / MIB,
            "MiB of growth over 3,000 threads",
        );
    });
}

#[test]
fn a_loop_that_autoreleases_with_no_pool_stays_flat() {
    alone(|| {
        let run =
            |rounds| (0..rounds).for_each(|n| drop(Retained::<Payload>::new([n; 3]).autorelease()));
        run(10);
        let start = Baseline::now();
        run(500_000);
        at_most(1.0, start.growth() / MIB, "MiB of growth with no pool");
    });
}
