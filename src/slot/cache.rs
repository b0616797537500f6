//! What a pool remembers of the slots read into it, so that it takes no object twice.

use std::cell::{Cell, OnceCell, RefCell};

use rustc_hash::FxHashSet;

use crate::runtime::hazard;
use crate::runtime::header::HeaderPtr;

/// The objects that one frame has read by counting. A read that a hazard pointer protects is
/// found in the thread's hazard record instead, so most frames never allocate this set.
///
/// # Invariants
///
/// Whenever the frame can be read into, it has an entry with a count of each object in the set.
pub(crate) struct ReadCache {
    counted: OnceCell<Box<Counted>>,
    kept_room: Cell<u32>,
    /// Whether `counted` has any object, for the fast path of a read.
    in_use: Cell<bool>,
}

#[derive(Default)]
struct Counted {
    addresses: RefCell<FxHashSet<usize>>,
    /// How many objects the set promises to take without allocating.
    reserved: usize,
}

impl ReadCache {
    /// How many entries a real-time frame keeps for reads, beside those for its objects.
    pub(crate) const RESERVED_READS: usize = 64;

    pub(crate) const fn new() -> Self {
        Self {
            counted: OnceCell::new(),
            kept_room: Cell::new(0),
            in_use: Cell::new(false),
        }
    }

    /// A cache with which reads never allocate or wait, in a frame of up to `entries` entries, of which
    /// [`Self::RESERVED_READS`] are kept for reads.
    pub(crate) fn with_reserve(entries: usize) -> Self {
        hazard::prepare();
        let mut counted = Box::<Counted>::default();
        counted.addresses.get_mut().reserve(entries);
        counted.reserved = entries;
        Self {
            counted: OnceCell::from(counted),
            kept_room: Cell::new(Self::RESERVED_READS as u32),
            in_use: Cell::new(false),
        }
    }

    /// How many of the frame's free entries are still kept for reads, so objects may not take them.
    #[inline(always)]
    pub(crate) fn kept_room(&self) -> usize {
        self.kept_room.get() as usize
    }

    /// Forgets every read. A frame that was marked untidy calls this after its drain, and before
    /// it is read into again.
    #[inline]
    pub(crate) fn clear(&self) {
        self.in_use.set(false);
        if let Some(counted) = self.counted.get() {
            let mut addresses = counted.addresses.borrow_mut();
            let used = addresses.len();
            if used != 0 {
                let kept = counted.reserved.min(Self::RESERVED_READS);
                self.kept_room.set(kept as u32);
                addresses.clear();
                // Clearing takes time in proportion to the capacity.
                addresses.shrink_to(counted.reserved.max(2 * used));
            }
        }
    }

    /// Frees a cleared cache's table, unless it is reserved.
    pub(crate) fn shrink(&self) {
        if let Some(counted) = self.counted.get() {
            counted.addresses.borrow_mut().shrink_to(counted.reserved);
        }
    }

    /// About how much it has allocated.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.counted.get().map_or(0, |counted| {
            size_of::<Counted>() + counted.addresses.borrow().capacity() * size_of::<usize>()
        })
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.in_use.get()
    }

    #[inline]
    pub(crate) fn is_reserved(&self) -> bool {
        (self.counted.get()).is_some_and(|counted| counted.reserved != 0)
    }

    #[inline]
    pub(super) fn contains(&self, object: HeaderPtr) -> bool {
        let address = object.as_ptr().addr();
        (self.counted.get()).is_some_and(|counted| counted.addresses.borrow().contains(&address))
    }

    /// Returns whether the object is new to the frame.
    ///
    /// # Safety
    ///
    /// The frame is marked untidy. If the object is new, the caller adds an entry with a count of
    /// it before the frame is read into again.
    #[inline]
    pub(super) unsafe fn insert(&self, object: HeaderPtr) -> bool {
        let addresses = &self.counted.get_or_init(Box::default).addresses;
        let is_new = addresses.borrow_mut().insert(object.as_ptr().addr());
        self.in_use.set(true);
        self.kept_room
            .update(|kept| kept.saturating_sub(is_new.into()));
        is_new
    }
}
