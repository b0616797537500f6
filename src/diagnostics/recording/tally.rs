//! Counts of objects and bytes, by type and by line, that threads update without sharing.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::runtime::hooks::Site;
use crate::runtime::sync::thread_number;

const SHARDS: usize = 8;
const CACHED: usize = 256;

/// One quantity's live, peak and total values.
///
/// A peak cannot be summed from threads' own, and one shared counter would make them queue. So
/// the peak is the number of tokens ever minted: what is made takes a token, what dies leaves
/// one in its thread's shard, and a token is minted only when no shard has one to spare.
#[derive(Default)]
pub(crate) struct Gauge {
    minted: AtomicU64,
    shards: [Shard; SHARDS],
}

#[derive(Default)]
#[repr(align(64))]
struct Shard {
    spare: AtomicU64,
    total: AtomicU64,
}

impl Gauge {
    fn add(&self, shard: usize, mut amount: u64) {
        self.shards[shard].total.fetch_add(amount, Relaxed);
        for step in 0..SHARDS {
            let take = |spare: u64| (spare != 0).then(|| spare.saturating_sub(amount));
            let spare = &self.shards[(shard + step) % SHARDS].spare;
            amount = amount.saturating_sub(spare.try_update(Relaxed, Relaxed, take).unwrap_or(0));
            if amount == 0 {
                return;
            }
        }
        self.minted.fetch_add(amount, Relaxed);
    }

    fn remove(&self, shard: usize, amount: u64) {
        self.shards[shard].spare.fetch_add(amount, Relaxed);
    }

    /// Live, peak and total.
    pub(crate) fn read(&self) -> [u64; 3] {
        let spare: u64 = self
            .shards
            .iter()
            .map(|shard| shard.spare.load(Relaxed))
            .sum();
        let total = self
            .shards
            .iter()
            .map(|shard| shard.total.load(Relaxed))
            .sum();
        let peak = self.minted.load(Relaxed);
        [peak.saturating_sub(spare), peak, total]
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) objects: Gauge,
    pub(crate) bytes: Gauge,
}

/// One line that makes one type.
pub(crate) struct AllocationSite {
    pub(crate) type_name: &'static str,
    pub(crate) site: Site,
    pub(crate) of_site: Tally,
    pub(crate) of_type: &'static Tally,
}

struct Makers {
    by_site: FxHashMap<(&'static str, Site), &'static AllocationSite>,
    by_type: FxHashMap<&'static str, &'static Tally>,
}

static MAKERS: RwLock<Makers> = RwLock::new(Makers {
    by_site: FxHashMap::with_hasher(FxBuildHasher),
    by_type: FxHashMap::with_hasher(FxBuildHasher),
});

/// The addresses of a type's name and a site, which are quicker to compare than their text.
type Key = (*const str, *const ());

thread_local! {
    static CACHE: [Cell<Option<(Key, &'static AllocationSite)>>; CACHED] =
        const { [const { Cell::new(None) }; CACHED] };
}

impl AllocationSite {
    pub(super) fn of(type_name: &'static str, site: Site) -> &'static Self {
        let key: Key = (ptr::from_ref(type_name), ptr::from_ref(site).cast());
        CACHE.with(|cache| {
            let line = &cache[(key.0.addr() ^ (key.1.addr() / 8)) % CACHED];
            if let Some((cached, maker)) = line.get()
                && ptr::eq(cached.0, key.0)
                && cached.1 == key.1
            {
                return maker;
            }
            let maker = Self::look_up(type_name, site);
            line.set(Some((key, maker)));
            maker
        })
    }

    #[cold]
    fn look_up(type_name: &'static str, site: Site) -> &'static Self {
        if let Some(maker) = MAKERS.read().by_site.get(&(type_name, site)) {
            return maker;
        }
        // So that the mode announces itself at the start, not at the first death.
        super::zombies::are_on();
        let makers = &mut *MAKERS.write();
        let of_type = makers
            .by_type
            .entry(type_name)
            .or_insert_with(|| Box::leak(Box::default()));
        makers.by_site.entry((type_name, site)).or_insert_with(|| {
            Box::leak(Box::new(Self {
                type_name,
                site,
                of_site: Tally::default(),
                of_type,
            }))
        })
    }

    pub(crate) fn all() -> Vec<&'static Self> {
        MAKERS.read().by_site.values().copied().collect()
    }

    pub(super) fn add(&self, bytes: usize) {
        self.count(bytes, Gauge::add);
    }

    pub(super) fn remove(&self, bytes: usize) {
        self.count(bytes, Gauge::remove);
    }

    #[inline(always)]
    fn count(&self, bytes: usize, change: impl Fn(&Gauge, usize, u64)) {
        let shard = thread_number() % SHARDS;
        for tally in [&self.of_site, self.of_type] {
            change(&tally.objects, shard, 1);
            change(&tally.bytes, shard, bytes as u64);
        }
    }
}
