//! Counting by hand, on the pointer from `Retained::into_raw`.

use std::fmt::Display;
use std::thread;

use autorelease::{AutoreleasePool, Retained, raw, unsize, with_pool};

use crate::common::{Drops, logger::logged_during, scaled};

#[test]
fn retain_adds_one_and_the_last_release_drops_the_value() {
    let drops = Drops::new();
    let object = Retained::into_raw(Retained::new(drops.probe(1)));
    // SAFETY: two releases, for the creation and the retain.
    unsafe {
        assert_eq!(raw::retain_count(object), 1);
        raw::retain(object);
        assert_eq!(raw::retain_count(object), 2);
        raw::release(object);
        assert_eq!((raw::retain_count(object), drops.ids().len()), (1, 0));
        raw::release(object);
    }
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn pointers_and_handles_share_one_count() {
    let handle = Retained::new(7);
    let weak = Retained::downgrade(&handle);
    let object = Retained::into_raw(handle.retain());
    // SAFETY: `from_raw` and the release match `into_raw` and the retain.
    unsafe {
        raw::retain(object);
        assert_eq!(handle.retain_count(), 3);
        assert!(Retained::ptr_eq(&Retained::from_raw(object), &handle));
        drop(handle);
        assert_eq!(weak.upgrade().as_deref(), Some(&7));
        raw::release(object);
    }
    assert!(weak.upgrade().is_none());
}

#[test]
fn each_autorelease_is_one_release_when_the_newest_pool_drains() {
    let drops = Drops::new();
    let object = Retained::into_raw(Retained::new(drops.probe(1)));
    // SAFETY: three autoreleases, for the creation and two retains.
    with_pool(|| unsafe {
        raw::autorelease(object);
        let inner = AutoreleasePool::new();
        for _ in 0..2 {
            raw::retain(object);
            assert_eq!(raw::autorelease(object).id, 1);
        }
        assert_eq!((raw::retain_count(object), inner.len()), (3, 2));
        inner.drain();
        assert_eq!((raw::retain_count(object), drops.ids().len()), (1, 0));
    });
    assert_eq!(drops.ids(), [1]);
}

#[test]
fn autorelease_with_no_pool_releases_through_its_result_and_names_the_call() {
    let drops = Drops::new();
    let object = Retained::into_raw(Retained::new(drops.probe(1)));
    let mut line = 0;
    let warnings = logged_during(|| {
        // SAFETY: it takes the count from `into_raw`.
        let (handle, here) = (unsafe { raw::autorelease(object) }, line!());
        line = here;
        assert!(drops.ids().is_empty());
        drop(handle);
    });
    assert_eq!((drops.ids(), warnings.len()), (vec![1], 1));
    assert!(warnings[0].contains(&format!("{}:{line}:", file!())));
}

#[test]
fn unsized_empty_and_overaligned_values_are_counted_alike() {
    fn count<T: ?Sized + 'static>(handle: Retained<T>) {
        let weak = Retained::downgrade(&handle);
        let object = Retained::into_raw(handle);
        // SAFETY: the release and the autorelease match the creation and the retain.
        with_pool(|| unsafe {
            raw::retain(object);
            raw::autorelease(object);
            assert_eq!(raw::retain_count(object), 2);
            raw::release(object);
            assert_eq!(weak.strong_count(), 1);
        });
        assert_eq!(weak.strong_count(), 0);
    }
    #[repr(align(4096))]
    struct Aligned;

    count(Retained::new(()));
    count(Retained::new(Aligned));
    count(Retained::<str>::from("text"));
    count(Retained::<[String]>::from(vec![String::from("a")]));
    count(unsize!(Retained::new(String::from("a")) => dyn Display));
}

#[test]
fn threads_count_by_hand_at_once() {
    let handle = Retained::new(0);
    thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| {
                let object = Retained::into_raw(handle.retain());
                for _ in 0..scaled(20_000, 2_000) {
                    // SAFETY: each retain is matched within the round.
                    with_pool(|| unsafe {
                        raw::retain(object);
                        raw::autorelease(object);
                        raw::retain(object);
                        raw::release(object);
                    });
                }
                // SAFETY: the count from `into_raw`.
                unsafe { raw::release(object) };
            });
        }
    });
    assert_eq!(handle.retain_count(), 1);
}
