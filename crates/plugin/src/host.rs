//! What a plug-in can say to the server unasked.

use std::ffi::c_void;

use crate::{Bytes, Change};

/// The server. It lasts for ever, and any thread may use it at any time.
#[repr(C)]
pub struct Host {
    /// A later server may have more functions.
    pub(crate) size: usize,
    pub(crate) state: *const c_void,
    pub(crate) log: unsafe extern "C" fn(*const c_void, Bytes),
    pub(crate) changed: unsafe extern "C" fn(*const c_void, &Change),
}

// SAFETY: its state is a `Listener`, which is `Sync`.
unsafe impl Sync for Host {}

impl Host {
    /// Writes a line to the server's log.
    pub fn log(&self, line: &str) {
        // SAFETY: the function came with this state.
        unsafe { (self.log)(self.state, line.as_bytes().into()) }
    }

    /// For drivers: reports a change that the server did not ask for.
    pub fn changed(&self, change: &Change) {
        // SAFETY: the function came with this state.
        unsafe { (self.changed)(self.state, change) }
    }
}
