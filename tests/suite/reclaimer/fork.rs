//! A reclaimer in a forked child, which does not have its thread.

use std::thread;

use autorelease::Reclaimer;

use super::{flush, stall};
use crate::common::fork::in_forked_child;
use crate::common::logger::{all_logged, logged_during};
use crate::common::{Drops, alone};

#[test]
fn a_child_and_its_child_drain_their_submissions_on_threads_of_their_own() {
    alone(|| {
        let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
        let mut pool = reclaimer.pool(1);
        let mut submit = |reclaimer: &Reclaimer, ids: std::ops::Range<u32>| {
            for id in ids.clone() {
                pool.alloc(drops.probe(id));
                flush(reclaimer, &mut pool);
            }
            assert_eq!(drops.ids(), Vec::from_iter(0..ids.end));
            assert!(!drops.threads().contains(&thread::current().id()));
        };
        in_forked_child(|| {
            submit(&reclaimer, 0..10);
            in_forked_child(|| {
                submit(&reclaimer, 10..20);
                reclaimer.shutdown().unwrap();
            });
        });
    });
}

#[test]
fn a_child_drains_what_was_waiting_and_reports_what_was_under_way() {
    let ends: [fn(Reclaimer); 3] = [
        drop,
        |reclaimer| reclaimer.shutdown().unwrap(),
        |reclaimer| {
            flush(&reclaimer, &mut reclaimer.pool(1));
        },
    ];
    alone(|| {
        logged_during(|| ());
        for end in ends {
            let (drops, reclaimer) = (Drops::new(), Reclaimer::spawn().unwrap());
            let mut pool = reclaimer.pool(1);
            let stalled = stall(&reclaimer);
            for id in 0..4 {
                pool.alloc(drops.probe(id));
                reclaimer.submit(&mut pool).unwrap();
            }
            let mut reclaimer = Some(reclaimer);
            in_forked_child(|| {
                end(reclaimer.take().unwrap());
                assert_eq!(drops.ids(), [0, 1, 2, 3]);
                assert!(all_logged().iter().any(|line| line.contains("forked")));
            });
            drop((stalled, reclaimer));
            assert_eq!(drops.ids(), [0, 1, 2, 3]);
        }
    });
}
