//! Where the collector plugs in: work to do once an explicit drain has closed its frame.

cfg_select! {
    feature = "collect" => {
        use std::cell::Cell;
        use std::ptr;
        use std::sync::atomic::{AtomicPtr, Ordering};

        use crate::runtime::sync::local;

        /// Work that is due. It stays due until it is withdrawn.
        pub(crate) type Due = Option<&'static fn()>;

        static ANY_THREAD: AtomicPtr<fn()> = AtomicPtr::new(ptr::null_mut());

        local! {
            static THIS_THREAD: Cell<Due> = Cell::new(None);
        }

        pub(crate) fn set_for_any_thread(work: Due) {
            let work = work.map_or(ptr::null_mut(), |work| ptr::from_ref(work).cast_mut());
            ANY_THREAD.store(work, Ordering::Relaxed);
        }

        pub(crate) fn set_for_this_thread(work: Due) {
            THIS_THREAD.with(|due| due.set(work));
        }

        #[inline(always)]
        pub(crate) fn run() {
            let (shared, own) = (ANY_THREAD.load(Ordering::Relaxed), THIS_THREAD.with(Cell::get));
            if shared.addr() | own.map_or(0, |work| ptr::from_ref(work).addr()) != 0 {
                run_due();
            }
        }

        #[cold]
        fn run_due() {
            // SAFETY: it is null or came from a `&'static`, which is only read.
            if let Some(work) = unsafe { ANY_THREAD.load(Ordering::Relaxed).as_ref() } {
                work();
            }
            if let Some(work) = THIS_THREAD.with(Cell::get) {
                work();
            }
        }
    }
    _ => {
        #[inline(always)]
        pub(crate) fn run() {}
    }
}
