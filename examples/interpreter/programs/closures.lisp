; A closure retains its environment, which so outlives the call that made it.

(define (make-counter)
  (let ((count 0))
    (lambda ()
      (set! count (+ count 1))
      count)))

(define first (make-counter))
(define second (make-counter))
(print "counters:" (first) (first) (second) (first))

(define (compose outer inner) (lambda (x) (outer (inner x))))
(define (adder n) (lambda (x) (+ x n)))
(print "composed:" ((compose (adder 1) (lambda (x) (* x 2))) 20))
