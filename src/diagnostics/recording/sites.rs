//! Allocation sites: the table of those that this copy of the crate has seen, and each thread's
//! cache of it.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::ptr;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lock::Lock;
use super::tally::Tally;
use super::{thread, zombies};
use crate::runtime::hooks::Site;

/// One line that makes one type.
///
/// Its objects may outlive the shared library that the line is in, so it has copies of the texts.
pub(crate) struct AllocationSite {
    pub(super) type_name: Box<str>,
    pub(super) line: Box<str>,
    pub(crate) of_site: Tally,
    pub(crate) of_type: Arc<Tally>,
}

/// A counted reference to a site. The outer count belongs to one thread's cache, so threads that
/// make objects at one line do not contend for it.
pub(super) type SiteRef = Arc<Arc<AllocationSite>>;

/// A site's type name and line. These point into this copy's library, so no record has one.
pub(crate) type Name = (&'static str, Site);

struct Table {
    by_name: FxHashMap<Name, Arc<AllocationSite>>,
    by_type: FxHashMap<&'static str, Arc<Tally>>,
}

impl Table {
    const EMPTY: Self = Self {
        by_name: FxHashMap::with_hasher(FxBuildHasher),
        by_type: FxHashMap::with_hasher(FxBuildHasher),
    };
}

static TABLE: Lock<Table> = Lock::new(Table::EMPTY);

const CACHE_LINES: usize = 256;

/// A direct-mapped cache of [`TABLE`]. It compares names by address, which is faster than by text.
pub(super) struct SiteCache([RefCell<Option<(Name, SiteRef)>>; CACHE_LINES]);

impl SiteCache {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self([const { RefCell::new(None) }; CACHE_LINES]))
    }
}

impl AllocationSite {
    pub(super) fn of(name @ (type_name, line): Name) -> SiteRef {
        let index = (type_name.as_ptr().addr() ^ (ptr::from_ref(line).addr() / 8)) % CACHE_LINES;
        thread::with(|state| {
            let cached = &state.sites.get_or_init(SiteCache::new).0[index];
            if let Some(((cached_type, cached_line), site)) = &*cached.borrow()
                && ptr::eq(*cached_type, type_name)
                && ptr::eq(*cached_line, line)
            {
                return Arc::clone(site);
            }
            let site = Arc::new(Self::look_up(name));
            cached.replace(Some((name, Arc::clone(&site))));
            site
        })
    }

    #[cold]
    fn look_up(name @ (type_name, line): Name) -> Arc<Self> {
        // So that the mode announces itself at the start, not at the first death.
        zombies::are_on();
        TABLE.with(|table| {
            let site = table.by_name.entry(name).or_insert_with(|| {
                Arc::new(Self {
                    type_name: type_name.into(),
                    line: line.to_string().into(),
                    of_site: Tally::default(),
                    of_type: Arc::clone(table.by_type.entry(type_name).or_default()),
                })
            });
            Arc::clone(site)
        })
    }

    /// Every site at which this copy of the crate has made an object.
    pub(crate) fn all() -> Vec<(Name, Arc<Self>)> {
        TABLE.with(|table| Vec::from_iter(table.by_name.clone()))
    }

    pub(super) fn add(&self, bytes: usize) {
        let shard = thread::shard();
        self.of_site.add(shard, bytes);
        self.of_type.add(shard, bytes);
    }

    pub(super) fn remove(&self, bytes: usize) {
        let shard = thread::shard();
        self.of_site.remove(shard, bytes);
        self.of_type.remove(shard, bytes);
    }
}

/// Empties the table. Each site is freed with the last record that refers to it.
pub(super) fn forget_all() {
    TABLE.with(|table| *table = Table::EMPTY);
}
