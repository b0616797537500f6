//! Pools as allocators, for allocator-api2's collections and hashbrown's.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::Allocator;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;
use hashbrown::{HashMap, HashSet};

use crate::common::allocator::live_bytes;
use crate::common::{Drops, INSTRUMENTED, alone, on_thread};

fn layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size, align).unwrap()
}

/// A block that is filled with one byte.
struct Filled(NonNull<u8>, Layout, u8);

impl Filled {
    fn new(block: NonNull<[u8]>, layout: Layout, byte: u8) -> Self {
        assert!(block.len() >= layout.size() && block.addr().get().is_multiple_of(layout.align()));
        // SAFETY: an allocator has just handed out that many bytes.
        unsafe { block.cast::<u8>().write_bytes(byte, layout.size()) };
        Self(block.cast(), layout, byte)
    }

    #[track_caller]
    fn check(&self) {
        // SAFETY: the block is allocated, and that many of its bytes are written.
        let bytes = unsafe { NonNull::slice_from_raw_parts(self.0, self.1.size()).as_ref() };
        assert!(bytes == vec![self.2; bytes.len()], "{:?}", self.1);
    }

    fn resize(self, pool: impl Allocator, new: Layout) -> Self {
        let Self(block, old, byte) = self;
        // SAFETY: the pool handed out the block for `old`, and the sizes pick the call.
        let block = unsafe {
            match new.size() >= old.size() {
                true => pool.grow(block, old, new),
                false => pool.shrink(block, old, new),
            }
        };
        let block = block.unwrap();
        Self(block.cast(), layout(old.size().min(new.size()), 1), byte).check();
        Self::new(block, new, byte)
    }
}

on_every_pool! {
    #[test]
    fn vectors_grow_and_shrink_side_by_side() {
        at_every_age!(pool => {
            let before = pool.len();
            let (mut bytes, mut words) = (Vec::new_in(pool), Vec::new_in(pool));
            for n in 0..30_000_u64 {
                bytes.push(n as u8);
                words.push(n);
                if n % 7_001 == 0 {
                    bytes.shrink_to_fit();
                }
            }
            words.truncate(10);
            words.shrink_to_fit();
            let later = Box::new_in([u64::MAX; 100], pool);
            assert!(bytes.iter().zip(0..).all(|(&byte, n): (_, u64)| byte == n as u8));
            assert!(words.iter().copied().eq(0..10) && *later == [u64::MAX; 100]);
            assert_eq!((bytes.len(), pool.len()), (30_000, before));
        });
    }

    #[test]
    fn the_collections_run_their_own_destructors_and_the_pool_does_not() {
        let (drops, pool) = (Drops::new(), Pool::new());
        let (boxed, mut vector) = (Box::new_in(drops.probe(0), &pool), Vec::new_in(&pool));
        vector.extend((1..4).map(|id| drops.probe(id)));
        drop((boxed, vector));
        assert_eq!(drops.ids(), [0, 1, 2, 3]);
        pool.drain();
        assert_eq!(drops.ids(), [0, 1, 2, 3]);
    }

    #[test]
    fn hashbrown_maps_live_in_a_pool_with_keys_from_it() {
        at_every_age!(pool => {
            let (mut map, mut set) = (HashMap::new_in(pool), HashSet::new_in(pool));
            for n in 0..3_000 {
                map.insert(pool.alloc_fmt(format_args!("{n}")), n);
                set.insert(n % 100);
            }
            map.retain(|_, n| *n % 3 == 0);
            map.shrink_to_fit();
            assert_eq!((map.len(), set.len()), (1_000, 100));
            assert!(map.clone().iter().all(|(key, n)| key.parse() == Ok(*n) && map[key] == *n));
        });
    }

    #[test]
    fn blocks_of_every_size_and_alignment_stay_apart_as_they_are_resized() {
        let sizes = [0, 1, 24, 300, 9_000, 70_000];
        let layouts = sizes.map(|size| [1, 8, 64, 4_096, 1 << 17].map(|align| layout(size, align)));
        let layouts = layouts.as_flattened();
        at_every_age!(pool => {
            let mut blocks = vec![];
            for (n, &old) in layouts.iter().enumerate() {
                for &new in layouts.iter().skip(n % 3).step_by(3) {
                    let block = || Filled::new(pool.allocate(old).unwrap(), old, blocks.len() as u8);
                    // Only the newest block can change in place.
                    let (older, newest) = (block(), block().resize(pool, new));
                    blocks.extend([newest, older.resize(pool, new)]);
                }
                let Filled(block, layout, _) = blocks.swap_remove(blocks.len() - 1 - n % 2);
                // SAFETY: the pool handed it out for this layout.
                unsafe { pool.deallocate(block, layout) };
            }
            blocks.iter().for_each(Filled::check);
        });
    }

    #[test]
    fn a_zeroed_block_is_zero_even_where_one_was_used() {
        let small = layout(100, 4);
        at_every_age!(pool => {
            let block = pool.allocate_zeroed(small).unwrap();
            Filled(block.cast(), small, 0).check();
            Filled::new(block, small, 0xff);
        });
    }

    #[test]
    fn a_huge_request_is_refused_and_loses_nothing() {
        at_every_age!(pool => {
            let mut vector = Vec::new_in(pool);
            vector.extend_from_slice(b"kept");
            let most = isize::MAX as usize;
            assert!(vector.try_reserve(most - 4).is_err());
            assert!(pool.allocate(layout(most, 1)).is_err());
            // A sanitizer aborts where the system would refuse, and 32 bits might not.
            if !INSTRUMENTED && usize::BITS == 64 {
                assert!(vector.try_reserve(most / 2).is_err());
                assert!(pool.allocate(layout(1, most / 2 + 1)).is_err());
            }
            vector.push(b'!');
            assert_eq!(*vector, *b"kept!");
        });
    }

    #[test]
    fn a_drain_takes_back_the_blocks_of_forgotten_collections() {
        alone(|| {
            let mut pool = Pool::new();
            let mut round = || {
                std::mem::forget(Vec::<u8, _>::with_capacity_in(1 << 20, &pool));
                pool.clear();
            };
            round();
            let before = live_bytes();
            (0..20).for_each(|_| round());
            assert!(live_bytes() <= before);
        });
    }
}

#[test]
fn a_vector_in_a_shared_pool_grows_and_dies_on_other_threads() {
    let pool = autorelease::SharedPool::new();
    let mut vector = Vec::new_in(&pool);
    for round in 0..6 {
        let mut own = Vec::new_in(&pool);
        own.resize(100, round);
        on_thread(|| vector.extend(round * 500..(round + 1) * 500));
        assert_eq!(*own, [round; 100]);
    }
    on_thread(move || assert!(vector.into_iter().eq(0..3_000)));
}
