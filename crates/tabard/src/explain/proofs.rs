//! What the caller that `tabard explain` is asked about would prove.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use exports::{Method, Options, Security, Shared, SmbVisitor, Table};
use net::{Certified, Transport};

use crate::grant;
use crate::settings::Settings;

#[derive(Args)]
pub(crate) struct Proofs {
    /// The caller's Kerberos principal, in place of ids
    #[arg(long, value_name = "NAME@REALM", value_parser = principal)]
    #[arg(conflicts_with_all = ["uid", "gid", "groups", "granted"])]
    pub principal: Option<String>,

    /// The principal's flavour [default: the entry's first with Kerberos]
    #[arg(long, value_name = "FLAVOUR", requires = "principal", value_parser = flavour)]
    #[arg(conflicts_with_all = ["uid", "gid"])]
    sec: Option<Security>,

    /// The server's keytab, whose realms count unless identity.realms is set [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,

    /// The client uses TLS
    #[arg(long)]
    tls: bool,

    /// The client uses TLS, with a certificate for NAME (repeatable)
    #[arg(long, value_name = "NAME")]
    cert: Vec<String>,

    /// The caller has logged in over SMB, as the principal or as a user with these server ids
    #[arg(long, conflicts_with_all = ["sec", "tls", "cert"])]
    pub smb: bool,

    /// Suppose that a grant names the client and the uid [default: ask the server's grants]
    #[arg(long)]
    granted: bool,
}

fn principal(text: &str) -> Result<String, &'static str> {
    let is_whole =
        text.rsplit_once('@').is_some_and(|(name, realm)| !name.is_empty() && !realm.is_empty());
    is_whole.then(|| text.into()).ok_or("write it with its realm, as in alice@EXAMPLE.ORG")
}

fn flavour(text: &str) -> Result<Security, &'static str> {
    Security::named(text).filter(|it| it.is_kerberos()).ok_or("write krb5, krb5i or krb5p")
}

impl Proofs {
    pub(super) fn transport(&self) -> Transport {
        match &self.cert[..] {
            [] if self.tls => Transport::Tls,
            [] => Transport::Plain,
            names => Transport::Mutual(Certified::new(names)),
        }
    }

    /// The flavour that it would use with an entry.
    pub(super) fn security(&self, options: &Options) -> Security {
        if self.principal.is_none() {
            return Security::Sys;
        }
        let mut offered = options.flavours.iter().map(|flavour| flavour.security);
        self.sec.or(offered.find(|security| security.is_kerberos())).unwrap_or(Security::Krb5)
    }

    /// The entry's share, or why SMB does not get there.
    pub(super) fn share(
        &self,
        table: &Arc<Table>,
        options: &Options,
        (address, uid): (IpAddr, u32),
    ) -> Result<Shared, String> {
        let smb = options.smb.as_ref().ok_or("the entry has no `smb=`")?;
        let method = if self.principal.is_some() { Method::Kerberos } else { Method::Password };
        let visitor = SmbVisitor { address, method, uid, can_seal: true, always_signs: true };
        let share = table.share(&smb.name, visitor, &|| ());
        share.map_err(|_| "the entry's `sec=` does not take that kind of login".into())
    }

    /// Why no grant admits `uid`, if none does.
    pub(super) fn lack_of_grant(
        &self,
        address: IpAddr,
        uid: u32,
        settings: &Settings,
    ) -> Option<String> {
        if self.granted {
            return None;
        }
        let names = self.cert.iter().map(|name| format!("cert:{name}"));
        let machine: Vec<grants::Client> =
            names.chain([address.to_string()]).filter_map(|name| name.parse().ok()).collect();
        let admits = |grant: &grants::Grant| {
            let mut clients = grant.terms.iter().flat_map(|term| &term.clients);
            grant.uid == uid && clients.any(|client| machine.contains(client))
        };
        let lack = match grant::in_force(settings) {
            Ok(grants) if grants.iter().any(admits) => return None,
            Ok(_) => format!("none names uid {uid} on this machine"),
            Err(failure) => format!("none is known: {failure}"),
        };
        Some(format!("the entry has `grants`, and {lack}; --granted shows what one would allow"))
    }
}
