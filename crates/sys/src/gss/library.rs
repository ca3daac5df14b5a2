//! The library's functions and types, as `gssapi.h` and `gssapi_ext.h` declare them, and owners for
//! what it allocates.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;

use super::exported::Lucid;
use super::{Cause, Error};

pub const SONAME: &str = "libgssapi_krb5.so.2";

/// The mechanism's OID, 1.2.840.113554.1.2.2, without the tag and length of DER.
pub const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// 1.2.840.113554.1.2.1.4, for names of the form `service@host`.
const HOST_BASED_SERVICE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

/// A name, credential or context of the library's. Null stands for none.
pub(super) type Handle = *mut c_void;
type Release = unsafe extern "C" fn(&mut u32, &mut Handle) -> u32;

#[repr(C)]
pub(super) struct Buffer<'a> {
    pub(super) len: usize,
    pub(super) start: *mut u8,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Buffer<'a> {
    pub(super) const EMPTY: Self = Self { len: 0, start: null_mut(), bytes: PhantomData };

    /// Only for the library to read.
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        Self { len: bytes.len(), start: bytes.as_ptr().cast_mut(), bytes: PhantomData }
    }

    pub(super) fn writable(bytes: &'a mut [u8]) -> Self {
        Self { len: bytes.len(), start: bytes.as_mut_ptr(), bytes: PhantomData }
    }
}

#[repr(C)]
pub(super) struct Oid(u32, *const u8);

impl Oid {
    pub(super) fn new(der: &'static [u8]) -> Self {
        Self(der.len().try_into().unwrap_or(0), der.as_ptr())
    }
}

#[repr(C)]
pub(super) struct OidSet<'a>(usize, &'a Oid);

/// A `gss_key_value_set_desc`.
#[repr(C)]
pub(super) struct Store(u32, *const [*const c_char; 2]);

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Library {
            $(pub(super) $field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library's initialisers have no preconditions, each type is that of
                // the C declaration, and the functions are kept no longer than the library.
                unsafe {
                    let loaded = libloading::Library::new(SONAME)?;
                    Ok(Self { $($field: *loaded.get($symbol)?,)* _loaded: loaded })
                }
            }
        }
    };
}

functions! {
    import_name = "gss_import_name" (&mut u32, &Buffer, &Oid, &mut Handle) -> u32;
    display_name = "gss_display_name" (&mut u32, Handle, &mut Buffer, *mut Handle) -> u32;
    release_name = "gss_release_name" (&mut u32, &mut Handle) -> u32;
    acquire_cred_from = "gss_acquire_cred_from"
        (&mut u32, Handle, u32, &OidSet, c_int, &Store, &mut Handle, *mut Handle, *mut u32) -> u32;
    release_cred = "gss_release_cred" (&mut u32, &mut Handle) -> u32;
    accept_sec_context = "gss_accept_sec_context" (
        &mut u32, &mut Handle, Handle, &Buffer, Handle, &mut Handle, *mut Handle, &mut Buffer,
        *mut u32, &mut u32, *mut Handle
    ) -> u32;
    init_sec_context = "gss_init_sec_context" (
        &mut u32, Handle, &mut Handle, Handle, &Oid, u32, u32, Handle, &Buffer, *mut Handle,
        &mut Buffer, *mut u32, *mut u32
    ) -> u32;
    export_lucid = "gss_krb5_export_lucid_sec_context"
        (&mut u32, &mut Handle, u32, &mut Option<NonNull<Lucid>>) -> u32;
    free_lucid = "gss_krb5_free_lucid_sec_context" (&mut u32, NonNull<Lucid>) -> u32;
    delete_sec_context = "gss_delete_sec_context" (&mut u32, &mut Handle, *mut Buffer) -> u32;
    get_mic = "gss_get_mic" (&mut u32, Handle, u32, &Buffer, &mut Buffer) -> u32;
    verify_mic = "gss_verify_mic" (&mut u32, Handle, &Buffer, &Buffer, *mut u32) -> u32;
    wrap = "gss_wrap" (&mut u32, Handle, c_int, u32, &Buffer, *mut c_int, &mut Buffer) -> u32;
    unwrap = "gss_unwrap" (&mut u32, Handle, &Buffer, &mut Buffer, &mut c_int, *mut u32) -> u32;
    display_status = "gss_display_status"
        (&mut u32, u32, c_int, Option<&Oid>, &mut u32, &mut Buffer) -> u32;
    release_buffer = "gss_release_buffer" (&mut u32, &mut Buffer) -> u32;
    // These are in libkrb5, on which the library depends.
    init_context = "krb5_init_context" (&mut Handle) -> i32;
    kt_default_name = "krb5_kt_default_name" (Handle, *mut u8, c_int) -> i32;
    free_context = "krb5_free_context" (Handle);
}

/// What a credential is for.
#[derive(Clone, Copy)]
pub(super) enum Usage {
    Initiate = 1,
    Accept = 2,
}

impl Library {
    /// A failure is not remembered, as the library may be installed later.
    pub(super) fn get() -> Result<&'static Self, Error> {
        static LIBRARY: OnceLock<Library> = OnceLock::new();
        crate::credentials::act_as_server()?;
        if let Some(library) = LIBRARY.get() {
            return Ok(library);
        }
        let loaded = Self::load().map_err(|error| {
            let detail = std::error::Error::source(&error).unwrap_or(&error);
            Error::new(Cause::NoLibrary, &detail.to_string())
        })?;
        Ok(LIBRARY.get_or_init(|| loaded))
    }

    pub(super) fn service_name(&'static self, service: &str) -> Result<Owned, Error> {
        let mut name = Owned::none(self.release_name);
        let (text, kind) = (Buffer::of(service.as_bytes()), Oid::new(HOST_BASED_SERVICE));
        // SAFETY: the text and the type are live, and are only read.
        self.check(|minor| unsafe { (self.import_name)(minor, &text, &kind, &mut name.handle) })?;
        Ok(name)
    }

    /// A credential for Kerberos alone. Each of `places` is a key of the credential store, the
    /// prefix that says what type of place it is, and its name.
    pub(super) fn credential(
        &'static self,
        name: Option<&Owned>,
        usage: Usage,
        places: &[(&CStr, &str, &OsStr)],
    ) -> Result<Owned, Error> {
        let values = places.iter().map(|(_, prefix, place)| {
            CString::new([prefix.as_bytes(), place.as_bytes()].concat())
                .map_err(|_| Error::new(Cause::Other, "a file name has a zero byte"))
        });
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let pairs = places.iter().zip(&values).map(|((key, ..), v)| [key.as_ptr(), v.as_ptr()]);
        let pairs: Vec<_> = pairs.collect();
        let store = Store(pairs.len().try_into().unwrap_or(0), pairs.as_ptr());
        let (name, kerberos) = (name.map_or(null_mut(), |name| name.handle), Oid::new(KERBEROS));
        let mut credential = Owned::none(self.release_cred);
        // SAFETY: the name is live or null, the store and its strings outlive the call, and the
        // outputs that are null are optional.
        self.check(|minor| unsafe {
            (self.acquire_cred_from)(
                minor,
                name,
                u32::MAX,
                &OidSet(1, &kerberos),
                usage as c_int,
                &store,
                &mut credential.handle,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(credential)
    }
}

/// A name or a credential.
pub(super) struct Owned {
    pub(super) handle: Handle,
    release: Release,
}

// SAFETY: neither is tied to the thread that made it.
unsafe impl Send for Owned {}

impl Owned {
    pub(super) fn none(release: Release) -> Self {
        Self { handle: null_mut(), release }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is live, and of the kind that this function releases.
            unsafe { (self.release)(&mut 0, &mut self.handle) };
        }
    }
}

/// A context of the library's, which one thread may use at a time.
pub(super) struct RawContext(pub(super) &'static Library, pub(super) Handle);

// SAFETY: a context is not tied to the thread that made it.
unsafe impl Send for RawContext {}

impl Drop for RawContext {
    fn drop(&mut self) {
        if !self.1.is_null() {
            // SAFETY: the context is live, and the output token is optional.
            unsafe { (self.0.delete_sec_context)(&mut 0, &mut self.1, null_mut()) };
        }
    }
}

/// Bytes that the library has allocated.
pub(super) struct Output(pub(super) &'static Library, pub(super) Buffer<'static>);

impl Output {
    pub(super) fn bytes(&self) -> &[u8] {
        if self.1.start.is_null() {
            return &[];
        }
        // SAFETY: the library filled that many bytes, which stay until this is dropped.
        unsafe { std::slice::from_raw_parts(self.1.start, self.1.len) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.1.start.is_null() {
            // SAFETY: the bytes are the library's allocation, and this is their only owner.
            unsafe { (self.0.release_buffer)(&mut 0, &mut self.1) };
        }
    }
}
