//! The system's thread-specific storage, which owns each thread's state and reports its end.
//!
//! Each system's module has the same four functions:
//!
//! | Function | Job |
//! | --- | --- |
//! | `phase` | Reads this thread's [`Phase`](super::Phase) |
//! | `adopt` | Makes it `Attached`, and arranges for the exit routine to run |
//! | `end` | Makes it `Ended` |
//! | `in_destructor` | Whether a thread destructor is running that the phase does not show |

#[cfg_attr(all(unix, not(autorelease_loom)), path = "unix/mod.rs")]
#[cfg_attr(all(windows, not(autorelease_loom)), path = "windows.rs")]
#[cfg_attr(any(not(any(unix, windows)), autorelease_loom), path = "portable.rs")]
mod system;
#[cfg(all(any(unix, windows), not(autorelease_loom)))]
mod word;

pub(super) use system::{adopt, end, in_destructor, phase};
