//! A tree of views, owned as in Cocoa: a view retains its subviews, and its superview is weak.

use std::cell::RefCell;

use autorelease::{Autoreleased, Object, Retained, Weak, unsize, with_pool};

trait View {
    fn links(&self) -> &Links;
    fn describe(&self) -> String;
}

/// A view's place in the tree.
#[derive(Default)]
struct Links {
    superview: RefCell<Option<Weak<dyn View>>>,
    subviews: RefCell<Vec<Retained<dyn View>>>,
}

struct Panel {
    name: &'static str,
    links: Links,
}

struct Button {
    title: &'static str,
    links: Links,
}

impl View for Panel {
    fn links(&self) -> &Links {
        &self.links
    }

    fn describe(&self) -> String {
        format!("panel {}", self.name)
    }
}

impl View for Button {
    fn links(&self) -> &Links {
        &self.links
    }

    fn describe(&self) -> String {
        format!("button [{}]", self.title)
    }
}

fn panel(name: &'static str) -> Autoreleased<dyn View> {
    let links = Links::default();
    unsize!(Retained::new(Panel { name, links }) => dyn View).autorelease()
}

fn button(title: &'static str) -> Autoreleased<dyn View> {
    let links = Links::default();
    unsize!(Retained::new(Button { title, links }) => dyn View).autorelease()
}

fn superview(view: &dyn View) -> Option<Retained<dyn View>> {
    view.links().superview.borrow().as_ref()?.upgrade()
}

/// The parent keeps the child's count. A view has one superview, so it leaves any other first.
fn add_subview(parent: &Retained<dyn View>, child: Retained<dyn View>) {
    remove_from_superview(&child);
    child
        .links()
        .superview
        .replace(Some(Retained::downgrade(parent)));
    parent.links().subviews.borrow_mut().push(child);
}

/// Releases the count that the superview held.
fn remove_from_superview(view: &Retained<dyn View>) {
    if let Some(parent) = superview(&**view) {
        let mut siblings = parent.links().subviews.borrow_mut();
        siblings.retain(|sibling| !Retained::ptr_eq(sibling, view));
    }
    view.links().superview.take();
}

/// Prints the tree, and checks its counts from the top down.
fn show(heading: &str, root: &Retained<dyn View>, expected: &[usize]) {
    fn visit(view: &Retained<dyn View>, depth: usize, counts: &mut Vec<usize>) {
        let label = "  ".repeat(depth) + &view.describe();
        println!("{label:<28} count {}", view.retain_count());
        counts.push(view.retain_count());
        for subview in view.links().subviews.borrow().iter() {
            visit(subview, depth + 1, counts);
        }
    }
    println!("{heading}");
    let mut counts = Vec::new();
    visit(root, 1, &mut counts);
    println!();
    assert_eq!(counts, expected);
}

fn main() {
    let (window, toolbar, save) = with_pool(|| {
        let (window, toolbar) = (panel("window").retain(), panel("toolbar").retain());
        let save = button("Save").retain();
        add_subview(&window, toolbar.retain());
        add_subview(&toolbar, button("Open").retain());
        add_subview(&toolbar, save.retain());
        let (toolbar, save) = (downgraded(toolbar), downgraded(save));
        show(
            "Built in a pool, which has one count of each:",
            &window,
            &[2, 2, 2, 2],
        );
        (window, toolbar, save)
    });
    show(
        "The pool drains, and each view has one owner:",
        &window,
        &[1, 1, 1, 1],
    );

    add_subview(&window, save.upgrade().unwrap());
    show("Save moves to the window:", &window, &[1, 1, 1, 1]);

    let open = Retained::downgrade(&toolbar.upgrade().unwrap().links().subviews.borrow()[0]);
    remove_from_superview(&toolbar.upgrade().unwrap());
    show(
        "The toolbar is removed, and dies with Open:",
        &window,
        &[1, 1],
    );
    assert!(toolbar.upgrade().is_none() && open.upgrade().is_none());

    let save = save.upgrade().unwrap();
    assert!(Retained::ptr_eq(&superview(&*save).unwrap(), &window));
    Retained::release(window);
    show("Save is retained, and outlives the window:", &save, &[1]);
    assert!(superview(&*save).is_none());
}

/// Trades a count for a handle that watches the view without keeping it alive.
fn downgraded(view: Retained<dyn View>) -> Weak<dyn View> {
    Retained::downgrade(&view)
}
