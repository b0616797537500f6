//! The entries of one collection, in one vector, and their way back to the generations.

use std::cell::Cell;
use std::ops::Range;

use super::Unlinked;
use super::candidates::Candidates;
use super::entry::{Entry, SharedEntry};
use super::generations::{GENERATIONS, Lists, OLDEST, Taken, generation_for};
use crate::pool::Panic;

/// The part of a batch that came from one set of generations.
struct Part {
    /// How many entries came from each generation. The oldest are first in the batch.
    lens: [usize; GENERATIONS],
    ripe: usize,
}

/// # Invariants
///
/// The entries are `shared`'s and then `local`'s. Those of `shared` were `SharedEntry`s.
pub(super) struct Batch {
    entries: Vec<Entry>,
    shared: Part,
    local: Part,
}

/// Entries on their way back, in the generations that they go to.
pub(super) struct Survivors<E> {
    pub(super) lists: Lists<E>,
    pub(super) work: usize,
}

impl Part {
    fn new<E: Into<Entry>>(taken: Taken<E>, entries: &mut Vec<Entry>) -> Self {
        let lens = taken.lists.0.each_ref().map(Vec::len);
        for list in taken.lists.0.into_iter().rev() {
            if entries.is_empty() {
                // It reuses the list's buffer.
                *entries = list.into_iter().map(E::into).collect();
            } else {
                entries.extend(list.into_iter().map(E::into));
            }
        }
        let ripe = taken.ripe;
        Self { lens, ripe }
    }

    fn len(&self) -> usize {
        self.lens.iter().sum()
    }

    /// Does [`Batch::sift`] for this part, which begins at `start`.
    fn sift<E>(
        &mut self,
        entries: &mut Vec<Entry>,
        mut start: usize,
        verdicts: &mut (impl Iterator<Item = Option<usize>> + Clone),
        wrap: impl Fn(Entry) -> E,
    ) -> Survivors<E> {
        let mut survivors = Survivors {
            lists: Lists::new(),
            work: 0,
        };
        // The work of this survivor and all the younger ones. It takes the old part of a large
        // batch straight to a generation that suits it.
        let mut rank: usize = verdicts.clone().take(self.len()).flatten().sum();
        let work = Cell::new(0);
        for (generation, len) in self.lens.iter_mut().enumerate().rev() {
            if *len == 0 {
                continue;
            }
            let next = (generation + usize::from(generation <= self.ripe)).min(OLDEST);
            let leaves = |_: &mut _| verdicts.next().flatten().map(|it| work.set(it)).is_some();
            for entry in entries.extract_if(start..start + *len, leaves) {
                *len -= 1;
                if !entry.is_abandoned() {
                    survivors.lists.0[next.max(generation_for(rank))].push(wrap(entry));
                    survivors.work += work.get().max(1);
                }
                rank -= work.get();
            }
            start += *len;
        }
        survivors
    }
}

impl Batch {
    pub(super) fn new(shared: Taken<SharedEntry>, local: Taken<Entry>) -> Self {
        let mut entries = Vec::new();
        let shared = Part::new(shared, &mut entries);
        let local = Part::new(local, &mut entries);
        assert!(
            u32::try_from(entries.len()).is_ok(),
            "a collection takes fewer than 2^32 objects"
        );
        Self {
            entries,
            shared,
            local,
        }
    }

    pub(super) fn shared_len(&self) -> usize {
        self.shared.len()
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn mark(&mut self, range: Range<usize>) -> Candidates<'_> {
        Candidates::mark(&mut self.entries, range)
    }

    /// How many of the entries no collection has seen before.
    pub(super) fn young_len(&self) -> usize {
        self.shared.lens[0] + self.local.lens[0]
    }

    /// Drops what `unlinked` has, which runs the garbage's destructors. Returns the first panic.
    ///
    /// # Safety
    ///
    /// The last trial condemned every object in the batch, and none has been released or given
    /// an index since.
    pub(super) unsafe fn release(
        &mut self,
        unlinked: Unlinked,
        progress: impl Fn(),
    ) -> Option<Panic> {
        let (entries, len) = (&mut self.entries, self.shared.len() + self.local.len());
        let mut left = len;
        let step = || {
            let Some(index) = left.checked_sub(1) else {
                return false;
            };
            left = index;
            // SAFETY: the object was condemned, and `left` has passed it for good.
            unsafe { entries[index].release_adopted() };
            // Freeing the block while it is in the cache saves `sift` a pass over it.
            if index + 1 == entries.len() && entries[index].is_abandoned() {
                entries.pop();
            }
            true
        };
        let panic = unlinked.release(step, progress);
        let mut freed = len - self.entries.len();
        for len in self.local.lens.iter_mut().chain(&mut self.shared.lens) {
            let here = freed.min(*len);
            (*len, freed) = (*len - here, freed - here);
        }
        panic
    }

    /// Takes out each entry whose verdict is its work, and leaves those whose verdict is `None`.
    /// It frees the abandoned ones among the first kind, and returns the others.
    pub(super) fn sift(
        &mut self,
        mut verdicts: impl Iterator<Item = Option<usize>> + Clone,
    ) -> (Survivors<SharedEntry>, Survivors<Entry>) {
        // SAFETY: it is applied to the entries of `shared`, which were `SharedEntry`s.
        let share = |entry| unsafe { SharedEntry::new(entry) };
        let shared = (self.shared).sift(&mut self.entries, 0, &mut verdicts, share);
        let start = self.shared.len();
        let local = (self.local).sift(&mut self.entries, start, &mut verdicts, |entry| entry);
        (shared, local)
    }
}
