//! One deferred release, with its type erased.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use super::Frame;
use crate::object::Object;
use crate::retained::Retained;
use crate::runtime::header::{self, HeaderPtr};
use crate::runtime::heap::Class;
use crate::runtime::hooks::{self, EntryMetadata, Origin};

type Word = MaybeUninit<*mut ()>;

/// The handle itself if it fits, which even a trait object's does; else a box of it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Words(Word, Word);

impl Words {
    const UNSET: Self = Self(Word::uninit(), Word::uninit());
}

/// What an entry can contain. As a rule, to release it is to drop it.
pub(super) trait Release: Sized {
    /// # Safety
    ///
    /// `frame` is draining, this was in one of its entries, and nothing borrows through it.
    #[inline(always)]
    unsafe fn release(self, _frame: &Frame) {}
}

/// A value whose release is its drop.
#[repr(transparent)]
struct Dropped<V>(V);

impl<V> Release for Dropped<V> {}

/// A drain has already found room on the stack, so its releases need not look for any.
impl<T: ?Sized> Release for Retained<T> {
    #[inline(always)]
    unsafe fn release(self, _: &Frame) {
        Retained::release_with_room(self);
    }
}

/// How to release one type. It is aligned to leave room for the tags.
///
/// Both functions require an entry that has this releaser and has left the draining frame.
#[repr(align(16))]
struct Releaser {
    one: unsafe fn(Word, Word, &Frame),
    /// Pops and releases entries for as long as they are like the model, with no indirect call.
    all_like: unsafe fn(*const Releaser, &Frame),
}

impl Releaser {
    const fn of<V: Release>() -> Self {
        #[inline]
        unsafe fn one<V: Release>(first: Word, second: Word, frame: &Frame) {
            let words = Words(first, second);
            // SAFETY: this releaser is only ever paired with words that contain a `V`, and the
            // entry has left the frame, so the value is read once.
            unsafe { (&raw const words).cast::<V>().read().release(frame) };
        }
        unsafe fn all_like<V: Release>(kind: *const Releaser, frame: &Frame) {
            let model = Entry::new(Words::UNSET, kind);
            // SAFETY: the frame is draining, and each entry popped has this releaser.
            unsafe {
                while let Some(Entry { words, .. }) = frame.entries.pop_if_like(&model) {
                    one::<V>(words.0, words.1, frame);
                }
            }
        }
        Self {
            one: one::<V>,
            all_like: all_like::<V>,
        }
    }
}

const NO_DROP: usize = 1;
/// A `Pooled` may point at the object, or at the entry.
const LENT: usize = 2;
const READ: usize = 4;
const RESERVED: usize = 8;
const TAG_BITS: u32 = 4;

/// A release that has yet to be sent. Dropping an entry does not send it, and of its copies only
/// one is released.
///
/// # Invariants
///
/// | Tag in `kind` | The rest of `kind` | `words` |
/// | --- | --- | --- |
/// | none | a [`Releaser`] | the value that it releases |
/// | [`READ`] | a [`Releaser`] | a slot read, which `slot::try_withdraw` can end with no call |
/// | [`NO_DROP`] | a size class | the header of an object with no drop glue, and one count of it |
/// | [`RESERVED`] | a [`Generation`] | the whole generation, where `kind` is too narrow for it |
/// | [`RESERVED`] | 0 | the number of a *marker*, which stands for no release |
///
/// The first three may also be tagged [`LENT`].
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Entry {
    words: Words,
    kind: *const Releaser,
    pub(super) metadata: EntryMetadata,
}

/// Tells apart the entries that have been reserved at one address. It is already tagged, so
/// reserving an entry takes one store.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::pool) struct Generation(u64);

impl Generation {
    /// No frame has this one.
    pub(super) const NONE: Self = Self(RESERVED as u64);
    pub(super) const FIRST: Self = Self::NONE.next();
    const FITS_IN_KIND: bool = fits::<Self, usize>();

    pub(super) const fn next(self) -> Self {
        Self(self.0 + (1 << TAG_BITS))
    }
}

/// Whether a `V` can be stored in the bytes of a `Room`.
pub(in crate::pool) const fn fits<V, Room>() -> bool {
    size_of::<V>() <= size_of::<Room>() && align_of::<V>() <= align_of::<Room>()
}

/// Tells the diagnostics that the caller is putting off `object`'s release.
#[inline(always)]
#[cfg_attr(feature = "diagnostics", track_caller)]
pub(in crate::pool) fn metadata_for<O: Object>(object: &O) -> EntryMetadata {
    let record = || {
        // SAFETY: `Object` allows a bitwise copy of a handle, and this one is never dropped.
        let copy = ManuallyDrop::new((O::__NATIVE?.into)(unsafe { ptr::read(object) }));
        Some(Retained::header(&copy).record())
    };
    // SAFETY: `object`'s count keeps its record allocated.
    unsafe { EntryMetadata::deferred::<O::Target>(record) }
}

impl Entry {
    /// It is only data until a frame is given it, by an unsafe call.
    #[inline(always)]
    fn new(words: Words, kind: *const Releaser) -> Self {
        Self {
            words,
            kind,
            metadata: EntryMetadata::NONE,
        }
    }

    /// # Safety
    ///
    /// Dropping `object` is sound at the time, and on the thread, that the entry is released.
    #[inline(always)]
    pub(in crate::pool) unsafe fn of_object<O: Object>(object: O) -> Self {
        // SAFETY: each kind of entry releases the object as dropping it would, and a `Retained` is
        // at most two words.
        unsafe {
            let Some(native) = O::__NATIVE else {
                return Self::of_value(object);
            };
            let object = (native.into)(object);
            match header::no_drop_class(std::alloc::Layout::for_value::<O::Target>(&object)) {
                Some(class) if !mem::needs_drop::<O::Target>() => {
                    Self::of_no_drop(Retained::header(&ManuallyDrop::new(object)), class)
                }
                _ => Self::inline(object),
            }
        }
    }

    /// # Safety
    ///
    /// The caller gives up a count of an object whose value needs no drop, and for whose layout
    /// `no_drop_class` gave `class`.
    #[inline(always)]
    pub(super) unsafe fn of_no_drop(object: HeaderPtr, class: Class) -> Self {
        let kind = ptr::without_provenance(class.index() << TAG_BITS | NO_DROP);
        Self::new(Words(Word::new(object.as_ptr()), Word::uninit()), kind)
    }

    /// An entry whose release drops `value`. [`Entry::value_at`] finds the value again.
    ///
    /// # Safety
    ///
    /// Dropping `value` is sound at the time, and on the thread, that the entry is released.
    #[inline(always)]
    pub(crate) unsafe fn of_value<V>(value: V) -> Self {
        // SAFETY: the value fits, or else its box does.
        unsafe {
            if fits::<V, Words>() {
                Self::inline(Dropped(value))
            } else {
                Self::inline(Retained::new_as(Origin::INTERNAL, value))
            }
        }
    }

    /// The value's address, for as long as the entry stays at `place`.
    ///
    /// # Safety
    ///
    /// The entry at `place` came from [`Entry::of_value`] with a `V`, and has not been released.
    #[inline(always)]
    pub(in crate::pool) unsafe fn value_at<V>(place: NonNull<Self>) -> NonNull<V> {
        if fits::<V, Words>() {
            place.cast()
        } else {
            // SAFETY: an entry starts with its words, which contain the box.
            Retained::value_ptr(unsafe { place.cast::<Retained<V>>().as_ref() })
        }
    }

    /// An entry for a slot read, which takes no indirect call unless a writer has paid its debt.
    ///
    /// # Safety
    ///
    /// `R` is two words that [`crate::slot::try_withdraw`] accepts. Dropping `read` is sound at the
    /// time, and on the thread, that the entry is released.
    #[inline(always)]
    pub(crate) unsafe fn of_read<R>(read: R) -> Self {
        // SAFETY: two words fit, the release drops them, and they are what the tag says.
        unsafe { Self::inline(Dropped(read)).tagged(READ) }
    }

    /// # Safety
    ///
    /// `V` is at most two words, and releasing it is sound at the time, and on the thread, that the
    /// entry is released.
    #[inline(always)]
    pub(super) unsafe fn inline<V: Release>(value: V) -> Self {
        let mut words = Words::UNSET;
        // SAFETY: the caller promises that it fits.
        unsafe { (&raw mut words).cast::<V>().write(value) };
        Self::new(words, const { &Releaser::of::<V>() })
    }

    /// An entry for an `Autoreleased` to fill.
    #[inline(always)]
    pub(super) fn reserved(generation: Generation) -> Self {
        let mut words = Words::UNSET;
        if !Generation::FITS_IN_KIND {
            // SAFETY: two words have room for a `u64`.
            unsafe {
                (&raw mut words)
                    .cast::<Generation>()
                    .write_unaligned(generation)
            };
        }
        // The top bit keeps a generation that has been cut short from looking like a marker.
        let top = usize::from(!Generation::FITS_IN_KIND) << (usize::BITS - 1);
        Self::new(words, ptr::without_provenance(generation.0 as usize | top))
    }

    pub(super) fn is_reserved_in(&self, generation: Generation) -> bool {
        // SAFETY: the kinds are equal, so this is a reserved entry, whose words have its generation.
        let whole = || unsafe {
            (&raw const self.words)
                .cast::<Generation>()
                .read_unaligned()
        };
        self.is_like(&Self::reserved(generation))
            && (Generation::FITS_IN_KIND || whole() == generation)
    }

    /// An entry that stands for no release.
    pub(super) fn marker(number: u64) -> Self {
        let mut words = Words::UNSET;
        // SAFETY: two words have room for a `u64`.
        unsafe { (&raw mut words).cast::<u64>().write_unaligned(number) };
        Self::new(words, ptr::without_provenance(RESERVED))
    }

    /// The marker that takes the place of an entry which has gone elsewhere.
    pub(super) fn tombstone() -> Self {
        Self::marker(0)
    }

    /// The marker's number, if this is one.
    pub(super) fn as_marker(&self) -> Option<u64> {
        // SAFETY: the kind says that `marker` wrote the words.
        let number = || unsafe { (&raw const self.words).cast::<u64>().read_unaligned() };
        (self.kind.addr() == RESERVED).then(number)
    }

    /// Whether it is a reserved entry or a marker.
    #[inline(always)]
    pub(super) fn is_blank(&self) -> bool {
        self.kind.addr() & RESERVED != 0
    }

    #[inline(always)]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind
    }

    /// Marks the entry as one that only its pool's owner may release.
    #[inline(always)]
    pub(crate) fn lent(self) -> Self {
        // SAFETY: this tag does not change how the words are read.
        unsafe { self.tagged(LENT) }
    }

    pub(super) fn is_lent(&self) -> bool {
        self.kind.addr() & LENT != 0
    }

    /// # Safety
    ///
    /// With the tag, the entry still meets its invariants.
    #[inline(always)]
    unsafe fn tagged(mut self, tag: usize) -> Self {
        self.kind = self.kind.map_addr(|kind| kind | tag);
        self
    }

    /// Attaches what the diagnostics know of this release.
    #[inline(always)]
    pub(crate) fn with_metadata(mut self, metadata: EntryMetadata) -> Self {
        self.metadata = metadata;
        self
    }

    /// The object and its class, if the entry is tagged [`NO_DROP`].
    #[inline(always)]
    pub(super) fn as_no_drop(&self) -> Option<(HeaderPtr, Class)> {
        let kind = self.kind.addr();
        // SAFETY: the tag says that these are what `of_no_drop` stored.
        (kind & NO_DROP != 0).then(|| unsafe {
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
        // SAFETY: the tag says what the words are, and the entry gives up what they own.
        unsafe {
            if let Some((object, class)) = self.as_no_drop() {
                return object.try_release_no_drop(class);
            }
            std::hint::cold_path();
            self.kind.addr() & READ != 0
                && crate::slot::try_withdraw(self.words.0.assume_init(), self.words.1.assume_init())
        }
    }

    /// Sends the release, and those like it that come next in `frame`.
    ///
    /// # Safety
    ///
    /// The entry has a releaser, has left `frame`, and is released only here. Nothing borrows
    /// through it or the frame's other entries.
    #[inline(always)]
    pub(super) unsafe fn release(self, frame: &Frame) {
        let releaser = self.kind.map_addr(|kind| kind & !(LENT | READ));
        // SAFETY: by the invariant it is the releaser for these words, and for any of this kind.
        unsafe {
            self.metadata.send(
                || Some(frame.opened_at.get()),
                || ((*releaser).one)(self.words.0, self.words.1, frame),
            );
            // Diagnostics are told of each release, which `all_like` would not do.
            let next = frame.entries.last_in_chunk();
            if !hooks::ENABLED && next.is_some_and(|next| next.as_ref().is_like(&self)) {
                ((*releaser).all_like)(self.kind, frame);
            }
        }
    }
}
