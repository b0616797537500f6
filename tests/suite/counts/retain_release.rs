//! Retain, release and weak handles, with no pool involved.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use autorelease::{Object, Retained, Weak};

use crate::common::{Drops, Probe, on_drop, on_thread, scaled};

#[test]
fn retain_and_release_change_the_count_at_once() {
    let first = Retained::new(7);
    assert_eq!(first.retain_count(), 1);
    let [second, third] = [first.retain(), Object::retain(&first)];
    assert_eq!(first.retain_count(), 3);
    Retained::release(second);
    assert_eq!(first.retain_count(), 2);
    Object::release(third);
    assert_eq!(Object::retain_count(&first), 1);
}

#[test]
fn every_thread_sees_the_same_count() {
    let object = Retained::new(7);
    let theirs = on_thread(|| object.retain());
    assert_eq!(object.retain_count(), 2);
    drop(theirs);
    assert_eq!(on_thread(|| object.retain_count()), 1);
}

#[test]
fn the_last_release_drops_the_value_before_it_returns_on_its_own_thread() {
    let drops = Drops::new();
    let first = Retained::new(drops.probe(1));
    let second = first.retain();
    Retained::release(first);
    assert_eq!(drops.ids(), [0; 0]);
    on_thread(|| {
        Retained::release(second);
        assert_eq!(drops.threads(), [thread::current().id()]);
    });
}

#[test]
fn a_graph_drops_in_the_order_that_arc_would_use() {
    macro_rules! order {
        ($pointer:ident) => {{
            struct Node {
                _first: Probe,
                _children: Vec<$pointer<Node>>,
                _last: Probe,
            }
            let drops = Drops::new();
            let mut nodes: Vec<$pointer<Node>> = Vec::new();
            for id in 0..500_u32 {
                let children = [id.wrapping_sub(1), id / 2, id / 3].into_iter();
                let children = children.filter_map(|child| nodes.get(child as usize).cloned());
                nodes.push($pointer::new(Node {
                    _first: drops.probe(2 * id),
                    _children: children.collect(),
                    _last: drops.probe(2 * id + 1),
                }));
            }
            drop(nodes);
            drops.ids()
        }};
    }
    assert_eq!(order!(Retained), order!(Arc));
}

#[test]
fn a_weak_handle_upgrades_only_until_the_count_is_zero() {
    let strong = Retained::new([1_u64; 3]);
    let weak = Retained::downgrade(&strong);
    assert_eq!(weak.upgrade().unwrap().retain_count(), 2);
    drop(strong);
    let _same_size: Vec<_> = (0..100).map(|_| Retained::new([2_u64; 3])).collect();
    assert!(weak.upgrade().is_none() && weak.clone().upgrade().is_none());
}

#[test]
fn a_destructor_cannot_upgrade_its_own_object() {
    struct Node(Weak<Node>, mpsc::Sender<bool>);
    impl Drop for Node {
        fn drop(&mut self) {
            self.1.send(self.0.upgrade().is_some()).unwrap();
        }
    }
    let (sender, upgraded) = mpsc::channel();
    drop(Retained::new_cyclic(|me| Node(me.clone(), sender)));
    assert_eq!(upgraded.try_recv(), Ok(false));
}

#[test]
fn racing_releases_and_upgrades_drop_each_value_once_and_revive_none() {
    let dead = Vec::from_iter((0..scaled(20_000, 2_000)).map(|_| AtomicUsize::new(0)));
    let dying = |count| {
        Retained::new(on_drop(move || {
            _ = AtomicUsize::fetch_add(count, 1, Ordering::SeqCst)
        }))
    };
    let ours: Vec<_> = dead.iter().map(dying).collect();
    let weaks: Vec<_> = ours.iter().map(Retained::downgrade).collect();
    let theirs = ours.clone();
    let start = Barrier::new(3);
    thread::scope(|scope| {
        for handles in [ours, theirs] {
            scope.spawn(|| {
                start.wait();
                drop(handles);
            });
        }
        start.wait();
        for (weak, dead) in weaks.into_iter().zip(&dead) {
            if let Some(_alive) = weak.upgrade() {
                assert_eq!(dead.load(Ordering::SeqCst), 0);
            }
        }
    });
    assert!(dead.iter().all(|count| count.load(Ordering::SeqCst) == 1));
}

#[test]
fn get_mut_never_succeeds_while_another_thread_swaps_between_strong_and_weak() {
    let mut ours = Retained::new(0);
    let mut theirs = ours.retain();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let swapper = scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let weak = Retained::downgrade(&theirs);
                drop(theirs);
                theirs = weak.upgrade().unwrap();
            }
            theirs
        });
        let unique = (0..scaled(200_000, 20_000)).any(|_| Retained::get_mut(&mut ours).is_some());
        done.store(true, Ordering::Relaxed);
        swapper.join().unwrap();
        assert!(!unique);
    });
}
