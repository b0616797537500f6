//! Threads that may not call `membarrier`. A revocation there aborts, so these tests also show
//! what needs none.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;

use autorelease::biased::{self, EnableError, is_biased};
use autorelease::{Reclaimer, Retained};

use crate::common::{alone, in_child, on_thread};
use crate::new_biased;
use crate::stress::while_the_owner_counts;

/// Runs `work` on a new thread, on which `membarrier` fails with `EPERM`.
fn without_membarrier<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, k: u32, skip_if_not: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_not,
        k,
    };
    on_thread(|| {
        let mut filter = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        let [zero, one, mode]: [libc::c_ulong; 3] = [0, 1, libc::SECCOMP_MODE_FILTER.into()];
        // SAFETY: the arguments are those that prctl(2) asks for, and `program` outlives the call.
        let results = unsafe {
            [
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, one, zero, zero, zero),
                libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program),
            ]
        };
        assert_eq!(results, [0, 0]);
        work()
    })
}

#[test]
fn enable_reports_a_refusal_and_counts_stay_atomic() {
    alone(|| {
        without_membarrier(|| {
            let Err(EnableError::Unsupported(cause)) = biased::enable() else {
                panic!("the refusal was not reported");
            };
            assert_eq!(cause.kind(), ErrorKind::PermissionDenied);
            let object = Retained::new(0);
            assert!(!is_biased(&object));
            assert_eq!(on_thread(|| object.clone().retain_count()), 2);
            Reclaimer::spawn().unwrap();
        });
    });
}

#[test]
fn a_later_refusal_aborts_with_its_cause() {
    let revoke = || {
        let object = new_biased(0);
        without_membarrier(|| drop(object.clone()));
    };
    if let Some(child) = in_child(&[], revoke) {
        let errors = String::from_utf8_lossy(&child.stderr);
        assert_eq!(child.status.signal(), Some(libc::SIGABRT), "{errors}");
        assert!(errors.contains("membarrier") && errors.contains("os error 1"));
    }
}

#[test]
fn one_revocation_serves_all_of_a_threads_objects() {
    alone(|| {
        let objects = [1, 2].map(new_biased);
        crate::revoke(&objects[0]);
        without_membarrier(|| assert_eq!(objects[1].clone().retain_count(), 2));
    });
}

#[test]
fn the_objects_of_a_thread_that_has_ended_need_no_revocation() {
    alone(|| {
        let object = on_thread(|| new_biased(0));
        without_membarrier(|| assert_eq!(object.clone().retain_count(), 2));
    });
}

#[test]
fn once_there_is_a_reclaimer_no_clone_or_drop_calls_the_system() {
    alone(|| {
        let own = new_biased(1);
        while_the_owner_counts(|object| {
            let _reclaimer = Reclaimer::spawn().unwrap();
            let later = Retained::new(2);
            without_membarrier(|| assert_eq!(*object.clone() + *own.clone() + *later.clone(), 10));
        });
    });
}
