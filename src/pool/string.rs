//! [`PoolString`], a string that grows in a pool.
#![expect(private_bounds, reason = "only the crate's three pools can be `P`")]

use std::fmt;
use std::ops::Deref;

use super::alloc::{self, Pool};
use super::growing::Growing;
use super::{AutoreleasePool, Pooled};

/// A string that grows in a pool of type `P`. The pool's `string` method makes one.
///
/// Any number may be open at once. It is `Send` if the pool is a [`SharedPool`](crate::SharedPool).
///
/// ```
/// use autorelease::AutoreleasePool;
/// use std::fmt::Write;
///
/// let pool = AutoreleasePool::new();
/// let mut path = pool.string();
/// path.push_str("/users");
/// write!(path, "/{}", 7).unwrap();
/// assert_eq!(&*path.finish(), "/users/7");
/// ```
#[must_use = "call `finish` to keep the text"]
pub struct PoolString<'pool, P: Pool = AutoreleasePool> {
    /// # Invariants
    ///
    /// They are UTF-8.
    bytes: Growing<'pool, u8, P>,
}

impl<'pool, P: Pool> PoolString<'pool, P> {
    #[inline(always)]
    pub(super) fn new(pool: &'pool P) -> Self {
        Self {
            bytes: Growing::new(pool),
        }
    }

    /// Appends a character.
    #[inline(always)]
    pub fn push(&mut self, character: char) {
        if character.is_ascii() {
            self.bytes.push(character as u8);
        } else {
            self.push_str(character.encode_utf8(&mut [0; 4]));
        }
    }

    /// Appends a string.
    #[inline(always)]
    pub fn push_str(&mut self, text: &str) {
        // SAFETY: bytes are `Copy`.
        unsafe { self.bytes.extend_by_moving(text.as_bytes()) };
    }

    /// The text so far.
    #[inline(always)]
    pub fn as_str(&self) -> &str {
        // SAFETY: only whole `str`s and ASCII bytes are appended.
        unsafe { str::from_utf8_unchecked(self.bytes.as_slice()) }
    }

    /// Makes the text an object that the pool owns, and that can be retained like any other.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn finish(self) -> Pooled<'pool, str> {
        alloc::alloc_str(self.bytes.pool(), self.as_str())
    }
}

impl<P: Pool> Deref for PoolString<'_, P> {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl<P: Pool> AsRef<str> for PoolString<'_, P> {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<P: Pool> fmt::Write for PoolString<'_, P> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push_str(text);
        Ok(())
    }

    #[inline]
    fn write_char(&mut self, character: char) -> fmt::Result {
        self.push(character);
        Ok(())
    }
}

impl<P: Pool> Extend<char> for PoolString<'_, P> {
    fn extend<I: IntoIterator<Item = char>>(&mut self, characters: I) {
        characters
            .into_iter()
            .for_each(|character| self.push(character));
    }
}

impl<'a, P: Pool> Extend<&'a str> for PoolString<'_, P> {
    fn extend<I: IntoIterator<Item = &'a str>>(&mut self, texts: I) {
        texts.into_iter().for_each(|text| self.push_str(text));
    }
}

impl<P: Pool> fmt::Display for PoolString<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl<P: Pool> fmt::Debug for PoolString<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
