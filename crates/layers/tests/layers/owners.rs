use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::sync::Arc;

use layers::Owners;
use rustix::fs::{XattrFlags, getxattr, setxattr};
use vfs::conformance::Actor;
use vfs::{Acl, AclKind, Caller, Device, Error, Fs, New, Ownership, Rights, SetAttrs, XattrEdit};

use crate::{Disk, listed, owners_only, user};

const RECORD: &str = "user.containers.override_stat";
const KEEPER: Caller = user(700, 700);
const JOE: Caller = user(1, 2);
const EZK: Caller = user(3, 4);

fn kept() -> (Disk, Arc<dyn Fs>) {
    let disk = Disk::new();
    chown(disk.path(""), Some(KEEPER.uid), Some(KEEPER.gid)).unwrap();
    let fs = Arc::new(Owners::new(disk.fs.clone(), KEEPER));
    (disk, fs)
}

/// The true owner and mode, and the record.
fn on_disk(disk: &Disk, name: &str) -> String {
    let (path, mut value) = (disk.path(name), [0; 64]);
    let len = getxattr(&path, RECORD, &mut value).unwrap_or(0);
    let real = fs::symlink_metadata(path).unwrap();
    format!("{} {:o} {}", real.uid(), real.mode(), value[..len].escape_ascii())
}

fn plant(disk: &Disk, name: &str, (uid, mode): (u32, u32), record: Option<&str>) {
    let path = disk.path(name);
    fs::write(&path, "").unwrap();
    chown(&path, Some(uid), Some(uid)).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    record.inspect(|it| setxattr(path, RECORD, it.as_bytes(), XattrFlags::empty()).unwrap());
}

#[test]
fn every_node_is_a_private_file_of_the_keepers_with_podmans_record() {
    let (disk, fs) = kept();
    let (joe, root) = (Actor::new(&*fs, JOE), Actor::new(&*fs, Caller::ROOT));
    joe.file("file", 0o4755);
    joe.dir("dir", 0o1777);
    joe.symlink("link", "/etc/passwd");
    root.make("null", New::CharDevice(Device { major: 1, minor: 3 }), SetAttrs::default()).unwrap();
    assert_eq!(
        ["file", "dir", "link", "null"].map(|name| on_disk(&disk, name)),
        [
            "700 100600 1:2:4755:file",
            "700 40700 1:2:1777:dir",
            "700 100600 1:2:0777:symlink",
            "700 100600 0:0:0600:char-1-3",
        ]
    );
    assert_eq!(fs::read_to_string(disk.path("link")).unwrap(), "/etc/passwd");
    assert_eq!(joe.write("link", 0, b"x").err(), Some(Error::Invalid));
}

#[test]
fn no_client_reaches_the_records() {
    let (_disk, fs) = kept();
    let root = Actor::new(&*fs, Caller::ROOT);
    let dir = root.dir("d", 0o700);
    let acl = Acl { users: vec![(1, Rights::READ)], ..Acl::from_mode(0o700) };
    root.set_acl("d", AclKind::Access, Some(&acl)).unwrap();
    assert_eq!(fs.xattr_names(&root.cx, &dir), Ok(vec![]));
    for name in ["containers.override_stat", "tabard.acl_access"] {
        assert_eq!(root.xattr("d", name), Err(Error::NoAttribute));
        assert_eq!(root.set_xattr("d", name, XattrEdit::Remove), Err(Error::NotPermitted));
    }
}

#[test]
fn a_record_counts_only_where_none_but_the_keeper_could_write_it() {
    let (disk, fs) = kept();
    plant(&disk, "sound", (700, 0o755), Some("1:2:0640"));
    plant(&disk, "open", (700, 0o666), Some("0:0:4755"));
    plant(&disk, "foreign", (9, 0o644), Some("0:0:4755"));
    plant(&disk, "garbled", (700, 0o644), Some("1:2:rwx"));
    let joe = Actor::new(&*fs, JOE);
    let shown = ["sound", "open", "foreign", "garbled"].map(|name| {
        let Ownership { uid, gid, mode } = joe.node(name).stored();
        format!("{uid}:{gid}:{mode:o}")
    });
    assert_eq!(shown, ["1:2:640", "700:700:666", "9:9:644", "0:0:0"]);
    assert_eq!(joe.cat("garbled"), Err(Error::Denied));
    let root = Actor::new(&*fs, Caller::ROOT);
    assert_eq!(root.chown("garbled", 1).unwrap().uid, 1);
    assert_eq!(root.chown("foreign", 1), Err(Error::NotPermitted));
}

#[test]
fn a_forged_record_does_not_come_to_count_when_its_file_changes_hands() {
    let disk = Disk::new();
    plant(&disk, "forged", (9, 0o644), Some("0:0:4777"));
    let fs = Owners::new(disk.fs.clone(), Caller::ROOT);
    assert_eq!(Actor::new(&fs, Caller::ROOT).chown("forged", 0).unwrap().mode, 0o644);
}

#[test]
fn the_rights_of_two_groups_do_not_add_up() {
    let (_disk, fs) = kept();
    let joe = Actor::new(&*fs, JOE);
    joe.dir("d", 0o700);
    joe.file("d/f", 0o600);
    let groups = vec![(10, Rights::WRITE), (11, Rights::EXECUTE)];
    joe.set_acl("d", AclKind::Access, Some(&Acl { groups, ..Acl::from_mode(0o700) })).unwrap();
    let member = Actor::new(&*fs, Caller { groups: &[10, 11], ..EZK });
    assert!(member.find("d/f").is_ok());
    assert_eq!(member.remove("d/f"), Err(Error::Denied));
    assert_eq!(member.make("d/g", New::File, SetAttrs::default()).err(), Some(Error::Denied));
}

#[test]
fn an_old_file_keeps_its_acl_and_loses_its_true_mode_when_it_gets_a_record() {
    let (disk, fs) = kept();
    plant(&disk, "old", (700, 0o4400), None);
    let acl = Acl { users: vec![(EZK.uid, Rights::READ)], ..Acl::from_mode(0o400) };
    Actor::new(&*disk.fs, KEEPER).set_acl("old", AclKind::Access, Some(&acl)).unwrap();
    Actor::new(&*fs, Caller::ROOT).chown("old", JOE.uid).unwrap();
    assert_eq!(on_disk(&disk, "old"), "700 100600 1:700:0440:file");
    assert_eq!(Actor::new(&*fs, EZK).cat("old"), Ok(String::new()));
    assert_eq!(Actor::new(&*fs, user(5, 700)).cat("old"), Err(Error::Denied));
}

#[test]
fn what_a_crash_left_half_made_gives_way() {
    let (disk, fs) = kept();
    let joe = Actor::new(&*fs, JOE);
    for record in [None, Some("3:4:0644:file")] {
        for name in ["made again", "looked up", "listed"] {
            plant(&disk, name, (700, 0o1601), record);
        }
        assert_eq!(joe.file("made again", 0o644).attrs.uid, JOE.uid);
        assert_eq!(joe.find("looked up").err(), Some(Error::NotFound));
        assert_eq!(listed(joe, "").len(), 1);
        joe.remove("made again").unwrap();
        assert_eq!(fs::read_dir(disk.path("")).unwrap().count(), 0);
    }
    plant(&disk, "has data", (700, 0o1601), None);
    fs::write(disk.path("has data"), "kept").unwrap();
    assert_eq!(joe.attrs("has data").size, 4);
}

#[test]
fn a_node_that_cannot_get_its_record_is_not_left_behind() {
    let store = Arc::new(drivers::Memory::new(1 << 20));
    let root = Actor::new(&*store, Caller::ROOT);
    root.file("filler", 0o600);
    root.write("filler", 0, &vec![1; 1 << 20]).unwrap();
    let fs = Owners::new(store.clone(), KEEPER);
    let made = Actor::new(&fs, JOE).make("f", New::File, SetAttrs::default());
    assert_eq!((made.err(), root.ls("").unwrap().len()), (Some(Error::NoSpace), 1));
}

#[test]
fn cloaking_goes_by_the_record() {
    let (_disk, fs) = kept();
    let cloaked = owners_only(&fs);
    let [joe, ezk] = [JOE, EZK].map(|caller| Actor::new(&*cloaked, caller));
    joe.file("joe's", 0o666);
    ezk.symlink("ezk's", "x");
    assert_eq!([joe.ls("").unwrap(), ezk.ls("").unwrap()], [["joe's"], ["ezk's"]]);
    assert_eq!(ezk.find("joe's").err(), Some(Error::NotFound));
}
