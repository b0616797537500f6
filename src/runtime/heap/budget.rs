//! How much free memory a thread may keep to itself.
//!
//! A thread that has freed what it allocated keeps to two fixed budgets. One that churns a large
//! heap would then spend its time refilling, so it may keep more, in proportion to what it
//! surely has alive.
//! Freeing that memory takes slow paths, which see the allowance shrink and give the excess back.
//! A thread sees that only when it frees, so one whose objects other threads free gets no allowance.
#![forbid(unsafe_code)]

use std::cell::Cell;

use super::page_cache::PAGE;

/// The bytes that a thread's active ranges may always cover together.
const RANGE_BYTES: usize = 88 << 10;
/// The bytes that its batches may always come to.
const BATCH_BYTES: usize = 48 << 10;
/// What a new batch may grow to, whatever the others have.
const LEAST_BATCH: usize = 512;
/// A thread that has taken this much has had a burst.
const BURST: usize = 128 << 10;
const LARGEST_ALLOWANCE: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Steady,
    /// It has taken [`BURST`] bytes.
    Burst,
    /// It has freed most of them again. Its batches now come to no more than what is left, so the
    /// last free leaves none open.
    WindingDown,
}

/// All in bytes.
pub(super) struct Budget {
    /// What the active ranges cover.
    ranges: Cell<usize>,
    /// What the batches come to at their goals, and the bins' blocks outside their ranges.
    batches: Cell<usize>,
    /// The most that one range may cover.
    range_limit: Cell<usize>,
    /// What the thread has taken from pages, less what it has returned.
    taken: Cell<usize>,
    /// Twice what it has lately returned in batches, less what it has taken since.
    churn: Cell<usize>,
    phase: Cell<Phase>,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self {
            ranges: Cell::new(0),
            batches: Cell::new(0),
            range_limit: Cell::new(PAGE),
            taken: Cell::new(0),
            churn: Cell::new(0),
            phase: Cell::new(Phase::Steady),
        }
    }

    /// The most that the thread can come to keep without taking a slow path.
    #[inline]
    pub(super) fn committed(&self) -> usize {
        self.ranges.get() + self.batches.get()
    }

    /// The least that can be alive of what the thread has allocated.
    #[inline]
    fn alive(&self) -> usize {
        self.taken.get().saturating_sub(self.committed())
    }

    /// What the ranges may have beyond their fixed budget. So may the batches.
    #[inline]
    fn allowance(&self) -> usize {
        self.alive().saturating_mul(4).min(self.churn.get())
    }

    #[inline]
    pub(super) fn needs_review(&self) -> bool {
        self.phase.get() == Phase::Burst && self.alive() == 0
            || !self.ranges_fit(0)
            || !self.batches_fit()
    }

    /// Returns whether a burst has just been freed.
    pub(super) fn end_burst(&self) -> bool {
        let ended =
            self.phase.get() == Phase::Burst && self.taken.get() < BURST && self.alive() == 0;
        if ended {
            self.phase.set(Phase::WindingDown);
        }
        ended
    }

    #[inline]
    pub(super) fn batches_fit(&self) -> bool {
        self.batches.get() <= BATCH_BYTES + self.allowance()
    }

    /// Whether the ranges would fit with `more` bytes added.
    #[inline]
    pub(super) fn ranges_fit(&self, more: usize) -> bool {
        self.ranges.get() + more <= RANGE_BYTES + self.allowance()
    }

    pub(super) fn range_limit(&self) -> usize {
        self.range_limit.get()
    }

    /// Doubles the limit if every range could double.
    pub(super) fn raise_range_limit_if_roomy(&self) {
        let doubled = PAGE.min(2 * self.range_limit.get().max(1));
        if self.ranges_fit(self.ranges.get() + doubled) {
            self.range_limit.set(doubled);
        }
    }

    /// Returns the new limit.
    pub(super) fn halve_range_limit(&self) -> usize {
        self.range_limit.update(|limit| limit / 2);
        self.range_limit.get()
    }

    /// What a new batch may grow to: a quarter of the remaining room, with some kept back for later
    /// batches.
    #[inline]
    pub(super) fn batch_limit(&self) -> usize {
        let room = (2 * BATCH_BYTES / 3 + self.allowance() / 16).saturating_sub(self.batches.get());
        let limit = LEAST_BATCH.max(room / 4);
        match self.phase.get() {
            Phase::WindingDown if self.taken.get() != 0 => limit.min(self.alive() / 2),
            _ => limit,
        }
    }

    pub(super) fn open_range(&self, span: usize) {
        self.ranges.update(|ranges| ranges + span);
    }

    pub(super) fn close_range(&self, span: usize) {
        self.ranges.update(|ranges| ranges - span);
    }

    #[inline]
    pub(super) fn open_batch(&self, goal: usize) {
        self.batches.update(|batches| batches + goal);
    }

    #[inline]
    pub(super) fn close_batch(&self, goal: usize) {
        self.batches.update(|batches| batches - goal);
    }

    pub(super) fn take(&self, bytes: usize) {
        self.taken.update(|taken| taken.saturating_add(bytes));
        self.churn.update(|churn| churn.saturating_sub(bytes));
        if self.taken.get() >= BURST {
            self.phase.set(Phase::Burst);
        } else if self.phase.get() == Phase::WindingDown {
            self.phase.set(Phase::Steady);
        }
    }

    #[inline]
    pub(super) fn give_back(&self, bytes: usize) {
        self.taken.update(|taken| taken.saturating_sub(bytes));
    }

    /// Like [`Budget::give_back`], for blocks that the thread has itself freed.
    #[inline]
    pub(super) fn give_back_freed(&self, bytes: usize) {
        self.give_back(bytes);
        self.churn
            .update(|churn| LARGEST_ALLOWANCE.min(churn + 2 * bytes));
    }
}
