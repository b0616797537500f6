//! Where the heap gets its memory, and what it tells the kernel, the processor and
//! AddressSanitizer about it.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, size).expect("pages and segments are powers of two")
}

cfg_select! {
    // `malloc` would take twice the address space to align a segment, in mappings of its own.
    // LeakSanitizer looks for pointers only in memory that came from `malloc`.
    all(unix, not(any(miri, autorelease_loom, autorelease_asan, target_family = "wasm", target_os = "espidf"))) => {
        /// Whether part of what [`map`] returned can be unmapped by itself.
        pub(super) const UNMAPS_PAGES: bool = true;

        /// Gets `size` bytes, aligned to their size.
        pub(super) fn map(size: usize) -> NonNull<u8> {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
            // SAFETY: a new anonymous mapping overlaps nothing, and what is trimmed is part of it.
            unsafe {
                let start = libc::mmap(std::ptr::null_mut(), 2 * size, access, kind, -1, 0);
                let start = NonNull::new(start.cast::<u8>()).filter(|_| start != libc::MAP_FAILED);
                let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout(size)));
                // Mappings are placed downwards. Keeping the highest part leaves no gap to the last
                // one, so the kernel merges the two.
                let skipped = size - start.addr().get() % size;
                unmap(start, skipped);
                if skipped != size {
                    unmap(start.add(skipped + size), size - skipped);
                }
                start.add(skipped)
            }
        }

        /// # Safety
        ///
        /// The range is whole pages of what [`map`] returned, and nothing uses it again.
        pub(super) unsafe fn unmap(start: NonNull<u8>, len: usize) {
            // SAFETY: the range is mapped and unused.
            unsafe { libc::munmap(start.as_ptr().cast(), len) };
        }
    }
    _ => {
        /// Whether part of what [`map`] returned can be unmapped by itself.
        pub(super) const UNMAPS_PAGES: bool = false;

        /// Gets `size` bytes, aligned to their size.
        pub(super) fn map(size: usize) -> NonNull<u8> {
            // SAFETY: a power of two is not zero.
            let start = NonNull::new(unsafe { alloc::alloc(layout(size)) });
            start.unwrap_or_else(|| alloc::handle_alloc_error(layout(size)))
        }

        /// # Safety
        ///
        /// The range is all that one call of [`map`] returned, and nothing uses it again.
        pub(super) unsafe fn unmap(start: NonNull<u8>, len: usize) {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), layout(len)) };
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Advice {
    /// Fault this range in 2 MiB at a time, which costs a twentieth as much a byte.
    HugePages,
    /// Fault in only what is touched.
    SmallPages,
    /// Take back the physical memory.
    Discard,
    /// Take back the physical memory if it runs short before the range is next written.
    DiscardLazily,
}

cfg_select! {
    all(any(target_os = "linux", target_os = "android"), not(any(miri, autorelease_loom))) => {
        /// Passes advice to the kernel, and returns whether it was accepted.
        ///
        /// # Safety
        ///
        /// The range is mapped. To discard it, the caller owns it and has no use for its contents.
        pub(super) unsafe fn advise(start: NonNull<u8>, len: usize, advice: Advice) -> bool {
            let advice = match advice {
                Advice::HugePages => libc::MADV_HUGEPAGE,
                Advice::SmallPages => libc::MADV_NOHUGEPAGE,
                Advice::Discard => libc::MADV_DONTNEED,
                Advice::DiscardLazily => libc::MADV_FREE,
            };
            // SAFETY: the caller allows what the advice does to the range.
            unsafe { libc::madvise(start.as_ptr().cast(), len, advice) == 0 }
        }

        /// The size of the kernel's own pages, in which advice is given.
        pub(super) fn page_size() -> usize {
            // SAFETY: it only reads a constant.
            unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
        }

        /// Whether address space is scarce, by the processor's design or by a resource limit.
        pub(super) fn address_space_is_limited() -> bool {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: `limit` is writable.
            unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
            usize::BITS < 64 || limit.rlim_cur != libc::RLIM_INFINITY
        }
    }
    _ => {
        /// Only Linux is given advice.
        ///
        /// # Safety
        ///
        /// The range is mapped. To discard it, the caller owns it and has no use for its contents.
        pub(super) unsafe fn advise(_: NonNull<u8>, _: usize, _: Advice) -> bool {
            false
        }

        pub(super) fn page_size() -> usize {
            4096
        }

        pub(super) fn address_space_is_limited() -> bool {
            true
        }
    }
}

/// Tells AddressSanitizer whether the program may touch a range of a page.
#[inline(always)]
pub(crate) fn set_usable(start: NonNull<u8>, len: usize, usable: bool) {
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
