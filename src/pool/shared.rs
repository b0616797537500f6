//! [`SharedPool`]: a frame for each thread that uses it, so that it needs no lock.
//!
//! The frames form a trie on their owners' addresses, with the first in the pool itself.
//!
//! Releases still go newest first across threads. A thread that adds an entry after another thread
//! has takes a new *turn*: it draws the next number, and pushes a marker with its previous one. A drain
//! then releases turn by turn, highest first.

use std::cell::Cell;
use std::collections::BinaryHeap;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use once_cell::race::OnceBox;

use super::alloc::Pool;
use super::frame::Frame;
use super::methods::pool_methods;
use super::panics::{self, Panic, keep_first};
use crate::runtime::hooks::Site;
use crate::runtime::thread;

const BRANCH_BITS: u32 = 2;
const NOBODY: usize = 0;

/// A pool that threads and tasks can share by reference.
///
/// It is a [`DetachedPool`](crate::DetachedPool) that is also `Sync`, so a future that keeps a
/// `&SharedPool` across an `.await` is `Send`. It takes no lock: each thread that uses it fills a
/// part of its own. The warning for a pool that keeps growing goes by each part's length.
///
/// ```
/// use autorelease::{Pooled, SharedPool};
///
/// async fn user_name(pool: &SharedPool, id: u32) -> Pooled<'_, str> {
///     tokio::task::yield_now().await;
///     pool.alloc_fmt(format_args!("user {id}"))
/// }
///
/// let runtime = tokio::runtime::Runtime::new().unwrap();
/// let task = runtime.spawn(async {
///     let pool = SharedPool::new();
///     user_name(&pool, 7).await.retain()
/// });
/// assert_eq!(&*runtime.block_on(task).unwrap(), "user 7");
/// ```
#[must_use = "a pool drains as soon as it is dropped"]
pub struct SharedPool {
    root: Part,
    /// The newest turn.
    turn: AtomicU64,
    opened_at: Site,
}

/// One thread's part of a shared pool.
///
/// # Invariants
///
/// - Through a shared reference, only the owner uses `frame` and `turn`.
/// - Every entry may be released on any thread, and none is reserved.
struct Part {
    frame: Frame,
    /// The address of a thread's state, or [`NOBODY`]. A later thread may get the same address, but
    /// only once the allocator has had it back, and so after everything that the earlier one did.
    owner: AtomicUsize,
    /// The frame's length, for other threads to read.
    len: AtomicUsize,
    /// The turn of the frame's newest entries.
    turn: Cell<u64>,
    /// A `OnceBox` never waits, so `fork` cannot catch one half set.
    children: OnceBox<[OnceBox<Part>; 1 << BRANCH_BITS]>,
}

// SAFETY: by the second invariant the entries may go anywhere, and nothing else points at the frame.
unsafe impl Send for Part {}
// SAFETY: by the first invariant, threads share only the atomics and the `OnceBox`es.
unsafe impl Sync for Part {}

impl Part {
    /// A part at turn 0 has the pool's first turn, and only the root may.
    #[inline]
    fn new(opened_at: Site, owner: usize, turn: u64) -> Self {
        Self {
            frame: Frame::new(opened_at),
            owner: AtomicUsize::new(owner),
            len: AtomicUsize::new(0),
            turn: Cell::new(turn),
            children: OnceBox::new(),
        }
    }

    /// Shows `visit` this part and all those below it.
    fn for_each<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        let children = self
            .children
            .get()
            .into_iter()
            .flat_map(|children| children.iter());
        children
            .filter_map(OnceBox::get)
            .for_each(|child| child.for_each(visit));
    }

    /// The `len` beside `frame`, which is this thread's frame in `pool`.
    #[inline(always)]
    fn len_of<'a>(pool: &'a SharedPool, frame: &Frame) -> &'a AtomicUsize {
        if ptr::eq(frame, &pool.root.frame) {
            &pool.root.len
        } else {
            &pool.part().len
        }
    }
}

/// The turn of a part that has not had one.
const NO_TURN: u64 = u64::MAX;

impl SharedPool {
    /// An empty pool. It allocates nothing until it is used.
    #[inline]
    #[track_caller]
    pub fn new() -> Self {
        let opened_at = Location::caller();
        Self {
            root: Part::new(opened_at, NOBODY, 0),
            turn: AtomicU64::new(0),
            opened_at,
        }
    }

    /// This thread's part.
    #[inline(always)]
    fn part(&self) -> &Part {
        let thread = thread::with(|local| ptr::from_ref(local).addr());
        // Relaxed: only this thread, or an ended one whose part it inherits, can have stored a match.
        if self.root.owner.load(Relaxed) == thread {
            return &self.root;
        }
        self.find_part(thread)
    }

    #[inline(never)]
    fn find_part(&self, thread: usize) -> &Part {
        let mut part = &self.root;
        // Relaxed: a root with no owner was last written through `&mut`.
        let claim = || {
            part.owner
                .compare_exchange(NOBODY, thread, Relaxed, Relaxed)
                .is_ok()
        };
        if part.owner.load(Relaxed) == NOBODY && claim() {
            return part;
        }
        let mut path = (thread as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        while part.owner.load(Relaxed) != thread {
            path = path.rotate_left(BRANCH_BITS);
            let child =
                &part.children.get_or_init(Box::default)[path as usize % (1 << BRANCH_BITS)];
            part = child.get_or_init(|| Box::new(Part::new(self.opened_at, thread, NO_TURN)));
        }
        part
    }

    /// # Safety
    ///
    /// `part` is this thread's.
    #[cold]
    #[inline(never)]
    unsafe fn take_turn(&self, part: &Part) {
        // Relaxed: the modification order of this one word is all that a drain goes by.
        let turn = self.turn.fetch_add(1, Relaxed) + 1;
        let previous = part.turn.replace(turn);
        // A turn that added nothing needs no marker of its own.
        if !part.frame.ends_with_marker() {
            part.frame.push_marker(previous);
        }
    }

    fn length(&self) -> usize {
        let mut len = 0;
        self.root
            .for_each(&mut |part| len += part.len.load(Relaxed));
        len
    }

    #[inline]
    fn drain_all(&mut self) -> Option<Panic> {
        let panic = if self.root.children.get().is_none() {
            // SAFETY: `&mut self` ends every borrow of the pool.
            unsafe { self.root.frame.drain() }
        } else {
            self.drain_in_turns()
        };
        *self.root.len.get_mut() = 0;
        panic
    }

    #[inline(never)]
    fn drain_in_turns(&mut self) -> Option<Panic> {
        let (mut parts, mut first) = (Vec::new(), None);
        self.root.for_each(&mut |part| parts.push(part));
        let turns = parts.iter().map(|part| part.turn.get()).zip(0..);
        let mut turns =
            BinaryHeap::<(u64, usize)>::from_iter(turns.filter(|turn| turn.0 != NO_TURN));
        let mut report = |payload| keep_first(&mut first, payload);
        // SAFETY: `&mut self` ends every borrow of the pool, and gives this thread all of its parts.
        unsafe {
            while let Some((_, index)) = turns.pop() {
                let earlier = parts[index].frame.release_to_marker(&mut report);
                turns.extend(
                    earlier
                        .filter(|&turn| turn != NO_TURN)
                        .map(|turn| (turn, index)),
                );
            }
            self.root.frame.drain_reporting(&mut report);
            // Their turns are over, so they have no destructor left to run.
            let panics = parts[1..]
                .iter()
                .filter_map(|part| part.frame.drain_for_good());
            panics.for_each(report);
        }
        self.root.children = OnceBox::new();
        self.root.turn.set(0);
        (*self.root.owner.get_mut(), *self.turn.get_mut()) = (NOBODY, 0);
        first
    }
}

// SAFETY: each thread gets the frame of its own part, and only `drain_all` drains any.
unsafe impl Pool for SharedPool {
    #[inline(always)]
    fn frame(&self) -> &Frame {
        &self.part().frame
    }

    #[inline(always)]
    fn frame_in_turn(&self) -> &Frame {
        let part = self.part();
        // Relaxed: if another thread's entry happened before this, then so did its turn.
        if self.turn.load(Relaxed) != part.turn.get() {
            // SAFETY: it is this thread's part.
            unsafe { self.take_turn(part) };
        }
        &part.frame
    }

    #[inline(always)]
    fn note_added(&self, frame: &Frame) {
        let len = Part::len_of(self, frame);
        len.store(len.load(Relaxed) + 1, Relaxed);
    }
}

pool_methods!(SharedPool, handle: [+ Send], value: [+ Send + Sync]);

impl Drop for SharedPool {
    #[inline]
    fn drop(&mut self) {
        let panic = self
            .root
            .children
            .get()
            .is_some()
            .then(|| self.drain_in_turns());
        // SAFETY: everything that the pool lent borrowed it, and the frame is only dropped after this.
        panics::resume(
            panic
                .flatten()
                .or(unsafe { self.root.frame.drain_for_good() }),
        );
    }
}
