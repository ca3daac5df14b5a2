//! The one place where a handle becomes a file.

use exports::{Admitted, Obstacle, Table, Visitor, Walker};
use rpc::Auth;
use vfs::{At, Caller, Cx, Fs, Name, Node, Stability};

use crate::credentials::Credentials;

/// One call, with its sender and the exports that are in force for it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub table: &'a Table,
    pub visitor: Visitor<'a>,
    pub caller: Caller<'a>,
    pub auth: &'a Auth<'a>,
    /// See [`Cx::in_passing`].
    pub in_passing: bool,
}

/// A node, and the terms on which the caller holds it.
#[derive(Clone)]
pub(crate) struct File<'a> {
    pub export: Admitted<'a>,
    pub cx: Cx<'a>,
    pub node: Node,
}

impl<'a> Request<'a> {
    pub(crate) fn new(table: &'a Table, from: &'a Credentials<'a>, mounting: bool) -> Self {
        let visitor = from.visitor(mounting);
        Self { table, visitor, caller: from.caller(), auth: from.auth, in_passing: false }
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
        let node = export.fs.resolve(&Cx { in_passing: self.in_passing, ..cx }, &id)?;
        if !node.attrs.is_dir() {
            export.require_taken(&self.visitor)?;
        }
        export.check_governs(&node, &self.visitor)?;
        Ok(File { export, cx, node })
    }

    /// Looks a name up, and goes on into another export if one is mounted there, or if one is
    /// there that offers Kerberos, or asks for TLS or grants.
    pub(crate) fn lookup(&self, dir: &File<'a>, name: Name) -> Result<File<'a>, Obstacle> {
        let node = dir.fs().lookup(&dir.cx, dir.at(name))?;
        let mut inner = dir.export.crossing(&node.position, &self.visitor)?;
        if inner.is_none() && dir.export.may_hold_stricter(name) {
            inner = self.walker().stricter(&dir.export, dir.at(name), &node)?;
        }
        let Some(export) = inner else {
            dir.export.check_governs(&node, &self.visitor)?;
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

    /// An `async` export claims stability without waiting for it.
    pub(crate) fn unless_async(&self, stability: Stability) -> Stability {
        if self.cx.durable { stability } else { Stability::Unstable }
    }

    pub(crate) fn require_same_export(&self, other: &Self) -> vfs::Result<()> {
        let is_same = std::ptr::eq(self.export.entry, other.export.entry);
        if is_same { Ok(()) } else { Err(vfs::Error::CrossDevice) }
    }
}
