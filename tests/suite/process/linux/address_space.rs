//! Objects and deep drops map little more than they use, and cope with a limit.

use std::cell::Cell;
use std::sync::Barrier;

use super::{set_limit, status};
use crate::common::{alone, on_drop, on_small_stack};
use crate::process::deep_drop::{chain, counted, drop_a_chain_with_a_hungry_end};

const MIB: usize = 1 << 20;

/// Lets the process map only `bytes` more than it has.
fn leave_room_for(bytes: usize) {
    set_limit(libc::RLIMIT_AS as _, status("VmSize") + bytes);
}

#[test]
#[cfg(feature = "slab")]
fn objects_map_little_more_than_their_size_in_few_mappings() {
    use autorelease::Retained;

    let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap();
    alone(|| {
        let (size, count) = (status("VmSize"), mappings().lines().count());
        let objects = Vec::from_iter((0..MIB / 4).map(|_| Retained::new([0_u8; 900])));
        let mapped = status("VmSize") - size;
        assert!(mapped < 320 * MIB, "{} MiB for 256", mapped / MIB);
        assert!(mappings().lines().count() < count + 32);
        drop(objects);
    });
}

#[test]
fn a_long_chain_maps_little_more_stack_than_it_uses() {
    alone(|| {
        let (len, at_the_end) = (1_000_000, Cell::new((0, 0)));
        let sizes = || (status("VmSize"), status("VmRSS"));
        let measure = || on_drop(|| at_the_end.set(sizes()));
        let head = chain(len, |depth| (depth == len - 1).then(measure));
        let before = sizes();
        drop(head);
        let (mapped, used) = (at_the_end.get().0 - before.0, at_the_end.get().1 - before.1);
        assert!(
            mapped < used * 3 / 2 + 64 * MIB,
            "{mapped} mapped for {used}"
        );
    });
}

#[test]
fn a_chain_drops_whole_when_only_a_small_extension_can_be_mapped() {
    alone(|| {
        on_small_stack(|| {
            let dropped = Cell::new(0);
            let head = chain(2_000, |_| counted(&dropped));
            leave_room_for(4 * MIB);
            drop(head);
            assert_eq!(dropped.get(), 2_000);
        });
    });
}

#[test]
fn a_drop_that_fits_its_thread_completes_when_no_extension_as_large_can_be_mapped() {
    alone(|| {
        let thread = std::thread::Builder::new().stack_size(64 * MIB).spawn(|| {
            drop(chain(2, |_| ()));
            leave_room_for(32 * MIB);
            drop_a_chain_with_a_hungry_end();
        });
        thread.unwrap().join().unwrap();
    });
}

#[test]
fn idle_threads_keep_no_extensions() {
    const THREADS: usize = 40;
    alone(|| {
        let barrier = Barrier::new(THREADS + 1);
        let sizes = || (status("VmSize"), status("VmRSS"));
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    let head = chain(20_000, |_| ());
                    _ = (barrier.wait(), barrier.wait());
                    drop(head);
                    _ = (barrier.wait(), barrier.wait());
                });
            }
            barrier.wait();
            let before = sizes();
            _ = (barrier.wait(), barrier.wait());
            let after = sizes();
            barrier.wait();
            // The process keeps eight at most, each of 16 MiB with 256 KiB resident.
            assert!(after.0 < before.0 + 140 * MIB, "{before:?} {after:?}");
            assert!(after.1 < before.1 + 4 * MIB, "{before:?} {after:?}");
        });
    });
}
