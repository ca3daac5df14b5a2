use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use rustix::fs::{Advice, fadvise};
use testkit::{PATIENCE, wait_for};

use super::*;

const LIMITS: Limits = Limits { connections: 8, connections_per_address: 8, patience: PATIENCE };
/// More than one stretch of a file.
const SIZE: usize = 5 << 20;

fn sample(offset: u64, count: usize) -> Vec<u8> {
    (offset..).take(count).map(|at| (at % 251) as u8).collect()
}

fn only_at_the_start(position: u64, count: usize) -> Piece {
    (position == 0).then(|| vec![0; count]).ok_or(Refusal::new(StatusCode::BAD_GATEWAY, "failed"))
}

struct Samples;

impl Site for Samples {
    fn find_at_once(&self, _: &str) -> Option<Found> {
        None
    }

    fn find(&self, path: &str) -> Found {
        let ranges =
            |size, read: fn(u64, usize) -> Piece| Body::Ranges { size, read: Arc::new(read) };
        let body = match path {
            "/bytes" => Body::Bytes(sample(0, SIZE)),
            "/file" | "/shrunk" => {
                let mut file = tempfile::tempfile().unwrap();
                file.write_all(&sample(0, SIZE)).and_then(|()| file.sync_all()).unwrap();
                fadvise(&file, 0, None, Advice::DontNeed).unwrap();
                Body::File { file: file.into(), size: SIZE as u64 + u64::from(path == "/shrunk") }
            }
            "/ranges" => ranges(SIZE as u64, |offset, count| Ok(sample(offset, count))),
            "/endless" => ranges(u64::MAX, |_, count| Ok(vec![0; count])),
            "/fails" => ranges(SIZE as u64, only_at_the_start),
            "/short" => ranges(10, |_, _| Ok(vec![0; 9])),
            "/parts" => Body::Parts(Arc::new(|at| Ok(vec![b'x'; if at < 2 { 17 } else { 0 }]))),
            "/parts-fail" => Body::Parts(Arc::new(|at| only_at_the_start(at, 1))),
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "no")),
        };
        // Later than any date of HTTP.
        let modified = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 40));
        Ok(Arc::new(Content { headers: Vec::new(), tag: "tag".into(), modified, body }))
    }
}

struct Running {
    address: SocketAddr,
    _server: Server,
}

impl Running {
    fn new(limits: Limits) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        Self { address, _server: Server::start(vec![listener], limits, Arc::new(Samples)).unwrap() }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// The first head, and all that follows it.
    fn ask(&self, text: &str) -> Result<(String, Vec<u8>), ErrorKind> {
        let mut reply = Vec::new();
        self.send(text).read_to_end(&mut reply).map_err(|error| error.kind())?;
        let end = reply.windows(4).position(|it| it == b"\r\n\r\n");
        let body = reply.split_off(end.ok_or(ErrorKind::UnexpectedEof)? + 4);
        Ok((String::from_utf8(reply).unwrap(), body))
    }
}

#[test]
fn every_kind_of_body_is_sent_whole_or_in_part() {
    let server = Running::new(LIMITS);
    for path in ["/bytes", "/file", "/ranges"] {
        let (head, body) = server.ask(&format!("GET {path} HTTP/1.0\r\n\r\n")).unwrap();
        assert!(head.starts_with("HTTP/1.1 200 ") && head.contains("length: 5242880\r"), "{head}");
        assert!(body == sample(0, SIZE), "{path}");
        let range = "Range: bytes=1000-4500999";
        let (head, body) = server.ask(&format!("GET {path} HTTP/1.0\r\n{range}\r\n\r\n")).unwrap();
        assert!(head.starts_with("HTTP/1.1 206 ") && head.contains("bytes 1000-4500999/5242880\r"));
        assert!(body == sample(1000, 4_500_000), "{path}");
    }
    let part = "x".repeat(17);
    let (_, body) = server.ask("GET /parts HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(body, part.repeat(2).as_bytes());
    let (_, body) = server.ask("GET /parts HTTP/1.1\nHost: h\nConnection: close\n\n").unwrap();
    assert_eq!(body, format!("11\r\n{part}\r\n11\r\n{part}\r\n0\r\n\r\n").as_bytes());
}

#[test]
fn requests_that_come_together_are_answered_in_order_and_a_head_has_no_body() {
    let long = format!("Cookie: {}\r\n", "c".repeat(10_000));
    let requests = [
        ("HEAD /bytes", ""),
        ("HEAD /absent", &long),
        ("HEAD /parts", ""),
        ("GET /bytes", "If-None-Match: \"tag\"\r\n"),
        ("HEAD /bytes", "Range: bytes=9999999-\r\n"),
        ("HEAD /bytes", "If-Match: \"old\"\r\nConnection: close\r\n"),
    ];
    let text = requests.map(|(line, more)| format!("{line} HTTP/1.1\r\nHost: h\r\n{more}\r\n"));
    let mut replies = String::new();
    Running::new(LIMITS).send(&text.concat()).read_to_string(&mut replies).unwrap();
    let statuses = replies.split_terminator("\r\n\r\n").map(|head| &head[9..12]);
    assert_eq!(Vec::from_iter(statuses), ["200", "404", "200", "304", "416", "412"]);
}

#[test]
fn a_failure_is_explained_before_the_first_byte_and_resets_the_connection_after_it() {
    let server = Running::new(LIMITS);
    let (head, body) = server.ask("GET /fails HTTP/1.0\r\nRange: bytes=1-\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 502 ") && head.contains("no-store"), "{head}");
    assert_eq!(body, b"502 Bad Gateway: failed\n");
    for path in ["/fails", "/parts-fail", "/short", "/shrunk"] {
        let fault = server.ask(&format!("GET {path} HTTP/1.0\r\n\r\n")).err();
        assert_eq!(fault, Some(ErrorKind::ConnectionReset), "{path}");
    }
}

#[test]
fn a_request_that_is_too_long_or_no_http_is_refused_and_ends_its_connection() {
    let server = Running::new(LIMITS);
    let long = format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(100_000));
    for (request, status) in [(&*long, "431"), ("\x16\x03\x01", "400")] {
        assert_eq!(&server.ask(request).unwrap().0[9..12], status);
    }
}

#[test]
fn a_client_that_stops_sending_or_reading_is_closed() {
    let server = Running::new(Limits { patience: Duration::from_millis(300), ..LIMITS });
    let deaf = server.send("GET /endless HTTP/1.0\r\n\r\n");
    assert_eq!(server.send("").read(&mut [0]).unwrap(), 0);
    let mut dripping = server.send("GET /");
    wait_for("the slow request to be cut off", || dripping.write_all(b"a").err());
    wait_for("the unread reply to be cut off", || deaf.take_error().unwrap());
}

#[test]
fn an_idle_client_gives_way_before_an_older_download_and_then_a_stalled_download_does() {
    let server = Running::new(Limits { connections: 2, patience: 10 * PATIENCE, ..LIMITS });
    let download = || {
        let mut stream = server.send("GET /endless HTTP/1.0\r\n\r\n");
        stream.read_exact(&mut [0]).ok().map(|()| stream)
    };
    let mut first = download().unwrap();
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let reading = thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(1)).is_err() {
            first.read_exact(&mut vec![0; 1 << 18]).unwrap();
        }
    });
    let mut idle = server.send("");
    let stalled = download().unwrap();
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);

    wait_for("a seat", download);
    wait_for("the stalled download to be reset", || stalled.take_error().unwrap());
    stop.send(()).unwrap();
    reading.join().unwrap();
}

#[test]
fn a_head_is_limited_in_bytes_and_in_headers() {
    let server = Running::new(LIMITS);
    let status = |(size, headers): (usize, usize)| {
        let start = format!("HEAD /absent HTTP/1.0\r\n{}A: ", "A: b\r\n".repeat(headers - 1));
        let head = format!("{start}{}\r\n\r\n", "b".repeat(size - start.len() - 4));
        server.ask(&head).unwrap().0[9..12].to_owned()
    };
    assert_eq!([(16_384, 64), (16_385, 64), (16_384, 65)].map(status), ["404", "431", "431"]);
}
