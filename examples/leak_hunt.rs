//! Finds one retain too many, by the line that made the leaked objects.
//!
//! `cargo run --example leak_hunt --features diagnostics`

use autorelease::diagnostics::{check_leaks, live_objects, pools};
use autorelease::{AutoreleasePool, Retained, raw};

struct Texture([u8; 256]);

/// Stands in for a C library that takes one count of a texture and releases it when done.
///
/// # Safety
///
/// As for [`raw::release`].
unsafe fn draw(texture: *const Texture) {
    // SAFETY: the caller's count keeps the texture alive until the release.
    unsafe {
        std::hint::black_box(&(*texture).0);
        raw::release(texture);
    }
}

/// Draws two textures, and returns the address of the one that leaks.
fn draw_frame() -> *const Texture {
    let sky = Retained::into_raw(Retained::new(Texture([1; 256])));
    let ship = Retained::into_raw(Retained::new(Texture([2; 256])));
    // SAFETY: both are alive, and each has a count to give to `draw`.
    unsafe {
        draw(sky);
        raw::retain(ship); // The bug: `into_raw` already came with the count for `draw`.
        draw(ship);
    }
    ship
}

fn main() {
    let mut leaked = Vec::new();

    println!("What did 100 frames leave behind?");
    let before = live_objects();
    leaked.extend((0..100).map(|_| draw_frame()));
    let growth = live_objects() - before;
    println!("{growth}");
    let textures = growth.of::<Texture>().unwrap();
    assert_eq!((textures.live.objects, textures.total.objects), (100, 200));

    println!("Is a pool holding them?");
    let pool = AutoreleasePool::new();
    pool.alloc_str("score: 0");
    leaked.push(draw_frame());
    let dump = pools();
    println!("{dump}");
    assert_eq!(dump.open[0].len, 1);
    pool.drain();

    println!("No. A test that keeps the leak from coming back:");
    let leaks = check_leaks(|| leaked.push(draw_frame())).unwrap_err();
    print!("{leaks}");
    let [leak] = leaks.by_site[..] else {
        panic!("one line leaks");
    };
    let source = include_str!("leak_hunt.rs");
    let line = source.lines().nth(leak.site.line() as usize - 1).unwrap();
    println!("\nThat line is: {}", line.trim());
    assert!(line.contains("let ship"));

    for texture in leaked {
        // SAFETY: this is the count that `draw_frame` added by mistake.
        unsafe { raw::release(texture) };
    }
    assert_eq!(live_objects().live().objects, 0);
}
