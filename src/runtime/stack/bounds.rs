//! Where the system put this thread's stack.

use std::ops::Range;

/// The addresses that the stack may grow over. The range is empty if they are unknown.
pub(super) fn of_this_thread() -> Range<usize> {
    let reported = top_and_len();
    // For the main thread, musl reports only the part that has been used so far. glibc reads a file
    // in `/proc`, which fails in a sandbox, or when the process has no file descriptor left.
    #[cfg(all(target_os = "linux", any(target_env = "gnu", target_env = "musl")))]
    let reported = match reported {
        Some(_) if cfg!(target_env = "gnu") => reported,
        _ => of_main_thread().or(reported),
    };
    let (top, len) = reported.unwrap_or_default();
    top.saturating_sub(len)..top
}

/// The top of the process's first stack and the limit on its size, if this is the main thread.
#[cfg(all(target_os = "linux", any(target_env = "gnu", target_env = "musl")))]
fn of_main_thread() -> Option<(usize, usize)> {
    /// What a stack with no limit counts as. More might take in other mappings.
    const UNLIMITED: usize = if usize::BITS == 64 {
        1 << 30
    } else {
        128 << 20
    };
    // SAFETY: all zeros is a valid `rlimit`, which `getrlimit` writes to. The other calls have no
    // preconditions.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        if libc::syscall(libc::SYS_gettid) != libc::getpid() as libc::c_long
            || libc::getrlimit(libc::RLIMIT_STACK, &mut limit) != 0
        {
            return None;
        }
        let len = match limit.rlim_cur {
            libc::RLIM_INFINITY => UNLIMITED,
            bytes => bytes.try_into().unwrap_or(UNLIMITED),
        };
        // The kernel puts the program's name at the top of that stack.
        Some((libc::getauxval(libc::AT_EXECFN) as usize, len))
    }
}

#[cfg(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_os = "dragonfly",
    target_os = "netbsd"
))]
fn top_and_len() -> Option<(usize, usize)> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (attributes, mut start, mut len) = (attributes.as_mut_ptr(), std::ptr::null_mut(), 0);
    // SAFETY: every pointer is to a local. The attributes are read and destroyed only if the
    // system has filled them in.
    unsafe {
        let error = cfg_select! {
            any(target_os = "freebsd", target_os = "dragonfly") => {{
                libc::pthread_attr_init(attributes);
                libc::pthread_attr_get_np(libc::pthread_self(), attributes)
            }}
            _ => libc::pthread_getattr_np(libc::pthread_self(), attributes),
        };
        if error != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes, &mut start, &mut len);
        libc::pthread_attr_destroy(attributes);
    }
    Some((start.addr() + len, len))
}

#[cfg(target_vendor = "apple")]
fn top_and_len() -> Option<(usize, usize)> {
    // SAFETY: the thread is this one, so it is alive.
    unsafe {
        let thread = libc::pthread_self();
        let top = libc::pthread_get_stackaddr_np(thread);
        Some((top.addr(), libc::pthread_get_stacksize_np(thread)))
    }
}

#[cfg(windows)]
fn top_and_len() -> Option<(usize, usize)> {
    use windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits;
    let (mut start, mut top) = (0, 0);
    // SAFETY: both pointers are to locals.
    unsafe { GetCurrentThreadStackLimits(&mut start, &mut top) };
    Some((top, top - start))
}

#[cfg(not(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_os = "dragonfly",
    target_os = "netbsd",
    target_vendor = "apple",
    windows
)))]
fn top_and_len() -> Option<(usize, usize)> {
    None
}
