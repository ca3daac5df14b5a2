//! GlusterFS's quotas, which only its own command can set, and only on a member of the pool.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::mount::Mount;
use crate::errors::{Step, refusal};
use crate::tool::Tool;

const GLUSTER: Tool = Tool { program: "gluster", package: "glusterfs-server" };
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct GlusterVolume {
    name: String,
    mount_point: PathBuf,
    /// Which of its directories is mounted.
    mounted: PathBuf,
}

impl GlusterVolume {
    /// The source is `HOST:VOLUME` or `HOST:/VOLUME`, and perhaps a directory after that.
    pub(super) fn of(mount: &Mount) -> Self {
        let (_, path) = mount.source.rsplit_once(':').unwrap_or_default();
        let path = path.trim_start_matches('/');
        let (name, below) = path.split_once('/').unwrap_or((path, ""));
        let bound = mount.root.strip_prefix("/").unwrap_or(&mount.root);
        let mounted = Path::new("/").join(below).join(bound);
        Self { name: name.into(), mount_point: mount.point.clone(), mounted }
    }

    /// Fails unless quotas are on and this machine may set them.
    pub(super) fn check(&self) -> io::Result<()> {
        let name = &self.name;
        let said = self.run(&["get", name, "features.quota"].map(OsStr::new));
        let said = said.step("ask Gluster; a node must be a member of its pool")?;
        if !String::from_utf8_lossy(&said).split_whitespace().any(|word| word == "on") {
            return Err(refusal(format!(
                "it has no quotas; run `gluster volume quota {name} enable`"
            )));
        }
        Ok(())
    }

    pub(super) fn limit(&self, directory: &Path, size: u64) -> io::Result<()> {
        self.quota("limit-usage", directory, Some(&size.to_string()))
    }

    pub(super) fn lift(&self, directory: &Path) -> io::Result<()> {
        self.quota("remove", directory, None)
    }

    fn quota(&self, verb: &str, directory: &Path, size: Option<&str>) -> io::Result<()> {
        let below = directory.strip_prefix(&self.mount_point).map_err(io::Error::other)?;
        let path = self.mounted.join(below);
        let mut arguments = Vec::from(["quota", &self.name, verb].map(OsStr::new));
        arguments.push(path.as_os_str());
        arguments.extend(size.map(OsStr::new));
        self.run(&arguments).map(drop)
    }

    /// The pool takes one command for a volume at a time, and refuses others meanwhile.
    fn run(&self, arguments: &[&OsStr]) -> io::Result<Vec<u8>> {
        let is_busy = |error: &io::Error| {
            ["Another transaction", "Locking failed"]
                .iter()
                .any(|it| error.to_string().contains(it))
        };
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut command = GLUSTER.command();
            command.args(["--mode=script", "volume"]).args(arguments);
            match GLUSTER.run_within(&mut command, PATIENCE) {
                Err(error) if is_busy(&error) && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                outcome => return outcome,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_volume_and_its_mounted_directory_are_read_from_the_mount() {
        for (root, source, mounted) in [
            ("/", "host:big", "/"),
            ("/", "2001:db8::1:/big/a", "/a"),
            ("/b", "host:/big/a", "/a/b"),
        ] {
            let line = format!("7 1 0:4 {root} /my\\040mount rw - fuse.glusterfs {source} rw");
            let expected = GlusterVolume {
                name: "big".into(),
                mount_point: "/my mount".into(),
                mounted: mounted.into(),
            };
            assert_eq!(GlusterVolume::of(&Mount::parse(line.as_bytes()).unwrap()), expected);
        }
    }
}
