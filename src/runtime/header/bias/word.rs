//! The bits of a biased count word.
//!
//! ```text
//!  63 61 60                             20 19          11 10           0
//! +-----+---------------------------------+--------------+--------------+
//! | 110 |    the record's address / 128   |  generation  |  strong - 1  |
//! +-----+---------------------------------+--------------+--------------+
//! '----------------------- the tag ----------------------'
//! ```
//!
//! No shared word starts with `110`: a live one starts with `0`, one that has overflowed with `10`,
//! and a dead one with `111`.
#![forbid(unsafe_code)]

use std::num::NonZero;

use crate::runtime::sync::MODEL;

const MARKER: u64 = 0b110;
const MARKER_SHIFT: u32 = 61;
const ADDRESS_SHIFT: u32 = 20;
const GENERATION_SHIFT: u32 = if MODEL { 2 } else { 11 };

/// The alignment of a record, by which its address is divided.
pub(super) const RECORD_ALIGN: usize = 128;
/// How many tags one record can give out.
pub(super) const GENERATIONS: u32 = if MODEL {
    2
} else {
    1 << (ADDRESS_SHIFT - GENERATION_SHIFT)
};
/// The most strong references that a biased word can count beyond the first.
pub(super) const MAX_EXTRA: u64 = (1 << GENERATION_SHIFT) - 1;

/// The fast paths' test. It is true of every biased word, and false of every live shared one.
#[inline(always)]
pub(super) const fn may_be_biased(word: u64) -> bool {
    word.cast_signed() < 0
}

#[inline(always)]
pub(crate) const fn is_biased(word: u64) -> bool {
    word >> MARKER_SHIFT == MARKER
}

/// A biased word's strong count, less one.
#[inline(always)]
pub(super) const fn extra(word: u64) -> u64 {
    word & MAX_EXTRA
}

/// Whether the word is biased, with a count of 1.
#[inline(always)]
pub(crate) const fn is_unique(word: u64) -> bool {
    extra(word) == 0 && is_biased(word)
}

/// Whether a word of either kind is unique, given that it counts a strong reference.
///
/// It takes one test. Negated, both zero and a unique biased word start with `00` and end in a
/// count of zero. Any other shared word that is not dead starts with something else.
#[inline(always)]
pub(crate) const fn is_last(word: u64) -> bool {
    word.wrapping_neg() & (0b11 << 62 | MAX_EXTRA) == 0
}

/// The word's strong count, if it is biased.
#[inline(always)]
pub(crate) fn strong_count(word: u64) -> Option<usize> {
    is_biased(word).then(|| extra(word) as usize + 1)
}

/// The part of a biased word that names its owner. It is also that word with a count of 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tag(NonZero<u64>);

impl Tag {
    /// Returns `None` if the address needs more than 48 bits.
    pub(super) fn new(record_address: usize, generation: u32) -> Option<Self> {
        debug_assert!(record_address.is_multiple_of(RECORD_ALIGN) && generation < GENERATIONS);
        let address = (record_address / RECORD_ALIGN) as u64;
        if address >> (MARKER_SHIFT - ADDRESS_SHIFT) != 0 {
            return None;
        }
        let generation = u64::from(generation) << GENERATION_SHIFT;
        Self::of(MARKER << MARKER_SHIFT | address << ADDRESS_SHIFT | generation)
    }

    /// The word's tag, if it is biased.
    #[inline]
    pub(super) fn of(word: u64) -> Option<Self> {
        let tag = NonZero::new(word & !MAX_EXTRA)?;
        is_biased(word).then_some(Self(tag))
    }

    /// The inverse of [`Tag::bits`], with zero for no tag.
    #[inline(always)]
    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        NonZero::new(bits).map(Self)
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u64 {
        self.0.get()
    }

    pub(super) fn record_address(self) -> usize {
        ((self.bits() % (1 << MARKER_SHIFT)) >> ADDRESS_SHIFT) as usize * RECORD_ALIGN
    }

    pub(super) fn generation(self) -> u32 {
        (self.bits() >> GENERATION_SHIFT) as u32 % GENERATIONS
    }
}

#[cfg(all(test, not(autorelease_loom)))]
mod tests {
    use super::*;
    use crate::runtime::header::count::{DEAD, STRONG};

    #[test]
    fn a_tag_gives_back_its_parts_at_any_count() {
        let highest = usize::try_from((1_u64 << 48) - 1).unwrap_or(usize::MAX);
        for address in [RECORD_ALIGN, highest - (RECORD_ALIGN - 1)] {
            for generation in [0, 1, GENERATIONS - 1] {
                let tag = Tag::new(address, generation).unwrap();
                assert_eq!(tag.record_address(), address);
                assert_eq!(tag.generation(), generation);
                for extra in [0, 1, MAX_EXTRA] {
                    let word = tag.bits() + extra;
                    assert_eq!(Tag::of(word), Some(tag));
                    assert_eq!(strong_count(word), Some(extra as usize + 1));
                    assert_eq!([is_unique(word), is_last(word)], [extra == 0; 2]);
                }
            }
        }
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn an_address_that_does_not_fit_has_no_tag() {
        assert_eq!(Tag::new(1 << 48, 0), None);
    }

    #[test]
    fn no_shared_word_passes_for_a_biased_one() {
        // The last is past the limit by more increments than there can be threads.
        for strongs in [0, 1, 2, 1 << 31, (1 << 31) + (1 << 29)] {
            for weaks in [0, 3, 1 << 31, u64::from(u32::MAX)] {
                let word = DEAD.wrapping_add(strongs * STRONG + weaks);
                assert!(!is_biased(word));
                assert!(strongs == 0 || is_last(word) == (word == 0));
            }
        }
    }
}
