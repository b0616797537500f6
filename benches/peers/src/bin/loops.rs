//! The loop wrappers, and handing objects to the reclaimer.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use autorelease::{PoolFutureExt, PoolIteratorExt, Reclaimer, Retained, with_pool};
use peers::timers::{beside, time};
use peers::work::Record;
use peers::{Suite, Timer, for_scale, ours, peer, repeat};

peers::use_mimalloc!();

const OBJECTS: usize = 1_000;
const MANY: usize = 1_000_000;

fn wrappers(suite: &mut Suite) {
    let each = Box::new(|times| {
        time(1, || {
            (0..times).for_each_pooled(1, |_, item| _ = black_box(item))
        })
    });
    suite.row("for_each_pooled, an item", 1, || {
        [
            ours(each),
            peer("with_pool", repeat(|| with_pool(|| _ = black_box(1)))),
        ]
    });
    let pending = || poll_fn(|_| black_box(Poll::<()>::Pending));
    let context = || Context::from_waker(Waker::noop());
    let wrapped = Box::new(|times| {
        let mut future = pin!(pending().pooled());
        time(times, || future.as_mut().poll(&mut context()))
    });
    let by_hand: Timer<'_> = Box::new(|times| {
        let mut future = pin!(pending());
        time(times, || with_pool(|| future.as_mut().poll(&mut context())))
    });
    suite.row("pooled future, a poll", 1, || {
        [ours(wrapped), peer("with_pool", by_hand)]
    });
}

/// Times only `hand_off`, of what `make` returns. Between blocks the hot thread waits, as an
/// audio thread does, until the other side has dropped the block's last object and gone idle.
fn blocks<T>(
    times: u64,
    mut make: impl FnMut(Arc<()>) -> T,
    mut hand_off: impl FnMut(T),
) -> Duration {
    let block = |_| {
        let marker = Arc::new(());
        let objects = make(Arc::clone(&marker));
        let start = Instant::now();
        hand_off(objects);
        let elapsed = start.elapsed();
        while Arc::strong_count(&marker) > 1 {
            std::hint::spin_loop();
        }
        let idle = Instant::now();
        while idle.elapsed() < Duration::from_micros(100) {}
        elapsed
    };
    // The waits are most of the run, so a few blocks stand for all that criterion asks for.
    let run = times.min(20);
    (0..run)
        .map(block)
        .sum::<Duration>()
        .mul_f64(times as f64 / run as f64)
}

type Marked = (Record, Option<Arc<()>>);

/// A real-time thread's objects are made `elsewhere`. If not, they are still in its cache.
fn marked<P: Send>(
    elsewhere: bool,
    marker: Arc<()>,
    wrap: impl FnMut(Marked) -> P + Send,
) -> Vec<P> {
    let ends = |index| (index == 0 || index == OBJECTS - 1).then(|| Arc::clone(&marker));
    let make = || {
        (0..OBJECTS)
            .map(|index| ([1; 3], ends(index)))
            .map(wrap)
            .collect()
    };
    if !elsewhere {
        return make();
    }
    std::thread::scope(|threads| {
        let maker = threads.spawn(make);
        // Spinning keeps the maker off this core.
        while !maker.is_finished() {}
        maker.join().unwrap()
    })
}

fn reclaimer(suite: &mut Suite) {
    let reclaimer = &Reclaimer::spawn().unwrap();
    let submit = |entries: usize| -> Timer<'_> {
        let pool = std::cell::RefCell::new(reclaimer.pool(entries));
        let mut rest = reclaimer.pool(MANY - entries);
        Box::new(move |times| {
            let fill = |marker| {
                let pool = pool.borrow();
                pool.add(marker);
                (1..entries).for_each(|seed| _ = pool.alloc(seed));
                // Both sides make as many objects, so that both submit with cold caches.
                (entries..MANY).for_each(|seed| _ = rest.alloc(seed));
                rest.clear();
            };
            blocks(1, fill, |()| {
                reclaimer.submit(&mut pool.borrow_mut()).unwrap()
            })
            .mul_f64(times as f64)
        })
    };
    suite.row("submit a million entries", 1, || {
        [ours(submit(MANY)), for_scale("ten entries", submit(10))]
    });
    hand_off(suite, reclaimer, true);
    hand_off(suite, reclaimer, false);
}

fn hand_off(suite: &mut Suite, reclaimer: &Reclaimer, elsewhere: bool) {
    let by_pool = || -> Timer<'_> {
        let mut pool = reclaimer.pool(OBJECTS);
        Box::new(move |times| {
            blocks(
                times,
                |marker| marked(elsewhere, marker, Retained::new),
                |objects| {
                    objects
                        .into_iter()
                        .for_each(|object| _ = pool.try_add(object).unwrap());
                    reclaimer.submit(&mut pool).unwrap();
                },
            )
        })
    };
    let basedrop: Timer<'_> = Box::new(move |times| {
        let collector = parking_lot::Mutex::new(basedrop::Collector::new());
        let handle = collector.lock().handle();
        // It has no way to wake its collector, so that polls.
        let collect = || {
            collector.lock().collect();
            std::thread::sleep(Duration::from_micros(200));
        };
        let own = |marker| {
            marked(elsewhere, marker, |value| {
                basedrop::Owned::new(&handle, value)
            })
        };
        beside(1, collect, || blocks(times, own, drop))
    });
    let channel: Timer<'_> = Box::new(move |times| {
        let (send, receive) = mpsc::sync_channel(OBJECTS);
        std::thread::spawn(move || receive.into_iter().for_each(drop));
        blocks(
            times,
            |marker| marked(elsewhere, marker, Arc::new),
            |objects| {
                objects
                    .into_iter()
                    .for_each(|object| send.send(object).unwrap());
            },
        )
    });
    let origin = if elsewhere {
        "another thread's"
    } else {
        "its own"
    };
    suite.row(
        &format!("hand off {OBJECTS} of {origin} objects"),
        OBJECTS,
        || {
            [
                ours(by_pool()),
                peer("basedrop", basedrop),
                peer("a channel", channel),
            ]
        },
    );
}

fn main() {
    let suite = &mut Suite::from_args();
    suite.section("Loops");
    wrappers(suite);
    suite.uncounted_section("The reclaimer");
    reclaimer(suite);
}
