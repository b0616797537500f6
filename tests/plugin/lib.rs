//! A shared library with its own copy of the crate. `suite/process/plugins.rs` loads it.

use autorelease::{AutoreleasePool, Object, Retained, Slot};

pub type Value = [usize; 3];

/// What the library does, each with its own copy of the crate.
#[derive(Clone, Copy)]
pub struct Api {
    pub make: fn(usize) -> Retained<Value>,
    pub release: fn(Retained<Value>),
    pub make_slot: fn(usize) -> Slot<Value>,
    pub write: fn(&Slot<Value>, usize),
    /// Reads the slot, and lends what it read to the closure.
    pub read: fn(&Slot<Value>, &mut dyn FnMut(&Value)),
    /// Uses the heap, a pool, a slot and a stack extension, and keeps nothing.
    pub work: fn(),
    /// Autoreleases the object into a pool that only the thread's end drains.
    pub release_at_thread_exit: fn(Retained<Value>),
}

#[unsafe(no_mangle)]
pub static TEST_PLUGIN_API: Api = Api {
    make,
    release: drop,
    make_slot: |n| Slot::new(make(n)),
    write: |slot, n| slot.set(make(n)),
    read: |slot, look| AutoreleasePool::scope(|pool| look(&slot.get(pool))),
    work,
    release_at_thread_exit: |object| {
        std::mem::forget(AutoreleasePool::new());
        object.autorelease();
    },
};

fn make(n: usize) -> Retained<Value> {
    Retained::new([n; 3])
}

fn work() {
    struct Link(#[expect(dead_code, reason = "only dropped")] Option<Retained<Link>>);
    drop((0..1_000).fold(Link(None), |next, _| Link(Some(Retained::new(next)))));
    let slot = Slot::new(make(0));
    AutoreleasePool::scope(|pool| {
        slot.get(pool);
        slot.set(make(1));
        (0..2_000).for_each(|n: usize| _ = pool.alloc([n; 60]));
    });
}
