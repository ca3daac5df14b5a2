//! Reaching into a tenant's state folder. The tenant owns all that is there, so no link is
//! followed, only the expected kind of file is opened, and size and time are bounded.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use crate::disk::by_descriptor;
use crate::errors::unless_absent;
use crate::folder::Folder;
use crate::name::Name;
use crate::sandbox::{Log, printable};
use crate::vm::RELAY;
use crate::volume::Volume;

/// Room for the status of a server with 100,000 exports.
const MAX_REPLY_BYTES: usize = 16 << 20;

pub struct Contact {
    state: PathBuf,
}

impl Contact {
    /// `state` is the node's folder. The node need not be running.
    pub fn find(state: &Path, name: &Name) -> io::Result<Self> {
        let folder = Folder::of(state, name);
        folder.path().metadata().map(|_| Self::of(&folder))
    }

    pub(crate) fn of(folder: &Folder) -> Self {
        Self { state: Volume::root_below(&folder.state().mount_point) }
    }

    pub(crate) fn in_guest(state: PathBuf) -> Self {
        Self { state }
    }

    /// Sends `order` to one of the tenant's sockets, and returns the line that it answers with.
    pub fn ask(&self, socket: &str, order: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
        self.ask_briefly(socket, order, patience, MAX_REPLY_BYTES)
    }

    /// The same, for an answer of at most `max_bytes`.
    pub fn ask_briefly(
        &self,
        socket: &str,
        order: &[u8],
        patience: Duration,
        max_bytes: usize,
    ) -> io::Result<Vec<u8>> {
        let deadline = Instant::now() + patience;
        let left = || match deadline.saturating_duration_since(Instant::now()) {
            Duration::ZERO => Err(io::Error::from(ErrorKind::WouldBlock)),
            left => Ok(Some(left)),
        };
        let exchange = || {
            // Only the warden of a virtual machine listens there.
            let mut stream = match self.connect(RELAY, patience) {
                Ok(mut relay) => relay.write_all(format!("{socket}\n").as_bytes()).map(|()| relay),
                Err(error) if error.kind() == ErrorKind::WouldBlock => Err(error),
                Err(_) => self.connect(socket, patience),
            }?;
            // A timeout starts anew whenever a long write gets a little further.
            for piece in order.chunks(4096) {
                stream.set_write_timeout(left()?)?;
                stream.write_all(piece)?;
            }
            let (mut reply, mut piece) = (Vec::new(), [0; 16 << 10]);
            while !reply.ends_with(b"\n") {
                stream.set_read_timeout(left()?)?;
                match stream.read(&mut piece) {
                    Ok(0) => return Err(io::Error::other("it hung up")),
                    Ok(length) if reply.len() + length > max_bytes => {
                        return Err(io::Error::other("its answer is too long"));
                    }
                    Ok(length) => reply.extend_from_slice(&piece[..length]),
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(reply)
        };
        exchange().map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                io::Error::new(ErrorKind::TimedOut, format!("it was silent for {patience:?}"))
            }
            _ => error,
        })
    }

    /// The last lines of the tenant's log, made safe to print.
    pub fn log(&self, lines: usize) -> io::Result<Vec<String>> {
        let mut newest_first = Vec::new();
        for name in [Log::NEWER, Log::OLDER] {
            let wanted = lines - newest_first.len();
            if wanted > 0 {
                let text = unless_absent(self.read_end(name))?.unwrap_or_default();
                let found = text.rsplit(|byte| *byte == b'\n').filter(|line| !line.is_empty());
                newest_first.extend(found.take(wanted).map(printable));
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    /// The timeout also ends the wait for a tenant that accepts nobody.
    fn connect(&self, socket: &str, patience: Duration) -> io::Result<UnixStream> {
        let pinned = self.pin(socket, FileType::Socket)?;
        let stream =
            socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&stream, Timeout::Send, Some(patience))?;
        connect(&stream, &SocketAddrUnix::new(by_descriptor(pinned.as_fd()))?)?;
        Ok(stream.into())
    }

    /// Does not wait for a lease that the tenant holds on the file.
    fn read_end(&self, name: &str) -> io::Result<Vec<u8>> {
        let pinned = self.pin(name, FileType::RegularFile)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(open(by_descriptor(pinned.as_fd()), flags, Mode::empty())?);
        let length = file.metadata()?.len();
        let start = length.saturating_sub(Log::MAX_FILE_BYTES);
        let mut text = vec![0; usize::try_from(length - start).map_err(io::Error::other)?];
        let read = file.read_at(&mut text, start)?;
        text.truncate(read);
        Ok(text)
    }

    fn pin(&self, name: &str, kind: FileType) -> io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let top = open(&self.state, flags | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?;
        let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let pinned = openat2(top, name, flags, Mode::empty(), within)?;
        if FileType::from_raw_mode(fstat(&pinned)?.st_mode) != kind {
            return Err(io::Error::other(format!("its {name} is not the usual kind of file")));
        }
        Ok(pinned)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn folder() -> (tempfile::TempDir, Contact) {
        let top = tempfile::tempdir().unwrap();
        let state = top.path().join("state");
        fs::create_dir(&state).unwrap();
        (top, Contact { state })
    }

    #[test]
    fn the_log_is_read_from_both_files_escaped_and_only_at_its_end() {
        let (_top, contact) = folder();
        assert_eq!(contact.log(5).unwrap(), [""; 0]);
        fs::write(contact.state.join(Log::OLDER), "one\ntwo\n").unwrap();
        fs::write(contact.state.join(Log::NEWER), "three\x1b[2J\n").unwrap();
        assert_eq!(contact.log(2).unwrap(), ["two", "three\\u{1b}[2J"]);
        let huge = File::create(contact.state.join(Log::NEWER)).unwrap();
        huge.write_all_at(b"\nlast\n", 1 << 40).unwrap();
        assert_eq!(contact.log(1).unwrap(), ["last"]);
    }

    #[test]
    fn no_link_is_followed_and_no_pipe_is_opened() {
        let (top, contact) = folder();
        fs::write(top.path().join("secret"), "secret\n").unwrap();
        let outside = UnixListener::bind(top.path().join("control")).unwrap();
        symlink("../secret", contact.state.join(Log::NEWER)).unwrap();
        symlink("../control", contact.state.join("control")).unwrap();
        symlink("..", contact.state.join("up")).unwrap();
        assert!(contact.log(1).is_err());
        for socket in ["control", "up/control"] {
            assert!(contact.ask(socket, b"\n", Duration::from_millis(10)).is_err());
        }
        outside.set_nonblocking(true).unwrap();
        assert_eq!(outside.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

        fs::remove_file(contact.state.join(Log::NEWER)).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, contact.state.join(Log::NEWER), Mode::RUSR).unwrap();
        assert!(contact.log(1).unwrap_err().to_string().contains("not the usual kind"));
    }

    #[test]
    fn an_answer_without_end_is_given_up() {
        let (_top, contact) = folder();
        let listener = UnixListener::bind(contact.state.join("control")).unwrap();
        let replies = [(1 << 16, Duration::ZERO), (1, Duration::from_millis(1))];
        std::thread::spawn(move || {
            for (length, pause) in replies {
                let (mut stream, _) = listener.accept().unwrap();
                while stream.write_all(&vec![b'x'; length]).is_ok() {
                    std::thread::sleep(pause);
                }
            }
        });
        let ask = |patience| contact.ask("control", b"\n", patience).unwrap_err();
        assert_eq!(ask(testkit::PATIENCE).to_string(), "its answer is too long");
        assert_eq!(ask(Duration::from_millis(50)).kind(), ErrorKind::TimedOut);
    }

    #[test]
    fn an_answer_has_a_largest_size() {
        let (_top, contact) = folder();
        let listener = UnixListener::bind(contact.state.join("control")).unwrap();
        let sizes = [MAX_REPLY_BYTES, MAX_REPLY_BYTES + 1];
        std::thread::spawn(move || {
            for size in sizes {
                let (mut stream, _) = listener.accept().unwrap();
                stream.read_exact(&mut [0]).unwrap();
                stream.write_all(&[&vec![b'x'; size - 1], &b"\n"[..]].concat()).ok();
            }
        });
        let answers = sizes.map(|_| contact.ask("control", b"\n", testkit::PATIENCE).is_ok());
        assert_eq!(answers, [true, false]);
    }
}
