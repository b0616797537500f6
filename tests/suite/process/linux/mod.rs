//! Tests that need `fork`, `dlopen`, resource limits or `/proc`, and no checker in the way.

mod address_space;
mod fork;
mod main_thread;
#[cfg(all(target_env = "gnu", not(autorelease_check)))]
mod plugins;

/// A figure from the kernel's status of this process, such as `VmSize`, in bytes.
fn status(key: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    let kib = line.split_whitespace().nth(1).unwrap();
    kib.parse::<usize>().unwrap() << 10
}

/// Sets a soft limit of this process.
fn set_limit(resource: libc::c_int, bytes: usize) {
    // SAFETY: all zeros is a valid `rlimit`, and both calls get a pointer to one.
    unsafe {
        let mut limit = std::mem::zeroed();
        assert_eq!(libc::getrlimit(resource as _, &mut limit), 0);
        limit.rlim_cur = bytes as _;
        assert_eq!(libc::setrlimit(resource as _, &limit), 0);
    }
}
