//! Ids for a server in a virtual machine, which come from its host.
//!
//! virtiofs shows inode numbers but no generation or time of birth, so a guest cannot tell a file from
//! a deleted one that had its number. It therefore asks a program on the host that sees the same paths.
//! That gives the very ids that a server on the host would, and so handles outlast a move in or out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use vfs::{Error, NodeId, Result, Time};

use super::descriptor;
use super::region::Region;
use super::stat::Stat;

/// A rename can come between the guest's look at a path and the host's.
const ATTEMPTS: usize = 8;
/// The kernel's limit, less the zero at the end.
const MAX_PATH_BYTES: usize = 4095;
const MAX_REMEMBERED: usize = 65_536;
/// Once a change time is this many seconds old, no new file can be given it.
const SETTLED_AFTER: i64 = 2;

static HOST: OnceLock<Line> = OnceLock::new();

pub(super) struct Line {
    port: Mutex<File>,
    /// Of the host's region.
    pub tag: u64,
    /// By inode number. What was told is good for as long as the file has that change time.
    remembered: Mutex<HashMap<u64, (Time, Told)>>,
}

/// What never changes of a file, and only the host knows.
#[derive(Clone, Copy)]
pub(super) struct Told {
    pub id: NodeId,
    pub birth: Option<Time>,
}

/// To a path: whether it was found, then its inode number, its id, its time of birth, and its
/// change time if that is settled.
type Answer = [u64; 8];
const NO_TIME: [u64; 2] = [0, u64::MAX];

/// From now on, this process's local files get their ids from [`tell_ids`], at the port's other end.
pub fn ask_for_ids(mut port: File) -> io::Result<()> {
    let [_, tag, ..] = exchange(&mut port, b"")?;
    HOST.get_or_init(|| Line { port: Mutex::new(port), tag, remembered: Mutex::default() });
    Ok(())
}

/// Answers a guest until it hangs up. Only files on the file system of `volume` have an answer.
pub fn tell_ids(volume: &Path, mut guest: impl Read + Write) -> io::Result<()> {
    let top = descriptor::open_directory(volume)?;
    let region = Stat::of(&top).and_then(|stat| Region::of_root(top.as_fd(), &stat));
    let region = region.map_err(io::Error::other)?;
    loop {
        let mut length = [0; 2];
        match guest.read_exact(&mut length) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            read => read?,
        }
        let mut path = vec![0; u16::from_le_bytes(length).into()];
        guest.read_exact(&mut path)?;
        let answer = match &path[..] {
            b"" => [1, region.tag, 0, 0, 0, 0, 0, 0],
            path => look_up(&region, OsStr::from_bytes(path)).unwrap_or_default(),
        };
        guest.write_all(answer.map(u64::to_le_bytes).as_flattened())?;
    }
}

/// `None` unless this process is in a guest.
pub(super) fn line() -> Option<&'static Line> {
    HOST.get()
}

impl Line {
    /// Of `name` in `dir`, or of `dir` itself if `name` is empty.
    pub(super) fn ask(&self, dir: BorrowedFd, name: &[u8], stat: &Stat) -> Result<Told> {
        let (number, ctime) = (stat.inode.number, stat.attrs.ctime);
        if let Some((_, told)) = self.remembered.lock().get(&number).filter(|it| it.0 == ctime) {
            return Ok(*told);
        }
        for _ in 0..ATTEMPTS {
            let mut path = descriptor::last_location(dir)?;
            if !name.is_empty() {
                path.extend([b"/", name].concat());
            }
            if path.len() > MAX_PATH_BYTES {
                return Err(Error::NameTooLong);
            }
            let answer = exchange(&mut self.port.lock(), &path).map_err(|_| Error::Io)?;
            let [is_found, found, first, second, born, born_nanos, changed, changed_nanos] = answer;
            if (is_found, found) == (1, number) {
                let told =
                    Told { id: NodeId::from_pair(first, second), birth: time(born, born_nanos) };
                if time(changed, changed_nanos) == Some(ctime) {
                    self.remember(number, ctime, told);
                }
                return Ok(told);
            }
            let now = Stat::at(dir, name)?;
            if now.inode != stat.inode || now.attrs.links == 0 {
                return Err(Error::NotFound);
            }
        }
        Err(Error::Delay)
    }

    fn remember(&self, number: u64, ctime: Time, told: Told) {
        let mut remembered = self.remembered.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(number, (ctime, told));
    }
}

fn exchange(port: &mut File, path: &[u8]) -> io::Result<Answer> {
    let length = u16::try_from(path.len()).map_err(io::Error::other)?;
    port.write_all(&[&length.to_le_bytes(), path].concat())?;
    let mut answer = [[0; 8]; _];
    port.read_exact(answer.as_flattened_mut())?;
    Ok(answer.map(u64::from_le_bytes))
}

fn look_up(region: &Region, path: &OsStr) -> Option<Answer> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs().cast_signed();
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let stat = Stat::of(&file).ok().filter(|stat| region.holds(stat))?;
    let (first, second) = region.identify(file.as_fd(), b"", &stat).ok()?.id.to_pair()?;
    let settled = Some(stat.attrs.ctime).filter(|ctime| ctime.secs <= now - SETTLED_AFTER);
    let [[born, born_nanos], [changed, changed_nanos]] = [stat.attrs.birth, settled]
        .map(|time| time.map_or(NO_TIME, |it| [it.secs.cast_unsigned(), it.nanos.into()]));
    Some([1, stat.inode.number, first, second, born, born_nanos, changed, changed_nanos])
}

fn time(secs: u64, nanos: u64) -> Option<Time> {
    Some(Time { secs: secs.cast_signed(), nanos: nanos.try_into().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_asked_about_no_path_longer_than_the_kernel_takes() {
        let dir = File::open("/dev").unwrap();
        let port = Mutex::new(File::open("/dev/null").unwrap());
        let (line, stat) =
            (Line { port, tag: 0, remembered: Mutex::default() }, Stat::of(&dir).unwrap());
        let ask = |len| line.ask(dir.as_fd(), &vec![b'x'; len - "/dev/".len()], &stat).err();
        // The port cannot be written to, so a question that is sent is an I/O error.
        assert_eq!([4095, 4096].map(ask), [Some(Error::Io), Some(Error::NameTooLong)]);
    }
}
