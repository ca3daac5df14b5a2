//! Whether the entry that applies to a client lets a call in.

use std::fmt;
use std::path::Path;

use super::table::{Share, Table};
use super::{Admitted, Refusal, Visitor};
use crate::Entry;
use crate::security::transport_name;

impl Table {
    pub(super) fn enter<'a>(
        &'a self,
        share: &'a Share,
        index: usize,
        visitor: &Visitor,
    ) -> Result<Admitted<'a>, Refusal> {
        share.activity.note_call();
        let (path, entry) = (&share.export.path, &share.export.entries[index]);
        let options = &entry.options;
        let offered = options.flavours.iter().position(|it| it.security == visitor.security);
        let shortfall = match offered {
            _ if !options.transports.allow(visitor.transport) => Some(Refusal::WrongTransport),
            None => Some(Refusal::WrongSecurity),
            Some(_) => None,
        };
        if let Some(refusal) = shortfall.filter(|_| !visitor.mounting) {
            return Err(self.refuse_entry(refusal, path, entry, visitor));
        }
        let chosen = offered.unwrap_or(0);
        let (flavour, fs) = (&options.flavours[chosen], &*share.stacks[index][chosen]);
        let export =
            Admitted { table: self, share, entry, flavour, fs, shortfall, lacks_grant: false };
        if !visitor.security.is_kerberos() {
            export.check_port(visitor)?;
        }
        if shortfall.is_some() {
            return Ok(export);
        }
        let uid = visitor.uid.ok_or_else(|| Refusal::NameLookupFailed.noted())?;
        let lacks_grant = options.needs_grant(flavour)
            && !(self.authorities.grants)(visitor.peer.ip(), visitor.transport, uid);
        if lacks_grant && uid != 0 {
            return Err(self.refuse_entry(Refusal::NoGrant(uid), path, entry, visitor));
        }
        Ok(Admitted { lacks_grant, ..export })
    }

    /// Logs why an entry that lists the client turns a call away, and how to mend that.
    #[cold]
    pub(super) fn refuse_entry(
        &self,
        refusal: Refusal,
        path: &Path,
        Entry { options, location: at, .. }: &Entry,
        Visitor { peer, security, transport, .. }: &Visitor,
    ) -> Refusal {
        let (port, used, allowed) = (peer.port(), transport_name(transport), options.transports);
        let detail = fmt::from_fn(|f| match refusal {
            Refusal::UnreservedPort => write!(
                f,
                "it called from the unreserved port {port}, and {path:?} is `secure`; mount as \
                 root with `resvport`, or add `insecure` at {at}"
            ),
            Refusal::WrongTransport => write!(
                f,
                "it used xprtsec={used}, and {path:?} has `xprtsec={allowed}`; mount with one of \
                 those, or change the option at {at}"
            ),
            Refusal::NoGrant(uid) => write!(
                f,
                "{path:?} has `grants` at {at}, and none names uid {uid} on that machine; see \
                 `tabard grant list`"
            ),
            _ => write!(
                f,
                "it used sec={security}, which {path:?} does not offer it; mount with another \
                 sec=, or add `sec={security}` at {at}"
            ),
        });
        self.refusals.note(peer.ip(), refusal, Some(path), format_args!("{detail}"))
    }
}
