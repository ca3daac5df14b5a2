//! `casefold` and `follow_symlinks`, over both protocols.

use testkit::client::nfs3::Error;
use testkit::smb::status::{
    ACCESS_DENIED, DIRECTORY_NOT_EMPTY, OBJECT_NAME_COLLISION, OBJECT_NAME_NOT_FOUND,
};
use testkit::smb::{Client, Create};

use super::claims::{Claims, DELETE, DELETE_ON_CLOSE, HANDLES, alice, set_info};
use crate::site::{Shorthand, Site, USER};

fn site(options: &str) -> Site {
    let site = Site::new(
        &format!("rw,async,smb=share{options}"),
        r#"mkdir Dir inner; printf text > Dir/File; printf text > inner/file; printf text > ../outside
           ln -s Dir/File near; ln -s "$PWD/Dir" absolute; ln -s inner/file fenced
           ln -s ../outside up; ln -s "${PWD%/*}/outside" out; chmod -R a+rwX ."#,
    );
    site.server.add_user("alice", USER, USER);
    site
}

fn cat(client: &mut Client, path: &str) -> Result<Vec<u8>, u32> {
    let file = client.create(&Create::to_read(path))?;
    let text = client.read(file, 0, 100);
    client.close(file).and(text)
}

#[test]
fn a_share_has_both_unless_it_declines() {
    let site = site("");
    let client = &mut alice(&site);
    for path in [r"DIR\file", "NEAR", r"absolute\FILE", "fenced"] {
        assert_eq!(cat(client, path), Ok(b"text".into()), "{path}");
    }
    assert!(cat(client, "up").is_err() && cat(client, "out").is_err());
    let twin = Create { disposition: 2, ..Create::to_write(r"dir\FILE") };
    assert_eq!(client.create(&twin), Err(OBJECT_NAME_COLLISION));

    let inner = site.tree.expand("$TOP/export/inner 127.0.0.1(sec=krb5p)\n");
    site.server.reload(&(site.tree.exports("rw,smb=share") + &inner));
    assert!(cat(client, "fenced").is_err() && cat(client, "near").is_ok());

    site.reload("rw,smb=share,no_casefold,no_follow_symlinks");
    assert_eq!(cat(client, r"Dir\FILE"), Err(OBJECT_NAME_NOT_FOUND));
    assert!(cat(client, "near").is_err());
}

#[test]
fn names_and_links_can_be_renamed_and_deleted() {
    let site = site("");
    let client = &mut alice(&site);
    for (from, to) in [(r"dir\file", r"dir\FILE"), ("absolute", "moved")] {
        let file = client.create(&Create { access: DELETE, ..Create::to_read(from) }).unwrap();
        client.rename(file, to).and(client.close(file)).unwrap();
    }
    for link in ["fenced", "up", "out", "near"] {
        let create = Create { access: DELETE, options: DELETE_ON_CLOSE, ..Create::to_read(link) };
        assert_eq!(client.create(&create).and_then(|link| client.close(link)), Ok(()), "{link}");
    }
    let left = site.tree.sh("find * ../outside -printf '%p %y, '");
    assert_eq!(left, "Dir d, Dir/FILE f, inner d, inner/file f, moved l, ../outside f,");
}

#[test]
fn deleting_takes_a_link_without_its_entries_and_nothing_above_it() {
    let site = site("");
    site.tree.sh("ln -s .. Dir/top; ln -s ../inner Dir/aside");
    let client = &mut alice(&site);
    let mut delete = |path| {
        let file = client.create(&Create { access: DELETE, ..Create::to_read(path) })?;
        set_info(client, 13, file, &[1]).and(client.close(file))
    };
    assert_eq!(delete(r"dir\top\inner\file"), Err(ACCESS_DENIED));
    assert_eq!(delete("DIR"), Err(DIRECTORY_NOT_EMPTY));
    assert_eq!([r"dir\top", r"dir\aside", "absolute"].map(delete), [Ok(()); 3]);
    assert_eq!(site.tree.sh("find [Dai]* | xargs"), "Dir Dir/File inner inner/file");
}

#[test]
fn a_cached_handle_is_recalled_when_its_path_leads_elsewhere() {
    let site = site("");
    let client = &mut alice(&site);
    assert_ne!(client.lease(Create::to_read("near")).1 & HANDLES, 0);
    site.tree.sh("ln -sf inner/file near");
    assert_eq!(client.hear_break() & HANDLES, 0);
}

#[test]
fn nfs_has_them_only_if_asked() {
    let site = site("");
    let nfs = site.client(USER);
    assert_eq!(nfs.walk(&site.root, "dir").err(), Some(Error::NoEnt));
    assert!(nfs.cat(&nfs.walk(&site.root, "near").unwrap()).is_err());
    site.reload("rw,smb=share,casefold,follow_symlinks");
    assert_eq!(nfs.cat(&nfs.walk(&site.root, "NEAR").unwrap()), Ok("text".into()));
    assert_eq!(nfs.touch(&site.root, "dir").err(), Some(Error::Exist));
    assert!(nfs.pathconf(&site.root).unwrap().case_insensitive);
}
