//! The ends of threads, `fork`, and the end of biasing.

use std::sync::mpsc;
use std::thread;

use autorelease::biased::{self, EnableError, is_biased};
use autorelease::{Reclaimer, Retained};

use crate::common::exit::{TURNS, at_exit, take_turn};
use crate::common::{Drops, alone, on_thread};
use crate::new_biased;

#[test]
fn thread_local_destructors_count_old_and_new_objects() {
    for turn in TURNS {
        let drops = Drops::new();
        let (send, receive) = mpsc::channel();
        on_thread(|| {
            take_turn(turn);
            let (old, late) = (new_biased(drops.probe(1)), drops.probe(2));
            let second = old.clone();
            at_exit(move || {
                let new = Retained::new(late);
                drop((second, new.clone()));
                send.send([old.clone(), old, new]).unwrap();
            });
        });
        let objects = receive.recv().unwrap();
        assert_eq!(objects.each_ref().map(Retained::retain_count), [2, 2, 1]);
        drop(objects);
        assert_eq!(drops.ids(), [1, 2]);
    }
}

#[test]
fn a_reclaimer_ends_biasing_on_every_thread_for_good() {
    alone(|| {
        let own = new_biased(0);
        let turn = std::sync::Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                let object = new_biased(0);
                turn.wait();
                turn.wait();
                assert!(!is_biased(&object));
                assert!(!(0..5_000).any(|n| is_biased(&Retained::new(n))));
            });
            turn.wait();
            drop(Reclaimer::spawn().unwrap());
            turn.wait();
        });
        assert!(!is_biased(&own));
        assert!(matches!(biased::enable(), Err(EnableError::ReclaimerMade)));
        assert!(!on_thread(|| is_biased(&Retained::new(0))));
    });
}

#[test]
#[cfg(not(any(autorelease_asan, autorelease_tsan, autorelease_emulated)))]
fn a_forked_child_never_waits_for_an_owner_that_it_lacks() {
    use crate::common::fork::in_forked_child;

    alone(|| {
        let own = new_biased(0);
        crate::stress::while_the_owner_counts(|object| {
            for _ in 0..50 {
                in_forked_child(|| {
                    let before = object.retain_count();
                    assert_eq!(object.clone().retain_count(), before + 1);
                    assert!(is_biased(&own));
                    crate::revoke(&own);
                    assert!(!is_biased(&own));
                    assert!(on_thread(|| is_biased(&Retained::new(0))));
                });
            }
        });
    });
}
