//! `sec=`, and the options whose place relative to it matters.
//!
//! A flavour starts from the flags written so far. After that it changes only while it is named by
//! the latest `sec=` of the list being read. Both halves of that rule surprise people.

use rules::IdMap;

use super::report::{Report, Span};
use crate::{Flavour, Security};

pub(super) const NAMES: &[&str] = &["sys", "none", "krb5", "krb5i", "krb5p", "unix", "null"];

/// Each grants more when it is on.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    Writable,
    AnyPort,
    KeepsRoot,
    KeepsUsers,
}

/// By [`Flag`]: the names for off and on.
const FLAG_NAMES: [[&str; 2]; 4] = [
    ["ro", "rw"],
    ["secure", "insecure"],
    ["root_squash", "no_root_squash"],
    ["all_squash", "no_all_squash"],
];

#[derive(Clone)]
pub(super) struct Flavours {
    flags: [State; 4],
    listed: Vec<Listed>,
}

#[derive(Clone, Copy)]
struct State {
    on: bool,
    surprise: Option<Surprise>,
}

#[derive(Clone, Copy)]
enum Surprise {
    /// It was turned on here, after a `sec=` that named other flavours.
    Inherited(Span),
    /// The opposite was written here, but for no flavour.
    Missed(Span),
}

#[derive(Clone)]
struct Listed {
    security: Security,
    is_current: bool,
    flags: [State; 4],
}

impl Default for Flavours {
    fn default() -> Self {
        let flags = [false, false, false, true].map(|on| State { on, surprise: None });
        Self { flags, listed: Vec::new() }
    }
}

impl Flavours {
    /// Ends the reach of the latest `sec=`.
    pub(super) fn end_list(&mut self) {
        self.listed.iter_mut().for_each(|listed| listed.is_current = false);
    }

    /// Adds one of [`NAMES`] to the flavours that the coming flags are for.
    pub(super) fn select(&mut self, name: &str) {
        let by_alias = if name == "unix" { Security::Sys } else { Security::None };
        let security = Security::named(name).unwrap_or(by_alias);
        match self.listed.iter_mut().find(|listed| listed.security == security) {
            Some(listed) => listed.is_current = true,
            None => self.listed.push(Listed { security, is_current: true, flags: self.flags }),
        }
    }

    pub(super) fn set(&mut self, flag: Flag, on: bool, span: Span) {
        let has_current = self.listed.iter().any(|listed| listed.is_current);
        for listed in &mut self.listed {
            let state = &mut listed.flags[flag as usize];
            if listed.is_current {
                *state = State { on, surprise: None };
            } else if !has_current {
                state.surprise = (state.on != on).then_some(Surprise::Missed(span));
            }
        }
        let base = &mut self.flags[flag as usize];
        if base.on != on || !has_current {
            let surprise = (on && has_current).then_some(Surprise::Inherited(span));
            *base = State { on, surprise };
        }
    }

    /// Each with `ids` and its own squash flags.
    pub(super) fn finish(&self, ids: &IdMap, report: &mut Report) -> Vec<Flavour> {
        if self.listed.is_empty() {
            return vec![flavour(Security::Sys, self.flags, ids)];
        }
        self.listed.iter().for_each(|listed| listed.warn_of_surprises(report));
        self.listed.iter().map(|listed| flavour(listed.security, listed.flags, ids)).collect()
    }
}

impl Listed {
    fn warn_of_surprises(&self, report: &mut Report) {
        let name = self.security;
        for (state, [off, on]) in self.flags.iter().zip(FLAG_NAMES) {
            let (is, opposite) = if state.on { (on, off) } else { (off, on) };
            let help = || format!("to change that, write `sec={name},{opposite}`");
            match state.surprise {
                Some(Surprise::Inherited(span)) => report.warn(
                    span,
                    format!("`{is}` also holds for the `sec={name}` that comes later"),
                    help(),
                ),
                Some(Surprise::Missed(span)) => report.warn(
                    span,
                    format!("`{opposite}` is lost: the dash list's `sec={name}` stays `{is}`"),
                    help(),
                ),
                None => {}
            }
        }
    }
}

fn flavour(security: Security, flags: [State; 4], ids: &IdMap) -> Flavour {
    let is_off = |flag: Flag| !flags[flag as usize].on;
    let (root_squash, all_squash) = (is_off(Flag::KeepsRoot), is_off(Flag::KeepsUsers));
    Flavour {
        security,
        read_only: is_off(Flag::Writable),
        secure: is_off(Flag::AnyPort),
        ids: IdMap { root_squash, all_squash, logins: security.is_kerberos(), ..ids.clone() },
        casefold: false,
        follow_symlinks: false,
    }
}
