//! Which file system a folder is on, and whether it is mounted safely.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::Kind;
use crate::tool::refusal;

/// A line of proc_pid_mountinfo(5).
#[derive(Clone, Debug)]
pub(super) struct Mount {
    pub point: PathBuf,
    pub source: String,
    file_system: String,
    options: Vec<String>,
}

impl Mount {
    pub(super) fn holding(path: &Path) -> io::Result<Self> {
        let id = statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id;
        let table = fs::read("/proc/self/mountinfo")?;
        let start = format!("{id} ");
        let line = table.split(|byte| *byte == b'\n').find(|it| it.starts_with(start.as_bytes()));
        line.and_then(Self::parse).ok_or_else(|| io::Error::other("its mount is not listed"))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-")?;
        let text = |index: usize| Some(String::from_utf8_lossy(fields.get(index)?).into_owned());
        let options = format!("{},{}", text(5)?, text(dash + 3)?);
        Some(Self {
            point: OsString::from_vec(unescape(fields.get(4)?)).into(),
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

    pub(super) fn check(&self) -> io::Result<()> {
        if self.options.iter().any(|option| option == "ro") {
            return Err(refusal("it is mounted read-only"));
        }
        Ok(())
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
