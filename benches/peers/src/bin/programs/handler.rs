//! A request handler on tokio. It copies a request's headers out of the read buffer, waits for a
//! query, copies the rows, waits again, and formats a reply. Each connection is a task, and
//! reuses its pool or arena.

use std::fmt::{Arguments, Write};
use std::hint::black_box;
use std::sync::Arc;

use autorelease::{DetachedPool, SharedPool};
use bumpalo::Bump;
use peers::work::sharing::{TASKS, on_tokio};
use peers::work::{Record, text};
use peers::{Suite, Timer, ours, peer};
use tokio::task::yield_now;

const HEADERS: [&str; 8] = [
    "host: shop.example",
    "user-agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101",
    "accept: application/json",
    "accept-language: en-GB,en;q=0.8",
    "accept-encoding: gzip, br",
    "cookie: session=6f1c0b7e52d94a38; theme=dark",
    "x-request-id: 0193a4c2-77e1",
    "connection: keep-alive",
];
const ROWS: usize = 12;

/// The handler, given how to copy a string, to store a record and to format a string.
macro_rules! handle {
    ($request:ident, $copy:expr, $store:expr, $format:expr) => {{
        let headers = black_box(HEADERS).map(|line| {
            let (name, value) = line.split_at(line.bytes().position(|byte| byte == b':').unwrap());
            ($copy(name), $copy(&value[2..]))
        });
        yield_now().await;
        let rows: [_; ROWS] = std::array::from_fn(|index| {
            let record: Record = [$request, index as u64, 250];
            ($copy(text($request as usize + index)), $store(record))
        });
        yield_now().await;
        let (_, id) = headers
            .iter()
            .find(|(name, _)| &**name == "x-request-id")
            .unwrap();
        let total: u64 = rows.iter().map(|(_, record)| record[1] * record[2]).sum();
        let (last, _) = &rows[ROWS - 1];
        let reply = $format(format_args!(
            "200 OK\nx-request-id: {}\n\n{}: {total}",
            &**id, &**last
        ));
        assert!(black_box(&*reply).ends_with(": 16500"));
    }};
}

macro_rules! with_pool {
    ($pool:ty) => {
        on_tokio(|requests| async move {
            let mut pool = <$pool>::new();
            for request in 0..requests {
                handle!(
                    request,
                    |text| pool.alloc_str(text),
                    |record| pool.alloc(record),
                    |arguments| pool.alloc_fmt(arguments)
                );
                pool.clear();
            }
        })
    };
}

fn with_bumpalo() -> Timer<'static> {
    fn format<'a>(arena: &'a Bump, arguments: Arguments<'_>) -> &'a str {
        let mut text = bumpalo::collections::String::new_in(arena);
        text.write_fmt(arguments).unwrap();
        text.into_bump_str()
    }
    on_tokio(|requests| async move {
        let mut arena = Bump::new();
        for request in 0..requests {
            handle!(
                request,
                |text| &*arena.alloc_str(text),
                |record| &*arena.alloc(record),
                |arguments| format(&arena, arguments)
            );
            arena.reset();
        }
    })
}

fn with_arc() -> Timer<'static> {
    on_tokio(|requests| async move {
        for request in 0..requests {
            handle!(request, Arc::<str>::from, Arc::new, std::fmt::format);
        }
    })
}

pub fn compare(suite: &mut Suite) {
    suite.uncounted_section("A request handler on tokio");
    let pools: [(_, fn() -> _); 2] = [
        ("DetachedPool", || with_pool!(DetachedPool)),
        ("SharedPool", || with_pool!(SharedPool)),
    ];
    for (name, pool) in pools {
        suite.row(&format!("{name}, against an arena"), TASKS, || {
            [ours(pool()), peer("bumpalo", with_bumpalo())]
        });
        suite.row(&format!("{name}, against Arc"), TASKS, || {
            [ours(pool()), peer("Arc", with_arc())]
        });
    }
}
