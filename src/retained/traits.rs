//! The std traits that a `Retained` has because its value has them.
#![forbid(unsafe_code)]

use std::error::Error;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Retained;
use crate::forward::forward_to_value;

forward_to_value!([T: ?Sized] Retained<T>);

impl<T: RefUnwindSafe + ?Sized> UnwindSafe for Retained<T> {}

impl<T: Error + ?Sized> Error for Retained<T> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        T::source(self)
    }

    #[allow(deprecated, reason = "the value may implement only this one")]
    fn cause(&self) -> Option<&dyn Error> {
        T::cause(self)
    }
}

/// Implements an I/O trait through `&File`.
macro_rules! through_file {
    ($trait:ident { $($method:ident($($argument:ident: $type:ty)?) -> $result:ty;)* }) => {
        impl $trait for Retained<File> {$(
            fn $method(&mut self $(, $argument: $type)?) -> io::Result<$result> {
                (&**self).$method($($argument)?)
            }
        )*}
    };
}

through_file!(Read {
    read(buffer: &mut [u8]) -> usize;
    read_vectored(buffers: &mut [IoSliceMut<'_>]) -> usize;
    read_to_end(buffer: &mut Vec<u8>) -> usize;
    read_to_string(buffer: &mut String) -> usize;
});
through_file!(Write {
    write(buffer: &[u8]) -> usize;
    write_vectored(buffers: &[IoSlice<'_>]) -> usize;
    flush() -> ();
});
through_file!(Seek {
    seek(position: SeekFrom) -> u64;
    stream_position() -> u64;
});

/// Implements a trait that lends an operating system's handle.
#[cfg(any(unix, windows, target_os = "wasi"))]
macro_rules! os_handle {
    ($($trait:ident [$($size:tt)*] $method:ident -> $result:ty;)*) => {$(
        impl<T: os::$trait $($size)*> os::$trait for Retained<T> {
            #[inline]
            fn $method(&self) -> $result {
                T::$method(self)
            }
        }
    )*};
}

cfg_select! {
    any(unix, target_os = "wasi") => {
        use std::os::fd as os;
        os_handle! {
            AsFd [+ ?Sized] as_fd -> os::BorrowedFd<'_>;
            AsRawFd [] as_raw_fd -> os::RawFd;
        }
    }
    windows => {
        use std::os::windows::io as os;
        os_handle! {
            AsHandle [+ ?Sized] as_handle -> os::BorrowedHandle<'_>;
            AsSocket [] as_socket -> os::BorrowedSocket<'_>;
        }
    }
    _ => {}
}
