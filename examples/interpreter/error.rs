//! What can go wrong, and where in the source.

use std::{fmt, io};

/// Both count from 1. A column is a character.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: syntax error: {1}")]
    Syntax(Position, String),
    #[error("{0}: error: {1}")]
    Run(Position, String),
    #[error("cannot start the interpreter's thread: {0}")]
    Thread(io::Error),
}

impl Position {
    pub fn syntax_error(self, message: impl Into<String>) -> Error {
        Error::Syntax(self, message.into())
    }

    pub fn run_error(self, message: impl Into<String>) -> Error {
        Error::Run(self, message.into())
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}
