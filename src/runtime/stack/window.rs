//! The windows that a thread has open beyond the outermost one.
#![forbid(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use super::extension::Extension;
use super::{FIRST_WINDOW, FLOOR, HAS_SPARE, bounds, cache};
use crate::runtime::thread;

/// The least reserve, for a thread whose stack is small or of unknown size.
const MIN_RESERVE: usize = if usize::BITS == 64 { 8 << 20 } else { 2 << 20 };
/// A window starts as large as its reserve, and doubles up to this. So in a long chain the
/// reserves add a quarter to the address space.
const MAX_WINDOW_PER_RESERVE: usize = 4;
/// The smallest extension that is worth mapping when address space is short.
const MIN_EXTENSION: usize = 256 << 10;

/// Three addresses in one stack, which grows down: `limit <= floor <= top`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) top: usize,
    /// The lowest address at which a destructor may start.
    pub(super) floor: usize,
    /// The end of the stack.
    pub(super) limit: usize,
}

impl Window {
    fn contains(self, address: usize) -> bool {
        (self.floor..=self.top).contains(&address)
    }
}

pub(crate) struct WindowSet {
    /// By their tops. Coroutines may leave them in any order.
    open: RefCell<BTreeMap<usize, Window>>,
    /// The one that was last looked up, if it is still open.
    recent: Cell<Option<Window>>,
    /// Kept until the outermost destructor ends, so that a node with many children at a window's
    /// edge makes no system call for each.
    spare: Cell<Option<Extension>>,
    own_stack: OnceCell<Range<usize>>,
}

impl WindowSet {
    pub(crate) const fn new() -> Self {
        Self {
            open: RefCell::new(BTreeMap::new()),
            recent: Cell::new(None),
            spare: Cell::new(None),
            own_stack: OnceCell::new(),
        }
    }

    /// Whether a destructor may start at this address.
    pub(super) fn contain(&self, here: usize) -> bool {
        let in_recent = || self.recent.get().is_some_and(|it| it.contains(here));
        in_recent() || {
            self.recent.set(self.above(here));
            in_recent()
        }
    }

    /// The nearest window whose top is above `here` on the same stack.
    fn above(&self, here: usize) -> Option<Window> {
        let open = self.open.borrow();
        let (_, &window) = open.range(here..).next()?;
        (window.limit <= here).then_some(window)
    }

    /// Runs `work` in a new window: on an extension, or just below `here` if none can be had.
    pub(super) fn run_in_new(here: usize, work: &mut dyn FnMut()) {
        let mut visit = thread::with(|local| local.stack.open(here));
        match &mut visit.extension {
            Some(extension) => extension.run(work),
            None => work(),
        }
    }

    fn open(&self, here: usize) -> Visit {
        let spare = self.spare.take();
        let (window, extension) = match spare.map_or_else(|| self.extend(here), Ok) {
            Ok(extension) => (extension.window(), Some(extension)),
            Err(in_place) => (in_place, None),
        };
        let top = window.top;
        self.open.borrow_mut().insert(top, window);
        Visit { top, extension }
    }

    /// Finds or maps an extension. If address space is short it maps a smaller one, as long as that has
    /// more room than is left below `here`. Failing that, it returns a window of half that room.
    fn extend(&self, here: usize) -> Result<Extension, Window> {
        let full = self.above(here);
        let own_stack = self.own_stack.get_or_init(bounds::of_this_thread);
        let mut reserve = own_stack.len().max(MIN_RESERVE);
        if full.is_none()
            && let Some(cached) = cache::take(reserve)
        {
            return Ok(cached);
        }
        let doubled = full.map_or(0, |full| (full.top - full.floor).saturating_mul(2));
        let mut window = doubled.clamp(reserve, reserve.saturating_mul(MAX_WINDOW_PER_RESERVE));
        let limit = match full {
            Some(full) => full.limit,
            None if own_stack.contains(&here) => own_stack.start,
            // A coroutine's stack, of unknown size.
            None => here.saturating_sub(2 * FIRST_WINDOW),
        };
        let room = here - limit;

        loop {
            if let Some(extension) = Extension::new(window, reserve) {
                return Ok(extension);
            }
            cache::clear();
            if window > reserve / 8 {
                window /= 2;
            } else if reserve / 2 > room.max(MIN_EXTENSION) {
                reserve /= 2;
            } else {
                let (top, floor) = (here, here - room / 2);
                return Err(Window { top, floor, limit });
            }
        }
    }

    /// Hands the spare extension on, once no destructor is running.
    pub(super) fn go_idle(&self) {
        if let Some(spare) = self.spare.take() {
            cache::put(spare);
        }
    }
}

/// An open window. When it closes, its extension becomes the spare.
struct Visit {
    top: usize,
    extension: Option<Extension>,
}

impl Drop for Visit {
    fn drop(&mut self) {
        thread::with(|local| {
            let windows = &local.stack;
            windows.open.borrow_mut().remove(&self.top);
            windows.recent.set(None);
            windows.spare.set(self.extension.take());
            match FLOOR.with(Cell::get) {
                // On a coroutine, a visit can outlast the outermost destructor.
                0 => windows.go_idle(),
                _ => FLOOR.with(|floor| floor.set(floor.get() | HAS_SPARE)),
            }
        });
    }
}
