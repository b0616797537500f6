//! Two threads on one count word. With the `biased` feature, it starts out biased to the first.
#![forbid(unsafe_code)]

use super::spawn;
use super::value::{Census, Value};
use crate::{AutoreleasePool, Retained, Weak};

/// A biased count takes several steps, so there are far more schedules.
const PREEMPTIONS: usize = if cfg!(feature = "biased") { 3 } else { 5 };

/// The ways for another thread to use an object and let go of it.
const RIVALS: [fn(Retained<Value>); 4] = [
    |strong| assert_eq!(strong.read(), 1),
    |strong| {
        let weak = Retained::downgrade(&strong);
        drop(strong);
        assert!(weak.upgrade().is_none_or(|strong| strong.read() == 1));
    },
    |strong| {
        let weak = Retained::downgrade(&strong);
        drop(strong);
        let again = weak.upgrade();
        drop(weak);
        assert!(again.is_none_or(|strong| strong.read() == 1));
    },
    |strong| assert!(Retained::into_inner(strong).is_none_or(|value| value.read() == 1)),
];

fn new_object(census: &Census) -> Retained<Value> {
    #[cfg(feature = "biased")]
    crate::biased::enable().unwrap();
    Retained::new(census.value(1))
}

/// Runs `own` against each rival, and checks that every value dies once.
fn against_every_rival(own: fn(Retained<Value>)) {
    for rival in RIVALS {
        super::model(PREEMPTIONS, move || {
            let census = Census::default();
            let object = new_object(&census);
            let other = object.retain();
            let thread = spawn(move || rival(other));
            own(object);
            thread.join().unwrap();
            assert_eq!(census.alive(), 0);
        });
    }
}

#[test]
fn the_last_release_comes_after_every_use() {
    against_every_rival(|object| assert_eq!(object.read(), 1));
}

#[test]
fn a_drain_releases_as_a_handle_does() {
    against_every_rival(|object| assert_eq!(AutoreleasePool::new().add(object).read(), 1));
}

#[test]
fn get_mut_never_makes_a_second_accessor() {
    against_every_rival(|mut object| {
        if let Some(value) = Retained::get_mut(&mut object) {
            value.write(2);
        }
    });
}

#[test]
fn make_mut_writes_to_a_value_that_nobody_else_sees() {
    against_every_rival(|mut object| {
        Retained::make_mut(&mut object).write(2);
        assert_eq!((object.read(), object.retain_count()), (2, 1));
    });
}

#[test]
fn try_unwrap_takes_the_value_from_nobody() {
    against_every_rival(|object| {
        if let Ok(mut value) = Retained::try_unwrap(object) {
            value.write(2);
        }
    });
}

#[test]
fn into_inner_takes_the_value_from_nobody() {
    against_every_rival(|object| {
        if let Some(mut value) = Retained::into_inner(object) {
            value.write(2);
        }
    });
}

#[test]
fn into_inner_gives_the_value_to_exactly_one_caller() {
    super::model(PREEMPTIONS, || {
        let object = new_object(&Census::default());
        let other = object.retain();
        let thread = spawn(move || Retained::into_inner(other).is_some());
        assert_ne!(
            Retained::into_inner(object).is_some(),
            thread.join().unwrap()
        );
    });
}

#[test]
fn an_upgrade_during_new_cyclic_sees_nothing_or_the_whole_value() {
    super::model(PREEMPTIONS, || {
        let mut thread = None;
        let object = Retained::new_cyclic(|weak: &Weak<Value>| {
            let weak = weak.clone();
            thread = Some(spawn(move || weak.upgrade().map(|object| object.read())));
            Census::default().value(1)
        });
        assert!(matches!(thread.unwrap().join().unwrap(), None | Some(1)));
        assert_eq!(object.retain_count(), 1);
    });
}
