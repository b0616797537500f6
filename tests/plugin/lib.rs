//! A shared library with its own copy of the crate. `suite/process/plugins.rs` loads it.

#[path = "../suite/common/allocator.rs"]
pub mod allocator;
pub mod api;

use autorelease::{AutoreleasePool, Object, Retained, Slot};

use api::{Api, Value};

/// As with `Arc`, objects can cross only between copies whose allocators free each other's blocks.
#[global_allocator]
static ALLOCATOR: allocator::Checking = allocator::Checking;

#[unsafe(no_mangle)]
pub static TEST_PLUGIN_API: Api = Api {
    make,
    make_biased,
    // Through a function pointer, diagnostics would not learn this line.
    release: |object| Retained::release(object),
    drop,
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

/// This package gets the crate with the host's features, and cannot test for them. If the crate has
/// a `biased` module, the import in `make_biased` hides this one.
#[allow(dead_code)]
mod biased {
    pub fn enable() -> Result<(), &'static str> {
        Err("the feature is off")
    }

    pub fn is_biased<T>(_: &T) -> bool {
        false
    }
}

fn make_biased(n: usize) -> Retained<Value> {
    #[allow(unused_imports)]
    use autorelease::*;

    biased::enable().unwrap();
    let object = make(n);
    assert!(biased::is_biased(&object));
    object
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
