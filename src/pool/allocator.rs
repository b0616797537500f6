//! A reference to a pool as an [`Allocator`], whose blocks lie in the pool's scratch.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::{AutoreleasePool, DetachedPool, Pool, SharedPool};

#[inline(always)]
fn sized(block: Option<NonNull<u8>>, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    Ok(NonNull::slice_from_raw_parts(
        block.ok_or(AllocError)?,
        layout.size(),
    ))
}

macro_rules! allocator {
    ($($(#[$doc:meta])* $pool:ident),*) => {$(
        /// Collections that use it live in the pool. Their memory returns when the pool drains. They
        /// are not objects: they cannot be retained, and their owner runs their destructors.
        $(#[$doc])*
        // SAFETY: a block stays valid until the pool drains, which no copy of this reference
        // outlives. Scratch does not move with the pool.
        unsafe impl Allocator for &$pool {
            #[inline(always)]
            fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
                sized(self.frame().scratch_alloc(layout), layout)
            }

            #[inline(always)]
            unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller gives up a block that this pool's scratch handed out.
                unsafe { self.frame().scratch_free(block, layout.size()) };
            }

            #[inline]
            unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
                // SAFETY: the caller gives up a block that this pool's scratch handed out.
                sized(unsafe { self.frame().scratch_resize(block, old.size(), new) }, new)
            }

            #[inline]
            unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
                // SAFETY: the caller gives up a block that this pool's scratch handed out, of which
                // the new size is a part.
                unsafe {
                    if block.addr().get() & (new.align() - 1) != 0 {
                        return sized(self.frame().scratch_resize(block, old.size(), new), new);
                    }
                    self.frame().scratch_free(block.add(new.size()), old.size() - new.size());
                }
                sized(Some(block), new)
            }
        }
    )*};
}

allocator! {
    ///
    /// ```
    /// use allocator_api2::vec::Vec;
    /// use autorelease::AutoreleasePool;
    ///
    /// let pool = AutoreleasePool::new();
    /// let mut words = Vec::new_in(&pool);
    /// words.extend("a b c".split(' '));
    /// assert_eq!(words.len(), 3);
    /// ```
    AutoreleasePool, DetachedPool, SharedPool
}
