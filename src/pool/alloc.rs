//! The ways to put an object in a pool, written once for the three pools.
//!
//! Each has two routes. An object that has a size class is made in the frame's runs. Any other is
//! made as a `Retained` and added: it is large or over-aligned, or `slab` is off, or `diagnostics`
//! is on.

use std::alloc::Layout;
use std::mem;
use std::ptr::NonNull;

use super::frame::Frame;
use super::growing::Growing;
use super::pooled::Pooled;
use crate::object::Object;
use crate::retained::Retained;
use crate::retained::fill::claimed_len;
use crate::runtime::bytes::{copy_bytes, with_metadata_of};
use crate::runtime::header::no_drop_class;
use crate::runtime::hooks::Origin;

/// A slice that claims more bytes than this is not allocated on the claim alone.
const LARGEST_TRUSTED_HINT: usize = 64 << 20;

/// What the three pools have in common.
///
/// # Safety
///
/// Both methods return a frame that no other thread uses meanwhile, and that drains only through
/// `&mut self` or `self`.
pub(crate) unsafe trait Pool {
    /// The frame for this thread's scratch, and for objects whose release may come last.
    fn frame(&self) -> &Frame;

    /// The frame for an entry that has to be released in its turn.
    #[inline(always)]
    fn frame_in_turn(&self) -> &Frame {
        self.frame()
    }

    /// Says that the length of `frame`, which is this pool's, has gone up by one.
    #[inline(always)]
    fn note_added(&self, _frame: &Frame) {}
}

/// # Safety
///
/// Dropping `object` is sound whenever, and on whichever thread, the pool drains.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) unsafe fn add<O: Object>(pool: &impl Pool, object: O) -> Pooled<'_, O::Target, O> {
    let frame = pool.frame_in_turn();
    // SAFETY: the result borrows the pool, which therefore does not drain.
    let pooled = unsafe { Pooled::add(frame, object) };
    pool.note_added(frame);
    pooled
}

/// # Safety
///
/// Dropping `value` is sound whenever, and on whichever thread, the pool drains.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) unsafe fn alloc<T>(pool: &impl Pool, value: T) -> Pooled<'_, T> {
    // SAFETY: the class is that of `T`'s layout, so the block has aligned room for one. The frame
    // keeps the object until it drains, which the result's borrow puts off.
    unsafe {
        let Some(class) = no_drop_class(Layout::new::<T>()) else {
            return add(pool, Retained::new(value));
        };
        let (frame, place);
        if mem::needs_drop::<T>() {
            frame = pool.frame_in_turn();
            // Counted first, since the logger may panic once the object is in the frame.
            pool.note_added(frame);
            place = frame.alloc_with_entry(class, value);
        } else {
            frame = pool.frame();
            place = frame.alloc_no_drop(class).cast();
            place.write(value);
            pool.note_added(frame);
        }
        Pooled::from_value_ptr(place)
    }
}

/// Makes an object of the bytes of `source`.
///
/// # Safety
///
/// `T` has no drop glue. Unless copying its bytes clones it, the caller gives `source` up.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) unsafe fn alloc_bytes_of<'pool, T: ?Sized>(
    pool: &'pool impl Pool,
    source: &T,
) -> Pooled<'pool, T> {
    let (layout, source) = (Layout::for_value(source), NonNull::from(source));
    // SAFETY: the new object has the source's layout, and its release never uses the value. The frame
    // keeps it until it drains, which the result's borrow puts off.
    unsafe {
        let Some(class) = no_drop_class(layout) else {
            std::hint::cold_path();
            return add(pool, Retained::move_from_as(Origin::here::<T>(), source));
        };
        let frame = pool.frame();
        let place = frame.alloc_no_drop(class);
        copy_bytes(source.cast(), place, layout.size());
        pool.note_added(frame);
        Pooled::from_value_ptr(with_metadata_of(place, source))
    }
}

#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) fn alloc_str<'pool>(pool: &'pool impl Pool, text: &str) -> Pooled<'pool, str> {
    // SAFETY: a `str` has no drop glue, and copying its bytes clones it.
    unsafe { alloc_bytes_of(pool, text) }
}

/// Refuses, when the program is built, a type that has drop glue.
#[inline(always)]
pub(super) const fn require_no_drop_glue<T>() {
    assert!(
        !mem::needs_drop::<T>(),
        "`alloc_borrowing` and `alloc_iter` take only values with no destructor, because the pool could \
         run one after what the value borrows is gone. In a value that borrows, use `Pooled<str>` for \
         `String` and `Pooled<[T]>` for `Vec`. For `'static` values, use `alloc`, or `add` a collected \
         `Retained<[T]>`"
    );
}

/// Collects `items` into one object.
///
/// # Safety
///
/// `T` has no drop glue.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) unsafe fn alloc_iter<T>(
    pool: &impl Pool,
    mut items: impl Iterator<Item = T>,
) -> Pooled<'_, [T]> {
    let claimed = claimed_len(&items).and_then(|len| Some((len, Layout::array::<T>(len).ok()?)));
    let mut growing = Growing::new(pool);
    match claimed.map(|(len, layout)| (len, no_drop_class(layout), layout.size())) {
        Some((len, Some(class), _)) => {
            let frame = pool.frame();
            // SAFETY: `no_drop_class` gave the class.
            let first = unsafe { frame.alloc_no_drop(class) }.cast::<T>();
            let unfinished = Unfinished(pool, frame);
            let mut filled = 0;
            for (index, item) in (0..len).zip(&mut items) {
                // SAFETY: the block has room for `len` items, and nothing else refers to it.
                unsafe { first.add(index).write(item) };
                filled = index + 1;
            }
            let slice = NonNull::slice_from_raw_parts(first, filled);
            let extra = (filled == len).then(|| items.next()).flatten();
            if filled == len && extra.is_none() {
                mem::forget(unfinished);
                pool.note_added(frame);
                // SAFETY: every item is written, and the frame keeps the object until it drains.
                return unsafe { Pooled::from_value_ptr(slice) };
            }
            // The hint was wrong, so the block may be of the wrong class.
            std::hint::cold_path();
            // SAFETY: that many items are written, and they are not used in the block again.
            unsafe { growing.extend_by_moving(slice.as_ref()) };
            if let Some(extra) = extra {
                growing.push(extra);
                items.for_each(|item| growing.push(item));
            }
        }
        Some((_, None, ..=LARGEST_TRUSTED_HINT)) => {
            // SAFETY: the release of an object with no drop glue never uses the value.
            return unsafe { add(pool, Retained::from_iter(items)) };
        }
        _ => items.for_each(|item| growing.push(item)),
    }
    // SAFETY: `T` has no drop glue, and `growing` never reads its items again.
    unsafe { alloc_bytes_of(pool, growing.as_slice()) }
}

/// An object that is being filled. If this is dropped, the pool's length leaves the object out. Its
/// block stays in the frame, which never reads a value that has no drop glue.
struct Unfinished<'pool, P: Pool>(&'pool P, &'pool Frame);

impl<P: Pool> Drop for Unfinished<'_, P> {
    #[inline]
    fn drop(&mut self) {
        // The iterator is users' code, after which a shared pool's frame may be another thread's.
        if std::ptr::eq(self.0.frame(), self.1) {
            self.1.exclude_from_len();
        }
    }
}
