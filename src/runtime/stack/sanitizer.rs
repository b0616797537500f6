//! Tells AddressSanitizer of a switch of stacks, if the program has it.
//!
//! A panic skips the code that unpoisons each frame, so the sanitizer unpoisons the whole stack
//! instead. On a stack that it does not know it cannot, and later reports overflows that are not
//! there. Stable Rust has no `cfg` for the sanitizer, so its functions are looked up as weak symbols.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

type StartSwitch = unsafe extern "C" fn(fake_stack: *mut *mut c_void, start: usize, len: usize);
type FinishSwitch = unsafe extern "C" fn(fake_stack: *mut c_void, *mut usize, *mut usize);

/// The address of a C function, or null if the program lacks it.
macro_rules! weak_symbol {
    ($name:literal) => {{
        let address: *const c_void;
        cfg_select! {
            all(
                any(target_os = "linux", target_os = "android", target_os = "freebsd"),
                any(target_arch = "x86_64", target_arch = "aarch64"),
                target_pointer_width = "64"
            ) => {
                // SAFETY: it reads an entry of the global offset table, which the loader filled in.
                unsafe {
                    std::arch::asm!(
                        concat!(".weak ", $name),
                        #[cfg(target_arch = "x86_64")]
                        concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                        #[cfg(target_arch = "aarch64")]
                        concat!("adrp {0}, :got:", $name, "\nldr {0}, [{0}, :got_lo12:", $name, "]"),
                        out(reg) address,
                        options(pure, readonly, nostack, preserves_flags),
                    );
                }
            }
            target_vendor = "apple" => {
                let name = concat!($name, "\0").as_ptr().cast();
                // SAFETY: the name is a C string.
                address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name) };
            }
            _ => {
                address = ptr::null();
            }
        }
        address
    }};
}

/// Runs `work`, which must not unwind, for a caller that has just switched to `stack`.
pub(super) fn on_stack<R>(stack: Range<usize>, work: impl FnOnce() -> R) -> R {
    let before = declare(stack);
    let result = work();
    declare(before);
    result
}

/// Says which stack the thread is on, and returns the one that the sanitizer had down before.
fn declare(stack: Range<usize>) -> Range<usize> {
    let start_switch = weak_symbol!("__sanitizer_start_switch_fiber");
    let finish_switch = weak_symbol!("__sanitizer_finish_switch_fiber");
    let (mut fake_stack, mut start, mut len) = (ptr::null_mut(), 0, 0);
    if !start_switch.is_null() && !finish_switch.is_null() {
        // SAFETY: these are the functions' types, and they write only to the locals. The fake
        // stack, where the sanitizer keeps locals, is handed straight back, so they stay valid.
        unsafe {
            let start_switch = std::mem::transmute::<*const c_void, StartSwitch>(start_switch);
            let finish_switch = std::mem::transmute::<*const c_void, FinishSwitch>(finish_switch);
            start_switch(&mut fake_stack, stack.start, stack.len());
            finish_switch(fake_stack, &mut start, &mut len);
        }
    }
    start..start + len
}
