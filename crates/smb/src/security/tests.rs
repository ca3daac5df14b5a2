use proptest::prelude::*;
use vfs::permission::allows;
use vfs::{Acl, Attrs, Caller, Kind, Rights};

use super::descriptor::{Ace, Dacl, Descriptor, Inherit};
use super::evaluation::allowed;
use super::from_posix::Posix;
use super::sid::Sid;
use crate::opens::Access;
use crate::status::Status;
use crate::wire::Writer;

const RIGHTS: [(Rights, Access); 3] = [
    (Rights::READ, Access::READ_DATA),
    (Rights::WRITE, Access::WRITE_DATA),
    (Rights::EXECUTE, Access::EXECUTE),
];

/// A directory of user 1 and group 1.
fn attrs(mode: u32) -> Attrs {
    Attrs {
        kind: Kind::Directory,
        mode,
        links: 1,
        uid: 1,
        gid: 1,
        size: 0,
        used: 0,
        device: Default::default(),
        fs_id: 0,
        file_id: 0,
        atime: Default::default(),
        mtime: Default::default(),
        ctime: Default::default(),
        birth: None,
    }
}

/// Calls `judge` with what POSIX and Windows say of each right, for users in every set of groups.
fn compare(acl: &Acl, dacl: &Dacl, judge: impl Fn(u32, bool, bool)) {
    for (uid, set) in (1..5).flat_map(|uid| (0..8).map(move |set| (uid, set))) {
        let groups: Vec<u32> = (1..4).filter(|gid| set >> (gid - 1) & 1 == 1).collect();
        let applies = |ace: &&Ace| match ace.sid {
            _ if !ace.is_effective() => false,
            Sid::User(user) => user == uid,
            Sid::Group(gid) => groups.contains(&gid),
            _ => true,
        };
        let windows = allowed(dacl.listed().iter().filter(applies));
        let caller = Caller { uid, gid: 99, groups: &groups };
        for (right, access) in RIGHTS {
            judge(
                uid,
                allows(&caller, &attrs(acl.mode()), Some(acl), right),
                windows.contains(access),
            );
        }
    }
}

fn any_acl() -> impl Strategy<Value = Acl> {
    let rights = || (0..8_u32).prop_map(Rights::from_bits_truncate);
    let named = || prop::collection::btree_map(1..4_u32, rights(), 0..3).prop_map(Vec::from_iter);
    (0..0o1000_u32, named(), named(), rights()).prop_map(|(mode, users, groups, mask)| {
        let mask = (!users.is_empty() || !groups.is_empty()).then_some(mask);
        Acl { users, groups, mask, ..Acl::from_mode(mode) }
    })
}

fn any_dacl() -> impl Strategy<Value = Dacl> {
    let sid = prop_oneof![
        (1..4_u32).prop_map(Sid::User),
        (1..4_u32).prop_map(Sid::Group),
        Just(Sid::Everyone)
    ];
    let ace =
        (any::<bool>(), 0..32_u8, 0..64_u32, sid).prop_map(|(allows, flags, bits, sid)| Ace {
            allows,
            inherit: Inherit::from_bits_truncate(flags),
            access: Access::from_bits_truncate(bits),
            sid,
        });
    prop::collection::vec(ace, 0..8).prop_map(|aces| Dacl { aces: Some(aces), ..Dacl::default() })
}

fn encode(descriptor: &Descriptor) -> Vec<u8> {
    let mut bytes = Vec::new();
    descriptor.write(&mut Writer::new(&mut bytes));
    bytes
}

proptest! {
    #[test]
    fn a_shown_descriptor_says_what_posix_does(access in any_acl()) {
        let posix = Posix { access, default: None };
        let dacl = posix.descriptor(&attrs(0)).dacl.unwrap();
        compare(&posix.access, &dacl, |_, posix, windows| assert_eq!(posix, windows));
        let again = Posix::within(&dacl, &attrs(0)).access;
        compare(&again, &dacl, |_, posix, windows| assert_eq!(posix, windows));
    }

    #[test]
    fn a_set_descriptor_gives_nobody_but_the_owner_more_than_it_says(dacl in any_dacl()) {
        let acl = Posix::within(&dacl, &attrs(0)).access;
        compare(&acl, &dacl, |uid, posix, windows| assert!(uid == 1 || windows || !posix));
    }

    #[test]
    fn a_descriptor_reads_back_and_a_part_of_one_does_not(dacl in any_dacl(), cut in 1..20_usize) {
        let descriptor = Descriptor { owner: Some(Sid::User(5)), group: None, dacl: Some(dacl) };
        let bytes = encode(&descriptor);
        prop_assert_eq!(Descriptor::read(&bytes), Ok(descriptor));
        prop_assert!(Descriptor::read(&bytes[..bytes.len() - cut]).is_err());
    }
}

#[test]
fn every_mode_comes_back_as_it_was() {
    for mode in 0..0o1000 {
        let posix = Posix { access: Acl::from_mode(mode), default: Some(Acl::from_mode(!mode)) };
        let dacl = posix.descriptor(&attrs(mode)).dacl.unwrap();
        assert_eq!(Posix::within(&dacl, &attrs(mode)), posix, "{mode:o}");
    }
}

#[test]
fn an_entry_that_cannot_be_enforced_is_refused() {
    let sid = Sid::Other(5, [21, 1, 2, 3, 1001].into());
    let ace = Ace { allows: false, inherit: Inherit::empty(), access: Access::READ_DATA, sid };
    let dacl = Dacl { aces: Some(vec![ace]), ..Dacl::default() };
    assert_eq!(super::setting::check_denials(dacl.listed()), Err(Status::NONE_MAPPED));
    for (authority, parts) in [(5, &[7][..]), (5, &[32, 546]), (5, &[64, 10]), (12, &[1, 2, 3])] {
        let ace = Ace { sid: Sid::Other(authority, parts.into()), ..dacl.listed()[0].clone() };
        assert_eq!(super::setting::check_denials(&[ace]), Err(Status::NONE_MAPPED), "{parts:?}");
    }
    let mut bytes = encode(&Descriptor { dacl: Some(dacl), ..Descriptor::default() });
    // ACCESS_DENIED_CALLBACK_ACE_TYPE
    bytes[28] = 0x0A;
    assert_eq!(Descriptor::read(&bytes), Err(Status::INVALID_ACL));
}

#[test]
fn a_descriptor_has_only_so_many_entries() {
    let ace = Ace {
        allows: true,
        inherit: Inherit::empty(),
        access: Access::READ_DATA,
        sid: Sid::Everyone,
    };
    let refusal = |count| {
        let dacl = Dacl { aces: Some(vec![ace.clone(); count]), ..Dacl::default() };
        Descriptor::read(&encode(&Descriptor { dacl: Some(dacl), ..Descriptor::default() })).err()
    };
    assert_eq!([512, 513].map(refusal), [None, Some(Status::INVALID_ACL)]);
}
