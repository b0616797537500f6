//! One deferred release, with its type erased.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use crate::announce::Place;
use crate::block::Head;
use crate::deep_drop::HasRoom;
use crate::heap::Class;
use crate::object::Object;
use crate::probe::{Note, Origin};

type Word = MaybeUninit<*mut ()>;

/// The handle itself if it fits, which even a trait object's does; else a box of it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Words(Word, Word);

/// How to release one type of handle. Aligned to leave room for the tags.
#[repr(align(8))]
struct Releaser(unsafe fn(Word, Word));

/// The rest of the kind is a size class, and the first word a [`Head`].
const PLAIN: usize = 1;
/// A `Pooled` may point at the object.
const LENT: usize = 2;
/// The words are a [`Place`] and the [`Head`] announced there.
const ANNOUNCED: usize = 4;
/// More than the tags need, so that the class is already an offset into the heap's table.
const TAG_BITS: u32 = 5;

/// A release that has yet to be sent. Dropping an entry does not send it.
///
/// # Invariants
///
/// `kind` is one of three things:
/// - null: a vacancy, whose words start with its ticket;
/// - tagged [`PLAIN`]: one count of an object that needs no drop, so it takes no indirect call;
/// - else a [`Releaser`] for what is in `words`, perhaps tagged [`ANNOUNCED`].
pub(crate) struct Entry {
    words: Words,
    kind: *const Releaser,
    pub(super) note: Note,
}

/// A handle that only a drain drops.
struct InDrain<O: Object>(ManuallyDrop<O>);

impl<O: Object> Drop for InDrain<O> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        O::__drop_in_drain(unsafe { ManuallyDrop::take(&mut self.0) }, HasRoom(()));
    }
}

/// Whether a `V` can be stored in the bytes of a `Room`.
pub(super) const fn fits<V, Room>() -> bool {
    size_of::<V>() <= size_of::<Room>() && align_of::<V>() <= align_of::<Room>()
}

/// Tells the diagnostics that the caller is putting off `object`'s release.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(super) fn note_deferral<O: Object>(object: &O) -> Note {
    // SAFETY: `object`'s count keeps its block.
    unsafe { Note::deferred::<O::Target>(|| O::__block(object).map(|(head, _)| head.record())) }
}

impl Entry {
    /// # Safety
    ///
    /// Dropping `object` is sound at the time, and on the thread, that the entry is released.
    #[inline(always)]
    pub(crate) unsafe fn of_object<O: Object>(object: O) -> Self {
        let Some((head, Some(class))) = O::__block(&object) else {
            // SAFETY: the caller's duty.
            return unsafe { Self::of_value(InDrain(ManuallyDrop::new(object))) };
        };
        mem::forget(object);
        Self {
            words: Words(Word::new(head.as_ptr()), Word::uninit()),
            kind: ptr::without_provenance(class.index() << TAG_BITS | PLAIN),
            note: Note::NONE,
        }
    }

    /// An entry whose release drops `value`.
    ///
    /// # Safety
    ///
    /// As for [`Entry::of_object`].
    #[inline(always)]
    pub(crate) unsafe fn of_value<V>(value: V) -> Self {
        if fits::<V, Words>() {
            // SAFETY: it fits, and the caller's duty.
            unsafe { Self::inline(value) }
        } else {
            // SAFETY: a pointer fits, and the caller's duty.
            unsafe { Self::boxed(value).0 }
        }
    }

    /// An entry for a slot read, which takes no indirect call unless a writer has paid it.
    ///
    /// # Safety
    ///
    /// `A` is a `&'static Place` followed by a [`Head`], and dropping it does nothing if that
    /// announcement is unpaid but withdraw it. As for [`Entry::of_object`] too.
    #[inline(always)]
    pub(crate) unsafe fn of_announcement<A>(announcement: A) -> Self {
        // SAFETY: two words fit, and the caller's duty.
        unsafe { Self::inline(announcement) }.tagged(ANNOUNCED)
    }

    /// An entry that boxes `value`, and the value's address until the entry is released.
    ///
    /// # Safety
    ///
    /// As for [`Entry::of_object`].
    #[inline]
    pub(super) unsafe fn boxed<V>(value: V) -> (Self, NonNull<V>) {
        let boxed = crate::Retained::new_as(Origin::INTERNAL, value);
        let address = crate::Retained::value_ptr(&boxed);
        // SAFETY: a pointer fits, and the caller's duty.
        (unsafe { Self::inline(boxed) }, address)
    }

    /// # Safety
    ///
    /// `V` fits in [`Words`], and as for [`Entry::of_object`].
    #[inline(always)]
    unsafe fn inline<V>(value: V) -> Self {
        unsafe fn release<V>(first: Word, second: Word) {
            let words = Words(first, second);
            // SAFETY: this releaser is only ever paired with words that hold a `V`.
            drop(unsafe { (&raw const words).cast::<V>().read() });
        }
        let mut words = Words(Word::uninit(), Word::uninit());
        // SAFETY: the caller promises that it fits.
        unsafe { (&raw mut words).cast::<V>().write(value) };
        let kind: &'static Releaser = const { &Releaser(release::<V>) };
        Self {
            words,
            kind,
            note: Note::NONE,
        }
    }

    /// A place kept for an `Autoreleased` to fill.
    #[inline(always)]
    pub(super) fn vacancy(ticket: u64) -> Self {
        let mut words = Words(Word::uninit(), Word::uninit());
        // SAFETY: two words hold a `u64`.
        unsafe { (&raw mut words).cast::<u64>().write_unaligned(ticket) };
        Self {
            words,
            kind: ptr::null(),
            note: Note::NONE,
        }
    }

    #[inline(always)]
    pub(super) fn is_vacancy(&self) -> bool {
        self.kind.is_null()
    }

    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.plain().is_some()
    }

    pub(super) fn is_vacancy_for(&self, ticket: u64) -> bool {
        // SAFETY: a vacancy's words start with its ticket.
        self.is_vacancy()
            && unsafe { (&raw const self.words).cast::<u64>().read_unaligned() } == ticket
    }

    /// Marks the entry as one that only its pool's owner may release.
    #[inline(always)]
    pub(crate) fn lent(self) -> Self {
        self.tagged(LENT)
    }

    #[inline(always)]
    fn tagged(mut self, tag: usize) -> Self {
        self.kind = self.kind.map_addr(|kind| kind | tag);
        self
    }

    /// Attaches the note of the release that this entry stands for.
    #[inline(always)]
    pub(crate) fn noted(mut self, note: Note) -> Self {
        self.note = note;
        self
    }

    pub(super) fn is_lent(&self) -> bool {
        self.kind.addr() & LENT != 0
    }

    /// The object and its class, if the entry is plain.
    #[inline(always)]
    fn plain(&self) -> Option<(Head, Class)> {
        let kind = self.kind.addr();
        // SAFETY: the tag says that these are what `of_object` stored.
        (kind & PLAIN != 0).then(|| unsafe {
            (
                Head::from_ptr(self.words.0.assume_init()),
                Class::from_index(kind >> TAG_BITS),
            )
        })
    }

    /// Sends the release if that takes no call, and returns whether it did. It calls
    /// `withdrawing` first if the entry is an announcement.
    ///
    /// # Safety
    ///
    /// Nothing borrows through the entry. If this returns true, the entry is not used again.
    #[inline(always)]
    pub(super) unsafe fn try_release(&self, withdrawing: impl FnOnce()) -> bool {
        // SAFETY: the tag says what the words are. A plain entry has one count to give up.
        unsafe {
            if let Some((head, class)) = self.plain() {
                return head.try_release_plain(class);
            }
            std::hint::cold_path();
            self.kind.addr() & ANNOUNCED != 0 && {
                withdrawing();
                let place = &*self.words.0.assume_init().cast::<Place>();
                place
                    .withdraw_unless_paid(Head::from_ptr(self.words.1.assume_init()))
                    .is_ok()
            }
        }
    }

    /// # Safety
    ///
    /// The entry is not a vacancy, and nothing borrows through it.
    #[inline(always)]
    pub(super) unsafe fn release(self) {
        if let Some((head, class)) = self.plain() {
            // SAFETY: the entry has one count to give up.
            return unsafe { head.release_plain(class) };
        }
        let releaser = self.kind.map_addr(|kind| kind & !(LENT | ANNOUNCED));
        // SAFETY: by the invariant it is the releaser for these words.
        unsafe { ((*releaser).0)(self.words.0, self.words.1) };
    }
}
