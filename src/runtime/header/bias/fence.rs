//! An asymmetric fence: a light side that costs nothing, and a heavy side that makes up for it.
//!
//! A light and a heavy fence order each other as two `SeqCst` fences would. The light one only
//! restrains the compiler. The heavy one is Linux's `membarrier`, which has every running thread of
//! the process execute a full barrier.
#![forbid(unsafe_code)]

use std::io;

#[inline(always)]
pub(super) fn light() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    crate::runtime::sync::model_seq_cst();
}

cfg_select! {
    autorelease_loom => {
        pub(super) fn register() -> io::Result<()> {
            Ok(())
        }

        pub(super) fn heavy() {
            crate::runtime::sync::model_seq_cst();
        }
    }
    any(target_os = "linux", target_os = "android") => {
        use std::io::Write;

        use rustix::thread::{MembarrierCommand, membarrier};

        /// Asks the system for heavy fences, and tries one.
        pub(super) fn register() -> io::Result<()> {
            membarrier(MembarrierCommand::RegisterPrivateExpedited)?;
            Ok(membarrier(MembarrierCommand::PrivateExpedited)?)
        }

        /// Aborts if the system refuses: a count that another thread owns cannot then be changed.
        pub(super) fn heavy() {
            if membarrier(MembarrierCommand::PrivateExpedited).is_ok() {
                return;
            }
            // Linux passes the registration on to a forked child, but an emulator may not.
            if let Err(cause) = register() {
                let _ = writeln!(
                    io::stderr(),
                    "autorelease: biased counts need membarrier, which the system allowed in \
                     `biased::enable` and now refuses: {cause}; aborting"
                );
                std::process::abort();
            }
        }
    }
    _ => {
        pub(super) fn register() -> io::Result<()> {
            Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has membarrier"))
        }

        pub(super) fn heavy() {
            unreachable!("no tag exists where `register` fails");
        }
    }
}
