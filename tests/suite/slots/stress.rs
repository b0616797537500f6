//! Threads that race on slots. Each scenario also runs on a plain locked field, which shows that
//! its assertions ask no more than a lock gives.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};
use std::thread;

use autorelease::{AutoreleasePool, DetachedPool, Pooled, Retained, Slot, unsize};
use parking_lot::RwLock;

use crate::common::{on_thread, scaled};

const ROUNDS: usize = scaled(20_000, 3_000);

trait Field<T: ?Sized>: Send + Sync {
    fn new(object: Retained<T>) -> Self;
    fn get<'pool>(&self, pool: &'pool AutoreleasePool) -> Pooled<'pool, T>;
    fn get_detached<'pool>(&self, pool: &'pool DetachedPool) -> Pooled<'pool, T>;
    fn load(&self) -> Retained<T>;
    fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R;
    fn set(&self, new: Retained<T>);
    fn swap(&self, new: Retained<T>) -> Retained<T>;
    fn compare_and_swap(&self, expected: &T, new: Retained<T>) -> bool;
    fn update(&self, change: impl FnMut(&T) -> Retained<T>);
}

impl<T: ?Sized + Send + Sync + 'static> Field<T> for Slot<T> {
    fn new(object: Retained<T>) -> Self {
        Self::new(object)
    }
    fn get<'pool>(&self, pool: &'pool AutoreleasePool) -> Pooled<'pool, T> {
        self.get(pool)
    }
    fn get_detached<'pool>(&self, pool: &'pool DetachedPool) -> Pooled<'pool, T> {
        self.get(pool)
    }
    fn load(&self) -> Retained<T> {
        self.load()
    }
    fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        self.with(read)
    }
    fn set(&self, new: Retained<T>) {
        self.set(new);
    }
    fn swap(&self, new: Retained<T>) -> Retained<T> {
        self.swap(new)
    }
    fn compare_and_swap(&self, expected: &T, new: Retained<T>) -> bool {
        self.compare_and_swap(expected, new).is_ok()
    }
    fn update(&self, change: impl FnMut(&T) -> Retained<T>) {
        self.update(change);
    }
}

struct Locked<T: ?Sized>(RwLock<Retained<T>>);

impl<T: ?Sized + Send + Sync + 'static> Field<T> for Locked<T> {
    fn new(object: Retained<T>) -> Self {
        Self(RwLock::new(object))
    }
    fn get<'pool>(&self, pool: &'pool AutoreleasePool) -> Pooled<'pool, T> {
        pool.add(self.load())
    }
    fn get_detached<'pool>(&self, pool: &'pool DetachedPool) -> Pooled<'pool, T> {
        pool.add(self.load())
    }
    fn load(&self) -> Retained<T> {
        self.0.read().retain()
    }
    fn with<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.load())
    }
    fn set(&self, new: Retained<T>) {
        self.swap(new);
    }
    fn swap(&self, new: Retained<T>) -> Retained<T> {
        std::mem::replace(&mut self.0.write(), new)
    }
    fn compare_and_swap(&self, expected: &T, mut new: Retained<T>) -> bool {
        let mut current = self.0.write();
        let same = std::ptr::addr_eq(&**current, expected);
        if same {
            std::mem::swap(&mut *current, &mut new);
        }
        same
    }
    fn update(&self, mut change: impl FnMut(&T) -> Retained<T>) {
        let mut current = self.0.write();
        *current = change(&current);
    }
}

/// Counts the values that are alive.
#[derive(Clone, Copy)]
struct Census(&'static AtomicIsize);

/// A number that notices being read when dead, dropped twice, or taken for another `TYPE`.
struct Number<const TYPE: u64> {
    value: u64,
    /// Atomic, so that the destructor's write is not optimised away.
    seal: AtomicU64,
    census: Census,
}

impl<const TYPE: u64> Drop for Number<TYPE> {
    fn drop(&mut self) {
        self.value();
        self.seal.store(0, Relaxed);
        self.census.0.fetch_sub(1, Relaxed);
    }
}

trait Checked: Send + Sync + 'static {
    fn value(&self) -> u64;
    fn overwrite(&mut self, value: u64);
}

impl<const TYPE: u64> Checked for Number<TYPE> {
    fn value(&self) -> u64 {
        let seal = self.seal.load(Relaxed);
        assert_eq!(seal, !self.value ^ TYPE, "dead, or of another type");
        self.value
    }

    fn overwrite(&mut self, value: u64) {
        self.value = value;
        self.seal.store(!value ^ TYPE, Relaxed);
    }
}

trait Kind: Checked {
    fn make(census: Census, value: u64) -> Retained<Self>;
}

impl<const TYPE: u64> Kind for Number<TYPE> {
    fn make(census: Census, value: u64) -> Retained<Self> {
        census.0.fetch_add(1, Relaxed);
        let seal = AtomicU64::new(!value ^ TYPE);
        Retained::new(Self {
            value,
            seal,
            census,
        })
    }
}

impl Kind for dyn Checked {
    fn make(census: Census, value: u64) -> Retained<Self> {
        match value % 2 {
            0 => unsize!(Number::<10>::make(census, value) => dyn Checked),
            _ => unsize!(Number::<11>::make(census, value) => dyn Checked),
        }
    }
}

/// Makes tests of each scenario for both fields, thin and wide, and checks that all values died.
macro_rules! scenarios {
    (@$module:ident, $field:ident, $kind:ty, $($test:ident)*) => {
        mod $module {
            use super::*;
            $(#[test] fn $test() {
                static ALIVE: AtomicIsize = AtomicIsize::new(0);
                super::$test::<$kind, $field<$kind>>(Census(&ALIVE));
                assert_eq!(ALIVE.load(Relaxed), 0);
            })*
        }
    };
    ($($test:ident),* $(,)?) => {
        scenarios!(@sized, Slot, Number<1>, $($test)*);
        scenarios!(@trait_object, Slot, dyn Checked, $($test)*);
        scenarios!(@locked, Locked, Number<1>, $($test)*);
    };
}

scenarios! {
    readers_see_live_values_in_the_order_written,
    racing_updates_lose_nothing,
    racing_swaps_return_each_value_once,
    a_value_changed_in_place_is_never_one_that_a_reader_has,
    objects_that_pass_between_slots_stay_alive_for_their_readers,
    an_address_reused_by_another_type_is_never_taken_for_the_old_one,
    reads_outlast_slots_that_another_thread_drops,
    a_pool_with_thousands_of_reads_keeps_them_under_a_writer,
    readers_may_come_and_go_with_their_threads,
}

/// Calls each job with `0..rounds`, on a thread of its own, all at once.
fn race(rounds: usize, jobs: &[&(dyn Fn(u64) + Sync)]) {
    let start = &Barrier::new(jobs.len());
    thread::scope(|scope| {
        for job in jobs {
            scope.spawn(move || {
                start.wait();
                (0..rounds as u64).for_each(job);
            });
        }
    });
}

/// Reads in the way that `round` picks, and checks that the value holds still meanwhile.
fn read<T: Kind + ?Sized>(field: &impl Field<T>, round: u64) -> u64 {
    let hold = |object: &T| {
        let value = object.value();
        // With few cores, this is what lets a writer in.
        if round.is_multiple_of(1021) {
            thread::yield_now();
        }
        assert_eq!(object.value(), value);
        value
    };
    match round % 5 {
        0 => hold(&field.load()),
        1 => field.with(hold),
        2 => hold(&field.get_detached(&DetachedPool::new())),
        3 => hold(&field.get(&AutoreleasePool::new())),
        _ => {
            let [first, second, third] = [(); 3].map(|()| AutoreleasePool::new());
            field.get(&first);
            let reads = [field.get(&second), field.get(&third)];
            drop(first);
            hold(&reads[0]).max(hold(&reads[1]))
        }
    }
}

fn readers_see_live_values_in_the_order_written<T: Kind + ?Sized, F: Field<T>>(census: Census) {
    let field = F::new(T::make(census, 0));
    let reader = |round| assert!(read(&field, round) <= read(&field, round + 1));
    let writer = |round| field.set(T::make(census, round + 1));
    race(ROUNDS, &[&reader, &reader, &writer]);
    assert_eq!(census.0.load(Relaxed), 1);
}

fn racing_updates_lose_nothing<T: Kind + ?Sized, F: Field<T>>(census: Census) {
    let field = F::new(T::make(census, 0));
    let next = |number: &T| T::make(census, number.value() + 1);
    let update = |_| field.update(next);
    let compare = |_| {
        let pool = AutoreleasePool::new();
        let attempt = |seen: Pooled<'_, T>| field.compare_and_swap(&seen, next(&seen));
        while !attempt(field.get(&pool)) {}
    };
    race(ROUNDS, &[&update, &update, &compare]);
    assert_eq!(field.load().value(), 3 * ROUNDS as u64);
}

fn racing_swaps_return_each_value_once<T: Kind + ?Sized, F: Field<T>>(census: Census) {
    let last = 2 * ROUNDS as u64;
    let field = F::new(T::make(census, last));
    let returned = Vec::from_iter((0..=last).map(|_| AtomicU64::new(0)));
    let swap = |value| {
        let old = field.swap(T::make(census, value));
        returned[old.value() as usize].fetch_add(1, Relaxed);
    };
    let (even, odd) = (|round| swap(2 * round), |round| swap(2 * round + 1));
    race(ROUNDS, &[&even, &odd, &|round| _ = read(&field, round)]);
    swap(0);
    assert!(returned.iter().all(|times| times.load(Relaxed) == 1));
}

fn a_value_changed_in_place_is_never_one_that_a_reader_has<T: Kind + ?Sized, F: Field<T>>(
    census: Census,
) {
    let field = F::new(T::make(census, 0));
    let reader = |round| _ = read(&field, round);
    let writer = |round| {
        let mut old = field.swap(T::make(census, round));
        if let Some(unshared) = Retained::get_mut(&mut old) {
            unshared.overwrite(round + 1);
        }
        field.set(old);
    };
    race(ROUNDS, &[&reader, &reader, &writer]);
}

fn objects_that_pass_between_slots_stay_alive_for_their_readers<T: Kind + ?Sized, F: Field<T>>(
    census: Census,
) {
    let fields = [0, 1, 2].map(|value| F::new(T::make(census, value)));
    let at = |round: u64| &fields[(round % 3) as usize];
    let reader = |round| _ = read(at(round), round);
    let copy = |round| at(round).set(at(round + 1).load());
    let shift = |round| at(round).set(at(round + 2).swap(T::make(census, round)));
    race(ROUNDS, &[&reader, &reader, &copy, &shift]);
}

fn an_address_reused_by_another_type_is_never_taken_for_the_old_one<
    T: Kind + ?Sized,
    F: Field<T>,
>(
    census: Census,
) {
    let field = F::new(T::make(census, 0));
    let other = Slot::new(Number::<2>::make(census, 0));
    // The first is a number's size, the second that of the box of a wide handle.
    let pairs = Slot::new(Retained::new([0, !0_u64]));
    let reader = |round| {
        read(&field, round);
        read(&other, round);
        pairs.with(|pair| assert_eq!(pair[0], !pair[1]));
    };
    // Each new object takes the block that the write before it freed.
    let writer = |round| {
        field.set(T::make(census, round));
        for _ in 0..1 + round % 2 {
            other.set(Number::make(census, round));
            pairs.set(Retained::new([round, !round]));
        }
    };
    race(ROUNDS, &[&reader, &reader, &writer]);
}

fn reads_outlast_slots_that_another_thread_drops<T: Kind + ?Sized, F: Field<T> + 'static>(
    census: Census,
) {
    let holder = |value| Retained::new(F::new(T::make(census, value)));
    let root = Slot::new(holder(0));
    let reader = |_| {
        let pool = AutoreleasePool::new();
        let (number, value) = root.with(|field| (field.get(&pool), field.load().value()));
        assert_eq!(number.value(), value);
    };
    race(
        ROUNDS,
        &[&reader, &reader, &|round| root.set(holder(round))],
    );
}

fn a_pool_with_thousands_of_reads_keeps_them_under_a_writer<T: Kind + ?Sized, F: Field<T>>(
    census: Census,
) {
    let fields = Vec::from_iter((0..4_000).map(|value| F::new(T::make(census, value))));
    let reader = |_| {
        let pool = AutoreleasePool::new();
        let reads = Vec::from_iter(fields.iter().map(|field| field.get(&pool)));
        assert!(reads.iter().map(|read| read.value()).eq(0..4_000));
    };
    let writer = |_| {
        for (value, field) in (0..).zip(&fields) {
            field.set(T::make(census, value));
        }
    };
    race(scaled(6, 2), &[&reader, &reader, &writer]);
}

fn readers_may_come_and_go_with_their_threads<T: Kind + ?Sized, F: Field<T>>(census: Census) {
    let field = F::new(T::make(census, 0));
    let visit = |first| (first..first + 10).for_each(|round| _ = read(&field, round));
    let visitor = |round| on_thread(|| visit(round));
    let writer = |_| (0..200).for_each(|value| field.set(T::make(census, value)));
    race(scaled(60, 20), &[&visitor, &visitor, &writer]);
}
