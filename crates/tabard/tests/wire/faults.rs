//! When the machine lets the server down, clients get a clear error, and never wrong data.

pub(crate) mod damage;
mod descriptors;
mod disks;
mod hanging;
mod state_folder;

use testkit::client::nfs3::{self, How, Nfs3, SetAttrs, Stable};
use testkit::client::nfs4::attrs::{Attrs, MODE};
use testkit::client::nfs4::{self, Nfs4, Open, Status, share};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::smb::status::{DISK_FULL, END_OF_FILE, UNEXPECTED_IO_ERROR};
use testkit::smb::{self, Create};

use crate::site::{Site, USER};

const OPTIONS: &str = "rw,smb=share";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Nfs3,
    Nfs4,
    Smb,
}

const WAYS: [Way; 3] = [Way::Nfs3, Way::Nfs4, Way::Smb];

/// How a write is made to last.
#[derive(Clone, Copy, Debug)]
enum Lasting {
    AtOnce,
    ByCommit,
}

/// An error of any protocol.
#[derive(Debug, PartialEq, Eq)]
enum Refusal {
    Full,
    Io,
    TryAgain,
    Other(String),
}

impl From<nfs3::Error> for Refusal {
    fn from(error: nfs3::Error) -> Self {
        match error {
            nfs3::Error::NoSpc => Self::Full,
            nfs3::Error::Io => Self::Io,
            nfs3::Error::Jukebox => Self::TryAgain,
            other => Self::Other(format!("{other:?}")),
        }
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        match status {
            Status::NOSPC => Self::Full,
            Status::IO => Self::Io,
            Status::DELAY => Self::TryAgain,
            other => Self::Other(format!("{other:?}")),
        }
    }
}

impl From<u32> for Refusal {
    fn from(status: u32) -> Self {
        match status {
            DISK_FULL => Self::Full,
            UNEXPECTED_IO_ERROR => Self::Io,
            other => Self::Other(format!("{other:#x}")),
        }
    }
}

/// A client of each protocol, as [`USER`], for files at the top of the export.
struct Clients {
    nfs3: Nfs3,
    nfs4: Nfs4,
    smb: smb::Client,
    root: nfs3::Handle,
}

impl Clients {
    /// The server must have the user `alice`.
    fn of(site: &Site) -> Self {
        let (nfs3, nfs4) = (site.client(USER), Nfs4::new(rpc(site), 2));
        let smb = smb::Client::on_share(&site.server, "alice", "share");
        Self { root: nfs3.mount(site.tree.path("")).unwrap(), nfs3, nfs4, smb }
    }

    /// Opens or creates a file, and returns how many bytes were acknowledged as stable.
    fn write(
        &mut self,
        (way, lasting): (Way, Lasting),
        name: &str,
        at: usize,
        data: &[u8],
    ) -> Result<usize, Refusal> {
        let at = at as u64;
        match way {
            Way::Nfs3 => {
                let (nfs, how) = (&self.nfs3, How::Unchecked(SetAttrs::mode(0o644)));
                let file = nfs.create(&self.root, name, how)?.handle;
                if let Lasting::AtOnce = lasting {
                    return Ok(nfs.write(&file, at, data, Stable::FileSync)?.count as usize);
                }
                let written = nfs.write(&file, at, data, Stable::Unstable)?;
                let is_kept = nfs.commit(&file)? == written.verifier;
                is_kept.then_some(written.count as usize).ok_or(Refusal::TryAgain)
            }
            Way::Nfs4 => {
                let open = Open::named(name, share::BOTH).unchecked(&Attrs::of(MODE, &0o644u32));
                let (nfs, opened) = (&self.nfs4, self.nfs4.open(&self.root4(), &open)?);
                let written = match lasting {
                    Lasting::AtOnce => nfs.write_stably(&opened.file, at, data).map(Some),
                    Lasting::ByCommit => {
                        nfs.write_unstably(&opened.file, at, data).and_then(|(count, verifier)| {
                            Ok((nfs.commit(&opened.file)? == verifier).then_some(count))
                        })
                    }
                };
                let closed = nfs.close(&opened);
                let count = written?.ok_or(Refusal::TryAgain)?;
                Ok(closed.map(|()| count)?)
            }
            Way::Smb => {
                let smb = &mut self.smb;
                let file = smb.create(&Create::to_write(name))?;
                let written = match lasting {
                    Lasting::AtOnce => smb.write_through(file, at, data),
                    Lasting::ByCommit => smb.write(file, at, data).and_then(|()| smb.flush(file)),
                };
                Ok(written.and(smb.close(file)).map(|()| data.len())?)
            }
        }
    }

    fn read(&mut self, way: Way, name: &str, at: usize, len: usize) -> Result<Vec<u8>, Refusal> {
        let (at, len) = (at as u64, len.try_into().unwrap());
        match way {
            Way::Nfs3 => Ok(self.nfs3.read(&self.nfs3.walk(&self.root, name)?, at, len)?.0),
            Way::Nfs4 => Ok(self.nfs4.read(&self.nfs4.walk(&self.root4(), name)?, at, len)?.0),
            Way::Smb => {
                let file = self.smb.create(&Create::to_read(name))?;
                let data = self.smb.read(file, at, len);
                self.smb.close(file)?;
                if data == Err(END_OF_FILE) { Ok(Vec::new()) } else { Ok(data?) }
            }
        }
    }

    /// Writes a line to a file of its own, and reads it back.
    fn try_out(&mut self, way: Way) -> Result<(), Refusal> {
        let (name, text) = (format!("{way:?}"), b"a line\n");
        assert_eq!(self.write((way, Lasting::ByCommit), &name, 0, text)?, text.len());
        assert_eq!(self.read(way, &name, 0, 100)?, text);
        Ok(())
    }

    fn root4(&self) -> nfs4::Handle {
        nfs4::Handle(self.root.0.clone())
    }
}

fn rpc(site: &Site) -> Client {
    Client::new(Route::to(site.server.address()), Auth::sys(USER, USER, &[]))
}

fn with_alice(site: Site) -> Site {
    site.server.add_user("alice", USER, USER);
    site
}
