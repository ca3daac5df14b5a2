//! What `tabard explain` reports.

use std::fmt;
use std::path::Path;

use exports::{Admitted, Location, Visitor, spelling};
use serde::Serialize;
use vfs::Rights;

use crate::layout::joined;

#[derive(Serialize)]
pub(crate) struct Explanation {
    path: String,
    entry: Option<Matched>,
    /// Absent if the caller is refused.
    caller: Option<ServerUser>,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
pub(super) struct Matched {
    export: String,
    client: String,
    location: Location,
    /// The flavour that the caller uses.
    sec: &'static str,
}

#[derive(Serialize)]
pub(super) struct ServerUser {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub uid_rule: String,
    pub gid_rule: String,
}

#[derive(Serialize)]
pub(super) struct Verdict {
    /// Unknown if the caller is refused.
    exists: Option<bool>,
    hidden: bool,
    readable: bool,
    writable: bool,
    reason: String,
}

impl Explanation {
    pub(super) fn new(
        path: &Path,
        entry: Option<Matched>,
        caller: Option<ServerUser>,
        verdict: Verdict,
    ) -> Self {
        Self { path: spelling(path).to_string(), entry, caller, verdict }
    }
}

impl Matched {
    pub(super) fn new(export: &Admitted, visitor: &Visitor) -> Self {
        Self {
            export: spelling(export.path()).to_string(),
            client: export.entry.client.to_string(),
            location: export.entry.location.clone(),
            sec: visitor.security.name(),
        }
    }
}

impl Verdict {
    pub(super) fn refused(reason: String) -> Self {
        Self { exists: None, hidden: false, readable: false, writable: false, reason }
    }

    pub(super) fn add(&mut self, remark: impl fmt::Display) {
        self.reason = format!("{}; {remark}", self.reason);
    }

    pub(super) fn absent(reason: String) -> Self {
        Self { exists: Some(false), ..Self::refused(reason) }
    }

    pub(super) fn hidden(reason: String) -> Self {
        Self { exists: Some(true), hidden: true, ..Self::refused(reason) }
    }

    pub(super) fn visible(rights: Rights, reason: String) -> Self {
        let (readable, writable) = (rights.contains(Rights::READ), rights.contains(Rights::WRITE));
        Self { exists: Some(true), hidden: false, readable, writable, reason }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.entry {
            Some(Matched { export, client, location, sec }) => {
                writeln!(f, "entry    {export} {client}, at {location}")?;
                if *sec != "sys" {
                    writeln!(f, "sec      {sec}")?;
                }
            }
            None => writeln!(f, "entry    none")?,
        }
        if let Some(ServerUser { uid, gid, groups, uid_rule, gid_rule }) = &self.caller {
            writeln!(f, "uid      {uid}: {uid_rule}")?;
            writeln!(f, "gid      {gid}: {gid_rule}")?;
            if !groups.is_empty() {
                writeln!(f, "groups   {}", joined(groups, ","))?;
            }
        }
        let Verdict { exists, hidden, readable, writable, reason } = &self.verdict;
        let not = |is: &bool| if *is { "" } else { "not " };
        let verdict = match exists {
            None => "refused".into(),
            Some(false) => "absent".into(),
            Some(true) if *hidden => "hidden".into(),
            Some(true) => format!("visible, {}readable, {}writable", not(readable), not(writable)),
        };
        writeln!(f, "path     {} is {verdict}", self.path)?;
        writeln!(f, "because  {reason}")
    }
}
