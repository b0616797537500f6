//! From nested lists to expressions, so that a malformed form is found before anything runs.

use autorelease::Retained;

use super::error::{Error, Position};
use super::reader::{Datum, Form};
use super::value::Value;

pub type Name = Retained<str>;

pub struct Expr {
    pub position: Position,
    pub kind: Kind,
}

pub enum Kind {
    Constant(Retained<Value>),
    Variable(Name),
    Define(Name, Box<Expr>),
    Set(Name, Box<Expr>),
    Lambda(Retained<Lambda>),
    /// Tests with their bodies, then the body for when none holds. `if` is one too.
    Cond(Vec<(Expr, Vec<Expr>)>, Vec<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Begin(Vec<Expr>),
    Call(Box<Expr>, Vec<Expr>),
}

/// A procedure's code. It never leads to an environment, so it is part of no cycle.
pub struct Lambda {
    pub parameters: Vec<Name>,
    pub body: Vec<Expr>,
}

pub fn analyse(data: &[Datum]) -> Result<Vec<Expr>, Error> {
    data.iter().map(expression).collect()
}

fn expression(datum: &Datum) -> Result<Expr, Error> {
    let position = datum.position;
    let kind = match &datum.form {
        Form::Symbol(name) => Kind::Variable(name.retain()),
        Form::List(items) => match items.split_first() {
            Some((head, rest)) => compound(position, head, rest)?,
            None => return Err(position.syntax_error("the empty list is written '()")),
        },
        _ => Kind::Constant(quoted(datum)),
    };
    Ok(Expr { position, kind })
}

fn compound(position: Position, head: &Datum, rest: &[Datum]) -> Result<Kind, Error> {
    let expected = |shape| Err(position.syntax_error(format!("expected {shape}")));
    let boxed = |kind| Box::new(Expr { position, kind });
    Ok(match (keyword(head), rest) {
        ("quote", [datum]) => Kind::Constant(quoted(datum)),
        ("quote", _) => return expected("(quote datum)"),
        ("if", [test, then, otherwise @ ..]) if otherwise.len() <= 1 => {
            let clause = (expression(test)?, vec![expression(then)?]);
            Kind::Cond(vec![clause], analyse(otherwise)?)
        }
        ("if", _) => return expected("(if test then [else])"),
        ("cond", clauses) => cond(clauses)?,
        ("and", _) => Kind::And(analyse(rest)?),
        ("or", _) => Kind::Or(analyse(rest)?),
        ("begin", _) => Kind::Begin(analyse(rest)?),
        ("define", [target, body @ ..]) if !body.is_empty() => match (&target.form, body) {
            (Form::List(signature), _) if !signature.is_empty() => {
                Kind::Define(name(&signature[0])?, boxed(lambda(&signature[1..], body)?))
            }
            (_, [value]) => Kind::Define(name(target)?, Box::new(expression(value)?)),
            _ => return expected("(define name value)"),
        },
        ("define", _) => return expected("(define name value) or (define (name ...) body ...)"),
        ("set!", [target, value]) => Kind::Set(name(target)?, Box::new(expression(value)?)),
        ("set!", _) => return expected("(set! name value)"),
        ("lambda", [parameters, body @ ..]) if !body.is_empty() => lambda(list(parameters)?, body)?,
        ("lambda", _) => return expected("(lambda (name ...) body ...)"),
        ("let", [bindings, body @ ..]) if !body.is_empty() => {
            let bindings = list(bindings)?.iter().map(binding);
            let (names, values): (Vec<_>, _) = bindings.collect::<Result<_, _>>()?;
            Kind::Call(boxed(lambda(names, body)?), values)
        }
        ("let", _) => return expected("(let ((name value) ...) body ...)"),
        _ => Kind::Call(Box::new(expression(head)?), analyse(rest)?),
    })
}

fn cond(clauses: &[Datum]) -> Result<Kind, Error> {
    let mut tested = Vec::new();
    for (index, clause) in clauses.iter().enumerate() {
        let (test, body) = match list(clause)? {
            [test, body @ ..] if !body.is_empty() => (test, body),
            _ => return Err(clause.position.syntax_error("expected (test body ...)")),
        };
        if keyword(test) != "else" {
            tested.push((expression(test)?, analyse(body)?));
        } else if index + 1 == clauses.len() {
            return Ok(Kind::Cond(tested, analyse(body)?));
        } else {
            return Err(test.position.syntax_error("`else` must come last"));
        }
    }
    Ok(Kind::Cond(tested, Vec::new()))
}

fn lambda<'a>(names: impl IntoIterator<Item = &'a Datum>, body: &[Datum]) -> Result<Kind, Error> {
    let mut parameters = Vec::new();
    for datum in names {
        let name = name(datum)?;
        if parameters.contains(&name) {
            return Err(datum
                .position
                .syntax_error(format!("`{name}` is bound twice")));
        }
        parameters.push(name);
    }
    let body = analyse(body)?;
    Ok(Kind::Lambda(Retained::new(Lambda { parameters, body })))
}

fn binding(datum: &Datum) -> Result<(&Datum, Expr), Error> {
    match list(datum)? {
        [name, value] => Ok((name, expression(value)?)),
        _ => Err(datum.position.syntax_error("expected (name value)")),
    }
}

fn quoted(datum: &Datum) -> Retained<Value> {
    Retained::new(match &datum.form {
        Form::Boolean(truth) => Value::Boolean(*truth),
        Form::Integer(number) => Value::Integer(*number),
        Form::Text(text) => Value::Text(text.retain()),
        Form::Symbol(name) => Value::Symbol(name.retain()),
        Form::List(items) => Value::list(items.iter().map(quoted)),
    })
}

/// A symbol's text, or nothing for any other datum.
fn keyword(datum: &Datum) -> &str {
    match &datum.form {
        Form::Symbol(name) => name,
        _ => "",
    }
}

fn name(datum: &Datum) -> Result<Name, Error> {
    match &datum.form {
        Form::Symbol(name) => Ok(name.retain()),
        _ => Err(datum.position.syntax_error("expected a name")),
    }
}

fn list(datum: &Datum) -> Result<&[Datum], Error> {
    match &datum.form {
        Form::List(items) => Ok(items),
        _ => Err(datum.position.syntax_error("expected a list")),
    }
}
