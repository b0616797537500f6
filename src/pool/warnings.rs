//! The two misuses that are logged: a pool that keeps growing, and an autorelease with no pool.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use crate::runtime::hooks::Site;
use crate::runtime::sync::{at_exit, local};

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

local! {
    static WARNING: Cell<bool> = Cell::new(false);
}

/// Logs a warning, unless it is the logger's own use of pools that has caused it.
fn warn(message: fmt::Arguments<'_>) {
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            WARNING.with(|warning| warning.set(false));
        }
    }
    if !WARNING.with(|warning| warning.replace(true)) {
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

/// How often each line has autoreleased with no pool, and whether that was logged.
type Sites = FxHashMap<Site, (usize, bool)>;

struct Unpooled {
    sites: RefCell<Option<ManuallyDrop<Sites>>>,
    /// All that is kept once the thread's exit work has run.
    last: Cell<Option<Site>>,
}

local! {
    static UNPOOLED: Unpooled = Unpooled { sites: RefCell::new(None), last: Cell::new(None) };
}

#[cold]
pub(super) fn no_pool(site: Site, type_name: &'static str) {
    let is_new = UNPOOLED.with(|unpooled| {
        let repeated = unpooled.last.replace(Some(site)) == Some(site);
        let mut sites = unpooled.sites.borrow_mut();
        if sites.is_none() && !at_exit(forget_sites) {
            return !repeated;
        }
        let (times, logged) = sites.get_or_insert_default().entry(site).or_default();
        *times = times.saturating_add(1);
        !WARNING.with(Cell::get) && !std::mem::replace(logged, true)
    });
    if is_new {
        warn(format_args!(
            "{type_name} was autoreleased at {site} with no pool open, so its handle will \
             release it; wrap the work in with_pool"
        ));
    }
}

fn forget_sites() {
    UNPOOLED.with(|unpooled| drop(unpooled.sites.take().map(ManuallyDrop::into_inner)));
}

#[cfg(feature = "diagnostics")]
pub(crate) fn sites_without_pool() -> Vec<(Site, usize)> {
    UNPOOLED.with(|unpooled| {
        let sites = unpooled.sites.borrow();
        sites
            .iter()
            .flat_map(|sites| sites.iter())
            .map(|(&site, &(times, _))| (site, times))
            .collect()
    })
}
