//! A cycle of one object, and a count of how many there are.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use autorelease::collect::Tracer;
use autorelease::{OptionSlot, Retained, Trace};

// These are process-wide, so a test that reads them runs `alone`.
pub static ALIVE: AtomicUsize = AtomicUsize::new(0);
pub static PEAK: AtomicUsize = AtomicUsize::new(0);
pub static TRACED: AtomicUsize = AtomicUsize::new(0);

pub struct Ring<P = ()> {
    pub me: OptionSlot<Self>,
    pub other: OptionSlot<Self>,
    _payload: P,
}

impl<P: 'static> Trace for Ring<P> {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        TRACED.fetch_add(1, Relaxed);
        self.me.trace(tracer);
        self.other.trace(tracer);
    }
}

impl<P> Drop for Ring<P> {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

pub type Track<P = ()> = fn(Ring<P>) -> Retained<Ring<P>>;

pub const BOTH_KINDS: [Track; 2] = [Retained::tracked, Retained::tracked_local];

pub fn ring_of<P>(track: Track<P>, payload: P) -> Retained<Ring<P>> {
    PEAK.fetch_max(ALIVE.fetch_add(1, Relaxed) + 1, Relaxed);
    let ring = track(Ring {
        me: OptionSlot::empty(),
        other: OptionSlot::empty(),
        _payload: payload,
    });
    ring.me.set(Some(ring.retain()));
    ring
}

pub fn ring() -> Retained<Ring> {
    ring_of(Retained::tracked, ())
}

/// The most rings that were alive at once during `work`, beyond those before it.
pub fn growth_during(work: impl FnOnce()) -> usize {
    let before = ALIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    work();
    PEAK.load(Relaxed) - before
}
