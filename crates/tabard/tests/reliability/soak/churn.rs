//! New files are made over NFSv3, heard of and read over SMB, delegated over NFSv4, and removed.

use testkit::client::nfs3::{Error, How, Position, SetAttrs, Stable};
use testkit::client::nfs4::{Callback, Callbacks, Delegation, Open, share};
use testkit::smb::command::CHANGE_NOTIFY;
use testkit::smb::status::{NOTIFY_ENUM_DIR, PENDING, SUCCESS};
use testkit::smb::{Client, Create, Fields, Handle, utf16};

use super::Rounds;
use super::site::{Site, undelayed};
use crate::{patiently, stamped};

const FILE_NAMES: u32 = 0x1;

pub(super) fn rounds(site: &Site) -> Rounds<'_> {
    let ((nfs3, root3), (nfs4, root4), mut smb) = (site.nfs3(), site.nfs4(2), site.smb());
    let (dir3, dir4) = (nfs3.walk(&root3, "churn").unwrap(), nfs4.walk(&root4, "churn").unwrap());
    let callbacks = Callbacks::back_channel(&nfs4, site.route());
    Box::new(move |random| {
        let (name, data) = (format!("{:x}", random.u64(..)), stamped(random.u64(..), 8192));
        let watched = smb.create(&Create::to_read("churn")).unwrap();
        let request = watch(&mut smb, watched).expect("nothing to tell yet");

        let file = nfs3.create(&dir3, &name, How::Guarded(SetAttrs::mode(0o644))).unwrap().handle;
        nfs3.write(&file, 0, &data, Stable::FileSync).unwrap();
        let heard = smb.reply_to(request);
        // A reload can leave the server unable to name what has changed.
        if heard.status != NOTIFY_ENUM_DIR {
            assert_eq!(heard.status, SUCCESS);
            assert!(heard.output()[12..].starts_with(&utf16(&name)), "another name was told");
            site.count("changes notified");
        }
        smb.close(watched).unwrap();
        let opened = smb.create(&Create::to_read(&format!(r"churn\{name}"))).unwrap();
        assert!(smb.read(opened, 0, 8192).unwrap() == data, "SMB reads other data");
        smb.close(opened).unwrap();

        let opened = undelayed(|| nfs4.open(&dir4, &Open::named(&name, share::READ)));
        assert!(nfs4.read(&opened.file, 0, 8192).unwrap().0 == data, "NFSv4 reads other data");
        nfs4.close(&opened).unwrap();
        let rename = || nfs3.rename(&dir3, &name, &dir3, "done");
        if let Delegation::Read { id, .. } = opened.granted.delegation {
            assert_eq!(rename(), Err(Error::Jukebox));
            while !matches!(callbacks.hear(), Callback::Recall(it, _) if it.other == id.other) {}
            nfs4.return_delegation(&opened.file, id).unwrap();
            site.count("delegations recalled");
        }
        patiently(rename).unwrap();
        let listed = nfs3.readdirplus(&dir3, Position::default(), 4096, 8192).unwrap().entries;
        let names =
            listed.iter().map(|entry| entry.name.as_str()).filter(|it| !it.starts_with('.'));
        assert_eq!(names.collect::<Vec<_>>(), ["done"]);
        patiently(|| nfs3.remove(&dir3, "done")).unwrap();
        assert_eq!(patiently(|| nfs3.getattr(&file)), Err(Error::Stale));
        site.count("files made and removed");
    })
}

/// Asks to hear of names in a directory and below it, and returns the request if it waits.
pub(super) fn watch(smb: &mut Client, dir: Handle) -> Option<u64> {
    let body = Fields::new().u16(32).u16(1).u32(4096).bytes(&dir).u32(FILE_NAMES).u32(0);
    let request = smb.send(CHANGE_NOTIFY, &body);
    (smb.first_reply_to(request).status == PENDING).then_some(request)
}
