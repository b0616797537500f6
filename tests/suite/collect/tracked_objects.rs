//! Where a tracked object differs from a plain one, and which cycles stay.
//!
//! Shared objects appear only in tests that have a process to themselves.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Mutex;

use autorelease::{
    AutoreleasePool, OptionSlot, Retained, Slot, Weak, collect, trace_fields, unsize,
};

use crate::common::{Drops, alone, logger::logged_during, panic_message, quiet_panic};

#[derive(Default)]
struct Node {
    next: OptionSlot<Node>,
    others: RefCell<Vec<Retained<dyn Any>>>,
    locked: Mutex<Option<Retained<Node>>>,
}
trace_fields!(Node {
    next,
    others,
    locked
});

fn cycle() -> Retained<Node> {
    let node = Retained::tracked_local(Node::default());
    node.next.set(Some(node.retain()));
    node
}

#[test]
fn an_object_in_no_cycle_dies_at_its_last_release() {
    struct Leaf(#[expect(dead_code, reason = "it is there to be dropped")] crate::common::Probe);
    trace_fields!(Leaf {});
    let drops = Drops::new();
    let leaf = Retained::tracked_local(Leaf(drops.probe(1)));
    let weak = Retained::downgrade(&leaf);
    assert_eq!((leaf.retain_count(), Retained::weak_count(&leaf)), (1, 1));
    drop(leaf);
    assert_eq!(drops.ids(), [1]);
    assert!(weak.upgrade().is_none());
    assert_eq!(collect::now().examined, 0);
}

#[test]
fn get_mut_never_succeeds() {
    assert!(Retained::get_mut(&mut Retained::tracked_local(1)).is_none());
}

#[test]
fn make_mut_moves_the_value_to_an_untracked_object() {
    let mut object = Retained::tracked_local(1);
    *Retained::make_mut(&mut object) += 1;
    assert_eq!(Retained::get_mut(&mut object), Some(&mut 2));
    assert_eq!(collect::now().examined, 0);
}

#[test]
fn the_last_handle_can_take_the_value_out() {
    assert_eq!(Retained::try_unwrap(Retained::tracked_local(1)), Ok(1));
    assert_eq!(Retained::into_inner(Retained::tracked_local(2)), Some(2));
    assert_eq!(collect::now().examined, 0);
}

#[test]
fn a_pools_entry_or_uncounted_read_keeps_a_cycle_until_the_drain() {
    let pool = AutoreleasePool::new();
    let added = pool.add(cycle());
    let read = cycle().next.get(&pool).unwrap();
    assert_eq!(collect::now().freed, 0);
    assert!(added.next.load().is_some() && read.next.load().is_some());
    drop(pool);
    assert_eq!(collect::now().freed, 2);
}

#[test]
fn a_cell_that_is_in_use_keeps_its_object() {
    let node = cycle();
    let pointer = Retained::as_ptr(&node);
    drop(node);
    // SAFETY: the cycle keeps the node until it is collected, which is after the last use.
    let node = unsafe { &*pointer };
    let borrowed = node.others.borrow();
    assert_eq!(collect::now().freed, 0);
    drop(borrowed);
    let locked = node.locked.lock();
    assert_eq!(collect::now().freed, 0);
    drop(locked);
    assert_eq!(collect::now().freed, 1);
}

#[test]
fn a_cycle_through_a_poisoned_lock_is_collected() {
    let node = Retained::tracked_local(Node::default());
    panic_message(|| {
        let mut guard = node.locked.lock().unwrap();
        *guard = Some(node.retain());
        quiet_panic("poison");
    });
    drop(node);
    assert_eq!(collect::now().freed, 1);
}

#[test]
fn a_cycle_through_an_untracked_object_is_not_seen() {
    let tracked = Retained::tracked_local(Node::default());
    let plain = Retained::new(Node::default());
    let weak = Retained::downgrade(&plain);
    plain.next.set(Some(tracked.retain()));
    tracked.next.set(Some(plain));
    drop(tracked);
    assert!(collect::cycles().cycles.is_empty());
    assert_eq!(collect::now().freed, 0);
    weak.upgrade().unwrap().next.take().unwrap();
}

#[test]
fn an_untracked_object_that_hangs_from_a_cycle_dies_with_it() {
    let drops = Drops::new();
    let plain = unsize!(Retained::new(drops.probe(1)) => dyn Any);
    cycle().others.borrow_mut().push(plain);
    assert_eq!((collect::now().freed, drops.ids()), (1, vec![1]));
}

#[test]
fn a_cycle_with_no_edge_to_empty_is_reported_and_left_whole() {
    struct Stuck {
        peer: Slot<dyn Any>,
    }
    trace_fields!(Stuck { peer });
    let nothing = || unsize!(Retained::new(()) => dyn Any);
    let node = Retained::tracked_local(Stuck {
        peer: Slot::new(nothing()),
    });
    let weak: Weak<Stuck> = Retained::downgrade(&node);
    node.peer.set(unsize!(node.retain() => dyn Any));
    drop(node);

    let warnings = logged_during(|| {
        let collection = collect::now();
        assert_eq!((collection.freed, collection.stuck), (0, 1));
    });
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].contains("collect::cycles()"), "{warnings:?}");
    assert!(
        collect::cycles()
            .to_string()
            .contains("Stuck.peer -> Stuck")
    );
    assert!((*weak.upgrade().unwrap().peer.swap(nothing())).is::<Stuck>());
    assert_eq!(weak.strong_count(), 0);
}

#[test]
fn a_pool_may_send_the_last_release_of_a_tracked_value_without_a_destructor() {
    fn round_trip<const WORDS: usize>() {
        let object = Retained::tracked_local([7_u64; WORDS]);
        let neighbour = Retained::tracked_local([9_u64; WORDS]);
        let weak = Retained::downgrade(&object);
        autorelease::AutoreleasePool::new().add(object);
        assert!(weak.upgrade().is_none());
        drop(weak);
        collect::now();
        assert_eq!(*neighbour, [9; WORDS]);
    }
    round_trip::<1>();
    round_trip::<16>();
    round_trip::<1000>();
    round_trip::<1023>();
}

struct Cyclic {
    me: Weak<Cyclic>,
    next: OptionSlot<Cyclic>,
}
trace_fields!(Cyclic { me, next });

type Make<'a> = &'a mut dyn FnMut(&Weak<Cyclic>) -> Cyclic;

const CYCLIC: [fn(Make<'_>) -> Retained<Cyclic>; 2] = [
    |make| Retained::tracked_cyclic(make),
    |make| Retained::tracked_local_cyclic(make),
];

#[test]
fn a_cyclic_object_upgrades_once_it_is_made_and_is_collected() {
    alone(|| {
        for track in CYCLIC {
            let object = track(&mut |me| {
                assert!(me.upgrade().is_none());
                assert_eq!(collect::now().examined, 0);
                Cyclic {
                    me: me.clone(),
                    next: OptionSlot::empty(),
                }
            });
            assert_eq!(
                (object.retain_count(), Retained::weak_count(&object)),
                (1, 1)
            );
            object.next.set(object.me.upgrade());
            drop(object);
            assert_eq!(collect::now().freed, 1);
        }
    });
}

#[test]
fn a_cyclic_object_whose_maker_panics_never_upgrades() {
    alone(|| {
        for track in CYCLIC {
            let mut kept = Weak::new();
            panic_message(|| {
                track(&mut |me| {
                    kept = me.clone();
                    quiet_panic("unborn")
                });
            });
            assert_eq!(collect::now().examined, 0);
            assert!(kept.upgrade().is_none());
            drop(kept);
            assert_eq!(collect::now().examined, 0);
        }
    });
}
