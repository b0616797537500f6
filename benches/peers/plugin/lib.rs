//! A shared library for the comparison to call into: thread-locals cost more in one.

use std::cell::RefCell;
use std::hint::black_box;

use autorelease::{AutoreleasePool, Retained};
use triomphe::Arc;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[unsafe(no_mangle)]
extern "C" fn ours_one(seed: usize) {
    black_box(Retained::new([seed; 3]));
}

#[unsafe(no_mangle)]
extern "C" fn peer_one(seed: usize) {
    black_box(Arc::new([seed; 3]));
}

#[unsafe(no_mangle)]
extern "C" fn ours_many(count: usize) {
    let pool = AutoreleasePool::new();
    (0..count).for_each(|seed| _ = black_box(pool.alloc([seed; 3])));
}

#[unsafe(no_mangle)]
extern "C" fn peer_many(count: usize) {
    thread_local!(static KEPT: RefCell<Vec<Arc<[usize; 3]>>> = const { RefCell::new(Vec::new()) });
    KEPT.with_borrow_mut(|kept| {
        (0..count).for_each(|seed| kept.push(black_box(Arc::new([seed; 3]))));
        kept.clear();
    });
}
