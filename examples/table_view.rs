//! An event loop with a pool for each event. A retained cell reaches the next event, and the
//! others do not.

use std::sync::mpsc;
use std::thread;

use autorelease::{Autoreleased, Object, PoolIteratorExt, Retained, Weak};

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Draw the three rows that start here.
    Scroll(u32),
    Tap(u32),
    Deselect,
}

struct Cell {
    row: u32,
    title: String,
}

impl Drop for Cell {
    fn drop(&mut self) {
        println!("  {} dies", self.title);
    }
}

#[derive(Default)]
struct TableView {
    selected: Option<Retained<Cell>>,
    /// Every cell ever made, so that the example can tell which are alive.
    made: Vec<Weak<Cell>>,
}

impl TableView {
    /// The caller may use the cell for the rest of the event, or retain it.
    fn cell_for_row(&mut self, row: u32) -> Autoreleased<Cell> {
        let title = format!("cell {row}");
        let cell = Retained::new(Cell { row, title });
        self.made.push(Retained::downgrade(&cell));
        cell.autorelease()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Scroll(top) => {
                for row in top..top + 3 {
                    println!("  draw {}", self.cell_for_row(row).title);
                }
            }
            Event::Tap(row) => {
                let cell = self.cell_for_row(row);
                println!("  select and retain {}", cell.title);
                self.selected = Some(cell.retain());
            }
            Event::Deselect => self.selected = None,
        }
    }

    fn rows_alive(&self) -> Vec<u32> {
        let cells = self.made.iter().filter_map(Weak::upgrade);
        cells.map(|cell| cell.row).collect()
    }
}

/// Each event, and the rows whose cells are alive when it arrives and when its handler returns.
const SCRIPT: [(Event, &[u32], &[u32]); 6] = [
    (Event::Scroll(0), &[], &[0, 1, 2]),
    (Event::Tap(1), &[], &[1]),
    (Event::Scroll(7), &[1], &[1, 7, 8, 9]),
    (Event::Tap(8), &[1], &[8]),
    (Event::Deselect, &[8], &[]),
    (Event::Scroll(3), &[], &[3, 4, 5]),
];

fn main() {
    let (send, events) = mpsc::channel();
    let user = thread::spawn(move || SCRIPT.map(|step| send.send(step).unwrap()));

    let mut table = TableView::default();
    events
        .iter()
        .for_each_pooled(1, |_, (event, before, after)| {
            println!("{event:?} arrives; rows alive: {:?}", table.rows_alive());
            assert_eq!(table.rows_alive(), before);
            table.handle(event);
            assert_eq!(table.rows_alive(), after);
            println!("  the handler returns, and its pool drains");
        });
    user.join().unwrap();

    println!("{} cells were made, and none is left", table.made.len());
    assert!(table.rows_alive().is_empty());
}
