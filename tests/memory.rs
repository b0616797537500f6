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
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use autorelease::{AutoreleasePool, DetachedPool, Object, Retained, SharedPool};
use parking_lot::Mutex;

use crate::common::{alone, on_thread, resident};

type Payload = [u64; 3];
/// It fills memory with few calls, which keeps a debug build quick.
type Kilobyte = [u64; 127];

const MANY: usize = 10_000_000;
const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

/// The resident size at one moment.
struct Baseline(f64);

impl Baseline {
    fn now() -> Self {
        Self(resident::bytes() as f64)
    }

    fn growth(&self) -> f64 {
        Self::now().0 - self.0
    }

    /// The growth, less what the kernel may take back. None of the baseline is of that kind.
    fn firm_growth(&self) -> f64 {
        self.growth() - lazy_free()
    }
}

/// The resident bytes that the kernel may take back whenever it wants them.
fn lazy_free() -> f64 {
    resident::lazily_freed() as f64
}

/// Declares a test for each case, which runs in a process of its own.
macro_rules! cases {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        fn $name() {
            alone(|| $body);
        }
    )*};
}

#[track_caller]
fn at_most(limit: f64, measured: f64, what: &str) {
    let test = thread::current();
    let test = test.name().unwrap_or("a thread");
    eprintln!("{test}: {measured:.2} {what} (limit {limit:.2})");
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
        at_most(16.0, start.firm_growth() / MIB, "MiB kept after the clear");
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

mod one_survivor_from_each_drain_costs_at_most_twice_its_block {
    use super::*;

    /// Each drain has `len` objects, and `position` is given the drain's number.
    fn check<T: 'static>(make: fn() -> T, drains: usize, len: usize, position: fn(usize) -> usize) {
        let mut places = Vec::with_capacity(drains);
        places.resize_with(drains, || black_box(None));
        AutoreleasePool::scope(|pool| (0..len).for_each(|_| _ = pool.alloc(make())));
        let start = Baseline::now();
        for (drain, place) in places.iter_mut().enumerate() {
            let (pool, survivor) = (AutoreleasePool::new(), position(drain) % len);
            for n in 0..len {
                let object = pool.alloc(make());
                if n == survivor {
                    *place = Some(object.retain());
                }
            }
        }
        let block = (size_of::<u64>() + size_of::<T>()) as f64;
        at_most(
            2.0 * block,
            start.growth() / drains as f64,
            "bytes a survivor",
        );
    }

    const PLAIN: fn() -> Payload = || [1, 2, 3];
    const SCATTERED: fn(usize) -> usize = |drain| drain.wrapping_mul(0x9e37_79b9) >> 12;

    cases! {
        the_only_one: check(PLAIN, 1_000_000, 1, |_| 0);
        the_last_of_8: check(PLAIN, 1_000_000, 8, |_| 7);
        the_first_of_20: check(PLAIN, 50_000, 20, |_| 0);
        any_of_20: check(PLAIN, 50_000, 20, SCATTERED);
        the_last_of_64: check(PLAIN, 20_000, 64, |_| 63);
        the_middle_of_100: check(PLAIN, 20_000, 100, |_| 50);
        the_last_of_300: check(PLAIN, 10_000, 300, |_| 299);
        any_of_300: check(PLAIN, 10_000, 300, SCATTERED);
        any_of_20_with_destructors: check(String::new, 50_000, 20, SCATTERED);
        the_last_of_more_than_a_pool_keeps: check(|| -> Kilobyte { [1; 127] }, 10_000, 100, |_| 99);
        any_of_more_than_a_pool_keeps: check(|| -> Kilobyte { [1; 127] }, 10_000, 100, SCATTERED);
    }
}

mod a_tasks_pool_of_five_small_objects_takes_under_1_kib {
    use super::*;

    fn check<P>(task: fn() -> P) {
        const TASKS: usize = 20_000;
        // The thread has had a larger pool, whose runs it may have kept.
        let larger = DetachedPool::new();
        (0..1_000).for_each(|n| _ = larger.alloc(n));
        larger.drain();
        let start = Baseline::now();
        let _pools = Vec::from_iter((0..TASKS).map(|_| Box::new(task())));
        at_most(KIB - 1.0, start.growth() / TASKS as f64, "bytes a pool");
    }

    macro_rules! five_kinds {
        ($pool:ident) => {
            || {
                let pool = $pool::new();
                pool.alloc(1_u64);
                pool.alloc(String::new());
                pool.alloc_str("a name of some length");
                pool.alloc_iter([1_u64; 5]);
                pool.alloc_fmt(format_args!("user {}", black_box(7)));
                pool
            }
        };
    }

    cases! {
        of_one_type: check(|| {
            let pool = DetachedPool::new();
            (0..5).for_each(|n| _ = pool.alloc::<Payload>([n; 3]));
            pool
        });
        of_five_kinds: check(five_kinds!(DetachedPool));
        in_a_shared_pool: check(five_kinds!(SharedPool));
    }
}

/// The firm growth for each of `threads` new threads, once they have all run `work` and gone idle
/// with its result. It includes their stacks.
fn growth_of_idle_threads<R>(
    threads: usize,
    work: impl Fn() -> R + Sync,
    then: impl FnOnce(),
) -> f64 {
    let (start, lazy) = (Baseline::now(), lazy_free());
    let step = Barrier::new(threads + 1);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let _kept = work();
                _ = (step.wait(), step.wait());
            });
        }
        step.wait();
        let _release = common::on_drop(|| _ = step.wait());
        let growth = start.firm_growth() + lazy;
        then();
        growth / threads as f64
    })
}

mod an_idle_thread_keeps_at_most_256_kib {
    use super::*;

    const THREADS: usize = 64;

    /// A history takes a megabyte or two, and calls the function when it has the most.
    type History = fn(&mut Places, &dyn Fn());
    type Places = [Option<Retained<[u8]>>];

    fn check(history: History, all_at_once: bool) {
        let (peak, turn) = (Barrier::new(THREADS), Mutex::new(()));
        // Neither the room for the handles nor the process's cache of pages is a thread's, so both
        // are resident before the measurement starts.
        let len = mixed_lens().count();
        let mut places = Vec::from_iter((0..THREADS * len).map(|_| black_box(None)));
        let places = Mutex::new(places.chunks_mut(len));
        on_thread(|| burst(32));
        let work = || {
            let places = places.lock().next().unwrap();
            let _turn = (!all_at_once).then(|| turn.lock());
            history(places, &|| _ = all_at_once.then(|| peak.wait()));
        };
        at_most(
            256.0,
            growth_of_idle_threads(THREADS, work, || ()) / KIB,
            "KiB a thread",
        );
    }

    /// Lengths of byte slices in every size class, with 32 KiB or more of each.
    fn mixed_lens() -> impl Iterator<Item = usize> {
        let steps = (7..13).flat_map(|shift| (5..9).map(move |quarters| quarters << (shift - 2)));
        let blocks = (16..=128).step_by(8).chain(steps);
        blocks.flat_map(|block: usize| std::iter::repeat_n(block - 8, (32 << 10) / block))
    }

    fn fill_mixed(places: &mut Places) {
        for (place, len) in places.iter_mut().zip(mixed_lens()) {
            *place = Some(Retained::from(&BYTES[..len]));
        }
    }

    static BYTES: [u8; 8_192] = [1; 8_192];

    fn one_big_pool(_: &mut Places, peak: &dyn Fn()) {
        let pool = AutoreleasePool::new();
        (0..10_000).for_each(|_| _ = pool.alloc((String::new(), [1_u64; 12])));
        peak();
    }

    fn many_size_classes(_: &mut Places, peak: &dyn Fn()) {
        let pool = AutoreleasePool::new();
        mixed_lens().for_each(|len| _ = pool.alloc_slice_copy(&BYTES[..len]));
        peak();
    }

    fn nested_pools(_: &mut Places, peak: &dyn Fn()) {
        let pools = [(); 30].map(|()| {
            let pool = AutoreleasePool::new();
            (0..50).for_each(|_| _ = pool.alloc::<Kilobyte>([1; 127]));
            (0..100).for_each(|n| drop(Retained::new(n).autorelease()));
            pool
        });
        peak();
        pools.into_iter().rev().for_each(drop);
    }

    fn big_strings(_: &mut Places, peak: &dyn Fn()) {
        let (pool, piece) = (AutoreleasePool::new(), "x".repeat(1_000));
        for pieces in [5, 50, 500] {
            let mut text = pool.string();
            (0..pieces).for_each(|_| text.push_str(&piece));
            text.finish();
        }
        peak();
    }

    fn scattered_frees(places: &mut Places, peak: &dyn Fn()) {
        fill_mixed(places);
        peak();
        let len = places.len();
        (0..len).for_each(|n| places[n * 1_000_003 % len] = None);
    }

    fn frees_of_another_threads_objects(places: &mut Places, peak: &dyn Fn()) {
        on_thread(|| fill_mixed(places));
        peak();
        places.fill(None);
    }

    fn every_kind_of_pool(places: &mut Places, peak: &dyn Fn()) {
        let (detached, shared) = (DetachedPool::new(), SharedPool::new());
        fill_mixed(places);
        for len in mixed_lens().step_by(4) {
            detached.alloc_slice_copy(&BYTES[..len]);
            shared.alloc_slice_copy(&BYTES[..len]);
        }
        many_size_classes(places, peak);
        places.fill(None);
    }

    macro_rules! after {
        ($($history:ident),*) => {$(
            mod $history {
                use super::*;
                cases! {
                    in_turn: check($history, false);
                    all_at_once: check($history, true);
                }
            }
        )*};
    }

    after!(
        one_big_pool,
        many_size_classes,
        nested_pools,
        big_strings,
        scattered_frees,
        frees_of_another_threads_objects,
        every_kind_of_pool
    );
}

/// Fills a pool with that many MiB, and drains it.
fn burst(mebibytes: usize) {
    let pool = AutoreleasePool::new();
    (0..mebibytes << 10).for_each(|_| _ = pool.alloc::<Kilobyte>([1; 127]));
}

mod a_thread_that_has_little_takes_at_most_twice_what_it_would_with_arc {
    use super::*;

    /// Runs `work`. An unoptimized build then gives back the stack that `work` has left, because its
    /// frames are many times the size of a real program's. An optimized build counts that stack.
    fn without_debug_frames<R>(work: fn() -> R) -> R {
        const PAGE: usize = 4 << 10;
        const LEN: usize = 16 * PAGE;
        let result = work();
        if cfg!(debug_assertions) {
            let mut local = 0_u8;
            let here = black_box(&raw mut local).cast::<libc::c_void>();
            let unused = here.map_addr(|here| (here - PAGE / 2) / PAGE * PAGE - LEN);
            // SAFETY: these pages are this thread's stack, below this frame and the call's.
            assert_eq!(
                unsafe { libc::madvise(unused, LEN, libc::MADV_DONTNEED) },
                0
            );
        }
        result
    }

    fn check<R>(bursts: usize, ours: fn() -> R) {
        const THREADS: usize = 200;
        (0..bursts).for_each(|_| on_thread(|| burst(64)));
        // Memory that the bursts left resident would hide the threads' growth, so this takes it.
        let ballast = (0..bursts.min(1) * (8 << 10)).map(|_| Retained::<Kilobyte>::new([1; 127]));
        let _ballast = Vec::from_iter(ballast);

        let with_arc = || {
            (
                Arc::new([1_u8; 8]),
                Arc::new([1_u8; 24]),
                Arc::new([1_u8; 100]),
                Arc::new([1_u8; 500]),
            )
        };
        // The first threads stay, so that the second ones cannot reuse their stacks.
        let mut with_ours = 0.0;
        let measure_ours =
            || with_ours = growth_of_idle_threads(THREADS, || without_debug_frames(ours), || ());
        let with_arc =
            growth_of_idle_threads(THREADS, || without_debug_frames(with_arc), measure_ours);
        at_most(2.0 * with_arc / KIB, with_ours / KIB, "KiB a thread");
    }

    fn objects() -> impl Sized {
        (
            Retained::new([1_u8; 8]),
            Retained::new([1_u8; 24]),
            Retained::new([1_u8; 100]),
            Retained::new([1_u8; 500]),
        )
    }

    fn an_open_pool() -> AutoreleasePool {
        let pool = AutoreleasePool::new();
        _ = (pool.alloc([1_u8; 8]), pool.alloc([1_u8; 24]));
        _ = (pool.alloc([1_u8; 100]), pool.alloc([1_u8; 500]));
        pool
    }

    cases! {
        in_a_new_process: check(0, objects);
        after_a_burst: check(1, objects);
        after_repeated_bursts: check(3, objects);
        in_a_pool_after_a_burst: check(1, an_open_pool);
        in_a_pool_after_repeated_bursts: check(3, an_open_pool);
    }
}

mod one_burst_leaves_16_mib {
    use super::*;

    fn check(burst: impl FnOnce()) {
        let start = Baseline::now();
        burst();
        at_most(16.0, start.growth() / MIB, "MiB kept");
    }

    cases! {
        with_destructors: check(|| {
            let pool = DetachedPool::new();
            (0..900_000).for_each(|_| _ = pool.alloc((String::new(), [1_u64; 12])));
        });
        of_strings_that_grew: check(|| {
            let (pool, piece) = (AutoreleasePool::new(), "x".repeat(500));
            let mut texts = Vec::from_iter((0..10_000).map(|_| pool.string()));
            (0..8).for_each(|_| texts.iter_mut().for_each(|text| text.push_str(&piece)));
            texts.into_iter().for_each(|text| _ = text.finish());
        });
        of_eight_threads_in_a_shared_pool: check(|| {
            let pool = SharedPool::new();
            let fill = || (0..16 << 10).for_each(|_| _ = pool.alloc::<Kilobyte>([1; 127]));
            thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(fill)));
        });
    }
}

#[test]
fn what_is_kept_for_repeated_bursts_is_the_kernels_to_take_back() {
    alone(|| {
        let start = Baseline::now();
        burst(128);
        at_most(16.0, start.growth() / MIB, "MiB kept after the first burst");
        for _ in 0..3 {
            burst(128);
            at_most(16.0, start.firm_growth() / MIB, "MiB kept firmly");
        }
        let lazy = lazy_free() / MIB;
        at_most(128.0, lazy, "MiB kept lazily");
        assert!(lazy > 0.0, "the next burst would fault every page in again");
    });
}
