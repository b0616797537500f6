//! Every form of `trace_fields!`. Every object here is local to its test.

use std::cell::RefCell;
use std::rc::Rc;

use autorelease::{Retained, Trace, collect, trace_fields};

type Handle = Retained<Host>;

/// Keeps the value under test in a cell.
struct Host(RefCell<Box<dyn Trace>>);
trace_fields!(Host { 0 });

/// Gives `make` handles to a host and stores its value there. Returns the names of the edges that
/// are found, and whether a collection frees the host.
fn examine<T: Trace>(make: impl FnOnce(&dyn Fn() -> Handle) -> T) -> (Vec<String>, bool) {
    let host = Retained::tracked_local(Host(RefCell::new(Box::new(()))));
    *host.0.borrow_mut() = Box::new(make(&|| host.retain()));
    let weak = Retained::downgrade(&host);
    drop(host);
    let edges = collect::cycles()
        .cycles
        .into_iter()
        .flat_map(|cycle| cycle.edges);
    let names = edges.map(|edge| edge.field["0.".len()..].into()).collect();
    let freed = collect::now().freed == 1;
    if let Some(host) = weak.upgrade() {
        *host.0.borrow_mut() = Box::new(());
    }
    (names, freed)
}

#[track_caller]
fn assert_collected<T: Trace>(names: &[&str], make: impl FnOnce(&dyn Fn() -> Handle) -> T) {
    let (found, freed) = examine(make);
    assert_eq!(found, names);
    assert!(freed);
}

#[test]
fn a_struct_traces_and_empties_the_fields_that_it_lists() {
    struct Plain {
        first: Option<Handle>,
        _unlisted: Rc<()>,
        rest: Vec<Handle>,
    }
    trace_fields!(Plain { first, rest });
    assert_collected(&["first", "rest", "rest"], |host| Plain {
        first: Some(host()),
        _unlisted: Rc::new(()),
        rest: vec![host(), host()],
    });
}

#[test]
fn a_handle_that_is_left_out_keeps_its_cycle() {
    struct Forgetful {
        listed: Option<Handle>,
        _unlisted: Handle,
    }
    trace_fields!(Forgetful { listed });
    let outcome = examine(|host| Forgetful {
        listed: Some(host()),
        _unlisted: host(),
    });
    assert_eq!(outcome, (vec![], false));
}

#[test]
fn tuple_structs_unit_structs_and_paths_are_accepted() {
    mod inner {
        pub struct Unit;
        pub struct Pair(pub Unit, pub Option<super::Handle>);
    }
    trace_fields!(inner::Unit {});
    trace_fields!(inner::Pair { 0, 1 });
    assert_collected(&["1"], |host| inner::Pair(inner::Unit, Some(host())));
}

#[test]
fn generics_take_bounds_and_constants_and_nested_names_are_joined() {
    struct Many<T, const N: usize> {
        items: [T; N],
    }
    struct One<T: ?Sized> {
        item: Box<T>,
    }
    struct Fixed<T>(T);
    trace_fields!(impl[T: Trace, const N: usize] Many<T, N> { items });
    trace_fields!(impl[T: ?Sized + Trace] One<T> { item });
    trace_fields!(Fixed<Option<Handle>> { 0 });
    assert_collected(&["items.item.0"], |host| Many {
        items: [One {
            item: Box::new(Fixed(Some(host()))),
        }],
    });
}

#[test]
fn fields_may_have_the_names_that_the_macro_uses() {
    enum Clash {
        Names {
            tracer: Option<Handle>,
            unlinked: (),
            this: (),
        },
    }
    trace_fields!(enum Clash { Names { tracer, unlinked, this } });
    assert_collected(&["Names.tracer"], |host| Clash::Names {
        tracer: Some(host()),
        unlinked: (),
        this: (),
    });
}

#[test]
fn an_enum_traces_and_empties_the_fields_that_its_variants_list() {
    #[expect(dead_code, reason = "some fields are there to be skipped")]
    enum Shape {
        Unit,
        Unlisted(Rc<()>),
        Tuple(Rc<()>, Option<Handle>, Vec<Handle>, Rc<()>),
        Fields {
            skipped: Rc<()>,
            kept: Option<Handle>,
        },
    }
    trace_fields!(enum Shape { Unit, Tuple(_, one, many,), Fields { kept, }, });
    let rc = Rc::default;
    assert_collected(&["Tuple", "Tuple"], |host| {
        Shape::Tuple(rc(), Some(host()), vec![host()], rc())
    });
    assert_collected(&["Fields.kept"], |host| Shape::Fields {
        skipped: rc(),
        kept: Some(host()),
    });
    assert_collected(&["1"], |host| {
        struct Beside([Shape; 2], Option<Handle>);
        trace_fields!(Beside { 0, 1 });
        Beside([Shape::Unit, Shape::Unlisted(rc())], Some(host()))
    });
}

#[test]
fn a_bare_handle_in_an_enum_is_emptied_only_with_else() {
    enum Without {
        To(Handle),
    }
    enum With<T> {
        Nil,
        To(T),
    }
    trace_fields!(
        enum Without {
            To(host),
        }
    );
    trace_fields!(impl[T: Trace] enum With<T> { To(host) } else With::Nil);
    assert_eq!(
        examine(|host| Without::To(host())),
        (vec!["To".into()], false)
    );
    assert_collected(&["To"], |host| With::To(host()));
}

#[test]
fn a_destructor_finds_the_else_value_in_its_cell() {
    enum Value {
        Broken,
        To(Retained<Variable>),
    }
    struct Variable(RefCell<Value>);
    trace_fields!(enum Value { To(variable) } else Self::Broken);
    trace_fields!(Variable { 0 });
    impl Drop for Variable {
        fn drop(&mut self) {
            assert!(matches!(self.0.get_mut(), Value::Broken));
        }
    }
    let variable = Retained::tracked_local(Variable(Value::Broken.into()));
    variable.0.replace(Value::To(variable.retain()));
    drop(variable);
    assert_eq!(collect::now().freed, 1);
}
