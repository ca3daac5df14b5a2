//! `smb=`, and the options that go with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rules::IdMap;

use super::Location;
use super::report::{Fault, Report, Span};
use super::scanner::Word;
use super::text::{cite_path, is_printable};
use crate::{Entry, Flavour, Method, Options, Security, Smb};

/// In UTF-16 units. This and the characters below are from MS-FSCC 2.1.6.
const MAX_NAME: usize = 80;
const FORBIDDEN: &str = "\"\\/[]:|<>+=;,*?";

#[derive(Clone, Default)]
pub(super) struct SmbDraft {
    pub(super) name: Option<(Arc<str>, Span)>,
    pub(super) guest: Option<Span>,
    pub(super) encrypt: Option<Span>,
}

pub(super) fn name(word: &Word) -> Result<Arc<str>, Fault> {
    let not_a_name = |help: &str| word.is_not("a share name", help);
    let name = str::from_utf8(&word.bytes).map_err(|_| not_a_name("write it in UTF-8"))?;
    if !(1..=MAX_NAME).contains(&name.encode_utf16().count()) || name.trim() != name {
        let help = format!("write 1 to {MAX_NAME} characters, with no blank at either end");
        return Err(not_a_name(&help));
    }
    if name.chars().any(|c| FORBIDDEN.contains(c) || !is_printable(c)) {
        return Err(not_a_name(&format!("leave out control characters and these: {FORBIDDEN}")));
    }
    if word.is("ipc$") {
        return Err(not_a_name("clients ask IPC$ for the list of shares; choose another"));
    }
    Ok(name.into())
}

impl SmbDraft {
    /// Adds the share to options that are otherwise complete.
    pub(super) fn finish(&self, options: &mut Options, report: &mut Report) {
        let Some((name, span)) = self.name.clone() else {
            for span in [self.guest, self.encrypt].into_iter().flatten() {
                let message = "this has no effect on an entry that is not shared over SMB";
                report.warn(span, message, "add `smb=NAME`; NFS is encrypted by `xprtsec=tls`");
            }
            return;
        };
        let for_logins = |flavour: &Flavour| Flavour {
            ids: IdMap {
                logins: true,
                all_squash: flavour.ids.all_squash || flavour.security == Security::None,
                ..flavour.ids.clone()
            },
            casefold: options.casefold.unwrap_or(true),
            follow_symlinks: options.follow_symlinks.unwrap_or(true),
            ..flavour.clone()
        };
        let flavours = options.flavours.iter().map(for_logins).collect();
        let (guest, encrypt) = (self.guest.is_some(), self.encrypt.is_some());
        options.smb = Some(Smb { name, guest, encrypt, flavours });
        self.check(options, span, report);
    }

    fn check(&self, options: &Options, span: Span, report: &mut Report) {
        if !options.transports.plain && !options.transports.tls {
            let message = "`xprtsec=mtls` cannot be enforced over SMB, which has no certificates";
            report.error(span, message, "remove `smb=`, or allow `xprtsec=tls` too");
        }
        if options.flavours_for(Method::Kerberos).next().is_none() {
            let message = "this share admits nobody: `sec=none` is for guests";
            report.warn(span, message, "add `smb_guest`, or add `sys` to `sec=`");
        }
        let Some(span) = self.guest else { return };
        if options.flavours_for(Method::Guest).next().is_none() {
            let message = "`smb_guest` has no effect: the entry asks for Kerberos or grants";
            report.warn(span, message, "add `none` to `sec=`, or remove the option");
        } else if options.needs_sealing(Security::None) {
            let message = "`smb_guest` has no effect: a guest has no key to encrypt with";
            report.warn(span, message, "remove it, or do not require encryption");
        }
    }
}

/// The export that has each share name.
#[derive(Default)]
pub(super) struct ShareNames(HashMap<String, (PathBuf, Location)>);

impl ShareNames {
    pub(super) fn claim(&mut self, path: &Path, entry: &Entry, span: Span, report: &mut Report) {
        let Some(Smb { name, .. }) = &entry.options.smb else { return };
        let claim = || (path.into(), entry.location.clone());
        let (holder, location) = self.0.entry(Smb::key(name)).or_insert_with(claim);
        if holder != path {
            let message =
                format!("the share name `{name}` is taken by {} at {location}", cite_path(holder));
            report.error(span, message, "choose another; letter case does not tell names apart");
        }
        if entry.client.is_certificate() {
            let message = "`smb=` has no effect for a `cert:` client: SMB has no certificates";
            report.warn(span, message, "list SMB clients by address or name");
        }
    }
}
