//! An editor's syntax tree. A file of nested lists is parsed into immutable nodes. Each edit
//! renames one word by copying the path to it, and the last few versions are kept for undo.

use std::collections::VecDeque;

use peers::pointers::{Local, Std, Triomphe};
use peers::work::nodes::Nodes;
use peers::work::random;
use peers::{Suite, Timer, repeat, sides};

const WORDS: [&str; 6] = [
    "x",
    "let",
    "index",
    "buffer",
    "read_line",
    "unwrap_or_default",
];
const EDITS: usize = 1_000;
const UNDO_LIMIT: usize = 32;

/// A node's header is the number of words under it.
enum Element<F: Nodes> {
    Word(F::Node<u8>),
    List(F::Node<Self>),
}

impl<F: Nodes> Clone for Element<F> {
    fn clone(&self) -> Self {
        match self {
            Self::Word(word) => Self::Word(word.clone()),
            Self::List(list) => Self::List(list.clone()),
        }
    }
}

impl<F: Nodes> Element<F> {
    fn word(text: &[u8]) -> Self {
        Self::Word(F::bytes(1, text))
    }

    fn words(&self) -> u32 {
        match self {
            Self::Word(word) => F::header(word),
            Self::List(list) => F::header(list),
        }
    }

    fn letters(&self) -> usize {
        match self {
            Self::Word(word) => F::items(word).len(),
            Self::List(list) => F::items(list).iter().map(Self::letters).sum(),
        }
    }

    fn parse(mut source: &[u8]) -> Self {
        let (mut elements, mut open_lists) = (Vec::new(), Vec::new());
        while let Some(first) = source.first() {
            let mut length = 1;
            match first {
                b' ' => {}
                b'(' => open_lists.push(elements.len()),
                b')' => {
                    let start = open_lists.pop().unwrap();
                    let words = elements[start..].iter().map(Self::words).sum();
                    let list = F::node(words, elements.drain(start..));
                    elements.push(Self::List(list));
                }
                _ => {
                    length = source.iter().position(|&byte| byte == b' ').unwrap();
                    elements.push(Self::word(&source[..length]));
                }
            }
            source = &source[length..];
        }
        elements.pop().unwrap()
    }

    /// A new version, in which the word at `position` is in capitals.
    fn rename(&self, mut position: u32) -> Self {
        let list = match self {
            Self::Word(word) => {
                return Self::Word(F::node(
                    1,
                    F::items(word).iter().map(u8::to_ascii_uppercase),
                ));
            }
            Self::List(list) => list,
        };
        let children = F::items(list).iter().map(|child| {
            let copy = if position < child.words() {
                child.rename(position)
            } else {
                child.clone()
            };
            position = position.wrapping_sub(child.words());
            copy
        });
        Self::List(F::node(F::header(list), children))
    }
}

/// Appends a list of two to nine elements, which nest up to `depth`.
fn write_list(source: &mut String, depth: usize, pick: &mut impl FnMut(usize) -> usize) {
    source.push('(');
    for _ in 0..2 + pick(8) {
        if depth > 0 && pick(4) > 0 {
            write_list(source, depth - 1, pick);
        } else {
            source.push_str(WORDS[pick(WORDS.len())]);
            source.push(' ');
        }
    }
    source.push(')');
}

fn parse_and_edit<F: Nodes>(source: &str) -> Timer<'_> {
    let letters = source.bytes().filter(|byte| !b"( )".contains(byte)).count();
    repeat(move || {
        let mut pick = random(9);
        let mut tree = Element::<F>::parse(source.as_bytes());
        let mut undo = VecDeque::with_capacity(UNDO_LIMIT);
        for _ in 0..EDITS {
            let edited = tree.rename(pick(tree.words() as usize) as u32);
            undo.truncate(UNDO_LIMIT - 1);
            undo.push_front(std::mem::replace(&mut tree, edited));
        }
        assert_eq!(tree.letters(), letters);
    })
}

pub fn compare(suite: &mut Suite) {
    let mut source = String::new();
    write_list(&mut source, 5, &mut random(1));
    suite.row(
        "syntax tree, against Arc",
        EDITS,
        || sides!(parse_and_edit(&source); Triomphe, Std),
    );
    suite.row(
        "syntax tree, against Rc",
        EDITS,
        || sides!(parse_and_edit(&source); Local),
    );
}
