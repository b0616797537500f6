//! Counts of objects and bytes that threads update without sharing.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;
// The counts are statistics, and publish nothing.
use std::sync::atomic::Ordering::Relaxed;

use super::thread::SHARDS;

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

impl Tally {
    pub(super) fn add(&self, shard: usize, bytes: usize) {
        self.objects.add(shard, 1);
        self.bytes.add(shard, bytes as u64);
    }

    pub(super) fn remove(&self, shard: usize, bytes: usize) {
        self.objects.remove(shard, 1);
        self.bytes.remove(shard, bytes as u64);
    }
}
