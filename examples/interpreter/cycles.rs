//! A closure stored in an environment that it captures is a cycle, which counts alone never free.
//! With `--features collect`, whatever can be part of one is tracked, and drains collect it.

use autorelease::Retained;

cfg_select! {
    feature = "collect" => {
        use autorelease::{Trace, trace_fields};

        use super::environment::Environment;
        use super::value::{Closure, Value};

        trace_fields!(Environment { bindings, parent });
        trace_fields!(Closure { scope });
        trace_fields!(enum Value { Pair(first, rest), Closure(closure) });

        pub fn track<T: Trace>(value: T) -> Retained<T> {
            Retained::tracked_local(value)
        }
    }
    _ => {
        pub fn track<T>(value: T) -> Retained<T> {
            Retained::new(value)
        }
    }
}
