//! Where a value lies in its block, and how large the block is.

use std::alloc::Layout;

use super::Header;
use crate::runtime::header::Counts;
use crate::runtime::heap::Class;

/// The layout of a dead value, kept where the value was for the `Weak` that frees the block.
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

const ALIGN: usize = 8;

/// The size and alignment of a block, and the offset of the value in it.
#[derive(Clone, Copy)]
pub(super) struct BlockLayout {
    pub(super) size: usize,
    pub(super) align: usize,
    pub(super) offset: usize,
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
        if value.align() <= ALIGN {
            aligned_to(ALIGN)
        } else {
            std::hint::cold_path();
            aligned_to(value.align())
        }
    }

    /// A tracked value is sized up to fill its plain class, because that class is all that
    /// `HeaderPtr::release_no_drop` can save of its layout.
    #[cfg(feature = "collect")]
    #[inline(always)]
    pub(super) fn of_tracked(value: Layout) -> Self {
        let value = no_drop_class(value).map_or(value, filling);
        Self::with_header(
            size_of::<crate::runtime::header::Mark>() + size_of::<Header>(),
            value,
        )
    }

    /// # Safety
    ///
    /// A block of this shape has been allocated.
    #[inline(always)]
    pub(super) unsafe fn layout(self) -> Layout {
        // SAFETY: `HeaderPtr::allocate_shape` checked the same size and alignment.
        unsafe { Layout::from_size_align_unchecked(self.size, self.align) }
    }
}

/// The largest layout whose plain class is `class`.
#[inline(always)]
pub(super) fn filling(class: Class) -> Layout {
    // SAFETY: a class's size is small, and a plain block's includes its prefix.
    unsafe { Layout::from_size_align_unchecked(class.size() - size_of::<Header>(), ALIGN) }
}

/// The class of a block made for `value`, if `HeaderPtr::release_no_drop` can free it.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn no_drop_class(value: Layout) -> Option<Class> {
    let shape = BlockLayout::of(value);
    let class = Class::of(Layout::from_size_align(shape.size, shape.align).ok()?);
    class.filter(|_| shape.offset == size_of::<Counts>())
}
