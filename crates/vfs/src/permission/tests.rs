use super::*;
use crate::{Device, Time};

const OWNER: u32 = 10;
const GROUP: u32 = 20;

fn attrs(kind: Kind, mode: u32) -> Attrs {
    let time = Time::default();
    Attrs {
        kind,
        mode,
        links: 1,
        uid: OWNER,
        gid: GROUP,
        size: 0,
        used: 0,
        device: Device::default(),
        fs_id: 0,
        file_id: 0,
        atime: time,
        mtime: time,
        ctime: time,
        birth: None,
    }
}

fn user(uid: u32, groups: &[u32]) -> Caller<'_> {
    Caller { uid, gid: 99, groups }
}

/// The rights that the caller has one at a time, as an octal digit.
fn digit(caller: Caller, attrs: Attrs, acl: Option<&Acl>) -> u32 {
    let granted = Rights::all().iter().filter(|&right| allows(&caller, &attrs, acl, right));
    granted.collect::<Rights>().bits()
}

#[test]
fn exactly_one_digit_of_the_mode_applies() {
    for mode in 0..=0o7777 {
        let of = |caller| digit(caller, attrs(Kind::File, mode), None);
        assert_eq!(of(user(OWNER, &[GROUP])), mode >> 6 & 7);
        assert_eq!(of(user(11, &[5, GROUP])), mode >> 3 & 7);
        assert_eq!(of(Caller { gid: GROUP, ..user(11, &[]) }), mode >> 3 & 7);
        assert_eq!(of(user(11, &[0, OWNER])), mode & 7);
    }
}

#[test]
fn root_executes_only_what_someone_may() {
    let of = |kind, mode| digit(Caller::ROOT, attrs(kind, mode), None);
    assert_eq!((of(Kind::File, 0), of(Kind::File, 0o7666), of(Kind::Directory, 0)), (6, 6, 7));
    assert_eq!([0o100, 0o010, 0o001].map(|mode| of(Kind::File, mode)), [7; 3]);
}

#[test]
fn an_acl_is_searched_by_owner_named_user_groups_and_other() {
    let acl = Acl {
        owning_group: Rights::EXECUTE,
        users: vec![(OWNER, Rights::all()), (11, Rights::all()), (12, Rights::empty())],
        groups: vec![(21, Rights::READ), (22, Rights::WRITE), (23, Rights::empty())],
        ..Acl::from_mode(0)
    };
    for (caller, unmasked, masked) in [
        (user(OWNER, &[22]), 1, 1),
        (user(11, &[]), 7, 4),
        (user(12, &[21]), 0, 0),
        (user(13, &[GROUP]), 1, 0),
        (user(13, &[21, 22, 23]), 6, 4),
        (user(13, &[23]), 0, 0),
        (user(13, &[]), 3, 3),
    ] {
        let with_mode = |mode| digit(caller, attrs(Kind::File, mode), Some(&acl));
        assert_eq!((with_mode(0o173), with_mode(0o143)), (unmasked, masked), "{caller:?}");
    }
    // One group must grant all that is wanted.
    let both = Rights::READ | Rights::WRITE;
    assert!(!allows(&user(13, &[21, 22]), &attrs(Kind::File, 0o777), Some(&acl), both));
}

#[test]
fn only_root_makes_a_node_for_another_user_or_a_foreign_group() {
    let ask = |caller, uid, gid| new_owner(&caller, &SetAttrs { uid, gid, ..SetAttrs::default() });
    let ordinary = user(OWNER, &[GROUP]);
    assert_eq!(ask(ordinary, None, None), Ok((None, None)));
    assert_eq!(ask(ordinary, Some(OWNER), Some(GROUP)), Ok((None, Some(GROUP))));
    assert_eq!(ask(ordinary, None, Some(21)), Ok((None, None)));
    assert_eq!(ask(ordinary, Some(11), None), Err(Error::NotPermitted));
    assert_eq!(ask(Caller::ROOT, Some(11), Some(21)), Ok((Some(11), Some(21))));
}

#[test]
fn the_wrong_kind_is_named() {
    for (kind, as_file, as_dir) in [
        (Kind::File, Ok(()), Err(Error::NotDirectory)),
        (Kind::Directory, Err(Error::IsDirectory), Ok(())),
        (Kind::Symlink, Err(Error::Invalid), Err(Error::NotDirectory)),
        (Kind::CharDevice, Err(Error::Invalid), Err(Error::NotDirectory)),
    ] {
        assert_eq!(
            (require_file(&attrs(kind, 0)), require_dir(&attrs(kind, 0))),
            (as_file, as_dir)
        );
    }
}
