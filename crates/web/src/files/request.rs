//! Reading a request's head (RFC 9112).

use httparse::{EMPTY_HEADER, Error, Status};
use hyper::StatusCode;

use super::Refusal;
use super::conditions::Conditions;
use crate::server::MAX_HEAD_BYTES;

const MAX_HEADERS: usize = 64;

pub(super) struct Request {
    pub path: String,
    pub conditions: Conditions,
    pub manner: Manner,
}

/// How a request is to be answered, whatever the answer.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub wants_body: bool,
    /// False for HTTP/1.0.
    pub knows_chunks: bool,
    pub is_last: bool,
}

impl Manner {
    /// After a request that was not understood, there is no telling where the next begins.
    pub(super) const FINAL: Self = Self { wants_body: true, knows_chunks: false, is_last: true };
}

/// The request that `input` starts with, and its length. `None` if more of it has to come.
pub(super) fn parse(input: &[u8]) -> Result<Option<(Request, usize)>, Refusal> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    match head.parse(input) {
        Ok(Status::Complete(length)) => Ok(Some((interpret(&head)?, length))),
        Ok(Status::Partial) if input.len() < MAX_HEAD_BYTES => Ok(None),
        Ok(Status::Partial) | Err(Error::TooManyHeaders) => Err(Refusal::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            format!("a request may have {MAX_HEAD_BYTES} bytes and {MAX_HEADERS} headers"),
        )),
        Err(error) => Err(bad(&format!("this is not HTTP/1.1: {error}"))),
    }
}

fn interpret(head: &httparse::Request) -> Result<Request, Refusal> {
    let wants_body = match head.method {
        Some("GET") => true,
        Some("HEAD") => false,
        _ => {
            let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "nothing can be changed");
            return Err(refusal.with("allow", "GET, HEAD".into()));
        }
    };
    let is_1_1 = head.version == Some(1);
    let mut manner = Manner { wants_body, knows_chunks: is_1_1, is_last: !is_1_1 };
    let (mut conditions, mut hosts) = (Conditions::default(), 0);
    for header in &*head.headers {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        if is("host") {
            hosts += 1;
        } else if is("connection") {
            let mut options = header.value.split(|&byte| byte == b',');
            manner.is_last |= options.any(|it| it.trim_ascii().eq_ignore_ascii_case(b"close"));
        } else if is("transfer-encoding") || (is("content-length") && header.value != b"0") {
            // A proxy in front could mistake where the body ends (section 11.2).
            return Err(bad("a request may not have a body"));
        } else {
            conditions.note(header.name, header.value);
        }
    }
    if hosts > 1 || (hosts == 0 && is_1_1) {
        return Err(bad("a request must name one host"));
    }
    let path = head.path.and_then(path_of).ok_or_else(|| bad("a path must start with a slash"))?;
    Ok(Request { path: path.into(), conditions, manner })
}

/// A target may also be a whole URL (section 3.2.2).
fn path_of(target: &str) -> Option<&str> {
    let target = target.split_once('?').map_or(target, |(before, _)| before);
    if target.starts_with('/') {
        return Some(target);
    }
    let (_, rest) = target.split_once("://")?;
    Some(rest.find('/').map_or("/", |slash| &rest[slash..]))
}

fn bad(why: &str) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_taken_from_either_form_of_target() {
        for (target, path) in [
            ("/a%20b?c=/d", Some("/a%20b")),
            ("http://host:80/a/b?c", Some("/a/b")),
            ("http://host?/a", Some("/")),
            ("*", None),
            ("a/b", None),
        ] {
            assert_eq!(path_of(target), path, "{target}");
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        let status = |text: &str| parse(text.as_bytes()).err().map(|it| it.status.as_u16());
        let get = |headers: &str| status(&format!("GET / HTTP/1.1\r\n{headers}\r\n"));
        assert_eq!(get("Host: h\r\nContent-Length: 0\r\n"), None);
        for headers in [
            "",
            "Host: h\r\nhost: i\r\n",
            "Host: h\r\nContent-Length: 0\r\nContent-Length: 5\r\n",
            "Host: h\r\nTransfer-Encoding: chunked\r\n",
            "Host: h\r\nContent-Length : 5\r\n",
            "Host: h\r\n Content-Length: 5\r\n",
        ] {
            assert_eq!(get(headers), Some(400), "{headers}");
        }
        assert_eq!(get(&"A: b\r\n".repeat(MAX_HEADERS + 1)), Some(431));
        assert_eq!(status("PUT / HTTP/1.1\r\nHost: h\r\n\r\n"), Some(405));
    }
}
