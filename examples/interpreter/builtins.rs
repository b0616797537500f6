//! The procedures that every program starts with. Each leaves its result in the caller's pool.

use std::io::Write;

use autorelease::AutoreleasePool;

use super::value::{Temporary, Value};

pub struct Builtin {
    pub name: &'static str,
    pub run: for<'pool> fn(Call<'pool, '_>) -> Outcome<'pool>,
}

/// What a builtin is given.
pub struct Call<'pool, 'a> {
    pub pool: &'pool AutoreleasePool,
    pub arguments: &'a [Temporary<'pool>],
    pub output: &'a mut dyn Write,
}

type Outcome<'pool> = Result<Temporary<'pool>, String>;

const fn builtin(
    name: &'static str,
    run: for<'pool> fn(Call<'pool, '_>) -> Outcome<'pool>,
) -> Builtin {
    Builtin { name, run }
}

pub static BUILTINS: &[Builtin] = &[
    builtin("+", |call| call.fold(0, i64::checked_add)),
    builtin("-", |call| call.subtract()),
    builtin("*", |call| call.fold(1, i64::checked_mul)),
    builtin("quotient", |call| call.divide(i64::checked_div)),
    builtin("remainder", |call| call.divide(i64::checked_rem)),
    builtin("=", |call| call.compare(i64::eq)),
    builtin("<", |call| call.compare(i64::lt)),
    builtin(">", |call| call.compare(i64::gt)),
    builtin("<=", |call| call.compare(i64::le)),
    builtin(">=", |call| call.compare(i64::ge)),
    builtin("not", |call| call.test(|value| !value.is_true())),
    builtin("null?", |call| {
        call.test(|value| matches!(value, Value::Nil))
    }),
    builtin("pair?", |call| {
        call.test(|value| matches!(value, Value::Pair(..)))
    }),
    builtin("equal?", |call| {
        let [a, b] = call.exactly()?;
        call.give(Value::Boolean(a == b))
    }),
    builtin("cons", |call| {
        let [first, rest] = call.exactly()?;
        call.give(Value::Pair(first.retain(), rest.retain()))
    }),
    builtin("car", |call| call.half(0)),
    builtin("cdr", |call| call.half(1)),
    builtin("list", |call| {
        call.give(Value::list(call.arguments.iter().map(Temporary::retain)))
    }),
    builtin("print", |call| {
        let line = call.joined();
        writeln!(call.output, "{line}").map_err(|error| error.to_string())?;
        call.give(Value::Nil)
    }),
    builtin("error", |call| Err(call.joined())),
];

pub fn wrong_count(expected: usize, given: usize) -> String {
    let plural = if expected == 1 { "" } else { "s" };
    format!("expected {expected} argument{plural}, got {given}")
}

const OVERFLOW: &str = "integer overflow";

fn integer(value: &Value) -> Result<i64, String> {
    match value {
        Value::Integer(number) => Ok(*number),
        other => Err(format!("expected an integer, got {}", other.kind())),
    }
}

impl<'pool> Call<'pool, '_> {
    fn give(&self, value: Value) -> Outcome<'pool> {
        Ok(match value {
            Value::Pair(..) => self.pool.add(value.into_object()),
            _ => self.pool.alloc(value),
        })
    }

    fn exactly<const N: usize>(&self) -> Result<[Temporary<'pool>; N], String> {
        let arguments = self.arguments;
        arguments
            .try_into()
            .map_err(|_| wrong_count(N, arguments.len()))
    }

    fn two_integers(&self) -> Result<(i64, i64), String> {
        let [a, b] = self.exactly()?;
        Ok((integer(&a)?, integer(&b)?))
    }

    fn fold(&self, mut total: i64, combine: fn(i64, i64) -> Option<i64>) -> Outcome<'pool> {
        for argument in self.arguments {
            total = combine(total, integer(argument)?).ok_or(OVERFLOW)?;
        }
        self.give(Value::Integer(total))
    }

    /// One argument is negated. Of several, the rest are taken from the first.
    fn subtract(self) -> Outcome<'pool> {
        match self.arguments {
            [] => Err("expected at least 1 argument".to_owned()),
            [_] => self.fold(0, i64::checked_sub),
            [first, arguments @ ..] => {
                Call { arguments, ..self }.fold(integer(first)?, i64::checked_sub)
            }
        }
    }

    fn divide(&self, divide: fn(i64, i64) -> Option<i64>) -> Outcome<'pool> {
        match self.two_integers()? {
            (_, 0) => Err("division by zero".to_owned()),
            (a, b) => self.give(Value::Integer(divide(a, b).ok_or(OVERFLOW)?)),
        }
    }

    fn compare(&self, holds: fn(&i64, &i64) -> bool) -> Outcome<'pool> {
        let (a, b) = self.two_integers()?;
        self.give(Value::Boolean(holds(&a, &b)))
    }

    fn test(&self, holds: fn(&Value) -> bool) -> Outcome<'pool> {
        let [value] = self.exactly()?;
        self.give(Value::Boolean(holds(&value)))
    }

    fn half(&self, index: usize) -> Outcome<'pool> {
        let [pair] = self.exactly()?;
        match &*pair {
            Value::Pair(first, rest) => Ok(self.pool.add([first, rest][index].retain())),
            other => Err(format!("expected a pair, got {}", other.kind())),
        }
    }

    fn joined(&self) -> String {
        let words: Vec<_> = self.arguments.iter().map(ToString::to_string).collect();
        words.join(" ")
    }
}
