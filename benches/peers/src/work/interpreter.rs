//! A tree-walking evaluator that builds, maps, reverses and sums lists.

use crate::pointers::Family;
use crate::{Timer, repeat};

const LENGTH: i64 = 150;
/// Times are given for each item of the list.
pub const UNITS: usize = LENGTH as usize;

/// As in most Lisps, every value but nil is an object, and so is every call's environment.
type Value<F> = Option<<F as Family>::Ptr<Object<F>>>;

enum Object<F: Family> {
    Number(i64),
    Pair(Value<F>, Value<F>),
}

enum Expression {
    Nil,
    Number(i64),
    Argument(usize),
    Add(Box<[Self; 2]>),
    Cons(Box<[Self; 2]>),
    Head(Box<Self>),
    Tail(Box<Self>),
    /// Nil and zero are false.
    If(Box<[Self; 3]>),
    Call(usize, Box<[Self; 2]>),
}

fn number<F: Family>(value: &Value<F>) -> i64 {
    match value.as_deref() {
        Some(Object::Number(number)) => *number,
        _ => panic!("not a number"),
    }
}

fn evaluate<F: Family>(
    functions: &[Expression],
    at: &Expression,
    frame: &[Value<F>; 2],
) -> Value<F> {
    let run = |expression| evaluate::<F>(functions, expression, frame);
    let part = |pair, head| match run(pair).as_deref() {
        Some(Object::Pair(first, rest)) => if head { first } else { rest }.clone(),
        _ => panic!("not a pair"),
    };
    let object = match at {
        Expression::Nil => return None,
        Expression::Argument(index) => return frame[*index].clone(),
        Expression::Head(pair) => return part(pair, true),
        Expression::Tail(pair) => return part(pair, false),
        Expression::If(arms) => {
            let is_false = matches!(run(&arms[0]).as_deref(), None | Some(Object::Number(0)));
            return run(&arms[1 + usize::from(is_false)]);
        }
        Expression::Call(function, arguments) => {
            let frame = F::new([run(&arguments[0]), run(&arguments[1])]);
            return evaluate::<F>(functions, &functions[*function], &frame);
        }
        Expression::Number(value) => Object::Number(*value),
        Expression::Add(terms) => {
            Object::Number(number::<F>(&run(&terms[0])) + number::<F>(&run(&terms[1])))
        }
        Expression::Cons(parts) => Object::Pair(run(&parts[0]), run(&parts[1])),
    };
    Some(F::new(object))
}

/// Four functions of two arguments, and the call of them all.
fn program() -> (Vec<Expression>, Expression) {
    use Expression::{Add, Argument, Call, Cons, Head, If, Nil, Number, Tail};
    let call = |function, first, second| Call(function, Box::new([first, second]));
    let [add, cons] = [Add, Cons].map(|make| move |first, second| make(Box::new([first, second])));
    let [head, tail] = [Head, Tail].map(|make| move || make(Box::new(Argument(0))));
    let until_empty = |then, otherwise| If(Box::new([Argument(0), then, otherwise]));
    let (range, map, reverse, sum) = (0, 1, 2, 3);
    let functions = vec![
        until_empty(
            call(
                range,
                add(Argument(0), Number(-1)),
                cons(Argument(0), Argument(1)),
            ),
            Argument(1),
        ),
        until_empty(
            cons(add(head(), Argument(1)), call(map, tail(), Argument(1))),
            Nil,
        ),
        until_empty(
            call(reverse, tail(), cons(head(), Argument(1))),
            Argument(1),
        ),
        until_empty(call(sum, tail(), add(head(), Argument(1))), Argument(1)),
    ];
    let list = call(map, call(range, Number(LENGTH), Nil), Number(1));
    (functions, call(sum, call(reverse, list, Nil), Number(0)))
}

pub fn interpret<F: Family>() -> Timer<'static> {
    let (functions, main) = program();
    repeat(move || {
        let sum = number::<F>(&evaluate::<F>(&functions, &main, &[None, None]));
        assert_eq!(sum, LENGTH * (LENGTH + 3) / 2);
    })
}
