//! Finding the upstream's ports, mounting its directory, and learning what it can do.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rpc::client::{self, Client, Pipeline, Procedure, WayBack};
use rpc::portmap::find_port;
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{AUTH_SYS, Auth, AuthSys, Refusal};
use vfs::{Attrs, Error, Name};

use super::ProxySettings;
use super::ids::Ids;
use super::wire::{self, FSINFO, GETACL, GETATTR, Handle, MNT, NFS, PATHCONF, VERSION};

const NFS_PORT: u16 = 2049;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Whatever the upstream claims. The most is what a record holds.
const MIN_TRANSFER: u32 = 512;
const MAX_TRANSFER: u32 = 1 << 20;

/// What is learnt once, and outlasts connections.
pub(super) struct Mounted {
    pub root: Handle,
    /// The root's `fs_id` and `file_id`.
    pub root_numbers: (u64, u64),
    pub ids: Ids,
    pub max_read: u32,
    pub max_write: u32,
    pub max_file_size: u64,
    pub max_links: u32,
    pub max_name_len: u32,
    pub has_acls: bool,
}

pub(super) struct Setback {
    /// `Delay`, unless the upstream answered and refused.
    pub error: Error,
    pub cause: String,
}

/// A connection to the upstream's NFS service.
pub(super) struct Reached {
    way: WayBack,
    port: u16,
    client: Client,
}

impl Setback {
    fn down(cause: impl ToString) -> Self {
        Self { error: Error::Delay, cause: cause.to_string() }
    }

    fn refused(what: &str, error: Error, cause: impl std::fmt::Display) -> Self {
        let mend = "it must export the path to this machine with `sec=sys`, and with `insecure` \
                    unless this server may bind ports below 1024";
        Self { error, cause: format!("it refused {what} ({cause}); {mend}") }
    }
}

impl Reached {
    /// A duplicate-request cache knows a client by its port too, so `from` is tried first.
    pub(super) fn new(settings: &ProxySettings, from: Option<u16>) -> Result<Self, Setback> {
        let addresses = (&*settings.host, 0).to_socket_addrs().map_err(Setback::down)?;
        let mut outcome = Err(Setback::down("its name has no address"));
        for peer in addresses {
            outcome = outcome.or_else(|_| Self::at(peer, settings.port, from));
        }
        outcome
    }

    fn at(peer: SocketAddr, port: Option<u16>, from: Option<u16>) -> Result<Self, Setback> {
        let any = if peer.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let way = WayBack { peer, local: SocketAddr::new(any, 0), over_udp: false };
        let port = port.or_else(|| find_port(way, NFS, VERSION, TIMEOUT).ok()).unwrap_or(NFS_PORT);
        let again = from.and_then(|from| way.connect_from(from, port, TIMEOUT).ok());
        let client = again.map_or_else(|| way.connect_reserved(port, TIMEOUT), Ok);
        let mut client = client.map_err(Setback::down)?;
        client.ping(NFS, VERSION).map_err(Setback::down)?;
        Ok(Self { way, port, client })
    }

    pub(super) fn into_pipeline(self) -> Result<Pipeline, Setback> {
        Pipeline::new(self.client, NFS, VERSION).map_err(Setback::down)
    }

    pub(super) fn mount(&mut self, settings: &ProxySettings) -> Result<Mounted, Setback> {
        let root = self.find_root(settings)?;
        let Attrs { fs_id, file_id, .. } = self.describe(GETATTR, &root, wire::attrs)?;
        let ([max_read, max_write], max_file_size) = self.describe(FSINFO, &root, |reply| {
            wire::post_op(reply)?;
            let mut most = || {
                let (most, _preferred, _multiple) = (reply.u32()?, reply.u32()?, reply.u32()?);
                Ok(most.clamp(MIN_TRANSFER, MAX_TRANSFER))
            };
            let transfers = [most()?, most()?];
            let (_preferred_page, max_file_size) = (reply.u32()?, reply.u64()?);
            Ok((transfers, max_file_size.min(vfs::extent::MAX_OFFSET)))
        })?;
        let (max_links, max_name_len) = self.describe(PATHCONF, &root, |reply| {
            wire::post_op(reply)?;
            Ok((reply.u32()?, reply.u32()?.min(Name::MAX_LEN.try_into().map_err(|_| Garbage)?)))
        })?;
        let ask_for_acl = |out: &mut Encoder| {
            out.opaque(root.as_bytes());
            out.u32(super::acl::BOTH);
        };
        // A server that keeps ACLs has one for every file. Ganesha answers, but may keep none.
        let has_entries = |reply: &mut Decoder| {
            let (_attrs, _mask) = (wire::post_op(reply)?, reply.u32()?);
            Ok(reply.u32()? > 0)
        };
        let has_acls = match call(&mut self.client, GETACL, ask_for_acl, has_entries) {
            Err(client::Error::Io(error)) => return Err(Setback::down(error)),
            Ok(Err(Error::Delay)) => return Err(Setback::down(Error::Delay)),
            answer => matches!(answer, Ok(Ok(true))),
        };
        let server = SocketAddr::new(self.way.peer.ip().to_canonical(), self.port);
        Ok(Mounted {
            root,
            root_numbers: (fs_id, file_id),
            ids: Ids::new(settings, server, &root),
            max_read,
            max_write,
            max_file_size,
            max_links,
            max_name_len,
            has_acls,
        })
    }

    /// rpcbind may speak for another server than the one on a stated port, so that is asked first.
    fn find_root(&mut self, settings: &ProxySettings) -> Result<Handle, Setback> {
        let mount = |client: &mut Client| {
            let path = |out: &mut Encoder| out.opaque(settings.path.as_os_str().as_bytes());
            call(client, MNT, path, |reply| {
                let (root, count) = (Handle::decode(reply)?, reply.u32()?);
                let mut flavours = (0..count).map_while(|_| reply.u32().ok());
                Ok((root, count == 0 || flavours.any(|flavour| flavour == AUTH_SYS)))
            })
        };
        let way = self.way;
        let mount_at = |port| mount(&mut way.connect_reserved(port, TIMEOUT)?);
        let registered = || find_port(way, MNT.program, VERSION, TIMEOUT);
        let answer = match (settings.mount_port, settings.port) {
            (Some(port), _) => mount_at(port),
            (None, None) => registered().map_or_else(|_| mount(&mut self.client), mount_at),
            (None, Some(_)) => match mount(&mut self.client) {
                Err(client::Error::Refused(Refusal::NoSuchProgram)) => {
                    mount_at(registered().map_err(|_| {
                        Setback::down("its MOUNT port is unknown; add `?mountport=N`")
                    })?)
                }
                answer => answer,
            },
        };
        match judge("MOUNT", answer)? {
            (root, true) => Ok(root),
            (_, false) => Err(Setback::refused("MOUNT", Error::Denied, "it takes no AUTH_SYS")),
        }
    }

    fn describe<T>(
        &mut self,
        procedure: Procedure,
        root: &Handle,
        results: impl FnOnce(&mut Decoder) -> Result<T, Garbage>,
    ) -> Result<T, Setback> {
        let answer = call(&mut self.client, procedure, |out| out.opaque(root.as_bytes()), results);
        judge("to describe the directory", answer)
    }
}

type Answer<T> = Result<vfs::Result<T>, client::Error>;

/// As root, like mount(8). None of these calls minds being squashed.
fn call<T>(
    client: &mut Client,
    procedure: Procedure,
    args: impl FnOnce(&mut Encoder),
    results: impl FnOnce(&mut Decoder) -> Result<T, Garbage>,
) -> Answer<T> {
    let root = AuthSys::new(0, 0, &[]).map_or(Auth::None, Auth::Sys);
    client.call(procedure, &root, args, |reply| wire::outcome(reply, |reply| results(reply)))
}

fn judge<T>(what: &str, answer: Answer<T>) -> Result<T, Setback> {
    match answer {
        Ok(Ok(results)) => Ok(results),
        Ok(Err(error @ Error::NotFound)) => Err(Setback::refused(what, error, error)),
        Ok(Err(error @ (Error::Denied | Error::NotPermitted))) => {
            Err(Setback::refused(what, Error::Denied, error))
        }
        Err(client::Error::Refused(why @ Refusal::Auth(_))) => {
            Err(Setback::refused(what, Error::Denied, why))
        }
        Ok(Err(error)) => Err(Setback::down(format!("it failed {what}: {error}"))),
        Err(error) => Err(Setback::down(format!("it failed {what}: {error}"))),
    }
}
