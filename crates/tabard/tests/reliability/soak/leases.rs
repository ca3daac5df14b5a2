//! An SMB client caches a write, and an NFS client must get to read it.

use testkit::client::nfs4::{Open, Status, share};
use testkit::smb::Create;
use testkit::smb::claims::{Claims, EVERYTHING};

use super::Rounds;
use super::site::{Site, undelayed};
use crate::stamped;

pub(super) fn rounds(site: &Site) -> Rounds<'_> {
    let (mut smb, (nfs, root)) = (site.smb(), site.nfs4(1));
    Box::new(move |random| {
        let (file, granted) = smb.lease(Create::to_write("leased"));
        // The server may grant less, and does while it changes a file that hashes alike.
        if granted != EVERYTHING {
            return smb.close(file).unwrap();
        }
        let open = Open::named("leased", share::READ);
        assert_eq!(nfs.open(&root, &open).err(), Some(Status::DELAY));

        let (kept, data) = (smb.hear_break(), stamped(random.u64(..), 4096));
        smb.write(file, 0, &data).unwrap();
        smb.acknowledge(kept);
        let opened = undelayed(|| nfs.open(&root, &open));
        assert!(undelayed(|| nfs.read(&opened.file, 0, 4096)).0 == data, "a cached write is lost");
        nfs.close(&opened).unwrap();
        smb.close(file).unwrap();
        site.count("leases broken");
    })
}
