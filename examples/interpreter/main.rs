//! A small Lisp whose temporaries live in pools, and whose results escape by a retain.
//!
//! ```text
//! cargo run --release --features collect --example interpreter   # the bundled programs
//! cargo run --release --features collect --example interpreter -- FILE
//! ```
//!
//! It runs without `collect` too, but then never frees a procedure defined inside another.
//!
//! The forms are `quote`, `if`, `cond`, `and`, `or`, `begin`, `define`, `set!`, `lambda` and `let`,
//! and `builtins.rs` lists the procedures. `eval.rs` is the file to read for the use of pools.

mod builtins;
mod cycles;
mod environment;
mod error;
mod eval;
mod reader;
mod syntax;
mod value;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, panic, thread};

use error::Error;
use eval::{Interpreter, PoolUse};

/// Each program's name, its source, and what it prints.
const BUNDLED: [(&str, &str, &str); 3] = [
    (
        "lists",
        include_str!("programs/lists.lisp"),
        "squares: (1 4 9 16 25 36)\nsorted: (1 2 3 4 5 6 9)\nsum: 500500\n",
    ),
    (
        "closures",
        include_str!("programs/closures.lisp"),
        "counters: 1 2 1 3\ncomposed: 41\n",
    ),
    (
        "tail calls",
        include_str!("programs/tail_calls.lisp"),
        "sum: 5000050000\n10001 is odd\n",
    ),
];

/// Runs a program on a thread with stack enough for the deepest recursion that `eval` allows.
pub fn run(source: &str, output: &mut (dyn Write + Send)) -> Result<PoolUse, Error> {
    thread::scope(|scope| {
        let work = || {
            let program = syntax::analyse(&reader::read(source)?)?;
            Interpreter::new(output).run(&program)
        };
        let builder = thread::Builder::new().stack_size(eval::STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).map_err(Error::Thread)?;
        worker
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

pub fn run_bundled() {
    for (name, source, expected) in BUNDLED {
        let mut output = Vec::new();
        let pools = run(source, &mut output).expect("the bundled programs are correct");
        let output = String::from_utf8_lossy(&output);
        println!(
            "== {name}\n{output}({} pool entries in all, and at most {} in one pool)\n",
            pools.total, pools.largest
        );
        assert_eq!(output, expected);
        assert!(pools.largest < 50);
    }
}

/// The error is a message for the user.
pub fn run_file(path: &Path) -> Result<(), String> {
    let name = path.display();
    let source =
        fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    match run(&source, &mut io::stdout()) {
        Ok(_) => Ok(()),
        Err(error @ Error::Thread(_)) => Err(error.to_string()),
        Err(error) => Err(format!("{name}:{error}")),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let result = match &arguments[..] {
        [] => {
            run_bundled();
            Ok(())
        }
        [path] => run_file(Path::new(path)),
        _ => Err("usage: interpreter [FILE]".to_owned()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}
