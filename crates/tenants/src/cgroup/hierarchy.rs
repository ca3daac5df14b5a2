//! Finds the controllers, and a place under each for a node's tenants.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process;

use crate::errors::Step;

/// Under v2, the cgroup that the node lives in, beside its tenants' folder.
const NODE: &str = "node";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Controller {
    Memory,
    Cpu,
    CpuAccounting,
    Pids,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

impl Controller {
    const ALL: [Self; 4] = [Self::Memory, Self::Cpu, Self::CpuAccounting, Self::Pids];

    fn name(self, version: Version) -> &'static str {
        match (self, version) {
            (Self::Memory, _) => "memory",
            (Self::Cpu, _) | (Self::CpuAccounting, Version::V2) => "cpu",
            (Self::CpuAccounting, Version::V1) => "cpuacct",
            (Self::Pids, _) => "pids",
        }
    }
}

#[derive(Debug)]
pub(super) struct Hierarchy {
    pub(super) version: Version,
    pub(super) controllers: Vec<Controller>,
    /// Holds the tenants' cgroups, and exists only while there are any.
    pub(super) home: PathBuf,
}

impl Hierarchy {
    pub(super) fn make(&self, tenant: &str) -> io::Result<()> {
        fs::create_dir_all(self.home.join(tenant))?;
        match (self.version, self.home.parent()) {
            (Version::V2, Some(parent)) => {
                hand_down(parent, &self.controllers)?;
                hand_down(&self.home, &self.controllers)
            }
            _ => Ok(()),
        }
    }
}

/// A machine may have some controllers under v1, and others under v2.
pub(super) fn find(home: &str) -> io::Result<Vec<Hierarchy>> {
    let memberships = fs::read_to_string("/proc/self/cgroup").step("read /proc/self/cgroup")?;
    let mounts = fs::read("/proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mut missing = Controller::ALL.to_vec();
    let mut found = Vec::new();
    for mount in mounts.lines().filter_map(|line| Mount::parse(line, &memberships)) {
        let controllers: Vec<_> = missing.extract_if(.., |&mut wanted| mount.has(wanted)).collect();
        if !controllers.is_empty() {
            found.push((mount, controllers));
        }
    }
    if let Some(controller) = missing.first() {
        let why = format!("the {} controller is not available", controller.name(Version::V1));
        return Err(io::Error::new(ErrorKind::Unsupported, why));
    }
    let settle = |(mount, controllers): (Mount, Vec<_>)| {
        // An earlier node may have been started from another cgroup, and its tenants still run.
        let home = match search(&mount.top, home) {
            Some(earlier) => earlier,
            None => mount.choose_parent(&controllers)?.join(home),
        };
        Ok(Hierarchy { version: mount.version, controllers, home })
    };
    found.into_iter().map(settle).collect()
}

struct Mount {
    version: Version,
    controllers: Vec<String>,
    top: PathBuf,
    /// The cgroup of this process.
    own: PathBuf,
}

impl Mount {
    /// See proc_pid_mountinfo(5) and cgroups(7).
    fn parse(line: &str, memberships: &str) -> Option<Self> {
        let (place, kind) = line.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let (root, top) = (place.next()?, PathBuf::from(place.next()?));
        let (version, controllers) = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => (Version::V1, options.to_owned()),
            ["cgroup2", ..] => {
                (Version::V2, fs::read_to_string(top.join("cgroup.controllers")).ok()?)
            }
            _ => return None,
        };
        let controllers: Vec<_> = controllers.trim().split([',', ' ']).map(str::to_owned).collect();
        let own = memberships.lines().find_map(|line| {
            let (names, path) = line.split_once(':')?.1.split_once(':')?;
            let is_this = match version {
                Version::V1 => {
                    names.split(',').all(|name| controllers.iter().any(|own| own == name))
                }
                Version::V2 => names.is_empty(),
            };
            is_this.then_some(path)
        })?;
        let own = top.join(Path::new(own).strip_prefix(root).ok()?);
        own.is_dir().then_some(Self { version, controllers, top, own })
    }

    fn has(&self, controller: Controller) -> bool {
        self.controllers.iter().any(|name| name == controller.name(self.version))
    }

    /// Tenants go below the node's own cgroup, so that its limits hold for them too.
    ///
    /// Under v2, a cgroup that hands controllers down can have no processes itself, unless it is
    /// the machine's root. So the node moves into a leaf. Where it cannot, the tenants go to the top.
    fn choose_parent(&self, controllers: &[Controller]) -> io::Result<PathBuf> {
        if self.version == Version::V1 {
            return Ok(self.own.clone());
        }
        let is_in_leaf = self.own.ends_with(NODE) && self.own != self.top;
        let delegated = self.own.parent().filter(|_| is_in_leaf).unwrap_or(&self.own);
        // Without DelegateSubgroup=, systemd would put the next node into the service's own cgroup,
        // and fail for as long as tenants ran below it.
        let is_bare_service =
            !is_in_leaf && self.own.extension().is_some_and(|kind| kind == "service");
        if !is_bare_service && clear_way(delegated, controllers).is_ok() {
            return Ok(delegated.to_owned());
        }
        clear_way(&self.top, controllers)?;
        Ok(self.top.clone())
    }
}

/// Lets `cgroup` hand `controllers` down, stepping out of it if this process alone is in the way.
fn clear_way(cgroup: &Path, controllers: &[Controller]) -> io::Result<()> {
    let is_machines_root = !cgroup.join("cgroup.type").exists();
    let processes = if is_machines_root { Vec::new() } else { processes_in(cgroup)? };
    if processes == [process::id().cast_signed()] {
        fs::create_dir_all(cgroup.join(NODE))?;
        write(&cgroup.join(NODE), "cgroup.procs", process::id())?;
    } else if !processes.is_empty() {
        let why = format!(
            "{} has other processes; start the node in a cgroup below it",
            cgroup.display()
        );
        return Err(io::Error::new(ErrorKind::Unsupported, why));
    }
    hand_down(cgroup, controllers)
}

fn hand_down(cgroup: &Path, controllers: &[Controller]) -> io::Result<()> {
    let names = controllers.iter().map(|controller| format!("+{} ", controller.name(Version::V2)));
    write(cgroup, "cgroup.subtree_control", names.collect::<String>())
}

/// The folder called `name`, anywhere below `top`.
fn search(top: &Path, name: &str) -> Option<PathBuf> {
    let mut unseen = vec![top.to_owned()];
    while let Some(folder) = unseen.pop() {
        if folder.ends_with(name) {
            return Some(folder);
        }
        // Others' cgroups come and go meanwhile.
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unseen.extend(folders.map(|entry| entry.path()));
    }
    None
}

/// Empty also if there is no such cgroup.
pub(super) fn processes_in(cgroup: &Path) -> io::Result<Vec<i32>> {
    match fs::read_to_string(cgroup.join("cgroup.procs")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => Ok(listed?.lines().filter_map(|pid| pid.parse().ok()).collect()),
    }
}

pub(super) fn write(cgroup: &Path, file: &str, value: impl Display) -> io::Result<()> {
    let (path, value) = (cgroup.join(file), value.to_string());
    let written = File::options()
        .write(true)
        .open(&path)
        .and_then(|mut file| file.write_all(value.as_bytes()));
    written.step(format_args!("write {:?} to {}", value.trim(), path.display()))
}
