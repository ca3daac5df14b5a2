//! What an exports entry makes of ids: its ranges and its squash options together.

use std::sync::Arc;
use std::{fmt, iter};

use smallvec::SmallVec;
use vfs::Caller;

use crate::ranges::Outward;
use crate::{IdKind, MapRule, NOBODY, Ranges, Target};

/// As many supplementary groups as AUTH_SYS can carry. More than these are kept on the heap.
const INLINE_GROUPS: usize = 16;

/// What becomes of an id that no rule lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unmapped {
    Squash,
    Pass,
    /// Such a uid is refused, and such a gid squashed.
    Deny,
}

#[derive(Clone, Debug)]
pub struct IdMap {
    pub ranges: Arc<Ranges>,
    /// If not stated: `Pass` with no rules or with a deny list, otherwise `Squash`.
    pub unmapped: Option<Unmapped>,
    pub root_squash: bool,
    pub all_squash: bool,
    pub anon_uid: u32,
    pub anon_gid: u32,
    /// Callers have logged in, so they come with the server's ids, and are squashed but not mapped.
    pub logins: bool,
}

impl Default for IdMap {
    /// The defaults of exports(5).
    fn default() -> Self {
        Self {
            ranges: Arc::default(),
            unmapped: None,
            root_squash: true,
            all_squash: false,
            anon_uid: NOBODY,
            anon_gid: NOBODY,
            logins: false,
        }
    }
}

/// A caller in the server's ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapped {
    pub uid: u32,
    pub gid: u32,
    pub groups: SmallVec<[u32; INLINE_GROUPS]>,
    /// The uid is the anonymous one for want of another, not because a rule names that number.
    pub anonymous: bool,
}

impl Mapped {
    pub fn as_caller(&self) -> Caller<'_> {
        Caller { uid: self.uid, gid: self.gid, groups: &self.groups }
    }
}

/// A file's owner or group as the client is shown it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shown {
    pub id: u32,
    /// The file must show without its set-user-id and set-group-id bits: whoever was squashed to
    /// its owner could otherwise plant a program that runs as root on the client.
    pub strip_set_id: bool,
}

impl IdMap {
    /// Who a caller becomes, or `None` if it is refused.
    pub fn caller(&self, caller: &Caller) -> Option<Mapped> {
        if self.logins && caller.uid == Caller::UNKNOWN.uid {
            // Not even `anonuid=0` makes root of whoever can get a ticket.
            let [uid, gid] =
                [self.anon_uid, self.anon_gid].map(|id| if id == 0 { NOBODY } else { id });
            return Some(Mapped { uid, gid, ..self.anonymous() });
        }
        let user = self.of_caller(IdKind::User, caller.uid);
        if user.is_unlisted() && self.unmapped == Some(Unmapped::Deny) {
            return None;
        }
        let groups = caller.groups.iter().filter_map(|&gid| {
            let group = self.of_caller(IdKind::Group, gid);
            let dropped = self.all_squash || group.is_unlisted();
            (!dropped).then(|| group.id.unwrap_or(self.anon_gid))
        });
        Some(Mapped {
            uid: user.id.unwrap_or(self.anon_uid),
            gid: self.of_caller(IdKind::Group, caller.gid).id.unwrap_or(self.anon_gid),
            groups: groups.collect(),
            anonymous: user.id.is_none(),
        })
    }

    /// The anonymous caller.
    pub fn anonymous(&self) -> Mapped {
        Mapped { uid: self.anon_uid, gid: self.anon_gid, groups: SmallVec::new(), anonymous: true }
    }

    /// The server id for an owner or group that a client sets, or `None` if that would be the
    /// anonymous one. Without rules, the squash options touch only callers, as in exports(5).
    pub fn owner_inward(&self, kind: IdKind, id: u32) -> Option<u32> {
        if self.ranges.is_empty() && self.passes_unlisted() {
            return (id != u32::MAX).then_some(id);
        }
        self.inward(kind, id).id
    }

    /// How a file's owner or group shows to the client. The squash options play no part.
    #[inline]
    pub fn owner_outward(&self, kind: IdKind, id: u32) -> Shown {
        let plain = |id| Shown { id, strip_set_id: false };
        match self.ranges.outward(kind, id) {
            Some(Outward::Add(shift)) => plain(id.wrapping_add(shift)),
            Some(Outward::AllAs(low)) => Shown { id: low, strip_set_id: low == 0 },
            None => {
                // On the client, the number would name a mapped user who does not own the file.
                // A `squash -2` rule does not count: it is never used outward.
                let taken = |rule: &MapRule| rule.target != Target::Anonymous;
                let passes =
                    self.passes_unlisted() && !self.ranges.listing(kind, id).is_some_and(taken);
                plain(if passes { id } else { NOBODY })
            }
        }
    }

    /// The number by which the client knows one of a caller's ids.
    pub fn on_client(&self, kind: IdKind, id: u32) -> u32 {
        if self.logins { self.owner_outward(kind, id).id } else { id }
    }

    /// Says what a caller's id becomes, and which rule or option decides that.
    pub fn explain(&self, kind: IdKind, id: u32) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let inward = self.of_caller(kind, id);
            let denied = inward.is_unlisted() && self.unmapped == Some(Unmapped::Deny);
            let anonymous = if kind == IdKind::User { self.anon_uid } else { self.anon_gid };
            match inward.id {
                _ if denied && kind == IdKind::User => {
                    return write!(f, "uid {id} is refused: no rule lists it, and unmapped=deny");
                }
                Some(same) if same == id => write!(f, "{kind} {id} stays {id}: ")?,
                Some(server) => write!(f, "{kind} {id} becomes {server}: ")?,
                None => write!(f, "{kind} {id} becomes anonymous ({anonymous}): ")?,
            }
            match (inward.why, inward.id) {
                (Why::Rule(rule), None) if rule.target != Target::Anonymous => {
                    write!(f, "rule `{rule}` gives 0, and root_squash applies")
                }
                (Why::Rule(rule), _) => write!(f, "rule `{rule}`"),
                (Why::Passed | Why::Login, None) => f.write_str("root_squash"),
                (Why::Passed, _) if self.ranges.is_empty() => f.write_str("there is no range_map"),
                (Why::Passed, _) => f.write_str("no rule lists it, and unlisted ids pass"),
                (Why::Login, _) => f.write_str("a login is not mapped"),
                (Why::Unlisted, _) => f.write_str("no rule lists it"),
                (Why::Target, _) => self
                    .ranges
                    .reaching(kind, id)
                    .into_iter()
                    .try_for_each(|rule| write!(f, "it is a target of rule `{rule}`")),
                (Why::NoId, _) => f.write_str("it is no valid id"),
                (Why::AllSquash, _) => f.write_str("all_squash"),
            }
        })
    }

    /// Some server uid other than `uid` that a caller can become.
    pub fn other_user_than(&self, uid: u32) -> Option<u32> {
        // From one boundary to the next, client ids all become the same id or each its own. Of the
        // latter, at most two end as `uid`: itself, and 0 when squashed.
        let boundaries = self.ranges.boundaries(IdKind::User).chain([0]);
        let samples = boundaries.flat_map(|first| first..=first.saturating_add(2));
        iter::once(Caller::UNKNOWN.uid)
            .chain(samples)
            .filter_map(|uid| self.caller(&Caller { uid, ..Caller::UNKNOWN }))
            .map(|mapped| mapped.uid)
            .find(|&other| other != uid)
    }

    fn passes_unlisted(&self) -> bool {
        match self.unmapped {
            Some(stated) => stated == Unmapped::Pass,
            None => self.ranges.is_empty() || self.ranges.is_deny_list(),
        }
    }

    fn of_caller(&self, kind: IdKind, id: u32) -> Inward<'_> {
        if !self.logins {
            return self.inward(kind, id);
        }
        // `squash -2` is a squash option by another name, and its ids are the server's too.
        let (id, why) = match self.ranges.listing(kind, id) {
            _ if self.all_squash => (None, Why::AllSquash),
            Some(rule) if rule.target == Target::Anonymous => (None, Why::Rule(rule)),
            _ => (Some(id), Why::Login),
        };
        Inward { id: id.filter(|&id| id != 0 || !self.root_squash), why }
    }

    #[inline]
    fn inward(&self, kind: IdKind, id: u32) -> Inward<'_> {
        let (id, why) = match self.ranges.listing(kind, id) {
            None if !self.passes_unlisted() => (None, Why::Unlisted),
            _ if self.all_squash => (None, Why::AllSquash),
            None if id == u32::MAX => (None, Why::NoId),
            None => match self.ranges.outward(kind, id) {
                Some(_) => (None, Why::Target),
                None => (Some(id), Why::Passed),
            },
            Some(rule) => match rule.target {
                Target::Map(first) => (Some(first + (id - rule.low)), Why::Rule(rule)),
                Target::Squash(target) => (Some(target), Why::Rule(rule)),
                Target::Anonymous => (None, Why::Rule(rule)),
            },
        };
        Inward { id: id.filter(|&id| id != 0 || !self.root_squash), why }
    }
}

/// The fate of one client id.
struct Inward<'a> {
    /// `None` for anonymous.
    id: Option<u32>,
    why: Why<'a>,
}

impl Inward<'_> {
    fn is_unlisted(&self) -> bool {
        matches!(self.why, Why::Unlisted)
    }
}

/// What decided, before `root_squash` had its say.
#[derive(Clone, Copy)]
enum Why<'a> {
    Rule(&'a MapRule),
    Passed,
    Login,
    /// No rule lists the id, and such ids do not pass.
    Unlisted,
    /// The id would have passed into the files of a mapped user.
    Target,
    NoId,
    AllSquash,
}
