//! The primitives under loom.

pub(crate) use loom::sync::atomic;

/// loom's mutex with parking_lot's signatures.
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub(crate) fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    /// # Safety
    ///
    /// None: the models do not fork.
    pub(crate) unsafe fn at_fork(&self, _: crate::runtime::process::Fork) {
        unreachable!("the models do not fork");
    }
}

#[derive(Default)]
pub(crate) struct Backoff {
    has_waited: bool,
}

impl Backoff {
    /// Two waiters can yield to each other for ever. A second round of waiting shows nothing that
    /// the first did not, so loom runs such a schedule to its end and does not vary it.
    pub(crate) fn wait(&mut self) {
        if std::mem::replace(&mut self.has_waited, true) {
            loom::skip_branch();
        }
        loom::thread::yield_now();
    }
}

macro_rules! global {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        loom::lazy_static!($(#[$doc])* static ref $name: $type = $value;);
    };
}

macro_rules! local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        loom::thread_local!($(#[$doc])* static $name: $type = $value);
    };
}

pub(crate) use {global, local};

/// loom treats `SeqCst` loads and stores as acquire and release, but it does model the fence.
pub(crate) fn model_seq_cst() {
    atomic::fence(atomic::Ordering::SeqCst);
}

/// loom does not see memory being freed, so this has it check that every use came before.
///
/// # Safety
///
/// The caller is about to free `word`.
pub(crate) unsafe fn model_free(word: *mut atomic::AtomicU64) {
    // SAFETY: the word is still allocated, and a caller that is about to free it has sole use of it.
    unsafe { &mut *word }.with_mut(|_| ());
}

macro_rules! const_fn {
    ($($function:tt)*) => { $($function)* };
}
pub(crate) use const_fn;
