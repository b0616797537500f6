//! Catches an object that is used in the next event without a retain, and an over-release.
//!
//! `cargo run --example zombie --features diagnostics`

use std::panic::{self, UnwindSafe};

use autorelease::{Retained, diagnostics, raw, with_pool};

struct Document(&'static str);

/// Returns a document that lives until the current pool drains, as a Cocoa method would.
fn open_document() -> *const Document {
    let document = Retained::into_raw(Retained::new(Document("notes.txt")));
    // SAFETY: the count from `into_raw` goes to the pool.
    unsafe { raw::autorelease(document) };
    document
}

/// Prints and returns the message that `mistake` panics with.
fn caught(mistake: impl FnOnce() + UnwindSafe) -> String {
    panic::set_hook(Box::new(|_| ()));
    let outcome = panic::catch_unwind(mistake);
    drop(panic::take_hook());
    let message: String = *outcome.unwrap_err().downcast().unwrap();
    println!("{message}\n");
    message
}

fn main() {
    // The same as running with AUTORELEASE_ZOMBIES=1.
    diagnostics::set_zombies(true);

    println!("One event keeps a document without retaining it, and the next uses it:");
    let document = with_pool(open_document);
    // SAFETY: zombies hold the dead document's memory, and the call is refused.
    let message = caught(|| with_pool(|| unsafe { raw::retain(document) }));
    assert!(message.starts_with("zombie: retain of a dead zombie::Document"));
    assert!(message.contains("died in the drain of the pool opened at"));

    println!("An event releases a document that it does not own:");
    with_pool(|| {
        let document = open_document();
        // SAFETY: with diagnostics on, the call is refused.
        let message = caught(|| unsafe { raw::release(document) });
        assert!(message.starts_with("over-release: release of a zombie::Document"));
    });

    println!("With a retain in the first event and a release in the second:");
    let document = with_pool(|| {
        let document = open_document();
        // SAFETY: the pool keeps it alive.
        unsafe { raw::retain(document) };
        document
    });
    // SAFETY: the retain keeps it alive, up to the release that matches it.
    with_pool(|| unsafe {
        println!("{} is still open", (*document).0);
        raw::release(document);
    });

    let census = diagnostics::live_objects();
    let zombies = census.zombies.unwrap();
    println!("{zombies}");
    assert_eq!((census.live().objects, zombies.objects), (0, 3));
}
