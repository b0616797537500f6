//! One thread collects while another mutates. No object that can be reached may lose an edge.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use autorelease::collect::Tracer;
use autorelease::{AutoreleasePool, OptionSlot, Retained, Trace, collect, trace_fields};
use parking_lot::Mutex;

use crate::common::{alone, scaled};

const PASSES: usize = scaled(40_000, 2_000);
const MOST_ALIVE: usize = 12;
const LOST: &str = "a reachable object lost an edge";

static ALIVE: AtomicUsize = AtomicUsize::new(0);

/// A lock, which a collection freezes, or a slot, which it cannot.
trait Link<N>: Trace + Default + Send + Sync {
    fn read(&self) -> Option<Retained<N>>;
    fn replace(&self, new: Option<Retained<N>>) -> Option<Retained<N>>;
}

impl<N: Send + Sync + 'static> Link<N> for Mutex<Option<Retained<N>>> {
    fn read(&self) -> Option<Retained<N>> {
        self.lock().clone()
    }

    fn replace(&self, new: Option<Retained<N>>) -> Option<Retained<N>> {
        std::mem::replace(&mut self.lock(), new)
    }
}

impl<N: Send + Sync + 'static> Link<N> for OptionSlot<N> {
    fn read(&self) -> Option<Retained<N>> {
        self.load()
    }

    fn replace(&self, new: Option<Retained<N>>) -> Option<Retained<N>> {
        self.swap(new)
    }
}

trait Kind: Sized + 'static {
    type Link: Link<Node<Self>>;
}

enum Locks {}
enum Slots {}

impl Kind for Locks {
    type Link = Mutex<Option<Retained<Node<Self>>>>;
}

impl Kind for Slots {
    type Link = OptionSlot<Node<Self>>;
}

struct Node<K: Kind> {
    next: K::Link,
    spare: K::Link,
}
trace_fields!(impl[K: Kind] Node<K> { next, spare });

impl<K: Kind> Drop for Node<K> {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

/// Returns one node of a new ring.
fn ring<K: Kind>(len: usize) -> Retained<Node<K>> {
    ALIVE.fetch_add(len, Relaxed);
    let node = || {
        Retained::tracked(Node::<K> {
            next: K::Link::default(),
            spare: K::Link::default(),
        })
    };
    let first = node();
    let mut last = first.retain();
    for _ in 1..len {
        let new = node();
        new.next.replace(Some(last));
        last = new;
    }
    first.next.replace(Some(last));
    first
}

/// Idles for anything from no time to about a pass, so that steps land in every phase of one.
fn dawdle() {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let turn = TURN.fetch_add(1, Relaxed);
    (0..(1 << (turn % 11)) - 1).for_each(|_| std::hint::spin_loop());
}

/// Repeats `step` for as long as another thread collects, and then checks that nothing is left.
fn beside_collections<S>(start: impl FnOnce() -> S, mut step: impl FnMut(S) -> S) {
    alone(|| {
        let mut state = start();
        let collector = thread::spawn(|| (0..PASSES).for_each(|_| _ = collect::now()));
        while !collector.is_finished() {
            // A step may make garbage faster than a pass frees it.
            if ALIVE.load(Relaxed) < MOST_ALIVE {
                state = step(state);
                dawdle();
            } else {
                thread::yield_now();
            }
        }
        collector.join().unwrap();
        drop(state);
        assert_eq!((collect::now().stuck, ALIVE.load(Relaxed)), (0, 0));
    });
}

/// The only outside handle retains the next node and releases its own.
fn hop<K: Kind>() {
    beside_collections(|| ring::<K>(3), |at| at.next.read().expect(LOST));
}

#[test]
fn a_thread_that_hops_along_a_ring_of_locks_keeps_it() {
    hop::<Locks>();
}

#[test]
fn a_thread_that_hops_along_a_ring_of_slots_keeps_it() {
    hop::<Slots>();
}

/// Two nodes take turns to own each other, so the outside handle moves and no count changes.
fn move_edges<K: Kind>() {
    let start = || {
        let owner = ring::<K>(1);
        owner.spare.replace(Some(ring(1)));
        owner
    };
    beside_collections(start, |owner| {
        let owned = owner.spare.replace(None).expect(LOST);
        owned.spare.replace(Some(owner));
        owned
            .next
            .replace(Some(owned.next.replace(None).expect(LOST)));
        owned
    });
}

#[test]
fn an_edge_that_moves_between_locks_is_never_lost() {
    move_edges::<Locks>();
}

#[test]
fn an_edge_that_moves_between_slots_is_never_lost() {
    move_edges::<Slots>();
}

/// The ring is garbage between upgrades, so each one races with its collection.
fn upgrade<K: Kind>() {
    let start = || Retained::downgrade(&ring::<K>(2));
    beside_collections(start, |weak| {
        let Some(node) = weak.upgrade() else {
            return start();
        };
        dawdle();
        let back = node.next.read().expect(LOST).next.read().expect(LOST);
        assert!(Retained::ptr_eq(&node, &back));
        weak
    });
}

#[test]
fn an_upgrade_gets_a_whole_ring_of_locks_or_nothing() {
    upgrade::<Locks>();
}

#[test]
fn an_upgrade_gets_a_whole_ring_of_slots_or_nothing() {
    upgrade::<Slots>();
}

#[test]
fn a_ring_that_only_a_pools_read_reaches_stays_whole() {
    beside_collections(OptionSlot::empty, |entrance| {
        entrance.set(Some(ring::<Slots>(3)));
        let pool = AutoreleasePool::new();
        let first = entrance.get(&pool).unwrap();
        entrance.set(None);
        (0..20).fold(first, |at, _| at.next.get(&pool).expect(LOST));
        entrance
    });
}

#[test]
fn a_reader_that_hops_from_pool_to_pool_keeps_its_ring() {
    beside_collections(
        || ring::<Slots>(3),
        |at| {
            let pool = AutoreleasePool::new();
            let next = at.next.get(&pool).expect(LOST);
            drop(at);
            next.next
                .with(|after| after.expect(LOST).next.load().expect(LOST))
        },
    );
}

/// Acts in the middle of a scan, as another thread could, whatever the scheduler does.
struct Meddler(Cell<Option<Box<dyn FnOnce()>>>);

impl Trace for Meddler {
    fn trace<'a>(&'a self, _: &mut Tracer<'a>) {
        self.0.take().into_iter().for_each(|act| act());
    }
}

#[test]
fn an_upgrade_in_the_middle_of_a_scan_saves_the_cycle() {
    struct Loop(Mutex<Option<Retained<Loop>>>);
    trace_fields!(Loop { 0 });

    let node = Retained::tracked_local(Loop(Mutex::default()));
    *node.0.lock() = Some(node.retain());
    let weak = Retained::downgrade(&node);
    drop(node);
    let (send, upgraded) = std::sync::mpsc::channel();
    let upgrade = Box::new(move || send.send(weak.upgrade()).unwrap());
    let _meddler = Retained::tracked_local(Meddler(Cell::new(Some(upgrade))));

    assert_eq!(collect::now().stuck, 0);
    let node = upgraded.try_recv().unwrap().unwrap();
    node.0.lock().take().expect(LOST);
}
