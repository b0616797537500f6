//! An object in no cycle belongs to its last handle, whatever a collection is doing.

use std::any::Any;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use autorelease::collect::{self, Tracer};
use autorelease::{OptionSlot, Retained, Trace, trace_fields, unsize};
use parking_lot::Mutex;

use super::ring::ring_of;
use crate::common::{Drops, Probe, alone, on_drop, scaled};

struct Leaf(Probe, Mutex<Option<Retained<Leaf>>>);
trace_fields!(Leaf { 1 });

fn leaf(drops: &Drops, id: u32) -> Retained<Leaf> {
    Retained::tracked(Leaf(drops.probe(id), Mutex::default()))
}

/// Repeats `step` while another thread collects. It must drop one probe, on this thread.
fn beside_collections(step: impl Fn(&Drops)) {
    static STOP: AtomicBool = AtomicBool::new(false);
    alone(|| {
        let collect_until_stopped = || {
            while !STOP.load(Relaxed) {
                collect::now();
            }
        };
        let collector = thread::spawn(collect_until_stopped);
        for _ in 0..scaled(30_000, 2_000) {
            let drops = Drops::new();
            step(&drops);
            assert_eq!(drops.threads(), [thread::current().id()]);
        }
        STOP.store(true, Relaxed);
        collector.join().unwrap();
    });
}

#[test]
fn the_only_handle_is_the_only_count_and_can_take_the_value() {
    let turn = Cell::new(0);
    beside_collections(|drops| {
        let object = leaf(drops, 1);
        (0..50).for_each(|_| assert_eq!(object.retain_count(), 1));
        match turn.replace(turn.get() + 1) % 3 {
            0 => assert_eq!(Retained::into_inner(object).unwrap().0.id, 1),
            1 => assert!(Retained::try_unwrap(object).is_ok()),
            _ => drop(object),
        }
    });
}

#[test]
fn a_handle_taken_from_a_traced_slot_is_the_only_one() {
    type Slots = (OptionSlot<Leaf>, OptionSlot<dyn Any + Send + Sync>);
    let parent = std::cell::LazyCell::new(|| Retained::<Slots>::tracked(Default::default()));
    beside_collections(|drops| {
        let mut object = leaf(drops, 1);
        for _ in 0..5 {
            parent.0.set(Some(object));
            object = parent.0.take().unwrap();
            assert_eq!(object.retain_count(), 1);
        }
        parent.1.set(Some(unsize!(object => dyn Any + Send + Sync)));
        assert_eq!(parent.1.take().unwrap().retain_count(), 1);
    });
}

#[test]
fn a_last_release_under_a_traced_lock_does_not_deadlock() {
    let parent = std::cell::LazyCell::new(|| leaf(&Drops::new(), 0));
    beside_collections(|drops| {
        *parent.1.lock() = Some(leaf(drops, 1));
        *parent.1.lock() = None;
    });
}

type Action = Option<Box<dyn FnOnce() + Send>>;

/// Runs a closure the first time that it is traced, and another when that scan thaws it.
pub struct Hook(Mutex<[Action; 2]>);

impl Hook {
    pub fn new(
        traced: impl FnOnce() + Send + 'static,
        thawed: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self(Mutex::new([Some(Box::new(traced)), Some(Box::new(thawed))]))
    }
}

struct Guard(Action, ());

impl Deref for Guard {
    type Target = ();
    fn deref(&self) -> &() {
        &self.1
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut () {
        &mut self.1
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|thawed| thawed());
    }
}

impl Trace for Hook {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        let [traced, thawed] = std::mem::take(&mut *self.0.lock());
        traced.into_iter().for_each(|traced| traced());
        tracer.freeze(Some(Guard(thawed, ())));
    }
}

#[test]
fn a_last_release_waits_for_a_scan_and_not_for_its_destructors() {
    static SCANNED: AtomicBool = AtomicBool::new(false);
    alone(|| {
        let drops = Drops::new();
        let ((traced, is_traced), (released, is_released)) = (mpsc::channel(), mpsc::channel());
        let object = leaf(&drops, 1);
        let slow = move || (traced.send(()), thread::sleep(Duration::from_millis(50))).1;
        let _hook = Retained::tracked(Hook::new(slow, || SCANNED.store(true, Relaxed)));
        let is_released = Mutex::new(is_released);
        let wait = move || {
            is_released
                .lock()
                .recv_timeout(Duration::from_secs(60))
                .unwrap()
        };
        drop(ring_of(Retained::tracked, on_drop(wait)));

        let collector = thread::spawn(collect::now);
        is_traced.recv().unwrap();
        assert_eq!(Retained::into_inner(object).unwrap().0.id, 1);
        assert!(SCANNED.load(Relaxed));
        released.send(()).unwrap();
        assert_eq!(collector.join().unwrap().freed, 1);
    });
}

#[test]
fn a_last_release_inside_a_scan_is_finished_by_that_collection() {
    alone(|| {
        let drops = Drops::new();
        let [first, second, kept] = [1, 2, 3].map(|id| leaf(&drops, id));
        let (weak, seen) = (Retained::downgrade(&first), drops.clone());
        let traced = move || {
            drop(first);
            assert!(weak.upgrade().is_none() && seen.ids().is_empty());
            // The scan has its lock, so the value cannot move.
            assert!(Retained::try_unwrap(kept).is_err());
        };
        let _hook = Retained::tracked(Hook::new(traced, || drop(second)));
        assert_eq!(collect::now().freed, 0);
        let mut dropped = drops.ids();
        dropped.sort_unstable();
        assert_eq!(dropped, [1, 2, 3]);
    });
}
