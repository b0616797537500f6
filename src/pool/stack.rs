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

use super::entry::Entry;
use super::frame::{self, Frame, KEPT_BYTES, Ticket};
use crate::probe::{Note, Site};
use crate::sync::{at_exit, local};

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

/// A pointer to one of this thread's nodes.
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
        // SAFETY: the type's invariant. It is not `Send`, so this is the node's own thread.
        unsafe { self.0.as_ref() }
    }
}

struct Stack {
    /// The newest open frame, or else the root, whose frame never has room.
    top: Cell<Option<NodeRef>>,
    root: Cell<Option<NodeRef>>,
    /// The memory held for reuse.
    kept: Cell<usize>,
    /// Whether `on_exit` will run.
    hooked: Cell<bool>,
}

local! {
    static STACK: Stack = Stack {
        top: Cell::new(None),
        root: Cell::new(None),
        kept: Cell::new(0),
        hooked: Cell::new(false),
    };
}

/// Opens a frame on top of the stack.
#[inline(always)]
pub(super) fn open(opened_at: Site) -> NodeRef {
    let spare = STACK.with(|stack| stack.top.get()?.above.get());
    let node = spare.unwrap_or_else(add_spare);
    STACK.with(|stack| stack.top.set(Some(node)));
    node.frame.reopen(opened_at);
    node
}

#[cold]
fn add_spare() -> NodeRef {
    STACK.with(|stack| {
        stack.hooked.set(stack.hooked.get() || at_exit(on_exit));
        let top = stack.top.get().unwrap_or_else(|| {
            stack.root.set(Some(NodeRef::new()));
            stack.root.get().expect("it was just set")
        });
        let node = NodeRef::new();
        node.link(Some(top), None);
        node
    })
}

/// Drains a frame and closes it. With `isolate`, the newer frames that are still open leave the
/// stack, so that nothing is autoreleased into them again.
///
/// # Safety
///
/// The caller opened `node`, and uses neither it nor what it lent again.
#[inline(always)]
pub(super) unsafe fn close(node: NodeRef, isolate: bool) {
    let set_newer_aside = || {
        if isolate && STACK.with(|stack| stack.top.get()) != Some(node) {
            STACK.with(|stack| stack.set_aside_above(node));
        }
    };
    set_newer_aside();
    // SAFETY: the caller's duty.
    let panic = unsafe { node.frame.drain() };
    set_newer_aside();
    STACK.with(|stack| {
        if stack.top.get() == Some(node) && !node.frame.is_untidy() {
            stack.top.set(node.below.get());
        } else {
            stack.close_and_tidy(node);
        }
    });
    frame::resume(panic);
}

/// Keeps a place in the top frame, if there is one.
#[inline(always)]
pub(super) fn reserve(note: Note) -> Option<(NodeRef, Ticket)> {
    let mut top = STACK.with(|stack| stack.top.get())?;
    if !top.frame.has_room() {
        top = top_with_room()?;
    }
    // SAFETY: the frame had room, or has just grown.
    Some((top, unsafe { top.frame.reserve(note) }))
}

/// The warning for a long frame runs the logger, which may open and close pools, this one
/// included. So the top is looked up again after it.
#[cold]
fn top_with_room() -> Option<NodeRef> {
    let top = || STACK.with(|stack| stack.top.get().filter(|_| stack.has_open_frame()));
    if let Some(warn) = top()?.frame.growth_warning() {
        warn();
    }
    top().inspect(|top| top.frame.grow())
}

/// Puts the entry that `make` makes of `object` in the ticket's vacancy. If that is gone, it
/// returns the object.
///
/// # Safety
///
/// [`reserve`] returned the pair, which is not used again.
#[inline(always)]
pub(super) unsafe fn redeem<O>(
    (node, ticket): (NodeRef, Ticket),
    object: O,
    make: impl FnOnce(O) -> Entry,
) -> Option<O> {
    if node.frame.honours(ticket) {
        // SAFETY: the ticket was just honoured.
        unsafe { node.frame.fill(ticket, make(object)) };
        return None;
    }
    node.free_if_unused();
    Some(object)
}

/// Applies `describe`, which must not run users' code, to this thread's open frames.
#[cfg(feature = "diagnostics")]
pub(crate) fn map_open_frames<R>(describe: impl Fn(&Frame) -> R) -> Vec<R> {
    let (top, root) = STACK.with(|stack| (stack.top.get(), stack.root.get()));
    let open =
        std::iter::successors(top, |node| node.below.get()).filter(|&node| Some(node) != root);
    let mut described = Vec::from_iter(open.map(|node| describe(&node.frame)));
    described.reverse();
    described
}

impl Stack {
    fn has_open_frame(&self) -> bool {
        self.top.get() != self.root.get()
    }

    #[cold]
    fn close_and_tidy(&self, node: NodeRef) {
        if self.top.get() == Some(node) {
            self.top.set(node.below.get());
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
            node.link(top, top.and_then(|top| top.above.get()));
        } else {
            node.retire();
            self.retire_root_if_done();
        }
    }

    /// Returns whether there was one.
    fn retire_a_spare(&self) -> bool {
        let Some(spare) = self.top.get().and_then(|top| top.above.get()) else {
            return false;
        };
        self.kept.update(|kept| kept - spare.charge.get());
        spare.unlink();
        spare.retire();
        true
    }

    /// Once the thread's exit work has run, the root goes with the last frame.
    fn retire_root_if_done(&self) {
        let alone = |root: &NodeRef| root.below.get().is_none() && root.above.get().is_none();
        if let Some(root) = self.root.get().filter(alone)
            && !self.hooked.get()
        {
            self.root.set(None);
            self.top.set(None);
            root.retire();
        }
    }

    /// Takes the frames above `keep` off the stack, oldest first. They stay open for their guards.
    #[cold]
    fn set_aside_above(&self, keep: NodeRef) {
        let root = self.root.get().expect("an open frame has a root");
        // Under interleaved coroutines, `keep` may have been set aside itself.
        while self.top.get() != Some(keep) && !keep.aside.get() {
            let node = keep.above.get().expect("the top is above it");
            if self.top.get() == Some(node) {
                self.top.set(Some(keep));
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
        let root = stack.root.get().expect("the hook is set with the root");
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
    #[inline(always)]
    pub(super) fn frame(&self) -> &Frame {
        &self.frame
    }
}

impl NodeRef {
    fn new() -> Self {
        Self(NonNull::from(Box::leak(Box::new(Node {
            frame: Frame::new(Location::caller()),
            below: Cell::new(None),
            above: Cell::new(None),
            charge: Cell::new(0),
            aside: Cell::new(false),
            retired: Cell::new(false),
        }))))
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

    #[cold]
    fn free_if_unused(self) {
        if self.retired.get() && !self.frame.has_strays() {
            // SAFETY: out of the chain and without strays, nothing points at it.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}
