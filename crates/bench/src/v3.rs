//! NFSv3 and its MOUNT protocol (RFC 1813).

use std::net::SocketAddr;
use std::time::Duration;

use rpc::client::{Procedure, WayBack};
use rpc::portmap::find_port;
use rpc::xdr::{Decoder, Garbage};

use crate::call::{
    Action, Answer, Attributes, Call, DIRECTORY_MODE, FILE_MODE, File, Kind, LINK_TARGET,
    MAX_HANDLE,
};
use crate::error::{Cause, Error, Outcome, ensure};
use crate::listing::{Entry, Page};
use crate::options::Options;
use crate::patience::patiently;
use crate::pattern::contents;
use crate::protocol::{Export, GUARDED, NFS, Protocol, Sizes, UNSTABLE};
use crate::status::Status;
use crate::transport::{Arguments, Link, anywhere_like};

const VERSION: u32 = 3;
const MOUNT: u32 = 100_005;
const MNT: Procedure = Procedure { program: MOUNT, version: VERSION, number: 1 };
const UMNT: Procedure = Procedure { number: 3, ..MNT };
const FSINFO: Procedure = Procedure { program: NFS, version: VERSION, number: 19 };

/// A firewall may drop what is sent to rpcbind, and there is a port to fall back to.
const RPCBIND_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Nfs3;

impl Protocol for Nfs3 {
    fn sign_in(&mut self, _: &mut Link, _: u16) -> Result<(), Error> {
        Ok(())
    }

    fn sign_out(&mut self, _: &mut Link) -> Result<(), Error> {
        Ok(())
    }

    fn mount(
        &mut self,
        link: &mut Link,
        mut server: SocketAddr,
        options: &Options,
    ) -> Result<Export, Error> {
        let port = options.mount_port.or_else(|| ask_rpcbind(server)).unwrap_or(server.port());
        server.set_port(port);
        let root = root(server, options).map_err(|cause| {
            cause.during(format_args!("MNT of {:?} at {server}", options.target.export))
        })?;
        let sizes = patiently(options.timeout, || sizes(link, &root));
        Ok(Export { root, sizes: sizes.map_err(|cause| cause.during("FSINFO"))? })
    }

    fn send(&mut self, link: &mut Link, slot: usize, call: &Call, sizes: Sizes) -> Outcome {
        let (number, _) = procedure(&call.action);
        link.send(slot, Procedure { number, ..FSINFO }, |out| encode(call, sizes, out))
    }

    fn decode<'a>(
        &mut self,
        _: usize,
        action: &Action,
        results: &mut Decoder<'a>,
    ) -> Outcome<Answer<'a>> {
        if !matches!(action, Action::Null) {
            Status::check(results.u32()?, None)?;
        }
        decode(action, results)
    }

    fn name(&self, action: &Action) -> &'static str {
        procedure(action).1
    }
}

fn ask_rpcbind(server: SocketAddr) -> Option<u16> {
    let way = WayBack { peer: server, local: anywhere_like(server), over_udp: false };
    find_port(way, MOUNT, VERSION, RPCBIND_TIMEOUT).ok()
}

/// MOUNT goes in the clear and with AUTH_SYS, as from the Linux client.
fn root(mountd: SocketAddr, options: &Options) -> Outcome<File> {
    let mut link = Link::connect(mountd, options)?;
    let path = |out: &mut Arguments| out.opaque(options.target.export.as_bytes());
    let root = patiently(options.timeout, || {
        let results = &mut link.call(MNT, path)?;
        Status::check(results.u32()?, None)?;
        File::decode(results)
    })?;
    // The server's list of mounts is only advice, and this way no kind of end leaves us on it.
    link.call(UMNT, path)?;
    Ok(root)
}

fn sizes(link: &mut Link, root: &File) -> Outcome<Sizes> {
    let results = &mut link.call(FSINFO, |out| out.opaque(root.handle()))?;
    Status::check(results.u32()?, None)?;
    results.optional(attributes)?;
    let (read, _preferred, _multiple) = (results.u32()?, results.u32()?, results.u32()?);
    let (write, _preferred, _multiple) = (results.u32()?, results.u32()?, results.u32()?);
    Sizes::new(read, write, results.u32()?)
}

fn procedure(action: &Action) -> (u32, &'static str) {
    match action {
        // No file is open here, so none is closed.
        Action::Null | Action::Close => (0, "NULL"),
        Action::GetAttr => (1, "GETATTR"),
        Action::Lookup(_) | Action::Open(_) => (3, "LOOKUP"),
        Action::ReadLink => (5, "READLINK"),
        Action::Read(_) => (6, "READ"),
        Action::Write(_) => (7, "WRITE"),
        Action::Create(_) => (8, "CREATE"),
        Action::MakeDirectory(_) => (9, "MKDIR"),
        Action::MakeLink(_) => (10, "SYMLINK"),
        Action::Remove(_) => (12, "REMOVE"),
        Action::RemoveDirectory(_) => (13, "RMDIR"),
        Action::List(_) => (17, "READDIRPLUS"),
        Action::Commit => (21, "COMMIT"),
    }
}

fn encode(call: &Call, sizes: Sizes, out: &mut Arguments) {
    // A `sattr3` that sets no owner, group, size or time.
    let only_mode = |mode| [true.into(), mode, 0, 0, 0, 0, 0];
    if !matches!(call.action, Action::Null | Action::Close) {
        out.opaque(call.file.handle());
    }
    match call.action {
        Action::Null | Action::Close | Action::GetAttr | Action::ReadLink => {}
        Action::Lookup(name)
        | Action::Open(name)
        | Action::Remove(name)
        | Action::RemoveDirectory(name) => name.encode(out),
        Action::List(from) => {
            out.u64(from.cookie);
            out.u64(from.verifier);
            out.words(&[sizes.list, sizes.list]);
        }
        Action::Read(span) => {
            out.u64(span.offset);
            out.u32(span.len);
        }
        Action::Write(span) => {
            out.u64(span.offset);
            out.words(&[span.len, UNSTABLE]);
            out.data(contents(span.offset, span.len));
        }
        // An offset and a count of zero mean the whole file.
        Action::Commit => out.words(&[0; 3]),
        Action::Create(name) => {
            name.encode(out);
            out.u32(GUARDED);
            out.words(&only_mode(FILE_MODE));
        }
        Action::MakeDirectory(name) => {
            name.encode(out);
            out.words(&only_mode(DIRECTORY_MODE));
        }
        Action::MakeLink(name) => {
            name.encode(out);
            out.words(&only_mode(0o777));
            out.opaque(LINK_TARGET);
        }
    }
}

fn decode<'a>(action: &Action, results: &mut Decoder<'a>) -> Outcome<Answer<'a>> {
    // A server may leave these out, but is then not doing the work that is measured.
    let omitted = || Cause::Other("the reply lacks the file's handle or attributes".into());
    Ok(match action {
        Action::Null | Action::Close => Answer::Done,
        Action::GetAttr => Answer::Attributes(attributes(results)?),
        Action::Lookup(_) | Action::Open(_) => {
            let file = File::decode(results)?;
            let found = results.optional(attributes)?.ok_or_else(omitted)?;
            let _directory = results.optional(attributes)?;
            Answer::Found(file, found)
        }
        Action::ReadLink => {
            results.optional(attributes)?;
            Answer::Target(results.opaque(usize::MAX)?)
        }
        Action::List(_) => {
            results.optional(attributes)?;
            Answer::Page(Page::new(results, entry))
        }
        Action::Read(_) => {
            results.optional(attributes)?;
            let (count, _at_end) = (results.u32()?, results.bool()?);
            let data = results.opaque(usize::MAX)?;
            ensure!(count as usize == data.len(), "the count is {count} for {} bytes", data.len());
            Answer::Data(data)
        }
        Action::Write(_) => {
            skip_change(results)?;
            Answer::written(results)?
        }
        Action::Commit => {
            skip_change(results)?;
            Answer::Committed { verifier: results.u64()? }
        }
        Action::Create(_) | Action::MakeDirectory(_) | Action::MakeLink(_) => {
            let file = results.bool()?.then(|| File::decode(results)).ok_or_else(omitted)??;
            let made = results.optional(attributes)?.ok_or_else(omitted)?;
            skip_change(results)?;
            Answer::Found(file, made)
        }
        Action::Remove(_) | Action::RemoveDirectory(_) => {
            skip_change(results)?;
            Answer::Done
        }
    })
}

/// An `entryplus3`.
fn entry<'a>(entries: &mut Decoder<'a>) -> Outcome<Entry<'a>> {
    let _id = entries.u64()?;
    Ok(Entry {
        name: Entry::decode_name(entries)?,
        cookie: entries.u64()?,
        attributes: entries.optional(attributes)?,
        handle: entries.optional(|entries| entries.opaque(MAX_HANDLE))?,
    })
}

/// A `fattr3`.
fn attributes(results: &mut Decoder) -> Result<Attributes, Garbage> {
    let kind = Kind(results.u32()?);
    let _mode_links_and_owners = results.fixed::<16>()?;
    let size = results.u64()?;
    let _space_device_and_file_system = results.fixed::<24>()?;
    let id = results.u64()?;
    let _times = results.fixed::<24>()?;
    Ok(Attributes { kind, size, id })
}

/// A `wcc_data`.
fn skip_change(results: &mut Decoder) -> Result<(), Garbage> {
    let _size_and_times_before = results.optional(Decoder::fixed::<24>)?;
    results.optional(attributes).map(drop)
}
