//! The objects that belong to one leak check.
#![forbid(unsafe_code)]

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lock::Lock;
use super::sites::{AllocationSite, Name};
use super::thread;

/// What one site has made and left alive.
#[derive(Clone, Copy, Default)]
pub(crate) struct Alive {
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
}

pub(crate) struct Scope {
    /// The key is the site's address. Only sites with live objects have an entry, and those
    /// objects keep the address from being reused.
    alive: Lock<FxHashMap<usize, Alive>>,
    /// The check that this one was started in. What is made here is made there too.
    outer: Option<Arc<Scope>>,
}

fn replace_current(scope: Option<Arc<Scope>>) -> Option<Arc<Scope>> {
    thread::with(|state| state.scope.replace(scope))
}

fn current() -> Option<Arc<Scope>> {
    thread::with(|state| state.scope.borrow().clone())
}

fn key(site: &AllocationSite) -> usize {
    std::ptr::from_ref(site).addr()
}

impl Scope {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            alive: Lock::new(FxHashMap::default()),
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

    /// The sites that have live objects. One that another copy of the crate recorded has no name.
    pub(crate) fn alive(&self) -> Vec<(Option<Name>, Alive)> {
        let mut alive = self.alive.with(|alive| alive.clone());
        if alive.is_empty() {
            return Vec::new();
        }
        let named = AllocationSite::all()
            .into_iter()
            .filter_map(|(name, site)| Some((Some(name), alive.remove(&key(&site))?)));
        let mut rows = Vec::from_iter(named);
        rows.extend(alive.into_values().map(|alive| (None, alive)));
        rows
    }

    /// Counts a new object in this thread's leak check, and returns the check if there is one.
    pub(super) fn add_to_current(site: &AllocationSite, bytes: usize) -> Option<Arc<Self>> {
        let scope = current()?;
        scope.change(site, |alive| {
            alive.objects += 1;
            alive.bytes += bytes;
        });
        Some(scope)
    }

    pub(super) fn remove(&self, site: &AllocationSite, bytes: usize) {
        self.change(site, |alive| {
            alive.objects -= 1;
            alive.bytes -= bytes;
        });
    }

    fn change(&self, site: &AllocationSite, change: impl Fn(&mut Alive)) {
        for scope in std::iter::successors(Some(self), |scope| scope.outer.as_deref()) {
            scope.alive.with(|all| {
                let alive = all.entry(key(site)).or_default();
                change(alive);
                if alive.objects == 0 {
                    all.remove(&key(site));
                }
            });
        }
    }
}
