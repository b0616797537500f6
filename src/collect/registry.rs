//! The lists of tracked objects.

use std::alloc::Layout;
use std::borrow::Cow;
use std::mem::{self};
use std::ptr::NonNull;

use super::trace::Trace;
use crate::retained::Retained;
use crate::runtime::header::Counts;
use crate::runtime::header::HeaderPtr;
use crate::runtime::header::Mark;
use crate::runtime::hooks::Origin;
use crate::runtime::sync::{MODEL, Mutex, global};

const SHARDS: usize = if MODEL { 1 } else { 8 };

/// A tracked object, alive or dead.
///
/// # Invariants
///
/// The registry has one weak hold on the block, and is the one to free it. A copy is used only
/// while the original is in a list that the same pass has taken.
#[derive(Clone, Copy)]
pub(super) struct Tracked(NonNull<dyn Trace>);

// SAFETY: a value is reached only through `hold`, whose callers know which lists are shared.
unsafe impl Send for Tracked {}

impl Tracked {
    #[inline(always)]
    pub(super) fn make<T: Trace>(origin: Origin, value: T) -> (Retained<T>, Self) {
        let place = HeaderPtr::allocate_tracked(origin, Layout::new::<T>())
            .value()
            .cast();
        // SAFETY: the block was made for a `T`, with one count and the registry's hold.
        unsafe {
            place.write(value);
            (Retained::from_value_ptr(place), Self(place))
        }
    }

    #[inline(always)]
    pub(super) fn header(self) -> HeaderPtr {
        // SAFETY: by the invariant the block is allocated.
        unsafe { HeaderPtr::of(self.0) }
    }

    #[inline(always)]
    pub(super) fn mark(&self) -> &Mark {
        // SAFETY: by the invariant the block is allocated, and tracked.
        unsafe { self.header().mark() }
    }

    #[inline(always)]
    fn counts(&self) -> &Counts {
        // SAFETY: by the invariant the block is allocated.
        unsafe { self.header().counts() }
    }

    #[inline(always)]
    pub(super) fn is_alive(self) -> bool {
        self.counts().get().0 != 0
    }

    /// Retains the object without touching it, unless it is dead. Returns the count that it had.
    ///
    /// # Safety
    ///
    /// It is from a shared list, or this thread's own.
    #[inline(always)]
    pub(super) unsafe fn hold(self) -> u32 {
        self.counts().hold()
    }

    /// # Safety
    ///
    /// The caller gives up a count from [`Tracked::hold`].
    #[inline(always)]
    pub(super) unsafe fn take_hold(self) -> Retained<dyn Trace> {
        // SAFETY: it is a count of a live object, on a thread that may use the value.
        unsafe { Retained::from_value_ptr(self.0) }
    }

    /// # Safety
    ///
    /// The caller holds the object for as long as it uses the result.
    #[inline(always)]
    pub(super) unsafe fn value<'a>(self) -> &'a dyn Trace {
        // SAFETY: the caller's duty.
        unsafe { self.0.as_ref() }
    }
}

/// Tracked objects, and how many have been added since the last collection.
#[derive(Default)]
pub(super) struct List {
    pub(super) objects: Vec<Tracked>,
    added: usize,
    /// The size of the values added since the last sweep.
    unswept_bytes: usize,
}

impl List {
    pub(super) const fn new() -> Self {
        Self {
            objects: Vec::new(),
            added: 0,
            unswept_bytes: 0,
        }
    }

    /// Returns how many have been added.
    #[inline(always)]
    fn push(&mut self, object: Tracked, bytes: usize) -> usize {
        let len = self.objects.len();
        if len == self.objects.capacity() || self.unswept_bytes / 1024 > len.max(1024) {
            self.make_room();
        }
        self.unswept_bytes = self.unswept_bytes.saturating_add(bytes);
        self.objects.push(object);
        self.added += 1;
        self.added
    }

    /// Sweeping before growing keeps a program that never collects from piling up dead blocks.
    #[cold]
    fn make_room(&mut self) {
        self.sweep();
        let capacity = (2 * self.objects.len()).max(64);
        if capacity > self.objects.capacity() {
            let outgrown = mem::replace(&mut self.objects, Vec::with_capacity(capacity));
            self.objects.extend(outgrown);
        }
    }

    /// Frees the blocks that have no handle left, of either kind.
    fn sweep(&mut self) {
        self.unswept_bytes = 0;
        self.objects.retain(|object| {
            let abandoned = object.counts().is_abandoned();
            if abandoned {
                // SAFETY: only the registry's hold was left, and the entry goes with it.
                unsafe { object.header().free_tracked() };
            }
            !abandoned
        });
        self.objects.shrink_to(4 * self.objects.len().max(1024));
    }

    /// Moves `others` here, reusing the larger buffer.
    fn absorb(&mut self, mut others: Vec<Tracked>) {
        if others.capacity() > self.objects.capacity() {
            mem::swap(&mut self.objects, &mut others);
        }
        self.objects.append(&mut others);
    }
}

#[repr(align(128))]
struct Shard(Mutex<List>);

global! {
    static SHARED: [Shard; SHARDS] = cfg_select! {
        autorelease_loom => [Shard(Mutex::new(List::new()))],
        _ => [const { Shard(Mutex::new(List::new())) }; SHARDS],
    };
}

global! {
    /// Local objects whose thread has ended. They are never traced, only freed once abandoned.
    static ORPHANS: Mutex<List> = Mutex::new(List::new());
}

/// # Safety
///
/// Each `Parent` or `Child` call follows one `Prepare` call on the same thread.
pub(crate) unsafe fn at_fork(moment: crate::runtime::process::Fork) {
    for list in SHARED
        .iter()
        .map(|shard| &shard.0)
        .chain([&ORPHANS as &Mutex<List>])
    {
        // SAFETY: the caller pairs the calls.
        unsafe { list.at_fork(moment) };
    }
}

fn with_local<R>(work: impl FnOnce(&mut List) -> R) -> R {
    crate::runtime::thread::with(|local| work(&mut local.collector.list.borrow_mut()))
}

#[inline]
fn own_shard() -> &'static Mutex<List> {
    let address = crate::runtime::thread::with(|local| std::ptr::from_ref(local).addr());
    &SHARED[address / 4096 % SHARDS].0
}

/// Returns how many this thread's shard has been given.
///
/// # Safety
///
/// The object's value is `Send` and `Sync`.
#[inline]
pub(super) unsafe fn add_shared(object: Tracked, bytes: usize) -> usize {
    own_shard().lock().push(object, bytes)
}

/// Returns how many this thread has added since its last collection.
#[inline]
pub(super) fn add_local(object: Tracked, bytes: usize) -> usize {
    with_local(|list| list.push(object, bytes))
}

/// Gives up on collecting this thread's local objects, but still frees those that die.
pub(super) fn orphan_local() {
    let local = with_local(mem::take);
    let mut orphans = ORPHANS.lock();
    for object in local.objects {
        orphans.push(object, 0);
    }
}

/// The lists that one collection looks at. They go back when it is dropped.
pub(super) struct Taken {
    pub(super) local: List,
    pub(super) shared: List,
    orphans: usize,
}

impl Taken {
    /// This thread's objects, and with `shared` everyone's. A list is in one `Taken` at a time.
    pub(super) fn new(shared: bool) -> Self {
        let mut taken = Self {
            local: with_local(mem::take),
            shared: List::new(),
            orphans: 0,
        };
        if shared {
            let mut orphans = ORPHANS.lock();
            orphans.sweep();
            taken.orphans = orphans.objects.len();
            drop(orphans);
            for Shard(shard) in SHARED.iter() {
                let objects = mem::take(&mut shard.lock().objects);
                taken.shared.absorb(objects);
            }
        }
        taken
    }

    /// Both lists as one.
    pub(super) fn objects(&self) -> Cow<'_, [Tracked]> {
        match [&self.local.objects[..], &self.shared.objects[..]] {
            [only, []] | [[], only] => only.into(),
            both => both.concat().into(),
        }
    }

    /// How many entries the next collection like this one will go through.
    pub(super) fn len(&self) -> usize {
        self.local.objects.len() + self.shared.objects.len() + self.orphans
    }

    pub(super) fn sweep(&mut self) {
        self.local.sweep();
        self.shared.sweep();
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        with_local(|list| list.absorb(mem::take(&mut self.local.objects)));
        if self.shared.objects.capacity() != 0 {
            own_shard()
                .lock()
                .absorb(mem::take(&mut self.shared.objects));
        }
    }
}
