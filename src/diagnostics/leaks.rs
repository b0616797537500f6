//! The leak check for users' tests.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::table;
use crate::diagnostics::recording::scope::Scope;

/// The objects of one type that one line made and left alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leak {
    /// The type that they were made as.
    pub type_name: &'static str,
    /// The line that made them.
    pub site: &'static Location<'static>,
    /// How many there are.
    pub objects: usize,
    /// The bytes of their blocks.
    pub bytes: usize,
}

/// The error of a leak check. `Debug` shows the table too, so that `unwrap` and `?` print it.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{self:?}")]
#[non_exhaustive]
pub struct Leaks {
    /// Most bytes first.
    pub by_site: Vec<Leak>,
}

impl fmt::Debug for Leaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects: usize = self.by_site.iter().map(|leak| leak.objects).sum();
        writeln!(f, "{objects} object(s) leaked")?;
        let rows = self.by_site.iter().map(|leak| {
            [
                &leak.objects as &dyn ToString,
                &leak.bytes,
                &leak.type_name,
                leak.site,
            ]
            .map(ToString::to_string)
        });
        table::write(f, ["objects", "bytes", "type", "made at"], 2, rows)
    }
}

/// Runs `work` in a pool, and checks that every object it made on this thread is dead afterwards.
///
/// What other threads make meanwhile is not counted, so tests may run side by side. To include
/// threads that `work` starts, use a [`LeakCheck`].
///
/// # Errors
///
/// The objects still alive, any in `work`'s result among them.
#[track_caller]
pub fn check_leaks<R>(work: impl FnOnce() -> R) -> Result<R, Leaks> {
    let check = LeakCheck::new();
    let result = check.watch(work);
    check.finish().map(|()| result)
}

/// [`check_leaks`], as an assertion.
///
/// ```should_panic
/// use autorelease::{Retained, diagnostics::assert_no_leaks};
///
/// assert_no_leaks(|| std::mem::forget(Retained::new("lost")));
/// ```
///
/// # Panics
///
/// With the table of what `work` made and left alive.
#[track_caller]
pub fn assert_no_leaks<R>(work: impl FnOnce() -> R) -> R {
    match check_leaks(work) {
        Ok(result) => result,
        Err(leaks) => panic!("{leaks}"),
    }
}

/// A leak check that spans several closures, on any threads.
///
/// ```
/// use autorelease::{Retained, diagnostics::LeakCheck};
///
/// let check = LeakCheck::new();
/// let made = std::thread::scope(|threads| {
///     threads.spawn(|| check.watch(|| Retained::new(1))).join().unwrap()
/// });
/// drop(made);
/// check.finish().unwrap();
/// ```
#[must_use = "call `finish` for the result"]
pub struct LeakCheck(Arc<Scope>);

impl LeakCheck {
    /// A check that has seen nothing yet.
    pub fn new() -> Self {
        Self(Scope::new())
    }

    /// Runs `work` in a pool, and counts the objects that it makes on this thread.
    #[track_caller]
    pub fn watch<R>(&self, work: impl FnOnce() -> R) -> R {
        let site = Location::caller();
        self.0
            .run(|| crate::AutoreleasePool::scope_at(site, |_| work()))
    }

    /// Ends the check.
    ///
    /// # Errors
    ///
    /// The counted objects that are still alive.
    #[track_caller]
    pub fn finish(self) -> Result<(), Leaks> {
        // Another test's collection may be about to drop this one's garbage.
        #[cfg(feature = "collect")]
        if !self.0.alive().is_empty() {
            crate::collect::wait();
        }
        let elsewhere = ("(made by another copy of the crate)", Location::caller());
        let mut by_site = Vec::from_iter(self.0.alive().into_iter().map(|(name, alive)| {
            let (type_name, site) = name.unwrap_or(elsewhere);
            Leak {
                type_name,
                site,
                objects: alive.objects,
                bytes: alive.bytes,
            }
        }));
        by_site.sort_by_key(|leak| (Reverse(leak.bytes), leak.type_name, leak.site));
        if by_site.is_empty() {
            Ok(())
        } else {
            Err(Leaks { by_site })
        }
    }
}

impl Default for LeakCheck {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LeakCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeakCheck").finish_non_exhaustive()
    }
}
