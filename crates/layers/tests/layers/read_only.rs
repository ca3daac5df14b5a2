use layers::ReadOnly;
use vfs::conformance::Actor;
use vfs::{Caller, Device, Error, New, Rights, SetAttrs};

use crate::{Scene, listed, memory, user};

#[test]
fn every_change_is_refused_and_all_else_passes() {
    let store = memory();
    let owner = Actor::new(&*store, user(1, 1));
    let scene = Scene::new(owner);
    let before = [listed(owner, ""), listed(owner, "dir")];

    let fs = ReadOnly::new(store.clone());
    let root = Actor::new(&fs, Caller::ROOT);
    assert_eq!(
        scene.methods_open_to(root, Error::ReadOnly).join(", "),
        "resolve, resolve a file, lookup, parent, access, read_link, list, read, commit, volume, \
         acl, xattr, xattr_names, seek, open, open to read, watch"
    );
    assert_eq!([listed(root, ""), listed(root, "dir")], before);
    assert_eq!(root.cat("dir/file").unwrap(), "secret");
    assert_eq!(root.access("dir"), Ok(Rights::READ | Rights::EXECUTE));
    assert_eq!(root.access("dir/file"), Ok(Rights::READ));
}

#[test]
fn what_is_written_on_the_client_stays_writable() {
    let store = memory();
    let fs = ReadOnly::new(store.clone());
    let null = Device { major: 1, minor: 3 };
    for new in [New::CharDevice(null), New::BlockDevice(null), New::Fifo, New::Socket] {
        let (name, attrs) =
            (format!("{new:?}"), SetAttrs { mode: Some(0o664), ..SetAttrs::default() });
        Actor::new(&*store, Caller::ROOT).make(&name, new, attrs).unwrap();
        assert_eq!(Actor::new(&fs, user(1, 0)).access(&name), Ok(Rights::READ | Rights::WRITE));
        assert_eq!(Actor::new(&fs, user(1, 1)).access(&name), Ok(Rights::READ));
        assert_eq!(Actor::new(&fs, Caller::ROOT).chmod(&name, 0), Err(Error::ReadOnly));
    }
}
