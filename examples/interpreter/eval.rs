//! Evaluation. Each procedure call has a pool, and every value that the call computes goes there.
//!
//! A value leaves by a retain: into a variable, into a pair, or to the caller as the result. A
//! tail call drains the pool and opens another, so a loop runs in flat memory.

use std::io::Write;

use autorelease::{AutoreleasePool, Retained};

use super::builtins::{self, BUILTINS, Call};
use super::environment::{Scope, new_scope};
use super::error::Error;
use super::syntax::{Expr, Kind, Lambda};
use super::value::{Closure, Temporary, Value};

/// How many expressions and calls may be under way at once.
const MAX_DEPTH: usize = 25_000;
/// Three times what that takes in a debug build. Only the part that is used costs memory.
pub const STACK_BYTES: usize = MAX_DEPTH * (20 << 10);

/// How many entries a run put in pools.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUse {
    pub total: usize,
    pub largest: usize,
}

/// How far an expression gets in its own call's pool.
enum Step<'pool> {
    Done(Temporary<'pool>),
    /// What remains is to run this code in this scope. Neither borrows from the pool.
    TailCall(Retained<Lambda>, Scope),
}

pub struct Interpreter<'a> {
    output: &'a mut dyn Write,
    depth: usize,
    pools: PoolUse,
}

impl<'a> Interpreter<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self {
            output,
            depth: 0,
            pools: PoolUse::default(),
        }
    }

    pub fn run(mut self, program: &[Expr]) -> Result<PoolUse, Error> {
        let bind = |builtin: &'static builtins::Builtin| {
            (builtin.name.into(), Retained::new(Value::Builtin(builtin)))
        };
        let globals = new_scope(BUILTINS.iter().map(bind).collect(), None);
        let result = program.iter().try_for_each(|expr| {
            AutoreleasePool::scope(|pool| {
                self.eval(pool, expr, &globals)?;
                self.tally(pool);
                Ok(())
            })
        });
        // Each global procedure captures the scope that holds it.
        globals.borrow_mut().clear();
        result.map(|()| self.pools)
    }

    /// Runs a procedure's body, and the tail calls that follow from it, in a pool of their own.
    fn call(
        &mut self,
        mut lambda: Retained<Lambda>,
        mut scope: Scope,
    ) -> Result<Retained<Value>, Error> {
        loop {
            let pool = AutoreleasePool::new();
            let step = self.sequence(&pool, &lambda.body, &scope)?;
            self.tally(&pool);
            match step {
                // The result escapes. Everything else that the call made dies with the pool.
                Step::Done(result) => return Ok(result.retain()),
                Step::TailCall(next, inner) => (lambda, scope) = (next, inner),
            }
            pool.drain();
        }
    }

    /// The value of an expression that is not in tail position.
    fn eval<'pool>(
        &mut self,
        pool: &'pool AutoreleasePool,
        expr: &Expr,
        scope: &Scope,
    ) -> Result<Temporary<'pool>, Error> {
        match self.step(pool, expr, scope)? {
            Step::Done(value) => Ok(value),
            Step::TailCall(lambda, inner) => {
                self.descend(expr)?;
                let result = self.call(lambda, inner)?;
                self.depth -= 1;
                Ok(pool.add(result))
            }
        }
    }

    /// Every recursion passes through here. An error ends the run, so the paths that return one
    /// leave the depth as it is.
    fn descend(&mut self, expr: &Expr) -> Result<(), Error> {
        if self.depth == MAX_DEPTH {
            return Err(expr.position.run_error("recursion too deep"));
        }
        self.depth += 1;
        Ok(())
    }

    fn step<'pool>(
        &mut self,
        pool: &'pool AutoreleasePool,
        expr: &Expr,
        scope: &Scope,
    ) -> Result<Step<'pool>, Error> {
        let unbound = |name| expr.position.run_error(format!("`{name}` is not defined"));
        self.descend(expr)?;
        let step = match &expr.kind {
            Kind::Constant(value) => Step::Done(pool.add(value.retain())),
            Kind::Variable(name) => {
                Step::Done(pool.add(scope.borrow().get(name).ok_or_else(|| unbound(name))?))
            }
            Kind::Define(name, value) => {
                let value = self.eval(pool, value, scope)?;
                scope.borrow_mut().define(name, value.retain());
                Step::Done(value)
            }
            Kind::Set(name, value) => {
                let value = self.eval(pool, value, scope)?;
                let old = scope.borrow_mut().set(name, value.retain());
                old.ok_or_else(|| unbound(name))?;
                Step::Done(value)
            }
            Kind::Lambda(lambda) => {
                Step::Done(pool.add(Value::closure(lambda.retain(), scope.retain())))
            }
            Kind::Cond(clauses, otherwise) => {
                let mut chosen = otherwise;
                for (test, body) in clauses {
                    if self.eval(pool, test, scope)?.is_true() {
                        chosen = body;
                        break;
                    }
                }
                self.sequence(pool, chosen, scope)?
            }
            Kind::And(operands) => self.first_that_is(false, pool, operands, scope)?,
            Kind::Or(operands) => self.first_that_is(true, pool, operands, scope)?,
            Kind::Begin(body) => self.sequence(pool, body, scope)?,
            Kind::Call(operator, operands) => {
                let procedure = self.eval(pool, operator, scope)?;
                let mut arguments = Vec::with_capacity(operands.len());
                for operand in operands {
                    arguments.push(self.eval(pool, operand, scope)?);
                }
                self.apply(pool, &procedure, &arguments)
                    .map_err(|message| expr.position.run_error(message))?
            }
        };
        self.depth -= 1;
        Ok(step)
    }

    fn sequence<'pool>(
        &mut self,
        pool: &'pool AutoreleasePool,
        body: &[Expr],
        scope: &Scope,
    ) -> Result<Step<'pool>, Error> {
        let Some((last, earlier)) = body.split_last() else {
            return Ok(Step::Done(pool.alloc(Value::Nil)));
        };
        for expr in earlier {
            self.eval(pool, expr, scope)?;
        }
        self.step(pool, last, scope)
    }

    /// The first operand whose truth is `wanted`, or else the last: `or` and `and`.
    fn first_that_is<'pool>(
        &mut self,
        wanted: bool,
        pool: &'pool AutoreleasePool,
        operands: &[Expr],
        scope: &Scope,
    ) -> Result<Step<'pool>, Error> {
        let Some((last, earlier)) = operands.split_last() else {
            return Ok(Step::Done(pool.alloc(Value::Boolean(!wanted))));
        };
        for operand in earlier {
            let value = self.eval(pool, operand, scope)?;
            if value.is_true() == wanted {
                return Ok(Step::Done(value));
            }
        }
        self.step(pool, last, scope)
    }

    fn apply<'pool>(
        &mut self,
        pool: &'pool AutoreleasePool,
        procedure: &Value,
        arguments: &[Temporary<'pool>],
    ) -> Result<Step<'pool>, String> {
        match procedure {
            Value::Builtin(builtin) => {
                let output = &mut *self.output;
                match (builtin.run)(Call {
                    pool,
                    arguments,
                    output,
                }) {
                    Ok(result) => Ok(Step::Done(result)),
                    Err(message) => Err(format!("in `{}`: {message}", builtin.name)),
                }
            }
            Value::Closure(Closure { lambda, scope }) => {
                let names = &lambda.parameters;
                if names.len() != arguments.len() {
                    return Err(builtins::wrong_count(names.len(), arguments.len()));
                }
                let values = arguments.iter().map(Temporary::retain);
                let bindings = names.iter().cloned().zip(values).collect();
                Ok(Step::TailCall(
                    lambda.retain(),
                    new_scope(bindings, Some(scope.retain())),
                ))
            }
            other => Err(format!("cannot call {}", other.kind())),
        }
    }

    /// Counts the entries of a pool that is about to drain.
    fn tally(&mut self, pool: &AutoreleasePool) {
        self.pools.total += pool.len();
        self.pools.largest = self.pools.largest.max(pool.len());
    }
}
