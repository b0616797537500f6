//! The two misuses that are logged: a pool that keeps growing, and an autorelease with no pool.
#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::runtime::hooks::Site;
use crate::runtime::thread;

static THRESHOLD: AtomicUsize = AtomicUsize::new(1_000_000);

/// Sets how many releases a pool may put off before it logs a warning that says where it was opened.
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

/// How often each line has autoreleased with no pool, and whether that was logged.
type Sites = FxHashMap<Site, (usize, bool)>;

pub(super) struct ThreadState {
    /// Whether the logger is being given one of these warnings.
    logging: Cell<bool>,
    sites: RefCell<Sites>,
}

impl ThreadState {
    pub(super) const fn new() -> Self {
        Self {
            logging: Cell::new(false),
            sites: RefCell::new(Sites::with_hasher(FxBuildHasher)),
        }
    }
}

/// Logs a warning, unless it is the logger's own use of pools that has caused it.
fn warn(message: fmt::Arguments<'_>) {
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            thread::with(|local| local.pools.warnings.logging.set(false));
        }
    }
    if !thread::with(|local| local.pools.warnings.logging.replace(true)) {
        let _done = Done;
        log::warn!(target: "autorelease", "{message}");
    }
}

pub(super) fn pool_grew(opened_at: Site, threshold: usize) {
    warn(format_args!(
        "the pool opened at {opened_at} has grown past {threshold} entries; \
         if a loop fills it, open a pool inside the loop"
    ));
}

#[cold]
pub(super) fn no_pool(site: Site, type_name: &'static str) {
    let is_new = thread::with(|local| {
        let state = &local.pools.warnings;
        let mut sites = state.sites.borrow_mut();
        let (times, logged) = sites.entry(site).or_default();
        *times = times.saturating_add(1);
        !state.logging.get() && !std::mem::replace(logged, true)
    });
    if is_new {
        warn(format_args!(
            "{type_name} was autoreleased at {site} with no pool open, so its handle will \
             release it; wrap the work in with_pool"
        ));
    }
}

#[cfg(feature = "diagnostics")]
pub(crate) fn sites_without_pool() -> Vec<(Site, usize)> {
    thread::with(|local| {
        let sites = local.pools.warnings.sites.borrow();
        Vec::from_iter(sites.iter().map(|(&site, &(times, _))| (site, times)))
    })
}
