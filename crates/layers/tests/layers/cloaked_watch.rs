use vfs::Watch;
use vfs::conformance::Actor;
use vfs::watch::Interest;

use crate::{Disk, memory, owners_only, user};

#[test]
fn a_watcher_hears_only_how_its_own_view_changes() {
    let disk = Disk::new();
    for store in [memory(), disk.fs.clone()] {
        let fs = owners_only(&store);
        let [joe, ezk] = [1, 2].map(|uid| Actor::new(&*fs, user(uid, uid)));
        let root = Actor::new(&*store, user(0, 0));
        joe.file("old secret", 0o666);
        ezk.file("old", 0o600);
        let watch = &mut Watch::new(Interest::Everything, 100, None);
        let mut heard = || ezk.hear("", watch).unwrap();
        assert_eq!(heard(), "");

        joe.dir("secret dir", 0o777);
        joe.file("secret", 0o666);
        joe.write("secret", 0, b"x").unwrap();
        joe.rename("secret", "renamed secret").unwrap();
        joe.remove("old secret").unwrap();
        joe.remove("secret dir").unwrap();
        assert_eq!(heard(), "");

        ezk.rename("old", "new").unwrap();
        ezk.write("new", 0, b"x").unwrap();
        ezk.dir("dir", 0o700);
        assert_eq!(heard(), "renamed old new, data new, added dir/");
        root.remove("dir").unwrap();
        root.chown("new", 1).unwrap();
        root.chown("renamed secret", 2).unwrap();
        assert_eq!(heard(), "removed dir/, removed new, added renamed secret");
        root.rename("new", "renamed secret").unwrap();
        assert_eq!(heard(), "removed renamed secret");
    }
}
