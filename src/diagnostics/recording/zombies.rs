//! Zombies: dead objects whose memory is held back, with the story of how each died.

use std::alloc::Layout;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::fmt;
use std::num::NonZero;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, Once};

use super::Record;
use crate::runtime::heap;
use crate::runtime::hooks::Site;

const VARIABLE: &str = "AUTORELEASE_ZOMBIES";
const FRAMES: usize = 64;

static ON: AtomicBool = AtomicBool::new(false);

static QUARANTINE: Mutex<Quarantine> = Mutex::new(Quarantine {
    zombies: VecDeque::new(),
    bytes: 0,
    limit: 64 << 20,
});

pub(crate) fn are_on() -> bool {
    static READ_VARIABLE: Once = Once::new();
    READ_VARIABLE.call_once(|| {
        let value = std::env::var_os(VARIABLE).unwrap_or_default();
        match value.to_ascii_lowercase().to_str() {
            Some("1" | "true" | "yes" | "on") => turn_on(),
            Some("" | "0" | "false" | "no" | "off") => {}
            _ => eprintln!(
                "autorelease: {VARIABLE} is {value:?}; set it to 1 or 0. Zombies are off."
            ),
        }
    });
    ON.load(Ordering::Relaxed)
}

/// It goes to stderr, not the log: a program with no logger must still learn why it has grown.
fn turn_on() {
    if !ON.swap(true, Ordering::Relaxed) {
        let limit = QUARANTINE.lock().limit;
        eprintln!("autorelease: zombies are on; up to {limit} bytes of dead objects are held back");
    }
}

pub(crate) fn set(on: bool) {
    are_on();
    if on {
        return turn_on();
    }
    ON.store(false, Ordering::Relaxed);
    QUARANTINE.lock().shrink_to(0);
}

pub(crate) fn set_limit(bytes: usize) {
    let mut quarantine = QUARANTINE.lock();
    quarantine.limit = bytes;
    quarantine.shrink_to(bytes);
}

/// The quarantine's objects, bytes and limit.
pub(crate) fn held() -> (usize, usize, usize) {
    let quarantine = QUARANTINE.lock();
    (quarantine.zombies.len(), quarantine.bytes, quarantine.limit)
}

/// A release whose line is known without a backtrace.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Release(Site),
    Drain { pool: Site, added: Site },
}

/// The address of a record.
type Who = NonZero<usize>;

thread_local!(static CAUSE: Cell<Option<(Who, Cause)>> = const { Cell::new(None) });

impl Cause {
    /// Blames this if `who` dies during `release`.
    #[inline]
    pub(super) fn during(self, who: Who, release: impl FnOnce()) {
        struct Restore(Option<(Who, Cause)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CAUSE.set(self.0);
            }
        }
        let _restore = Restore(CAUSE.replace(Some((who, self))));
        release();
    }
}

pub(super) struct Death {
    cause: Option<Cause>,
    /// Without a cause: return addresses, innermost first. `Drop` cannot learn its caller's line.
    frames: [*mut c_void; FRAMES],
}

impl Death {
    /// Notes how `who` is dying, if zombies are on.
    pub(super) fn examine(who: Who) -> Option<Box<Self>> {
        if !are_on() {
            return None;
        }
        let cause = CAUSE
            .get()
            .filter(|blamed| blamed.0 == who)
            .map(|blamed| blamed.1);
        let mut frames = [ptr::null_mut(); FRAMES];
        if cause.is_none() {
            let mut room = frames.iter_mut();
            backtrace::trace(|frame| room.next().map(|place| *place = frame.ip()).is_some());
        }
        Some(Box::new(Self { cause, frames }))
    }

    /// The innermost frame that is neither std's nor this crate's.
    fn users_frame(&self) -> Option<String> {
        let mut found = None;
        for &address in self.frames.iter().take_while(|address| !address.is_null()) {
            backtrace::resolve(address, |symbol| {
                found = found.take().or_else(|| describe(symbol))
            });
        }
        found
    }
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

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Some(Cause::Release(site)) => write!(f, "by the release at {site}"),
            Some(Cause::Drain { pool, added }) => {
                write!(
                    f,
                    "in the drain of the pool opened at {pool}, where it was put at {added}"
                )
            }
            None => match self.users_frame() {
                Some(frame) => write!(f, "when its last handle was dropped {frame}"),
                None => f.write_str("when its last handle was dropped"),
            },
        }
    }
}

/// A block that only the quarantine owns.
struct Zombie {
    record: NonNull<Record>,
    block: NonNull<u8>,
    layout: Layout,
}

// SAFETY: its value is gone, and any thread may drop a record and free a block.
unsafe impl Send for Zombie {}

struct Quarantine {
    zombies: VecDeque<Zombie>,
    bytes: usize,
    limit: usize,
}

fn cost(layout: Layout) -> usize {
    layout.size() + size_of::<Death>() + size_of::<Zombie>()
}

impl Quarantine {
    /// Frees the oldest first.
    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let zombie = self
                .zombies
                .pop_front()
                .expect("the bytes are the zombies'");
            self.bytes -= cost(zombie.layout);
            // SAFETY: the quarantine owned the block and the record in it.
            unsafe {
                zombie.record.drop_in_place();
                heap::free(zombie.block, zombie.layout, true);
            }
        }
    }
}

/// Returns whether it took the block.
///
/// # Safety
///
/// As for [`Record::hold_back`].
pub(super) unsafe fn quarantine(
    record: NonNull<Record>,
    block: NonNull<u8>,
    layout: Layout,
) -> bool {
    let mut quarantine = QUARANTINE.lock();
    let Some(room) = quarantine.limit.checked_sub(cost(layout)) else {
        return false;
    };
    let on = ON.load(Ordering::Relaxed);
    if on {
        quarantine.shrink_to(room);
        quarantine.bytes += cost(layout);
        quarantine.zombies.push_back(Zombie {
            record,
            block,
            layout,
        });
    }
    on
}
