//! A pool that outgrows the largest buffer of a 32-bit target.
//!
//! It is a binary of its own because it takes most of the address space, and is slow unless optimised.
#![cfg(target_pointer_width = "32")]

#[path = "suite/common/mod.rs"]
mod common;

use std::panic::{self, AssertUnwindSafe};

use autorelease::{AutoreleasePool, Object, Retained};

use crate::common::Drops;

/// At two words or more an entry, a buffer that doubles asks for over `isize::MAX` bytes by then.
const ENTRIES: usize = (1 << 27) + 1_000;

#[test]
fn a_huge_pool_grows_or_panics_and_then_releases_each_entry_once() {
    let drops = Drops::new();
    let objects = [0, 1, 2, 3].map(|id| Retained::new(drops.probe(id)));
    let pool = AutoreleasePool::new();
    let survivor = Retained::new(drops.probe(4)).autorelease();
    Retained::new(drops.probe(5)).autorelease();

    let mut added = 0;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        while added < ENTRIES {
            objects[added % objects.len()].retain().autorelease();
            added += 1;
        }
    }));
    assert!(outcome.is_ok() || added > ENTRIES / 4, "only {added} fit");
    assert_eq!(pool.len(), added + 2);
    let owed = objects.iter().map(|object| object.retain_count() - 1);
    assert_eq!(owed.sum::<usize>(), added);

    drop(pool);
    assert_eq!(objects.each_ref().map(Retained::retain_count), [1; 4]);
    assert_eq!((survivor.id, drops.ids()), (4, vec![5]));
    drop((survivor, objects));
    assert_eq!(drops.ids(), [5, 4, 0, 1, 2, 3]);
}
