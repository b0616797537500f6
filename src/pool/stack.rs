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
use super::panics;
use crate::runtime::hooks::Site;
use crate::runtime::sync::{at_exit, local};

pub(super) struct Node {
    frame: Frame,
    below: Cell<Option<NodeRef>>,
    above: Cell<Option<NodeRef>>,
    /// What it counts for in [`Stack::kept`].
    charge: Cell<usize>,
    /// It is open, but below the root.
    aside: Cell<bool>,
    /// It has left the chain, and waits only for its strays.
    retired: Cell<bool>,
}

/// A pointer to one of this thread's nodes, or to [`NodeRef::NONE`].
///
/// # Invariants
///
/// A node stays allocated while it is in the chain or has strays. An open node is in the chain.
/// So whoever holds a guard, an unspent ticket or a link of the chain may use its pointer.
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

struct Stack {
    /// The newest open frame, or else the root, whose frame never has room.
    top: Cell<NodeRef>,
    /// Both are [`NodeRef::NONE`] while the thread has no chain.
    root: Cell<NodeRef>,
    /// The memory held for reuse.
    kept: Cell<usize>,
    /// Whether `on_exit` will run.
    hooked: Cell<bool>,
}

local! {
    static STACK: Stack = Stack {
        top: Cell::new(NodeRef::NONE),
        root: Cell::new(NodeRef::NONE),
        kept: Cell::new(0),
        hooked: Cell::new(false),
    };
}

/// Opens a frame on top of the stack.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn open(opened_at: Site) -> NodeRef {
    let spare = STACK.with(|stack| stack.top.get().above.get());
    let node = spare.unwrap_or_else(add_spare);
    STACK.with(|stack| stack.top.set(node));
    node.frame.reopen(opened_at);
    node
}

#[cold]
fn add_spare() -> NodeRef {
    STACK.with(|stack| {
        stack.hooked.set(stack.hooked.get() || at_exit(on_exit));
        if stack.root.get() == NodeRef::NONE {
            stack.root.set(NodeRef::new());
            stack.top.set(stack.root.get());
        }
        let node = NodeRef::new();
        node.link(Some(stack.top.get()), None);
        node
    })
}

/// Drains a frame and closes it. With `isolate`, the newer frames that are still open leave the
/// stack, so that nothing is autoreleased into them again.
///
/// # Safety
///
/// The caller opened `node`, and uses neither it nor what it lent again.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn close(node: NodeRef, isolate: bool) {
    // SAFETY: the caller's duty.
    unsafe {
        if !(node.frame.release_quickly() && STACK.with(|stack| stack.pop_if_tidy(node))) {
            close_slowly(node, isolate);
        }
    }
}

/// # Safety
///
/// As for [`close`].
#[inline(never)]
unsafe fn close_slowly(node: NodeRef, isolate: bool) {
    let set_newer_aside = || {
        if isolate {
            STACK.with(|stack| stack.set_aside_above(node));
        }
    };
    set_newer_aside();
    // SAFETY: the caller's duty.
    let panic = unsafe { node.frame.drain_the_rest() };
    set_newer_aside();
    STACK.with(|stack| {
        if !stack.pop_if_tidy(node) {
            stack.close_and_tidy(node);
        }
    });
    panics::resume(panic);
}

#[inline(always)]
pub(super) fn top_if_it_has_room() -> Option<NodeRef> {
    Some(STACK.with(|stack| stack.top.get())).filter(|top| top.frame.has_room())
}

/// Returns the top frame, if one is open, with room for an entry.
///
/// The warning for a long frame runs the logger, which may open and close pools, this one
/// included. So the top is looked up again after it.
#[cold]
pub(super) fn make_room_on_top() -> Option<NodeRef> {
    let top = || STACK.with(|stack| Some(stack.top.get()).filter(|&top| top != stack.root.get()));
    if let Some(warn) = top()?.frame.growth_warning() {
        warn();
    }
    top().inspect(|top| top.frame.grow())
}

/// Applies `describe`, which must not run users' code, to this thread's open frames.
#[cfg(feature = "diagnostics")]
pub(crate) fn map_open_frames<R>(describe: impl Fn(&Frame) -> R) -> Vec<R> {
    let (top, root) = STACK.with(|stack| (stack.top.get(), stack.root.get()));
    let open =
        std::iter::successors(Some(top), |node| node.below.get()).filter(|&node| node != root);
    let mut described = Vec::from_iter(open.map(|node| describe(&node.frame)));
    described.reverse();
    described
}

impl Stack {
    /// Closes a drained frame if nothing but `top` has to change, and returns whether it did.
    #[inline(always)]
    fn pop_if_tidy(&self, node: NodeRef) -> bool {
        let simple = self.top.get() == node && !node.frame.is_untidy();
        if simple {
            // SAFETY: the root is below every frame on the stack.
            self.top.set(unsafe { node.below.get().unwrap_unchecked() });
        }
        simple
    }

    #[cold]
    fn close_and_tidy(&self, node: NodeRef) {
        if self.top.get() == node {
            self.top
                .set(node.below.get().expect("the root is below it"));
        }
        node.unlink();
        node.frame.tidy();
        node.aside.set(false);
        self.kept.update(|kept| kept - node.charge.take());

        // The newest buffer is the likeliest to be needed again, so older ones make way for it.
        let charge = size_of::<Node>() + node.frame.buffer_bytes();
        let fits = || self.kept.get() + charge <= KEPT_BYTES;
        while !fits() && self.retire_a_spare() {}
        if fits() && self.hooked.get() {
            node.charge.set(charge);
            self.kept.update(|kept| kept + charge);
            let top = self.top.get();
            node.link(Some(top), top.above.get());
        } else {
            node.retire();
            self.retire_root_if_done();
        }
    }

    /// Returns whether there was one.
    fn retire_a_spare(&self) -> bool {
        let Some(spare) = self.top.get().above.get() else {
            return false;
        };
        self.kept.update(|kept| kept - spare.charge.get());
        spare.unlink();
        spare.retire();
        true
    }

    /// Once the thread's exit work has run, the root goes with the last frame.
    fn retire_root_if_done(&self) {
        let root = self.root.get();
        if !self.hooked.get() && root.below.get().is_none() && root.above.get().is_none() {
            self.root.set(NodeRef::NONE);
            self.top.set(NodeRef::NONE);
            root.retire();
        }
    }

    /// Takes the frames above `keep` off the stack, oldest first. They stay open for their guards.
    #[inline(never)]
    fn set_aside_above(&self, keep: NodeRef) {
        let root = self.root.get();
        // Under interleaved coroutines, `keep` may have been set aside itself.
        while self.top.get() != keep && !keep.aside.get() {
            let node = keep.above.get().expect("the top is above it");
            if self.top.get() == node {
                self.top.set(keep);
            }
            node.unlink();
            node.link(root.below.get(), Some(root));
            node.aside.set(true);
        }
    }
}

/// Sends the autoreleases of the frames that are still open, and frees the spare ones.
///
/// The open frames themselves stay, with what they lent: a guard may sit in a thread-local that
/// is destroyed later, and a leaked guard lends for `'static`.
fn on_exit() {
    STACK.with(|stack| {
        let root = stack.root.get();
        loop {
            stack.set_aside_above(root);
            let last = open(Location::caller());
            let aside = std::iter::successors(root.below.get(), |node| node.below.get());
            for node in Vec::from_iter(aside).into_iter().rev() {
                node.frame.move_unlent_to(&last.frame);
            }
            let done = last.frame.len() == 0;
            // SAFETY: it was opened above, and holds nothing that was lent.
            unsafe { close(last, false) };
            // Otherwise destructors ran, and they may have left pools open.
            if done {
                break;
            }
        }
        stack.hooked.set(false);
        while stack.retire_a_spare() {}
        stack.retire_root_if_done();
    });
}

impl Node {
    const fn new() -> Self {
        Self {
            frame: Frame::new(Location::caller()),
            below: Cell::new(None),
            above: Cell::new(None),
            charge: Cell::new(0),
            aside: Cell::new(false),
            retired: Cell::new(false),
        }
    }

    #[inline(always)]
    pub(super) fn frame(&self) -> &Frame {
        &self.frame
    }
}

struct NeverWritten(Node);

// SAFETY: it is in no chain and has no room or vacancy, so every path only reads it.
unsafe impl Sync for NeverWritten {}

static NONE: NeverWritten = NeverWritten(Node::new());

impl NodeRef {
    /// Stands for no node, and spares the quick paths a test for null.
    pub(super) const NONE: Self = Self(NonNull::from_ref(&NONE.0));

    fn new() -> Self {
        Self(NonNull::from(Box::leak(Box::new(Node::new()))))
    }

    /// Puts the node between two neighbours.
    fn link(self, below: Option<Self>, above: Option<Self>) {
        self.below.set(below);
        self.above.set(above);
        Self::join(below, Some(self));
        Self::join(Some(self), above);
    }

    fn unlink(self) {
        Self::join(self.below.take(), self.above.take());
    }

    fn join(below: Option<Self>, above: Option<Self>) {
        if let Some(below) = below {
            below.above.set(above);
        }
        if let Some(above) = above {
            above.below.set(below);
        }
    }

    /// Ends a closed node that has left the chain.
    fn retire(self) {
        self.frame.free_buffers();
        self.retired.set(true);
        self.free_if_unused();
    }

    /// The caller must not use the pointer again.
    #[cold]
    pub(super) fn free_if_unused(self) {
        if self.retired.get() && !self.frame.has_strays() {
            // SAFETY: out of the chain and without strays, nothing points at it.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
