//! Where a client sends its requests.

use std::fmt;
use std::str::FromStr;

use hyper::Uri;
use rustls::pki_types::ServerName;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// `https://HOST[:PORT][/PREFIX]`. Only [`Url::plain_or_secure`] takes `http:` too.
#[derive(Clone)]
pub struct Url {
    pub(super) is_secure: bool,
    pub(super) authority: String,
    pub(super) host: ServerName<'static>,
    pub(super) port: u16,
    pub(super) prefix: String,
}

impl Url {
    /// For callers that send no secret, and check what they get.
    pub fn plain_or_secure(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok().filter(|_| !text.contains(['?', '#']))?;
        let authority = uri.authority().filter(|found| !found.as_str().contains('@'))?;
        let (is_secure, usual_port) = match uri.scheme_str()? {
            "http" => (false, HTTP_PORT),
            "https" => (true, HTTPS_PORT),
            _ => return None,
        };
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" => usual_port,
            _ => authority.port_u16()?,
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned().try_into().ok()?;
        let prefix = uri.path().trim_end_matches('/').into();
        Some(Self { is_secure, authority: authority.to_string(), host, port, prefix })
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (Self::plain_or_secure(text).filter(|url| url.is_secure))
            .ok_or("write https://HOST:PORT, with no user, password or query")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_secure { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_and_carries_no_secret() {
        let parts = |text: &str| {
            let url: Url = text.parse().unwrap();
            (url.host.to_str().into_owned(), url.port, url.prefix)
        };
        assert_eq!(parts("https://nfs.example"), ("nfs.example".into(), 443, String::new()));
        assert_eq!(parts("https://[::1]:2050/a/"), ("::1".into(), 2050, "/a".into()));
        for bad in ["", "h:1", "http://h", "https://u:p@h", "https://h?t=1", "https://h:99999"] {
            assert!(bad.parse::<Url>().is_err(), "{bad}");
        }
    }

    #[test]
    fn plain_http_must_be_asked_for() {
        let url = Url::plain_or_secure("http://mirror.example/a@b/").unwrap();
        assert_eq!((url.port, url.to_string()), (80, "http://mirror.example/a@b".into()));
        assert!(Url::plain_or_secure("ftp://mirror.example").is_none());
    }
}
