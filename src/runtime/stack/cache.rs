//! The process's few idle extensions, so that an idle thread keeps none and a busy one maps none.
//!
//! Nothing ever waits for the lock, so `fork` needs no handler: at worst a child has no cache.
#![forbid(unsafe_code)]

use super::extension::Extension;
use crate::runtime::sync::Mutex;

const CAPACITY: usize = 8;
/// How much of the top of a cached extension stays resident: enough for some thousands of links.
const RESIDENT: usize = 256 << 10;
/// An extension with a larger reserve takes too much address space to keep.
const MAX_RESERVE: usize = if usize::BITS == 64 { 32 << 20 } else { 8 << 20 };

static IDLE: Mutex<[Option<Extension>; CAPACITY]> = Mutex::new([const { None }; CAPACITY]);

/// Takes an extension with at least this reserve.
pub(super) fn take(reserve: usize) -> Option<Extension> {
    let mut idle = IDLE.try_lock()?;
    idle.iter_mut()
        .find_map(|place| place.take_if(|it| it.reserve() >= reserve))
}

/// Keeps the extension if there is a place for it, and otherwise unmaps it.
pub(super) fn put(mut extension: Extension) {
    if extension.reserve() <= MAX_RESERVE
        && extension.trim_to(RESIDENT)
        && let Some(mut idle) = IDLE.try_lock()
        && let Some(place) = idle.iter_mut().find(|place| place.is_none())
    {
        *place = Some(extension);
    }
}

/// Unmaps every idle extension.
pub(crate) fn clear() {
    while take(0).is_some() {}
}
