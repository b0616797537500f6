//! Where a value lies in its block, and how large the block is.

use std::alloc::Layout;

use super::Header;
use crate::runtime::heap::Class;
use crate::runtime::hooks;

/// The layout of a dead value, kept where the value was for the `Weak` that frees the block.
///
/// # Invariants
///
/// It is a valid layout's size, above six bits that give the logarithm of its alignment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct SavedLayout(u64);

impl SavedLayout {
    /// A size that could be allocated leaves six bits to spare.
    #[inline(always)]
    pub(super) fn new(value: Layout) -> Self {
        Self((value.size() as u64) << 6 | u64::from(value.align().trailing_zeros()))
    }

    #[inline(always)]
    pub(super) fn get(self) -> Layout {
        // SAFETY: these are the size and alignment of the layout given to `new`.
        unsafe { Layout::from_size_align_unchecked((self.0 >> 6) as usize, 1 << (self.0 % 64)) }
    }
}

/// The count word's alignment, and so the least that a block has.
const MIN_ALIGN: usize = 8;

/// The size and alignment of a block, and the offset of the value in it.
///
/// # Invariants
///
/// - `align` is a power of two and at least [`MIN_ALIGN`]. `size` and `offset` are multiples of it.
/// - A header fits before `offset`. The value fits after it, and so does a [`SavedLayout`].
#[derive(Clone, Copy)]
pub(super) struct BlockLayout {
    size: usize,
    align: usize,
    offset: usize,
}

impl BlockLayout {
    #[inline(always)]
    pub(super) fn of(value: Layout) -> Self {
        Self::with_header(size_of::<Header>(), value)
    }

    /// Nothing here wraps: a value is at most `isize::MAX` bytes, aligned to at most 2^29.
    #[inline(always)]
    fn with_header(header: usize, value: Layout) -> Self {
        let aligned_to = |align: usize| {
            let round_up = |size: usize| (size + align - 1) & !(align - 1);
            let offset = round_up(header);
            let size = round_up(offset + value.size().max(size_of::<SavedLayout>()));
            Self {
                size,
                align,
                offset,
            }
        };
        // For a trait object, a predicted branch is quicker than arithmetic on the alignment.
        if value.align() <= MIN_ALIGN {
            aligned_to(MIN_ALIGN)
        } else {
            std::hint::cold_path();
            aligned_to(value.align())
        }
    }

    /// The block of a tracked object, which has a mark before its header.
    ///
    /// `HeaderPtr::release_no_drop` knows a value only by its class, and saves the layout of that
    /// class's largest value. Rounding up in the same way here makes the two agree.
    #[cfg(feature = "collect")]
    #[inline(always)]
    pub(super) fn of_tracked(value: Layout) -> Self {
        let value = no_drop_class(value).map_or(value, largest_value);
        Self::with_header(size_of::<super::Mark>() + size_of::<Header>(), value)
    }

    /// How far the value is from the start of the block.
    #[inline(always)]
    pub(super) fn offset(self) -> usize {
        self.offset
    }

    /// The layout to allocate, unless it is larger than `isize::MAX` bytes.
    #[inline(always)]
    pub(super) fn checked(self) -> Option<Layout> {
        Layout::from_size_align(self.size, self.align).ok()
    }

    /// # Safety
    ///
    /// A block with this layout has been allocated.
    #[inline(always)]
    pub(super) unsafe fn unchecked(self) -> Layout {
        // SAFETY: the allocation passed the same size and alignment through `checked`.
        unsafe { Layout::from_size_align_unchecked(self.size, self.align) }
    }
}

/// The largest layout for which [`no_drop_class`] gives `class`.
#[inline(always)]
pub(super) fn largest_value(class: Class) -> Layout {
    // SAFETY: a class's size is far below `isize::MAX`, and the alignment is a power of two.
    unsafe { Layout::from_size_align_unchecked(class.size() - size_of::<Header>(), MIN_ALIGN) }
}

/// The class of a block made for `value`, if `HeaderPtr::release_no_drop` can free it.
///
/// That function takes the block to start with the count word. So there must be no diagnostics
/// record before the word, and no padding for a value that is aligned more strictly than it.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn no_drop_class(value: Layout) -> Option<Class> {
    if hooks::ENABLED || value.align() > MIN_ALIGN {
        return None;
    }
    Class::of(BlockLayout::of(value).checked()?)
}
