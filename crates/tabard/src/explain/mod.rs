//! `tabard explain`: what one caller may do with one path, and why.
//!
//! The verdicts come from the same stack that would serve the caller. The bare driver is asked only
//! for what the stack would not tell: whether a file is there, and whose it is.

mod explanation;
mod proofs;

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use exports::{
    Admitted, Authorities, HandleKey, Refusal, Security, Table, Visitor, real_so_far, spelling,
};
use locks::Arbiter;
use rules::IdKind;
use sys::credentials::server;
use sys::file::is_mount_point;
use vfs::{At, Caller, Cx, Error, Fs, Kind, Name, Node, Ownership, Position, Rights};

use crate::cli::Explain;
use crate::failure::{Context, Failure};
use crate::plan::Plan;
use crate::settings::Settings;
use crate::stacks::Stacks;
use explanation::{Explanation, Matched, ServerUser, Verdict};
pub(crate) use proofs::Proofs;

pub(crate) fn explain(args: &Explain, settings: &Settings) -> Result<Explanation, Failure> {
    let mut loaded = Plan::Files(settings.exports.clone()).load()?;
    // No client is asking, so there is nothing to record.
    let entries = loaded.exports.iter_mut().flat_map(|export| &mut export.entries);
    entries.for_each(|entry| entry.options.audit = None);
    let directory = crate::users::directory(settings, &loaded.exports)?;
    // Grants are looked at below, and only if the entry has them.
    let authorities = Authorities { directory, grants: Arc::new(|_, _, _| true) };
    let volumes = crate::check::open_volumes(&loaded.exports, settings)?;
    let mut stacks = Stacks::new(volumes, Arbiter::new(), authorities);
    // No handle is made, so any key will do.
    let table = Arc::new(stacks.table(loaded.exports, &HandleKey([0; _])));

    let (client, proofs) = (args.client.to_canonical(), &args.proofs);
    let login = proofs.principal.iter().map(|name| table.directory().user_of(name, &|| ())).next();
    let login = login.transpose().context("cannot look up the principal")?.flatten();
    let caller = match (args.uid.zip(args.gid), &login) {
        (Some((uid, gid)), _) => Caller { uid, gid, groups: &args.groups },
        (None, Some(user)) => Caller { uid: user.uid, gid: user.gid, groups: &user.groups },
        (None, None) => Caller::UNKNOWN,
    };
    let visitor = Visitor {
        peer: SocketAddr::new(client, 0),
        security: Security::Sys,
        transport: &proofs.transport(),
        principal: None,
        uid: Some(caller.uid),
        mounting: true,
        will_block: &|| (),
        arrived: None,
        sender: None,
    };
    let written = std::path::absolute(&args.path).context("bad path")?;
    let mut covering = None;
    // Under `source=`, the path is only a name, and what it leads to here means nothing.
    for (path, is_name) in [(written.clone(), true), (real_so_far(&written), false)] {
        let found = table.covering(&path, &visitor).map_err(refused)?;
        let found = found.filter(|export| !is_name || export.options().names_source);
        covering = covering.or(found.map(|export| (export, path)));
    }
    let Some((export, path)) = covering else {
        let reason = format!("no export that covers this path lists {client}");
        return Ok(Explanation::new(&written, None, None, Verdict::refused(reason)));
    };

    let visitor = Visitor { security: proofs.security(export.options()), ..visitor };
    let export = table.covering(&path, &visitor).map_err(refused)?.unwrap_or(export);
    let share = proofs.smb.then(|| proofs.share(&table, export.options(), (client, caller.uid)));
    let (export, visitor) = match &share {
        Some(Ok(share)) => {
            (share.as_admitted(), Visitor { security: share.flavour().security, ..visitor })
        }
        _ => (export, visitor),
    };
    let (matched, options) = (Some(Matched::new(&export, &visitor)), export.options());
    let barrier = if let Some(Err(reason)) = &share {
        Some(reason.clone())
    } else if !proofs.smb && !options.transports.allow(visitor.transport) {
        Some(format!("the entry has `xprtsec={}` (see --tls and --cert)", options.transports))
    } else if !export.takes_visitor() {
        Some(format!("the entry does not offer sec={}", visitor.security))
    } else if options.needs_grant(export.flavour) {
        proofs.lack_of_grant(client, caller.uid, settings)
    } else {
        None
    };
    if let Some(reason) = barrier {
        return Ok(Explanation::new(&path, matched, None, Verdict::refused(reason)));
    }

    let stack = stacks.stack(export.path(), options, export.flavour);
    let ids = &export.flavour.ids;
    let rule = |kind, id| match &proofs.principal {
        None => ids.explain(kind, id).to_string(),
        Some(name) if login.is_none() => format!("{name:?} is no user here, so it is anonymous"),
        Some(name) => format!("{name:?} has {kind} {id}; {}", ids.explain(kind, id)),
    };
    let user = stack.enter(&Cx::new(caller), |cx| {
        let is_replaced = ids.caller(&caller).is_some_and(|mapped| mapped.gid != cx.caller.gid);
        Ok(ServerUser {
            uid: cx.caller.uid,
            gid: cx.caller.gid,
            groups: cx.caller.groups.to_vec(),
            uid_rule: rule(IdKind::User, caller.uid),
            gid_rule: match is_replaced {
                true => "under `grants`, all groups come from the server".into(),
                false => rule(IdKind::Group, caller.gid),
            },
        })
    });
    let refusal = match user {
        Err(Error::Denied) => format!("uid {}: {}", caller.uid, rule(IdKind::User, caller.uid)),
        user => {
            let user = user.context("cannot look up the caller's groups")?;
            let driver = &*stacks.volumes.of(export.path(), export.options()).fs;
            let cx = Cx::new(caller);
            let walk = Walk { export, driver, cx, user: &user, is_nfs: !proofs.smb };
            let mut verdict = walk.to(&path).context(format_args!("cannot examine {path:?}"))?;
            if matches!(&share, Some(Ok(share)) if share.must_seal()) {
                verdict.add("the connection must be encrypted");
            }
            if let Some(outer) = way_around(&table, &export, &visitor).filter(|_| !proofs.smb) {
                let outer = spelling(outer.path());
                verdict
                    .add(format_args!("but through {outer}, that export's entry applies instead"));
            }
            return Ok(Explanation::new(&path, matched, Some(user), verdict));
        }
    };
    Ok(Explanation::new(&path, matched, None, Verdict::refused(refusal)))
}

/// An enclosing export through which the client reaches the same files without entering this one.
fn way_around<'a>(table: &'a Table, export: &Admitted, visitor: &Visitor) -> Option<Admitted<'a>> {
    let outer = table.covering(export.path().parent()?, visitor).ok()??;
    let mut between = export.path().ancestors().take_while(|step| *step != outer.path());
    let is_stopped = match outer.options().crossmnt {
        true => is_mount_point(export.path()),
        false => between.any(is_mount_point),
    };
    let is_stopped = is_stopped || export.options().is_guarded();
    (!is_stopped && !outer.options().names_source && !export.options().names_source)
        .then_some(outer)
}

fn refused(refusal: Refusal) -> Failure {
    Failure::Failed(format!("cannot tell which entry applies ({refusal:?})"))
}

struct Walk<'a> {
    export: Admitted<'a>,
    driver: &'a dyn Fs,
    cx: Cx<'a>,
    user: &'a ServerUser,
    is_nfs: bool,
}

impl Walk<'_> {
    fn to(&self, path: &Path) -> vfs::Result<Verdict> {
        let server = server();
        let as_server =
            Cx::new(Caller { uid: server.uid, gid: server.gid, groups: &server.groups });
        let mut here = self.export.path().to_owned();
        let mut node = self.driver.root(&as_server)?;
        let mut closed = None;
        for name in path.strip_prefix(&here).map_err(|_| Error::Invalid)? {
            if closed.is_none() && !self.rights(&node)?.contains(Rights::EXECUTE) {
                closed = Some(format!("the caller may not search {}", describe(&here, &node)));
            }
            let at = At { dir: &node, name: Name::new(name.as_bytes())? };
            node = match self.driver.lookup(&as_server, at) {
                Err(Error::NotFound | Error::NotDirectory) => return Ok(self.absent(&here, &node)),
                found => found?,
            };
            here.push(name);
            if let Some(rule) = self.hiding_rule(&node) {
                return Ok(Verdict::hidden(format!("`{rule}` hides {}", describe(&here, &node))));
            }
        }
        if let Some(reason) = closed {
            return Ok(Verdict::visible(Rights::empty(), reason));
        }
        let mut reason = format!("the permissions of {}", describe(&here, &node));
        if self.export.flavour.read_only {
            reason += ", and the entry is `ro`";
        }
        let mut rights = self.rights(&node)?;
        // NFS cannot tell whether a file was opened before its mode changed, or is being run.
        if self.is_nfs && node.attrs.kind == Kind::File {
            let plain = rights;
            if node.stored().uid == self.user.uid {
                rights |= Rights::READ;
                rights.set(Rights::WRITE, !self.export.flavour.read_only);
            } else if rights.contains(Rights::EXECUTE) {
                rights |= Rights::READ;
            }
            if rights != plain {
                reason += "; NFS lets the owner read and write, and whoever may execute read";
            }
        }
        Ok(Verdict::visible(rights, reason))
    }

    fn rights(&self, node: &Node) -> vfs::Result<Rights> {
        self.export.fs.access(&self.cx, node)
    }

    fn hiding_rule(&self, node: &Node) -> Option<&rules::CloakRule> {
        let ServerUser { uid, gid, groups, .. } = self.user;
        let caller = Caller { uid: *uid, gid: *gid, groups };
        self.export.options().cloak.as_ref()?.hiding_rule(&caller, node.stored())
    }

    fn absent(&self, dir: &Path, node: &Node) -> Verdict {
        let is_sealed =
            matches!(node.position, Position::MountPoint(_)) && !self.export.options().crossmnt;
        Verdict::absent(if is_sealed {
            format!("{} is another file system, and the entry lacks `crossmnt`", spelling(dir))
        } else {
            "there is no such file".into()
        })
    }
}

fn describe(path: &Path, node: &Node) -> String {
    let Ownership { uid, gid, mode } = node.stored();
    format!("{} (owner {uid}, group {gid}, mode {mode:04o})", spelling(path))
}
