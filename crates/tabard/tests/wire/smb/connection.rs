//! Negotiation, signatures, credits, compounds, and messages that are not what they claim.

use std::fs;

use testkit::Server;
use testkit::smb::command::{CANCEL, LOCK, SESSION_SETUP, TREE_CONNECT};
use testkit::smb::command::{CHANGE_NOTIFY, CLOSE, CREATE, ECHO, IOCTL, LOGOFF, READ, WRITE};
use testkit::smb::{Client, Create, Fields, PASSWORD, number, smbclient, status};

use super::claims::{Claims, EXCLUSIVE, EXCLUSIVE_WHEN_FREE, lock_request};
use crate::site::{Host, Tree, USER};

const MIB: u32 = 1 << 20;
const EMPTY: [u8; 4] = [4, 0, 0, 0];

pub(super) fn serve(tree: &Tree, options: &str) -> Server {
    let server = Host::Root.launch().exports(tree.exports(options)).start();
    server.add_user("alice", USER, USER);
    server
}

fn negotiated(server: &Server, dialects: &[u16]) -> Client {
    let mut client = Client::connect(server.smb_address());
    assert_eq!(client.negotiate(dialects).status, status::SUCCESS);
    client
}

fn on_share(server: &Server, dialects: &[u16]) -> Client {
    let mut client = negotiated(server, dialects);
    assert_eq!(client.log_in("alice", PASSWORD), status::SUCCESS);
    assert_eq!(client.tree_connect("data"), status::SUCCESS);
    client
}

/// Sends a request that `change` has had its way with after it was signed.
fn tampered(client: &mut Client, command: u16, body: &[u8], change: impl Fn(&mut [u8])) -> u32 {
    let id = client.next_id;
    let mut message = client.message(command, body);
    client.sign(&mut message);
    change(&mut message);
    client.send_record(&message);
    client.reply_to(id).status
}

/// Makes room for another request after this one.
fn lead_on(message: &mut Vec<u8>) {
    message.resize(message.len().next_multiple_of(8), 0);
    let next = Fields::new().len32(message.len());
    message[20..24].copy_from_slice(&next);
}

fn first_step_of_a_login() -> Fields {
    let token = Fields::new().bytes(b"NTLMSSP\0").u32(1).u32(0x2088_8215).zeros(16);
    Fields::new().u16(25).zeros(10).u16(88).len16(token.len()).u64(0).bytes(&token)
}

/// Sends related requests in one record, and returns their ids.
fn send_compound(client: &mut Client, requests: &[(u16, Fields)]) -> Vec<u64> {
    let (mut record, mut ids) = (Vec::new(), Vec::new());
    for (index, (command, body)) in requests.iter().enumerate() {
        ids.push(client.next_id);
        let mut message = client.message(*command, body);
        message[16] = if index == 0 { 0 } else { 4 };
        if index + 1 < requests.len() {
            lead_on(&mut message);
        }
        client.sign(&mut message);
        record.extend(message);
    }
    client.send_record(&record);
    ids
}

#[test]
fn smbclient_copies_with_every_dialect_signature_and_cipher() {
    let tree = Tree::new("head -c 200001 /dev/urandom > ../sample");
    let server = serve(&tree, "rw,async,smb=data");
    let (sample, copy) = (tree.path("../sample"), tree.path("../copy"));
    let dialect = |name| format!("client max protocol={name}");
    let signing = |name| format!("client smb3 signing algorithms={name}");
    let cipher = |name| format!("client smb3 encryption algorithms={name}");
    let signed = (["SMB2_02", "SMB2_10", "SMB3_00", "SMB3_02"].map(dialect).into_iter())
        .chain(["HMAC-SHA256", "AES-128-CMAC", "AES-128-GMAC"].map(signing))
        .chain(["client min protocol=NT1".into()]);
    let sealed = ["AES-128-CCM", "AES-128-GCM", "AES-256-CCM", "AES-256-GCM"].map(cipher);
    let sealed = sealed.into_iter().chain([dialect("SMB3_00")]);
    for (option, protection) in
        signed.map(|it| (it, "sign")).chain(sealed.map(|it| (it, "encrypt")))
    {
        let flags = ["--option", &option, "--client-protection", protection];
        let commands = format!("put {sample:?} file; get file {copy:?}; rm file");
        let printed = smbclient(&server, "alice", "data", &flags, &commands);
        assert!(printed.is_ok(), "{option}: {printed:?}");
        assert!(fs::read(&copy).unwrap() == fs::read(&sample).unwrap(), "{option}");
        fs::remove_file(&copy).unwrap();
    }
}

#[test]
fn a_request_with_a_bad_signature_or_none_does_nothing() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    for dialect in [0x202, 0x210, 0x300, 0x311] {
        let mut client = on_share(&server, &[dialect]);
        let changes: [fn(&mut [u8]); 3] = [|it| it[50] ^= 1, |it| it[120] ^= 1, |it| it[16] = 0];
        for change in changes {
            let refusal = tampered(&mut client, CREATE, &Create::to_write("new").body(), change);
            assert_eq!(refusal, status::ACCESS_DENIED, "{dialect:x}");
            assert_eq!(tampered(&mut client, LOGOFF, &EMPTY, |it| it[16] = 0), refusal);
        }
        let reply = client.call(CREATE, &Create::to_read("new").body());
        assert_eq!((reply.status, reply.is_signed()), (status::OBJECT_NAME_NOT_FOUND, true));
    }
    assert_eq!(tree.sh("ls -A"), "");
}

#[test]
fn a_session_is_of_no_use_on_another_connection() {
    let tree = Tree::new("touch file");
    let server = serve(&tree, "rw,smb=data");
    let mut owner = on_share(&server, &[0x302]);
    let mut other = negotiated(&server, &[0x302]);
    (other.session_id, other.tree_id) = (owner.session_id, owner.tree_id);
    assert_eq!(other.create(&Create::to_read("file")), Err(status::USER_SESSION_DELETED));
    let bind = Fields::new().u16(25).u8(1).zeros(22);
    assert_eq!(other.call(SESSION_SETUP, &bind).status, status::INVALID_PARAMETER);
    let forged = tampered(&mut other, SESSION_SETUP, &bind, |it| it[16] = 8);
    assert_eq!(forged, status::ACCESS_DENIED);

    // A login that began as a binding cannot go on as a second session with that id.
    let begun = tampered(&mut other, SESSION_SETUP, &first_step_of_a_login(), |it| {
        it[66] = 1;
        owner.sign(it);
    });
    assert_eq!(begun, status::MORE_PROCESSING_REQUIRED);
    let unbound = other.call(SESSION_SETUP, &first_step_of_a_login());
    assert_eq!(unbound.status, status::USER_SESSION_DELETED);
    assert!(owner.create(&Create::to_read("file")).is_ok());
}

#[test]
fn an_unsigned_request_hands_nothing_on_to_a_related_one() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = on_share(&server, &[0x311]);
    for command in [ECHO, CLOSE, SESSION_SETUP] {
        let mut first = client.message(command, &EMPTY);
        lead_on(&mut first);
        let mut second = client.message(CREATE, &Create::to_write("new").body());
        second[16] = 4;
        client.sign(&mut second);
        client.send_record(&[first, second].concat());
        assert_eq!(client.reply_to(client.next_id - 1).status, status::INVALID_PARAMETER);
    }
    assert_eq!(tree.sh("ls -A"), "");
}

#[test]
fn waiting_compounds_may_each_cancel_the_next() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = on_share(&server, &[0x311]);
    let [holder, waiter] = [(); 2].map(|()| client.create(&Create::to_write("file")).unwrap());
    client.lock(holder, 0, 1, EXCLUSIVE).unwrap();
    let ids = client.next_id..client.next_id + 2000;
    for id in ids.clone() {
        let mut lock = client.message(LOCK, &lock_request(waiter, 0, 1, EXCLUSIVE_WHEN_FREE));
        lead_on(&mut lock);
        client.sign(&mut lock);
        let cancel = client.message(CANCEL, &EMPTY);
        client.next_id = id + 1;
        client.send_record(&[lock, cancel].concat());
        assert_eq!(client.first_reply_to(id).status, status::PENDING);
    }
    client.cancel(ids.start);
    ids.for_each(|id| assert_eq!(client.reply_to(id).status, status::CANCELLED));
}

#[test]
fn the_pipes_of_an_address_are_bounded_over_all_its_trees() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = on_share(&server, &[0x311]);
    let (pipe, mut last) = (Create::to_write("srvsvc"), None);
    for _ in 0..128 {
        assert_eq!(client.tree_connect("IPC$"), status::SUCCESS);
        (0..8).for_each(|_| last = Some(client.create(&pipe).unwrap()));
    }
    let mut other = Client::on_share(&server, "alice", "IPC$");
    assert_eq!(other.create(&pipe), Err(status::INSUFFICIENT_RESOURCES));
    client.close(last.unwrap()).unwrap();
    assert!(other.create(&pipe).is_ok());
}

#[test]
fn a_downgrade_is_noticed() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let validation = |client: &Client, dialects: &[u16]| {
        let input = Fields::new().u32(Client::CAPABILITIES).bytes(&client.guid).u16(1);
        let input = dialects.iter().fold(input.len16(dialects.len()), |all, it| all.u16(*it));
        let fixed = Fields::new().u32(57).u32(0x0014_0204).bytes(&[0xFF; 16]).u32(120);
        fixed.len32(input.len()).zeros(12).u32(24).u32(1).u32(0).bytes(&input)
    };
    let mut client = on_share(&server, &[0x210, 0x300]);
    let reply = client.call(IOCTL, &validation(&client, &[0x210, 0x300])).ok().unwrap();
    assert!(reply.is_signed());
    assert_eq!((number(reply.body(), 68, 2), number(reply.body(), 70, 2)), (3, 0x300));
    client.send(IOCTL, &validation(&client, &[0x210, 0x300, 0x311]));
    assert!(client.is_hung_up());
    server.wait_for_log("negotiation with 127.0.0.1 was tampered with");

    // In 3.1.1, a client that saw other messages than the server did has other keys.
    let mut client = negotiated(&server, &[0x311]);
    client.transcribe(b"what the server never saw");
    assert_eq!(client.log_in("alice", PASSWORD), status::SUCCESS);
    assert_eq!(client.tree_connect("data"), status::ACCESS_DENIED);

    let mut client = on_share(&server, &[0x311]);
    let unsigned = client.message(TREE_CONNECT, &Fields::new().u16(9).zeros(7));
    client.send_record(&unsigned);
    assert_eq!(client.reply_to(client.next_id - 1).status, status::ACCESS_DENIED);
}

#[test]
fn smb1_is_answered_only_to_move_up() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let offer = |names: &[u8]| {
        let mut client = Client::connect(server.smb_address());
        let header = Fields::new().bytes(b"\xFFSMB\x72").zeros(28);
        client.send_record(&header.len16(names.len()).bytes(names));
        client.next_id = 1;
        client
    };
    assert!(offer(b"\x02NT LM 0.12\0").is_hung_up());
    assert_eq!(number(offer(b"\x02SMB 2.002\0").reply_to(0).body(), 4, 2), 0x202);
    let mut client = offer(b"\x02NT LM 0.12\0\x02SMB 2.002\0\x02SMB 2.???\0");
    assert_eq!(number(client.reply_to(0).body(), 4, 2), 0x2FF);
    client.negotiate(&[0x202, 0x311]);
    assert_eq!(client.log_in("alice", PASSWORD), status::SUCCESS);
    assert_eq!((client.dialect, client.tree_connect("DATA")), (0x311, status::SUCCESS));
}

#[test]
fn an_offset_outside_the_message_is_refused() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = on_share(&server, &[0x311]);
    let file = client.create(&Create::to_write("file")).unwrap();
    for (offset, len) in [(0, 8), (64, 8), (200, 8), (0xFFFF, 8), (120, 0xFFFE)] {
        let mut create = Create::to_write("name").body();
        create.0[44..48].copy_from_slice(&Fields::new().u16(offset).u16(len));
        let write = Fields::new().u16(49).u16(offset).u32(len.into()).u64(0).bytes(&file).zeros(24);
        let connect = Fields::new().u32(9).u16(offset).u16(len.min(1000)).zeros(8);
        let setup = Fields::new().u16(25).zeros(10).u16(offset).u16(len).zeros(16);
        for (command, body) in
            [(CREATE, create), (WRITE, write), (TREE_CONNECT, connect), (SESSION_SETUP, setup)]
        {
            let refusal = client.call(command, &body).status;
            assert_eq!(refusal, status::INVALID_PARAMETER, "{command} at {offset}");
        }
    }
    assert_eq!(tree.sh("ls -A; cat file"), "file");
}

#[test]
fn every_command_survives_being_cut_short_or_filled_with_nonsense() {
    let tree = Tree::new("mkdir dir; chmod 777 dir");
    let server = serve(&tree, "rw,async,smb=data");
    let mut client = on_share(&server, &[0x311]);
    // The command, its structure size, and where its file id is.
    let shapes = [(5, 57, 4), (7, 24, 8), (8, 49, 16), (9, 49, 16), (10, 48, 8), (11, 57, 8)];
    let more = [(14, 33, 8), (15, 32, 8), (16, 41, 24), (17, 33, 16), (18, 24, 8), (99, 24, 8)];
    for create in [Create::to_write("file"), Create::to_read("dir")] {
        let file = client.create(&create).unwrap();
        for (command, size, at) in shapes.into_iter().chain(more) {
            for (filler, len) in [(0, 0), (0, 3), (0, 96), (1, 96), (0x7F, 96), (0xFF, 96)] {
                let mut body = Fields::new().u16(size).bytes(&[filler; 94]).0;
                body[at..at + 16].copy_from_slice(&file);
                let id = client.send(command, &body[..len]);
                let answer = client.first_reply_to(id).status;
                assert!(len > 3 || answer == status::INVALID_PARAMETER, "{command}: {answer:x}");
            }
        }
    }
    assert_eq!(client.call(ECHO, &EMPTY).status, status::SUCCESS);
}

#[test]
fn a_broken_frame_or_sequence_ends_the_connection() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let changes: [fn(&mut Vec<u8>); 8] = [
        |echo| echo[24] = 0,
        |echo| echo[27] = 1,
        |echo| echo[20] = 8,
        |echo| echo[20] = 72,
        |echo| echo[12] = 0,
        |echo| echo[0] = 0xFD,
        |echo| echo.truncate(63),
        |echo| echo.resize(70 << 10, 0),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut client = negotiated(&server, &[0x302]);
        let mut echo = client.message(ECHO, &EMPTY);
        change(&mut echo);
        client.send_record(&echo);
        assert!(client.is_hung_up(), "change {index}");
    }
    let mut unnegotiated = Client::connect(server.smb_address());
    unnegotiated.send(ECHO, &EMPTY);
    assert!(unnegotiated.is_hung_up());
}

#[test]
fn a_compound_may_ask_for_more_than_one_record_holds() {
    let tree = Tree::new("head -c 2M /dev/urandom > file");
    let server = serve(&tree, "ro,smb=data");
    let mut client = on_share(&server, &[0x210]);
    let read = |at: u32| Fields::new().u32(49).u32(MIB).u64(at.into()).bytes(&[0xFF; 16]).zeros(17);
    let close = Fields::new().u16(24).zeros(6).bytes(&[0xFF; 16]);
    let open = Create::to_read("file").body();
    let requests = [(CREATE, open), (READ, read(0)), (READ, read(MIB)), (CLOSE, close)];
    let ids = send_compound(&mut client, &requests);
    assert_eq!(client.reply_to(ids[1]).status, status::INVALID_PARAMETER, "one credit is too few");

    client.credit_charge = 16;
    let ids = send_compound(&mut client, &requests);
    let replies: Vec<_> = ids.iter().map(|id| client.reply_to(*id).ok().unwrap()).collect();
    let data = [&replies[1].body()[16..], &replies[2].body()[16..]].concat();
    assert!(data == fs::read(tree.path("file")).unwrap());
}

#[test]
fn strangers_are_bounded_and_displace_nobody_who_has_logged_in() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut known = on_share(&server, &[0x311]);
    let mut oldest = negotiated(&server, &[0x210]);
    let _crowd: Vec<_> = (0..256).map(|_| Client::connect(server.smb_address())).collect();
    assert!(oldest.is_hung_up());
    assert_eq!(known.call(ECHO, &EMPTY).status, status::SUCCESS);

    let mut stranger = negotiated(&server, &[0x210]);
    let setup = first_step_of_a_login();
    let answers: Vec<_> = (0..17).map(|_| stranger.call(SESSION_SETUP, &setup).status).collect();
    assert_eq!(answers[..16], [status::MORE_PROCESSING_REQUIRED; 16]);
    assert_eq!(answers[16], status::INSUFFICIENT_RESOURCES);
}

#[test]
fn a_waiting_request_ends_when_it_is_cancelled_or_its_share_is_withdrawn() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = on_share(&server, &[0x311]);
    let root = client.create(&Create::to_read("")).unwrap();
    let watch = Fields::new().u32(32).u32(4096).bytes(&root).u32(1).u32(0);
    let [first, second] = [(); 2].map(|()| client.send(CHANGE_NOTIFY, &watch));
    let interim = client.first_reply_to(second);
    assert_eq!((interim.status, interim.is_signed()), (status::PENDING, false));
    client.cancel(first);
    let cancelled = client.reply_to(first);
    assert_eq!((cancelled.status, cancelled.is_signed()), (status::CANCELLED, true));
    server.reload(&tree.exports("rw,smb=other"));
    assert_eq!(client.reply_to(second).status, status::NOTIFY_CLEANUP);
}
