//! Biased objects that pass between two copies of the crate.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use autorelease::Retained;
use autorelease::biased::is_biased;

use crate::common::plugin::File;
use crate::common::{alone, on_thread};
use crate::new_biased;

#[test]
fn a_copy_that_never_enabled_biasing_revokes_the_hosts_tags() {
    let (_library, plugin) = File::new("revoker").load();
    for round in 0..20 {
        let object = new_biased([round; 3]);
        (plugin.release)(new_biased([round; 3]));
        assert!(is_biased(&object));
        let other = object.clone();
        thread::scope(|scope| {
            // The first round's revoker is the owner's own thread.
            if round == 0 {
                (plugin.release)(other);
            } else {
                scope.spawn(|| (plugin.release)(other));
            }
            while is_biased(&object) {
                black_box(object.clone());
            }
        });
        assert_eq!(Retained::try_unwrap(object), Ok([round; 3]));
    }
}

#[test]
fn a_host_that_never_enabled_biasing_revokes_a_plugins_tag() {
    alone(|| {
        let (_library, plugin) = File::new("owner").load();
        let ((send, receive), stop) = (mpsc::channel(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                send.send((plugin.make_biased)(7)).unwrap();
                while !stop.load(Ordering::Relaxed) {
                    (plugin.release)((plugin.make)(0));
                }
            });
            let object = receive.recv().unwrap();
            let count = object.clone().retain_count();
            stop.store(true, Ordering::Relaxed);
            assert_eq!(count, 2);
            assert_eq!(Retained::try_unwrap(object), Ok([7; 3]));
        });
        assert!(!is_biased(&Retained::new(0)));
    });
}

#[test]
fn biased_objects_outlive_the_copy_that_made_them() {
    alone(|| {
        let file = File::new("unloaded");
        let objects = Vec::from_iter((0..3).map(|n| {
            let (_library, plugin) = file.load();
            on_thread(|| (plugin.make_biased)(n))
        }));
        assert!(!file.is_loaded());
        for (n, object) in objects.into_iter().enumerate() {
            assert_eq!(object.clone().retain_count(), 2);
            assert_eq!(Retained::try_unwrap(object), Ok([n; 3]));
        }
    });
}
