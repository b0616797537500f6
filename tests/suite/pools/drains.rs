//! Which pool an object goes to, and what a drain does with it.

use std::cell::{Cell, RefCell};
use std::future;
use std::mem;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use autorelease::{AutoreleasePool, Object, Pooled, Retained, unsize, with_pool};

use super::a_pool_is_open;
use crate::common::{Drops, on_drop, on_leaky_thread, on_thread, temporary};

// Frames.

#[test]
fn autorelease_leaves_the_count_as_it_is() {
    let object = Retained::new(7);
    with_pool(|| {
        let handle = object.retain().autorelease();
        assert_eq!((*handle, handle.retain_count()), (7, 2));
        drop(handle);
        assert_eq!(object.retain_count(), 2);
    });
    assert_eq!(object.retain_count(), 1);
}

#[test]
fn only_an_explicit_autorelease_puts_an_object_in_a_pool() {
    let drops = Drops::new();
    let pool = AutoreleasePool::new();
    drop(Retained::new(drops.probe(1)).retain());
    assert_eq!(drops.ids(), [1]);
    assert!(pool.is_empty());
}

#[test]
fn autorelease_uses_the_newest_pool() {
    let drops = Drops::new();
    with_pool(|| {
        temporary(drops.probe(1));
        with_pool(|| temporary(drops.probe(2)));
        assert_eq!(drops.ids(), [2]);
        temporary(drops.probe(3));
    });
    assert_eq!(drops.ids(), [2, 3, 1]);
}

#[test]
fn each_thread_has_its_own_stack() {
    let drops = Drops::new();
    let pool = AutoreleasePool::new();
    on_thread(|| {
        assert!(!a_pool_is_open());
        with_pool(|| temporary(drops.probe(1)));
    });
    assert_eq!((drops.ids(), pool.len()), (vec![1], 0));
}

#[test]
fn what_is_added_to_an_outer_pool_outlives_an_inner_one() {
    let drops = Drops::new();
    let outer = AutoreleasePool::new();
    let inner = AutoreleasePool::new();
    let added = outer.add(Retained::new(drops.probe(1)));
    let made = outer.alloc(drops.probe(2));
    let copy = outer.alloc_copy(3);
    let slice = outer.alloc_slice_copy(&[4, 5]);
    let text = outer.alloc_str("six");
    let formatted = outer.alloc_fmt(format_args!("{}", *copy + 4));
    assert_eq!((outer.len(), inner.len()), (6, 0));
    inner.drain();
    assert_eq!(drops.ids(), [0; 0]);
    assert_eq!((added.id, made.id, *copy), (1, 2, 3));
    assert_eq!((&*slice, &*text, &*formatted), (&[4, 5][..], "six", "7"));
}

#[test]
fn borrows_stay_valid_as_the_pool_grows() {
    let pool = AutoreleasePool::new();
    let values: Vec<&usize> = (0..10_000).map(|n| Pooled::get(pool.alloc(n))).collect();
    assert!(values.into_iter().copied().eq(0..10_000));
}

#[test]
fn a_copy_in_a_pool_may_borrow_what_dies_before_the_drain() {
    let pool = AutoreleasePool::new();
    {
        let text = String::from("short lived");
        assert_eq!(*pool.alloc_copy(text.as_str()), "short lived");
        assert_eq!(pool.alloc_slice_copy(&[&text[..5], &text[6..]])[1], "lived");
    }
    pool.drain();
}

#[test]
fn formatting_into_a_pool_may_itself_use_the_pool() {
    let pool = AutoreleasePool::new();
    let nested = std::fmt::from_fn(|f| {
        (0..100).for_each(temporary);
        f.write_str(&pool.alloc_fmt(format_args!("{:>3}", pool.len() - 93)))
    });
    assert_eq!(&*pool.alloc_fmt(format_args!("<{nested}>")), "<  7>");
}

#[test]
fn other_threads_may_read_and_retain_what_a_pool_lends() {
    let drops = Drops::new();
    let kept = AutoreleasePool::scope(|pool| {
        let lent = pool.alloc(drops.probe(1));
        on_thread(move || lent.retain())
    });
    assert_eq!((kept.id, kept.retain_count(), drops.ids()), (1, 1, vec![]));
}

// Drains.

#[test]
fn a_drain_releases_newest_first() {
    let drops = Drops::new();
    AutoreleasePool::scope(|pool| {
        for id in 0..100 {
            match id % 3 {
                0 => temporary(drops.probe(id)),
                1 => _ = pool.alloc(drops.probe(id)),
                _ => _ = pool.add(unsize!(Retained::new(drops.probe(id)) => dyn Send)),
            }
            pool.alloc(id);
        }
        assert_eq!(drops.ids(), [0; 0]);
    });
    assert!(drops.ids().into_iter().eq((0..100).rev()));
}

#[test]
fn runs_of_one_type_end_where_another_type_or_a_held_handle_begins() {
    let drops = Drops::new();
    let held = AutoreleasePool::scope(|pool| {
        (0..5).for_each(|id| temporary(drops.probe(id)));
        (5..10).for_each(|id| temporary((0_u128, drops.probe(id))));
        let held = Retained::new((0_u128, drops.probe(20))).autorelease();
        (10..15).for_each(|id| temporary((0_u128, drops.probe(id))));
        (15..20).for_each(|id| _ = pool.alloc((0_u128, drops.probe(id))));
        held
    });
    assert!(drops.ids().into_iter().eq((0..20).rev()));
    drop(held);
    assert_eq!(drops.ids().last(), Some(&20));
}

#[test]
fn handles_held_while_the_buffer_moves_keep_their_places() {
    let drops = Drops::new();
    with_pool(|| {
        // The vectors leave the buffer no room to grow where it is.
        let autorelease = |id| Retained::new((drops.probe(id), vec![id; 64])).autorelease();
        drop(Vec::from_iter((0..5_000).map(autorelease)));
        assert_eq!(drops.ids(), [0; 0]);
    });
    assert!(drops.ids().into_iter().eq((0..5_000).rev()));
}

#[test]
fn n_autoreleases_send_n_releases() {
    let (plain, with_destructor) = (Retained::new(1), Retained::new(String::new()));
    with_pool(|| {
        for _ in 0..50 {
            plain.retain().autorelease();
            with_destructor.retain().autorelease();
        }
        assert_eq!(
            (plain.retain_count(), with_destructor.retain_count()),
            (51, 51)
        );
    });
    assert_eq!(
        (plain.retain_count(), with_destructor.retain_count()),
        (1, 1)
    );
}

#[test]
fn an_object_retained_elsewhere_survives_the_drain() {
    let drops = Drops::new();
    let kept = AutoreleasePool::scope(|pool| {
        let handle = Retained::new(drops.probe(1)).autorelease();
        [handle.retain(), pool.alloc(drops.probe(2)).retain()]
    });
    assert_eq!(kept.each_ref().map(Retained::retain_count), [1, 1]);
    assert_eq!(drops.ids(), [0; 0]);
    drop(kept);
    assert_eq!(drops.ids(), [1, 2]);
}

#[test]
fn converting_a_pooled_handle_retains_the_same_object() {
    let pool = AutoreleasePool::new();
    let pooled = pool.alloc(1);
    let kept: Retained<i32> = pooled.into();
    assert!(Retained::ptr_eq(&kept, &pooled.retain()));
    assert_eq!(kept.retain_count(), 2);
}

#[test]
fn clear_releases_everything_and_keeps_the_pools_place() {
    let drops = Drops::new();
    let mut outer = AutoreleasePool::new();
    temporary(drops.probe(1));
    let mut inner = AutoreleasePool::new();
    outer.clear();
    temporary(drops.probe(2));
    assert_eq!((drops.ids(), outer.len(), inner.len()), (vec![1], 0, 1));
    inner.clear();
    temporary(drops.probe(3));
    assert_eq!((drops.ids(), outer.len(), inner.len()), (vec![1, 2], 0, 1));
}

#[test]
fn the_same_drain_releases_what_destructors_autorelease_however_the_buffer_regrows() {
    let drops = Drops::new();
    let outer = AutoreleasePool::new();
    with_pool(|| {
        temporary(drops.probe(0));
        let drops = drops.clone();
        temporary(on_drop(move || {
            (1..5_000).for_each(|id| temporary(drops.probe(id)))
        }));
    });
    assert!(drops.ids().into_iter().eq((0..5_000).rev()));
    assert!(outer.is_empty());
}

#[test]
fn a_drain_goes_on_for_as_long_as_destructors_autorelease() {
    struct Relay(Rc<Cell<u32>>);
    impl Drop for Relay {
        fn drop(&mut self) {
            self.0.update(|left| left - 1);
            if self.0.get() > 0 {
                temporary(Relay(self.0.clone()));
            }
        }
    }
    crate::common::on_small_stack(|| {
        let left = Rc::new(Cell::new(50_000));
        with_pool(|| temporary(Relay(left.clone())));
        assert_eq!(left.get(), 0);
    });
}

#[test]
fn a_destructor_autoreleases_into_a_newer_pool_if_one_is_open() {
    let drops = Drops::new();
    let older = AutoreleasePool::new();
    let probe = drops.probe(1);
    older.alloc(on_drop(|| temporary(probe)));
    let newer = AutoreleasePool::new();
    older.drain();
    assert_eq!((drops.ids(), newer.len()), (vec![], 1));
}

#[test]
fn a_destructor_may_open_a_pool() {
    let drops = Drops::new();
    let [first, second, third] = [1, 2, 3].map(|id| drops.probe(id));
    with_pool(|| {
        temporary(on_drop(|| {
            temporary(third);
            with_pool(|| temporary(first));
            drop(second);
        }));
    });
    assert_eq!(drops.ids(), [1, 2, 3]);
}

#[test]
fn a_pool_that_a_destructor_leaves_open_is_the_top_afterwards() {
    let escaped = Rc::new(Cell::new(None));
    let place = escaped.clone();
    with_pool(|| temporary(on_drop(move || place.set(Some(AutoreleasePool::new())))));
    temporary(1);
    assert_eq!(escaped.take().unwrap().len(), 1);
    assert!(!a_pool_is_open());
}

#[test]
fn a_pool_may_own_the_guard_of_an_older_or_a_newer_pool() {
    let drops = Drops::new();
    let [older, owner, newer] = [1, 2, 3].map(|id| {
        let pool = AutoreleasePool::new();
        temporary(drops.probe(id));
        pool
    });
    owner.alloc(newer);
    owner.alloc(older);
    owner.drain();
    assert_eq!(drops.ids(), [1, 3, 2]);
    assert!(!a_pool_is_open());
}

// Handles that are still held.

#[test]
fn a_handle_held_past_the_drain_sends_the_release() {
    let drops = Drops::new();
    let handle = with_pool(|| Retained::new(drops.probe(1)).autorelease());
    assert_eq!(
        (handle.id, handle.retain_count(), drops.ids()),
        (1, 1, vec![])
    );
    drop(handle);
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn a_late_handle_does_not_take_the_place_of_a_newer_entry() {
    let drops = Drops::new();
    let autoreleased = |id| Retained::new(drops.probe(id)).autorelease();
    let from_an_earlier_pool = with_pool(|| autoreleased(1));
    let mut pool = AutoreleasePool::new();
    let from_before_the_clear = autoreleased(2);
    pool.clear();
    let current = autoreleased(3);
    drop((from_an_earlier_pool, from_before_the_clear, current));
    assert_eq!(drops.ids(), [1, 2]);
    pool.drain();
    assert_eq!(drops.ids(), [1, 2, 3]);
}

#[test]
fn the_order_of_a_drain_is_that_of_the_autoreleases_not_of_the_handles_ends() {
    let drops = Drops::new();
    with_pool(|| {
        let [a, b, c] = [1, 2, 3].map(|id| Retained::new(drops.probe(id)).autorelease());
        with_pool(|| drop((b, c, a)));
        assert_eq!(drops.ids(), [0; 0]);
    });
    assert_eq!(drops.ids(), [3, 2, 1]);
}

#[test]
fn a_handle_dropped_during_the_drain_releases_at_once_only_if_its_entry_has_passed() {
    let drops = Drops::new();
    with_pool(|| {
        let waiting = Retained::new(drops.probe(4)).autorelease();
        temporary(drops.probe(3));
        let holder = Retained::new(RefCell::new(None)).autorelease();
        let passed = Retained::new(drops.probe(1)).autorelease();
        holder.replace(Some((waiting, passed, drops.probe(2))));
    });
    assert_eq!(drops.ids(), [1, 2, 3, 4]);
}

#[test]
fn a_handle_outlives_a_frame_too_large_to_keep() {
    let drops = Drops::new();
    let nested: Vec<_> = (0..400)
        .map(|id| {
            let pool = AutoreleasePool::new();
            (0..513).for_each(temporary);
            (pool, Retained::new(drops.probe(id)).autorelease())
        })
        .collect();
    let handles: Vec<_> = nested.into_iter().rev().map(|(_, handle)| handle).collect();
    assert_eq!(drops.ids(), [0; 0]);
    drop(handles);
    assert!(drops.ids().into_iter().eq((0..400).rev()));
}

// Closing out of order.

#[test]
fn pools_close_in_any_order_and_the_newest_left_is_the_top() {
    let orders = (0..256_usize).map(|n| [n & 3, n >> 2 & 3, n >> 4 & 3, n >> 6]);
    for order in orders.filter(|order| (0..4).all(|pool| order.contains(&pool))) {
        let drops = Drops::new();
        let mut pools = [0, 1, 2, 3].map(|id| {
            let pool = AutoreleasePool::new();
            temporary(drops.probe(id));
            Some(pool)
        });
        for closing in order {
            let top = pools.iter().flatten().next_back().unwrap();
            let before = top.len();
            temporary(());
            assert_eq!(top.len(), before + 1, "{order:?}");
            pools[closing] = None;
        }
        assert_eq!(drops.ids(), order.map(|id| id as u32));
        assert!(!a_pool_is_open());
    }
}

#[test]
fn assigning_a_new_pool_in_a_loop_drains_the_one_before() {
    let drops = Drops::new();
    let mut pool = AutoreleasePool::new();
    for id in 0..100 {
        temporary(drops.probe(id));
        assert_eq!(pool.len(), 1);
        pool = AutoreleasePool::new();
        assert!(drops.ids().into_iter().eq(0..=id));
    }
}

#[test]
fn a_task_that_drains_first_leaves_a_later_tasks_objects_alone() {
    let drops = Drops::new();
    let task = async |id| {
        let pool = AutoreleasePool::new();
        let lent = pool.alloc(drops.probe(id));
        temporary(drops.probe(id + 1));
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        future::poll_fn(|_| polls.next().unwrap()).await;
        lent.id
    };
    let (mut a, mut b) = (pin!(task(10)), pin!(task(20)));
    let context = &mut Context::from_waker(Waker::noop());
    assert!(a.as_mut().poll(context).is_pending() && b.as_mut().poll(context).is_pending());
    assert_eq!(a.poll(context), Poll::Ready(10));
    assert_eq!(drops.ids(), [11, 10]);
    assert_eq!(b.poll(context), Poll::Ready(20));
    assert_eq!(drops.ids(), [11, 10, 21, 20]);
}

#[test]
fn a_forgotten_guard_keeps_its_objects_when_an_outer_pool_drains() {
    on_leaky_thread(|| {
        let drops = Drops::new();
        with_pool(|| {
            temporary(drops.probe(1));
            let inner = AutoreleasePool::new();
            inner.alloc(drops.probe(2));
            temporary(drops.probe(3));
            mem::forget(inner);
        });
        assert_eq!(drops.ids(), [1]);
    });
}

#[test]
fn a_guard_leaked_through_a_cycle_leaves_no_dangling_borrow() {
    on_leaky_thread(|| {
        let drops = Drops::new();
        let outer = AutoreleasePool::new();
        let pool = Rc::new(AutoreleasePool::new());
        pool.add(pool.clone());
        let lent = pool.alloc(drops.probe(1));
        outer.drain();
        with_pool(|| temporary(drops.probe(2)));
        assert_eq!(lent.id, 1);
        drop(pool);
        assert_eq!(drops.ids(), [2]);
    });
}

#[test]
fn a_forgotten_handle_leaks_its_own_object_alone() {
    on_leaky_thread(|| {
        let drops = Drops::new();
        with_pool(|| {
            temporary(drops.probe(1));
            mem::forget(Retained::new(drops.probe(2)).autorelease());
            temporary(drops.probe(3));
        });
        assert_eq!(drops.ids(), [3, 1]);
    });
}

// No pool.

#[test]
fn with_no_pool_the_handle_sends_the_release() {
    let drops = Drops::new();
    let handle = Retained::new(drops.probe(1)).autorelease();
    let later = AutoreleasePool::new();
    assert_eq!((handle.id, handle.retain_count()), (1, 1));
    drop(handle);
    assert_eq!((drops.ids(), later.len()), (vec![1], 0));
}

#[test]
fn try_autorelease_gives_the_object_back_if_no_pool_is_open() {
    let error = Retained::new(7).try_autorelease().unwrap_err();
    assert_eq!(
        error.to_string(),
        "no autorelease pool is open on this thread"
    );
    let object = error.into_inner();
    assert_eq!((*object, object.retain_count()), (7, 1));
    AutoreleasePool::scope(|pool| {
        assert_eq!(*object.try_autorelease().unwrap(), 7);
        assert_eq!(pool.len(), 1);
    });
    assert!(!a_pool_is_open());
}
