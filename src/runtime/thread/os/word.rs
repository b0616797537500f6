//! A [`Phase`] as the one pointer that the system stores for each thread.
#![forbid(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use crate::runtime::thread::Phase;

// No box has either address, since a `Local` is aligned to more than two bytes.
const ENDED: *mut c_void = ptr::without_provenance_mut(1);
/// It means `Ended` too. It tells a key's destructor that it has seen `ENDED` already.
pub(super) const STILL_ENDED: *mut c_void = ptr::without_provenance_mut(2);

impl Phase {
    pub(super) fn from_word(word: *mut c_void) -> Self {
        match NonNull::new(word) {
            None => Self::Unattached,
            Some(_) if word == ENDED || word == STILL_ENDED => Self::Ended,
            Some(local) => Self::Attached(local.cast()),
        }
    }

    pub(super) fn to_word(self) -> *mut c_void {
        match self {
            Self::Unattached => ptr::null_mut(),
            Self::Attached(local) => local.as_ptr().cast(),
            Self::Ended => ENDED,
        }
    }
}
