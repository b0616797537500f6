; Each call's temporaries die with its pool. The list that it returns is retained.

(define (range from to)
  (if (> from to) '() (cons from (range (+ from 1) to))))

(define (fold-right combine last items)
  (if (null? items)
      last
      (combine (car items) (fold-right combine last (cdr items)))))

(define (append front back) (fold-right cons back front))

(define (map change items)
  (fold-right (lambda (item rest) (cons (change item) rest)) '() items))

(define (filter keep? items)
  (fold-right (lambda (item rest) (if (keep? item) (cons item rest) rest)) '() items))

(define (sort items)
  (if (null? items)
      '()
      (let ((pivot (car items)) (rest (cdr items)))
        (append (sort (filter (lambda (item) (< item pivot)) rest))
                (cons pivot (sort (filter (lambda (item) (>= item pivot)) rest)))))))

(print "squares:" (map (lambda (n) (* n n)) (range 1 6)))
(print "sorted:" (sort '(3 1 4 5 9 2 6)))
(print "sum:" (fold-right + 0 (range 1 1000)))
