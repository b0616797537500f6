//! A pool's end of its channel to a reclaimer.

#![forbid(unsafe_code)]

use std::sync::{Arc, Weak};
use std::thread::ThreadId;

use super::BATCHES;
use super::mailbox::{Mailbox, Parcel};
use crate::DetachedPool;

/// The reclaimer's part of a [`DetachedPool`]: one word, and nothing more until it is connected.
#[derive(Default)]
pub(crate) struct RealTime {
    pub(super) channel: Option<Box<Channel>>,
}

/// A set of buffers, which goes to the reclaimer full and comes back empty.
pub(super) struct Batch {
    pub(super) entries: DetachedPool,
    home: Weak<Mailbox<Batch>>,
}

/// A pool's batches. The reclaimer knows of it only through those that have been submitted.
pub(super) struct Channel {
    /// Its capacity is [`BATCHES`], so it never grows.
    spares: Vec<Parcel<Batch>>,
    returned: Arc<Mailbox<Batch>>,
    /// The thread that it was made for. Another one may never return the batches that are out.
    pub(super) worker: ThreadId,
}

impl Channel {
    #[cold]
    pub(super) fn new(pool: &DetachedPool, worker: ThreadId) -> Box<Self> {
        let returned = Arc::new(Mailbox::new());
        let batch = |_| {
            let (entries, home) = (pool.spare(), Arc::downgrade(&returned));
            Parcel::new(Batch { entries, home })
        };
        Box::new(Self {
            spares: (0..BATCHES).map(batch).collect(),
            returned,
            worker,
        })
    }

    /// An empty batch, unless all are out.
    #[inline]
    pub(super) fn take_spare(&mut self) -> Option<Parcel<Batch>> {
        (self.returned.take_all()).for_each(|batch| self.spares.push(batch));
        self.spares.pop()
    }

    #[inline]
    pub(super) fn is_half_out(&self) -> bool {
        self.spares.len() <= BATCHES / 2
    }
}

impl Batch {
    /// Returns a drained batch to its pool, or frees it if the pool is gone.
    pub(super) fn send_home(batch: Parcel<Self>) {
        if let Some(home) = batch.home.upgrade() {
            home.send(batch);
        }
    }
}
