//! CHANGE_NOTIFY.

use testkit::smb::command::CHANGE_NOTIFY;
use testkit::smb::status::{
    ACCESS_DENIED, CANCELLED, INSUFFICIENT_RESOURCES, NOTIFY_CLEANUP, NOTIFY_ENUM_DIR, PENDING,
};
use testkit::smb::{Client, Create, Fields, Handle};
use testkit::wait_for;

use super::claims::alice;
use super::cloaking::entries;
use crate::site::{Shorthand, Site, USER};

const NAMES: u32 = 0x3;
const NAMES_AND_SIZES: u32 = 0xB;

/// A client with a request waiting on the whole tree below the share's root.
struct Watcher {
    client: Client,
    dir: Handle,
    filter: u32,
    request: u64,
}

impl Watcher {
    fn new(site: &Site, filter: u32) -> Self {
        let mut client = alice(site);
        let dir = client.create(&Create::to_read("")).unwrap();
        let mut watcher = Self { client, dir, filter, request: 0 };
        watcher.ask();
        assert_eq!(watcher.client.first_reply_to(watcher.request).status, PENDING);
        watcher
    }

    fn ask(&mut self) {
        let request = Fields::new().u16(32).u16(1).u32(1024).bytes(&self.dir).u32(self.filter);
        self.request = self.client.send(CHANGE_NOTIFY, &request.u32(0));
    }

    fn next(&mut self) -> Result<Vec<String>, u32> {
        let reply = self.client.reply_to(self.request);
        self.ask();
        let words = ["", "added", "removed", "modified", "from", "to"];
        let tell = |(action, path): (usize, _)| format!("{} {path}", words[action]);
        Ok(entries(reply.ok()?.output()).map(tell).collect())
    }

    /// Checks all that is heard up to the last of `expected`. A change may be told twice.
    #[track_caller]
    fn hears(&mut self, expected: &[&str]) {
        let mut heard = Vec::new();
        while !heard.iter().any(|line: &String| expected.last() == Some(&line.as_str())) {
            heard.extend(self.next().unwrap());
        }
        heard.dedup();
        assert_eq!(heard, expected);
    }
}

fn site(options: &str, script: &str) -> Site {
    let site = Site::new(&format!("rw,async,smb=share{options}"), script);
    site.server.add_user("alice", USER, USER);
    site
}

#[test]
fn changes_through_nfs_smb_and_the_server_are_all_heard() {
    let site =
        site("", "mkdir -p a/b; touch a/b/old; chmod -R a+rwX a; ln -s b a/alias; ln -s .. a/up");
    let (mut watcher, nfs) = (Watcher::new(&site, NAMES_AND_SIZES), site.client(USER));
    nfs.touch(&site.root, "by nfs").unwrap();
    watcher.hears(&["added by nfs"]);
    nfs.put(&nfs.walk(&site.root, "a/b/old").unwrap(), "text").unwrap();
    watcher.hears(&[r"modified a\b\old"]);
    alice(&site).create(&Create::to_write(r"A\by smb")).unwrap();
    watcher.hears(&[r"added a\by smb"]);
    site.tree.sh("mv a/b a/c");
    watcher.hears(&[r"from a\b", r"to a\c"]);
    site.tree.sh("rm a/c/old");
    watcher.hears(&[r"removed a\c\old"]);

    site.tree.sh("mkdir -p ../new/deep; : > ../new/deep/file; mv ../new new");
    watcher.hears(&["added new", r"added new\deep", r"added new\deep\file"]);
    site.tree.sh("mv new ../new");
    watcher.hears(&["removed new"]);
    site.tree.sh(": > ../new/deep/outside; : > 'last?'");
    watcher.hears(&["added last\u{F025}"]);
}

#[test]
fn nothing_is_heard_of_what_is_hidden_or_closed() {
    let site = site(
        ", cloak_list = uid +000 1001",
        "mkdir hidden closed closing; touch old visible; chown 1001 hidden old; chmod 711 closed",
    );
    let mut watcher = Watcher::new(&site, NAMES_AND_SIZES);
    site.tree.sh("chmod 700 closing; touch hidden/file closed/file closing/file
         setpriv --reuid 1001 sh -c 'mkdir new; echo text > new/file; mv new newer'
         echo text > old; rm -r old newer visible");
    watcher.hears(&["removed visible"]);

    site.tree.sh("chmod 700 .; touch secret");
    assert_eq!(watcher.next(), Err(ACCESS_DENIED));
}

#[test]
fn a_reload_applies_to_a_request_that_waits() {
    let site = site("", "mkdir dir; chown 1001 dir");
    let mut watcher = Watcher::new(&site, NAMES);
    site.reload("rw, smb=share, cloak_list = uid +000 1001");
    site.tree.sh("touch dir/secret");
    assert_eq!(watcher.next(), Err(NOTIFY_ENUM_DIR));
    assert_eq!(watcher.client.first_reply_to(watcher.request).status, PENDING);
    site.tree.sh("touch dir/another visible");
    watcher.hears(&["added visible"]);
}

#[test]
fn an_address_has_only_so_much_room_for_changes() {
    let site = site("", "");
    let mut client = alice(&site);
    // Buffers are counted in pages of 4 KiB.
    let watch = |client: &mut Client, pages: u32| {
        let dir = client.create(&Create::to_read("")).unwrap();
        let request = Fields::new().u16(32).u16(0).u32(pages * 4096 - 1).bytes(&dir).u32(NAMES);
        let id = client.send(CHANGE_NOTIFY, &request.u32(0));
        Some(client.first_reply_to(id).status).filter(|it| *it != PENDING).map_or(Ok(dir), Err)
    };
    let first = watch(&mut client, 15).unwrap();
    assert!((1..1024).all(|_| watch(&mut client, 16).is_ok()));
    let refusals = [(); 2].map(|()| watch(&mut client, 1).err());
    assert_eq!(refusals, [None, Some(INSUFFICIENT_RESOURCES)]);
    client.close(first).unwrap();
    wait_for("room", || watch(&mut client, 1).ok());
}

#[test]
fn too_many_changes_ask_for_a_listing_and_closing_ends_the_wait() {
    let site = site("", "");
    let mut watcher = Watcher::new(&site, NAMES);
    watcher.client.cancel(watcher.request);
    assert_eq!(watcher.client.reply_to(watcher.request).status, CANCELLED);
    site.tree.sh("seq 100 | xargs touch");
    watcher.ask();
    assert_eq!(watcher.next(), Err(NOTIFY_ENUM_DIR));
    assert_eq!(watcher.client.first_reply_to(watcher.request).status, PENDING);
    watcher.client.close(watcher.dir).unwrap();
    assert_eq!(watcher.next(), Err(NOTIFY_CLEANUP));
}
