//! The one place where a handle becomes a file.

use exports::{Admitted, Obstacle, Refusal, Security, Table, Visitor, Walker};
use rpc::{Auth, Call};
use vfs::{At, Caller, Cx, Fs, Name, Node};

/// One call, with its sender and the exports that are in force for it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub table: &'a Table,
    pub visitor: Visitor<'a>,
    pub caller: Caller<'a>,
}

/// A node, and the terms on which the caller holds it.
#[derive(Clone)]
pub(crate) struct File<'a> {
    pub export: Admitted<'a>,
    pub cx: Cx<'a>,
    pub node: Node,
}

impl<'a> Request<'a> {
    pub(crate) fn new(table: &'a Table, call: &'a Call<'a>, mounting: bool) -> Self {
        let (security, caller) = match &call.auth {
            Auth::None => (Security::None, Caller::UNKNOWN),
            Auth::Sys(sys) => {
                (Security::Sys, Caller { uid: sys.uid, gid: sys.gid, groups: sys.groups() })
            }
        };
        let visitor = Visitor {
            peer: call.peer,
            security,
            mounting,
            will_block: call.will_block,
            arrived: Some(call.arrived),
        };
        Self { table, visitor, caller }
    }

    /// The same call, with the allowances of mounting.
    pub(crate) fn to_mount(self) -> Self {
        Self { visitor: Visitor { mounting: true, ..self.visitor }, ..self }
    }

    pub(crate) fn walker(&self) -> Walker<'a> {
        Walker::new(self.table, self.visitor, self.caller)
    }

    pub(crate) fn open(&self, handle: &[u8]) -> Result<File<'a>, Obstacle> {
        let (export, id) = self.table.admit(handle, &self.visitor)?;
        let cx = export.cx(&self.visitor, self.caller);
        let node = export.fs.resolve(&cx, &id)?;
        if !export.takes(&self.visitor) && !node.attrs.is_dir() {
            return Err(Refusal::WrongSecurity.into());
        }
        export.check_governs(&node.position, &self.visitor)?;
        Ok(File { export, cx, node })
    }

    /// Looks a name up, and goes on into another export if one is mounted there.
    pub(crate) fn lookup(&self, dir: &File<'a>, name: Name) -> Result<File<'a>, Obstacle> {
        let node = dir.fs().lookup(&dir.cx, dir.at(name))?;
        let Some(export) = dir.export.crossing(&node.position, &self.visitor)? else {
            return Ok(dir.sibling(node));
        };
        let cx = export.cx(&self.visitor, self.caller);
        Ok(File { export, cx, node: export.fs.root(&cx)? })
    }
}

impl<'a> File<'a> {
    pub(crate) fn fs(&self) -> &'a dyn Fs {
        self.export.fs
    }

    pub(crate) fn at<'n>(&'n self, name: Name<'n>) -> At<'n> {
        At { dir: &self.node, name }
    }

    /// Another node of the same export.
    pub(crate) fn sibling(&self, node: Node) -> Self {
        Self { export: self.export, cx: self.cx, node }
    }

    pub(crate) fn require_same_export(&self, other: &Self) -> vfs::Result<()> {
        let is_same = std::ptr::eq(self.export.entry, other.export.entry);
        if is_same { Ok(()) } else { Err(vfs::Error::CrossDevice) }
    }
}
