//! Leaks a window through two retain cycles, reports them, and collects them.
//!
//! `cargo run --example cycles --features collect`
//!
//! With `-- --dot`, the Graphviz source goes to stdout and the rest to stderr.

use std::cell::RefCell;
use std::io::{self, Write};

use autorelease::{OptionSlot, Retained, collect, trace_fields};

struct Window {
    buttons: RefCell<Vec<Retained<Button>>>,
}

struct Button {
    on_click: OptionSlot<Action>,
}

struct Action {
    target: Retained<Window>,
}

trace_fields!(Window { buttons });
trace_fields!(Button { on_click });
trace_fields!(Action { target });

fn open_window() -> Retained<Window> {
    let window = Retained::tracked_local(Window {
        buttons: RefCell::default(),
    });
    let close = Retained::tracked_local(Action {
        target: window.retain(),
    });
    for _ in 0..2 {
        let on_click = close.retain().into();
        let button = Retained::tracked_local(Button { on_click });
        window.buttons.borrow_mut().push(button);
    }
    window
}

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let (dot, mut text): (_, Box<dyn Write>) = match &arguments[..] {
        [] => (false, Box::new(io::stdout())),
        [only] if only == "--dot" => (true, Box::new(io::stderr())),
        _ => {
            eprintln!("usage: cycles [--dot]");
            std::process::exit(2);
        }
    };

    let open = open_window();
    let closed = Retained::downgrade(&open_window());
    assert_eq!(closed.strong_count(), 1, "its own action keeps it alive");

    let report = collect::cycles();
    write!(text, "{report}")?;
    assert_eq!(report.cycles.len(), 1);
    if dot {
        write!(io::stdout(), "{}", report.to_dot())?;
    }

    let collection = collect::now();
    writeln!(text, "{collection}")?;
    assert_eq!((collection.freed, closed.strong_count()), (4, 0));
    assert_eq!(open.buttons.borrow().len(), 2);

    drop(open);
    assert_eq!(collect::now().freed, 4);
    Ok(())
}
