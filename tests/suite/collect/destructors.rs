//! What users' code may do during a collection: destructors, and `Trace`s that panic or are wrong.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use autorelease::collect::{self, Tracer, Unlinked};
use autorelease::{Retained, Trace, trace_fields, with_pool};

use crate::common::{Drops, alone, panic_message, quiet_panic};

type Link<T> = RefCell<Option<Retained<T>>>;

/// `next` can be emptied and `fixed` cannot.
struct Node {
    name: String,
    next: Link<Node>,
    fixed: Option<Retained<Node>>,
    dying: Box<dyn Fn(&Node)>,
}
trace_fields!(Node { next, fixed });

impl Drop for Node {
    fn drop(&mut self) {
        (self.dying)(self);
    }
}

fn node(
    name: &str,
    fixed: Option<&Retained<Node>>,
    dying: impl Fn(&Node) + 'static,
) -> Retained<Node> {
    Retained::tracked_local(Node {
        name: name.into(),
        next: RefCell::default(),
        fixed: fixed.cloned(),
        dying: Box::new(dying),
    })
}

fn cycle(dying: impl Fn(&Node) + 'static) -> Retained<Node> {
    let node = node("alone", None, dying);
    node.next.replace(Some(node.retain()));
    node
}

/// Leaves a garbage cycle of two, in which "child" has a fixed edge to "parent".
fn family(child_dying: impl Fn(&Node) + 'static) {
    let parent = node("parent", None, |_| ());
    parent
        .next
        .replace(Some(node("child", Some(&parent), child_dying)));
}

#[test]
fn a_destructor_finds_a_valid_unlocked_peer_or_an_empty_field() {
    family(|child| {
        let parent = child.fixed.as_ref().unwrap();
        assert_eq!(parent.name, "parent");
        assert!(parent.next.borrow_mut().is_none());
    });
    cycle(|me| assert!(me.next.borrow().is_none()));
    assert_eq!(collect::now().freed, 3);
}

#[test]
fn a_peer_that_a_destructor_stores_away_lives_on_and_can_be_collected_again() {
    let stored = Rc::new(Cell::new(None));
    let store = stored.clone();
    family(move |child| store.set(child.fixed.clone()));
    let collection = collect::now();
    assert_eq!((collection.freed, collection.stuck), (1, 1));

    let parent = stored.take().unwrap();
    assert_eq!((&*parent.name, parent.retain_count()), ("parent", 1));
    parent.next.replace(Retained::downgrade(&parent).upgrade());
    drop(parent);
    assert_eq!(collect::now().freed, 1);
}

#[test]
fn a_destructor_cannot_upgrade_to_garbage_but_can_to_the_living() {
    let living = cycle(|_| ());
    let alive = Retained::downgrade(&living);
    family(move |child| {
        let parent = Retained::downgrade(child.fixed.as_ref().unwrap());
        assert!(parent.upgrade().is_none());
        assert!(alive.upgrade().unwrap().next.borrow().is_some());
    });
    assert_eq!(collect::now().freed, 2);
}

#[test]
fn a_cycle_that_a_destructor_makes_waits_for_the_next_collection() {
    fn breed(generations: u32) {
        if generations != 0 {
            cycle(move |_| breed(generations - 1));
        }
    }
    breed(3);
    assert_eq!([(); 4].map(|()| collect::now().freed), [1, 1, 1, 0]);
}

#[test]
fn a_collection_that_a_collections_destructor_starts_does_nothing() {
    cycle(|_| {
        with_pool(|| (0..2_000).for_each(|_| drop(cycle(|_| ()))));
        assert_eq!(collect::now(), collect::Collection::default());
        assert!(collect::cycles().cycles.is_empty());
    });
    assert_eq!([(); 2].map(|()| collect::now().freed), [1, 2_000]);
}

#[test]
fn a_shared_objects_destructor_may_track_and_collect_without_deadlock() {
    struct Shared(std::sync::Mutex<Option<Retained<Shared>>>, u32);
    trace_fields!(Shared { 0 });
    fn breed(generations: u32) {
        let node = Retained::tracked(Shared(None.into(), generations));
        *node.0.lock().unwrap() = Some(node.retain());
    }
    impl Drop for Shared {
        fn drop(&mut self) {
            if let Some(left) = self.1.checked_sub(1) {
                breed(left);
            }
            with_pool(collect::now);
        }
    }
    alone(|| {
        breed(1);
        assert_eq!([(); 3].map(|()| collect::now().freed), [1, 1, 0]);
    });
}

#[test]
fn an_ordinary_destructor_may_collect() {
    cycle(|_| ());
    node("plain", None, |_| assert_eq!(collect::now().freed, 1));
}

#[test]
fn every_destructor_runs_before_the_first_panic_resumes() {
    let order = Rc::new(RefCell::new(Vec::new()));
    for id in 0..5 {
        let order = order.clone();
        cycle(move |_| {
            order.borrow_mut().push(id.to_string());
            quiet_panic(id.to_string());
        });
    }
    let message = panic_message(|| _ = collect::now());
    assert_eq!((order.borrow().len(), &message), (5, &order.borrow()[0]));
    cycle(|_| ());
    let next = collect::now();
    assert_eq!((next.examined, next.freed), (1, 1));
}

#[test]
fn a_destructors_panic_leaves_the_drain_that_collected() {
    cycle(|_| quiet_panic("collected"));
    (0..2_000).for_each(|_| drop(cycle(|_| ())));
    assert_eq!(panic_message(|| with_pool(|| ())), "collected");
    assert_eq!(collect::now().examined, 0);
}

/// A lock whose content, when traced or unlinked, panics once a number of calls have passed.
struct Fused(
    parking_lot::Mutex<Fuse>,
    #[expect(dead_code, reason = "it is there to be dropped")] crate::common::Probe,
);
trace_fields!(Fused { 0 });

struct Fuse(Option<Retained<Fused>>);

thread_local!(static CALLS_LEFT: Cell<Option<u32>> = const { Cell::new(None) });

fn burn() {
    if CALLS_LEFT.replace(CALLS_LEFT.get().and_then(|left| left.checked_sub(1))) == Some(0) {
        quiet_panic("fuse");
    }
}

impl Trace for Fuse {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        self.0.trace(tracer);
        burn();
    }

    fn unlink(&mut self, unlinked: &mut Unlinked) {
        burn();
        self.0.unlink(unlinked);
    }
}

#[test]
fn a_panic_in_any_call_of_a_trace_unlocks_everything_and_loses_nothing() {
    alone(|| {
        for track in [Retained::tracked_local, Retained::tracked] {
            for calls in 0.. {
                let drops = Drops::new();
                let [living, first, second] = [0, 1, 2].map(|id| {
                    let node = track(Fused(Fuse(None).into(), drops.probe(id)));
                    node.0.lock().0 = Some(node.retain());
                    node
                });
                drop((first, second));
                CALLS_LEFT.set(Some(calls));
                let panicked = std::panic::catch_unwind(collect::now).is_err();
                assert_eq!(CALLS_LEFT.take().is_none(), panicked);

                assert!(living.0.try_lock().unwrap().0.is_some());
                assert_eq!(
                    Retained::downgrade(&living)
                        .upgrade()
                        .unwrap()
                        .retain_count(),
                    3
                );
                drop(living);
                collect::now();
                assert_eq!(drops.ids().len(), 3);
                if !panicked {
                    break;
                }
            }
        }
    });
}

#[test]
fn a_std_lock_is_not_poisoned_by_another_objects_trace() {
    struct Innocent(
        std::sync::Mutex<Option<Retained<Innocent>>>,
        std::sync::RwLock<()>,
    );
    trace_fields!(Innocent { 0, 1 });
    let innocent = Retained::tracked_local(Innocent(None.into(), ().into()));
    let _guilty = Retained::tracked_local(Fuse(None));
    CALLS_LEFT.set(Some(0));
    assert_eq!(panic_message(|| _ = collect::now()), "fuse");
    assert!(!innocent.0.is_poisoned() && !innocent.1.is_poisoned());
}

#[test]
fn a_std_lock_is_not_poisoned_by_another_objects_unlink() {
    alone(|| {
        let innocent = Retained::tracked_local(std::sync::Mutex::new(1));
        let guilty = Retained::tracked_local(Fused(Fuse(None).into(), Drops::new().probe(0)));
        guilty.0.lock().0 = Some(guilty.retain());
        drop(guilty);
        CALLS_LEFT.set(Some(1));
        assert_eq!(panic_message(|| _ = collect::now()), "fuse");
        assert!(!innocent.is_poisoned());
        assert_eq!(collect::now().freed, 1);
    });
}

/// When dropped it records that, or with no record panics.
struct Guard<'a>(Option<&'a Drops>, ());

impl std::ops::Deref for Guard<'_> {
    type Target = ();
    fn deref(&self) -> &() {
        &self.1
    }
}

impl std::ops::DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut () {
        &mut self.1
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        drop(self.0.unwrap_or_else(|| quiet_panic("guard")).probe(1));
    }
}

#[test]
fn any_number_of_guards_may_panic_while_thawing() {
    struct Guarded;
    impl Trace for Guarded {
        fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
            (0..3).for_each(|_| tracer.freeze(Some(Guard(None, ()))));
        }
    }
    let _object = Retained::tracked_local(Guarded);
    assert_eq!(panic_message(|| _ = collect::now()), "guard");
}

/// Reports each of its edges as often as it is told to.
struct Liar(RefCell<Repeated>, String);
trace_fields!(Liar { 0 });

struct Repeated(Option<Retained<Liar>>, usize);

impl Trace for Repeated {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        (0..self.1).for_each(|_| self.0.trace(tracer));
    }

    fn unlink(&mut self, unlinked: &mut Unlinked) {
        self.0.unlink(unlinked);
    }
}

#[test]
fn a_trace_that_miscounts_an_edge_never_frees_a_held_object() {
    for reports in 0..5 {
        let held = Retained::tracked_local(Liar(Repeated(None, reports).into(), "whole".into()));
        held.0.borrow_mut().0 = Some(held.retain());
        assert_eq!(collect::now().freed, 0);
        assert_eq!(held.1, "whole");
        // Two reports explain both counts, so the object looks like garbage.
        assert_eq!(held.0.borrow_mut().0.take().is_none(), reports == 2);
        assert_eq!(held.retain_count(), 1);
    }
}

#[test]
fn a_trace_that_visits_a_cell_twice_keeps_its_object() {
    struct Twice(parking_lot::Mutex<Option<Retained<Twice>>>);
    impl Trace for Twice {
        fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
            self.0.trace(tracer);
            self.0.trace(tracer);
        }
    }
    let node = Retained::tracked_local(Twice(None.into()));
    *node.0.lock() = Some(node.retain());
    let weak = Retained::downgrade(&node);
    drop(node);
    assert_eq!(collect::now().freed, 0);
    assert!(weak.upgrade().unwrap().0.lock().take().is_some());
}

#[test]
fn a_guard_that_panics_while_thawing_leaves_no_other_guard_dangling() {
    struct LetsGo(
        Drops,
        #[expect(dead_code, reason = "its drop counts")] crate::common::Probe,
    );
    thread_local!(static ROOT: Cell<Option<Retained<LetsGo>>> = const { Cell::new(None) });
    impl Trace for LetsGo {
        fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
            tracer.freeze(Some(Guard(Some(&self.0), ())));
            tracer.freeze(Some(Guard(None, ())));
            ROOT.take();
        }
    }
    alone(|| {
        let drops = Drops::new();
        ROOT.set(Some(Retained::tracked(LetsGo(
            drops.clone(),
            drops.probe(2),
        ))));
        assert_eq!(panic_message(|| _ = collect::now()), "guard");
        assert_eq!(drops.ids(), [1, 2]);
    });
}
