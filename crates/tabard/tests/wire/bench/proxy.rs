//! Stands between a client and a server, and tampers with one kind of call.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use testkit::client::rpc::{fragment, read_record};

const NFS: u32 = 100_003;

/// Where the results start in a reply that has an empty verifier.
pub(crate) const RESULTS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// An NFSv3 procedure.
    V3(u32),
    /// The NFSv4.1 operation after SEQUENCE and PUTFH.
    V4(u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Trick {
    /// Changes the reply.
    Edit(fn(&mut Vec<u8>)),
    /// Sends these bytes in place of the reply and its record mark.
    Send(&'static [u8]),
    /// Answers with this status, and the server never sees the call.
    Refuse(u32),
    HangUp,
}

pub(crate) struct Proxy {
    kind: Kind,
    trick: Trick,
    /// Which calls of that kind meet the trick, counting from 0.
    victims: Range<usize>,
    seen: AtomicUsize,
}

impl Proxy {
    /// Returns its port. It lasts as long as the process.
    pub(crate) fn start(
        server: SocketAddr,
        kind: Kind,
        victims: Range<usize>,
        trick: Trick,
    ) -> u16 {
        let proxy = Arc::new(Self { kind, trick, victims, seen: AtomicUsize::new(0) });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for client in listener.incoming() {
                let proxy = Arc::clone(&proxy);
                thread::spawn(move || proxy.relay(&client?, &TcpStream::connect(server)?));
            }
        });
        port
    }

    fn relay(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (tricks, to_client) = (Mutex::new(HashMap::new()), Mutex::new(client));
        let answer = |bytes: &[u8]| to_client.lock().unwrap().write_all(bytes);
        let pass_call = || {
            let call = read_record(client)?;
            match self.trick_for(&call) {
                Some(Trick::Refuse(status)) => return answer(&self.refusal(&call, status)),
                trick => tricks.lock().unwrap().insert(word(&call, 0), trick),
            };
            { server }.write_all(&fragment(&call, true))
        };
        let pass_reply = || {
            let mut reply = read_record(server)?;
            let trick = tricks.lock().unwrap().remove(&word(&reply, 0)).flatten();
            match trick {
                Some(Trick::Edit(edit)) => edit(&mut reply),
                Some(Trick::Send(bytes)) => return answer(bytes),
                Some(Trick::HangUp) => return client.shutdown(Shutdown::Both),
                Some(Trick::Refuse(_)) | None => {}
            }
            answer(&fragment(&reply, true))
        };
        thread::scope(|scope| {
            scope.spawn(|| while pass_reply().is_ok() {});
            while pass_call().is_ok() {}
            server.shutdown(Shutdown::Both)
        })
    }

    fn trick_for(&self, call: &[u8]) -> Option<Trick> {
        let is_victim = kind_of(call) == Some(self.kind)
            && self.victims.contains(&self.seen.fetch_add(1, Ordering::Relaxed));
        is_victim.then_some(self.trick)
    }

    fn refusal(&self, call: &[u8], status: u32) -> Vec<u8> {
        let header = [word(call, 0), 1, 0, 0, 0, 0, status];
        let rest: &[u32] = match self.kind {
            Kind::V3(_) => &[0],
            Kind::V4(_) => &[0, 1, SEQUENCE, status],
        };
        let words = header.iter().chain(rest);
        fragment(&Vec::from_iter(words.flat_map(|word| word.to_be_bytes())), true)
    }
}

const SEQUENCE: u32 = 53;
const PUTFH: u32 = 22;

fn kind_of(call: &[u8]) -> Option<Kind> {
    let after_opaque = |at| at + 4 + (word(call, at) as usize).next_multiple_of(4);
    match (word(call, 12), word(call, 16), word(call, 20)) {
        (NFS, 3, procedure) => Some(Kind::V3(procedure)),
        (NFS, 4, 1) => {
            let tag = after_opaque(after_opaque(28) + 4);
            let first = after_opaque(tag) + 8;
            let second = first + 36;
            (word(call, first) == SEQUENCE && word(call, second) == PUTFH)
                .then(|| Kind::V4(word(call, after_opaque(second + 4))))
        }
        _ => None,
    }
}

pub(crate) fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap())
}

pub(crate) fn set_word(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_be_bytes());
}
