mod automount;
mod conformance;
mod ids;
mod listing;
mod publisher;

use std::thread::sleep;
use std::time::{Duration, Instant};

use vfs::conformance::Actor;
use vfs::{
    AclKind, Caller, Content, Error, Fs, Kind, New, NodeId, Position, Result, Rights, Space,
    XattrEdit,
};

use self::publisher::{Item, MODIFIED, Publisher, file};

fn user(fs: &dyn Fs) -> Actor<'_> {
    Actor::new(fs, Caller { uid: 1000, gid: 1000, groups: &[] })
}

fn cat_by_id(fs: &dyn Fs, id: &NodeId) -> Result<String> {
    let (user, mut data) = (user(fs), Vec::new());
    fs.read(&user.cx, &user.resolve(id)?, 0, 4096, &mut data)?;
    Ok(String::from_utf8(data).unwrap())
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting");
        sleep(Duration::from_millis(10));
    }
}

#[test]
fn everyone_may_read_what_was_published() {
    let mut publisher = Publisher::new();
    let program = Item::File { data: b"#!".into(), executable: true };
    publisher.put("a/b/text", file("hello")).put("program", program);
    let fs = publisher.put("link", Item::Link(b"/\xff/../x".into())).publish().mount();
    let user = user(&*fs);
    let (read, run) = (Rights::READ, Rights::READ | Rights::EXECUTE);
    for (path, kind, mode, size, rights) in [
        ("a/b/text", Kind::File, 0o644, 5, read),
        ("program", Kind::File, 0o755, 2, run),
        ("link", Kind::Symlink, 0o777, 7, run),
        ("a", Kind::Directory, 0o755, 4096, run),
    ] {
        let attrs = user.attrs(path);
        assert_eq!((attrs.kind, attrs.mode, attrs.size, attrs.mtime), (kind, mode, size, MODIFIED));
        assert_eq!(user.access(path), Ok(rights));
        assert_eq!(Actor::new(&*fs, Caller::ROOT).access(path), Ok(rights));
        assert_eq!(user.node(path).id.as_bytes().len(), 16);
    }
    assert_eq!(fs.read_link(&user.cx, &user.node("link")).unwrap(), b"/\xff/../x");
    assert_eq!(fs.read_link(&user.cx, &user.node("a")), Err(Error::Invalid));
    assert_eq!(user.cat("a"), Err(Error::IsDirectory));
    let seek = |offset| [Content::Data, Content::Hole].map(|it| user.seek("program", offset, it));
    assert_eq!([seek(1), seek(2)], [[Ok(Some(1)), Ok(Some(2))], [Ok(None), Ok(None)]]);

    let parent = |path| fs.parent(&user.cx, &user.node(path)).map(|it| (it.id, it.position));
    assert_eq!(parent("a/b"), Ok((user.node("a").id, Position::Inside)));
    assert_eq!([parent("a"), parent("")], [(); 2].map(|()| Ok((user.node("").id, Position::Root))));
    let volume = fs.volume(&user.cx, &user.node("")).unwrap();
    assert_eq!((volume.total_bytes, volume.total_files, volume.immutable), (7, 6, true));
}

#[test]
fn not_even_root_changes_anything() {
    let mut publisher = Publisher::new();
    let fs = publisher.put("f", file("hello")).publish().mount();
    let root = Actor::new(&*fs, Caller::ROOT);
    let refusals = [
        root.make("new", New::File, Default::default()).err(),
        root.link("f", "new").err(),
        root.rename("f", "new").err(),
        root.remove("f").err(),
        root.chmod("f", 0).err(),
        root.write("f", 0, b"x").err(),
        root.set_acl("f", AclKind::Access, None).err(),
        root.set_xattr("f", "name", XattrEdit::Set(b"")).err(),
        root.allocate("f", 0, 1, Space::Punch).err(),
        root.copy(("f", 0), ("f", 2), 1).err(),
        root.open("f", Rights::WRITE).err(),
    ];
    assert_eq!(refusals, [Some(Error::ReadOnly); 11]);
    assert!(root.open("f", Rights::READ).unwrap().lease(Box::new(|| ())).is_none());
}
