//! A client that an entry has let in.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use net::Transport;
use vfs::{Caller, Cx, Error, Fs, Name, Node, NodeId, Origin, Pausable, Position};

use super::table::{Share, Table};
use super::{Handle, Obstacle, Refusal};
use crate::{Entry, Flavour, Options, Security, Source};

/// What a call says of its sender, as far as exports care.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub peer: SocketAddr,
    pub security: Security,
    pub transport: &'a Transport,
    pub principal: Option<&'a str>,
    /// The caller's. `None` while the directory cannot say which user a principal is.
    pub uid: Option<u32>,
    /// Clients mount before they know which credentials to send (RFC 2623, 2.3.2).
    pub mounting: bool,
    pub will_block: &'a dyn Fn(),
    /// See [`Cx::arrived`].
    pub arrived: Option<Instant>,
    /// See [`Cx::sender`].
    pub sender: Option<&'a dyn Pausable>,
}

impl<'a> Visitor<'a> {
    /// Whether its connection lacks TLS.
    pub fn is_in_the_clear(&self) -> bool {
        matches!(self.transport, Transport::Plain)
    }

    /// The names in its machine's certificate, if it has shown one.
    pub fn certified_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.transport.certified_names()
    }
}

/// The proof of admission, and the only way to an entry's files.
#[derive(Clone, Copy)]
pub struct Admitted<'a> {
    pub(super) table: &'a Table,
    pub(super) share: &'a Share,
    pub entry: &'a Entry,
    pub flavour: &'a Flavour,
    pub fs: &'a dyn Fs,
    /// Why the visitor's credentials count for nothing, if so.
    pub(super) shortfall: Option<Refusal>,
    /// The visitor is root, who may mount all the same.
    pub(super) lacks_grant: bool,
}

impl<'a> Admitted<'a> {
    pub fn path(&self) -> &'a Path {
        &self.share.export.path
    }

    pub fn options(&self) -> &'a Options {
        &self.entry.options
    }

    /// The same for all entries of an export, different between exports, and lasting.
    pub fn export_id(&self) -> u64 {
        self.share.id()
    }

    /// The terms on which `caller`'s calls go to the stack. Credentials of a kind that the entry
    /// does not take count for nothing.
    pub fn cx<'c>(&self, visitor: &Visitor<'c>, caller: Caller<'c>) -> Cx<'c> {
        Cx {
            caller: if self.takes_visitor() { caller } else { Caller::UNKNOWN },
            origin: Origin::Nfs(visitor.peer.ip(), visitor.principal),
            durable: self.options().sync,
            mounting: visitor.mounting,
            may_only_mount: self.lacks_grant,
            through_open: false,
            current: false,
            in_passing: false,
            reserved_xattrs: false,
            will_block: visitor.will_block,
            arrived: visitor.arrived,
            sender: visitor.sender,
        }
    }

    /// False for a visitor who was let in only to mount.
    pub fn takes_visitor(&self) -> bool {
        self.shortfall.is_none()
    }

    /// The flavours to mount with, best first.
    pub fn offered(&self, visitor: &Visitor) -> Vec<Security> {
        let flavours = |entry: &'a Entry| entry.options.flavours.iter().map(|it| it.security);
        if !self.entry.client.is_certificate() || !visitor.is_in_the_clear() {
            return flavours(self.entry).collect();
        }
        // It is not yet known which certificate the client has.
        let certified = self.share.export.entries.iter().filter(|it| it.client.is_certificate());
        let mut all = Vec::new();
        for security in certified.flat_map(flavours) {
            if !all.contains(&security) {
                all.push(security);
            }
        }
        all
    }

    pub fn require_taken(&self, visitor: &Visitor) -> Result<(), Refusal> {
        self.shortfall.map_or(Ok(()), |refusal| Err(self.refuse(refusal, visitor)))
    }

    /// Whether a mounting visitor may have a directory's attributes. Where something must be proved,
    /// those who have not are told only of the root. Nothing is told without TLS if that is due,
    /// since clients start it before their first call.
    pub fn may_describe(&self, dir: &Node) -> bool {
        self.shortfall.is_none_or(|refusal| {
            let is_open =
                dir.position == Position::Root || self.options().least_proof().caller == 0;
            refusal == Refusal::WrongSecurity && is_open
        })
    }

    /// Enforces `secure`.
    pub fn check_port(&self, visitor: &Visitor) -> Result<(), Refusal> {
        if self.flavour.secure && !net::is_reserved_port(visitor.peer.port()) {
            return Err(self.refuse(Refusal::UnreservedPort, visitor));
        }
        Ok(())
    }

    fn refuse(&self, refusal: Refusal, visitor: &Visitor) -> Refusal {
        self.table.refuse_entry(refusal, self.path(), self.entry, visitor)
    }

    /// Whether `unmapped=deny` or `grants` refuses the caller everything else.
    pub fn lets_only_mount(&self, caller: &Caller) -> bool {
        self.lacks_grant || self.flavour.ids.caller(caller).is_none()
    }

    /// An export whose directory is missing, or not yet mounted, is not found. One whose
    /// upstream is down is worth waiting for.
    pub(super) fn root(&self, cx: &Cx) -> vfs::Result<Node> {
        self.fs.root(cx).map_err(|error| match error {
            Error::Delay if matches!(self.options().source, Source::Nfs(_)) => error,
            Error::Stale | Error::Delay => Error::NotFound,
            error => error,
        })
    }

    /// The file id of the entry that stands for this export in the directory above it.
    pub fn mounted_on(&self) -> u64 {
        self.table.junctions.all[self.share.junction].id
    }

    /// False if, in whatever directory of this export, NFSv4 finds no other export by way of `name`.
    pub fn may_hold_export(&self, name: Name) -> bool {
        let tree = &self.table.junctions;
        !tree.all[self.share.junction].children.is_empty() && tree.is_nested_name(name.as_bytes())
    }

    /// The same, for exports that offer Kerberos, or ask for TLS or grants.
    pub fn may_hold_stricter(&self, name: Name) -> bool {
        self.table.junctions.has_guarded && self.may_hold_export(name)
    }

    pub fn handle(&self, id: &NodeId) -> Handle {
        self.share.signer.sign(id)
    }

    /// The export that a look-up enters when it arrives at `position`, if any.
    pub fn crossing(
        &self,
        position: &Position,
        visitor: &Visitor,
    ) -> Result<Option<Self>, Refusal> {
        let Position::MountPoint(below) = position else { return Ok(None) };
        match self.table.entry_at(&self.path().join(below), visitor)? {
            Some((share, index))
                if self.options().crossmnt || share.export.entries[index].options.nohide =>
            {
                self.table.enter(share, index, visitor).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Refuses a node that another export has the say over.
    pub fn check_governs(&self, node: &Node, visitor: &Visitor) -> Result<(), Obstacle> {
        let (table, options) = (self.table, self.options());
        let entry_of = |share: &Share| table.entry_of(share, visitor);
        let admits = |share: &Share, index| match table.enter(
            share,
            index,
            &Visitor { mounting: false, ..*visitor },
        ) {
            Err(Refusal::NameLookupFailed) => Err(Refusal::NameLookupFailed),
            entered => Ok(entered.is_ok_and(|inner| !inner.lacks_grant)),
        };
        table.check_submounts(self.path(), options, &node.position, entry_of)?;
        table.fences.check(table, options, self.fs, node, entry_of, admits)
    }

    /// To be called when the stack has answered that it is read-only.
    pub fn note_read_only(&self, visitor: &Visitor) {
        let (path, at) = (self.path(), &self.entry.location);
        let mend = if self.flavour.read_only {
            format_args!("{path:?} is exported to it read-only; to allow changes, add `rw` at {at}")
        } else {
            format_args!("{path:?} is on a read-only file system; to allow changes, remount that")
        };
        self.table.refusals.note(visitor.peer.ip(), Refusal::ReadOnly, Some(path), mend);
    }
}
