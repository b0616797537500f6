//! A `Trace` that is wrong in many ways at once costs no value a drop, and gives none a second.

use std::panic;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use autorelease::collect::{self, Tracer};
use autorelease::{OptionSlot, Retained, Trace, Weak};
use parking_lot::Mutex;

use crate::common::{alone, scaled};

static MADE: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);
static TRACED: AtomicUsize = AtomicUsize::new(0);
static BEHAVE: AtomicBool = AtomicBool::new(false);
/// Handles that any thread, and any scan, may take or replace.
static TABLE: [OptionSlot<Node>; 8] = [const { OptionSlot::empty() }; 8];

struct Node {
    /// Emptied by the drop, so that a later use shows.
    alive: Vec<u8>,
    me: Weak<Node>,
    next: Mutex<Option<Retained<Node>>>,
}

impl Drop for Node {
    fn drop(&mut self) {
        assert_eq!(self.alive.pop(), Some(1));
        DROPPED.fetch_add(1, Relaxed);
    }
}

impl Trace for Node {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        assert_eq!(self.alive, [1]);
        self.next.trace(tracer);
        if BEHAVE.load(Relaxed) {
            return;
        }
        let turn = TRACED.fetch_add(1, Relaxed);
        let slot = &TABLE[turn % TABLE.len()];
        match turn % 11 {
            0 => slot.set(None),
            1 => drop(slot.take().map(Retained::try_unwrap)),
            2 => drop(slot.take().and_then(Retained::into_inner)),
            3 => slot.set(self.me.upgrade()),
            // An edge that the value does not own, and then one that only the guard does.
            4 => slot.trace(tracer),
            5 => tracer.freeze(Some(Box::new(slot.take()))),
            6 => assert_eq!(collect::now().examined, 0),
            7 if turn.is_multiple_of(13) => panic::resume_unwind(Box::new(())),
            8 => thread::yield_now(),
            _ => {}
        }
        assert_eq!(self.alive, [1]);
    }
}

fn collect_and_ignore_planted_panics() {
    if let Err(payload) = panic::catch_unwind(|| autorelease::AutoreleasePool::new().drain()) {
        assert!(payload.is::<()>());
    }
}

fn churn(seed: usize) {
    for step in 0..scaled(20_000, 1_000) {
        let slot = &TABLE[(step * seed) % TABLE.len()];
        let make = |me: &Weak<Node>| Node {
            alive: vec![1],
            me: me.clone(),
            next: Mutex::new(slot.take()),
        };
        let node = Retained::tracked_cyclic(make);
        MADE.fetch_add(1, Relaxed);
        match step % 4 {
            0 => drop(node.next.lock().replace(node.retain())),
            1 => drop(Retained::into_inner(node)),
            _ => slot.set(Some(node)),
        }
        collect_and_ignore_planted_panics();
    }
}

#[test]
fn every_value_is_dropped_once() {
    alone(|| {
        let threads = [1, 3, 5].map(|seed| thread::spawn(move || churn(seed)));
        threads.into_iter().for_each(|it| it.join().unwrap());
        BEHAVE.store(true, Relaxed);
        TABLE.iter().for_each(|slot| slot.set(None));
        collect::now();
        assert_eq!(DROPPED.load(Relaxed), MADE.load(Relaxed));
    });
}
