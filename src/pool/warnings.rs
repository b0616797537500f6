//! The two misuses that are logged: a pool that keeps growing, and an autorelease with no pool.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashSet;

use crate::sync::{at_exit, local};

type Site = &'static Location<'static>;

static THRESHOLD: AtomicUsize = AtomicUsize::new(1_000_000);

/// Sets how many entries a pool may hold before it logs a warning that says where it was opened.
///
/// It applies to the pools that any thread opens from now on. The default is a million, and
/// `usize::MAX` turns the warning off.
pub fn set_growth_warning(entries: usize) {
    THRESHOLD.store(entries, Ordering::Relaxed);
}

#[inline(always)]
pub(super) fn growth_threshold() -> usize {
    THRESHOLD.load(Ordering::Relaxed)
}

pub(super) fn pool_grew(opened_at: Site, threshold: usize) {
    log::warn!(
        target: "autorelease",
        "the pool opened at {opened_at} has grown past {threshold} entries; \
         if a loop fills it, open a pool inside the loop"
    );
}

struct Warned {
    sites: Cell<Option<ManuallyDrop<FxHashSet<Site>>>>,
    /// Spares a loop the lookup, and is all that is kept once the thread's exit work has run.
    last: Cell<Option<Site>>,
}

local! {
    static WARNED: Warned = Warned { sites: Cell::new(None), last: Cell::new(None) };
}

#[cold]
pub(super) fn no_pool(site: Site, type_name: &'static str) {
    let is_new = WARNED.with(|warned| {
        if warned.last.replace(Some(site)) == Some(site) {
            return false;
        }
        let sites = warned.sites.take();
        if sites.is_none() && !at_exit(forget_sites) {
            return true;
        }
        let mut sites = sites.unwrap_or_default();
        let is_new = sites.insert(site);
        warned.sites.set(Some(sites));
        is_new
    });
    if is_new {
        log::warn!(
            target: "autorelease",
            "{type_name} was autoreleased at {site} with no pool open, so its handle will \
             release it; wrap the work in with_pool"
        );
    }
}

fn forget_sites() {
    WARNED.with(|warned| drop(warned.sites.take().map(ManuallyDrop::into_inner)));
}
