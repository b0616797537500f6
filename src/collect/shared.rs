//! The entries that any thread may collect, and how collections of them share the work.
//!
//! Each thread collects its own nursery, alongside any other collection, so young garbage costs the
//! thread that made it. The older generations are common to all, and collecting them takes the
//! *turn*. While one collection has it, the survivors of the others are a *backlog*. A thread that
//! would add to a large one waits. If the collection stalls, say in a destructor that is waiting
//! for this very thread, the thread takes the turn away and does the work itself.
//!
//! An *exhaustive* collection must see every entry, so it waits for the collections that began
//! before it, and inherits their survivors.

#![forbid(unsafe_code)]

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::batch::Survivors;
use super::entry::{Orphan, SharedEntry};
use super::generations::{Generations, Lists, Nursery, OLDEST, Taken, YOUNG, period};
use super::local;
use crate::runtime::sync::atomic::{AtomicBool, AtomicUsize};
use crate::runtime::sync::{Backoff, MODEL, Mutex, global};

const NURSERIES: usize = if MODEL { 2 } else { 16 };
/// A collection this deep takes every nursery, to find the cycles that span threads.
const ALL_NURSERIES: usize = 2;
/// The backlog at which threads wait.
const MOST_BACKLOG: usize = period(1);
/// How long a thread waits for a collection that makes no progress.
const PATIENCE: Duration = Duration::from_millis(10);

/// Keeps a value off the cache lines of its neighbours.
#[repr(align(128))]
pub(super) struct Padded<T>(pub(super) T);

/// A collection that is under way.
struct Running {
    number: u64,
    /// What an exhaustive one has gathered while it waits.
    inherited: Option<Box<Lists<SharedEntry>>>,
}

pub(super) struct Registry {
    generations: Generations<SharedEntry>,
    /// Oldest first.
    running: Vec<Running>,
    next_number: u64,
    turn: Option<u64>,
    /// How many objects have survived their nursery since the turn was last taken.
    backlog: usize,
}

global! {
    /// It is locked before a nursery or the orphans.
    static REGISTRY: Padded<Mutex<Registry>> = Padded(Mutex::new(Registry::new()));
}

global! {
    static NURSERY: [Padded<Mutex<Nursery<SharedEntry>>>; NURSERIES] = cfg_select! {
        autorelease_loom => std::array::from_fn(|_| Padded(Mutex::new(Nursery::new()))),
        _ => [const { Padded(Mutex::new(Nursery::new())) }; NURSERIES],
    };
}

global! {
    static ORPHANS: Mutex<Nursery<Orphan>> = Mutex::new(Nursery::new());
}

// The atomics here only steer the schedule, so they are all relaxed.

global! {
    /// Objects in the nurseries whose own threads have ended, or are not collecting them.
    static UNCLAIMED: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));
}

global! {
    /// Whether the turn is taken and the backlog is large. It is written under `REGISTRY`.
    static CONGESTED: AtomicBool = AtomicBool::new(false);
}

global! {
    static NEXT_NURSERY: AtomicUsize = AtomicUsize::new(0);
}

/// It changes for as long as the collection that took the turn is getting anywhere.
static PROGRESS: Padded<std::sync::atomic::AtomicUsize> =
    Padded(std::sync::atomic::AtomicUsize::new(0));

/// Picks a nursery for a new thread.
pub(super) fn pick_nursery() -> usize {
    NEXT_NURSERY.fetch_add(1, Relaxed) % NURSERIES
}

/// Adds the entry of a value of that size.
#[inline]
pub(super) fn add(nursery: usize, entry: SharedEntry, bytes: usize) {
    NURSERY[nursery % NURSERIES].0.lock().push(entry, bytes);
}

pub(super) fn add_orphans(orphans: impl Iterator<Item = Orphan>) {
    let mut list = ORPHANS.lock();
    orphans.for_each(|orphan| list.push(orphan, 0));
}

/// Asks any thread to collect that many objects, which their own thread may never get to.
pub(super) fn disclaim(objects: usize) {
    UNCLAIMED.0.fetch_add(objects, Relaxed);
}

#[inline(always)]
pub(super) fn unclaimed() -> usize {
    UNCLAIMED.0.load(Relaxed)
}

pub(super) fn has_unclaimed() -> bool {
    unclaimed() >= YOUNG
}

/// Waits while the backlog is large, and takes the turn away from a collection that has stalled.
pub(super) fn wait_for_backlog() {
    let (mut backoff, mut seen) = (Backoff::default(), None);
    while CONGESTED.load(Relaxed) {
        let progress = PROGRESS.0.load(Relaxed);
        let (_, since) = match seen {
            Some((before, since)) if before == progress => (before, since),
            _ => *seen.insert((progress, super::clock())),
        };
        if MODEL || since.is_none_or(|since| since.elapsed() >= PATIENCE) {
            return REGISTRY.0.lock().set_turn(None);
        }
        backoff.wait();
    }
}

impl Registry {
    const fn new() -> Self {
        Self {
            generations: Generations::new(),
            running: Vec::new(),
            next_number: 0,
            turn: None,
            backlog: 0,
        }
    }

    fn set_turn(&mut self, turn: Option<u64>) {
        (self.turn, self.backlog) = (turn, 0);
        CONGESTED.store(false, Relaxed);
    }

    fn issue_ticket(&mut self, depth: usize) -> Ticket {
        let number = self.next_number;
        self.next_number += 1;
        self.running.push(Running {
            number,
            inherited: None,
        });
        if depth != 0 {
            self.set_turn(Some(number));
        }
        local::with(|state| state.ticket.set(Some(number)));
        Ticket { number, depth }
    }

    fn take_all_nurseries(&mut self, taken: &mut Taken<SharedEntry>) {
        UNCLAIMED.0.store(0, Relaxed);
        for nursery in NURSERY.iter() {
            self.generations.take_nursery(&mut nursery.0.lock(), taken);
        }
    }
}

/// A collection's place among those under way. It lasts until the destructors have run.
pub(super) struct Ticket {
    number: u64,
    /// The oldest generation that it took.
    depth: usize,
}

impl Ticket {
    /// Takes that nursery, and whatever else is due.
    pub(super) fn take_due(nursery: Option<usize>) -> (Self, Taken<SharedEntry>) {
        let (mut registry, mut taken) = (REGISTRY.0.lock(), Taken::nothing());
        let all = has_unclaimed();
        if all {
            registry.take_all_nurseries(&mut taken);
        } else if let Some(nursery) = nursery {
            (registry.generations).take_nursery(&mut NURSERY[nursery].0.lock(), &mut taken);
        }
        if registry.turn.is_none() {
            registry.generations.take_due(0, &mut taken);
        }
        if !all && taken.depth >= ALL_NURSERIES {
            registry.take_all_nurseries(&mut taken);
        }
        (registry.issue_ticket(taken.depth), taken)
    }

    /// Lays claim to every entry, and waits for the earlier collections. It returns no entry yet:
    /// [`Ticket::inherit`] adds them, so that a `fork` in between loses none.
    pub(super) fn claim_all() -> (Self, Taken<SharedEntry>) {
        let (mut registry, mut taken) = (REGISTRY.0.lock(), Taken::nothing());
        registry.take_all_nurseries(&mut taken);
        registry.generations.take_due(OLDEST, &mut taken);
        let ticket = registry.issue_ticket(OLDEST);
        let lists = mem::replace(&mut taken.lists, Lists::new());
        if let Some(own) = registry.running.last_mut() {
            own.inherited = Some(Box::new(lists));
        }
        drop(registry);
        wait_for_those_before(ticket.number);
        (ticket, taken)
    }

    pub(super) fn inherit(&self, taken: &mut Taken<SharedEntry>) {
        let mut registry = REGISTRY.0.lock();
        let own = (registry.running.iter_mut()).find(|it| it.number == self.number);
        if let Some(lists) = own.and_then(|own| own.inherited.take()) {
            taken.lists.merge(*lists);
        }
    }

    /// A function for the collection to call as it goes.
    pub(super) fn progress(ticket: Option<&Self>) -> impl Fn() + Copy + use<> {
        let took_turn = ticket.is_some_and(|ticket| ticket.depth != 0);
        move || {
            if took_turn {
                (PROGRESS.0).store(PROGRESS.0.load(Relaxed).wrapping_add(1), Relaxed);
            }
        }
    }

    /// Returns survivors to the generations. `other_work` is that of the local ones beside them.
    pub(super) fn put_back(&self, survivors: Survivors<SharedEntry>, other_work: usize) {
        if survivors.work + other_work == 0 {
            return;
        }
        let registry = &mut *REGISTRY.0.lock();
        if self.depth == OLDEST {
            (registry.generations).postpone_full(survivors.work + other_work);
        } else if self.depth == 0 && registry.turn.is_some() {
            registry.backlog += survivors.lists.len();
            CONGESTED.store(registry.backlog >= MOST_BACKLOG, Relaxed);
        }
        let mut later = (registry.running.iter_mut()).filter(|it| it.number > self.number);
        let heir = later.find_map(|it| it.inherited.as_deref_mut());
        heir.unwrap_or(&mut registry.generations.lists)
            .merge(survivors.lists);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let orphans = (self.depth == OLDEST).then(|| ORPHANS.lock().sweep());
        let mut registry = REGISTRY.0.lock();
        registry.generations.postpone_full(orphans.unwrap_or(0));
        registry.running.retain(|it| it.number != self.number);
        if registry.turn == Some(self.number) {
            registry.set_turn(None);
        }
        local::with(|state| state.ticket.set(None));
    }
}

fn wait_for_those_before(number: u64) {
    let mut backoff = Backoff::default();
    while (REGISTRY.0.lock().running.first()).is_some_and(|first| first.number < number) {
        backoff.wait();
    }
}

/// Waits for the collections that are under way.
#[cfg(feature = "diagnostics")]
pub(super) fn wait() {
    let next = REGISTRY.0.lock().next_number;
    wait_for_those_before(next);
}

/// The locks of this module, in the order in which they nest.
pub(super) fn locks() -> (
    &'static Mutex<Registry>,
    impl Iterator<Item = &'static Mutex<Nursery<SharedEntry>>>,
    &'static Mutex<Nursery<Orphan>>,
) {
    (&REGISTRY.0, NURSERY.iter().map(|it| &it.0), &ORPHANS)
}

/// In a forked child, ends the collections of the threads that are not there.
pub(super) fn forget_other_collections(own: Option<u64>) {
    let registry = &mut *REGISTRY.0.lock();
    for lost in registry.running.extract_if(.., |it| Some(it.number) != own) {
        if let Some(lists) = lost.inherited {
            registry.generations.lists.merge(*lists);
        }
    }
    registry.set_turn(None);
}

/// Drops every entry, and frees the buffers.
pub(super) fn clear() {
    *REGISTRY.0.lock() = Registry::new();
    (NURSERY.iter()).for_each(|nursery| *nursery.0.lock() = Nursery::new());
    *ORPHANS.lock() = Nursery::new();
}
