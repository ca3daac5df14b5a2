//! A context that is complete, and the library's own tokens. SPNEGO uses its MICs, and tests check
//! the `krb5` crate against the rest.

use std::ptr::null_mut;

use parking_lot::Mutex;

use super::library::{Buffer, Handle, Library, Output, RawContext};
use super::{Error, Exported};

pub struct Context(Mutex<RawContext>);

impl Context {
    pub(super) fn new(made: RawContext) -> Self {
        Self(Mutex::new(made))
    }

    pub fn export(self) -> Result<Exported, Error> {
        Exported::new(self.0.into_inner())
    }

    pub fn mic(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        // SAFETY: the context is live and locked, and the message is only read.
        self.call(|library, minor, context, mic| unsafe {
            (library.get_mic)(minor, context, 0, &Buffer::of(message), mic)
        })
    }

    pub fn verify(&self, message: &[u8], mic: &[u8]) -> Result<(), Error> {
        let (message, mut mic) = (Buffer::of(message), copy_of_kind(mic, [4, 4])?);
        // SAFETY: the context is live and locked, the message is only read, and the quality of
        // protection is optional.
        let outcome = self.call(|library, minor, context, _| unsafe {
            (library.verify_mic)(minor, context, &message, &Buffer::writable(&mut mic), null_mut())
        });
        outcome.map(drop)
    }

    /// Without `is_secret`, the token is only signed.
    pub fn wrap(&self, message: &[u8], is_secret: bool) -> Result<Vec<u8>, Error> {
        let message = Buffer::of(message);
        // SAFETY: the context is live and locked, the message is only read, and the output that is
        // null is optional.
        self.call(|library, minor, context, token| unsafe {
            (library.wrap)(minor, context, is_secret.into(), 0, &message, null_mut(), token)
        })
    }

    /// A token that is only signed fails.
    pub fn unseal(&self, token: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut token, mut is_secret) = (copy_of_kind(token, [5, 4])?, 0);
        let token = Buffer::writable(&mut token);
        // SAFETY: the context is live and locked, and the quality of protection is optional.
        let message = self.call(|library, minor, context, message| unsafe {
            (library.unwrap)(minor, context, &token, message, &mut is_secret, null_mut())
        })?;
        if is_secret == 0 {
            return Err(Error::defective("the message was not encrypted"));
        }
        Ok(message)
    }

    /// Returns what the call puts in the buffer that it is given.
    fn call(
        &self,
        call: impl FnOnce(&Library, &mut u32, Handle, &mut Buffer<'static>) -> u32,
    ) -> Result<Vec<u8>, Error> {
        let context = self.0.lock();
        let mut output = Output(context.0, Buffer::EMPTY);
        context.0.check(|minor| call(context.0, minor, context.1, &mut output.1))?;
        Ok(output.bytes().to_vec())
    }
}

/// The library may write to a token. It picks its parser by what the token says it is, and those
/// for tokens older than RFC 4121 rely on keys that a newer context lacks.
fn copy_of_kind(token: &[u8], id: [u8; 2]) -> Result<Vec<u8>, Error> {
    if token.len() > 16 && token.starts_with(&id) {
        return Ok(token.to_vec());
    }
    Err(Error::defective("the token is short or of the wrong kind"))
}
