//! Reloads that rebuild the busy export's layers, and put a new export in the place of the last.

use std::fs;
use std::os::unix::fs::chown;

use testkit::client::nfs3::{Error, How, SetAttrs};
use testkit::smb::{Client, Create};

use super::Rounds;
use super::site::{OPTIONS, Site};
use crate::USER;

/// None changes what the clients may do.
const LAYERS: [&str; 4] =
    ["", ",cloak_list=uid +000 1 -1", ",range_map=id 1000 1099 map 1000", ",bandwidth=1G"];

pub(super) fn rounds(site: &Site) -> Rounds<'_> {
    let ((nfs, _), mut last, mut number) = (site.nfs3(), None, 0);
    Box::new(move |random| {
        number += 1;
        let busy = format!("{} 127.0.0.1({OPTIONS}{})", site.data().display(), LAYERS[number % 4]);
        if number % 5 == 0 {
            site.server.write_exports(&format!("{busy}\n{} *(no_such_option)", site.top()));
            assert_eq!(site.server.run(&["reload"]).status.code(), Some(2));
            return site.count("reloads refused");
        }
        let (share, is_writable) = (format!("extra-{number}"), random.bool());
        let (extra, access) =
            (format!("{}/{share}", site.top()), if is_writable { "rw" } else { "ro" });
        fs::create_dir(&extra).and_then(|()| chown(&extra, Some(USER), Some(USER))).unwrap();
        site.server.reload(&format!("{busy}\n{extra} 127.0.0.1({access},insecure,smb={share})"));

        let root = nfs.mount(&extra).unwrap();
        let made = nfs.create(&root, "file", How::Guarded(SetAttrs::mode(0o644)));
        assert_eq!(made.err(), (!is_writable).then_some(Error::RoFs));
        let mut smb = Client::on_share(&site.server, "alice", &share);
        assert_eq!(smb.create(&Create::to_read("file")).is_ok(), is_writable);
        if let Some(gone) = last.replace(root) {
            assert_eq!(nfs.getattr(&gone), Err(Error::Stale));
        }
        site.count("reloads");
    })
}
