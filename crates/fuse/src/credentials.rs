//! Who is behind a request.
//!
//! A request names a user, a group and a thread. The thread's other groups are read from `/proc`
//! each time, since it can change them between any two calls.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use fuser::{Errno, Request};
use sys::credentials::{act_as_server, server};
use vfs::Caller;

/// Room for Linux's 65,536 groups.
const MAX_STATUS_BYTES: u64 = 1 << 20;
const USUAL_STATUS_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Credentials {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Asker {
    User(Credentials),
    /// A driver has run into the mount that it serves.
    ThisProcess,
}

impl Credentials {
    pub(crate) fn of_server() -> Self {
        Self { uid: server().uid, gid: server().gid, groups: server().groups.clone() }
    }

    pub(crate) fn caller(&self) -> Caller<'_> {
        Caller { uid: self.uid, gid: self.gid, groups: &self.groups }
    }
}

impl From<Caller<'_>> for Credentials {
    fn from(Caller { uid, gid, groups }: Caller) -> Self {
        Self { uid, gid, groups: groups.into() }
    }
}

impl Asker {
    pub(crate) fn of(request: &Request) -> Result<Self, Errno> {
        let (uid, gid) = request.uid().zip(request.gid()).ok_or(Errno::EACCES)?;
        let bare = Credentials { uid, gid, groups: Vec::new() };
        // The kernel has no number for a thread outside this process's PID namespace.
        if request.pid() == 0 {
            return Ok(Self::User(bare));
        }
        // With `hidepid`, the user whom this thread last acted as cannot see the others.
        let read = || read_status(request.pid());
        match read().or_else(|_| act_as_server().and_then(|()| read())) {
            Ok(status) => Self::from_status(&status, bare).ok_or(Errno::EIO),
            Err(_) if uid == server().uid => Ok(Self::User(Credentials::of_server())),
            Err(_) => Err(Errno::EACCES),
        }
    }

    fn from_status(status: &[u8], mut credentials: Credentials) -> Option<Self> {
        let numbers = |field: &[u8]| -> Option<Vec<u32>> {
            let line = status.split(|byte| *byte == b'\n').find_map(|it| it.strip_prefix(field))?;
            str::from_utf8(line).ok()?.split_ascii_whitespace().map(|it| it.parse().ok()).collect()
        };
        if numbers(b"Tgid:")? == [std::process::id()] {
            return Some(Self::ThisProcess);
        }
        // Otherwise the kernel is acting for someone else on that thread, as overlayfs does.
        if numbers(b"Uid:")?.contains(&credentials.uid) {
            credentials.groups = numbers(b"Groups:")?;
        }
        Some(Self::User(credentials))
    }
}

thread_local! {
    /// The last asker's status file. Opening it costs more than reading it. It stays tied to that
    /// thread, and fails once the thread has gone, whoever has its number by then.
    static LAST_ASKER: Cell<Option<(u32, File)>> = const { Cell::new(None) };
}

fn read_status(thread: u32) -> io::Result<Vec<u8>> {
    let mut status = vec![0; USUAL_STATUS_BYTES];
    let kept = LAST_ASKER.take().filter(|(last, _)| *last == thread);
    let file = match kept.map(|(_, file)| (file.read_at(&mut status, 0), file)) {
        Some((Ok(len @ 1..USUAL_STATUS_BYTES), file)) => {
            status.truncate(len);
            file
        }
        _ => {
            status.clear();
            let file = File::open(format!("/proc/{thread}/status"))?;
            (&file).take(MAX_STATUS_BYTES).read_to_end(&mut status)?;
            file
        }
    };
    LAST_ASKER.set(Some((thread, file)));
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(uid: u32, groups: &[u32]) -> Credentials {
        Credentials { uid, gid: 1, groups: groups.into() }
    }

    #[test]
    fn groups_count_only_for_the_user_that_the_thread_is() {
        let status = b"Name:\t\xffGroups: 0\nTgid:\t0\nUid:\t5\t6\t6\t6\nGroups:\t20 30 \n";
        for (uid, groups) in [(5, &[20, 30][..]), (6, &[20, 30]), (7, &[])] {
            let asker = Asker::from_status(status, user(uid, &[]));
            assert_eq!(asker, Some(Asker::User(user(uid, groups))));
        }
        assert_eq!(Asker::from_status(b"Tgid:\t0\nUid:\t5\n", user(5, &[])), None);
    }

    #[test]
    fn a_kept_status_file_tells_the_present() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let thread = child.id();
        let is_dead = || read_status(thread).map(|it| it.windows(6).any(|word| word == b"zombie"));
        assert!(!is_dead().unwrap());
        child.kill().unwrap();
        while !is_dead().unwrap() {
            std::thread::yield_now();
        }
        child.wait().unwrap();
        assert!(is_dead().is_err());
    }

    #[test]
    fn this_process_is_recognised() {
        let status = read_status(std::process::id()).unwrap();
        assert_eq!(Asker::from_status(&status, user(5, &[])), Some(Asker::ThisProcess));
    }
}
