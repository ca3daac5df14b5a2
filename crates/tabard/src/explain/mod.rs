//! `tabard explain`: what one caller may do with one path, and why.
//!
//! The verdicts come from the same stack that would serve the caller. The bare driver is asked only
//! for what the stack would not tell: whether a file is there, and whose it is.

mod explanation;

use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use drivers::{Host, HostSettings};
use exports::{Admitted, HandleKey, Refusal, Security, Table, Visitor, real_so_far, spelling};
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

const DESCRIPTORS: usize = 256;

pub(crate) fn explain(args: &Explain, settings: &Settings) -> Result<Explanation, Failure> {
    let loaded = Plan::Files(settings.exports.clone()).load()?;
    let state_folder = settings.state().ok().filter(|state| state.is_dir());
    let host =
        Host::new(&HostSettings { descriptors: DESCRIPTORS, state_folder, index_file: None });
    let mut stacks = Stacks::new(host.context("cannot read local files")?, Arbiter::new());
    // No handle is made, so any key will do.
    let table = stacks.table(loaded.exports, &HandleKey([0; _]));

    let client = args.client.to_canonical();
    let (peer, security) = (SocketAddr::new(client, 0), Security::Sys);
    let visitor = Visitor { peer, security, mounting: true, will_block: &|| (), arrived: None };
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

    let matched = Some(Matched::new(&export));
    let caller = Caller { uid: args.uid, gid: args.gid, groups: &args.groups };
    let stack = stacks.stack(export.path(), export.options(), export.flavour);
    let ids = &export.flavour.ids;
    let user = stack.enter(&Cx::new(caller), |cx| {
        Ok(ServerUser {
            uid: cx.caller.uid,
            gid: cx.caller.gid,
            groups: cx.caller.groups.to_vec(),
            uid_rule: ids.explain(IdKind::User, args.uid).to_string(),
            gid_rule: ids.explain(IdKind::Group, args.gid).to_string(),
        })
    });
    let refusal = match user {
        _ if !export.takes(&visitor) => "the entry does not offer sec=sys".into(),
        Err(Error::Denied) => format!("uid {}: {}", args.uid, ids.explain(IdKind::User, args.uid)),
        user => {
            let user = user.context("cannot look up the caller's groups")?;
            let driver = stacks.volume(export.path(), export.options());
            let walk = Walk { export, driver: &*driver, cx: Cx::new(caller), user: &user };
            let mut verdict = walk.to(&path).context(format_args!("cannot examine {path:?}"))?;
            if let Some(outer) = way_around(&table, &export, &visitor) {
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
        if node.attrs.kind == Kind::File {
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
