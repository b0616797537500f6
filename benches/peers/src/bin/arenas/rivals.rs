//! A round of temporaries in each of the other arenas.

use std::alloc::Layout;
use std::ptr::NonNull;

use blink_alloc::Blink;
use bump_scope::alloc::Global;
use bump_scope::settings::{BumpSettings, MinimumAlignment, SupportedMinimumAlignment};
use peers::work::temporaries::Shape;
use peers::{Side, look, peer, repeat, round};
use rodeo::Rodeo;

/// The arenas that run no destructors. Both are fastest when told the usual alignment.
pub fn plain<S: Shape, const ALIGN: usize>(count: usize) -> [Side<'static>; 2]
where
    MinimumAlignment<ALIGN>: SupportedMinimumAlignment,
{
    let mut arena = bumpalo::Bump::<ALIGN>::with_min_align();
    let bumpalo = repeat(move || {
        round!(S, count, |value| look(arena.alloc(value)), |text| look(
            arena.alloc_str(text)
        ));
        arena.reset();
    });
    let mut arena = bump_scope::Bump::<Global, BumpSettings<ALIGN>>::new();
    let bump_scope = repeat(move || {
        round!(S, count, |value| look(&*arena.alloc(value)), |text| look(
            &*arena.alloc_str(text)
        ));
        arena.reset();
    });
    [peer("bumpalo", bumpalo), peer("bump-scope", bump_scope)]
}

/// A `Rodeo` has no reset, so each round makes one over memory that is reused.
struct Reused<'a>(&'a bumpalo::Bump<8>);

impl rodeo::ArenaAlloc for Reused<'_> {
    type Error = bumpalo::AllocErr;

    #[inline(always)]
    fn try_alloc_layout(&self, layout: Layout) -> Result<NonNull<u8>, Self::Error> {
        self.0.try_alloc_layout(layout)
    }
}

/// The arenas that run destructors.
pub fn dropping<S: Shape>(count: usize) -> [Side<'static>; 2] {
    let mut arena = Blink::new();
    let blink = repeat(move || {
        round!(S, count, |value| look(arena.put(value)), |text| look(
            arena.copy_str(text)
        ));
        arena.reset();
    });
    let mut memory = bumpalo::Bump::with_min_align();
    let rodeo = repeat(move || {
        let arena = Rodeo::with_allocator(Reused(&memory));
        round!(S, count, |value| look(arena.alloc(value)), |text| look(
            arena.alloc_str(text)
        ));
        drop(arena);
        memory.reset();
    });
    [peer("blink-alloc", blink), peer("rodeo", rodeo)]
}
