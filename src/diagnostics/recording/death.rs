//! How an object died, for the message about its zombie.
#![forbid(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::num::NonZero;
use std::path::Path;

use super::lock::without_fork;
use super::{thread, zombies};
use crate::runtime::hooks::Site;

/// The most return addresses that a death keeps.
const FRAMES: usize = 64;

/// A release whose line is known without a backtrace.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Release(Site),
    Drain { pool: Site, added: Site },
}

/// The address of a record.
type Who = NonZero<usize>;

/// The object that is being released, and why.
pub(super) type Blame = (Who, Cause);

impl Cause {
    /// Blames this if `who` dies during `release`.
    #[inline]
    pub(super) fn during(self, who: Who, release: impl FnOnce()) {
        struct Restore(Option<Blame>);
        impl Drop for Restore {
            fn drop(&mut self) {
                thread::with(|state| state.blame.set(self.0));
            }
        }
        let _restore = Restore(thread::with(|state| state.blame.replace(Some((who, self)))));
        release();
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(site) => write!(f, "by the release at {site}"),
            Self::Drain { pool, added } => write!(
                f,
                "in the drain of the pool opened at {pool}, where it was put at {added}"
            ),
        }
    }
}

pub(super) enum Death {
    /// A [`Cause`] as text, since the library that its lines are in may be unloaded.
    Known(Box<str>),
    /// Return addresses, innermost first. `Drop` cannot learn its caller's line in any other way.
    Dropped(Box<[*mut c_void]>),
}

impl Death {
    /// Finds out how `who` is dying, if zombies are on.
    pub(super) fn examine(who: Who) -> Option<Box<Self>> {
        if !zombies::are_on() {
            return None;
        }
        Some(Box::new(match thread::with(|state| state.blame.get()) {
            Some((blamed, cause)) if blamed == who => Self::Known(cause.to_string().into()),
            _ => {
                let mut frames = Vec::with_capacity(FRAMES);
                super::unwind::each_return_address(|address| {
                    frames.push(address);
                    frames.len() < FRAMES
                });
                Self::Dropped(frames.into())
            }
        }))
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Known(text) => text.len(),
                Self::Dropped(frames) => size_of_val(&**frames),
            }
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(text) => f.write_str(text),
            Self::Dropped(frames) => match users_frame(frames) {
                Some(frame) => write!(f, "when its last handle was dropped {frame}"),
                None => f.write_str("when its last handle was dropped"),
            },
        }
    }
}

/// The innermost frame that is neither std's nor this crate's.
fn users_frame(frames: &[*mut c_void]) -> Option<String> {
    frames.iter().find_map(|&address| {
        let mut found = None;
        without_fork(|| {
            backtrace::resolve(address, |symbol| {
                found = found.take().or_else(|| describe(symbol));
            });
        });
        found
    })
}

fn describe(symbol: &backtrace::Symbol) -> Option<String> {
    const CRATES: [&str; 8] = [
        "autorelease::",
        "backtrace::",
        "corosensei::",
        "core::",
        "alloc::",
        "std::",
        "hashbrown::",
        "__rust",
    ];
    // With line tables only, an inlined frame's name has no path, so its file has to tell.
    const SOURCES: [&str; 6] = [
        "/library/core/",
        "/library/alloc/",
        "/library/std/",
        "/hashbrown-",
        "/backtrace-",
        "/corosensei-",
    ];
    let name = format!("{:#}", symbol.name()?);
    let ours = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let file = symbol.filename();
    if CRATES
        .iter()
        .any(|prefix| name.trim_start_matches('<').starts_with(prefix))
        || file.is_some_and(|file| file.starts_with(&ours) || file.starts_with("/rustc"))
        || file
            .and_then(Path::to_str)
            .is_some_and(|file| SOURCES.iter().any(|part| file.contains(part)))
    {
        return None;
    }
    Some(match (file, symbol.lineno()) {
        (Some(file), Some(line)) => format!("at {}:{line}, in {name}", file.display()),
        _ => format!("in {name} (build with debug information for the line)"),
    })
}
