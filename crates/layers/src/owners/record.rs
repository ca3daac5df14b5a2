//! The value of `user.containers.override_stat`: `UID:GID:MODE[:TYPE]`, with the mode in octal.
//!
//! The format is that of Podman's storage library, which has no version. A type that is not known
//! here makes the record unreadable.

use std::fmt;

use vfs::{Attrs, Device, Kind, Ownership, mode};

pub(super) const NAME: &[u8] = b"containers.override_stat";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub ownership: Ownership,
    pub kind: Kind,
    pub device: Device,
}

impl Record {
    pub(super) fn of(attrs: &Attrs) -> Self {
        Self { ownership: attrs.ownership(), kind: attrs.kind, device: attrs.device }
    }

    /// `real` is the kind of the node that carries it. A regular file may stand for any kind but a
    /// directory.
    pub(super) fn parse(value: &[u8], real: Kind) -> Option<Self> {
        let mut fields =
            str::from_utf8(value).ok()?.trim_end_matches(['\0', '\r', '\n']).split(':');
        let mut id = || fields.next()?.parse().ok().filter(|id| *id != u32::MAX);
        let (uid, gid) = (id()?, id()?);
        let mode = u32::from_str_radix(fields.next()?, 8).ok()? & mode::ALL;
        let mut words = fields.next().unwrap_or("file").split('-');
        let kind = match words.next()? {
            // The library writes `file` wherever its caller has named no type.
            "file" | "dir" => real,
            _ if real != Kind::File => return None,
            "symlink" => Kind::Symlink,
            "pipe" => Kind::Fifo,
            "socket" => Kind::Socket,
            "block" => Kind::BlockDevice,
            "char" => Kind::CharDevice,
            _ => return None,
        };
        let device = match kind {
            Kind::BlockDevice | Kind::CharDevice => {
                Device { major: words.next()?.parse().ok()?, minor: words.next()?.parse().ok()? }
            }
            _ => Device::default(),
        };
        Some(Self { ownership: Ownership { uid, gid, mode }, kind, device })
    }

    /// Stands in for one that cannot be read. It admits only root, who can mend it.
    pub(super) fn closed(kind: Kind) -> Self {
        Self { ownership: Ownership { uid: 0, gid: 0, mode: 0 }, kind, device: Device::default() }
    }

    pub(super) fn over(&self, real: &Attrs) -> Attrs {
        Attrs { kind: self.kind, device: self.device, ..real.owned(self.ownership) }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Ownership { uid, gid, mode }, Device { major, minor }) = (self.ownership, self.device);
        write!(f, "{uid}:{gid}:{mode:04o}:")?;
        match self.kind {
            Kind::File => f.write_str("file"),
            Kind::Directory => f.write_str("dir"),
            Kind::Symlink => f.write_str("symlink"),
            Kind::Fifo => f.write_str("pipe"),
            Kind::Socket => f.write_str("socket"),
            Kind::BlockDevice => write!(f, "block-{major}-{minor}"),
            Kind::CharDevice => write!(f, "char-{major}-{minor}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn again(value: &str, real: Kind) -> Option<String> {
        Record::parse(value.as_bytes(), real).map(|record| record.to_string())
    }

    #[test]
    fn old_and_new_forms_are_read() {
        for value in ["0:0:0644:file", "7:8:4755:symlink", "1:2:0600:char-1-3", "1:2:0000:pipe"] {
            assert_eq!(again(value, Kind::File).unwrap(), value);
        }
        assert_eq!(again("1:2:755", Kind::Directory).unwrap(), "1:2:0755:dir");
        assert_eq!(again("1:2:0755:file", Kind::Directory).unwrap(), "1:2:0755:dir");
        assert_eq!(again("1:2:100644\r\n", Kind::File).unwrap(), "1:2:0644:file");
    }

    #[test]
    fn nothing_else_is() {
        for bad in ["", "1:2", "a:2:0", "1:2:8", "4294967295:0:0", "1:2:0:door", "1:2:0:block-1"] {
            assert_eq!(again(bad, Kind::File), None, "{bad}");
        }
        assert_eq!(again("1:2:0777:symlink", Kind::Directory), None);
    }
}
