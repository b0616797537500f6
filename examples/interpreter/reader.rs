//! From text to nested lists.

use std::iter::Peekable;
use std::num::IntErrorKind;
use std::str::Chars;

use autorelease::Retained;

use super::error::{Error, Position};

/// It bounds every recursion over a program's text: reading, analysing and dropping it.
const MAX_NESTING: usize = 500;

pub struct Datum {
    pub position: Position,
    pub form: Form,
}

pub enum Form {
    Boolean(bool),
    Integer(i64),
    Text(Retained<str>),
    Symbol(Retained<str>),
    List(Vec<Datum>),
}

pub fn read(source: &str) -> Result<Vec<Datum>, Error> {
    let mut reader = Reader {
        characters: source.chars().peekable(),
        position: Position { line: 1, column: 1 },
    };
    let mut data = Vec::new();
    while reader.skip_blanks().is_some() {
        data.push(reader.datum(0)?);
    }
    Ok(data)
}

struct Reader<'a> {
    characters: Peekable<Chars<'a>>,
    /// That of the next character.
    position: Position,
}

impl Reader<'_> {
    fn next_if(&mut self, wanted: impl FnOnce(char) -> bool) -> Option<char> {
        let character = self.characters.next_if(|&next| wanted(next))?;
        if character == '\n' {
            self.position.line += 1;
            self.position.column = 0;
        }
        self.position.column += 1;
        Some(character)
    }

    fn next(&mut self) -> Option<char> {
        self.next_if(|_| true)
    }

    /// Passes white space and comments, and peeks at what follows.
    fn skip_blanks(&mut self) -> Option<char> {
        while let Some(blank) = self.next_if(|next| next.is_whitespace() || next == ';') {
            while blank == ';' && self.next_if(|next| next != '\n').is_some() {}
        }
        self.characters.peek().copied()
    }

    fn datum(&mut self, depth: usize) -> Result<Datum, Error> {
        self.skip_blanks();
        let position = self.position;
        if depth > MAX_NESTING {
            return Err(position.syntax_error(format!("nested more than {MAX_NESTING} deep")));
        }
        let form = match self.next() {
            None => return Err(position.syntax_error("unexpected end of file")),
            Some(')') => return Err(position.syntax_error("unexpected `)`")),
            Some('(') => self.list(position, depth)?,
            Some('"') => self.text(position)?,
            Some('\'') => {
                let form = Form::Symbol("quote".into());
                Form::List(vec![Datum { position, form }, self.datum(depth + 1)?])
            }
            Some(first) => self.word(position, first)?,
        };
        Ok(Datum { position, form })
    }

    fn list(&mut self, start: Position, depth: usize) -> Result<Form, Error> {
        let mut items = Vec::new();
        loop {
            match self.skip_blanks() {
                None => return Err(start.syntax_error("this `(` is never closed")),
                Some(')') => {
                    self.next();
                    return Ok(Form::List(items));
                }
                Some(_) => items.push(self.datum(depth + 1)?),
            }
        }
    }

    fn text(&mut self, start: Position) -> Result<Form, Error> {
        let mut text = String::new();
        loop {
            let position = self.position;
            text.push(match self.next() {
                None => return Err(start.syntax_error("this string is never closed")),
                Some('"') => return Ok(Form::Text(text.into())),
                Some('\\') => match self.next() {
                    Some('n') => '\n',
                    Some(escaped @ ('"' | '\\')) => escaped,
                    _ => return Err(position.syntax_error(r#"the escapes are \n, \" and \\"#)),
                },
                Some(character) => character,
            });
        }
    }

    fn word(&mut self, start: Position, first: char) -> Result<Form, Error> {
        let mut word = String::from(first);
        while let Some(next) =
            self.next_if(|next| !next.is_whitespace() && !"()'\";".contains(next))
        {
            word.push(next);
        }
        let unsigned = word.strip_prefix(['+', '-']).unwrap_or(&word);
        if unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return word.parse::<i64>().map(Form::Integer).map_err(|error| {
                start.syntax_error(match error.kind() {
                    IntErrorKind::InvalidDigit => format!("`{word}` is not an integer"),
                    _ => format!("`{word}` does not fit in 64 bits"),
                })
            });
        }
        match word.as_str() {
            "#t" => Ok(Form::Boolean(true)),
            "#f" => Ok(Form::Boolean(false)),
            "." => Err(start.syntax_error("there is no dotted notation; use `cons`")),
            _ => Ok(Form::Symbol(word.into())),
        }
    }
}
