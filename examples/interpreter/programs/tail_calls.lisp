; A tail call clears its pool and uses it again, so these loops run in flat memory.

(define (sum-to n total)
  (if (= n 0) total (sum-to (- n 1) (+ total n))))

(print "sum:" (sum-to 100000 0))

(define (even? n) (or (= n 0) (odd? (- n 1))))
(define (odd? n) (and (not (= n 0)) (even? (- n 1))))

(print 10001 "is" (cond ((even? 10001) 'even) (else 'odd)))
