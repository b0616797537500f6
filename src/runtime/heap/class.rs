//! Size classes: every 8 bytes up to 128, then four to each doubling up to 8 KiB.

use std::alloc::Layout;

use crate::runtime::sync::MODEL;

const STEP: usize = 8;
const LAST_EVEN_STEP: usize = 128;
/// A page must have room for several blocks of this size, and `budget.rs` for one of each large class.
const LARGEST: usize = if MODEL { 256 } else { 8192 };
/// Classes that hold a multiple of 16 bytes are 16-aligned in their pages.
const MAX_ALIGN: usize = 16;

/// The size class of a block. For a sized type it is worked out at compile time.
///
/// # Invariants
///
/// The index is below [`Class::COUNT`].
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(crate) struct Class(usize);

impl Class {
    pub(crate) const COUNT: usize = Self::for_size(LARGEST).0 + 1;

    /// Every class.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    /// The class that serves `layout`, or `None` if the global allocator does.
    #[inline(always)]
    pub(crate) const fn of(layout: Layout) -> Option<Self> {
        if cfg!(feature = "slab") && layout.size() <= LARGEST && layout.align() <= MAX_ALIGN {
            // INVARIANT: `for_size` never falls as the size grows.
            Some(Self::for_size(layout.size()))
        } else {
            None
        }
    }

    #[inline(always)]
    const fn for_size(size: usize) -> Self {
        if size <= LAST_EVEN_STEP {
            return Self(size.div_ceil(STEP));
        }
        let shift = (size - 1).ilog2() as usize - 2;
        Self(4 * shift + ((size - 1) >> shift) - 7)
    }

    /// The size of this class's blocks.
    #[inline(always)]
    pub(crate) const fn size(self) -> usize {
        const SIZES: &[u16; Class::COUNT] = &{
            let (mut sizes, mut size) = ([0; _], 0);
            while size <= LARGEST {
                sizes[Class::for_size(size).0] = size as u16;
                size += STEP;
            }
            sizes
        };
        SIZES[self.index()] as usize
    }

    /// The fewest blocks that fill whole cache lines, and at least two of those. Threads that are
    /// given neighbouring groups of this many do not slow each other down.
    pub(crate) fn group(self) -> usize {
        let whole_lines = 64_usize >> self.size().trailing_zeros().min(6);
        whole_lines.max(128_usize.div_ceil(self.size()).next_power_of_two())
    }

    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        // SAFETY: by the type's invariant, the index is below `COUNT`.
        unsafe { std::hint::assert_unchecked(self.0 < Self::COUNT) };
        self.0
    }

    /// # Safety
    ///
    /// `index` came from [`Class::index`].
    #[inline(always)]
    pub(crate) const unsafe fn from_index(index: usize) -> Self {
        Self(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_gets_the_smallest_class_that_holds_and_aligns_it() {
        for size in 1..=LARGEST {
            let class = Class::for_size(size);
            assert!(class.0 < Class::COUNT);
            assert!(class.size() >= size, "{size}");
            assert!(Class(class.0 - 1).size() < size, "{size}");
            assert!(size % MAX_ALIGN != 0 || class.size().is_multiple_of(MAX_ALIGN));
        }
    }
}
