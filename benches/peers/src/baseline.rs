//! What a feature costs. The peer is this crate without it: the `baseline` binary, which runs as
//! a child process, so that the two builds take turns like any other sides.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::pointers::Ours;
use crate::work::temporaries::{by_alloc, by_autorelease};
use crate::work::{Record, objects, sharing};
use crate::{Suite, Timer, ours, peer};

/// A row's name, its units and its workload.
type Workload = (&'static str, usize, fn() -> Timer<'static>);

// These are inlined so that only the binaries that use them compile the workloads.
#[inline]
fn on_one_thread() -> [Workload; 6] {
    [
        ("new + drop", 1, objects::new_and_drop::<Ours>),
        ("clone + drop", 1, objects::clone_and_drop::<Ours>),
        ("tree of 8191", 8191, || objects::tree::<Ours>(13)),
        ("alloc, 1 a pool", 1, || by_alloc::<Record>(1)),
        ("alloc, 1000 a pool", 1000, || by_alloc::<Record>(1000)),
        ("autorelease, 1000 a pool", 1000, || {
            by_autorelease::<Record>(1000)
        }),
    ]
}

#[inline]
fn on_several_threads() -> [Workload; 3] {
    [
        (
            "tasks that hop between tokio's workers",
            sharing::TASKS,
            sharing::hopping_tasks::<Ours>,
        ),
        (
            "rayon over shared objects",
            sharing::OBJECTS,
            sharing::parallel_clones::<Ours>,
        ),
        (
            "clone + drop, two threads on one object",
            1,
            objects::contended_clone_and_drop::<Ours>,
        ),
    ]
}

#[inline]
pub fn objects_and_pools(suite: &mut Suite) {
    compare(suite, &on_one_thread());
}

#[inline]
pub fn shared_objects(suite: &mut Suite) {
    compare(suite, &on_several_threads());
}

fn compare(suite: &mut Suite, workloads: &[Workload]) {
    for &(work, units, timer) in workloads {
        suite.row(work, units, || {
            [ours(timer()), peer("feature off", in_child(work))]
        });
    }
}

#[expect(
    clippy::zombie_processes,
    reason = "the child ends with its input, and we end soon after"
)]
fn in_child(work: &str) -> Timer<'static> {
    let child = Command::new(std::env::current_exe().unwrap().with_file_name("baseline"))
        .arg(work)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("`compare.sh build` puts `baseline` beside this binary");
    let mut requests = child.stdin.unwrap();
    let mut replies = BufReader::new(child.stdout.unwrap()).lines();
    Box::new(move |times| {
        writeln!(requests, "{times}").unwrap();
        Duration::from_nanos(replies.next().unwrap().unwrap().parse().unwrap())
    })
}

/// The child's side: for each line of input, runs `work` that many times and prints the nanoseconds.
#[inline]
pub fn serve(work: &str) {
    let mut workloads = on_one_thread().into_iter().chain(on_several_threads());
    let (.., timer) = workloads
        .find(|workload| workload.0 == work)
        .expect("a workload's name");
    let mut timer = timer();
    for times in std::io::stdin().lines() {
        println!("{}", timer(times.unwrap().parse().unwrap()).as_nanos());
    }
}
