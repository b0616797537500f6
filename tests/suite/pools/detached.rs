//! Pools that are on no thread's stack.

use std::sync::Arc;
use std::thread;

use autorelease::{AutoreleasePool, DetachedPool, Object, Pooled, Retained, Slot};

use crate::common::allocator::calls_during;
use crate::common::{Drops, on_drop, on_thread, panic_message, quiet_panic};

#[test]
fn it_has_the_methods_of_a_pool_on_the_stack() {
    let (local, shared) = (7, Arc::new(1));
    let pool = DetachedPool::default();
    assert!(pool.is_empty());
    assert_eq!(pool.add(Arc::clone(&shared)).retain_count(), 2);
    assert_eq!(*pool.alloc(vec![2]), [2]);
    assert_eq!(**pool.alloc_copy(&local), 7);
    assert_eq!(*pool.alloc_slice_copy(&[3, 4]), [3, 4]);
    assert_eq!(Pooled::get(pool.alloc_str("five")), "five");
    let kept = pool.alloc_fmt(format_args!("{local}th")).retain();
    assert_eq!(format!("{pool:?}"), "DetachedPool { len: 6 }");
    pool.drain();
    assert_eq!((&*kept, kept.retain_count()), ("7th", 1));
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[test]
fn an_unused_pool_allocates_nothing() {
    assert_eq!(calls_during(|| drop(DetachedPool::new())), 0);
}

#[test]
fn clear_drain_and_drop_each_release_newest_first() {
    let ends: [fn(DetachedPool); 2] = [DetachedPool::drain, drop];
    for end in ends {
        let drops = Drops::new();
        let mut pool = DetachedPool::new();
        (0..3).for_each(|id| _ = pool.alloc(drops.probe(id)));
        pool.clear();
        assert_eq!((drops.ids(), pool.len()), (vec![2, 1, 0], 0));
        (3..5).for_each(|id| _ = pool.alloc(drops.probe(id)));
        end(pool);
        assert_eq!(drops.ids(), [2, 1, 0, 4, 3]);
    }
}

#[test]
fn each_add_is_one_release() {
    let object = Retained::new(1);
    let pool = DetachedPool::new();
    (0..100).for_each(|_| _ = pool.add(object.retain()));
    assert_eq!((pool.len(), object.retain_count()), (100, 101));
    pool.drain();
    assert_eq!(object.retain_count(), 1);
}

#[test]
fn autorelease_never_puts_anything_in_it() {
    let outer = AutoreleasePool::new();
    let detached = DetachedPool::new();
    Retained::new(1).autorelease();
    assert_eq!((outer.len(), detached.len()), (1, 0));
    outer.drain();
    assert!(Retained::new(2).try_autorelease().is_err());
}

#[test]
fn what_its_destructors_autorelease_goes_to_the_draining_threads_pool() {
    let drops = Drops::new();
    let (detached, probe) = (DetachedPool::new(), drops.probe(1));
    detached.alloc(on_drop(|| _ = Retained::new(probe).autorelease()));
    let outer = AutoreleasePool::new();
    detached.drain();
    assert_eq!((outer.len(), drops.ids()), (1, vec![]));
    outer.drain();
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn it_outlives_the_threads_that_filled_it_and_drains_where_it_ends() {
    let drops = Drops::new();
    let pool = (0..4).fold(DetachedPool::new(), |pool, id| {
        let (owned, read) = (drops.probe(2 * id), drops.probe(2 * id + 1));
        let filler = thread::spawn(move || {
            pool.alloc(owned);
            Slot::new(Retained::new(read)).get(&pool);
            pool
        });
        filler.join().unwrap()
    });
    assert!(drops.ids().is_empty());
    pool.drain();
    assert_eq!(drops.ids(), [7, 6, 5, 4, 3, 2, 1, 0]);
    assert_eq!(drops.threads(), [thread::current().id(); 8]);
}

#[test]
fn a_moved_pool_still_knows_what_it_has_read() {
    let slots = Vec::from_iter((0..5_000).map(|id| Slot::new(Retained::new(id))));
    let read_all = |pool: DetachedPool| {
        assert!(slots.iter().map(|slot| *slot.get(&pool)).eq(0..5_000));
        pool
    };
    let pool = read_all(DetachedPool::new());
    let entries = pool.len();
    let pool = on_thread(|| read_all(pool));
    assert_eq!(pool.len(), entries);
    pool.drain();
    let mut objects = slots.into_iter().map(Slot::into_inner);
    assert!(objects.all(|object| object.retain_count() == 1));
}

#[test]
fn a_pool_moved_into_anothers_place_does_not_inherit_its_reads() {
    let drops = Drops::new();
    let slot = Slot::new(Retained::new(drops.probe(1)));
    let mut pool = DetachedPool::new();
    slot.get(&pool);
    let first = std::mem::take(&mut pool);
    let read = slot.get(&pool);
    drop((first, slot));
    assert_eq!((read.id, drops.ids()), (1, vec![]));
}

#[test]
fn panicking_destructors_stop_nothing_and_the_first_panic_resumes() {
    let drops = Drops::new();
    let mut pool = DetachedPool::new();
    for id in 0..3 {
        pool.alloc(drops.probe(id));
        pool.alloc(on_drop(move || quiet_panic(format!("bomb {id}"))));
    }
    assert_eq!(panic_message(|| pool.clear()), "bomb 2");
    assert_eq!((drops.ids(), pool.len()), (vec![2, 1, 0], 0));

    pool.alloc(drops.probe(3));
    pool.alloc(on_drop(|| quiet_panic("while unwinding")));
    let message = panic_message(move || {
        let _owned = pool;
        quiet_panic("the cause");
    });
    assert_eq!((&*message, drops.ids()), ("the cause", vec![2, 1, 0, 3]));
}

#[test]
fn one_pool_may_own_another() {
    let drops = Drops::new();
    let (outer, inner) = (DetachedPool::new(), DetachedPool::new());
    inner.alloc(drops.probe(1));
    outer.alloc(std::sync::Mutex::new(inner));
    outer.alloc(drops.probe(2));
    outer.drain();
    assert_eq!(drops.ids(), [2, 1]);
}

#[test]
fn try_add_gives_the_object_back_rather_than_allocate_a_buffer() {
    let pool = DetachedPool::new();
    let error = pool.try_add(Retained::new(1)).unwrap_err();
    assert_eq!(error.to_string(), "the pool is at its capacity");
    let object = error.into_inner();
    assert_eq!((*object, object.retain_count(), pool.len()), (1, 1, 0));
}
