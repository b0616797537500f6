//! Counts that need no atomic instruction on the thread that made the object.
//!
//! Call [`enable`] early in `main`. From then on a new object is *biased* to the thread that made
//! it, where a clone or a drop costs little more than `Rc`'s. Counts stay exact on every thread,
//! and a value is still dropped by its last release. Without that call the feature changes no
//! behaviour, so a dependency cannot impose it.
//!
//! ```
//! use autorelease::{Retained, biased};
//!
//! if let Err(error) = biased::enable() {
//!     eprintln!("counts stay atomic: {error}");
//! }
//! let name = Retained::new("Ada");
//! let copy = name.clone(); // No atomic instruction.
//! std::thread::spawn(move || drop(copy)).join().unwrap(); // Allowed, as ever.
//! assert_eq!(name.retain_count(), 1);
//! ```
//!
//! # Who gains
//!
//! Programs that clone and drop objects mostly on the thread that made them: interpreters,
//! persistent collections, syntax trees. Moving an object's only handle to another thread, and
//! dropping it there, costs nothing extra.
//!
//! # Who loses
//!
//! When another thread first clones a biased object, or drops one of its several handles, it
//! *revokes* the bias. All the objects that the first thread has made so far are then counted
//! atomically, for good, and so are its next thousand. That number doubles with each revocation,
//! up to a million. A program that shares most of its objects gains nothing: with the feature on,
//! an atomic clone and drop take about 15% longer, and up to twice as long while threads contend
//! for one object.
//!
//! An object also loses its bias, alone, if it gets a [`Weak`](crate::Weak), enters a
//! [`Slot`](crate::Slot) or has more than 2,048 handles. Objects that a pool allocates, and those
//! that the cycle collector tracks, are never biased.
//!
//! # What a clone may now do
//!
//! - A clone or a drop that revokes makes a system call, `membarrier`, which takes microseconds and
//!   interrupts the process's running threads. It also waits for the other thread, if that was
//!   preempted in the middle of a clone or a drop.
//! - Neither is safe in a signal handler.
//! - If a sandbox forbids `membarrier` after [`enable`] has succeeded, a revocation aborts the
//!   process with a message that says so.
//!
//! A real-time thread can afford none of this, so making a [`Reclaimer`](crate::Reclaimer) ends
//! biasing for good.
//!
//! A plugin with its own copy of the crate has its own switch: [`enable`] and a `Reclaimer` govern
//! the objects that their copy makes. Objects may pass between the copies either way.
#![forbid(unsafe_code)]

use std::io;

use crate::Retained;
use crate::runtime::header::bias;

/// The error of [`enable`]. Counts stay atomic, and everything else works as before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnableError {
    /// The system lacks `membarrier`, or refuses it. It takes Linux 4.14 or later.
    #[error("this system cannot support biased counts: {0}")]
    Unsupported(io::Error),
    /// The process has made a [`Reclaimer`](crate::Reclaimer).
    #[error("a Reclaimer has ended biased counts, so that real-time threads never wait")]
    ReclaimerMade,
}

/// Biases each object that is made from now on, on any thread, to the thread that makes it.
///
/// Call it before starting threads: it then takes microseconds, and later on milliseconds. Calling
/// it again does no harm, and lets the calling thread bias again at once after a revocation.
///
/// # Errors
///
/// If the system lacks or refuses `membarrier`, or the process has made a
/// [`Reclaimer`](crate::Reclaimer).
pub fn enable() -> Result<(), EnableError> {
    bias::enable()
}

/// Whether the object is biased to the calling thread. Other threads may revoke that at any time.
///
/// ```
/// use autorelease::{Retained, biased};
///
/// let enabled = biased::enable().is_ok();
/// let object = Retained::new(1);
/// assert_eq!(biased::is_biased(&object), enabled);
/// let _weak = Retained::downgrade(&object);
/// assert!(!biased::is_biased(&object));
/// ```
pub fn is_biased<T: ?Sized>(object: &Retained<T>) -> bool {
    Retained::is_biased_here(object)
}
