//! Objects that other threads use.

use std::thread;

use autorelease::biased::is_biased;
use autorelease::{Retained, Slot};

use crate::common::{Drops, on_thread, scaled};
use crate::{new_biased, revoke};

#[test]
fn an_only_handle_moves_and_dies_without_a_revocation() {
    let drops = Drops::new();
    let bystander = new_biased(0);
    let probe = new_biased(drops.probe(1));
    let [mut written, unwrapped, taken, stored] = [1, 2, 3, 4].map(new_biased);
    let other = on_thread(|| {
        assert!(!is_biased(&probe));
        drop(probe);
        *Retained::get_mut(&mut written).unwrap() += 1;
        *Retained::make_mut(&mut written) += 1;
        assert_eq!(Retained::try_unwrap(unwrapped), Ok(2));
        assert_eq!(Retained::into_inner(taken), Some(3));
        assert_eq!(*Slot::new(stored).load(), 4);
        thread::current().id()
    });
    assert_eq!((drops.threads(), *written), (vec![other], 3));
    assert!(is_biased(&bystander) && is_biased(&written));
}

#[test]
fn another_thread_reads_the_exact_count_without_a_revocation() {
    let object = new_biased(1);
    let mut other = object.clone();
    let other = on_thread(|| {
        assert_eq!(other.retain_count(), 2);
        assert_eq!(Retained::get_mut(&mut other), None);
        Retained::try_unwrap(other).unwrap_err()
    });
    assert!(is_biased(&other));
}

#[test]
fn each_change_by_another_thread_revokes_every_object_and_keeps_the_count() {
    type Change = fn(Retained<u32>);
    let changes: [(Change, usize); 5] = [
        (drop, 1),
        (|handle| std::mem::forget((handle.clone(), handle)), 3),
        (|handle| drop(Retained::downgrade(&handle)), 1),
        (|handle| assert_eq!(Retained::into_inner(handle), None), 1),
        (|mut handle| *Retained::make_mut(&mut handle) = 0, 1),
    ];
    for (change, count) in changes {
        let (object, bystander) = (new_biased(7), new_biased(0));
        let other = object.clone();
        on_thread(|| change(other));
        assert!(!is_biased(&object) && !is_biased(&bystander));
        assert_eq!((*object, object.retain_count()), (7, count));
        assert_eq!(bystander.clone().retain_count(), 2);
        for _ in 1..count {
            // SAFETY: the change forgot that many handles.
            unsafe { Retained::decrement_strong_count(Retained::as_ptr(&object)) };
        }
    }
}

#[test]
fn the_last_release_drops_at_once_on_its_own_thread() {
    let drops = Drops::new();
    let object = new_biased(drops.probe(1));
    let handles = [object.clone(), object];
    let other = on_thread(|| {
        drop(handles);
        assert_eq!(drops.ids(), [1]);
        thread::current().id()
    });
    assert_eq!(drops.threads(), [other]);
}

#[test]
fn a_thread_goes_without_a_tag_twice_as_long_after_each_revocation() {
    let pauses = on_thread(|| {
        let mut object = new_biased(0);
        [(); 12].map(|()| {
            revoke(&object);
            let born_shared = |_: &u32| {
                object = Retained::new(0);
                !is_biased(&object)
            };
            (0..).take_while(born_shared).count()
        })
    });
    assert_eq!(pauses, std::array::from_fn(|n| 1024 << n.min(10)));
}

/// There are more threads than one record has tags.
#[test]
fn no_thread_inherits_the_objects_of_one_that_ended() {
    let mut objects: Vec<Retained<u32>> = Vec::new();
    for _ in 0..scaled(1_200, 600) {
        on_thread(|| {
            let own = new_biased(0);
            assert!(!objects.iter().any(is_biased));
            drop(objects.last().cloned());
            assert!(is_biased(&own), "an old tag's revocation took the new one");
            objects.push(own);
            objects.push(new_biased(0));
        });
    }
    assert!(objects.iter().all(|object| object.retain_count() == 1));
}
