//! Many snapshots under one root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use snapshot::read::Reader;
use vfs::{Error, Fs, Position};

use super::publisher::{Item, Publisher, file, new_host};
use super::{cat_by_id, user};
use crate::Automount;
use crate::automount::OPEN_KEPT;

/// Also returns how often a reader has been opened.
fn automount(publisher: &Publisher) -> (Arc<dyn Fs>, Arc<AtomicUsize>) {
    let (library, opened) = (Arc::clone(&publisher.library), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&opened);
    let opener = move |address: snapshot::Address| {
        count.fetch_add(1, SeqCst);
        Reader::open(&library, address.into())
    };
    (Automount::fs(opener, new_host()), opened)
}

fn name_of(publisher: &Publisher) -> String {
    fs::set_permissions(publisher.path(""), Permissions::from_mode(0o755)).unwrap();
    publisher.address().flat().unwrap()
}

#[test]
fn an_address_is_opened_on_first_use_and_is_then_listed() {
    let (mut one, mut other) = (Publisher::new(), Publisher::new());
    let names = [&mut one, &mut other].map(|it| name_of(it.put("d/f", file("same")).publish()));
    let (fs, opened) = automount(&one);
    let user = user(&*fs);
    let before = user.attrs("").ctime;
    assert_eq!(user.find("README").err(), Some(Error::NotFound));
    assert_eq!((user.ls("").unwrap().len(), opened.load(SeqCst)), (0, 0));

    let [first, second] = names.each_ref().map(|name| user.node(&format!("{name}/d/f")));
    assert!(first.id != second.id && first.key != second.key);
    assert_ne!(first.attrs.file_id, second.attrs.file_id);
    assert_eq!(cat_by_id(&*fs, &first.id).unwrap(), "same");
    let listed = user.ls("").unwrap();
    assert!(listed.len() == 2 && names.iter().all(|name| listed.contains(name)));
    assert!(user.attrs("").ctime > before);
    assert_eq!(opened.load(SeqCst), 2);

    let top = fs.parent(&user.cx, &user.node(&format!("{}/d", names[0]))).unwrap();
    assert_eq!((top.id, &top.position), (user.node(&names[0]).id, &Position::Inside));
    assert_eq!(fs.parent(&user.cx, &top).unwrap().position, Position::Root);
}

#[test]
fn a_failure_is_remembered_for_a_while_and_is_not_absence() {
    let mut publisher = Publisher::new();
    let (name, (fs, opened)) = (name_of(&publisher), automount(&publisher));
    let user = user(&*fs);
    assert!((0..100).all(|_| user.find(&name).err() == Some(Error::Io)));
    assert!(opened.load(SeqCst) < 100);
    assert_eq!(user.ls("").unwrap().len(), 0);
    publisher.publish();
    super::wait_until(|| user.find(&name).is_ok());
}

#[test]
fn few_stay_open_and_the_others_are_opened_again_by_id() {
    let mut publisher = Publisher::new();
    let name = name_of(publisher.put("f", file("text")).publish());
    let (fs, _) = automount(&publisher);
    let id = user(&*fs).node(&format!("{name}/f")).id;
    for slashes in 1..=2 * OPEN_KEPT {
        user(&*fs).node(&format!("{name}{}", ",".repeat(slashes)));
    }
    let listed = user(&*fs).ls("").unwrap();
    assert!(listed.len() <= 2 * OPEN_KEPT && !listed.contains(&name));
    assert_eq!(cat_by_id(&*fs, &id).unwrap(), "text");
}

#[test]
fn absolute_links_to_addresses_become_relative() {
    let mut publisher = Publisher::new();
    let name = name_of(&publisher);
    let links = [
        ("bare", format!("/{name}"), format!("../{name}")),
        ("a/b/deep", format!("/mnt/auto/{name}/x/y"), format!("../../../{name}/x/y")),
        ("relative", format!("../{name}"), format!("../{name}")),
        ("ordinary", "/etc/user@host".into(), "/etc/user@host".into()),
    ];
    for (path, target, _) in &links {
        publisher.put(path, Item::Link(target.clone().into()));
    }
    let (fs, alone) = (automount(publisher.publish()).0, publisher.mount());
    for (path, target, shown) in links {
        for (fs, path, expected) in
            [(&fs, &*format!("{name}/{path}"), shown), (&alone, path, target)]
        {
            let link = user(&**fs).node(path);
            assert_eq!(fs.read_link(&user(&**fs).cx, &link).unwrap(), expected.as_bytes());
            assert_eq!(link.attrs.size, expected.len() as u64);
        }
    }
}

#[test]
fn root_opens_no_folder_that_is_private_or_that_a_user_could_swap() {
    let mut publisher = Publisher::new();
    let (name, folder) = (name_of(publisher.publish()), publisher.path(""));
    for (owner, mode, opens) in [
        (0, 0o755, true),
        (0, 0o750, false),
        (0, 0o775, false),
        (0, 0o777, false),
        (1000, 0o755, false),
    ] {
        chown(&folder, Some(owner), None).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
        assert_eq!(user(&*automount(&publisher).0).find(&name).is_ok(), opens, "{owner} {mode:o}");
    }
}
