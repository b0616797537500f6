//! The objects that belong to one leak check.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::tally::AllocationSite;

/// What one line has made and left alive.
#[derive(Clone, Copy)]
pub(crate) struct Alive {
    pub(crate) maker: &'static AllocationSite,
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
}

pub(crate) struct Scope {
    alive: Mutex<FxHashMap<usize, Alive>>,
    /// The check that this one was started in. What is made here is made there too.
    outer: Option<Arc<Scope>>,
}

thread_local! {
    /// `run` empties it again, so it needs no destructor.
    static CURRENT: Cell<Option<ManuallyDrop<Arc<Scope>>>> = const { Cell::new(None) };
}

fn replace_current(scope: Option<Arc<Scope>>) -> Option<Arc<Scope>> {
    CURRENT
        .replace(scope.map(ManuallyDrop::new))
        .map(ManuallyDrop::into_inner)
}

fn current() -> Option<Arc<Scope>> {
    let scope = replace_current(None)?;
    replace_current(Some(Arc::clone(&scope)));
    Some(scope)
}

impl Scope {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            alive: Mutex::default(),
            outer: current(),
        })
    }

    /// Counts what this thread makes during `work`.
    pub(crate) fn run<R>(self: &Arc<Self>, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<Scope>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                replace_current(self.0.take());
            }
        }
        let _restore = Restore(replace_current(Some(Arc::clone(self))));
        work()
    }

    pub(crate) fn alive(&self) -> Vec<Alive> {
        let all = self.alive.lock();
        all.values()
            .filter(|alive| alive.objects != 0)
            .copied()
            .collect()
    }

    pub(super) fn add_to_current(
        maker: &'static AllocationSite,
        bytes: usize,
    ) -> Option<Arc<Self>> {
        let scope = current()?;
        scope.change(maker, |alive| {
            alive.objects += 1;
            alive.bytes += bytes;
        });
        Some(scope)
    }

    pub(super) fn remove(&self, maker: &'static AllocationSite, bytes: usize) {
        self.change(maker, |alive| {
            alive.objects -= 1;
            alive.bytes -= bytes;
        });
    }

    fn change(&self, maker: &'static AllocationSite, change: impl Fn(&mut Alive)) {
        let none = Alive {
            maker,
            objects: 0,
            bytes: 0,
        };
        for scope in std::iter::successors(Some(self), |scope| scope.outer.as_deref()) {
            change(
                scope
                    .alive
                    .lock()
                    .entry(ptr::from_ref(maker).addr())
                    .or_insert(none),
            );
        }
    }
}
