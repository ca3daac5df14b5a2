//! The client's side of making a context.

use std::path::Path;
use std::ptr::null_mut;

use super::library::{Buffer, KERBEROS, Library, Oid, Output, Owned, RawContext, Usage};
use super::{Context, Error};

/// Mutual authentication, privacy and integrity. Not the detection of replays or of disorder, which
/// RFC 2203 forbids (section 5.2.2).
const FLAGS: u32 = 2 | 16 | 32;

/// Where a client's tickets come from.
#[derive(Clone, Copy, Debug)]
pub enum Login<'a> {
    /// The cache that `kinit` fills by default.
    Default,
    Cache(&'a Path),
    /// The first principal in this keytab.
    Keytab(&'a Path),
}

/// A context that waits for the server's token.
pub struct Initiation {
    context: RawContext,
    credential: Owned,
    service: Owned,
}

impl Initiation {
    /// `service` is like `nfs@server.example`. Returns the token for the server too.
    pub fn start(login: Login, service: &str) -> Result<(Self, Vec<u8>), Error> {
        let library = Library::get()?;
        let places: &[_] = match login {
            Login::Default => &[],
            Login::Cache(file) => &[(c"ccache", "FILE:", file.as_os_str())],
            Login::Keytab(file) => &[
                (c"client_keytab", "FILE:", file.as_os_str()),
                (c"ccache", "MEMORY:", file.as_os_str()),
            ],
        };
        let mut initiation = Self {
            context: RawContext(library, null_mut()),
            credential: library.credential(None, Usage::Initiate, places)?,
            service: library.service_name(service)?,
        };
        let (_, token) = initiation.step(&[])?;
        Ok((initiation, token))
    }

    pub fn finish(mut self, token: &[u8]) -> Result<Context, Error> {
        match self.step(token)? {
            (0, _) => Ok(Context::new(self.context)),
            _ => Err(Error::defective("the server wants more than one exchange")),
        }
    }

    /// Returns the major status and the token to send.
    fn step(&mut self, token: &[u8]) -> Result<(u32, Vec<u8>), Error> {
        let library = Library::get()?;
        let mut answer = Output(library, Buffer::EMPTY);
        // SAFETY: the handles are live and borrowed exclusively, the token is only read, and the
        // channel bindings and the outputs that are null are optional.
        let major = library.check(|minor| unsafe {
            (library.init_sec_context)(
                minor,
                self.credential.handle,
                &mut self.context.1,
                self.service.handle,
                &Oid::new(KERBEROS),
                FLAGS,
                0,
                null_mut(),
                &Buffer::of(token),
                null_mut(),
                &mut answer.1,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((major, answer.bytes().to_vec()))
    }
}
