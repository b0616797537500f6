//! Workers serve requests, a pool each, while another thread swaps the configuration.
//!
//! A request keeps the configuration that it started with, and takes no lock to read it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc;
use std::thread;

use autorelease::{AutoreleasePool, PoolIteratorExt, Retained, Slot};

const WORKERS: usize = 3;
const VERSIONS: u32 = 5;
const REQUESTS_PER_VERSION: u32 = 3_000;

static ALIVE: AtomicU32 = AtomicU32::new(0);

struct Config {
    version: u32,
    backend: String,
}

impl Config {
    fn load(version: u32) -> Retained<Self> {
        ALIVE.fetch_add(1, Ordering::Relaxed);
        let backend = format!("backend-{version}");
        Retained::new(Self { version, backend })
    }
}

impl Drop for Config {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Ordering::Relaxed);
        let thread = thread::current();
        let name = thread.name().unwrap_or("a worker");
        println!("version {} dies on {name}", self.version);
    }
}

/// Returns the version that served the request.
fn serve(config: &Slot<Config>, pool: &AutoreleasePool, request: u32) -> u32 {
    // Good until the pool drains, however many reloads come meanwhile.
    let config = config.get(pool);
    let route = pool.alloc_fmt(format_args!("{}/items/{request}", config.backend));
    assert!(route.starts_with(&format!("backend-{}/", config.version)));
    config.version
}

fn main() {
    let config = &Slot::new(Config::load(1));

    // A request that stays open through every reload.
    let slow_request = AutoreleasePool::new();
    let first = config.get(&slow_request);

    let mut served = BTreeMap::<u32, u32>::new();
    thread::scope(|scope| {
        let (reply, replies) = mpsc::channel();
        let queues = [(); WORKERS].map(|()| {
            let (queue, requests) = mpsc::sync_channel(64);
            let reply = reply.clone();
            scope.spawn(move || {
                requests.iter().for_each_pooled(1, |pool, request| {
                    reply.send(serve(config, pool, request)).unwrap();
                });
            });
            queue
        });
        for version in 1..=VERSIONS {
            if version > 1 {
                println!("reload: version {version}");
                config.set(Config::load(version));
            }
            for (request, queue) in (0..REQUESTS_PER_VERSION).zip(queues.iter().cycle()) {
                queue.send(request).unwrap();
            }
        }
        drop((queues, reply));
        for version in replies {
            *served.entry(version).or_default() += 1;
        }
    });

    for (version, requests) in &served {
        println!("version {version} served {requests} requests");
    }
    assert!(served.keys().copied().eq(1..=VERSIONS));
    assert_eq!(
        served.values().sum::<u32>(),
        VERSIONS * REQUESTS_PER_VERSION
    );

    println!("the slow request still sees {}", first.backend);
    assert_eq!((first.version, ALIVE.load(Ordering::Relaxed)), (1, 2));
    slow_request.drain();
    println!("its pool has drained; only version {VERSIONS} is left");
    assert_eq!(ALIVE.load(Ordering::Relaxed), 1);
}
