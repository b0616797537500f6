//! The `interpreter` example: its answers, its errors and its memory.
// It is slow under the checkers, and reaches nothing of the crate that other tests do not.
#![cfg(not(autorelease_check))]

#[expect(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/interpreter/main.rs"]
mod example;

use std::io::{self, Write};
use std::path::Path;

use crate::common::allocator::live_bytes;
use crate::common::{alone, scaled};

#[track_caller]
fn output(source: &str) -> String {
    let mut output = Vec::new();
    example::run(source, &mut output).unwrap();
    String::from_utf8(output).unwrap()
}

#[track_caller]
fn error(source: &str) -> String {
    example::run(source, &mut io::sink())
        .unwrap_err()
        .to_string()
}

#[test]
fn the_bundled_programs_print_what_they_should() {
    example::run_bundled();
}

#[test]
fn expressions_have_their_usual_values() {
    for (source, value) in [
        (
            "(- 5) (- 5 1 1) (+) (quotient 7 2) (remainder 7 2)",
            "-5 3 0 3 1",
        ),
        (
            "(and) (or) (and 1 2) (or #f 3) (and #f (car 0))",
            "#t #f 2 3 #f",
        ),
        (
            "(cons 1 2) (list 1 '(a ()) car)",
            "(1 . 2) (1 (a ()) #<procedure>)",
        ),
        ("(equal? '(1 (b)) (list 1 '(b))) (equal? 'a \"a\")", "#t #f"),
        (
            "(let ((x 1)) (let ((x 2) (y x)) (define x 3) (list x y)))",
            "(3 1)",
        ),
        (r#"(if #f 1) (begin 1 2) "a\"\\""#, r#"() 2 a"\"#),
    ] {
        assert_eq!(output(&format!("(print {source})")).trim_end(), value);
    }
}

#[test]
fn a_syntax_error_names_its_line_and_column() {
    for (source, position, message) in [
        ("1\n  (a (b)", "2:3", "this `(` is never closed"),
        ("; (\n\"é\" )", "2:5", "unexpected `)`"),
        ("(print \"a)", "1:8", "this string is never closed"),
        (r#""a\q""#, "1:3", r#"the escapes are \n, \" and \\"#),
        ("'", "1:2", "unexpected end of file"),
        ("(+ 1.5)", "1:4", "`1.5` is not an integer"),
        (
            "9223372036854775808",
            "1:1",
            "`9223372036854775808` does not fit in 64 bits",
        ),
        ("(car 0)\n (if)", "2:2", "expected (if test then [else])"),
        ("(lambda (a 1) a)", "1:12", "expected a name"),
        ("(let ((a 1) (a 2)) a)", "1:14", "`a` is bound twice"),
        ("(cond (else 1) (2 3))", "1:8", "`else` must come last"),
    ] {
        assert_eq!(
            error(source),
            format!("{position}: syntax error: {message}")
        );
    }
}

#[test]
fn a_run_time_error_says_what_went_wrong_and_where() {
    for (source, position, message) in [
        ("(print x)", "1:8", "`x` is not defined"),
        ("(set! x 1)", "1:1", "`x` is not defined"),
        ("(1 2)", "1:1", "cannot call an integer"),
        ("(define (f a) a)\n(f)", "2:1", "expected 1 argument, got 0"),
        (
            "(car '())",
            "1:1",
            "in `car`: expected a pair, got the empty list",
        ),
        ("(quotient 1 0)", "1:1", "in `quotient`: division by zero"),
        (
            "(quotient -9223372036854775808 -1)",
            "1:1",
            "in `quotient`: integer overflow",
        ),
        (
            "(+ 9223372036854775807 1)",
            "1:1",
            "in `+`: integer overflow",
        ),
        ("(error \"bad\" 1)", "1:1", "in `error`: bad 1"),
    ] {
        assert_eq!(error(source), format!("{position}: error: {message}"));
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let error = example::run("(print 1)", &mut &mut [0_u8; 0][..]).unwrap_err();
    assert!(error.to_string().starts_with("1:1: error: in `print`"));
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    let message = example::run_file(Path::new("no-such-file.lisp")).unwrap_err();
    assert!(message.starts_with("cannot read no-such-file.lisp: "));
}

#[test]
fn very_deep_nesting_is_a_syntax_error() {
    for opener in ["(", "'"] {
        assert_eq!(
            error(&opener.repeat(1_000_000)),
            "1:502: syntax error: nested more than 500 deep"
        );
    }
    let deepest = format!("(print {}0{})", "(+ 1 ".repeat(499), ")".repeat(499));
    assert_eq!(output(&deepest), "499\n");
}

#[test]
#[cfg_attr(autorelease_tsan, ignore = "TSan cannot follow a stack this deep")]
fn runaway_recursion_is_an_error() {
    let nested = format!("{}(f) 1{}", "(begin ".repeat(400), ")".repeat(400));
    for body in [
        &nested,
        "(+ 1 (f))",
        "(f) 1",
        "(or (f) 1)",
        "(if (f) 1)",
        "(let ((x (f))) x)",
    ] {
        let message = error(&format!("(define (f) {body}) (f)"));
        assert!(message.ends_with("error: recursion too deep"), "{message}");
    }
}

#[test]
fn deeply_nested_data_is_compared_printed_and_dropped() {
    let depth = scaled(30_000, 2_000);
    let printed = output(&format!(
        "(define (nest n inner) (if (= n 0) inner (nest (- n 1) (list inner))))
         (define deep (nest {depth} 0))
         (print (equal? deep (nest {depth} 0)) deep)"
    ));
    assert!(printed == format!("#t {}0{}\n", "(".repeat(depth), ")".repeat(depth)));
}

#[test]
fn a_long_tail_recursive_loop_runs_in_flat_memory() {
    /// Notes the process's live bytes at the end of each line.
    struct Sampler(Vec<usize>);
    impl Write for Sampler {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if bytes.ends_with(b"\n") {
                self.0.push(live_bytes());
            }
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    alone(|| {
        let every = scaled(10_000, 1_000);
        let source = format!(
            "(define (loop n)
               (if (= 0 (remainder n {every})) (print))
               (cond ((= n 0) 'done)
                     (else (let ((garbage (list n n n))) (and #t (or #f (loop (- n 1))))))))
             (loop (* 5 {every}))"
        );
        let mut sampler = Sampler(Vec::with_capacity(6));
        example::run(&source, &mut sampler).unwrap();
        // The first sample comes before the loop has been round once.
        let samples = &sampler.0[1..];
        assert_eq!(samples.len(), 5);
        // The count is the whole process's, harness included. A byte a turn would exceed this.
        let spread = samples.iter().max().unwrap() - samples.iter().min().unwrap();
        assert!(spread < 1024, "{samples:?}");
    });
}

#[test]
#[cfg(feature = "collect")]
fn procedures_defined_inside_others_are_collected() {
    const PROGRAM: &str = "
        (define (make) (define (inner) inner) (define kept (list inner)) 0)
        (define (repeat n) (if (= n 0) 0 (begin (make) (repeat (- n 1)))))
        (repeat 20000)";
    alone(|| {
        output(PROGRAM);
        let before = live_bytes();
        output(PROGRAM);
        assert!(live_bytes() < before + (64 << 10));
    });
}
