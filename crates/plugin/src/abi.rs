//! How a server and a plug-in meet. This is public only for the macros and the server, and may
//! change in any release: the header is what lasts.

use std::error::Error;
use std::ffi::c_void;
use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

pub use crate::call::Ops;
use crate::call::OpsOf;
use crate::{Bytes, Call, Caller, Change, Host, Plugin, VERSION};

pub const DRIVER: u32 = 1;
pub const LAYER: u32 = 2;

/// The name and the type of the one function that a library exports.
pub const ENTRY_NAME: &str = "tabard_plugin_open";
pub type EntryPoint = unsafe extern "C" fn(Bytes, u32, &'static Host) -> *const Table;

/// What that function returns. The first two fields are the same in every version.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Table {
    pub version: u32,
    pub size: u32,
    pub role: u32,
    pub flags: u32,
    pub state: *mut c_void,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    pub ops: Ops,
}

#[allow(clippy::cast_possible_truncation, reason = "it is a few hundred bytes")]
const TABLE_SIZE: u32 = size_of::<Table>() as u32;

/// The plug-in comes first, so that one address leads to both.
#[repr(C)]
struct Boxed<T> {
    plugin: T,
    table: Table,
}

/// The body of a Rust plug-in's entry point.
pub fn open<T: Plugin + Send + Sync + 'static>(
    role: u32,
    config: Bytes,
    version: u32,
    host: &'static Host,
    open: impl FnOnce(&str, &'static Host) -> Result<T, Box<dyn Error>>,
) -> *const Table {
    unsafe extern "C" fn destroy<T>(state: *mut c_void) {
        // SAFETY: `open` made the box, and the server is done with it.
        let boxed = unsafe { Box::from_raw(state.cast::<Boxed<T>>()) };
        drop(catch_unwind(AssertUnwindSafe(|| drop(boxed))));
    }

    if version != VERSION {
        // Not even `host` can be understood. The server reads no more than the version.
        static ONLY_THE_VERSION: [u32; 2] = [VERSION, 0];
        return ONLY_THE_VERSION.as_ptr().cast();
    }
    let open = || open(str::from_utf8(&config)?, host).map_err(|cause| cause.to_string().into());
    let opened = catch_unwind(AssertUnwindSafe(open)).unwrap_or_else(|_| Err("it panicked".into()));
    let Ok(plugin) = opened.map_err(|cause: Box<dyn Error>| host.log(&cause.to_string())) else {
        return ptr::null();
    };
    let table = Table {
        version,
        size: TABLE_SIZE,
        role,
        flags: T::FLAGS,
        state: ptr::null_mut(),
        destroy: Some(destroy::<T>),
        ops: OpsOf::<T>::OPS,
    };
    let boxed = Box::into_raw(Box::new(Boxed { plugin, table }));
    // SAFETY: the box has just been made, and nothing else knows of it.
    unsafe {
        (*boxed).table.state = boxed.cast();
        &raw const (*boxed).table
    }
}

/// The server's side of a [`Host`]. It must not panic.
pub trait Listener: Sync + 'static {
    fn log(&self, line: &[u8]);
    fn changed(&self, change: &Change);
}

/// Why there is no [`Instance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The plug-in has logged the cause.
    Declined,
    Version(u32),
    /// The table is cut short, or has calls that this version does not know.
    Size(u32),
}

/// An open plug-in, as the server holds it.
pub struct Instance(Table);

// SAFETY: the interface has every function be callable from any thread.
unsafe impl Send for Instance {}
// SAFETY: as above.
unsafe impl Sync for Instance {}

impl Instance {
    /// # Safety
    ///
    /// `entry` must keep to `tabard_plugin.h`, and its code must stay loaded.
    pub unsafe fn open<L: Listener>(
        entry: EntryPoint,
        config: &[u8],
        listener: &'static L,
    ) -> Result<Self, Refusal> {
        unsafe extern "C" fn log<L: Listener>(state: *const c_void, line: Bytes) {
            // SAFETY: the state is the listener, which lasts for ever.
            unsafe { &*state.cast::<L>() }.log(&line);
        }
        unsafe extern "C" fn changed<L: Listener>(state: *const c_void, change: &Change) {
            // SAFETY: as above.
            unsafe { &*state.cast::<L>() }.changed(change);
        }

        let state = ptr::from_ref(listener).cast();
        let host = Host { size: size_of::<Host>(), state, log: log::<L>, changed: changed::<L> };
        let terminated = [config, b"\0"].concat();
        let config = terminated[..config.len()].into();
        // SAFETY: the caller vouches for the function.
        let given = unsafe { entry(config, VERSION, Box::leak(Box::new(host))) };
        // SAFETY: a table of any version starts with these two.
        let &[version, size] =
            unsafe { given.cast::<[u32; 2]>().as_ref() }.ok_or(Refusal::Declined)?;
        if version != VERSION {
            return Err(Refusal::Version(version));
        }
        let len = size as usize;
        let is_known = (offset_of!(Table, ops)..=size_of::<Table>()).contains(&len);
        if !is_known || !len.is_multiple_of(size_of::<usize>()) {
            return Err(Refusal::Size(size));
        }
        let mut table = Table::default();
        // SAFETY: both have that many bytes, which end between two fields.
        unsafe { ptr::copy_nonoverlapping(given.cast::<u8>(), (&raw mut table).cast(), len) };
        Ok(Self(table))
    }

    pub fn table(&self) -> &Table {
        &self.0
    }

    #[inline]
    pub fn call<'a>(&'a self, caller: Caller<'a>, below: Option<&'a Call<'a>>) -> Call<'a> {
        Call::new(&self.0.ops, self.0.state, caller, below)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(destroy) = self.0.destroy {
            // SAFETY: the function came with this state, and no call borrows it any more.
            unsafe { destroy(self.0.state) }
        }
    }
}
