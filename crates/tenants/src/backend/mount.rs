//! Which file system a folder is on, and whether it is mounted safely.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::Kind;
use crate::errors::refusal;

/// A line of proc_pid_mountinfo(5).
#[derive(Clone, Debug)]
pub(super) struct Mount {
    pub point: PathBuf,
    /// Which directory of the file system is there.
    pub root: PathBuf,
    pub source: String,
    file_system: String,
    options: Vec<String>,
}

impl Mount {
    pub(super) fn holding(path: &Path) -> io::Result<Self> {
        // So that it works on a mount that no longer answers.
        let id = statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::MNT_ID)?.stx_mnt_id;
        let table = fs::read("/proc/self/mountinfo")?;
        let start = format!("{id} ");
        let line = table.split(|byte| *byte == b'\n').find(|it| it.starts_with(start.as_bytes()));
        line.and_then(Self::parse).ok_or_else(|| io::Error::other("its mount is not listed"))
    }

    /// The one that holds as much of `path` as can be found.
    pub(super) fn nearest(path: &Path) -> Option<Self> {
        std::path::absolute(path).ok()?.ancestors().find_map(|part| Self::holding(part).ok())
    }

    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-")?;
        let text = |index: usize| Some(String::from_utf8_lossy(fields.get(index)?).into_owned());
        let options = format!("{},{}", text(5)?, text(dash + 3)?);
        Some(Self {
            point: OsString::from_vec(unescape(fields.get(4)?)).into(),
            root: OsString::from_vec(unescape(fields.get(3)?)).into(),
            source: text(dash + 2)?,
            file_system: text(dash + 1)?,
            options: options.split(',').map(str::to_owned).collect(),
        })
    }

    pub(super) fn kind(&self) -> Kind {
        match self.file_system.as_str() {
            "ceph" | "fuse.ceph-fuse" | "fuse.ceph" => Kind::Ceph,
            "fuse.glusterfs" => Kind::Gluster,
            _ => Kind::Plain,
        }
    }

    pub(super) fn is_fuse(&self) -> bool {
        self.file_system.split('.').next() == Some("fuse")
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let has = |option: &str| self.options.iter().any(|given| given == option);
        let is_fuse = self.is_fuse();
        Err(refusal(if has("ro") {
            "it is mounted read-only"
        } else if has("recover_session=clean") {
            "it would come back after it was fenced; mount it without recover_session=clean"
        } else if has("soft") || has("softerr") {
            "a soft mount drops writes when its server is slow; mount it with `hard`"
        } else if is_fuse && !has("allow_other") {
            "only root can use it; mount it with allow_other"
        } else if is_fuse && !has("default_permissions") {
            match self.kind() {
                Kind::Ceph => {
                    "the kernel must check permissions; give ceph-fuse --fuse_default_permissions=true"
                }
                Kind::Gluster => "the kernel must check permissions; mount it without `acl`",
                Kind::Plain => {
                    "the kernel must check permissions; mount it with default_permissions"
                }
            }
        } else {
            return Ok(());
        }))
    }
}

fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = field {
        let octal = rest.get(..3).filter(|_| *first == b'\\');
        let byte = octal.and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 8).ok());
        bytes.push(byte.unwrap_or(*first));
        field = &rest[if byte.is_some() { 3 } else { 0 }..];
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsafe_mounts_are_refused_with_their_mend() {
        let mount =
            |rest| Mount::parse(format!("7 1 0:4 / /v rw shared:1 - {rest}").as_bytes()).unwrap();
        for (rest, kind) in [
            ("ceph 192.0.2.1:/ rw,name=tabard,acl", Kind::Ceph),
            ("fuse.ceph-fuse ceph-fuse rw,default_permissions,allow_other", Kind::Ceph),
            ("fuse.glusterfs host:big rw,default_permissions,allow_other", Kind::Gluster),
            ("nfs4 host:/ rw,hard", Kind::Plain),
        ] {
            assert_eq!(mount(rest).kind(), kind);
            mount(rest).check().unwrap();
        }
        for (rest, mend) in [
            ("ceph 192.0.2.1:/ ro", "read-only"),
            ("ceph 192.0.2.1:/ rw,recover_session=clean", "without recover_session"),
            ("fuse.ceph-fuse ceph-fuse rw,allow_other", "--fuse_default_permissions=true"),
            ("fuse.glusterfs host:big rw,allow_other", "without `acl`"),
            ("fuse other rw,default_permissions", "with allow_other"),
            ("nfs4 host:/ rw,soft", "with `hard`"),
        ] {
            let why = mount(rest).check().unwrap_err().to_string();
            assert!(why.contains(mend), "{rest}: {why}");
        }
    }
}
