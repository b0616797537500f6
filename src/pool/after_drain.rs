//! Where the collector plugs in: work to do once an explicit drain has closed its frame.
#![forbid(unsafe_code)]

cfg_select! {
    feature = "collect" => {
        pub(crate) use crate::collect::after_drain as run;
    }
    _ => {
        #[inline(always)]
        pub(crate) fn run() {}
    }
}
