//! Requests to the SMB front end. A step is flags, a command, a tree, and then the body.

mod client;
mod keys;
mod login_seeds;
mod replies;
mod seeds;
mod tokens;

use std::sync::Arc;

use smb::Smb;
use testkit::smb::command::{SESSION_SETUP, TREE_CONNECT};
use vfs::XattrEdit;
use vfs::conformance::Actor;

use self::client::Client;
use crate::input::{Known, pick, steps};
use crate::realm::REALM;
use crate::site::{ALICE, Site, Storage};
use crate::{Refusals, Target};

/// Its clients are logged in and connected for it.
pub(crate) const SMB: Target = Target {
    name: "smb",
    run: |input, refusals| run(input, refusals, true),
    seeds: seeds::all,
    words: "f\0i\0l\0e\0|d\0i\0r\0|l\0i\0n\0k\0|\\\0|.\0.\0|:\0|$\0D\0A\0T\0A\0|*\0|?\0|<\0|>\0|\"\0\
        |$\0I\0N\0D\0E\0X\0_\0A\0L\0L\0O\0C\0A\0T\0I\0O\0N\0|DHnQ|DH2Q|DHnC|DH2C|RqLs|TWrp|SecD",
};

/// Its clients must do that by themselves.
pub(crate) const LOGIN: Target = Target {
    name: "login",
    run: |input, refusals| run(input, refusals, false),
    seeds: login_seeds::all,
    words: "NTLMSSP\0|a\0l\0i\0c\0e\0|g\0u\0e\0s\0t\0|\x02SMB 2.002\0|\x02SMB 2.???\0",
};

/// The two lowest flags choose the connection.
const USERS: [&str; 4] = ["alice", "alice", "bob", ""];
const SECOND_LINE: u8 = 1;
const BOB: u8 = 2;
const GUEST: u8 = 3;
/// The next request is in the same record.
const COMPOUND: u8 = 4;
const RELATED: u8 = 8;
const SIGNED: u8 = 16;
const SEALED: u8 = 32;
const REPLAYED: u8 = 64;
/// It pays for a long payload.
const LARGE: u8 = 128;

const SHARES: [&str; 3] = ["plain", "mapped", "IPC$"];
const DIALECTS: [u16; 5] = [0x311, 0x202, 0x210, 0x300, 0x302];

// Commands of our own follow those of SMB.
/// In place of a tree it has the dialect of later connections.
const HANG_UP: u16 = 19;
/// The body is a whole record.
const RAW: u16 = 20;
/// The body is a security token, and in place of a tree it has the bits of [`tokens`].
const TOKEN: u16 = 21;
const RELOAD: u16 = 22;
/// The body is put in one of a file's extended attributes, as an NFS client could.
const STORE: u16 = 23;
const COMMANDS: u16 = 24;

const ATTRIBUTES: [&str; 3] = ["smb.attributes", "smb.stream.note", "smb.descriptor"];

struct Visit<'a> {
    smb: Arc<Smb>,
    clients: [Option<Client>; USERS.len()],
    logs_in: bool,
    dialect: u16,
    known: Known,
    refusals: &'a mut Refusals,
}

fn run(input: &[u8], refusals: &mut Refusals, logs_in: bool) {
    let storage = Storage::new();
    let site = Site::start(&storage);
    let (smb, clients, known) = (site.smb(), Default::default(), Known::new());
    if !logs_in {
        let opened = smb.authenticator().open_keytab(&REALM.smb_keytab, Some(&REALM.replays));
        opened.expect("a sound keytab");
    }
    let mut visit = Visit { smb, clients, logs_in, dialect: DIALECTS[0], known, refusals };
    for step in steps(input) {
        let Some((&[flags, command, tree], body)) = step.split_first_chunk() else { continue };
        match u16::from(command) % COMMANDS {
            HANG_UP => {
                visit.clients[place(flags)] = None;
                visit.dialect = pick(&DIALECTS, tree);
                // The connection's end is another thread's work.
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            RELOAD => {
                site.reload(&storage);
                visit.smb.review_trees();
            }
            STORE => {
                let (alice, name) = (Actor::new(&*storage.plain, ALICE), pick(&ATTRIBUTES, tree));
                visit.refusals.unless(alice.set_xattr("file", name, XattrEdit::Set(body)));
            }
            command => visit.request(flags, command, tree, body),
        }
    }
    visit.leave();
    site.stop();
}

fn place(flags: u8) -> usize {
    usize::from(flags) % USERS.len()
}

impl Visit<'_> {
    fn request(&mut self, flags: u8, command: u16, tree: u8, body: &[u8]) {
        let mut body = self.known.fill(body);
        let mut client = self.take_client(place(flags));
        let share = usize::from(tree) % SHARES.len();
        let mut replies = match command {
            RAW => client.exchange(body),
            TOKEN => {
                let mut flags = flags;
                if let Some(first) = self.clients[0].as_ref().filter(|_| tree & tokens::BIND != 0) {
                    client.join(first);
                    flags |= SIGNED;
                }
                body = tokens::setup(tree, body, &mut client);
                client.send(flags, SESSION_SETUP, share, &body)
            }
            _ => {
                if self.logs_in && command != TREE_CONNECT && !client.has_tree(share) {
                    client.send(SIGNED, TREE_CONNECT, share, &seeds::tree_connect(SHARES[share]));
                }
                client.send(flags, command, share, &body)
            }
        };
        if !client.is_open() {
            self.refusals.note(("hung up on", command));
        }
        self.clients[place(flags)] = Some(client);
        replies.extend(self.clients.iter_mut().flatten().flat_map(Client::unasked));
        for reply in replies {
            replies::learn(&reply, &mut self.known, self.refusals);
        }
    }

    fn take_client(&mut self, place: usize) -> Client {
        self.clients[place].take().filter(Client::is_open).unwrap_or_else(|| {
            let mut client = Client::connect(Arc::clone(&self.smb));
            if self.logs_in {
                client.log_in(self.dialect, USERS[place]);
            }
            client
        })
    }

    fn leave(self) {
        self.smb.sessions();
        drop(self.clients);
        self.smb.expire();
    }
}
