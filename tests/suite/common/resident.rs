//! This process's resident memory, as Linux counts it.

/// It leaves out files, since the kernel may map the test's own code megabytes at a time.
pub fn bytes() -> usize {
    total("Anonymous:")
}

/// The part of [`bytes`] that the kernel may take back whenever it wants it.
pub fn lazily_freed() -> usize {
    total("LazyFree:")
}

fn total(name: &str) -> usize {
    let totals = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let mut words = totals.split_whitespace();
    words.find(|&word| word == name).unwrap();
    words.next().unwrap().parse::<usize>().unwrap() * 1024
}
