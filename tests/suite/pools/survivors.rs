//! Many drains of one pool, each of which leaves some objects alive in its runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use autorelease::{Pooled, Retained, Weak};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::common::{on_thread, scaled};

trait Stamped: Send + Sync + 'static {
    /// It panics if the contents disagree about it.
    fn stamp(&self) -> usize;
}

impl Stamped for [usize] {
    fn stamp(&self) -> usize {
        assert!(self[1..] == self[..self.len() - 1], "overwritten: {self:?}");
        self[0]
    }
}

/// A value with a destructor, which counts how many are alive.
struct Counted([usize; 2], Arc<AtomicUsize>);

impl Stamped for Counted {
    fn stamp(&self) -> usize {
        self.0[..].stamp()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0 = [self.stamp(), usize::MAX];
        self.1.fetch_sub(1, Relaxed);
    }
}

/// The handles that have left the pool, with the stamps that they should have.
struct Survivors<T: ?Sized> {
    strong: Vec<(Retained<T>, usize)>,
    /// Of objects that only the pool kept alive.
    weak: Vec<Weak<T>>,
}

impl<T: Stamped + ?Sized> Survivors<T> {
    fn new() -> Self {
        let (strong, weak) = (Vec::new(), Vec::new());
        Self { strong, weak }
    }

    /// Checks a round's objects, and retains about one in `period`.
    fn pick_from(&mut self, made: &[(Pooled<'_, T>, usize)], period: usize, random: &mut Random) {
        for &(object, stamp) in made {
            assert_eq!((object.stamp(), object.retain_count()), (stamp, 1));
            if random.below(period) == 0 {
                match random.below(4) {
                    0 => drop(object.retain()),
                    1 => self.weak.push(Retained::downgrade(&object.retain())),
                    _ => self.strong.push((object.retain(), stamp)),
                }
            }
        }
    }

    /// Checks them all after a drain, and lets some go.
    fn check_and_thin(&mut self, random: &mut Random) {
        assert!(self.weak.iter().all(|weak| weak.upgrade().is_none()));
        for (object, stamp) in &self.strong {
            assert_eq!((object.stamp(), object.retain_count()), (*stamp, 1));
        }
        let period = if self.strong.len() > 300 { 2 } else { 12 };
        self.strong.retain(|_| random.below(period) != 0);
        self.weak.retain(|_| random.below(period) != 0);
    }
}

struct Random(TestRng);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }
}

struct Stress {
    random: Random,
    stamps: usize,
    alive: Arc<AtomicUsize>,
    plain: Survivors<[usize]>,
    counted: Survivors<Counted>,
}

/// Runs `work` here or on a new thread.
fn somewhere<R: Send>(elsewhere: bool, work: impl FnOnce() -> R + Send) -> R {
    if elsewhere { on_thread(work) } else { work() }
}

impl Stress {
    const ROUNDS: usize = scaled(1_300, 200);

    fn new(seed: u8) -> Self {
        Self {
            random: Random(TestRng::from_seed(RngAlgorithm::XorShift, &[seed; 16])),
            stamps: 0,
            alive: Arc::default(),
            plain: Survivors::new(),
            counted: Survivors::new(),
        }
    }

    /// Makes one drain's objects through the two allocs, and picks its survivors.
    fn fill<'p>(
        &mut self,
        alloc_plain: impl Fn(&[usize]) -> Pooled<'p, [usize]>,
        alloc_counted: impl Fn(Counted) -> Pooled<'p, Counted>,
    ) {
        let most = match self.random.below(100) {
            0 => 6_000,
            1..20 => 300,
            _ => 20,
        };
        let (mut plain, mut counted) = (Vec::new(), Vec::new());
        for _ in 0..self.random.below(most) {
            self.stamps += 1;
            let stamp = self.stamps;
            // Slices of three words share their pages with the counted values.
            match [0, 0, 1, 3, 3, 3, 20, 200][self.random.below(8)] {
                0 => {
                    self.alive.fetch_add(1, Relaxed);
                    counted.push((
                        alloc_counted(Counted([stamp; 2], self.alive.clone())),
                        stamp,
                    ));
                }
                len => plain.push((alloc_plain(&vec![stamp; len]), stamp)),
            }
        }
        let period = [1, 2, 10, 70, 1_000][self.random.below(5)];
        somewhere(self.random.below(10) == 0, || {
            self.plain.pick_from(&plain, period, &mut self.random);
            self.counted.pick_from(&counted, period, &mut self.random);
        });
    }

    fn check(&mut self) {
        assert_eq!(self.alive.load(Relaxed), self.counted.strong.len());
        somewhere(self.random.below(10) == 0, || {
            self.plain.check_and_thin(&mut self.random);
            self.counted.check_and_thin(&mut self.random);
        });
    }
}

on_every_pool! {
    #[test]
    fn survivors_of_many_drains_keep_their_values() {
        let (mut stress, mut pool) = (Stress::new(1), Pool::new());
        for _ in 0..Stress::ROUNDS {
            stress.fill(|words| pool.alloc_slice_copy(words), |value| pool.alloc(value));
            match stress.random.below(4) {
                0 => std::mem::take(&mut pool).drain(),
                _ => pool.clear(),
            }
            stress.check();
        }
    }
}

#[test]
fn detached_pools_that_move_between_threads_at_once_keep_their_survivors() {
    let run = |seed| {
        let (mut stress, mut pool) = (Stress::new(seed), autorelease::DetachedPool::new());
        for round in 0..Stress::ROUNDS / 3 {
            let (filled, stress) = (&mut pool, &mut stress);
            somewhere(round % 7 == 0, || {
                // Only a unique borrow of the pool may cross threads.
                let pool: &mut _ = filled;
                stress.fill(
                    |words| pool.alloc_slice_copy(words),
                    |value| pool.alloc(value),
                );
            });
            somewhere(round % 5 == 0, || match round % 4 {
                0 => std::mem::take(filled).drain(),
                _ => filled.clear(),
            });
            stress.check();
        }
    };
    std::thread::scope(|scope| (2..5).for_each(|seed| _ = scope.spawn(move || run(seed))));
}
