//! What a server calls on a client: rpcbind, a lock manager and a status monitor.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{GRANTED, PROGRAM, Status};
use crate::PATIENCE;
use crate::client::rpc::{Program, fragment, read_record};
use crate::client::xdr::{Raw, Reader, encode};

const RPCBIND: u32 = 100_000;
const RPCBIND_PORT: u16 = 111;
/// Of everything else.
const PORT: u16 = 4045;

/// What the machine does with calls other than to rpcbind.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    Accept,
    /// Denies a grant.
    Refuse,
    Ignore,
}

#[derive(Debug)]
pub struct Heard {
    pub from: SocketAddr,
    pub over_udp: bool,
    pub program: Program,
    pub procedure: u32,
    pub args: Reader,
}

/// It takes port 111 and serves until the process ends, so it is for [`crate::isolated`] tests.
pub struct Machine {
    answer: Arc<Mutex<Answer>>,
    heard: Receiver<Heard>,
}

#[derive(Clone)]
struct Desk {
    answer: Arc<Mutex<Answer>>,
    heard: Sender<Heard>,
}

impl Machine {
    pub fn start(address: IpAddr, answer: Answer) -> Self {
        let (answer, (report, heard)) = (Arc::new(Mutex::new(answer)), mpsc::channel());
        for port in [RPCBIND_PORT, PORT] {
            let listener = TcpListener::bind((address, port)).expect("a free port");
            let socket = UdpSocket::bind((address, port)).expect("a free port");
            let desk = Desk { answer: Arc::clone(&answer), heard: report.clone() };
            let for_udp = desk.clone();
            thread::spawn(move || for_udp.serve_datagrams(&socket));
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let desk = desk.clone();
                    thread::spawn(move || desk.serve_stream(stream));
                }
            });
        }
        Self { answer, heard }
    }

    pub fn set_answer(&self, answer: Answer) {
        *self.answer.lock().expect("no panic") = answer;
    }

    /// The next call, apart from those to rpcbind.
    #[track_caller]
    pub fn hear(&self) -> Heard {
        self.heard.recv_timeout(PATIENCE).expect("a call from the server")
    }

    pub fn has_heard_more(&self) -> bool {
        self.heard.try_recv().is_ok()
    }
}

impl Desk {
    fn serve_stream(&self, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let call = read_record(&stream)?;
            if let Some(reply) = self.reply(call, stream.peer_addr()?, false) {
                stream.write_all(&fragment(&reply, true))?;
            }
        }
    }

    fn serve_datagrams(&self, socket: &UdpSocket) -> io::Result<()> {
        let mut buffer = [0; 8192];
        loop {
            let (len, from) = socket.recv_from(&mut buffer)?;
            if let Some(reply) = self.reply(buffer[..len].to_vec(), from, true) {
                socket.send_to(&reply, from)?;
            }
        }
    }

    fn reply(&self, call: Vec<u8>, from: SocketAddr, over_udp: bool) -> Option<Vec<u8>> {
        let mut args = Reader::new(call);
        let [xid, _, _, number, version, procedure] = [(); 6].map(|()| args.u32());
        let _credentials_and_verifier = [(); 2].map(|()| (args.u32(), args.opaque()));
        let answer = *self.answer.lock().expect("no panic");
        let results = match (number, version, procedure, answer) {
            (RPCBIND, 2, ..) => Some(encode(&[&u32::from(PORT)])),
            // Only the port counts: the address is one that no machine has.
            (RPCBIND, ..) => {
                Some(encode(&[&format!("::.{}.{}", PORT >> 8, PORT & 255).as_bytes()]))
            }
            (.., Answer::Ignore) => None,
            (PROGRAM, _, GRANTED, Answer::Accept) => Some(verdict(Status::Granted)),
            (PROGRAM, _, GRANTED, Answer::Refuse) => Some(verdict(Status::Denied)),
            _ => Some(Vec::new()),
        };
        if number != RPCBIND {
            let program = Program { number, version };
            self.heard.send(Heard { from, over_udp, program, procedure, args }).ok();
        }
        let (is_reply, accepted_with_success) = (1_u32, Raw([0; 16]));
        Some(encode(&[&xid, &is_reply, &accepted_with_success, &Raw(results?)]))
    }
}

fn verdict(status: Status) -> Vec<u8> {
    encode(&[&super::COOKIE, &(status as u32)])
}
