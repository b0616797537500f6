//! What only a process's main thread can show. The test harness keeps that thread for itself, so
//! these run in a child process, from a constructor, before the harness starts.

use std::process::Command;

use super::set_limit;
use crate::process::deep_drop::drop_a_chain_with_a_hungry_end;
use crate::process::exit::{CLEAN_EXIT, exit_under_a_lock};

const VARIABLE: &str = "AUTORELEASE_TEST_ON_MAIN_THREAD";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = run_the_wanted_body;

extern "C" fn run_the_wanted_body() {
    let Ok(wanted) = std::env::var(VARIABLE) else {
        return;
    };
    match &*wanted {
        "exit" => exit_under_a_lock(),
        "large stack" => drop_a_chain_with_a_hungry_end(),
        "large stack, no files" => {
            set_limit(libc::RLIMIT_NOFILE as _, 0);
            drop_a_chain_with_a_hungry_end();
            // A sanitizer opens files of its own at exit.
            set_limit(libc::RLIMIT_NOFILE as _, 64);
        }
        #[cfg(all(target_env = "gnu", not(autorelease_check)))]
        "reloads" => super::plugins::reload_on_the_main_thread(),
        _ => panic!("no body is called {wanted}"),
    }
    std::process::exit(CLEAN_EXIT);
}

#[track_caller]
pub fn on_main_thread(body: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let child = command.env(VARIABLE, body).output().unwrap();
    assert_eq!(child.status.code(), Some(CLEAN_EXIT), "{child:?}");
}

#[test]
fn exit_from_the_main_thread_leaves_its_open_pool_alone() {
    on_main_thread("exit");
}

#[test]
fn a_destructor_that_fits_a_large_main_stack_fits_at_the_end_of_a_chain() {
    crate::common::alone(|| {
        set_limit(libc::RLIMIT_STACK as _, 64 << 20);
        on_main_thread("large stack");
    });
}

#[test]
fn a_large_main_stack_is_known_when_no_file_can_be_opened() {
    crate::common::alone(|| {
        set_limit(libc::RLIMIT_STACK as _, 64 << 20);
        on_main_thread("large stack, no files");
    });
}
