//! `process::exit` runs no object's destructor, so it cannot deadlock on the caller's locks.

use autorelease::AutoreleasePool;

use crate::common::{in_child, on_drop, temporary};

pub const CLEAN_EXIT: i32 = 42;

/// Exits under a lock that a pooled object's destructor needs. The status says whether it ran.
pub fn exit_under_a_lock() {
    static STATE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let needs_the_lock = || {
        on_drop(|| {
            if STATE.try_lock().is_none() {
                std::process::abort();
            }
        })
    };
    let pool = AutoreleasePool::new();
    pool.alloc(needs_the_lock());
    temporary(needs_the_lock());
    let _state = STATE.lock();
    std::process::exit(CLEAN_EXIT);
}

#[test]
fn exit_from_a_spawned_thread_leaves_its_open_pool_alone() {
    if let Some(child) = in_child(&[], || crate::common::on_thread(exit_under_a_lock)) {
        assert_eq!(child.status.code(), Some(CLEAN_EXIT), "{child:?}");
    }
}

#[test]
fn a_destructor_may_exit_in_the_middle_of_a_drain() {
    let drain = || autorelease::with_pool(|| temporary(on_drop(exit_under_a_lock)));
    if let Some(child) = in_child(&[], drain) {
        assert_eq!(child.status.code(), Some(CLEAN_EXIT), "{child:?}");
    }
}
