//! `make_mut` and `CopyOnWrite`: Cocoa's `copy` and `mutableCopy`.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::path::Path;

use autorelease::{AutoreleasePool, CopyOnWrite, Retained, Weak, unsize};

use crate::common::panic_message;

#[test]
fn a_copy_is_a_new_equal_object_with_count_one() {
    fn check<T: ?Sized + CopyOnWrite + PartialEq + Debug>(value: &T) {
        let original = T::to_retained(value);
        let copy = T::to_retained(&original);
        assert_eq!((&*copy, copy.retain_count()), (value, 1));
        assert!(!Retained::ptr_eq(&original, &copy));
    }
    check(&vec![1, 2]);
    check::<[String]>(&["a".into(), "b".into()]);
    check("text");
    check(c"text");
    check(OsStr::new("text"));
    check(Path::new("some/file"));
}

#[test]
fn a_unique_object_is_written_in_place() {
    let mut text = Retained::<str>::from("abc");
    let address = text.as_ptr();
    Retained::make_mut(&mut text).make_ascii_uppercase();
    assert_eq!((&*text, text.as_ptr()), ("ABC", address));
}

#[test]
fn a_shared_object_is_copied_once_and_keeps_its_weak_handles() {
    let original = Retained::<[u8]>::from([1, 2]);
    let weak = Retained::downgrade(&original);
    let mut edited = original.retain();
    Retained::make_mut(&mut edited)[0] = 8;
    let address = edited.as_ptr();
    Retained::make_mut(&mut edited)[1] = 9;
    assert_eq!((&*edited, edited.as_ptr()), (&[8, 9][..], address));
    assert_eq!((&*original, original.retain_count()), (&[1, 2][..], 1));
    assert!(Retained::ptr_eq(&weak.upgrade().unwrap(), &original));
}

#[test]
fn a_value_with_only_weak_sharers_moves_and_is_not_cloned() {
    let mut names = Retained::new(vec!["a"]);
    let (buffer, weak) = (names.as_ptr(), Retained::downgrade(&names));
    assert_eq!(Retained::make_mut(&mut names).as_ptr(), buffer);
    assert!(weak.upgrade().is_none());
}

#[test]
fn a_pool_counts_as_a_sharer_until_it_drains() {
    let pool = AutoreleasePool::new();
    let pooled = pool.alloc_str("abc");
    let (mut early, mut late) = (pooled.retain(), pooled.retain());
    Retained::make_mut(&mut early).make_ascii_uppercase();
    assert_eq!((&*pooled, &*early), ("abc", "ABC"));
    let address = pooled.as_ptr();
    pool.drain();
    assert_eq!(Retained::make_mut(&mut late).as_ptr(), address);
}

trait Counter {
    fn next(&mut self) -> u32;
    fn copy(&self) -> Retained<dyn Counter>;
}

impl CopyOnWrite for dyn Counter {
    fn to_retained(this: &Self) -> Retained<Self> {
        this.copy()
    }
}

impl Counter for u32 {
    fn next(&mut self) -> u32 {
        *self += 1;
        *self
    }

    fn copy(&self) -> Retained<dyn Counter> {
        unsize!(Retained::new(*self) => dyn Counter)
    }
}

#[test]
fn a_trait_object_can_opt_in() {
    let mut first = 10.copy();
    let mut second = first.retain();
    assert_eq!(Retained::make_mut(&mut second).next(), 11);
    assert_eq!(Retained::make_mut(&mut second).next(), 12);
    let weak = Retained::downgrade(&first);
    assert_eq!(Retained::make_mut(&mut first).next(), 11);
    assert!(weak.upgrade().is_none());
}

#[test]
fn a_copy_that_has_other_handles_is_refused() {
    struct ReturnsItself(Weak<Self>);
    impl CopyOnWrite for ReturnsItself {
        fn to_retained(this: &Self) -> Retained<Self> {
            this.0.upgrade().unwrap()
        }
    }
    let original = Retained::new_cyclic(|me| ReturnsItself(me.clone()));
    let mut shared = original.retain();
    let message = panic_message(|| _ = Retained::make_mut(&mut shared));
    assert!(message.contains("has other handles"), "{message}");
    assert!(Retained::ptr_eq(&original, &shared));
    assert_eq!(original.retain_count(), 2);
}
