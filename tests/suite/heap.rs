//! Where objects' memory comes from: every size and alignment, and blocks that change threads.

use std::collections::HashSet;
use std::sync::mpsc;
use std::thread;

use autorelease::{AutoreleasePool, Object, Retained, unsize, with_pool};

use crate::common::allocator::{calls_during, live_bytes};
use crate::common::exit::{TURNS, at_exit, take_turn};
use crate::common::{alone, on_thread, scaled};

/// Whether small objects come from pages, with nothing else allocated for them.
const PAGED: bool = cfg!(all(feature = "slab", not(feature = "diagnostics")));

/// Bytes that an overlapping block would disturb.
struct Stamped(Retained<[u8]>, u8);

impl Stamped {
    fn new(len: usize, seed: usize) -> Self {
        let stamp = (seed % 251) as u8;
        Self(Retained::from(vec![stamp; len]), stamp)
    }
}

impl Drop for Stamped {
    fn drop(&mut self) {
        assert!(
            *self.0 == *vec![self.1; self.0.len()],
            "{} bytes",
            self.0.len()
        );
        assert_eq!(self.0.retain_count(), 1);
    }
}

/// Lengths at and just past the end of each size class, and beyond the largest.
fn lengths() -> impl Iterator<Item = usize> {
    let steps = (7..14).flat_map(|shift| (5..9).map(move |quarters| quarters << (shift - 2)));
    let blocks = (8..=128).step_by(8).chain(steps);
    blocks.flat_map(|block: usize| [block - 8, block - 7])
}

#[test]
fn objects_of_every_length_keep_their_bytes() {
    let lens = (0..8_300).step_by(scaled(1, 7));
    drop(Vec::from_iter(lens.map(|len| Stamped::new(len, len))));
}

#[test]
fn every_class_fills_several_pages_and_reuses_the_holes() {
    for len in lengths() {
        let count = scaled(200_000, 70_000) / (len + 8);
        let mut objects = Vec::from_iter((0..count).map(|n| Stamped::new(len, n)));
        objects.retain(|object| object.1 % 3 == 0);
        objects.extend((0..count).map(|n| Stamped::new(len, n + 1)));
    }
}

#[test]
fn a_block_goes_back_to_its_class_whoever_frees_it() {
    for len in lengths() {
        let bytes = vec![0xee_u8; len];
        let mut neighbours = Vec::new();
        for round in 0..20 {
            let weak = AutoreleasePool::scope(|pool| {
                pool.alloc_slice_copy(&bytes);
                Retained::downgrade(&pool.alloc_slice_copy(&bytes).retain())
            });
            neighbours.push(Stamped::new(len, round));
            assert!(weak.upgrade().is_none());
            drop(weak);
            neighbours.extend([len, len + 8].map(|len| Stamped::new(len, round + 1)));
        }
    }
}

#[test]
fn values_of_every_alignment_are_aligned() {
    fn check<T: Copy + Send + 'static>(value: T) {
        let pool = AutoreleasePool::new();
        let mut weaks = Vec::new();
        for len in 0..40 {
            let object = Retained::new(value);
            let slice = pool.alloc_slice_copy(&vec![value; len]);
            assert!(Retained::as_ptr(&object).is_aligned() && slice.as_ptr().is_aligned());
            assert!(std::ptr::from_ref::<T>(&pool.alloc(value)).is_aligned());
            weaks.push(unsize!(Retained::downgrade(&object) => dyn Send));
            object.autorelease();
        }
        pool.drain();
        assert!(weaks.iter().all(|weak| weak.strong_count() == 0));
    }
    macro_rules! check {
        ($($align:literal)*) => {$({
            #[derive(Clone, Copy)]
            #[repr(align($align))]
            struct Aligned<const BYTES: usize>([u8; BYTES]);
            check(Aligned([]));
            check(Aligned([1]));
            check(Aligned([1; 3 * $align]));
        })*};
    }
    check!(1 2 4 8 16 32 64 128 4096);
}

#[test]
fn empty_values_are_distinct_objects() {
    let objects = Vec::from_iter((0..10_000).map(|_| Retained::new(())));
    assert_eq!(
        objects
            .iter()
            .map(Retained::as_ptr)
            .collect::<HashSet<_>>()
            .len(),
        10_000
    );
}

#[test]
fn a_zeroed_object_is_zero_even_in_a_used_block() {
    for len in lengths() {
        drop(Stamped::new(len, 250));
        // SAFETY: zero is a `u8`.
        let zeroed = unsafe { Retained::<[u8]>::new_zeroed_slice(len).assume_init() };
        assert!(*zeroed == *vec![0; len], "{len} bytes");
    }
}

#[test]
fn threads_in_a_ring_free_each_others_objects_while_they_allocate() {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..4).map(|_| mpsc::channel()).unzip();
    senders.rotate_left(1);
    thread::scope(|scope| {
        for (sender, receiver) in senders.into_iter().zip(receivers) {
            scope.spawn(move || {
                let mut kept = Vec::new();
                for round in 0..scaled(100, 20) {
                    let make = |n| Stamped::new([8, 24, 500, 3_000][n % 4], n + round);
                    sender.send(Vec::from_iter((0..400).map(make))).unwrap();
                    let theirs: Vec<Stamped> = receiver.recv().unwrap();
                    kept.extend(theirs.into_iter().step_by(37));
                }
            });
        }
    });
}

#[test]
fn objects_outlive_the_thread_that_made_them() {
    let mut kept = Vec::new();
    for round in 0..20 {
        let make = || Vec::from_iter(lengths().map(|len| Stamped::new(len, len + round)));
        kept.extend(on_thread(|| [make(), make()]));
        let oldest = kept.remove(0);
        on_thread(|| drop(oldest));
    }
}

#[test]
fn later_threads_fill_the_pages_that_earlier_ones_left() {
    alone(|| {
        let mut kept = Vec::with_capacity(500);
        kept.push(on_thread(|| Retained::new([0_u64; 3])));
        let before = live_bytes();
        kept.extend((1..500).map(|n| on_thread(|| Retained::new([n; 3]))));
        let grown = live_bytes().saturating_sub(before);
        assert!(grown < 500 * 1_000, "{grown} bytes");
        assert!(kept.iter().zip(0..).all(|(object, n)| **object == [n; 3]));
    });
}

#[test]
fn a_thread_leaves_no_memory_behind_even_if_its_destructors_use_the_crate() {
    fn work() {
        let _held = with_pool(|| {
            with_pool(|| (0..100).for_each(|n| drop(Retained::new(n).autorelease())));
            Retained::new([0_u8; 100]).autorelease()
        });
        Retained::new(()).autorelease();
    }
    alone(|| {
        let round = || {
            for turn in TURNS {
                on_thread(|| {
                    take_turn(turn);
                    work();
                    let (pool, held) = (AutoreleasePool::new(), Retained::new(0).autorelease());
                    at_exit(|| drop((pool, held)));
                    at_exit(work);
                });
            }
        };
        round();
        let before = live_bytes();
        (0..200).for_each(|_| round());
        let grown = live_bytes().saturating_sub(before);
        assert!(grown < 4_000, "{grown} bytes");
    });
}

#[test]
fn an_empty_pool_allocates_nothing_once_the_thread_has_had_one() {
    let nested = || with_pool(|| with_pool(|| AutoreleasePool::new().clear()));
    nested();
    assert_eq!(calls_during(|| (0..1_000).for_each(|_| nested())), 0);
}

#[test]
fn a_steady_loop_of_temporaries_does_not_call_the_global_allocator() {
    let round = || {
        AutoreleasePool::scope(|pool| {
            for n in 0..100 {
                pool.alloc([n; 3]);
                pool.alloc_fmt(format_args!("row {n}"));
                Retained::new(n).autorelease();
            }
        });
    };
    if PAGED {
        alone(|| {
            round();
            assert_eq!(calls_during(|| (0..100).for_each(|_| round())), 0);
        });
    }
}

#[test]
#[cfg(not(feature = "diagnostics"))]
fn large_and_over_aligned_values_come_from_the_global_allocator() {
    #[repr(align(64))]
    struct Line;
    // A thread's first object may set up its state.
    drop(Retained::new(0));
    assert_eq!(calls_during(|| drop(Retained::new([0_u8; 10_000]))), 2);
    assert_eq!(calls_during(|| drop(Retained::new(Line))), 2);
}

#[test]
#[cfg(not(any(feature = "slab", feature = "diagnostics")))]
fn without_slab_every_object_comes_from_the_global_allocator() {
    // A thread's first object may set up its state.
    drop(Retained::new(0));
    assert_eq!(
        calls_during(|| (0..10).for_each(|n| drop(Retained::new(n)))),
        20
    );
}
