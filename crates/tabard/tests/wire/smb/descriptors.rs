//! Security descriptors, as `smbcacls` shows and sets them.

use testkit::isolated;
use testkit::smb::status::ACCESS_DENIED;
use testkit::smb::{Client, Create, PASSWORD, smbclient};

use super::logins::{PORT, samba};
use crate::site::{Host, Site, Tree, USER};

const OWNER_FULL: &str = "ACL:S-1-22-1-1000:0/0/0x001f01ff";

fn site(options: &str, script: &str) -> Site {
    let tree = Tree::new(script);
    let exports = tree.exports(&format!("rw,async,smb=share{options}"));
    let site = Site::start(Host::Root.launch().smb_port(PORT).exports(exports), tree);
    site.server.add_user("alice", USER, USER);
    site.server.add_user("bob", 1001, 1001);
    site
}

fn cacls(user: &str, args: &[&str]) -> String {
    let login = format!("{user}%{PASSWORD}");
    samba("smbcacls", &[&["//127.0.0.1/share", "--numeric", "-U", &login], args].concat())
}

fn posix(site: &Site, path: &str) -> String {
    site.tree.sh(&format!("getfacl -cnE {path} | xargs"))
}

#[test]
fn posix_permissions_are_shown_with_the_clients_ids() {
    isolated(|| {
        let site = site(
            ",range_map=id 500 501 map 1000",
            "install -o 1000 -g 1000 -m 640 /dev/null file; setfacl -m u:1001:rw,u:9:r file",
        );
        let shown = cacls("bob", &["file"]);
        for line in
            ["OWNER:S-1-22-1-500", "S-1-22-1-501:0/0x0/0x0012019f", "2-500:0/0x0/0x00120089"]
        {
            assert!(shown.contains(line), "{shown}");
        }
        assert!(!shown.contains("S-1-22-1-9"), "{shown}");
        assert!(cacls("bob", &["file", "-S", "ACL:S-1-1-0:0/0/0x001f01ff"]).contains("DENIED"));
        assert!(cacls("alice", &["file", "-C", "S-1-22-1-501"]).contains("INVALID_OWNER"));
        assert_eq!((site.tree.owner("file"), site.tree.mode("file")), ((USER, USER), 0o660));
    });
}

#[test]
fn a_descriptor_becomes_posix_acls_and_is_handed_down() {
    isolated(|| {
        let site = site("", "install -d -o 1000 -g 1000 dir");
        let aces = "ACL:S-1-22-1-1000:0/3/0x001f01ff,ACL:S-1-22-1-1001:0/3/0x001200a9";
        cacls("alice", &["dir", "-S", aces]);
        smbclient(&site.server, "alice", "share", &[], "mkdir dir/sub").unwrap();
        for dir in ["dir", "dir/sub"] {
            let posix = posix(&site, dir);
            assert!(
                posix.starts_with("user::rwx user:1001:r-x group::--- mask::r-x other::---"),
                "{posix}"
            );
            assert!(posix.contains("default:user:1001:r-x"), "{posix}");
            assert!(cacls("bob", &[dir]).contains("S-1-22-1-1001:0/0x3/0x001200a9"));
        }
    });
}

#[test]
fn a_kept_descriptor_narrows_access_until_the_mode_changes_and_cannot_be_carried_over() {
    isolated(|| {
        let site =
            site("", "for f in file twin; do install -o 1000 -g 1000 -m 644 /dev/null $f; done");
        let bob = &mut Client::on_share(&site.server, "bob", "share");
        let mut open = |path| bob.create(&Create::to_write(path)).and_then(|file| bob.close(file));
        cacls("alice", &["file", "-S", &format!("{OWNER_FULL},ACL:S-1-1-0:0/0/0x0012008b")]);
        assert_eq!((site.tree.mode("file"), open("file")), (0o766, Err(ACCESS_DENIED)));
        site.tree.sh("cp --attributes-only --preserve=mode,xattr file twin");
        assert_eq!(open("twin"), Ok(()));
        site.tree.sh("chmod 666 file");
        assert_eq!(open("file"), Ok(()));
    });
}
