//! Hazard pointers with debts, by which a thread uses a shared field's object without counting.
//!
//! The field is an [`AtomicHandle`]. A reader *protects* its object: it publishes the address, and
//! then checks that the field still has it. The reader now owes a retain that it has not made: a
//! *debt*. A writer takes the object out of the field and then *pays the debts*: it retains the
//! object once for each hazard pointer to it. So, unlike classic hazard pointers, nothing is put
//! aside for later, and an object dies as soon as its last reader is done.
//!
//! ```text
//! reader                                   writer
//! 1. hazard slot <- X                      1. field <- Y, which gives X
//! 2. is X still in the field?              2. for each hazard slot with X:
//! 3. use X                                        retain X, and mark the slot paid
//! 4. withdraw; if paid, release X          3. release the field's count of X
//! ```
//!
//! Each side writes and then reads with `SeqCst`, so at least one sees the other. Neither waits.
//! Only the cycle collector's look at a field, which owes no debt, makes a writer wait.
//!
//! | Term | Meaning |
//! | --- | --- |
//! | field | What a public `Slot` wraps. Here "slot" always means a hazard slot. |
//! | hazard slot | Room for one hazard pointer ([`slot`]) |
//! | withdraw | Empty a hazard slot, which ends the protection |
//! | owner | A number that says whose a hazard pointer is, so that a pool can find its own again |
//! | hazard record | One thread's hazard slots ([`record`]) |
//! | orphan | The record of a thread that ended with a hazard pointer still in it ([`registry`]) |
//! | shared slots | Hazard slots that any thread may lease for the length of one retain ([`shared`]) |
//! | domain | All the hazard slots of one copy of the crate ([`domain`]) |
//! | scan | A walk over a domain's records. None is freed under a scan ([`scans`]) |
//!
//! ```text
//! AtomicHandle      Domain
//! +---------+      +--------------+     +--------+     +--------+
//! | object  |      | records -----+---> | record | --> | record | --> ..
//! | readers-+----> | shared slots |     +--------+     +---+----+
//! +---------+      | scans        |                        v
//!                  +--------------+                      table
//! ```
//!
//! A field's first reader writes its domain into the field. So a field that was never read costs
//! its writers nothing, and a program and a plugin that each have a copy of the crate agree on
//! where a field's hazard pointers are. The copy whose domain it is reads through its records.
//! Any other copy reads through that domain's shared slots, and counts.

mod atomic;
mod domain;
mod guard;
mod record;
mod registry;
mod scans;
mod shared;
mod slot;
mod thread;

pub(crate) use atomic::{AtomicHandle, Protection};
pub(crate) use guard::{Handle, try_withdraw};
pub(crate) use registry::{at_fork, unload};
pub(crate) use slot::Owner;
pub(crate) use thread::ThreadState;

/// Sets up what [`AtomicHandle::load_shared`] would otherwise allocate on first use.
pub(crate) fn prepare() {
    domain::Domain::own();
}
