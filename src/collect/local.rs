//! The collector's part of a thread's state, with the entries that only that thread may collect.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};

use super::batch::Survivors;
use super::entry::{Entry, Orphan, SharedEntry};
use super::generations::{Generations, Nursery, OLDEST, Taken, YOUNG};
use super::{schedule, shared};
use crate::runtime::thread;

/// The entries of a thread's local objects.
struct Entries {
    nursery: Nursery<Entry>,
    generations: Generations<Entry>,
}

impl Entries {
    const fn new() -> Self {
        Self {
            nursery: Nursery::new(),
            generations: Generations::new(),
        }
    }
}

pub(crate) struct ThreadState {
    /// How many objects of either kind the thread has tracked since it last began to collect.
    pub(super) young: Cell<usize>,
    /// How many of those are shared.
    young_shared: Cell<usize>,
    /// Which shared nursery it uses, once it has needed one.
    nursery: Cell<Option<usize>>,
    /// Whether it is inside a collection, destructors included.
    pub(super) collecting: Cell<bool>,
    pub(super) scanning: Cell<bool>,
    /// The number of its collection of shared objects, if one is under way.
    pub(super) ticket: Cell<Option<u64>>,
    /// Whether its last large batch was nearly all garbage.
    pub(super) expects_garbage: Cell<bool>,
    entries: RefCell<Entries>,
}

#[inline(always)]
pub(super) fn with<R>(work: impl FnOnce(&ThreadState) -> R) -> R {
    thread::with(|local| work(&local.collector))
}

impl ThreadState {
    pub(crate) const fn new() -> Self {
        Self {
            young: Cell::new(0),
            young_shared: Cell::new(0),
            nursery: Cell::new(None),
            collecting: Cell::new(false),
            scanning: Cell::new(false),
            ticket: Cell::new(None),
            expects_garbage: Cell::new(false),
            entries: RefCell::new(Entries::new()),
        }
    }

    pub(crate) fn is_scanning(&self) -> bool {
        self.scanning.get()
    }

    /// Adds the entry of a value of that size.
    #[inline(always)]
    pub(super) fn add_local(&self, entry: Entry, bytes: usize) {
        self.entries.borrow_mut().nursery.push(entry, bytes);
        self.young.update(|young| young.saturating_add(1));
    }

    /// Adds the entry of a value of that size.
    #[inline(always)]
    pub(super) fn add_shared(&self, entry: SharedEntry, bytes: usize) {
        let nursery = self.nursery.get().unwrap_or_else(shared::pick_nursery);
        self.nursery.set(Some(nursery));
        shared::add(nursery, entry, bytes);
        self.young.update(|young| young.saturating_add(1));
        self.young_shared.update(|young| young + 1);
        // It has had time to collect them itself, and may be a thread that never drains.
        if self.young_shared.get() == 2 * YOUNG {
            self.young_shared.set(YOUNG);
            shared::disclaim(YOUNG);
        }
    }

    /// Starts counting afresh. Returns the thread's shared nursery, if it has added to it.
    pub(super) fn reset_counts(&self) -> Option<usize> {
        self.young.set(0);
        self.nursery.get().filter(|_| self.young_shared.take() != 0)
    }

    /// Takes the nursery and the generations that are due, and in any case those up to `depth`.
    pub(super) fn take(&self, depth: usize) -> Taken<Entry> {
        let (entries, mut taken) = (&mut *self.entries.borrow_mut(), Taken::nothing());
        (entries.generations).take_nursery(&mut entries.nursery, &mut taken);
        entries.generations.take_due(depth, &mut taken);
        taken
    }

    /// Returns the survivors of a collection that took the generations up to `depth`.
    pub(super) fn put_back(&self, survivors: Survivors<Entry>, depth: usize) {
        let generations = &mut self.entries.borrow_mut().generations;
        if depth == OLDEST {
            generations.postpone_full(survivors.work);
        }
        generations.lists.merge(survivors.lists);
    }

    fn has_entries(&self) -> bool {
        let entries = self.entries.borrow();
        !entries.nursery.is_empty() || entries.generations.lists.len() != 0
    }

    /// The step of the exit routine that runs destructors: the last collection of local objects.
    pub(crate) fn exit(&self) {
        // Destructors may make new garbage, and might for ever, so the rounds are few.
        for _ in 0..4 {
            if !self.has_entries() || !schedule::at_thread_exit() {
                break;
            }
        }
    }

    /// Leaves the thread's entries to the other threads.
    pub(crate) fn release_resources(&self) {
        if self.young_shared.get() != 0 {
            shared::disclaim(self.young_shared.take());
        }
        if self.has_entries() {
            let entries = self.take(OLDEST).lists.0.into_iter().flatten();
            shared::add_orphans(entries.map(Orphan::from));
        }
    }
}
