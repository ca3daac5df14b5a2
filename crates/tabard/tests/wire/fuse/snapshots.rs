//! Snapshots, as programs see them through the kernel and its caches.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use testkit::{Conduct, MockMirror, isolated, wait_for};

use super::Mount;
use crate::site::{TABARD, Tree};

const FLAGS: &str = "--to repo --state ../publisher";

/// The folder `tree`, published to `repo` and served by a mirror.
struct Published {
    tree: Tree,
    mirror: MockMirror,
    address: String,
}

impl Published {
    fn new(script: &str) -> Self {
        let tree = Tree::new("mkdir tree; printf '[snapshots]\\nrefresh = \"1s\"' > config.toml");
        let mirror = MockMirror::start(tree.path("repo"));
        let address =
            format!("{}.repo@{}", tree.sh(&format!("{TABARD} key new key")), mirror.url());
        let published = Self { tree, mirror, address };
        published.change(script);
        published
    }

    fn change(&self, script: &str) {
        self.tree.sh(&format!("(cd tree; {script})"));
        self.run("publish tree --key key");
    }

    fn run(&self, arguments: &str) {
        self.tree.sh(&format!("{TABARD} {arguments} {FLAGS}"));
    }

    fn mount(&self, more: &str) -> Mount<'_> {
        let command = format!("$TABARD mount {} ../mnt --config config.toml", self.address);
        Mount::start(&self.tree, &format!("{command} {more} 2> log"))
    }

    fn read(&self, name: &str) -> Result<String, Option<Errno>> {
        let read = fs::read_to_string(self.tree.path("../mnt").join(name));
        read.map_err(|error| Errno::from_io_error(&error))
    }

    fn wait_to_read(&self, name: &str, expected: Result<&str, Errno>) {
        let expected = expected.map(String::from).map_err(Some);
        wait_for(&format!("{expected:?}"), || (self.read(name) == expected).then_some(()));
    }
}

fn start_of(file: &File) -> Result<[u8; 3], Option<Errno>> {
    let mut bytes = [0; 3];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes).map_err(|it| Errno::from_io_error(&it))
}

#[test]
fn open_files_keep_their_version_and_directories_follow_a_new_root() {
    isolated(|| {
        let it = Published::new("mkdir d; printf old > d/f; printf old > d/gone");
        let mount = it.mount("-o rw");
        let [file, gone, dir] = ["d/f", "d/gone", "d"]
            .map(|name| File::open(it.tree.path("../mnt").join(name)).unwrap());
        assert_eq!(it.read("d/added"), Err(Some(Errno::NOENT)));

        // Neither the size nor the time tells the kernel that the file is another.
        it.change("mv d/gone d/added; printf new > f; touch -r d/f f; mv f d/f");
        it.wait_to_read("d/f", Ok("new"));
        it.wait_to_read("d/added", Ok("old"));
        it.wait_to_read("d/gone", Err(Errno::NOENT));
        assert_eq!([start_of(&file), start_of(&gone)], [Ok(*b"old"); 2]);
        let held = format!("/proc/{}/fd/{}", std::process::id(), dir.as_raw_fd());
        assert_eq!(mount.sh(&format!("cd {held}; ls; cat f")), "added\nf\nnew");
        assert!(mount.sh("! touch d/f 2>&1").ends_with("Read-only file system"));
        drop((file, gone, dir));
        drop(mount);

        assert_eq!(it.mount("--serial 1").sh("ls d; cat d/f"), "f\ngone\nold");
    });
}

#[test]
fn a_bad_mirror_gives_io_errors_that_the_kernel_does_not_keep() {
    isolated(|| {
        let it = Published::new("mkdir d; printf one > f; printf two > d/f; printf 333 > g");
        let mount = it.mount("");
        mount.sh("ls");
        for conduct in [Conduct::Alter, Conduct::Withhold] {
            it.mirror.spoil("objects", conduct);
            for name in ["f", "d/f", "d/absent"] {
                assert_eq!(it.read(name), Err(Some(Errno::IO)), "{name}");
            }
            assert!(mount.sh("! ls d 2>&1").ends_with("Input/output error"));
        }
        assert!(it.tree.sh("cat log").contains(&format!("mirror {}: objects/", it.mirror.url())));

        it.mirror.behave(|_| Conduct::Honest);
        assert_eq!(mount.sh("cat f d/f; test ! -e d/absent"), "onetwo");
        drop(mount);

        it.mirror.spoil("objects", Conduct::Alter);
        assert_eq!(it.mount("--mirror file://$TOP/export/repo").sh("cat g"), "333");
    });
}

#[test]
fn a_mount_follows_a_new_key_and_a_revocation_ends_even_cached_reads() {
    isolated(|| {
        let it = Published::new("printf one > f");
        let _mount = it.mount("");
        it.tree.sh(&format!("{TABARD} key new next; printf two > tree/f"));
        it.run("key rotate key next");
        it.run("publish tree --key next");
        it.wait_to_read("f", Ok("two"));

        let file = File::open(it.tree.path("../mnt/f")).unwrap();
        assert_eq!(start_of(&file), Ok(*b"two"));
        it.run("key revoke next");
        it.wait_to_read("f", Err(Errno::IO));
        wait_for("an error", || (start_of(&file) == Err(Some(Errno::IO))).then_some(()));
    });
}

#[test]
fn an_expired_mount_works_again_once_it_is_renewed() {
    isolated(|| {
        let it = Published::new("printf one > f");
        let _mount = it.mount("");
        let file = File::open(it.tree.path("../mnt/f")).unwrap();
        assert_eq!(start_of(&file), Ok(*b"one"));
        it.run("publish --renew --key key --valid 3s");
        wait_for("the end", || (start_of(&file) == Err(Some(Errno::IO))).then_some(()));
        assert!(it.tree.sh("cat log").contains("expired"));
        it.run("publish --renew --key key --valid 1h");
        wait_for("the renewal", || (start_of(&file) == Ok(*b"one")).then_some(()));
    });
}

#[test]
fn layers_apply_to_a_snapshot_whatever_another_user_has_read() {
    isolated(|| {
        let it = Published::new("printf one > f; printf two > program; chmod +x program");
        it.mount("-o 'cloak_list = uid -001 0'").python(
            r#"
for _ in range(2):
    same((sorted(os.listdir()), get("program")), (["f", "program"], b"two"))
    with user(1000):
        same((os.listdir(), get("f")), (["f"], b"one")), fails(ENOENT, os.stat, "program")
"#,
        );
    });
}

#[test]
fn a_snapshot_that_cannot_be_read_is_not_mounted_and_the_mirror_is_named() {
    isolated(|| {
        let it = Published::new("true");
        it.mirror.spoil("root", Conduct::Withhold);
        let command = format!("{TABARD} mount {} tree --state ../state", it.address);
        let said = it.tree.sh(&format!("{command} 2>&1 || echo $?; ! mountpoint -q tree"));
        assert!(said.contains(&format!("mirror {}: root", it.mirror.url())), "{said}");
        assert!(said.ends_with("it answers 404 Not Found\n1"), "{said}");
    });
}
