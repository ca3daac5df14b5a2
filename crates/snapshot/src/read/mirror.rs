//! One place that has a repository's files, or says so.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use web::http::header::{CACHE_CONTROL, LOCATION};
use web::http::{HeaderMap, HeaderValue, StatusCode};
use web::{Bounds, Client, Credentials, Failure, Url};

use super::{Error, Result, Settings};
use crate::{Address, RootFile};

/// In bytes a second, for each of the fetches that share a line.
const SLOWEST_RATE: u32 = 16 << 10;
/// How much of a redirect's target an error quotes.
const MAX_QUOTED: usize = 200;

pub(super) enum Mirror {
    Web(Client),
    Folder(PathBuf),
}

/// Why a mirror's answer is of no use.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Wrong(String),
}

impl Fault {
    pub(super) fn wrong(why: impl ToString) -> Self {
        Self::Wrong(why.to_string())
    }
}

impl Mirror {
    pub(super) fn new(url: &str, settings: &Settings) -> Result<Self> {
        let unusable = |why: &str| Error::Unusable(format!("cannot use the mirror {url:?}: {why}"));
        let url = Address::parse_url(url).map_err(|why| unusable(&why.to_string()))?;
        sys::credentials::act_as_server().map_err(|error| Error::Local(error.to_string()))?;
        if let Some(path) = url.strip_prefix("file://") {
            return Ok(Self::Folder(folder_named(path)));
        }
        let url = Url::plain_or_secure(&url)
            .ok_or_else(|| unusable("write http://HOST:PORT/PATH, with no user or query"))?;
        let credentials = Credentials { ca: settings.ca.as_deref(), own: None };
        Client::new(url, &credentials).map(Self::Web).map_err(Error::Unusable)
    }

    /// Not verified, but at most `limit` bytes.
    pub(super) fn fetch(
        &self,
        path: &str,
        limit: usize,
        settings: &Settings,
    ) -> Result<Vec<u8>, Fault> {
        let client = match self {
            Self::Web(client) => client,
            Self::Folder(folder) => return read(&folder.join(path), limit).map_err(Fault::wrong),
        };
        let mut headers = HeaderMap::new();
        if path == RootFile::PATH {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        }
        // An error page may be longer than a small object.
        let bytes = limit.max(RootFile::MAX_SIZE);
        let bounds = Bounds { bytes, patience: settings.timeout, slowest_rate: Some(SLOWEST_RATE) };
        let response = client.get(&format!("/{path}"), headers, bounds);
        let response = response.map_err(|failure| match failure {
            Failure::Passing(why) => Fault::Unreachable(printable(&why)),
            Failure::Lasting(why) => Fault::Wrong(printable(&why)),
        })?;
        match (response.status(), response.headers().get(LOCATION)) {
            (StatusCode::OK, _) if response.body().len() > limit => Err(Fault::wrong(TOO_LARGE)),
            (StatusCode::OK, _) => Ok(response.into_body()),
            (status, Some(target)) if status.is_redirection() => {
                let target = &target.as_bytes()[..target.len().min(MAX_QUOTED)];
                let target = target.escape_ascii();
                Err(Fault::Wrong(format!("it redirects to \"{target}\", which is not followed")))
            }
            // A proxy says so when the mirror behind it is down.
            (status, _) if status.is_server_error() => {
                Err(Fault::Unreachable(format!("it answers {status}")))
            }
            (status, _) => Err(Fault::Wrong(format!("it answers {status}"))),
        }
    }
}

const TOO_LARGE: &str = "it is too large";

/// A TLS error can quote the names in a certificate.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Resolves `%20` and the like (RFC 8089), unless a folder has the name as it is written.
fn folder_named(path: &str) -> PathBuf {
    if !path.contains('%') || Path::new(path).is_dir() {
        return path.into();
    }
    let mut pieces = path.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2).and_then(|(digits, rest)| {
            Some((data_encoding::HEXLOWER_PERMISSIVE.decode(digits.as_bytes()).ok()?, rest))
        });
        let (byte, rest) = escape.unwrap_or((b"%".into(), piece));
        bytes.extend(byte.into_iter().chain(rest.bytes()));
    }
    OsString::from_vec(bytes).into()
}

fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    sys::credentials::act_as_server()?;
    // Opening a pipe would wait for ever, and opening a device can act on it.
    let found = path.metadata().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("it is missing"),
        _ => error,
    })?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut bytes = Vec::with_capacity(usize::try_from(found.len()).unwrap_or(limit).min(limit));
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(io::Error::other(TOO_LARGE)) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_url_may_have_escapes() {
        assert_eq!(folder_named("/no%20such/100%/%c3%A9%zz"), Path::new("/no such/100%/é%zz"));
    }
}
