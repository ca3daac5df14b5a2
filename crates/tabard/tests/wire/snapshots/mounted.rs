//! What programs see in a mounted snapshot while its publisher and its mirror act.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::io::Errno;
use rustix::process::{Pid, kill_process};
use testkit::{Conduct, Signal, isolated, wait_for};

use super::mirrored::Mirrored;
use crate::site::TABARD;

/// `$WEB` on `mnt`, with its log in `log`.
struct Mounted {
    child: Child,
    site: Mirrored,
}

impl Mounted {
    /// `script` publishes.
    fn new(script: &str) -> Self {
        let site = Mirrored::new();
        site.run(&format!("mkdir mnt; echo 'snapshots.refresh = \"1s\"' > config; {script}"));
        let log = File::create(site.path("log")).unwrap();
        let child = (Command::new(TABARD).current_dir(site.path("")))
            .args(["--state", "client", "--config", "config", "mount", &site.address(), "mnt"])
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mounted = Self { child, site };
        mounted.wait_for_log("mounted ");
        mounted
    }

    fn path(&self, name: &str) -> PathBuf {
        self.site.path("mnt").join(name)
    }

    fn read(&self, name: &str) -> Result<String, Option<Errno>> {
        fs::read_to_string(self.path(name)).map_err(|error| errno(&error))
    }

    fn wait_to_read(&self, name: &str, expected: Result<&str, Errno>) {
        let expected = expected.map(String::from).map_err(Some);
        wait_for(&format!("{name}: {expected:?}"), || (self.read(name) == expected).then_some(()));
    }

    fn wait_for_log(&self, text: &str) {
        let log = || fs::read_to_string(self.site.path("log")).unwrap();
        wait_for(text, || log().contains(text).then_some(()));
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}

fn errno(error: &io::Error) -> Option<Errno> {
    Errno::from_io_error(error)
}

#[test]
fn an_open_file_keeps_its_version_while_directories_follow_roots_and_keys() {
    isolated(|| {
        let fill = |word| {
            format!("head -n 750000 <(yes {word}) > dir/d/large; touch -d 2020-02-02 dir/d{{,/*}}")
        };
        let mount = Mounted::new(&format!("mkdir dir/d; {}; publish dir", fill("old")));
        let mut held = File::open(mount.path("d/large")).unwrap();
        held.read_exact(&mut [0; 4]).unwrap();
        let dir = File::open(mount.path("d")).unwrap();
        assert_eq!(mount.read("d/added"), Err(Some(Errno::NOENT)));

        mount.site.run(&format!(
            "tabard key new next; tabard key rotate key next --to repo; mv next key
            echo here > dir/d/added; {}; publish dir",
            fill("new")
        ));
        mount.wait_to_read("d/added", Ok("here\n"));
        mount.wait_for_log("following the change of key");
        rustix::fs::statat(&dir, "added", rustix::fs::AtFlags::empty()).unwrap();
        let is_new = || mount.read("d/large").unwrap() == "new\n".repeat(750_000);
        wait_for("the new version", || is_new().then_some(()));
        assert!(io::read_to_string(&held).unwrap() == "old\n".repeat(749_999));

        mount.site.run("tabard key revoke key --to repo");
        mount.wait_to_read("d/added", Err(Errno::IO));
        mount.wait_for_log("is revoked");
    });
}

#[test]
fn a_bad_mirror_or_an_expiry_is_an_io_error_and_passes() {
    isolated(|| {
        let mount = Mounted::new("mkdir dir/d; echo text > dir/d/f; publish dir");
        fs::metadata(mount.path("d")).unwrap();
        for conduct in [Conduct::Alter, Conduct::Truncate, Conduct::Flood, Conduct::Withhold] {
            mount.site.mirror.spoil("objects/", conduct);
            for name in ["file", "d/f", "d/absent"] {
                assert_eq!(mount.read(name), Err(Some(Errno::IO)), "{name}");
            }
            let listing = fs::read_dir(mount.path("d")).and_then(Iterator::collect);
            assert_eq!(
                listing.map(|all: Vec<_>| all.len()).map_err(|e| errno(&e)),
                Err(Some(Errno::IO))
            );
        }
        mount.wait_for_log(&format!("mirror {}", mount.site.mirror.url()));
        mount.site.mirror.spoil("", Conduct::Honest);
        mount.wait_to_read("d/f", Ok("text\n"));
        assert_eq!(mount.read("d/absent"), Err(Some(Errno::NOENT)));

        mount.site.run("publish --renew --valid 1s");
        mount.wait_to_read("d/f", Err(Errno::IO));
        mount.wait_for_log("expired");
        mount.site.run("publish --renew --valid 1h");
        mount.wait_to_read("d/f", Ok("text\n"));
    });
}
