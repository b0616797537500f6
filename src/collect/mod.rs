#![doc = include_str!("../../docs/cycles.md")]

// # How it works
//
// The algorithm is *trial deletion*, with generations. Take any set of objects, and subtract from
// each one's strong count the handles to it that the set owns. An object with a count left over is
// reached from outside. It is live, as is all that it leads to, and the rest is garbage. That is
// true of any set, so a collection needs no roots and no remembered set, and several can run at
// once on sets that do not overlap. A set misses only the cycles that it does not wholly contain.
//
//              tracked()                           one collection
//                  |               .------------ scan ------------.
//   generation 0  nursery --.      |                              |
//   generation 1  ..........+--> batch --> survey --> trial --> garbage --> destructors
//   generation 2  ..........'                |          |
//        ...          ^----------------------+----------'  survivors, one generation older
//
// # Terms
//
// - An *entry* is the collector's weak reference to a tracked object. Each object has one.
// - The *batch* is the set of entries that a collection has taken out of the generations.
// - A *candidate* is an object of the batch that is marked. It is *pinned*: its last release waits.
//   A thread that gains a new way to it runs the *barrier*, which makes it count as live.
//   `runtime::header::mark` has that protocol.
// - A *cell* is a lock, `RefCell`, `Cell` or slot. To *freeze* one is to keep it locked until the
//   verdict, so that no handle moves out unseen, and to *thaw* it is to unlock it.
// - The *trial* marks and freezes a whole batch, gives the verdict, and empties the garbage's cells.
// - The *survey* comes first if the batch is large and shared. It freezes a few objects at a time,
//   so its verdict is only a guess, but it spares the live objects a long trial.
// - The *scan* is both. It never blocks and runs no destructor, so other threads may wait for it.
// - The trial *adopts* the handles to garbage that it takes out of cells, and releases them in bulk.
// - An object's *work* is what it costs to trace: one, plus its handles and container items.
//
// | File | Job |
// | --- | --- |
// | `track` | The constructors |
// | `schedule` | When a collection starts |
// | `collection` | The steps of one collection |
// | `generations` | Which generations are due, and where survivors go |
// | `local`, `shared` | A thread's own entries, and those that any thread may collect |
// | `entry`, `batch` | One entry, and the entries of one collection |
// | `trial`, `candidates`, `graph` | Trial deletion |
// | `trace`, `impls`, `macros` | Finding an object's handles |
// | `erased`, `unlinked` | The frozen cells, and the values that wait to be dropped |
// | `buffer` | Large vectors |
// | `process` | `fork` and unloading |
// | `report` | Describing cycles |

mod batch;
mod buffer;
mod candidates;
mod collection;
mod entry;
mod erased;
mod generations;
mod graph;
mod impls;
mod local;
mod macros;
mod process;
mod report;
mod schedule;
mod shared;
mod trace;
mod track;
mod trial;
mod unlinked;

pub use collection::Collection;
pub use report::{Cycle, Cycles, Edge};
pub use schedule::{cycles, now};
pub use trace::{Trace, Tracer};
pub use unlinked::Unlinked;

pub(crate) use local::ThreadState;
pub(crate) use process::{at_fork, before_unload};
pub(crate) use schedule::after_drain;
#[cfg(feature = "diagnostics")]
pub(crate) use schedule::wait;

/// The time, where there is a clock: bare wasm has none.
fn clock() -> Option<std::time::Instant> {
    (!cfg!(all(target_family = "wasm", target_os = "unknown"))).then(std::time::Instant::now)
}
