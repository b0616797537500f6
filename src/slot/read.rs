//! Reading a slot into a pool: by announcement where there is room, and by counting where not.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use super::stored::Stored;
use crate::pool::{Entry, Frame};
use crate::runtime::hazard::{self, Bucket, Place, Source};
use crate::runtime::header::HeaderPtr;
use crate::runtime::hooks::EntryMetadata;
use crate::{AutoreleasePool, DetachedPool, Pooled, Retained};

/// A pool that a `Slot<T>` can be read into: any [`AutoreleasePool`], and a [`DetachedPool`] if
/// `T` is `Send` and `Sync`.
pub trait PoolFor<T: ?Sized>: Sealed<T> {}

impl<T: ?Sized, P: Sealed<T>> PoolFor<T> for P {}

pub trait Sealed<T: ?Sized> {
    fn destination(&self) -> Destination<'_>;
}

/// A frame that stays undrained for `'pool`.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
#[derive(Clone, Copy)]
pub struct Destination<'pool> {
    frame: &'pool Frame,
    /// Only a frame that stays at one address on one thread announces, so not this one.
    detached: Option<&'pool DetachedPool>,
}

impl<T: ?Sized> Sealed<T> for AutoreleasePool {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        Destination {
            frame: self.frame(),
            detached: None,
        }
    }
}

impl<T: ?Sized + Send + Sync> Sealed<T> for DetachedPool {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        Destination {
            frame: self.frame(),
            detached: Some(self),
        }
    }
}

impl<T: ?Sized, P: Sealed<T>> Sealed<T> for &P {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        P::destination(self)
    }
}

impl<T: ?Sized, P: Sealed<T>> Sealed<T> for &mut P {
    #[inline(always)]
    fn destination(&self) -> Destination<'_> {
        P::destination(self)
    }
}

/// A confirmed announcement of a `Stored<T>` object, withdrawn when dropped.
#[repr(C)]
pub(super) struct Announcement<T: ?Sized> {
    place: &'static Place,
    object: HeaderPtr,
    owns: PhantomData<Stored<T>>,
}

impl<T: ?Sized> Announcement<T> {
    /// # Safety
    ///
    /// `source` holds `Stored<T>` objects, and `bucket` is this thread's for `object`.
    #[inline(always)]
    pub(super) unsafe fn new(
        source: &Source,
        bucket: &'static Bucket,
        object: HeaderPtr,
    ) -> Option<Self> {
        let place = bucket.empty_place()?;
        let object = place.announce(source, object)?;
        // SAFETY: the announcement keeps the object live.
        unsafe { Stored::<T>::touch(object) };
        Some(Self {
            place,
            object,
            owns: PhantomData,
        })
    }

    #[inline(always)]
    pub(super) fn get(&self) -> &T {
        // SAFETY: the announcement keeps the object live.
        unsafe { Stored::value(self.object).as_ref() }
    }

    #[inline(always)]
    pub(super) fn retain(&self) -> Retained<T> {
        // SAFETY: the announcement keeps the object live for as long as this borrow is used.
        unsafe { Pooled::from_value_ptr(Stored::<T>::value(self.object)) }.retain()
    }
}

impl<T: ?Sized> Drop for Announcement<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(paid) = self.place.withdraw() {
            // SAFETY: a writer paid one count of the announced object.
            drop(unsafe { Stored::<T>::from_head(paid) });
        }
    }
}

/// Ends a read if that takes no call, and returns whether it did. If not, drop the read as usual.
///
/// # Safety
///
/// The words are those of a read that was given to `Entry::of_read`, and nothing borrows through
/// it. If this returns true, the read is not used or dropped again.
#[inline(always)]
pub(crate) unsafe fn try_withdraw(first: *mut (), second: *mut ()) -> bool {
    // SAFETY: such a read is an `Announcement`, whose fields these are.
    let (place, object) = unsafe { (&*first.cast::<Place>(), HeaderPtr::from_ptr(second)) };
    place.withdraw_unless_paid(object).is_ok()
}

impl Destination<'_> {
    /// Returns the slot's value, which lives until the frame drains.
    ///
    /// # Safety
    ///
    /// `source` holds `Stored<T>` objects, which may be dropped wherever the frame drains.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub(super) unsafe fn read<T: ?Sized + 'static>(self, source: &Source) -> Option<NonNull<T>> {
        let seen = hazard::peek(source)?;
        // SAFETY: the caller's duty. Either path has the frame keep the object that it returns.
        unsafe {
            let object = match self.read_by_announcing::<T>(source, seen) {
                Some(object) => object,
                None => self.read_slowly::<T>(source)?,
            };
            Some(Stored::value(object))
        }
    }

    #[inline(always)]
    fn owner(self) -> usize {
        ptr::from_ref(self.frame).addr()
    }

    /// # Safety
    ///
    /// As for [`Destination::read`].
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn read_by_announcing<T: ?Sized>(
        self,
        source: &Source,
        seen: HeaderPtr,
    ) -> Option<HeaderPtr> {
        if self.detached.is_some() {
            return None;
        }
        let bucket = hazard::bucket(seen)?;
        if bucket.has(seen, self.owner()) {
            return Some(seen);
        }
        if !self.frame.has_room() || self.frame.reads().must_count() {
            return None;
        }
        // SAFETY: the caller's duty. The frame has room, and an announcement starts with its
        // place and its object.
        unsafe {
            let announcement = Announcement::<T>::new(source, bucket, seen)?;
            let object = announcement.object;
            announcement.place.assign_to(self.owner());
            self.frame.push(
                Entry::of_read(announcement)
                    .lent()
                    .noted(EntryMetadata::deferred::<T>(|| None)),
            );
            Some(object)
        }
    }

    /// # Safety
    ///
    /// As for [`Destination::read`].
    #[inline(never)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    unsafe fn read_slowly<T: ?Sized>(self, source: &Source) -> Option<HeaderPtr> {
        if self.detached.is_none() {
            hazard::join();
        }
        let seen = hazard::peek(source)?;
        if self.frame.reads().contains(seen) {
            return Some(seen);
        }
        // This may run the logger, so it comes before anything is announced.
        self.frame.make_room();
        if self.detached.is_none() {
            let seen = hazard::peek(source)?;
            // SAFETY: the caller's duty.
            if let Some(object) = unsafe { self.read_by_announcing::<T>(source, seen) } {
                return Some(object);
            }
            if !hazard::bucket(seen).is_some_and(|bucket| bucket.is_full_of(self.owner())) {
                // A place is or may come free, and the quick path would add the object again.
                self.frame.mark_untidy();
                self.frame.reads().count_from_now_on();
            }
        }
        let object = match self.detached.and_then(|pool| pool.real_time.hold.as_ref()) {
            Some(hold) => hold.load(source),
            None => hazard::load(source),
        }?;
        self.frame.mark_untidy();
        // SAFETY: `load` added a count, and room was made above. If the frame has a count
        // already, that one outlasts this.
        unsafe {
            if self.frame.reads().insert(object) {
                let stored = Stored::<T>::from_slot(object);
                self.frame.push(
                    Entry::of_value(stored)
                        .lent()
                        .noted(EntryMetadata::deferred::<T>(|| None)),
                );
            } else {
                object.release_extra();
            }
        }
        Some(object)
    }
}
