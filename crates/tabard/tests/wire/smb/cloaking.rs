//! Cloaking over SMB.

use std::cell::RefCell;

use testkit::client::rpc::Auth;
use testkit::smb::command::QUERY_DIRECTORY;
use testkit::smb::status::{
    ACCESS_DENIED, END_OF_FILE, FILE_CLOSED, OBJECT_NAME_NOT_FOUND, OBJECT_PATH_NOT_FOUND,
};
use testkit::smb::{Client, Create, Fields, number, utf16};

use super::claims::{Claims, DELETE};
use crate::cloaking::check_every_mask_with;
use crate::site::{Site, USER};

/// The sorted names in a small directory, but for `.` and `..`.
pub(super) fn ls(client: &mut Client, path: &str) -> Vec<String> {
    const NAMES: u8 = 12;
    let dir = client.create(&Create::to_read(path)).unwrap();
    let request = Fields::new().u16(33).u8(NAMES).u8(0).u32(0).bytes(&dir).u16(96).u16(2);
    let reply = client.call(QUERY_DIRECTORY, &request.u32(65_536).bytes(&utf16("*"))).ok().unwrap();
    client.close(dir).unwrap();
    let mut names: Vec<_> = entries(reply.output()).map(|(_, name)| name).collect();
    names.retain(|name| name != "." && name != "..");
    names.sort();
    names
}

/// The second field and the name of each entry, of a listing of names or of a notification.
pub(super) fn entries(chain: &[u8]) -> impl Iterator<Item = (usize, String)> {
    let next = |entry: &&'_ [u8]| Some(number(entry, 0, 4)).filter(|next| *next != 0);
    std::iter::successors(Some(chain), move |entry| Some(&entry[next(entry)?..])).map(|entry| {
        let units = entry[12..][..number(entry, 8, 4)].chunks(2);
        let units: Vec<_> = units.map(|unit| u16::from_le_bytes([unit[0], unit[1]])).collect();
        (number(entry, 4, 4), String::from_utf16(&units).unwrap())
    })
}

/// `A` for readable, `v` for only visible and `·` for hidden, on which all ways to look must agree.
fn view(client: &mut Client, name: &str) -> char {
    let [exact, folded] = [name, &name.to_lowercase()]
        .map(|name| client.create(&Create::to_read(name)).and_then(|file| client.close(file)));
    assert_eq!(exact, folded, "{name} in another case");
    let is_listed = ls(client, "").contains(&name.to_owned());
    match (exact, is_listed) {
        (Ok(()), true) => 'A',
        (Err(ACCESS_DENIED), true) => 'v',
        (Err(OBJECT_NAME_NOT_FOUND), false) => '·',
        other => panic!("{name}: {other:x?}"),
    }
}

#[test]
fn every_mask_gives_the_documented_view() {
    check_every_mask_with("rw, smb=share", |site, auth| {
        let Auth::Sys { uid, gid, groups, .. } = auth else { unreachable!() };
        let mut flags = vec![format!("--uid={uid}"), format!("--gid={gid}")];
        flags.extend(groups.iter().map(|group| format!("--groups={group}")));
        let name = format!("user{uid}");
        site.server.add_user_with(&name, &flags.iter().map(String::as_str).collect::<Vec<_>>());
        let client = RefCell::new(Client::on_share(&site.server, &name, "share"));
        move |name: &str| view(&mut client.borrow_mut(), name)
    });
}

#[test]
fn hidden_means_unreachable() {
    let site = Site::new(
        "rw, async, smb=share, cloak_list = uid +000 1001",
        "echo secret > file; mkdir dir; touch dir/inside; ln -s file link; echo mine > mine
         chmod -R a+rwX .; chown 1001 file dir",
    );
    site.server.add_user("alice", USER, USER);
    let alice = &mut Client::on_share(&site.server, "alice", "share");
    let mine = Create { access: Create::to_write("").access | DELETE, ..Create::to_write("mine") };
    let (mine, before) = (alice.create(&mine).unwrap(), site.tree.snapshot());

    assert_eq!(ls(alice, ""), ["link", "mine"]);
    assert_eq!(alice.create(&Create::to_read(r"dir\inside")), Err(OBJECT_PATH_NOT_FOUND));
    let through_link = alice.create(&Create::to_read("link"));
    assert!(through_link.and_then(|link| alice.read(link, 0, 6)).is_err());
    for hidden in ["file", "dir"] {
        assert_eq!(alice.create(&Create::to_read(hidden)), Err(OBJECT_NAME_NOT_FOUND));
        // Supersede, create, open or create, and overwrite or create.
        for disposition in [0, 2, 3, 5] {
            let create = Create { disposition, ..Create::to_write(hidden) };
            assert_eq!(alice.create(&create), Err(ACCESS_DENIED), "{hidden}, {disposition}");
        }
        assert_eq!(alice.rename(mine, hidden), Err(ACCESS_DENIED));
        assert_eq!(alice.link(mine, hidden), Err(ACCESS_DENIED));
    }
    assert_eq!(site.tree.snapshot(), before);

    site.tree.sh("chown 1001 mine");
    assert_eq!(alice.read(mine, 0, 4), Err(ACCESS_DENIED));
    assert_eq!(alice.write(mine, 0, b"late"), Err(ACCESS_DENIED));
    assert_eq!([alice.close(mine), alice.close(mine)], [Ok(()), Err(FILE_CLOSED)]);
}

#[test]
fn only_a_visible_open_file_keeps_its_directory_from_being_renamed() {
    let site = Site::new(
        "rw, async, smb=share, cloak_list = uid +000 1001",
        "mkdir -m 777 dir; touch dir/visible dir/hidden; chown 1001 dir/hidden",
    );
    let [mut alice, mut bob] = [("alice", USER), ("bob", 1001)].map(|(name, id)| {
        site.server.add_user(name, id, id);
        Client::on_share(&site.server, name, "share")
    });
    let [visible, hidden] =
        [r"dir\visible", r"dir\hidden"].map(|path| bob.create(&Create::to_read(path)).unwrap());
    let dir = alice.create(&Create { access: DELETE, ..Create::to_read("dir") }).unwrap();
    assert_eq!(alice.rename(dir, "moved"), Err(ACCESS_DENIED));
    bob.close(visible).unwrap();
    assert_eq!(alice.rename(dir, "moved"), Ok(()));
    assert_eq!(bob.read(hidden, 0, 1), Err(END_OF_FILE));
}
