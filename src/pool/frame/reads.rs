//! What a frame remembers of the slots read into it, so that it adds no object twice.

use std::cell::Cell;

use super::{Frame, RESERVED_READS};
use crate::runtime::header::HeaderPtr;

impl Frame {
    #[inline(always)]
    pub(crate) fn last_read(&self) -> &Cell<Option<HeaderPtr>> {
        &self.last_read
    }

    #[inline(always)]
    pub(crate) fn counts_reads(&self) -> bool {
        self.counts_reads.get()
    }

    pub(crate) fn count_reads(&self) {
        self.counts_reads.set(true);
        self.untidy.set(true);
    }

    #[inline]
    pub(crate) fn has_counted(&self, object: HeaderPtr) -> bool {
        self.counted.borrow().contains(&object.as_ptr().addr())
    }

    /// Returns whether the object is new to the frame. If so, the caller must add its entry.
    #[inline]
    pub(crate) fn note_counted(&self, object: HeaderPtr) -> bool {
        self.untidy.set(true);
        let is_new = self.counted.borrow_mut().insert(object.as_ptr().addr());
        self.kept_for_reads
            .update(|kept| kept.saturating_sub(is_new.into()));
        is_new
    }

    #[inline]
    pub(super) fn forget_reads(&self) {
        self.counts_reads.set(false);
        let mut counted = self.counted.borrow_mut();
        let used = counted.len();
        if used != 0 {
            self.kept_for_reads.set(self.reserved.min(RESERVED_READS));
            counted.clear();
            // Clearing takes time in proportion to the capacity.
            counted.shrink_to(self.reserved.max(2 * used));
        }
    }
}
