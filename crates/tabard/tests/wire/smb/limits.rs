//! Requests at a limit, and just past it.

use std::path::Path;
use std::time::Duration;

use testkit::isolated;
use testkit::smb::command::{CHANGE_NOTIFY, ECHO, IOCTL, LOCK, QUERY_DIRECTORY, QUERY_INFO};
use testkit::smb::status::{
    INSUFFICIENT_RESOURCES, INVALID_PARAMETER, NOTIFY_ENUM_DIR, OBJECT_NAME_INVALID, PENDING,
    SUCCESS,
};
use testkit::smb::{Client, Create, Fields, PASSWORD, number, utf16};

use super::claims::{SHARED, alice, site};
use crate::site::{Host, Site, Tree, USER};

const EMPTY: [u8; 4] = [4, 0, 0, 0];
const INVALID_ACL: u32 = 0xC000_0077;
const REQUEST_NOT_ACCEPTED: u32 = 0xC000_00D0;
const RETRY: u32 = 0xC000_022D;
const FILE_LEVEL_TRIM: u32 = 0x0009_8208;

/// On tmpfs, which has room for the largest files and ACLs.
fn site_in_memory(script: &str) -> Site {
    let tree = Tree::within(Path::new("/dev/shm"), script);
    let site = Site::start(
        Host::Root.launch().exports(tree.exports("rw,async,smb=share,smb_guest")),
        tree,
    );
    site.server.add_user("alice", USER, USER);
    site
}

fn stranger(site: &Site, dialect: u16) -> Client {
    let mut client = Client::connect(site.server.smb_address());
    assert_eq!(client.negotiate(&[dialect]).status, SUCCESS);
    client
}

fn logged_in(site: &Site, dialect: u16) -> Client {
    let mut client = stranger(site, dialect);
    assert_eq!([client.log_in("alice", PASSWORD), client.tree_connect("share")], [SUCCESS; 2]);
    client
}

/// False if the server hangs up instead.
fn echoes(mut client: Client, body: &[u8]) -> bool {
    client.send(ECHO, body);
    !client.is_hung_up()
}

#[test]
fn reads_and_writes_are_limited_in_length_and_writes_in_their_end() {
    let site = site_in_memory("");
    for (dialect, most) in [(0x202, 64 << 10), (0x311, 1 << 20)] {
        let mut client = logged_in(&site, dialect);
        let file = client.create(&Create::to_write("file")).unwrap();
        let dir = client.create(&Create::to_read("")).unwrap();
        client.credit_charge = if dialect == 0x202 { 1 } else { 17 };
        for (len, refusal) in [(most, None), (most + 1, Some(INVALID_PARAMETER))] {
            assert_eq!(client.write(file, 0, &vec![0; len as usize]).err(), refusal);
            assert_eq!(client.read(file, 0, len).err(), refusal);
            let list = Fields::new().u16(33).u8(1).u8(0x10).u32(0).bytes(&dir).u16(96).u16(2);
            let listed = client.call(QUERY_DIRECTORY, &list.u32(len).bytes(&utf16("*")));
            assert_eq!(listed.ok().err(), refusal);
        }
        let mut ending_at = |end: u64| client.write(file, end - 1, b"x").err();
        let last = (16 << 40) - (64 << 10);
        assert_eq!([ending_at(last), ending_at(last + 1)], [None, Some(INVALID_PARAMETER)]);
    }
}

#[test]
fn the_lists_in_a_request_are_limited() {
    let site = site();
    let negotiate =
        |count| Client::connect(site.server.smb_address()).negotiate(&vec![0x210; count]).status;
    assert_eq!([64, 65].map(negotiate), [SUCCESS, INVALID_PARAMETER]);
    let mut client = alice(&site);
    let file = client.create(&Create::to_write("file")).unwrap();
    let dir = client.create(&Create::to_read("")).unwrap();
    client.credit_charge = 2;
    let lock = |count| {
        let one = Fields::new().u64(9).u64(1).u32(SHARED).u32(0);
        let head = Fields::new().u16(48).len16(count).u32(0).bytes(&file);
        client.call(LOCK, &head.bytes(&one.repeat(count))).status
    };
    assert_eq!([1024, 1025].map(lock), [SUCCESS, INSUFFICIENT_RESOURCES]);
    let trim = |count| {
        let input = Fields::new().u32(0).len32(count).zeros(16 * count);
        let head =
            Fields::new().u32(57).u32(FILE_LEVEL_TRIM).bytes(&file).u32(120).len32(input.len());
        client.call(IOCTL, &head.zeros(16).u32(1).u32(0).bytes(&input)).status
    };
    assert_eq!([4096, 4097].map(trim), [SUCCESS, INVALID_PARAMETER]);
    let list = |len| {
        let pattern = utf16(&"*".repeat(len));
        let head =
            Fields::new().u16(33).u8(1).u8(0x10).u32(0).bytes(&dir).u16(96).len16(pattern.len());
        client.call(QUERY_DIRECTORY, &head.u32(4096).bytes(&pattern)).status
    };
    assert_eq!([255, 256].map(list), [SUCCESS, OBJECT_NAME_INVALID]);
}

#[test]
fn a_stranger_gets_short_records_and_fewer_credits_than_a_user() {
    let site = site();
    let of_length =
        |len: usize| echoes(stranger(&site, 0x210), &Fields::new().u32(4).zeros(len - 68));
    assert_eq!([68 << 10, (68 << 10) + 1].map(of_length), [true, false]);
    for (connect, most) in [(stranger as fn(&Site, u16) -> Client, 64), (logged_in, 8192)] {
        let with_credit = |nth: u64| {
            let mut client = connect(&site, 0x210);
            let (id, mut greedy) = (client.next_id, client.message(ECHO, &EMPTY));
            greedy[14..16].fill(0xFF);
            client.sign(&mut greedy);
            client.send_record(&greedy);
            client.reply_to(id);
            client.next_id = id + nth;
            echoes(client, &EMPTY)
        };
        assert_eq!([most, most + 1].map(with_credit), [true, false]);
    }
}

#[test]
fn a_session_has_only_so_many_connections_and_a_tree_only_so_many_pipes() {
    let site = site();
    let mut first = logged_in(&site, 0x302);
    let mut others = [(); 32].map(|()| stranger(&site, 0x302));
    let answers = others.each_mut().map(|other| other.bind(&first, "alice", PASSWORD));
    assert_eq!(answers[..], [&[SUCCESS; 31][..], &[REQUEST_NOT_ACCEPTED]].concat());
    assert_eq!(first.tree_connect("IPC$"), SUCCESS);
    let refusals = [(); 9].map(|()| first.create(&Create::to_write("srvsvc")).err());
    assert_eq!(refusals[7..], [None, Some(INSUFFICIENT_RESOURCES)]);
}

#[test]
fn an_address_has_only_so_much_room_for_requests_that_wait() {
    let site = site();
    let mut client = alice(&site);
    let dir = client.create(&Create::to_read("")).unwrap();
    let mut wait = |cost: usize| {
        let request = Fields::new().u32(32).u32(1024).bytes(&dir).u32(1).u32(0);
        let id = client.send(CHANGE_NOTIFY, &request.zeros(cost - 2048 - 96));
        client.first_reply_to(id).status
    };
    assert!((0..31).all(|_| wait(1 << 20) == PENDING));
    assert_eq!([(1 << 20) + 1, 1 << 20].map(wait), [INSUFFICIENT_RESOURCES, PENDING]);
}

#[test]
fn permissions_that_no_descriptor_has_room_for_are_not_shown() {
    // Each of these users takes an entry that allows and one that denies, of 24 bytes each.
    let site = site_in_memory(
"for more in 342 343; do mkdir $more
        setfacl -m $(seq -s, -f u:%g:- 2001 3020) -m $(seq -s, -f d:u:%g:- 2001 $((2000 + more))) $more; done",
);
    let mut client = alice(&site);
    client.credit_charge = 2;
    let mut dacl = |name| {
        let dir = client.create(&Create::to_read(name)).unwrap();
        let query = Fields::new().u16(41).u8(3).u8(0).u32(128 << 10).zeros(8).u32(4).u32(0);
        client
            .call(QUERY_INFO, &query.bytes(&dir).u8(0))
            .ok()
            .map(|reply| reply.output()[20..].to_vec())
    };
    let largest = dacl("342").unwrap();
    assert!(largest.len() + 2 * 24 >= 64 << 10 && number(&largest, 2, 2) == largest.len());
    assert_eq!(dacl("343").map(|dacl| dacl.len()), Err(INVALID_ACL));
}

#[test]
#[ignore = "makes 33,000 calls"]
fn an_address_has_only_so_many_sessions_and_trees() {
    let site = site_in_memory("");
    let mut client = logged_in(&site, 0x210);
    let refusal = (2..).find_map(|nth| {
        Some((nth, client.tree_connect("share"))).filter(|it| it.1 != SUCCESS || nth > 20_000)
    });
    assert_eq!(refusal, Some((16_385, INSUFFICIENT_RESOURCES)));
    let mut guest = stranger(&site, 0x210);
    let mut log_in = || {
        guest.session_id = 0;
        guest.log_in("guest", "")
    };
    assert!((2..=8192).all(|_| log_in() == SUCCESS));
    assert_eq!(log_in(), INSUFFICIENT_RESOURCES);
}

#[test]
#[ignore = "waits a minute"]
fn a_stranger_has_a_minute_to_log_in() {
    let site = site();
    let (mut late, known) = (stranger(&site, 0x210), alice(&site));
    std::thread::sleep(Duration::from_secs(50));
    assert_eq!(late.call(ECHO, &EMPTY).status, SUCCESS);
    assert!(late.is_hung_up() && echoes(known, &EMPTY));
}

/// The id of a request that waits for changes of names in `path`, and the first answer to it.
fn watch(client: &mut Client, path: &str, is_recursive: bool) -> (u64, u32) {
    let dir = client.create(&Create::to_read(path)).unwrap();
    let request =
        Fields::new().u16(32).u16(is_recursive.into()).u32(1024).bytes(&dir).u32(3).u32(0);
    let id = client.send(CHANGE_NOTIFY, &request);
    (id, client.first_reply_to(id).status)
}

#[test]
fn watches_take_only_a_quarter_of_what_the_kernel_allows() {
    isolated(|| {
        let site = site_in_memory(
            "mkdir a b c; echo 8 > ../limit; mount --bind ../limit /proc/sys/fs/inotify/max_user_watches",
        );
        site.reload("rw,smb=share,no_casefold");
        let mut client = alice(&site);
        let answers = ["a", "b", "c"].map(|dir| watch(&mut client, dir, false).1);
        site.tree.sh("umount -l /proc/sys/fs/inotify/max_user_watches");
        assert_eq!(answers, [PENDING, PENDING, RETRY]);
    });
}

#[test]
#[ignore = "waits more than a minute"]
fn a_watcher_of_too_many_subdirectories_is_told_to_list_again() {
    let mut watchers = [8192, 8193].map(|count| {
        let site = site_in_memory(&format!("seq {count} | xargs mkdir"));
        let mut client = alice(&site);
        let (id, _) = watch(&mut client, "", true);
        // The minute runs from when the server has walked the tree.
        let watches = format!("cat /proc/{}/fdinfo/* 2>&1 | grep -c ^inotify", site.server.pid());
        site.tree
            .sh(&format!("for _ in {{1..60}}; do (($({watches}) > 8192)) && break; sleep 3; done"));
        (site, client, id)
    });
    std::thread::sleep(Duration::from_secs(70));
    let answers = watchers.each_mut().map(|(site, client, id)| {
        site.tree.sh("touch new");
        client.reply_to(*id).status
    });
    assert_eq!(answers, [SUCCESS, NOTIFY_ENUM_DIR]);
}
