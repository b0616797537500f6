//! What connects a pool to a reclaimer.

use std::thread::Thread;

use crate::DetachedPool;

/// What a pool needs in order to serve a real-time thread. Other pools have none of it.
#[derive(Default)]
pub(crate) struct RealTime {
    pub(super) lane: Option<Box<Lane>>,
}

/// A pool's end of its two queues to a reclaimer: full batches out, and empty ones back.
pub(crate) struct Lane {
    pub(crate) full: rtrb::Producer<DetachedPool>,
    pub(crate) empty: rtrb::Consumer<DetachedPool>,
    /// Dropped last, so the reclaimer wakes to find the queues abandoned and frees them.
    pub(crate) reclaimer: WakeOnDrop,
}

pub(crate) struct WakeOnDrop(pub(crate) Thread);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}
