//! A manual release that would take a count owed to a pool is refused at the call.

use std::thread;

use autorelease::{AutoreleasePool, DetachedPool, Object, Retained, raw, with_pool};

use crate::common::{Drops, panic_message};

/// Checks that every call that spends a count is refused, and changes nothing.
///
/// # Safety
///
/// The object is alive, and pools are owed all of its `count` counts.
unsafe fn assert_refused<T: ?Sized + 'static>(object: *const T, count: usize) {
    // SAFETY: the object is alive, and none of the calls is carried out.
    unsafe {
        for message in [
            panic_message(|| raw::release(object)),
            panic_message(|| drop(raw::autorelease(object))),
            panic_message(|| Retained::decrement_strong_count(object)),
        ] {
            let counts = format!("count is {count}, with {count} release(s) pending");
            assert!(message.starts_with("over-release"), "{message}");
            assert!(message.contains(&counts), "{message}");
        }
        assert_eq!(raw::retain_count(object), count);
    }
}

#[test]
fn releasing_what_was_autoreleased_is_reported_at_that_call_and_not_at_the_drain() {
    let drops = Drops::new();
    let pool = AutoreleasePool::new();
    let (handle, made) = (Retained::new(drops.probe(1)), line!());
    let object = Retained::into_raw(handle);
    // SAFETY: the pool takes the only count.
    unsafe { raw::autorelease(object) };

    // SAFETY: it is refused.
    let (message, called) = (panic_message(|| unsafe { raw::release(object) }), line!());
    for part in [
        "over-release: release of a suite::common::Probe".into(),
        format!("called at {}:{called}:", file!()),
        format!("made at {}:{made}:", file!()),
    ] {
        assert!(message.contains(&part), "{message}");
    }
    assert!(drops.ids().is_empty());
    pool.drain();
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn every_way_into_a_pool_counts_as_pending() {
    let (pool, detached) = (AutoreleasePool::new(), DetachedPool::new());
    let pending = Retained::new(0).autorelease();
    let tried = Retained::new(0).try_autorelease().unwrap();
    let objects = [
        Retained::as_ptr(&pending.retain()),
        Retained::as_ptr(&tried.retain()),
        Retained::as_ptr(&pool.add(Retained::new(0)).retain()),
        Retained::as_ptr(&pool.alloc(0).retain()),
        Retained::as_ptr(&pool.alloc_copy(0).retain()),
        Retained::as_ptr(&detached.alloc(0).retain()),
        Retained::as_ptr(&detached.try_add(Retained::new(0)).unwrap().retain()),
    ];
    let text = Retained::as_ptr(&pool.alloc_str("a").retain());
    let formatted = Retained::as_ptr(&pool.alloc_fmt(format_args!("{pending}")).retain());
    let slice = Retained::as_ptr(&pool.alloc_slice_copy(&[1]).retain());
    // SAFETY: each has one count, which is its pool's.
    unsafe {
        objects.iter().for_each(|&object| assert_refused(object, 1));
        assert_refused(text, 1);
        assert_refused(formatted, 1);
        assert_refused(slice, 1);
    }
    assert_eq!(pool.len(), 8);
}

#[test]
fn releases_pending_on_other_threads_count() {
    let pool = AutoreleasePool::new();
    let handle = pool.alloc(0).retain();
    let other = thread::spawn(move || {
        let pool = AutoreleasePool::new();
        let object = Retained::as_ptr(&handle);
        pool.add(handle);
        // SAFETY: the two pools have its two counts.
        unsafe { assert_refused(object, 2) };
    });
    other.join().unwrap();
}

#[test]
fn a_handle_that_outlives_its_pool_is_still_owed_its_count() {
    let handle = Retained::new(0);
    let object = Retained::as_ptr(&handle);
    let stale = with_pool(|| handle.autorelease());
    // SAFETY: `stale` has the only count.
    unsafe { assert_refused(object, 1) };
    drop(stale);
}

#[test]
fn a_release_is_allowed_once_nothing_is_pending() {
    let drops = Drops::new();
    let handle = Retained::new(drops.probe(1));
    with_pool(|| drop(handle.retain().autorelease()));
    drop(with_pool(|| handle.retain().autorelease()));
    drop(handle.retain().autorelease());
    let mut pool = DetachedPool::new();
    pool.add(handle.retain());
    pool.clear();
    let handle = handle.try_autorelease().unwrap_err().into_inner();
    // SAFETY: the count from `into_raw`.
    unsafe { raw::release(Retained::into_raw(handle)) };
    assert_eq!(drops.ids(), [1]);
}
