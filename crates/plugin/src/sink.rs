//! Where a call puts results whose number is not known beforehand.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Bytes, Change, Entry};

/// A closure, and its panic, which must not unwind through C.
struct Receiver<F> {
    receive: F,
    panic: Option<Box<dyn Any + Send>>,
}

macro_rules! sink {
    ($(#[$doc:meta])* $name:ident, $item:ty, $in_c:ty) => {
        $(#[$doc])*
        #[repr(C)]
        pub struct $name<'a> {
            pub(crate) state: *mut c_void,
            pub(crate) put: unsafe extern "C" fn(*mut c_void, $in_c) -> bool,
            borrowed: std::marker::PhantomData<&'a ()>,
        }

        impl $name<'_> {
            /// False if that was not taken, and no more is wanted.
            #[inline]
            pub fn put(&self, item: $item) -> bool {
                // SAFETY: the function came with this state, which lives as long as the sink.
                unsafe { (self.put)(self.state, item.into()) }
            }

            /// Runs `call` with a sink that leads to `receive`. With that, a layer sees what comes
            /// from below.
            pub fn with<F: FnMut($item) -> bool, T>(
                receive: F,
                call: impl FnOnce(&$name) -> T,
            ) -> T {
                unsafe extern "C" fn put<F: FnMut($item) -> bool>(
                    state: *mut c_void,
                    item: $in_c,
                ) -> bool {
                    // SAFETY: `with` made the state, and is still running.
                    let cell = unsafe { &*state.cast::<std::cell::RefCell<Receiver<F>>>() };
                    let Ok(mut receiver) = cell.try_borrow_mut() else { return false };
                    receiver.panic.is_none()
                        && catch_unwind(AssertUnwindSafe(|| (receiver.receive)(item.into())))
                            .map_err(|panic| receiver.panic = Some(panic))
                            .unwrap_or(false)
                }
                let receiver = std::cell::RefCell::new(Receiver { receive, panic: None });
                let state = std::ptr::from_ref(&receiver).cast_mut().cast();
                let result = call(&$name { state, put: put::<F>, borrowed: Default::default() });
                receiver.into_inner().panic.map_or(result, |panic| resume_unwind(panic))
            }
        }
    };
}

sink! {
    /// Takes bytes, and copies them.
    Data, &[u8], Bytes
}

sink! {
    /// Takes the entries of a listing.
    Entries, &Entry, &Entry
}

sink! {
    /// Takes what has happened in a directory.
    Changes, &Change, &Change
}
