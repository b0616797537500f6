//! A logger that keeps messages, with the thread that sent each.

use std::thread::ThreadId;

use parking_lot::Mutex;

use super::exit::thread_id;

struct Keeper(Mutex<Vec<(ThreadId, String)>>);

static KEEPER: Keeper = Keeper(Mutex::new(Vec::new()));

impl log::Log for Keeper {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let message = record.args().to_string();
        self.0.lock().push((thread_id(), message));
    }

    fn flush(&self) {}
}

/// What this thread logs during `work`.
pub fn logged_during(work: impl FnOnce()) -> Vec<String> {
    if log::set_logger(&KEEPER).is_ok() || log::max_level() == log::LevelFilter::Off {
        log::set_max_level(log::LevelFilter::Warn);
    }
    let start = KEEPER.0.lock().len();
    work();
    let me = thread_id();
    let messages = KEEPER.0.lock();
    let mine = messages[start..].iter().filter(|(thread, _)| *thread == me);
    mine.map(|(_, message)| message.clone()).collect()
}

/// Everything that any thread has logged since the first [`logged_during`].
pub fn all_logged() -> Vec<String> {
    KEEPER
        .0
        .lock()
        .iter()
        .map(|(_, message)| message.clone())
        .collect()
}

/// Has the process's logger run `action` for each message. It must be the first logger set.
pub fn on_each_message(action: fn()) {
    struct Acting(fn());
    impl log::Log for Acting {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, _: &log::Record<'_>) {
            self.0();
        }

        fn flush(&self) {}
    }
    assert!(log::set_logger(Box::leak(Box::new(Acting(action)))).is_ok());
    log::set_max_level(log::LevelFilter::Warn);
}
