//! A stack of values of any types, which stay where they are pushed.

use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::ptr::NonNull;

use super::{Unlinked, buffer};

/// A value that can wait on an [`ErasedStack`].
pub(super) trait Item {
    /// If it is a cell, moves the handles out of it.
    fn empty(&mut self, _: &mut Unlinked) {}
}

impl<V: Item> Item for Box<V> {
    fn empty(&mut self, unlinked: &mut Unlinked) {
        V::empty(self, unlinked);
    }
}

type Word = MaybeUninit<*mut ()>;
/// Takes the top record off a chunk, and drops its value, perhaps after emptying it.
type Pop = unsafe fn(&mut Vec<Word>, Option<&mut Unlinked>);

/// A larger value is boxed.
const MOST_WORDS: usize = 16;
/// Each chunk after this is four times as large as the one before, up to [`LARGEST_CHUNK`].
const FIRST_CHUNK: usize = 256;
const LARGEST_CHUNK: usize = 4 << 20;

/// Dropping the stack leaks the values that are left.
///
/// # Invariants
///
/// A chunk is a sequence of records: the words of a value that outlives `'a`, and then the [`Pop`]
/// for its type. A chunk never grows past its capacity, so its records never move.
pub(super) struct ErasedStack<'a> {
    top: Vec<Word>,
    /// The earlier chunks. None is empty.
    below: Vec<Vec<Word>>,
    values: PhantomData<dyn Item + 'a>,
}

const fn words<V>() -> usize {
    size_of::<V>().div_ceil(size_of::<Word>())
}

impl<'a> ErasedStack<'a> {
    pub(super) const fn new() -> Self {
        Self {
            top: Vec::new(),
            below: Vec::new(),
            values: PhantomData,
        }
    }

    /// Returns the value's address, which is good until it is popped.
    #[inline(always)]
    pub(super) fn push<V: Item + 'a>(&mut self, value: V) -> NonNull<V> {
        // SAFETY: the first branch has checked the size and the alignment, and a thin box is one
        // word. The box has just been written, and is not moved until it is popped.
        unsafe {
            if words::<V>() <= MOST_WORDS && align_of::<V>() <= align_of::<Word>() {
                self.push_inline(value)
            } else {
                NonNull::from(&mut **self.push_inline(Box::new(value)).as_mut())
            }
        }
    }

    /// # Safety
    ///
    /// A `V` takes at most [`MOST_WORDS`], and is aligned no more strictly than a word.
    #[inline(always)]
    unsafe fn push_inline<V: Item + 'a>(&mut self, value: V) -> NonNull<V> {
        /// # Safety
        ///
        /// The chunk's last record is a `V`'s.
        unsafe fn pop<V: Item>(chunk: &mut Vec<Word>, unlinked: Option<&mut Unlinked>) {
            let start = chunk.len() - words::<V>() - 1;
            // SAFETY: a `V` starts there, and is read once, as the record leaves the chunk.
            let mut value = unsafe {
                chunk.set_len(start);
                chunk.as_mut_ptr().add(start).cast::<V>().read()
            };
            if let Some(unlinked) = unlinked {
                value.empty(unlinked);
            }
        }

        if self.top.capacity() - self.top.len() <= words::<V>() {
            self.add_chunk();
        }
        let start = self.top.len();
        // SAFETY: the chunk has room for the record, since even a new one is larger than any.
        // `as_mut_ptr` leaves the pointers to earlier records valid.
        unsafe {
            let record = NonNull::new_unchecked(self.top.as_mut_ptr().add(start));
            record.cast().write(value);
            record.add(words::<V>()).cast::<Pop>().write(pop::<V>);
            self.top.set_len(start + words::<V>() + 1);
            record.cast()
        }
    }

    #[cold]
    fn add_chunk(&mut self) {
        let capacity = (4 * self.top.capacity()).clamp(FIRST_CHUNK, LARGEST_CHUNK);
        let full = mem::replace(&mut self.top, buffer::with_capacity(capacity));
        if !full.is_empty() {
            self.below.push(full);
        }
    }

    /// Drops the newest value, having emptied it into `unlinked` if there is one. Returns false if
    /// there is no value. If it panics, the value has left the stack.
    #[inline(always)]
    pub(super) fn pop(&mut self, unlinked: Option<&mut Unlinked>) -> bool {
        if self.top.is_empty() {
            let Some(chunk) = self.below.pop() else {
                return false;
            };
            self.top = chunk;
        }
        // SAFETY: a chunk that is not empty ends with the function for its last record.
        unsafe {
            let last = self.top.as_mut_ptr().add(self.top.len() - 1);
            last.cast::<Pop>().read()(&mut self.top, unlinked);
        }
        true
    }
}
