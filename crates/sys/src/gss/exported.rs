//! A context's key, in the "lucid" form that `gssapi_krb5.h` declares.

use std::ptr::NonNull;

use super::Error;
use super::library::{Library, RawContext};

/// The value of `protocol` for the tokens of RFC 4121.
const RFC_4121: u32 = 1;

#[repr(C)]
struct Key {
    cipher: u32,
    len: u32,
    start: *const u8,
}

/// A `gss_krb5_lucid_context_v1_t`.
#[repr(C)]
pub(super) struct Lucid {
    _version: u32,
    is_initiator: u32,
    _end: u32,
    next_number: u64,
    _peer_next_number: u64,
    protocol: u32,
    rfc_1964: Rfc1964,
    rfc_4121: Rfc4121,
}

#[repr(C)]
struct Rfc1964 {
    _algorithms: [u32; 2],
    key: Key,
}

#[repr(C)]
struct Rfc4121 {
    has_acceptor_subkey: u32,
    key: Key,
    acceptor_subkey: Key,
}

/// What is left of a context. The library wipes the keys when this is dropped.
pub struct Exported(&'static Library, NonNull<Lucid>);

/// What the two sides have agreed on.
pub struct Terms<'a> {
    /// The number of the key's encryption type.
    pub cipher: u32,
    /// The base key of RFC 4121, section 2.
    pub key: &'a [u8],
    pub is_acceptor_subkey: bool,
    pub is_initiator: bool,
    /// Of the next token that this side makes.
    pub next_number: u64,
}

impl Exported {
    pub(super) fn new(mut context: RawContext) -> Result<Self, Error> {
        let (library, mut lucid) = (context.0, None);
        // SAFETY: the context is live, and version 1 is that of `Lucid`. If the call frees the
        // context, it sets the handle to null.
        library.check(|minor| unsafe {
            (library.export_lucid)(minor, &mut context.1, 1, &mut lucid)
        })?;
        Ok(Self(library, lucid.ok_or_else(|| Error::defective("the context has no key"))?))
    }

    pub fn terms(&self) -> Terms<'_> {
        // SAFETY: the library filled it, with zeros where unused, and it stays until the drop.
        let lucid = unsafe { self.1.as_ref() };
        let (key, is_acceptor_subkey) = match (lucid.protocol, lucid.rfc_4121.has_acceptor_subkey) {
            (RFC_4121, 0) => (&lucid.rfc_4121.key, false),
            (RFC_4121, _) => (&lucid.rfc_4121.acceptor_subkey, true),
            _ => (&lucid.rfc_1964.key, false),
        };
        Terms {
            cipher: key.cipher,
            // SAFETY: an export fails unless the keys of its protocol are there, of those lengths.
            key: unsafe { std::slice::from_raw_parts(key.start, key.len as usize) },
            is_acceptor_subkey,
            is_initiator: lucid.is_initiator != 0,
            next_number: lucid.next_number,
        }
    }
}

impl Drop for Exported {
    fn drop(&mut self) {
        // SAFETY: it is the library's export, and this is its only owner.
        unsafe { (self.0.free_lucid)(&mut 0, self.1) };
    }
}
