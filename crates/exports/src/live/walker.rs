//! Moving through the one tree in which an NFSv4 client finds all its exports (RFC 7530, 7).
//!
//! A name leads into the export that is listed for the client at that path, if there is one.
//! Otherwise it leads to what the export around it has there, and outside all exports to a
//! generated directory.
//!
//! MOUNT reaches an export whatever lies above it. To match that, a generated directory stands in
//! for a submount that is not served. For root on the client, who does the mounting, one also
//! stands in for a directory that is hidden, missing or out of reach.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use vfs::{At, Caller, Cx, Error, Name, Node, Position};

use super::junctions::Junction;
use super::{Admitted, Obstacle, PseudoDir, Refusal, Table, Visitor};

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a box would cost every look-up an allocation")]
pub enum Place<'a> {
    Pseudo(PseudoDir<'a>),
    /// The export may not take the caller's kind of credentials: see [`Admitted::require_taken`].
    Real(Admitted<'a>, Node),
}

/// A server cannot tell a mount from other look-ups, so every walk has the allowances of one.
pub struct Walker<'a> {
    table: &'a Table,
    visitor: Visitor<'a>,
    caller: Caller<'a>,
}

impl<'a> Walker<'a> {
    pub fn new(table: &'a Table, visitor: Visitor<'a>, caller: Caller<'a>) -> Self {
        Self { table, visitor: Visitor { mounting: true, ..visitor }, caller }
    }

    pub fn root(&self) -> Result<Place<'a>, Obstacle> {
        let root = self.table.view(&self.visitor)?.root;
        match self.arrive(root)? {
            Some(place) => Ok(place),
            None => Err(self.refuse(root).into()),
        }
    }

    pub fn lookup(&self, dir: &Place<'a>, name: Name) -> Result<Place<'a>, Obstacle> {
        match dir {
            Place::Pseudo(dir) => self.lookup_outside(dir, name),
            Place::Real(export, dir) => self.lookup_inside(*export, dir, name),
        }
    }

    /// The client's root has none.
    pub fn parent(&self, dir: &Place<'a>) -> Result<Place<'a>, Obstacle> {
        let index = match dir {
            Place::Pseudo(dir) => dir.index,
            Place::Real(export, dir) => {
                let parent = export.fs.parent(&self.cx(export), dir)?;
                if dir.position != Position::Root {
                    export.check_governs(&parent, &self.visitor)?;
                    return Ok(Place::Real(*export, parent));
                }
                export.share.junction
            }
        };
        let view = self.table.view(&self.visitor)?;
        let parent = self.junction(index).parent.filter(|&at| view.shows(self.junction(at)));
        self.descend_to(parent.ok_or(Error::NotFound)?).map_err(|obstacle| match obstacle {
            Obstacle::Failed(Error::NotFound) => Error::Denied.into(),
            other => other,
        })
    }

    /// Whether the caller may look some name up in `dir` although permissions do not allow it.
    pub fn may_pass(&self, export: &Admitted<'a>, dir: &Node) -> bool {
        let leads_on = |way: usize| {
            let below = way + 1..self.junction(way).span.end;
            self.table.view(&self.visitor).is_ok_and(|view| view.first_in(below).is_some())
        };
        self.is_mounter() && self.junction_of(export, dir).is_some_and(leads_on)
    }

    /// For NFSv2 and NFSv3, whose look-ups otherwise stay in the outer export: the export that
    /// `found` is the root of, if its entry for this client [is guarded](crate::Options::is_guarded).
    pub fn stricter(
        &self,
        outer: &Admitted<'a>,
        at: At,
        found: &Node,
    ) -> Result<Option<Admitted<'a>>, Refusal> {
        let junction = self.junction_named(outer, at.dir, at.name, &Ok(found.clone()));
        let Some(share) = junction.and_then(|index| self.junction(index).share) else {
            return Ok(None);
        };
        let share = &self.table.shares[share];
        let is_guarded = |&index: &usize| share.export.entries[index].options.is_guarded();
        let visitor = Visitor { mounting: false, ..self.visitor };
        let entry = self.table.entry_of(share, &visitor)?.filter(is_guarded);
        entry.map(|index| self.table.enter(share, index, &visitor)).transpose()
    }

    /// With Kerberos, root mounts as the machine's principal, which is no user.
    fn is_mounter(&self) -> bool {
        self.caller.is_root()
            || (self.visitor.security.is_kerberos() && self.caller == Caller::UNKNOWN)
    }

    fn lookup_outside(&self, dir: &PseudoDir, name: Name) -> Result<Place<'a>, Obstacle> {
        let refusal = match self.table.junctions.child(dir.index, name.as_bytes()) {
            Some(child) => match self.arrive(child)? {
                Some(place) => return Ok(place),
                None => self.refuse(child),
            },
            None => {
                let path = dir.junction().path.join(OsStr::from_bytes(name.as_bytes()));
                self.table.refuse_path(&path, &self.visitor)
            }
        };
        Err(if refusal == Refusal::NotListed { Error::NotFound.into() } else { refusal.into() })
    }

    fn lookup_inside(
        &self,
        export: Admitted<'a>,
        dir: &Node,
        name: Name,
    ) -> Result<Place<'a>, Obstacle> {
        let found = export.fs.lookup(&self.cx(&export), At { dir, name });
        let is_mounter = self.is_mounter();
        let (may_enter, needs_stand_in) = match &found {
            Ok(node) => {
                let is_submount = matches!(node.position, Position::MountPoint(_));
                (true, is_submount && !export.options().crossmnt)
            }
            Err(Error::NotFound) => (true, is_mounter),
            Err(Error::Denied) => (is_mounter, is_mounter),
            Err(_) => (false, false),
        };
        if may_enter && let Some(index) = self.junction_named(&export, dir, name, &found) {
            if let Some(inner) = self.enter(index)? {
                return Ok(inner);
            }
            if needs_stand_in && let Some(stand_in) = self.arrive(index)? {
                return Ok(stand_in);
            }
        }
        let node = found?;
        if !node.attrs.is_dir() && export.lets_only_mount(&self.caller) {
            return Err(Error::Denied.into());
        }
        export.check_governs(&node, &self.visitor)?;
        Ok(Place::Real(export, node))
    }

    fn junction_named(
        &self,
        export: &Admitted<'a>,
        dir: &Node,
        name: Name,
        found: &vfs::Result<Node>,
    ) -> Option<usize> {
        let tree = &self.table.junctions;
        match found {
            _ if !export.may_hold_export(name) => None,
            // Other spellings of exported paths pass through links, which the client follows.
            Ok(node) if !node.attrs.is_dir() => None,
            Ok(Node { position: Position::MountPoint(below), .. }) => {
                tree.at(&export.path().join(below))
            }
            _ => {
                let way = self.junction_of(export, dir);
                // A caller can hold the handle of a directory to which it cannot walk.
                way.and_then(|way| tree.child(way, name.as_bytes())).or_else(|| {
                    let inode = found.as_ref().ok().filter(|_| way.is_none())?.attrs.file_id;
                    tree.guarded(export.share.junction, name.as_bytes(), inode)
                })
            }
        }
    }

    /// Nodes do not know their paths, so this walks to each junction that `dir` may be.
    fn junction_of(&self, export: &Admitted<'a>, dir: &Node) -> Option<usize> {
        let top = export.share.junction;
        if dir.position == Position::Root {
            return Some(top);
        }
        let cx = self.cx(export);
        let walk = |path: &Path| {
            let mut node = export.fs.root(&cx).ok()?;
            for name in path.strip_prefix(export.path()).ok()? {
                let name = Name::new(name.as_bytes()).ok()?;
                node = export.fs.lookup(&cx, At { dir: &node, name }).ok()?;
            }
            Some(node.id)
        };
        let mut ways = self.table.junctions.ways(top, dir.attrs.file_id);
        ways.find(|&way| walk(&self.junction(way).path) == Some(dir.id))
    }

    /// What look-ups lead to, from the nearest export above that lists the client.
    fn descend_to(&self, target: usize) -> Result<Place<'a>, Obstacle> {
        for index in std::iter::successors(Some(target), |&index| self.junction(index).parent) {
            let Some(top) = self.enter(index)? else { continue };
            let mut names = self.junction(target).path.iter();
            names.nth(self.junction(index).path.iter().count() - 1);
            return names.try_fold(top, |dir, name| self.lookup(&dir, Name::new(name.as_bytes())?));
        }
        Ok(Place::Pseudo(PseudoDir { table: self.table, index: target }))
    }

    /// The export at a junction or else a generated directory, if the client may know of either.
    fn arrive(&self, index: usize) -> Result<Option<Place<'a>>, Obstacle> {
        if let Some(export) = self.enter(index)? {
            return Ok(Some(export));
        }
        let is_shown = self.table.view(&self.visitor)?.shows(self.junction(index));
        Ok(is_shown.then_some(Place::Pseudo(PseudoDir { table: self.table, index })))
    }

    fn enter(&self, index: usize) -> Result<Option<Place<'a>>, Obstacle> {
        let Some(share) = self.junction(index).share else { return Ok(None) };
        let share = &self.table.shares[share];
        let Some(entry) = self.table.entry_of(share, &self.visitor)? else { return Ok(None) };
        let export = self.table.enter(share, entry, &self.visitor)?;
        Ok(Some(Place::Real(export, export.root(&self.cx(&export))?)))
    }

    /// Says why nothing at or below a junction is there for the client.
    fn refuse(&self, index: usize) -> Refusal {
        let Junction { path, span, .. } = self.junction(index);
        if self.table.view(&self.visitor).map_or(true, |view| view.is_partial) {
            return Refusal::NameLookupFailed;
        }
        // If there is only one export, that is what the client was after.
        let mut shares = span.clone().filter_map(|below| self.junction(below).share);
        match shares.next() {
            Some(first) if shares.all(|share| share == first) => {
                self.table.refuse_address(&self.table.shares[first].export.path, &self.visitor)
            }
            _ => {
                let client = self.visitor.peer.ip();
                let detail = format_args!(
                    "nothing below {path:?} is exported to that address; list it among an \
                     export's clients"
                );
                self.table.refusals.note(client, Refusal::NotListed, Some(path), detail)
            }
        }
    }

    fn junction(&self, index: usize) -> &'a Junction {
        &self.table.junctions.all[index]
    }

    fn cx(&self, export: &Admitted) -> Cx<'a> {
        export.cx(&self.visitor, self.caller)
    }
}
