//! Each thread's stack of frames.
//!
//! All of a thread's frames are in one doubly linked chain:
//!
//! ```text
//! open but set aside .. root .. open, oldest first .. top .. closed, kept for reuse
//! ```
//!
//! So opening a pool moves `top` one link up, and closing the newest moves it one link down.

use std::cell::Cell;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::NonNull;

use super::frame::{Frame, KEPT_BYTES};
use super::panics::{self, keep_first};
use crate::runtime::hooks::Site;
use crate::runtime::{nounwind, thread};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// Above the root, open or not; or the root itself.
    Stacked,
    /// Open, but below the root, so that nothing is autoreleased into it.
    SetAside,
    /// Open, and in no chain: its thread's exit routine has run.
    Orphaned,
    /// Closed, and in no chain. It is freed once no stale handle points at it.
    Retired,
}

/// # Invariants
///
/// While it is in a chain, `stack` points at that chain's. Otherwise it is [`NO_STACK`].
pub(super) struct Node {
    frame: Frame,
    stack: Cell<NonNull<Stack>>,
    below: Cell<Option<NodeRef>>,
    above: Cell<Option<NodeRef>>,
    /// What it counts for in [`Stack::kept`].
    charge: Cell<usize>,
    status: Cell<Status>,
}

/// A pointer to one of this thread's nodes, or to [`NodeRef::NONE`].
///
/// # Invariants
///
/// The node is allocated: [`NodeRef::free_if_unused`] may be called only when no copy is used again.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct NodeRef(NonNull<Node>);

impl Deref for NodeRef {
    type Target = Node;

    #[inline(always)]
    fn deref(&self) -> &Node {
        // SAFETY: the type's invariant. It is not `Send`, so the node is this thread's or `NONE`.
        unsafe { self.0.as_ref() }
    }
}

pub(super) struct Stack {
    /// The newest open frame, or else the root, whose frame never has room.
    top: Cell<NodeRef>,
    /// Both are [`NodeRef::NONE`] while the thread has no chain.
    root: Cell<NodeRef>,
    /// The memory of the frames that are kept for reuse, open again or not.
    kept: Cell<usize>,
}

struct NeverWritten<T>(T);

// SAFETY: the node is in no chain and has no room or reserved entry, and the stack has no node. So
// every path only reads them.
unsafe impl<T> Sync for NeverWritten<T> {}

static NONE: NeverWritten<Node> = NeverWritten(Node::new(NO_STACK));
static EMPTY_STACK: NeverWritten<Stack> = NeverWritten(Stack::new());

/// Stands for no stack, and spares the fast path a test for null.
const NO_STACK: NonNull<Stack> = NonNull::from_ref(&EMPTY_STACK.0);

/// Opens a frame on top of the stack.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn open(opened_at: Site) -> NodeRef {
    // SAFETY: a new state's top has no node above it, so only the thread's own is written.
    let stack = &unsafe { thread::current_or_empty() }.pools.stack;
    let node = match stack.top.get().above.get() {
        Some(spare) => {
            stack.top.set(spare);
            spare
        }
        None => push_slowly(),
    };
    node.frame.reopen(opened_at);
    node
}

nounwind! {
    #[cold]
    #[inline(never)]
    fn push_slowly() -> NodeRef {
        thread::with(|local| {
            let stack = &local.pools.stack;
            if stack.root.get() == NodeRef::NONE {
                stack.root.set(NodeRef::new(stack));
                stack.top.set(stack.root.get());
            }
            // The fast path may have looked at the empty state, not at this one.
            let node = stack.top.get().above.get().unwrap_or_else(|| {
                let node = NodeRef::new(stack);
                // SAFETY: it is new and closed, and goes above the top, where there is no other.
                unsafe { node.link(Some(stack.top.get()), None) };
                node
            });
            stack.top.set(node);
            node
        })
    }
}

/// Drains a frame and closes it. With `isolate`, the newer frames that are still open are set aside.
///
/// # Safety
///
/// The caller opened `node`, and uses neither it nor what it lent again.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn close(node: NodeRef, isolate: bool) {
    // SAFETY: neither the node nor what it lent is used again.
    unsafe {
        if !(node.frame.try_drain() && node.pop_if_top()) {
            close_slowly(node, isolate);
        }
    }
}

/// # Safety
///
/// The caller opened `node`, and uses neither it nor what it lent again.
#[inline(never)]
unsafe fn close_slowly(node: NodeRef, isolate: bool) {
    let set_newer_aside = || {
        if isolate && node.status.get() == Status::Stacked {
            node.stack().set_aside_above(node);
        }
    };
    set_newer_aside();
    let mut panic = None;
    // SAFETY: nothing that the frame lent is used again.
    let changed = unsafe {
        node.frame
            .drain_reporting(|payload| keep_first(&mut panic, payload))
    };
    set_newer_aside();
    // SAFETY: the node is open and has drained, and the caller does not use it again.
    unsafe {
        if changed || !node.pop_if_top() {
            keep_or_retire(node);
        }
    }
    panics::resume(panic);
}

/// Closes a frame wherever it is, and keeps it for reuse if there is room.
///
/// # Safety
///
/// The node is open and drained, and the caller does not use it again.
#[inline(never)]
unsafe fn keep_or_retire(node: NodeRef) {
    if node.status.get() != Status::Orphaned {
        let stack = node.stack();
        // SAFETY: the node is open, and once popped it is not the top.
        unsafe {
            node.pop_if_top();
            node.unlink();
        }
        node.frame.forget_warning();
        stack.kept.update(|kept| kept - node.charge.take());

        // The newest frame is the likeliest to be needed again, so older ones make way for it.
        let charge = size_of::<Node>() + node.frame.bytes();
        let fits = || stack.kept.get() + charge <= KEPT_BYTES + size_of::<Node>();
        while !fits() && stack.retire_a_spare() {}
        if !fits() {
            // The open frames have used up the budget. This one is kept all the same, since a loop
            // may be opening it. The excess goes when the frame below closes, by this same path.
            stack.top.get().frame.mark_untidy();
        }
        node.charge.set(charge);
        stack.kept.update(|kept| kept + charge);
        node.status.set(Status::Stacked);
        let top = stack.top.get();
        // SAFETY: it is closed and in no chain, and goes just above the top.
        unsafe { node.link(Some(top), top.above.get()) };
    } else {
        // SAFETY: the node is drained and in no chain, and the caller does not use it again.
        unsafe { node.retire() };
    }
}

#[inline(always)]
pub(super) fn top_if_it_has_room() -> Option<NodeRef> {
    // SAFETY: nothing is written, so the shared empty state will do, and the borrow ends here.
    let top = unsafe { thread::current_or_empty() }.pools.stack.top.get();
    top.frame.has_room().then_some(top)
}

/// Returns the top frame, if one is open, with room for an entry.
///
/// The warning for a long frame runs the logger, which may open and close pools, this one included.
/// So the top is looked up again after it.
#[cold]
pub(super) fn make_room_on_top() -> Option<NodeRef> {
    let top = || {
        thread::with(|local| {
            let stack = &local.pools.stack;
            Some(stack.top.get()).filter(|&top| top != stack.root.get())
        })
    };
    if let Some(warn) = top()?.frame.growth_warning(1) {
        warn();
    }
    top().inspect(|top| top.frame.grow())
}

/// What the diagnostics know of this thread's open frames, oldest first.
#[cfg(feature = "diagnostics")]
pub(crate) fn open_frames() -> Vec<super::frame::Snapshot> {
    let open = thread::with(|local| local.pools.stack.open_nodes());
    Vec::from_iter(open.iter().map(|node| node.frame.snapshot()))
}

impl Stack {
    pub(super) const fn new() -> Self {
        Self {
            top: Cell::new(NodeRef::NONE),
            root: Cell::new(NodeRef::NONE),
            kept: Cell::new(0),
        }
    }

    /// Oldest first, starting with those that are set aside.
    fn open_nodes(&self) -> Vec<NodeRef> {
        let nodes = std::iter::successors(Some(self.top.get()), |node| node.below.get());
        let mut nodes = Vec::from_iter(nodes.filter(|&node| node != self.root.get()));
        nodes.reverse();
        nodes
    }

    /// Returns whether there was one.
    fn retire_a_spare(&self) -> bool {
        let Some(spare) = self.top.get().above.get() else {
            return false;
        };
        self.kept.update(|kept| kept - spare.charge.get());
        // SAFETY: a node above the top is closed, so only the chain and stale handles pointed at it.
        unsafe {
            spare.unlink();
            spare.retire();
        }
        true
    }

    /// Takes the frames above `keep` off the stack, oldest first. They stay open for their guards.
    #[inline(never)]
    fn set_aside_above(&self, keep: NodeRef) {
        let root = self.root.get();
        while self.top.get() != keep {
            let node = keep.above.get().expect("the top is above it");
            if self.top.get() == node {
                self.top.set(keep);
            }
            // SAFETY: it is open and no longer the top, and goes just below the root.
            unsafe {
                node.unlink();
                node.link(root.below.get(), Some(root));
            }
            node.status.set(Status::SetAside);
        }
    }

    /// Sends the autoreleases of this thread's open frames. Returns whether there were any.
    ///
    /// The frames themselves stay, with what they lent: a guard may sit in a thread-local that is
    /// destroyed later, and a leaked guard lends for `'static`.
    pub(super) fn release_autoreleased(&self) -> bool {
        let mut any = false;
        // Destructors may leave more pools open.
        loop {
            let open_nodes = self.open_nodes();
            if open_nodes.is_empty() {
                return any;
            }
            self.set_aside_above(self.root.get());
            let last = open(Location::caller());
            // SAFETY: `last` is a new frame of this thread's.
            let moved =
                |moved, node: &NodeRef| unsafe { node.frame.move_unlent_to(&last.frame) } | moved;
            let moved = open_nodes.iter().fold(false, moved);
            // SAFETY: it was opened above, and has lent nothing.
            unsafe { close(last, false) };
            if !moved {
                return any;
            }
            any = true;
        }
    }

    /// Ends the chain. The frames that are still open are left to their guards.
    pub(super) fn dismantle(&self) {
        while self.retire_a_spare() {}
        for node in self.open_nodes() {
            // SAFETY: the top and the root are reset below, before anything follows the chain again.
            unsafe { node.unlink() };
            node.stack.set(NO_STACK);
            node.status.set(Status::Orphaned);
        }
        self.top.set(NodeRef::NONE);
        self.kept.set(0);
        let root = self.root.replace(NodeRef::NONE);
        if root != NodeRef::NONE {
            // SAFETY: the root has no entries, and nothing points at it now.
            unsafe { root.retire() };
        }
    }
}

impl Node {
    const fn new(stack: NonNull<Stack>) -> Self {
        Self {
            frame: Frame::new(Location::caller()),
            stack: Cell::new(stack),
            below: Cell::new(None),
            above: Cell::new(None),
            charge: Cell::new(0),
            status: Cell::new(Status::Stacked),
        }
    }

    #[inline(always)]
    pub(super) fn frame(&self) -> &Frame {
        &self.frame
    }

    /// The result is not kept across users' code, after which the thread may have ended.
    #[inline(always)]
    fn stack(&self) -> &Stack {
        // SAFETY: a thread's state dismantles its stack before it is freed, so by the invariant this
        // is a live stack or a static.
        unsafe { self.stack.get().as_ref() }
    }
}

impl NodeRef {
    /// Stands for no node, and spares the fast paths a test for null.
    pub(super) const NONE: Self = Self(NonNull::from_ref(&NONE.0));

    fn new(stack: &Stack) -> Self {
        let node = Node::new(NonNull::from_ref(stack));
        // Its first close takes the slow path, which charges for it.
        node.frame.mark_untidy();
        Self(NonNull::from(Box::leak(Box::new(node))))
    }

    /// Closes a drained frame if only `top` has to change, and returns whether it did.
    ///
    /// # Safety
    ///
    /// The node is open.
    #[inline(always)]
    unsafe fn pop_if_top(self) -> bool {
        let top = &self.stack().top;
        let is_top = top.get() == self;
        if is_top {
            // SAFETY: the root is below every open frame on a stack.
            top.set(unsafe { self.below.get().unwrap_unchecked() });
        }
        is_top
    }

    /// Puts the node between two neighbours.
    ///
    /// # Safety
    ///
    /// It is in no chain, and the chain then has the order in this module's picture.
    unsafe fn link(self, below: Option<Self>, above: Option<Self>) {
        self.below.set(below);
        self.above.set(above);
        below.inspect(|below| below.above.set(Some(self)));
        above.inspect(|above| above.below.set(Some(self)));
    }

    /// # Safety
    ///
    /// It is not its stack's top or root, unless the caller is dismantling the stack.
    unsafe fn unlink(self) {
        let (below, above) = (self.below.take(), self.above.take());
        below.inspect(|below| below.above.set(above));
        above.inspect(|above| above.below.set(below));
    }

    /// # Safety
    ///
    /// The node is drained and in no chain, and only stale handles will use it again.
    unsafe fn retire(self) {
        self.stack.set(NO_STACK);
        self.status.set(Status::Retired);
        // SAFETY: the frame is drained, and no stale handle is using it now.
        unsafe {
            self.frame.free_memory();
            self.free_if_unused();
        }
    }

    /// # Safety
    ///
    /// The caller does not use this pointer again.
    #[cold]
    pub(super) unsafe fn free_if_unused(self) {
        if self.status.get() == Status::Retired && !self.frame.has_stale_handles() {
            // SAFETY: only stale handles may use a retired node, and there are none.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
