//! Bytes on real sockets: record marks, datagrams, TLS and HTTP. The first byte chooses the [`Door`],
//! and each step is one write.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use testkit::certificates::Authority;
use testkit::client::rpc::fragment;
use testkit::client::tls::{SERVER_NAME, Tls, Wire};
use testkit::smb::Fields;
use web::files::{self, Body, Content, Found};

use crate::calls::open;
use crate::calls::writing::xdr;
use crate::input::{find, join, pick, steps};
use crate::line::SERVER;
use crate::site::{PATIENCE, PLAIN, Site, Storage};
use crate::{Refusals, Target, scratch};

pub(crate) const TARGET: Target = Target {
    name: "streams",
    run,
    seeds,
    words: "\r\n|HEAD|HTTP/1.0|Range: bytes=|If-Match: |If-None-Match: |If-Range: |W/|\"tag\"|, |-\
        |If-Modified-Since: |If-Unmodified-Since: |Connection: close|Content-Length: |http://\
        |Transfer-Encoding: |18446744073709551615|\x17\x03\x03|\x15\x03\x03|\x16\x03\x03",
};

#[derive(Clone, Copy, PartialEq)]
enum Door {
    Rpc,
    Smb,
    Udp,
    Http,
    /// After the server has agreed to TLS.
    Handshake,
    /// After the handshake. A step is encrypted unless it starts with the type of a TLS record.
    Tls,
}

const DOORS: [Door; 6] = [Door::Rpc, Door::Smb, Door::Udp, Door::Http, Door::Handshake, Door::Tls];
const FILE_SIZE: u8 = 200;

/// No input can make a handle, so little changes here, and one server takes them all.
struct Servers {
    rpc: SocketAddr,
    smb: SocketAddr,
    http: SocketAddr,
    tls: Tls,
}

static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
    let listeners = [(); 3].map(|()| TcpListener::bind(SERVER).expect("loopback"));
    let [rpc, smb, http] = listeners.each_ref().map(|it| it.local_addr().expect("a port"));
    let [for_rpc, for_smb, for_http] = listeners;
    let (storage, folder, authority) = (Storage::new(), scratch(), Authority::new("fuzz"));
    let (cert, key) = authority.issue(&[SERVER_NAME]).write(folder.path(), "server");
    let keys = net::Tls::load(&cert, &key, Some(&authority.write(folder.path(), "ca")));
    let site = Site::start(&storage);
    let nfs = Arc::new(site.nfs());
    let services = vec![(for_rpc, nfs.clone() as _), (for_smb, site.smb() as _)];
    let tcp = net::Server::start_with_tls(services, net::Limits::default(), keys.ok());
    let socket = rpc::udp::Socket::bind(rpc).expect("a free port");
    let udp = rpc::udp::Server::start(vec![socket], nfs, 1, |_| true);
    let limits = files::Limits { connections: 64, connections_per_address: 64, patience: PATIENCE };
    let web = files::Server::start(vec![for_http], limits, Arc::new(Files));
    let tls = Tls::new(&authority, Some(&authority.issue(&["client"])));
    let running = (tcp.expect("threads"), udp.expect("threads"), web.expect("threads"));
    std::mem::forget((running, storage));
    Servers { rpc, smb, http, tls }
});

/// Each byte of a file is its own offset.
struct Files;

impl files::Site for Files {
    fn find_at_once(&self, path: &str) -> Option<Found> {
        (path == "/").then(|| self.find(path))
    }

    fn find(&self, _: &str) -> Found {
        let modified = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400));
        let body = Body::Bytes((0..FILE_SIZE).collect());
        Ok(Arc::new(Content { headers: Vec::new(), tag: "tag".into(), modified, body }))
    }
}

fn run(input: &[u8], refusals: &mut Refusals) {
    let Some((door, rest)) = input.split_first() else { return };
    let (door, steps) = (pick(&DOORS, *door), steps(rest));
    let answer = if door == Door::Udp { post(&steps) } else { converse(door, &steps) };
    if answer.is_empty() {
        refusals.note("no answer");
    } else if door == Door::Http {
        check_http(&answer);
    }
}

/// Returns all that the server sends before it hangs up, which it must.
fn converse(door: Door, steps: &[&[u8]]) -> Vec<u8> {
    let address = match door {
        Door::Smb => SERVERS.smb,
        Door::Http => SERVERS.http,
        _ => SERVERS.rpc,
    };
    let mut wire = Wire::plain(TcpStream::connect(address).expect("a connection"));
    let socket = &wire.socket;
    socket.set_read_timeout(Some(PATIENCE)).and(socket.set_nodelay(true)).expect("an open socket");
    if matches!(door, Door::Handshake | Door::Tls) {
        wire.ask_for_tls();
    }
    if door == Door::Tls {
        wire.shake_hands(&SERVERS.tls).expect("a handshake");
    }
    for step in steps {
        let is_bare = matches!(step, [20..=23, ..]);
        if is_bare { wire.socket.write_all(step) } else { wire.write_all(step) }.ok();
    }
    wire.socket.shutdown(Shutdown::Write).ok();
    let mut answer = Vec::new();
    let ending = wire.read_to_end(&mut answer).map_err(|error| error.kind());
    assert_ne!(ending, Err(ErrorKind::WouldBlock), "the server neither answers nor hangs up");
    answer
}

/// Returns the last reply before that to a call of its own, which follows the steps.
fn post(steps: &[&[u8]]) -> Vec<u8> {
    let socket = UdpSocket::bind("127.0.0.1:0").expect("loopback");
    socket.connect(SERVERS.rpc).and(socket.set_read_timeout(Some(PATIENCE))).expect("a socket");
    let (xid, mut last, mut buffer) = (fastrand::u32(..), Vec::new(), vec![0; 1 << 16]);
    for step in steps.iter().copied().chain([&xdr![xid, 0, 2, 100_003, 3, 0, 0_u64, 0_u64][..]]) {
        socket.send(step).expect("room for a datagram");
    }
    loop {
        let len = match socket.recv(&mut buffer) {
            // By libFuzzer's timer.
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            received => received.expect("a server that still answers"),
        };
        let answered = u32::from_be_bytes(*buffer[..len].first_chunk().expect("an xid"));
        open(answered, buffer[..len].into()).ok();
        if answered == xid {
            return last;
        }
        last = buffer[..len].into();
    }
}

/// Of the first response.
fn check_http(answer: &[u8]) {
    let (head, body) = answer.split_at(find(answer, b"\r\n\r\n").expect("a whole head") + 4);
    let head = str::from_utf8(head).expect("a head of text").to_ascii_lowercase();
    assert!(head.starts_with("http/1.1 "), "no response: {head:?}");
    if head.starts_with("http/1.1 206") {
        let (_, range) = head.split_once("content-range: bytes ").expect("a range");
        let mut numbers = range.split(['-', '/']).map(|it| it.parse::<u8>().expect("an offset"));
        let (first, last) = (numbers.next().expect("a start"), numbers.next().expect("an end"));
        let was_head = body.is_empty() || body.starts_with(b"HTTP/");
        assert!(first <= last && last < FILE_SIZE, "a range that is outside the file");
        assert!(was_head || body.starts_with(&Vec::from_iter(first..=last)), "other bytes");
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let call = |program: i32, version: i32, procedure: i32, args: Vec<u8>| {
        xdr![7, 0, 2, program, version, procedure, 1, 28, 0, "pc", 0, 0, 1, 7, 0, 0, args]
    };
    let mount = call(100_005, 3, 1, xdr![PLAIN]);
    let records = [
        fragment(&call(100_003, 4, 1, xdr!["", 0, 2, 24, 10]), true),
        [fragment(&mount[..9], false), fragment(&[], false)].concat(),
        fragment(&mount[9..], true),
    ];
    let datagrams = [mount, call(100_005, 1, 5, xdr![]), call(100_024, 1, 6, xdr!["pc", 5])];
    let smb1 = Fields::new().bytes(b"\xFFSMB\x72").zeros(28).u16(11).bytes(b"\x02SMB 2.002\0");
    let mut hello = Vec::new();
    SERVERS.tls.session().write_tls(&mut hello).expect("room");
    let requests = [
        "GET /a?b HTTP/1.1\r\nHost: h\r\nRange: bytes=10-19\r\nIf-Range: \"tag\"\r\n\r\n",
        "HEAD http://h/ HTTP/1.1\r\nHost: h\r\nIf-None-Match: W/\"old\", *\r\n\r\n",
        "GET / HTTP/1.0\r\nIf-Modified-Since: Fri, 02 Jan 1970 00:00:00 GMT\r\n\r\n",
    ];
    let at = |door: Door, steps: &[Vec<u8>]| [vec![door as u8], join(steps)].concat();
    vec![
        at(Door::Rpc, &records),
        at(Door::Smb, &[xdr![46], smb1.0]),
        at(Door::Udp, &datagrams),
        at(Door::Http, &requests.map(Vec::from)),
        at(Door::Handshake, &[hello]),
        at(Door::Tls, &records),
    ]
}
