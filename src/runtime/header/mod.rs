//! The memory of one object: padding, then the prefix with its counts, then the value.
//!
//! Handles point at the value, and the prefix is always just before it. So finding the counts
//! takes neither the value's alignment nor a live value, sized or not. A tracked object has its
//! [`Mark`] before the prefix.

mod count;
mod layout;
mod mark;
mod tracked;

use std::alloc::Layout;
use std::ptr::NonNull;

pub(crate) use layout::no_drop_class;
use layout::{BlockLayout, SavedLayout, filling};

use crate::runtime::heap::{self, Class};
use crate::runtime::hooks::{Origin, Record};
use crate::runtime::sync::model_free;
pub(crate) use count::Counts;
pub(crate) use mark::Mark;

#[repr(C)]
struct Header {
    record: Record,
    counts: Counts,
}

/// Refuses a length whose object would not fit in the address space.
#[cold]
#[track_caller]
pub(crate) fn too_large() -> ! {
    panic!("capacity overflow: the object would be larger than isize::MAX bytes")
}

/// The address of an object's prefix, whatever its type. It holds no count.
///
/// It is `pub` because a hidden method of `Object` returns it; users cannot name it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct HeaderPtr(NonNull<Header>);

impl HeaderPtr {
    /// Allocates a block with these counts, and room for a value that the caller writes.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn allocate(origin: Origin, value: Layout, counts: Counts, zeroed: bool) -> Self {
        Self::allocate_shape(origin, BlockLayout::of(value), counts, zeroed)
    }

    #[inline(always)]
    fn allocate_shape(origin: Origin, shape: BlockLayout, counts: Counts, zeroed: bool) -> Self {
        let Ok(layout) = Layout::from_size_align(shape.size, shape.align) else {
            too_large()
        };
        // SAFETY: a shape is not empty and is a multiple of its alignment, and it has room for
        // an aligned prefix before `offset`.
        unsafe {
            let head = Self::of(heap::alloc(layout, zeroed).add(shape.offset));
            let record = Record::born(origin, shape.size);
            head.0.write(Header { record, counts });
            head
        }
    }

    /// # Safety
    ///
    /// `value` is the value address of an allocated block, derived from [`HeaderPtr::value`].
    #[inline(always)]
    pub(crate) unsafe fn of<T: ?Sized>(value: NonNull<T>) -> Self {
        // SAFETY: the prefix ends where the value starts.
        Self(unsafe { value.cast::<Header>().sub(1) })
    }

    #[inline(always)]
    pub(crate) fn as_ptr(self) -> *mut () {
        self.0.as_ptr().cast()
    }

    /// # Safety
    ///
    /// `pointer` came from [`HeaderPtr::as_ptr`].
    #[inline(always)]
    pub(crate) unsafe fn from_ptr(pointer: *mut ()) -> Self {
        // SAFETY: it was not null then.
        Self(unsafe { NonNull::new_unchecked(pointer.cast()) })
    }

    #[inline(always)]
    pub(crate) fn value(self) -> NonNull<u8> {
        // SAFETY: an offset from an address in a block cannot wrap to zero.
        unsafe { NonNull::new_unchecked(self.0.as_ptr().wrapping_add(1).cast()) }
    }

    /// # Safety
    ///
    /// The block stays allocated for as long as the result is used.
    #[inline(always)]
    pub(crate) unsafe fn counts<'a>(self) -> &'a Counts {
        // SAFETY: the caller's duty. Only the counts are borrowed, never the value.
        unsafe { &(*self.0.as_ptr()).counts }
    }

    #[inline(always)]
    pub(crate) fn record(self) -> NonNull<Record> {
        self.0.cast()
    }

    /// # Safety
    ///
    /// The object is alive throughout.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn retain(self) {
        // SAFETY: the caller's duty.
        unsafe {
            self.counts().retain();
            self.touch();
        }
    }

    /// Retains the object unless it is dead, or a collection has condemned it.
    ///
    /// # Safety
    ///
    /// The caller has a weak hold.
    #[inline(always)]
    pub(crate) unsafe fn upgrade(self) -> bool {
        // SAFETY: the hold keeps the block.
        let (mark, counts) = unsafe { (self.mark_if_tracked(), self.counts()) };
        match mark {
            Some(mark) => mark.admit(|| counts.upgrade()),
            None => counts.upgrade(),
        }
    }

    /// # Safety
    ///
    /// The caller gives up a count, and has another that outlasts the call.
    #[inline]
    pub(crate) unsafe fn release_extra(self) {
        // SAFETY: the caller's duty.
        let last = unsafe { self.counts() }.release();
        debug_assert!(!last);
    }

    /// Lets go of the memory once the value has been dropped or moved out. `outlined` is
    /// passed on to [`heap::free`].
    ///
    /// # Safety
    ///
    /// The caller's was the last strong handle, and the block was made for `value`.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn deallocate(self, value: Layout, outlined: bool) {
        // SAFETY: the caller has a weak hold, and with no other, the memory.
        unsafe {
            self.record().as_ref().died();
            if self.counts().is_unique() {
                self.free(BlockLayout::of(value), outlined);
            } else {
                std::hint::cold_path();
                self.leave_to_weaks(SavedLayout::new(value));
            }
        }
    }

    /// A call this small lets the guard that makes it stay in registers.
    ///
    /// # Safety
    ///
    /// As for [`HeaderPtr::deallocate`].
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn deallocate_after_panic(self, value: Layout) {
        // SAFETY: the duties are the same.
        unsafe { self.deallocate(value, false) };
    }

    /// # Safety
    ///
    /// As for [`HeaderPtr::deallocate`].
    #[inline(never)]
    unsafe extern "C" fn leave_to_weaks(self, value: SavedLayout) {
        // SAFETY: the value is gone, and the caller has a weak hold to give up. Every shape has
        // aligned room for a layout at the value's address.
        unsafe {
            self.value().cast().write(value);
            if self.counts().release_after_value() {
                self.free_with_saved_layout(BlockLayout::of);
            }
        }
    }

    /// Allocates a block with one weak hold and no value.
    #[inline(always)]
    pub(crate) fn allocate_unborn(origin: Origin, value: Layout) -> Self {
        let head = Self::allocate(origin, value, Counts::unborn(), false);
        // SAFETY: as in `leave_to_weaks`. If no value comes, the last `Weak` needs the layout.
        unsafe { head.value().cast().write(SavedLayout::new(value)) };
        head
    }

    /// # Safety
    ///
    /// The caller gives up a weak hold.
    #[inline]
    pub(crate) unsafe fn release_weak(self) {
        // SAFETY: the hold keeps the block up to the decrement. The last hold outlasts the
        // value, so the layout has been saved.
        unsafe {
            if self.counts().release_weak() {
                self.free_with_saved_layout(BlockLayout::of);
            }
        }
    }

    /// # Safety
    ///
    /// The caller has the memory, and the layout has been saved.
    #[inline(never)]
    unsafe fn free_with_saved_layout(self, shape: impl FnOnce(Layout) -> BlockLayout) {
        // SAFETY: the caller's duty.
        unsafe {
            let value = self.value().cast::<SavedLayout>().read().get();
            self.free(shape(value), true);
        }
    }

    /// # Safety
    ///
    /// The caller has the memory, which has this shape.
    #[inline(always)]
    unsafe fn free(self, shape: BlockLayout, outlined: bool) {
        // SAFETY: it is the block and the layout that `allocate_shape` got from the heap.
        unsafe {
            // `Counts` is a transparent wrapper of that atomic.
            model_free((&raw mut (*self.0.as_ptr()).counts).cast());
            let block = self.value().sub(shape.offset);
            if !Record::hold_back(self.record(), block, shape.layout()) {
                heap::free(block, shape.layout(), outlined);
            }
        }
    }

    /// Like [`HeaderPtr::release_no_drop`], but only if that takes no call. Returns whether it did.
    ///
    /// # Safety
    ///
    /// As for [`HeaderPtr::release_no_drop`], if it returns true.
    #[inline(always)]
    pub(crate) unsafe fn try_release_no_drop(self, class: Class) -> bool {
        // SAFETY: a unique handle's holder has the memory, which starts with the prefix.
        unsafe { self.counts().is_unique() && heap::try_free_small(self.0.cast(), class) }
    }

    /// Releases an object whose value needs no drop, knowing only its class.
    ///
    /// # Safety
    ///
    /// The caller gives up a strong handle to such an object, and [`no_drop_class`] gave
    /// `class` for its layout.
    #[inline(always)]
    pub(crate) unsafe fn release_no_drop(self, class: Class) {
        // SAFETY: the handle keeps the block up to the decrement. A plain block starts with its
        // prefix, and any layout that fills it leads back to its class.
        unsafe {
            if !self.counts().release() {
                return;
            }
            if self.counts().is_unique() {
                heap::free_small(self.0.cast(), class);
            } else {
                self.leave_to_weaks(SavedLayout::new(filling(class)));
            }
        }
    }
}
