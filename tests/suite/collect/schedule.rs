//! When a collection runs. Shared objects appear only in tests that have a process to themselves.

use std::cell::{Cell, RefCell};
use std::thread;

use autorelease::collect::{self, Tracer};
use autorelease::{
    AutoreleasePool, DetachedPool, Object, OptionSlot, PoolIteratorExt, Retained, Trace, with_pool,
};

use crate::common::exit::system_thread;
use crate::common::{Drops, alone, on_drop, panic_message, quiet_panic, scaled};

/// More new objects than it takes to make a collection due in a small heap.
const PLENTY: usize = 130;

thread_local!(static TRACES: Cell<usize> = const { Cell::new(0) });

struct Node<P>(OptionSlot<Self>, P);

impl<P: 'static> Trace for Node<P> {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        TRACES.set(TRACES.get() + 1);
        self.0.trace(tracer);
    }
}

fn tie<P>(node: Retained<Node<P>>) -> Retained<Node<P>> {
    node.0.set(Some(node.retain()));
    node
}

fn local_cycle<P: 'static>(payload: P) -> Retained<Node<P>> {
    tie(Retained::tracked_local(Node(OptionSlot::empty(), payload)))
}

fn shared_cycle<P: Send + Sync + 'static>(payload: P) -> Retained<Node<P>> {
    tie(Retained::tracked(Node(OptionSlot::empty(), payload)))
}

/// Leaves this many garbage cycles on this thread.
fn litter(cycles: usize) -> Drops {
    let drops = Drops::new();
    (0..cycles).for_each(|_| drop(local_cycle(drops.probe(0))));
    drops
}

/// How many of plenty of garbage cycles are freed during `work`.
fn freed_by(work: impl FnOnce()) -> usize {
    let drops = litter(PLENTY);
    work();
    let freed = drops.ids().len();
    collect::now();
    freed
}

#[test]
fn every_explicit_drain_collects_when_it_is_due() {
    assert_eq!(freed_by(|| with_pool(|| ())), PLENTY);
    assert_eq!(freed_by(|| AutoreleasePool::scope(|_| ())), PLENTY);
    assert_eq!(freed_by(|| AutoreleasePool::new().drain()), PLENTY);
    assert_eq!(freed_by(|| DetachedPool::new().drain()), PLENTY);
    assert_eq!(freed_by(|| (0..1).for_each_pooled(1, |_, _| ())), PLENTY);
}

#[test]
fn dropping_or_clearing_a_pool_never_collects() {
    assert_eq!(freed_by(|| drop(AutoreleasePool::new())), 0);
    assert_eq!(freed_by(|| drop(DetachedPool::new())), 0);
    assert_eq!(freed_by(|| AutoreleasePool::new().clear()), 0);
}

#[test]
fn a_drain_leaves_a_little_garbage_and_now_does_not() {
    let drops = litter(63);
    with_pool(|| ());
    assert!(drops.ids().is_empty());
    let collection = collect::now();
    assert_eq!((collection.freed, drops.ids().len()), (63, 63));
    let text = collection.to_string();
    assert!(text.starts_with("examined 63 objects in ") && text.ends_with(": 63 freed, 0 stuck"));
}

#[test]
fn a_drain_does_not_collect_while_unwinding() {
    let unwind = || {
        let _drains = on_drop(|| with_pool(|| ()));
        with_pool(|| quiet_panic("work"));
    };
    assert_eq!(freed_by(|| drop(panic_message(unwind))), 0);
}

#[test]
fn a_drain_does_not_collect_inside_an_objects_destructor() {
    let drains = || on_drop(|| with_pool(|| ()));
    assert_eq!(freed_by(|| drop(Retained::new(drains()))), 0);
    let in_a_pool = || _ = AutoreleasePool::new().add(std::rc::Rc::new(drains()));
    assert_eq!(freed_by(in_a_pool), 0);
}

#[test]
fn a_collection_that_was_passed_over_stays_due() {
    let drops = litter(PLENTY);
    drop(Retained::new(on_drop(|| with_pool(|| ()))));
    with_pool(|| ());
    assert_eq!(drops.ids().len(), PLENTY);
}

#[test]
fn collection_starts_after_the_frame_has_closed() {
    let outer = AutoreleasePool::new();
    AutoreleasePool::scope(|inner| {
        litter(PLENTY);
        inner.add(local_cycle(on_drop(|| {
            drop(Retained::new(0).autorelease())
        })));
    });
    assert_eq!(outer.len(), 1);
}

#[test]
fn a_live_object_is_traced_about_once_in_each_generation() {
    let len = scaled(40_000, 10_000);
    let mut kept = Vec::new();
    (0..len).for_each_pooled(1, |_, _| kept.push(local_cycle(())));
    assert!((len..6 * len).contains(&TRACES.get()), "{}", TRACES.get());
}

#[test]
fn garbage_stays_bounded_in_a_loop_that_drains() {
    alone(|| {
        let drops = Drops::new();
        (0..5_000).for_each_pooled(1, |_, _| drop(local_cycle(drops.probe(0))));
        assert!(drops.ids().len() > 5_000 - PLENTY);
        collect::now();
        (0..5_000).for_each_pooled(1, |_, _| drop(shared_cycle(drops.probe(0))));
        assert!(drops.ids().len() > 10_000 - PLENTY);
    });
}

#[test]
fn any_threads_drain_collects_the_shared_objects_of_threads_that_have_ended() {
    alone(|| {
        let drops = Drops::new();
        let probes = Vec::from_iter((0..PLENTY).map(|_| drops.probe(0)));
        let maker = thread::spawn(|| probes.into_iter().for_each(|it| drop(shared_cycle(it))));
        maker.join().unwrap();
        with_pool(|| ());
        assert_eq!(drops.threads(), [thread::current().id(); PLENTY]);
    });
}

#[test]
fn shared_objects_from_many_short_threads_make_a_collection_due() {
    alone(|| {
        let drops = Drops::new();
        for _ in 0..200 {
            let probes = [0; 10].map(|id| drops.probe(id));
            thread::spawn(|| drop(probes.map(shared_cycle)))
                .join()
                .unwrap();
        }
        with_pool(|| ());
        assert_eq!(drops.ids().len(), 2_000);
    });
}

#[test]
fn another_thread_never_looks_at_local_objects() {
    let drops = litter(PLENTY);
    let other = thread::spawn(|| (with_pool(collect::now).examined, TRACES.get()));
    assert_eq!(other.join().unwrap(), (0, 0));
    assert!(drops.ids().is_empty());
}

#[test]
fn a_thread_collects_its_local_cycles_when_it_ends() {
    let (drops, id) = thread::spawn(|| (litter(3), system_thread()))
        .join()
        .unwrap();
    assert_eq!(drops.system_threads(), [id; 3]);
}

#[test]
fn a_panic_in_the_last_collection_does_not_end_the_process() {
    let worker = thread::spawn(|| {
        local_cycle(on_drop(|| quiet_panic("at exit")));
        litter(3)
    });
    assert_eq!(worker.join().unwrap().ids().len(), 3);
}

#[test]
fn a_cycle_that_a_destructor_makes_in_the_last_collection_is_freed_too() {
    let drops = Drops::new();
    let probe = drops.probe(1);
    let worker = thread::spawn(|| drop(local_cycle(on_drop(|| drop(local_cycle(probe))))));
    worker.join().unwrap();
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn a_thread_local_destructor_may_track_and_collect_before_or_after_the_crates_own() {
    thread_local!(static LATE: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) });
    alone(|| {
        for tracks_first in [false, true] {
            let drops = Drops::new();
            let [plain, tied] = [1, 2].map(|id| drops.probe(id));
            let worker = thread::spawn(move || {
                if tracks_first {
                    litter(1);
                }
                let work = on_drop(|| {
                    drop(Retained::tracked_local(Node(OptionSlot::empty(), plain)));
                    drop(shared_cycle(tied));
                    collect::now();
                });
                LATE.set(Some(Box::new(|| drop(work))));
                litter(1);
            });
            worker.join().unwrap();
            assert_eq!(drops.ids(), [1, 2]);
        }
    });
}

#[test]
fn a_tracked_container_of_plain_values_is_not_rescanned_too_often() {
    struct Item;
    impl Trace for Item {
        fn trace<'a>(&'a self, _: &mut Tracer<'a>) {
            TRACES.set(TRACES.get() + 1);
        }
    }
    const STEPS: usize = 40_000;
    let list = Retained::tracked_local(RefCell::new(Vec::new()));
    for _ in 0..STEPS {
        with_pool(|| {
            list.borrow_mut().push(Item);
            drop(Retained::tracked_local(0_u8));
        });
    }
    assert!((1..3 * STEPS).contains(&TRACES.get()), "{}", TRACES.get());
}
