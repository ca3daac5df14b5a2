//! Between the server's types and the interface's. What goes `out` to a plug-in is trusted. What
//! comes `in` is `None` if it is impossible.

use plugin::{Edit, Event, Id, Lock, Set};
use rustix::io::Errno;
use vfs::extent::MAX_OFFSET;
use vfs::watch::Change;
use vfs::{
    Attrs, ByteRange, Caller, Device, Error, Kind, LockMode, Name, New, Node, NodeId, SetAttrs,
    SetTime, Time, XattrEdit,
};

/// The namespace of the extended attributes that are served.
pub(crate) const USER: &[u8] = b"user.";

pub(crate) fn error_out(error: Error) -> plugin::Error {
    use plugin::Error as Out;
    match error {
        Error::NotFound => Out::NOT_FOUND,
        Error::Denied => Out::DENIED,
        Error::NotPermitted => Out::NOT_PERMITTED,
        Error::Exists => Out::EXISTS,
        Error::NotDirectory => Out::NOT_DIRECTORY,
        Error::IsDirectory => Out::IS_DIRECTORY,
        Error::NotEmpty => Out::NOT_EMPTY,
        Error::Invalid => Out::INVALID,
        Error::NameTooLong => Out::NAME_TOO_LONG,
        Error::TooLarge => Out::TOO_LARGE,
        Error::TooManyLinks => Out::TOO_MANY_LINKS,
        Error::CrossDevice => Out::CROSS_DEVICE,
        Error::NoSpace => Out::NO_SPACE,
        Error::OverQuota => Out::OVER_QUOTA,
        Error::ReadOnly => Out::READ_ONLY,
        Error::Unsupported => Out::UNSUPPORTED,
        Error::Stale => Out::STALE,
        Error::BadCookie => Out::BAD_COOKIE,
        Error::Changed => Out::CHANGED,
        Error::Locked => Out::LOCKED,
        Error::NoAttribute => Out::NO_ATTRIBUTE,
        Error::Delay => Out::DELAY,
        Error::Io => Out::IO,
    }
}

pub(crate) fn error_in(error: plugin::Error) -> Error {
    match error {
        plugin::Error::BAD_COOKIE => Error::BadCookie,
        plugin::Error::CHANGED => Error::Changed,
        plugin::Error::LOCKED => Error::Locked,
        plugin::Error::NO_ATTRIBUTE => Error::NoAttribute,
        plugin::Error::DEFAULT => Error::Unsupported,
        plugin::Error(number @ 1..4096) => Errno::from_raw_os_error(number).into(),
        _ => Error::Io,
    }
}

pub(crate) fn caller_out(Caller { uid, gid, groups }: Caller) -> plugin::Caller {
    plugin::Caller::new(uid, gid, groups)
}

pub(crate) fn id_out(id: &NodeId) -> Id {
    Id::new(id.as_bytes())
}

pub(crate) fn id_in(id: &Id) -> Option<NodeId> {
    NodeId::new(id.as_bytes()).filter(|id| !id.as_bytes().is_empty())
}

/// The attributes in the server's ids, whatever the layers above have made of them.
pub(crate) fn stored(node: &Node) -> Attrs {
    node.attrs.owned(node.stored())
}

pub(crate) fn node_out(node: &Node) -> plugin::Node {
    plugin::Node { id: id_out(&node.id), attrs: attrs_out(&stored(node)) }
}

fn time_out(Time { secs, nanos }: Time) -> plugin::Time {
    plugin::Time { secs, nanos }
}

fn time_in(plugin::Time { secs, nanos }: plugin::Time) -> Option<Time> {
    (nanos < Time::NANOS_PER_SEC).then_some(Time { secs, nanos })
}

fn kind_out(kind: Kind) -> plugin::Kind {
    match kind {
        Kind::File => plugin::Kind::FILE,
        Kind::Directory => plugin::Kind::DIRECTORY,
        Kind::Symlink => plugin::Kind::SYMLINK,
        Kind::BlockDevice => plugin::Kind::BLOCK_DEVICE,
        Kind::CharDevice => plugin::Kind::CHAR_DEVICE,
        Kind::Socket => plugin::Kind::SOCKET,
        Kind::Fifo => plugin::Kind::FIFO,
    }
}

fn kind_in(kind: plugin::Kind) -> Option<Kind> {
    Some(match kind {
        plugin::Kind::FILE => Kind::File,
        plugin::Kind::DIRECTORY => Kind::Directory,
        plugin::Kind::SYMLINK => Kind::Symlink,
        plugin::Kind::BLOCK_DEVICE => Kind::BlockDevice,
        plugin::Kind::CHAR_DEVICE => Kind::CharDevice,
        plugin::Kind::SOCKET => Kind::Socket,
        plugin::Kind::FIFO => Kind::Fifo,
        _ => return None,
    })
}

pub(crate) fn attrs_out(attrs: &Attrs) -> plugin::Attrs {
    let &Attrs { mode, links, uid, gid, size, used, fs_id, file_id, .. } = attrs;
    plugin::Attrs {
        kind: kind_out(attrs.kind),
        mode,
        uid,
        gid,
        major: attrs.device.major,
        minor: attrs.device.minor,
        links,
        size,
        used,
        file_id,
        fs_id,
        atime: time_out(attrs.atime),
        mtime: time_out(attrs.mtime),
        ctime: time_out(attrs.ctime),
        birth: time_out(attrs.birth.unwrap_or_default()),
    }
}

pub(crate) fn attrs_in(attrs: &plugin::Attrs) -> Option<Attrs> {
    let &plugin::Attrs { mode, uid, gid, major, minor, links, size, used, file_id, fs_id, .. } =
        attrs;
    // An owner of -1 would be the caller who gave no identity.
    if mode > vfs::mode::ALL || size > MAX_OFFSET || uid == u32::MAX || gid == u32::MAX {
        return None;
    }
    Some(Attrs {
        kind: kind_in(attrs.kind)?,
        mode,
        links,
        uid,
        gid,
        size,
        used,
        device: Device { major, minor },
        fs_id,
        file_id,
        atime: time_in(attrs.atime)?,
        mtime: time_in(attrs.mtime)?,
        ctime: time_in(attrs.ctime)?,
        birth: Some(time_in(attrs.birth)?).filter(|birth| *birth != Time::default()),
    })
}

pub(crate) fn set_out(set: &SetAttrs) -> Set {
    let mut which = 0;
    let mut number = |value: Option<u32>, bit| value.inspect(|_| which |= bit).unwrap_or(0);
    let (mode, uid) = (number(set.mode, Set::MODE), number(set.uid, Set::UID));
    let gid = number(set.gid, Set::GID);
    let size = set.size.inspect(|_| which |= Set::SIZE).unwrap_or(0);
    let mut now = None;
    let mut time = |time, bit, now_bit| {
        let (bits, time) = match time {
            None => (0, Time::default()),
            Some(SetTime::To(time)) => (bit, time),
            Some(SetTime::Now) => (bit | now_bit, *now.get_or_insert_with(Time::now)),
        };
        which |= bits;
        time_out(time)
    };
    let atime = time(set.atime, Set::ATIME, Set::ATIME_IS_NOW);
    let mtime = time(set.mtime, Set::MTIME, Set::MTIME_IS_NOW);
    Set { which, mode, uid, gid, size, atime, mtime }
}

/// What lies below judges the values, as it does a client's.
pub(crate) fn set_in(set: &Set) -> SetAttrs {
    let time = |plugin::Time { secs, nanos }, bit, now_bit| {
        let time = if set.has(now_bit) { SetTime::Now } else { SetTime::To(Time { secs, nanos }) };
        set.has(bit).then_some(time)
    };
    SetAttrs {
        mode: set.has(Set::MODE).then_some(set.mode),
        uid: set.has(Set::UID).then_some(set.uid),
        gid: set.has(Set::GID).then_some(set.gid),
        size: set.has(Set::SIZE).then_some(set.size),
        atime: time(set.atime, Set::ATIME, Set::ATIME_IS_NOW),
        mtime: time(set.mtime, Set::MTIME, Set::MTIME_IS_NOW),
    }
}

pub(crate) fn new_out<'a>(new: New<'a>, set: &SetAttrs) -> plugin::New<'a> {
    let (Device { major, minor }, target) = match new {
        New::BlockDevice(device) | New::CharDevice(device) => (device, &b""[..]),
        New::Symlink(target) => (Device::default(), target),
        _ => Default::default(),
    };
    let (kind, target) = (kind_out(new.kind()), target.into());
    plugin::New { kind, major, minor, target, set: set_out(set) }
}

pub(crate) fn new_in<'a>(new: &plugin::New<'a>) -> Option<New<'a>> {
    let device = Device { major: new.major, minor: new.minor };
    Some(match kind_in(new.kind)? {
        Kind::File => New::File,
        Kind::Directory => New::Directory,
        Kind::Symlink => New::Symlink(new.target.into()),
        Kind::BlockDevice => New::BlockDevice(device),
        Kind::CharDevice => New::CharDevice(device),
        Kind::Socket => New::Socket,
        Kind::Fifo => New::Fifo,
    })
}

pub(crate) fn edit_out(edit: XattrEdit<'_>) -> (&[u8], Edit) {
    match edit {
        XattrEdit::Set(value) => (value, Edit::SET),
        XattrEdit::Create(value) => (value, Edit::CREATE),
        XattrEdit::Replace(value) => (value, Edit::REPLACE),
        XattrEdit::Remove => (b"", Edit::REMOVE),
    }
}

pub(crate) fn edit_in(value: &[u8], edit: Edit) -> Option<XattrEdit<'_>> {
    Some(match edit {
        Edit::SET => XattrEdit::Set(value),
        Edit::CREATE => XattrEdit::Create(value),
        Edit::REPLACE => XattrEdit::Replace(value),
        Edit::REMOVE => XattrEdit::Remove,
        _ => return None,
    })
}

pub(crate) fn lock_out(ByteRange { first, last }: ByteRange, mode: Option<LockMode>) -> Lock {
    let mode = match mode {
        None => plugin::LockMode::UNLOCKED,
        Some(LockMode::Shared) => plugin::LockMode::SHARED,
        Some(LockMode::Exclusive) => plugin::LockMode::EXCLUSIVE,
    };
    Lock { mode, first, last }
}

pub(crate) fn lock_in(&Lock { mode, first, last }: &Lock) -> Option<(ByteRange, Option<LockMode>)> {
    let mode = match mode {
        plugin::LockMode::UNLOCKED => None,
        plugin::LockMode::SHARED => Some(LockMode::Shared),
        plugin::LockMode::EXCLUSIVE => Some(LockMode::Exclusive),
        _ => return None,
    };
    (first <= last).then_some((ByteRange { first, last }, mode))
}

pub(crate) fn change_out(event: &vfs::watch::Event) -> plugin::Change<'_> {
    let (what, old_name) = match &event.change {
        Change::Added => (Event::ADDED, None),
        Change::MovedIn => (Event::MOVED_IN, None),
        Change::Removed => (Event::REMOVED, None),
        Change::Renamed { from } => (Event::RENAMED, Some(&**from)),
        Change::Data => (Event::DATA, None),
        Change::Attributes => (Event::ATTRIBUTES, None),
    };
    let (name, old_name) = ((*event.name).into(), old_name.unwrap_or_default().into());
    plugin::Change { event: what, is_dir: event.is_dir, name, old_name, ..Default::default() }
}

pub(crate) fn change_in(change: &plugin::Change) -> Option<vfs::watch::Event> {
    let name = |name: &[u8]| Name::new(name).ok().map(|name| name.as_bytes().into());
    let what = match change.event {
        Event::ADDED => Change::Added,
        Event::MOVED_IN => Change::MovedIn,
        Event::REMOVED => Change::Removed,
        Event::RENAMED => Change::Renamed { from: name(&change.old_name)? },
        Event::DATA => Change::Data,
        Event::ATTRIBUTES => Change::Attributes,
        _ => return None,
    };
    Some(vfs::watch::Event::new(what, name(&change.name)?, change.is_dir))
}

/// Keeps the figures in the order that clients count on.
pub(crate) fn with_usage(volume: vfs::Volume, usage: plugin::Usage) -> vfs::Volume {
    let free_bytes = usage.free_bytes.min(usage.total_bytes);
    vfs::Volume {
        total_bytes: usage.total_bytes,
        free_bytes,
        available_bytes: usage.available_bytes.min(free_bytes),
        total_files: usage.total_files,
        free_files: usage.free_files.min(usage.total_files),
        ..volume
    }
}
