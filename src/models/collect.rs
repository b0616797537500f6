//! Most models race one collection with a thread that can still reach a ring of two, in one of the
//! ways that fool a subtraction of counts. The ring must stay whole. The last three race it with a
//! last release, a slot's writer and another collection.
#![forbid(unsafe_code)]

use std::cell::Cell;

use super::spawn;
use super::value::{Census, Value};
use crate::collect::{self, Trace, Tracer};
use crate::runtime::sync::Mutex;
use crate::{AutoreleasePool, OptionSlot, Retained};

type Link = Option<Retained<Node>>;

struct Node {
    value: Value,
    fixed: Link,
    locked: Mutex<Link>,
    slot: OptionSlot<Node>,
}

impl Trace for Node {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        // So that loom checks the scan against the value's drop.
        self.value.read();
        self.fixed.trace(tracer);
        self.locked.trace(tracer);
        self.slot.trace(tracer);
    }
}

impl Trace for Mutex<Link> {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        tracer.freeze(self.try_lock());
    }
}

std::thread_local!(static SHARED: Cell<bool> = const { Cell::new(false) });

fn node(census: &Census, fixed: Link) -> Retained<Node> {
    let track = if SHARED.get() {
        Retained::tracked
    } else {
        Retained::tracked_local
    };
    track(value(census, fixed))
}

fn value(census: &Census, fixed: Link) -> Node {
    Node {
        value: census.value(1),
        fixed,
        locked: Mutex::new(None),
        slot: OptionSlot::empty(),
    }
}

/// The collector scans in the order of creation, so each model runs from either end. Local objects
/// skip the survey, which shows the trial at its worst: as if every guess had been wrong.
///
/// One preemption goes a long way, since the scan only loads, and loom tries every stale value.
fn race(build: fn(&Census, bool) -> Box<dyn FnOnce()>) {
    for (shared, reversed) in [(false, false), (false, true), (true, false), (true, true)] {
        SHARED.set(shared);
        super::model(1, move || {
            let census = Census::default();
            let mutator = spawn(build(&census, reversed));
            collect::now();
            mutator.join().unwrap();
            collect::now();
            assert_eq!(census.alive(), 0);
        });
    }
}

fn pair(census: &Census, reversed: bool) -> [Retained<Node>; 2] {
    let mut pair = [node(census, None), node(census, None)];
    pair.swap(0, usize::from(reversed));
    pair
}

fn locked_ring(census: &Census, reversed: bool) -> Retained<Node> {
    let [a, b] = pair(census, reversed);
    *b.locked.lock() = Some(a.retain());
    *a.locked.lock() = Some(b);
    a
}

fn slot_ring(census: &Census, reversed: bool) -> Retained<Node> {
    let [a, b] = pair(census, reversed);
    b.slot.set(Some(a.retain()));
    a.slot.set(Some(b));
    a
}

fn next(node: &Node) -> Retained<Node> {
    assert_eq!(node.value.read(), 1);
    let locked = node.locked.lock().clone();
    (node.fixed.clone().or(locked).or_else(|| node.slot.load())).expect("a live node lost its edge")
}

#[test]
fn a_thread_may_hop_along_a_ring() {
    fn hop(mut at: Retained<Node>) -> Box<dyn FnOnce()> {
        Box::new(move || (0..3).for_each(|_| at = next(&at)))
    }
    race(|census, reversed| hop(locked_ring(census, reversed)));
    race(|census, reversed| hop(slot_ring(census, reversed)));
    race(|census, reversed| {
        let first = node(census, None);
        let second = node(census, Some(first.retain()));
        *first.locked.lock() = Some(second.retain());
        hop(if reversed { first } else { second })
    });
}

#[test]
fn edges_may_move_between_cells_and_the_stack() {
    race(|census, reversed| {
        let [a, b] = pair(census, reversed);
        *a.locked.lock() = Some(b);
        Box::new(move || {
            let b = a.locked.lock().take().expect("a live node lost its edge");
            *b.locked.lock() = Some(a);
            let a = b.locked.lock().take().expect("a live node lost its edge");
            *a.locked.lock() = Some(b);
            next(&a);
        })
    });
    race(|census, reversed| {
        let [a, b] = pair(census, reversed);
        a.slot.set(Some(b));
        Box::new(move || {
            let b = a.slot.take().expect("a live node lost its edge");
            b.slot.set(Some(a));
            let a = b.slot.take().expect("a live node lost its edge");
            a.slot.set(Some(b));
            next(&a);
        })
    });
}

#[test]
fn an_upgrade_gives_a_whole_ring_or_nothing() {
    race(|census, reversed| {
        let weak = Retained::downgrade(&locked_ring(census, reversed));
        Box::new(move || drop(weak.upgrade().map(|a| next(&next(&a)))))
    });
}

#[test]
fn an_upgrade_of_a_reachable_object_never_fails() {
    race(|census, reversed| {
        let a = locked_ring(census, reversed);
        let weaks = [Retained::downgrade(&next(&a)), Retained::downgrade(&a)];
        Box::new(move || {
            let mut at = a;
            for weak in weaks {
                at = weak.upgrade().expect("a live node did not upgrade");
            }
            next(&at);
        })
    });
}

#[test]
fn an_uncounted_reader_keeps_the_ring() {
    race(|census, reversed| {
        let a = slot_ring(census, reversed);
        Box::new(move || {
            let pool = AutoreleasePool::new();
            let b = a.slot.get(&pool).expect("a live node lost its edge");
            drop(a);
            next(&next(&b));
        })
    });
}

#[test]
fn a_sweep_frees_a_block_only_after_its_value_and_its_weak_handles() {
    race(|census, with_weak| {
        let object = node(census, None);
        let weak = with_weak.then(|| Retained::downgrade(&object));
        Box::new(move || drop((object, weak)))
    });
}

#[test]
fn the_only_handle_gets_the_value_and_drops_it_at_once() {
    let ends: [fn(Retained<Node>); 3] = [
        drop,
        |only| assert!(Retained::into_inner(only).is_some()),
        |only| assert!(Retained::try_unwrap(only).is_ok()),
    ];
    for end in ends {
        super::model(3, move || {
            let census = Census::default();
            let only = Retained::tracked(value(&census, None));
            let collector = spawn(collect::now);
            end(only);
            assert_eq!(census.alive(), 0);
            collector.join().unwrap();
        });
    }
}

#[test]
fn a_handle_taken_from_a_slot_under_a_scan_is_the_only_one() {
    super::model(3, || {
        let census = Census::default();
        let parent = Retained::tracked(value(&census, None));
        parent.slot.set(Some(Retained::new(value(&census, None))));
        let collector = spawn(collect::now);
        assert!(Retained::into_inner(parent.slot.take().unwrap()).is_some());
        collector.join().unwrap();
        drop(parent);
        collect::now();
    });
}

/// The other thread's drain takes its nursery, which has one object of the ring.
#[test]
fn now_frees_a_ring_of_which_a_young_collection_has_a_part() {
    super::model(2, || {
        let census = Census::default();
        let first = Retained::tracked(value(&census, None));
        let second = value(&census, Some(first.retain()));
        let (made, is_made) = loom::sync::mpsc::channel();
        let other = spawn(move || {
            *first.locked.lock() = Some(Retained::tracked(second));
            drop((first, Retained::tracked(0_u8)));
            made.send(()).unwrap();
            crate::with_pool(|| ());
        });
        is_made.recv().unwrap();
        collect::now();
        assert_eq!(census.alive(), 0);
        other.join().unwrap();
    });
}
