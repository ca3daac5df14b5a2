//! Which calls are recorded, and when.

use std::os::unix::ffi::OsStrExt;

use vfs::{Acl, At, Cx, Error, Fs, Node, NodeId, Position, Result, Rights, SetAttrs, SetTime};

use super::Audited;
use super::line::{Fields, Line, name_of};

/// What a call is about.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Root,
    Id(&'a NodeId),
    Node(&'a Node),
    Name(At<'a>),
}

pub(super) type Call<'a> = (&'static str, Subject<'a>);

impl Audited {
    /// Makes the change only once its record is written. Where the change is to outlast a crash,
    /// so must that record.
    pub(super) fn change<T>(
        &self,
        cx: &Cx,
        call: Call,
        details: impl FnOnce(&mut Fields),
        is_durable: bool,
        change: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut fields = self.describe(cx, call);
        details(&mut fields);
        self.log.append(&Line { fields: &fields, result: "begun" }).map_err(|_| Error::Io)?;
        let result = if is_durable { self.sync(cx) } else { Ok(()) }.and_then(|()| change());
        self.write(&fields, &result);
        result
    }

    pub(super) fn sync(&self, cx: &Cx) -> Result<()> {
        (cx.will_block)();
        self.log.sync().map_err(|_| Error::Io)
    }

    /// For calls that disclose something.
    pub(super) fn always<T>(
        &self,
        cx: &Cx,
        call: Call,
        details: impl FnOnce(&mut Fields),
        result: Result<T>,
    ) -> Result<T> {
        let mut fields = self.describe(cx, call);
        details(&mut fields);
        self.write(&fields, &result);
        result
    }

    /// For calls that only lead to others.
    pub(super) fn if_failed<T>(&self, cx: &Cx, call: Call, result: Result<T>) -> Result<T> {
        match result {
            Ok(_) | Err(Error::Delay) => result,
            Err(_) => self.always(cx, call, |_| (), result),
        }
    }

    /// The call is over, so a record that cannot be written is only counted.
    fn write<T>(&self, fields: &Fields, result: &Result<T>) {
        let result = result.as_ref().map_or_else(|error| name_of(*error), |_| "ok");
        self.log.append(&Line { fields, result }).ok();
    }

    fn describe(&self, cx: &Cx, (op, subject): Call) -> Fields {
        let mapped = self.inner.enter(cx, |cx| Ok((cx.caller.uid, cx.caller.gid)));
        let mut fields = Fields::of_caller(cx, mapped.ok());
        fields.add("call", self.log.next_call()).add_text("export", &self.export);
        fields.add("op", op).add_text("path", &self.path(subject));
        if let Subject::Node(node) = subject {
            fields.add("file_id", node.attrs.file_id);
        }
        fields
    }

    /// From the export's root.
    pub(super) fn path(&self, subject: Subject) -> Vec<u8> {
        let path = match subject {
            Subject::Root => Vec::new(),
            Subject::Id(id) => self.log.trail.path(self.tag, *id),
            Subject::Node(node) => self.way_to(node),
            Subject::Name(at) => [&self.way_to(at.dir), at.name.as_bytes()].join(&b'/'),
        };
        if path.is_empty() { b"/".into() } else { path }
    }

    fn way_to(&self, node: &Node) -> Vec<u8> {
        if node.position == Position::Root {
            return Vec::new();
        }
        match self.has_local_names.then(|| self.inner.local_path(node)) {
            Some(Ok(Some(path))) => [b"/", path.as_os_str().as_bytes()].concat(),
            _ => self.log.trail.path(self.tag, node.id),
        }
    }

    pub(super) fn note(&self, node: NodeId, at: At) {
        if at.dir.position == Position::Root {
            self.log.trail.note_root(self.tag, at.dir.id);
        }
        self.log.trail.note(self.tag, node, at.dir.id, at.name);
    }
}

impl Fields {
    /// In the client's ids.
    pub(super) fn add_attrs(&mut self, set: &SetAttrs) -> &mut Self {
        let time = |time: SetTime| match time {
            SetTime::Now => "now".into(),
            SetTime::To(time) => format!("{}.{:09}", time.secs, time.nanos),
        };
        self.add_if("mode", set.mode.map(|mode| format!("{mode:04o}")))
            .add_if("owner", set.uid)
            .add_if("group", set.gid)
            .add_if("size", set.size)
            .add_if("atime", set.atime.map(time))
            .add_if("mtime", set.mtime.map(time))
    }

    pub(super) fn add_rights(&mut self, rights: Rights) -> &mut Self {
        self.add("rights", letters(rights))
    }
}

/// As `setfacl` takes it.
pub(super) fn spelt(acl: &Acl) -> String {
    let entry = |tag, rights| format!("{tag}::{}", letters(rights));
    let named = |tag: char| move |&(id, rights): &_| format!("{tag}:{id}:{}", letters(rights));
    let mut entries = vec![entry('u', acl.owner)];
    entries.extend(acl.users.iter().map(named('u')));
    entries.push(entry('g', acl.owning_group));
    entries.extend(acl.groups.iter().map(named('g')));
    entries.extend(acl.mask.map(|mask| entry('m', mask)));
    entries.push(entry('o', acl.other));
    entries.join(",")
}

fn letters(rights: Rights) -> String {
    let all = [(Rights::READ, 'r'), (Rights::WRITE, 'w'), (Rights::EXECUTE, 'x')];
    all.iter().map(|&(right, letter)| if rights.contains(right) { letter } else { '-' }).collect()
}
