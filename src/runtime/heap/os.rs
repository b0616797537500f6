//! What the heap tells the kernel, the processor and AddressSanitizer about memory that it owns.

use std::ptr::NonNull;

pub(super) enum Advice {
    /// Fault this range in 2 MiB at a time, which costs a twentieth as much a byte.
    HugePages,
    /// Fault in only what is touched.
    SmallPages,
    /// Take back the physical memory.
    Discard,
}

/// Passes advice to Linux, which is free to ignore it. Does nothing elsewhere.
///
/// # Safety
///
/// The caller owns the range, and with [`Advice::Discard`] has no use for its contents.
pub(super) unsafe fn advise(start: NonNull<u8>, len: usize, advice: Advice) {
    cfg_select! {
        all(target_os = "linux", feature = "slab", not(any(miri, autorelease_loom))) => {
            let advice = match advice {
                Advice::HugePages => libc::MADV_HUGEPAGE,
                Advice::SmallPages => libc::MADV_NOHUGEPAGE,
                Advice::Discard => libc::MADV_DONTNEED,
            };
            // SAFETY: the caller owns the range and allows what the advice does to it.
            unsafe { libc::madvise(start.as_ptr().cast(), len, advice) };
        }
        _ => {
            let _ = (start, len, advice);
        }
    }
}

/// Tells AddressSanitizer whether the program may touch a range of a page.
#[inline(always)]
pub(super) fn set_usable(start: NonNull<u8>, len: usize, usable: bool) {
    cfg_select! {
        autorelease_asan => {
            unsafe extern "C" {
                safe fn __asan_poison_memory_region(start: NonNull<u8>, len: usize);
                safe fn __asan_unpoison_memory_region(start: NonNull<u8>, len: usize);
            }
            if usable {
                __asan_unpoison_memory_region(start, len);
            } else {
                __asan_poison_memory_region(start, len);
            }
        }
        _ => {
            let _ = (start, len, usable);
        }
    }
}

/// Asks the processor to load an address's cache line. Any address will do.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    cfg_select! {
        all(target_arch = "x86_64", target_feature = "sse") => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: the target has SSE, and a prefetch accesses nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
        }
        _ => {
            let _ = address;
        }
    }
}
