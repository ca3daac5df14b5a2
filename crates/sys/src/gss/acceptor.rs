//! The server's side of making a context.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

use parking_lot::Mutex;

use super::library::{Buffer, KERBEROS, Library, Output, Owned, RawContext, Usage};
use super::{Cause, Context, Error};

/// Accepts tickets for one service, under any host name and realm that a keytab has a key for.
pub struct Acceptor(Mutex<Owned>);

pub struct Accepted {
    pub context: Context,
    /// For the client.
    pub token: Vec<u8>,
    pub principal: String,
    /// Until the ticket ends, and then for the clock skew that is allowed.
    pub lifetime: Duration,
}

impl Acceptor {
    /// The keytab is read anew for each token. `replays` is the file in which the library notes
    /// the tokens that it has seen; without one it chooses its own.
    pub fn new(service: &str, keytab: &Path, replays: Option<&Path>) -> Result<Self, Error> {
        let library = Library::get()?;
        let mut places = vec![(c"keytab", "FILE:", keytab.as_os_str())];
        places.extend(replays.map(|file| (c"rcache", "file2:", file.as_os_str())));
        let name = library.service_name(service)?;
        Ok(Self(Mutex::new(library.credential(Some(&name), Usage::Accept, &places)?)))
    }

    /// Kerberos needs one token from the client, so there is a whole context or none.
    pub fn accept(&self, token: &[u8]) -> Result<Accepted, Error> {
        if !is_kerberos_request(token) {
            return Err(Error::defective("the token is not a Kerberos request"));
        }
        let library = Library::get()?;
        let (mut context, mut seconds) = (RawContext(library, null_mut()), 0);
        let mut client = Owned::none(library.release_name);
        let (mut answer, mut name) =
            (Output(library, Buffer::EMPTY), Output(library, Buffer::EMPTY));
        // SAFETY: the credential is live and locked, the token is only read, and the channel
        // bindings and the outputs that are null are optional.
        let major = library.check(|minor| unsafe {
            (library.accept_sec_context)(
                minor,
                &mut context.1,
                self.0.lock().handle,
                &Buffer::of(token),
                null_mut(),
                &mut client.handle,
                null_mut(),
                &mut answer.1,
                null_mut(),
                &mut seconds,
                null_mut(),
            )
        })?;
        if major != 0 {
            return Err(Error::defective("the client wants more than one exchange"));
        }
        // SAFETY: a complete context came with the client's name, and the name's type is optional.
        library.check(|minor| unsafe {
            (library.display_name)(minor, client.handle, &mut name.1, null_mut())
        })?;
        let principal = str::from_utf8(name.bytes())
            .map_err(|_| Error::new(Cause::Other, "the client's name is not UTF-8"))?;
        Ok(Accepted {
            context: Context::new(context),
            token: answer.bytes().to_vec(),
            principal: principal.into(),
            lifetime: Duration::from_secs(seconds.into()),
        })
    }
}

/// Whether the token is framed as an AP-REQ (RFC 4121, section 4.1). The parsers of the library's
/// other mechanisms never see what a stranger sends.
fn is_kerberos_request(token: &[u8]) -> bool {
    let [0x60, length, rest @ ..] = token else { return false };
    let Some([0x06, 9, rest @ ..]) = rest.get(usize::from(length.saturating_sub(0x80))..) else {
        return false;
    };
    rest.strip_prefix(KERBEROS).is_some_and(|rest| rest.starts_with(&[1, 0]))
}

/// What `KRB5_KTNAME` or krb5.conf names, or else /etc/krb5.keytab.
pub fn system_keytab() -> Result<PathBuf, Error> {
    let library = Library::get()?;
    let (mut context, mut name) = (null_mut(), [0; libc::PATH_MAX as usize]);
    // SAFETY: the context is used only if it was made, and the name has the room that is stated.
    let found = unsafe {
        (library.init_context)(&mut context) == 0 && {
            let status = (library.kt_default_name)(context, name.as_mut_ptr(), libc::PATH_MAX);
            (library.free_context)(context);
            status == 0
        }
    };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| found).map(CStr::to_bytes);
    let name = name.ok_or_else(|| Error::new(Cause::Other, "krb5.conf has a mistake"))?;
    let path = name.strip_prefix(b"FILE:").or(name.strip_prefix(b"WRFILE:")).unwrap_or(name);
    Ok(OsStr::from_bytes(path).into())
}
