//! The generations: which are due, and where a collection's survivors go.
//!
//! Time is counted in objects tracked. Generation `g` is collected, with all the younger ones,
//! every `64 * 4^g` objects, and its survivors move up by one. So garbage waits for a time in
//! proportion to how long it lived, whatever else is on the heap, and an object that never dies is
//! traced once in each generation.
//!
//! The oldest generation has no period. A *full* collection is due once as many objects have been
//! tracked as the last one left work, which pays for it.

#![forbid(unsafe_code)]

use std::borrow::Borrow;
use std::mem;

use super::buffer;
use super::entry::Entry;
use crate::runtime::sync::MODEL;

/// The period of the nursery, which is generation 0.
pub(super) const YOUNG: usize = if MODEL { 2 } else { 64 };
pub(super) const GENERATIONS: usize = 9;
pub(super) const OLDEST: usize = GENERATIONS - 1;
/// The least time between full collections.
const FULL_PERIOD: u64 = 1024;

pub(super) const fn period(generation: usize) -> usize {
    YOUNG << (2 * generation)
}

/// The youngest generation that is collected seldom enough to take this much work.
#[inline]
pub(super) fn generation_for(work: usize) -> usize {
    // Each takes up to four units of work for every object in its period.
    let doublings = usize::BITS - (work.saturating_sub(1) / (4 * YOUNG)).leading_zeros();
    (doublings.div_ceil(2) as usize).min(OLDEST)
}

/// Entries by generation, each list oldest first.
pub(super) struct Lists<E>(pub(super) [Vec<E>; GENERATIONS]);

impl<E> Lists<E> {
    pub(super) const fn new() -> Self {
        Self([const { Vec::new() }; GENERATIONS])
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    pub(super) fn add(&mut self, generation: usize, mut entries: Vec<E>) {
        if self.0[generation].is_empty() {
            self.0[generation] = entries;
        } else {
            self.0[generation].append(&mut entries);
        }
    }

    pub(super) fn merge(&mut self, younger: Self) {
        for (generation, entries) in younger.0.into_iter().enumerate() {
            if !entries.is_empty() {
                self.add(generation, entries);
            }
        }
    }
}

/// The entries that a collection takes from one set of generations.
pub(super) struct Taken<E> {
    pub(super) lists: Lists<E>,
    /// The oldest generation taken.
    pub(super) depth: usize,
    /// The oldest generation whose period has ended. The survivors of older ones do not move up.
    pub(super) ripe: usize,
}

impl<E> Taken<E> {
    pub(super) const fn nothing() -> Self {
        Self {
            lists: Lists::new(),
            depth: 0,
            ripe: 0,
        }
    }
}

/// The entries that have survived a collection.
pub(super) struct Generations<E> {
    pub(super) lists: Lists<E>,
    /// How many objects have been taken from the nurseries.
    clock: u64,
    /// The time up to which the periods have been served.
    served: u64,
    full_at: u64,
}

impl<E> Generations<E> {
    pub(super) const fn new() -> Self {
        Self {
            lists: Lists::new(),
            clock: 0,
            served: 0,
            full_at: FULL_PERIOD,
        }
    }

    /// Moves a nursery's entries to `taken`, and advances the clock by them.
    pub(super) fn take_nursery(&mut self, nursery: &mut Nursery<E>, taken: &mut Taken<E>) {
        let nursery = mem::replace(nursery, Nursery::new());
        self.clock += nursery.added;
        taken.lists.add(0, nursery.entries);
    }

    /// Moves to `taken` the generations that are due, and in any case those up to `least_depth`.
    pub(super) fn take_due(&mut self, least_depth: usize, taken: &mut Taken<E>) {
        // Periods are powers of two, so one has ended if a bit that high has changed.
        let changed = self.clock ^ mem::replace(&mut self.served, self.clock);
        let ended = |&generation: &usize| changed >= period(generation) as u64;
        taken.ripe = (1..OLDEST).take_while(ended).count();
        taken.depth = taken.ripe.max(least_depth);
        if self.clock >= self.full_at || taken.depth == OLDEST {
            taken.depth = OLDEST;
            self.full_at = self.clock + FULL_PERIOD;
        }
        for generation in 0..=taken.depth {
            (taken.lists).add(generation, mem::take(&mut self.lists.0[generation]));
        }
    }

    /// Puts off the next full collection by the work that this one has left.
    pub(super) fn postpone_full(&mut self, work: usize) {
        self.full_at += work as u64;
    }
}

/// The entries that no collection has seen.
pub(super) struct Nursery<E> {
    entries: Vec<E>,
    added: u64,
    /// The size of the values added since the last sweep.
    unswept_bytes: usize,
}

impl<E> Nursery<E> {
    pub(super) const fn new() -> Self {
        Self {
            entries: Vec::new(),
            added: 0,
            unswept_bytes: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl<E: Borrow<Entry>> Nursery<E> {
    /// Adds the entry of a value of that size.
    #[inline(always)]
    pub(super) fn push(&mut self, entry: E, bytes: usize) {
        let len = self.entries.len();
        if len == self.entries.capacity() || self.unswept_bytes / 1024 > len.max(1024) {
            self.make_room();
        }
        self.unswept_bytes = self.unswept_bytes.saturating_add(bytes);
        self.entries.push(entry);
        self.added += 1;
    }

    /// Sweeping before growing keeps a program that never collects from piling up dead blocks.
    #[cold]
    fn make_room(&mut self) {
        self.sweep();
        let capacity = (2 * self.entries.len()).max(YOUNG);
        if capacity > self.entries.capacity() {
            let outgrown = mem::replace(&mut self.entries, buffer::with_capacity(capacity));
            self.entries.extend(outgrown);
        }
    }

    /// Frees the blocks of abandoned objects, and returns how many entries are left.
    pub(super) fn sweep(&mut self) -> usize {
        self.unswept_bytes = 0;
        self.entries.retain(|entry| !entry.borrow().is_abandoned());
        self.entries.shrink_to(4 * self.entries.len().max(YOUNG));
        self.entries.len()
    }
}

#[cfg(all(test, not(autorelease_loom)))]
mod tests {
    use super::*;

    #[test]
    fn work_goes_to_the_youngest_generation_that_can_take_it() {
        assert_eq!([0, usize::MAX].map(generation_for), [0, OLDEST]);
        for generation in 0..OLDEST {
            let most = 4 * period(generation);
            let found = [most, most + 1].map(generation_for);
            assert_eq!(found, [generation, generation + 1]);
        }
    }
}
