//! The owner of a bias against its revokers. A lost update shows as a wrong count, and a missing
//! ordering as a race on the value. [`counts`](super::counts) also runs on biased objects.
#![forbid(unsafe_code)]

use loom::thread::JoinHandle;

use super::value::{Census, Value};
use super::{model, spawn};
use crate::runtime::header::bias;
use crate::{Retained, Slot, biased};

fn new_biased(census: &Census) -> Retained<Value> {
    biased::enable().unwrap();
    let object = Retained::new(census.value(1));
    assert!(biased::is_biased(&object));
    object
}

/// Starts a thread that reads the value and releases a handle, which takes a revocation unless it
/// is the last.
fn spawn_releaser(object: &Retained<Value>) -> JoinHandle<()> {
    let object = object.clone();
    spawn(move || assert_eq!(object.read(), 1))
}

/// Starts a thread that retains, and gives back both of its handles.
fn spawn_retainer(object: &Retained<Value>) -> JoinHandle<[Retained<Value>; 2]> {
    let object = object.clone();
    spawn(move || [object.clone(), object])
}

#[test]
fn a_revocation_loses_no_retain() {
    model(5, || {
        let object = new_biased(&Census::default());
        let revoker = spawn_retainer(&object);
        let _own = object.clone();
        let _others = revoker.join().unwrap();
        assert_eq!(object.retain_count(), 4);
    });
}

#[test]
fn a_revocation_loses_no_release() {
    model(3, || {
        let census = Census::default();
        let object = new_biased(&census);
        let own = object.clone();
        let revoker = spawn_releaser(&object);
        for handle in [own, object] {
            assert_eq!(handle.read(), 1);
        }
        revoker.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn two_revokers_make_one_word_shared_once() {
    model(1, || {
        let census = Census::default();
        let object = new_biased(&census);
        let (first, second) = (spawn_retainer(&object), spawn_releaser(&object));
        let own = object.clone();
        let others = first.join().unwrap();
        second.join().unwrap();
        assert_eq!(object.retain_count(), 4);
        drop((object, own, others));
        assert_eq!(census.alive(), 0);
    });
}

/// The second thread may find the tag retired, and so rely on the first one's wait.
#[test]
fn a_revocation_for_one_object_covers_another() {
    model(2, || {
        let census = Census::default();
        let (one, another) = (new_biased(&census), new_biased(&census));
        let (first, second) = (spawn_releaser(&one), spawn_retainer(&another));
        let _own = another.clone();
        first.join().unwrap();
        let _others = second.join().unwrap();
        assert_eq!((one.retain_count(), another.retain_count()), (1, 4));
    });
}

/// The owner releases its handle and ends, while that many other threads release theirs.
fn end_during_revocations(revokers: usize) {
    let census = Census::default();
    let owners_census = census.clone();
    let owner = spawn(move || {
        let object = new_biased(&owners_census);
        let revokers = Vec::from_iter((0..revokers).map(|_| spawn_releaser(&object)));
        assert_eq!(object.read(), 1);
        revokers
    });
    for revoker in owner.join().unwrap() {
        revoker.join().unwrap();
    }
    assert_eq!(census.alive(), 0);
}

#[test]
fn the_owner_may_end_during_a_revocation() {
    model(3, || end_during_revocations(1));
}

#[test]
fn the_owner_may_end_during_two_revocations() {
    model(1, || end_during_revocations(2));
}

/// The main thread takes the seat of an owner that has ended, perhaps while a revoker of the old
/// tag is still at work, and hands an object of its own to another revoker.
#[test]
fn a_late_revoker_leaves_the_next_owner_alone() {
    model(1, || {
        let census = Census::default();
        let owners_census = census.clone();
        let owner = spawn(move || {
            let object = new_biased(&owners_census);
            (spawn_releaser(&object), object)
        });
        let (late, old) = owner.join().unwrap();
        let object = new_biased(&census);
        assert!(!biased::is_biased(&old));
        let revoker = spawn_retainer(&object);
        let _own = object.clone();
        late.join().unwrap();
        let _others = revoker.join().unwrap();
        assert_eq!((old.retain_count(), object.retain_count()), (1, 4));
    });
}

/// A record has two generations here, so the third object's tag is from a new record.
#[test]
fn the_owner_may_take_a_new_tag_during_a_revocation() {
    model(2, || {
        let census = Census::default();
        let mut old = new_biased(&census);
        for _ in 0..2 {
            let revoker = spawn_retainer(&old);
            let _own = old.clone();
            let new = Retained::new(census.value(1));
            let _others = revoker.join().unwrap();
            assert_eq!(old.retain_count(), 4);
            drop(new);
            old = new_biased(&census);
        }
    });
}

#[test]
fn ending_all_bias_loses_no_count() {
    model(4, || {
        let object = new_biased(&Census::default());
        let other = object.clone();
        let ender = spawn(move || {
            bias::end();
            [other.clone(), other]
        });
        let _own = object.clone();
        let _others = ender.join().unwrap();
        assert_eq!(object.retain_count(), 4);
        assert!(!biased::is_biased(&Retained::new(0)));
    });
}

/// A biased word counts to four here.
#[test]
fn a_full_count_becomes_shared_during_a_revocation() {
    model(4, || {
        let object = new_biased(&Census::default());
        let _full = [object.clone(), object.clone()];
        let revoker = spawn_retainer(&object);
        let _own = object.clone();
        let _others = revoker.join().unwrap();
        assert_eq!(object.retain_count(), 6);
    });
}

#[test]
fn another_thread_may_put_a_biased_object_in_a_slot() {
    model(3, || {
        let census = Census::default();
        let object = new_biased(&census);
        let other = object.clone();
        let writer = spawn(move || drop(Slot::new(other)));
        assert_eq!(object.read(), 1);
        drop(object);
        writer.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}
