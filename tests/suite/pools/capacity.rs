//! `with_capacity` and `try_add`, with handles of unusual bits, and `submit` of a pool that is an arena.

use std::cell::Cell;
use std::ops::Deref;
use std::thread;

use autorelease::{DetachedPool, Object, Pooled, Reclaimer, Retained, set_growth_warning};

use crate::common::allocator::calls_during;
use crate::common::{Drops, alone};

/// Fills the pool by `try_add`, and returns how many objects it took.
fn fill(pool: &DetachedPool) -> usize {
    let (object, mut taken) = (Retained::new(0), 0);
    let calls = calls_during(|| {
        while pool.try_add(object.retain()).is_ok() {
            taken += 1;
        }
    });
    assert_eq!((calls, object.retain_count()), (0, taken + 1));
    taken
}

#[test]
fn a_pool_takes_its_capacity_without_allocating_after_every_clear() {
    for capacity in [0, 1, 2, 100, 2_730, 10_000] {
        let mut pool = DetachedPool::with_capacity(capacity);
        for _ in 0..3 {
            assert!(
                (capacity..capacity + 2).contains(&fill(&pool)),
                "{capacity}"
            );
            pool.clear();
        }
    }
}

#[test]
fn the_capacity_outlasts_growth_and_use_as_an_arena() {
    alone(|| {
        // The second puts the capacity above the threshold, as a capacity of millions would be.
        for threshold in [1_000_000, 10] {
            set_growth_warning(threshold);
            for capacity in [1, 100, 101, 5_000] {
                for allocs in [20, 20_000] {
                    let mut pool = DetachedPool::with_capacity(capacity);
                    (0..allocs).for_each(|n| _ = (pool.alloc(n), pool.alloc(String::new())));
                    pool.clear();
                    assert!(fill(&pool) >= capacity, "{threshold}, {capacity}, {allocs}");
                }
            }
        }
    });
}

#[test]
fn a_capacity_that_cannot_exist_panics() {
    let message = crate::common::panic_message(|| drop(DetachedPool::with_capacity(usize::MAX)));
    assert!(message.contains("capacity overflow"), "{message}");
}

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });
static NAMES: [&str; 2] = ["zero", "one"];

/// An index into a table, as a file descriptor or an OpenGL name is. All share one count.
struct Index<Bits: Copy + TryInto<usize>>(Bits);

/// The only index of a table of one.
#[derive(Clone, Copy)]
struct NoBits;

impl From<NoBits> for usize {
    fn from(_: NoBits) -> Self {
        0
    }
}

impl<Bits: Copy + TryInto<usize>> Index<Bits> {
    fn new(bits: Bits) -> Self {
        COUNT.set(COUNT.get() + 1);
        Self(bits)
    }
}

impl<Bits: Copy + TryInto<usize>> Deref for Index<Bits> {
    type Target = str;

    fn deref(&self) -> &str {
        NAMES[self.0.try_into().ok().unwrap()]
    }
}

impl<Bits: Copy + TryInto<usize>> Drop for Index<Bits> {
    fn drop(&mut self) {
        COUNT.set(COUNT.get() - 1);
    }
}

// SAFETY: a handle is plain bytes that stand for one count, and its target is static.
unsafe impl<Bits: Copy + TryInto<usize>> Object for Index<Bits> {
    fn retain(this: &Self) -> Self {
        Self::new(this.0)
    }

    fn retain_count(_: &Self) -> usize {
        COUNT.get()
    }
}

#[test]
fn handles_that_are_zero_narrow_or_empty_are_some_and_are_added_without_allocating() {
    fn check<Bits: Copy + TryInto<usize> + Send + 'static>(bits: Bits, name: &str) {
        assert_eq!(
            size_of::<Option<Pooled<'_, str, Index<Bits>>>>(),
            size_of::<&str>()
        );
        let pool = DetachedPool::with_capacity(100);
        let mut added = Vec::with_capacity(100);
        let add = |_| pool.try_add(Index::new(bits)).ok();
        assert_eq!(calls_during(|| added.extend((0..100).map(add))), 0);
        // Growth must not move the handles that the pool has lent.
        (0..10_000).for_each(|_| _ = pool.add(Index::new(bits)));
        for lent in std::hint::black_box(added) {
            let lent = lent.unwrap();
            assert_eq!(
                (&*lent, &*lent.retain(), lent.retain_count()),
                (name, name, 10_101)
            );
        }
        pool.drain();
        assert_eq!(COUNT.get(), 0);
    }
    check(0_usize, "zero");
    check(0_u32, "zero");
    check(1_u32, "one");
    check(NoBits, "zero");
}

#[test]
fn submit_hands_over_runs_and_scratch_and_survivors_stay_whole() {
    // Its reclaimer would end biasing for the other tests.
    crate::common::alone(|| {
        let (reclaimer, drops) = (Reclaimer::spawn().unwrap(), Drops::new());
        let mut kept = Vec::new();
        for mut pool in [DetachedPool::new(), reclaimer.pool(8)] {
            for round in 0..30 {
                let mut text = pool.string();
                for n in 0..round * 20 {
                    text.push('x');
                    let number = pool.alloc([round, n]);
                    kept.extend((n % 50 == 0).then(|| (number.retain(), [round, n])));
                }
                assert_eq!(text.finish().len(), round as usize * 20);
                pool.alloc(drops.probe(round));
                while reclaimer.submit(&mut pool).is_err() {
                    thread::yield_now();
                }
                assert!(pool.is_empty());
            }
        }
        reclaimer.shutdown().unwrap();
        assert!(
            kept.iter()
                .all(|(object, value)| **object == *value && object.retain_count() == 1)
        );
        assert_eq!(drops.ids().len(), 60);
        assert!(!drops.threads().contains(&thread::current().id()));
    });
}

#[test]
fn submit_takes_a_pool_whose_only_objects_are_in_runs() {
    // Its reclaimer would end biasing for the other tests.
    crate::common::alone(|| {
        let (reclaimer, mut pool) = (Reclaimer::spawn().unwrap(), DetachedPool::new());
        (0..20).for_each(|n| _ = pool.alloc(n));
        pool.clear();
        let kept = pool.alloc(7).retain();
        reclaimer.submit(&mut pool).unwrap();
        reclaimer.shutdown().unwrap();
        assert_eq!((*kept, kept.retain_count(), pool.len()), (7, 1, 0));
    });
}
