//! One deferred release, with its type erased.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use super::buffer::Buffer;
use crate::object::Object;
use crate::runtime::header::HeaderPtr;
use crate::runtime::heap::Class;
use crate::runtime::hooks::{EntryMetadata, Origin, Site};
use crate::runtime::stack::HasRoom;

type Word = MaybeUninit<*mut ()>;

/// The handle itself if it fits, which even a trait object's does; else a box of it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Words(Word, Word);

/// How to release one type of handle. Aligned to leave room for the tags.
///
/// # Safety
///
/// Both functions have the duties of [`Entry::release`], for entries whose kind is this releaser.
#[repr(align(16))]
struct Releaser {
    one: unsafe fn(Word, Word),
    /// Pops and releases entries for as long as they are of that kind, with no indirect call.
    run: unsafe fn(&Entries, *const Releaser),
}

impl Releaser {
    const fn of<V>() -> Self {
        #[inline]
        unsafe fn one<V>(first: Word, second: Word) {
            let words = Words(first, second);
            // SAFETY: this releaser is only ever paired with words that hold a `V`.
            drop(unsafe { (&raw const words).cast::<V>().read() });
        }
        unsafe fn run<V>(entries: &Entries, kind: *const Releaser) {
            // SAFETY: each entry has left the frame, and its kind is this releaser.
            unsafe {
                while let Some(Entry { words, .. }) = entries.pop_if(|last| last.kind == kind) {
                    one::<V>(words.0, words.1);
                }
            }
        }
        Self {
            one: one::<V>,
            run: run::<V>,
        }
    }
}

/// The rest of the kind is a size class, and the first word a [`HeaderPtr`].
const PLAIN: usize = 1;
/// A `Pooled` may point at the object.
const LENT: usize = 2;
/// The words are a slot read, which [`crate::slot::try_withdraw`] understands.
const READ: usize = 4;
/// The rest of the kind is a serial number.
const VACANT: usize = 8;
/// More than the tags need, so that the class is already an offset into the heap's table.
const TAG_BITS: u32 = 5;

/// A release that has yet to be sent. Dropping an entry does not send it, and of its copies
/// only one is released.
///
/// # Invariants
///
/// `kind` is one of three things:
/// - tagged [`VACANT`]: a vacancy. Where `kind` is too narrow for its [`Serial`], the words hold it;
/// - tagged [`PLAIN`]: one count of an object that needs no drop, so it takes no indirect call.
///   With diagnostics on, no object is plain, so these have no note to send;
/// - else a [`Releaser`] for what is in `words`, perhaps tagged [`READ`].
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    words: Words,
    kind: *const Releaser,
    pub(super) note: EntryMetadata,
}

/// A frame's entries, oldest first.
pub(super) type Entries = Buffer<Entry>;

/// Tells a frame's vacancies apart. It is already tagged, so a vacancy takes one store.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Serial(u64);

impl Serial {
    pub(super) const FIRST: Self = Self(VACANT as u64);
    /// No frame has this one.
    pub(super) const VOID: Self = Self(0);
    const FITS_IN_KIND: bool = fits::<Self, usize>();

    pub(super) fn next(self) -> Self {
        Self(self.0 + 2 * VACANT as u64)
    }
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
pub(super) fn note_deferral<O: Object>(object: &O) -> EntryMetadata {
    // SAFETY: `object`'s count keeps its block.
    unsafe {
        EntryMetadata::deferred::<O::Target>(|| O::__block(object).map(|(head, _)| head.record()))
    }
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
            note: EntryMetadata::NONE,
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
    /// `R` is two words that [`crate::slot::try_withdraw`] accepts. Dropping `read` is sound at the
    /// time, and on the thread, that the entry is released.
    #[inline(always)]
    pub(crate) unsafe fn of_read<R>(read: R) -> Self {
        // SAFETY: two words fit, and the caller's duty.
        unsafe { Self::inline(read) }.tagged(READ)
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
        let mut words = Words(Word::uninit(), Word::uninit());
        // SAFETY: the caller promises that it fits.
        unsafe { (&raw mut words).cast::<V>().write(value) };
        let kind: &'static Releaser = const { &Releaser::of::<V>() };
        Self {
            words,
            kind,
            note: EntryMetadata::NONE,
        }
    }

    /// A place kept for an `Autoreleased` to fill.
    #[inline(always)]
    pub(super) fn vacancy(serial: Serial) -> Self {
        let mut words = Words(Word::uninit(), Word::uninit());
        if !Serial::FITS_IN_KIND {
            // SAFETY: two words hold a `u64`.
            unsafe { (&raw mut words).cast::<Serial>().write_unaligned(serial) };
        }
        Self {
            words,
            kind: ptr::without_provenance(serial.0 as usize),
            note: EntryMetadata::NONE,
        }
    }

    #[inline(always)]
    pub(super) fn is_vacancy(&self) -> bool {
        self.kind.addr() & VACANT != 0
    }

    pub(super) fn is_vacancy_for(&self, serial: Serial) -> bool {
        // Equal kinds make this a vacancy.
        self.kind.addr() == serial.0 as usize
            && (Serial::FITS_IN_KIND
                // SAFETY: the type's invariant.
                || unsafe { (&raw const self.words).cast::<Serial>().read_unaligned() } == serial)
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
    pub(crate) fn noted(mut self, note: EntryMetadata) -> Self {
        self.note = note;
        self
    }

    pub(super) fn is_lent(&self) -> bool {
        self.kind.addr() & LENT != 0
    }

    /// The object and its class, if the entry is plain.
    #[inline(always)]
    pub(super) fn plain(&self) -> Option<(HeaderPtr, Class)> {
        let kind = self.kind.addr();
        // SAFETY: the tag says that these are what `of_object` stored.
        (kind & PLAIN != 0).then(|| unsafe {
            (
                HeaderPtr::from_ptr(self.words.0.assume_init()),
                Class::from_index(kind >> TAG_BITS),
            )
        })
    }

    /// Sends the release if that takes no call, and returns whether it did.
    ///
    /// # Safety
    ///
    /// Nothing borrows through the entry. If this returns true, the entry is not used again.
    #[inline(always)]
    pub(super) unsafe fn try_release(&self) -> bool {
        // SAFETY: the tag says what the words are. A plain entry has one count to give up.
        unsafe {
            if let Some((head, class)) = self.plain() {
                return head.try_release_no_drop(class);
            }
            std::hint::cold_path();
            self.kind.addr() & READ != 0
                && crate::slot::try_withdraw(self.words.0.assume_init(), self.words.1.assume_init())
        }
    }

    /// Sends the release, and those of its kind at the end of `rest`. `pool` is where the pool
    /// was opened.
    ///
    /// # Safety
    ///
    /// The entry has left its frame, is released only here, and is neither plain nor a vacancy.
    /// Nothing borrows through it or `rest`. The caller is inside `stack::with_room`.
    #[inline(always)]
    pub(super) unsafe fn release(self, rest: &Entries, pool: impl FnOnce() -> Site) {
        let releaser = self.kind.map_addr(|kind| kind & !(LENT | READ));
        // A processor predicts an indirect call from the branches before it. These two let it
        // follow a pattern of types whose destructors would leave it no other clue.
        for bit in [1, 2] {
            if releaser.addr() & (bit * align_of::<Releaser>()) != 0 {
                std::hint::black_box(());
            }
        }
        // SAFETY: by the invariant it is the releaser for these words, and for any of this kind.
        unsafe {
            self.note.send(
                || Some(pool()),
                || ((*releaser).one)(self.words.0, self.words.1),
            );
            // A run would not send its entries' notes.
            let is_alike = |next: Self| size_of::<EntryMetadata>() == 0 && next.kind == self.kind;
            if rest.last().is_some_and(is_alike) {
                ((*releaser).run)(rest, self.kind);
            }
        }
    }
}
