//! `collect::cycles`, as values, text and Graphviz. Every object here is local to its test.

use std::cell::RefCell;
use std::marker::PhantomData;

use autorelease::collect::{self, Tracer};
use autorelease::{OptionSlot, Retained, Trace, trace_fields};

#[derive(Default)]
struct Node {
    next: OptionSlot<Node>,
    children: RefCell<Vec<Retained<Node>>>,
}
trace_fields!(Node { next, children });

fn ring(len: usize) -> Retained<Node> {
    let nodes = Vec::from_iter((0..len).map(|_| Retained::tracked_local(Node::default())));
    for (index, node) in nodes.iter().enumerate() {
        node.next.set(Some(nodes[(index + 1) % len].retain()));
    }
    nodes[0].retain()
}

/// A cycle of one that has the given names, or else its real type's.
struct Named<T>(OptionSlot<Self>, Option<[&'static str; 2]>, PhantomData<T>);

impl<T: 'static> Trace for Named<T> {
    fn trace<'a>(&'a self, tracer: &mut Tracer<'a>) {
        match self.1 {
            Some([_, field]) => tracer.field(field, &self.0),
            None => self.0.trace(tracer),
        }
    }

    fn type_name(&self) -> &'static str {
        self.1
            .map_or(std::any::type_name::<Self>(), |[name, _]| name)
    }
}

/// The text and the DOT of such a cycle.
fn reports<T: 'static>(names: Option<[&'static str; 2]>) -> (String, String) {
    let node = Retained::tracked_local(Named::<T>(OptionSlot::empty(), names, PhantomData));
    node.0.set(Some(node.retain()));
    drop(node);
    let report = collect::cycles();
    collect::now();
    (report.cycles[0].to_string(), report.to_dot())
}

#[test]
fn a_report_names_types_and_fields_and_frees_nothing() {
    let parent = Retained::tracked_local(Node::default());
    let child = Retained::tracked_local(Node::default());
    let weak = Retained::downgrade(&child);
    child.next.set(Some(parent.retain()));
    parent.children.borrow_mut().push(child);
    drop(parent);

    let report = collect::cycles();
    let cycle = &report.cycles[0];
    assert_eq!(cycle.objects, ["suite::collect::cycle_reports::Node"; 2]);
    let edges = cycle
        .edges
        .iter()
        .map(|edge| (edge.from, edge.to, &*edge.field));
    assert_eq!(Vec::from_iter(edges), [(0, 1, "children"), (1, 0, "next")]);
    assert_eq!(
        report.to_string(),
        "1 garbage cycle(s)\n  1 x Node.children -> Node.next -> Node (2 object(s))\n"
    );
    let dot = r#"digraph {
    0 [ label = "Node" ]
    1 [ label = "Node" ]
    0 -> 1 [ label = "children" ]
    1 -> 0 [ label = "next" ]
}
"#;
    assert_eq!(report.to_dot(), dot);

    assert!(weak.upgrade().unwrap().next.load().is_some());
    assert_eq!(collect::cycles(), report);
    assert_eq!(collect::now().freed, 2);
}

#[test]
fn reachable_cycles_and_garbage_that_only_hangs_from_a_cycle_are_left_out() {
    let held = ring(3);
    assert_eq!(collect::cycles().to_string(), "0 garbage cycle(s)\n");
    let hanging = Retained::tracked_local(Node::default());
    ring(1).children.replace(vec![hanging, held.retain()]);
    let report = collect::cycles();
    let sizes = report
        .cycles
        .iter()
        .map(|it| (it.objects.len(), it.edges.len()));
    assert_eq!(Vec::from_iter(sizes), [(1, 1)]);
}

#[test]
fn cycles_that_look_alike_are_shown_once_and_the_largest_first() {
    drop([1, 2, 1, 1].map(ring));
    let expected = "4 garbage cycle(s)
  1 x Node.next -> Node.next -> Node (2 object(s))
  3 x Node.next -> Node (1 object(s))
";
    assert_eq!(collect::cycles().to_string(), expected);
}

#[test]
fn a_long_loop_is_cut_short_in_text_and_whole_in_dot() {
    ring(100);
    let report = collect::cycles();
    let expected = "Node.next -> ".repeat(12) + "(88 more) -> Node (100 object(s))";
    assert_eq!(report.cycles[0].to_string(), expected);
    assert_eq!(report.to_dot().matches(" -> ").count(), 100);
}

#[test]
fn type_names_lose_their_module_paths() {
    let (text, _) = reports::<(Vec<String>, Option<Node>)>(None);
    assert!(
        text.starts_with("Named<(Vec<String>, Option<Node>)> -> "),
        "{text}"
    );
    let (text, _) = reports::<()>(Some(["<app::A as app::B>::run::Local", "to"]));
    assert!(text.starts_with("<A as B>::Local.to -> "), "{text}");
}

#[test]
fn quotes_backslashes_and_entities_are_escaped_in_dot() {
    struct Letter<const C: char>;
    let (_, dot) = reports::<(&'static str, Letter<'"'>)>(None);
    assert!(
        dot.contains(r#""Named<(&amp;str, Letter<'\"'>)>""#),
        "{dot}"
    );
    let (_, dot) = reports::<()>(Some([r#"a"] \N &lt;"#, r#"b"\"#]));
    assert!(dot.contains(r#"label = "a\"] \\N &amp;lt;" ]"#), "{dot}");
    assert!(dot.contains(r#"label = "b\"\\" ]"#), "{dot}");
}

#[test]
fn control_characters_are_escaped_in_text_and_in_dot() {
    let (text, dot) = reports::<()>(Some(["a\n\x1b", "b\0"]));
    assert_eq!(text, r"a\n\u{1b}.b\0 -> a\n\u{1b} (1 object(s))");
    assert!(
        dot.contains(r#""a\\n\\u{1b}""#) && dot.contains(r#""b\\0""#),
        "{dot}"
    );
}
