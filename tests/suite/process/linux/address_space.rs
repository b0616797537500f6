//! Objects and deep drops map little more than they use, and cope with a limit.

use std::cell::Cell;
use std::hint::black_box;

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

    use super::mappings;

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
fn an_idle_thread_keeps_only_the_top_of_its_spare_extension() {
    on_small_stack(|| {
        // SAFETY: it has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (top, bottom) = (Cell::new(0), Cell::new(0));
        let note = |place: &Cell<usize>| {
            let local = 0_u8;
            place.set(black_box(&raw const local).addr());
        };
        drop(chain(10_000, |depth| {
            let (top, bottom) = (&top, &bottom);
            on_drop(move || match depth {
                3_000 => note(top),
                9_999 => note(bottom),
                _ => {}
            })
        }));
        let start = bottom.get() / page * page;
        let mut pages = vec![0; (top.get() - start) / page];
        assert!(pages.len() > 1);
        let start = std::ptr::without_provenance_mut(start);
        // SAFETY: `pages` has a byte for each page of the range, which the call does not touch.
        let error = unsafe { libc::mincore(start, pages.len() * page, pages.as_mut_ptr()) };
        assert_eq!(error, 0);
        assert!(pages.iter().all(|page| page & 1 == 0), "{pages:?}");
    });
}
