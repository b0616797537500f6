//! Formatting on the stack, so that a short text costs one allocation.

use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::Retained;
use crate::runtime::bytes::copy_bytes;
use crate::runtime::hooks::Origin;

impl Retained<str> {
    /// Formats straight into a new object. A text of up to 256 bytes needs no `String` on the way.
    ///
    /// ```
    /// use autorelease::Retained;
    ///
    /// let label = Retained::<str>::format(format_args!("row {}", 7));
    /// assert_eq!(&*label, "row 7");
    /// ```
    ///
    /// # Panics
    ///
    /// If a formatting trait's implementation returns an error, as `format!` does.
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn format(arguments: fmt::Arguments<'_>) -> Self {
        let origin = Origin::here::<str>();
        with_formatted(arguments, |text| Self::copy_of_str(origin, text))
    }

    /// A copy of `text`, which diagnostics attributes to `origin`.
    #[inline(always)]
    pub(crate) fn copy_of_str(origin: Origin, text: &str) -> Self {
        // SAFETY: `text` is live, and copying the bytes of a `str` clones it.
        unsafe { Self::move_from_as(origin, NonNull::from(text)) }
    }
}

/// The same as [`Retained::format`].
impl From<fmt::Arguments<'_>> for Retained<str> {
    #[inline]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    fn from(arguments: fmt::Arguments<'_>) -> Self {
        Self::format(arguments)
    }
}

/// Calls `then` with the formatted text.
///
/// A closure cannot be `#[track_caller]`. If `then` allocates an object, take its [`Origin`]
/// before this call, as [`Retained::format`] does.
#[inline]
pub(crate) fn with_formatted<R>(arguments: fmt::Arguments<'_>, then: impl FnOnce(&str) -> R) -> R {
    let mut text;
    then(match arguments.as_str() {
        Some(literal) => literal,
        None => {
            text = Text {
                short: [MaybeUninit::uninit(); _],
                len: 0,
                long: String::new(),
            };
            text.write_fmt(arguments)
                .expect("a formatting trait implementation returned an error");
            text.as_str()
        }
    })
}

/// # Invariants
///
/// While `long` is empty, the first `len` bytes of `short` are the text.
struct Text {
    short: [MaybeUninit<u8>; 256],
    len: usize,
    long: String,
}

impl Text {
    #[inline]
    fn as_str(&self) -> &str {
        if !self.long.is_empty() {
            return &self.long;
        }
        // SAFETY: by the invariant, those bytes are whole `str`s that were written there.
        unsafe { str::from_utf8_unchecked(self.short[..self.len].assume_init_ref()) }
    }

    #[cold]
    fn write_long(&mut self, piece: &str) {
        if self.long.is_empty() {
            self.long = self.as_str().to_owned();
            // From here on only an empty piece fits in `short`.
            self.len = self.short.len();
        }
        self.long.push_str(piece);
    }
}

impl Write for Text {
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match self.short.get_mut(self.len..self.len + piece.len()) {
            Some(room) => {
                let (from, to) = (NonNull::from(piece).cast(), NonNull::from(room).cast());
                // SAFETY: `room` is as long as `piece`, and exclusively borrowed.
                unsafe { copy_bytes(from, to, piece.len()) };
                self.len += piece.len();
            }
            None => self.write_long(piece),
        }
        Ok(())
    }
}
