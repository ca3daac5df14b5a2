//! Options as text that loads to the same again.

use std::fmt;

use rules::{Cloak, Unmapped};

use crate::{Flavour, Options, Transports, spelling};

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.flavours.split_first() else { return Ok(()) };
        write_flags(f, first)?;
        write!(f, ",anonuid={},anongid={}", first.ids.anon_uid, first.ids.anon_gid)?;
        write!(f, ",sec={}", first.security)?;
        for flavour in others {
            write!(f, ",sec={},", flavour.security)?;
            write_flags(f, flavour)?;
        }
        if self.transports != Transports::default() {
            write!(f, ",xprtsec={}", self.transports)?;
        }
        let switches = [
            (self.sync, "sync"),
            (!self.sync, "async"),
            (self.crossmnt, "crossmnt"),
            (self.nohide, "nohide"),
            (!self.readdirplus, "nordirplus"),
            (!self.secure_locks, "insecure_locks"),
            (!self.acl, "no_acl"),
            (self.manage_gids, "manage_gids"),
            (self.grants, "grants"),
            (self.no_client_cache, "no_client_cache"),
            (self.casefold == Some(true), "casefold"),
            (self.casefold == Some(false), "no_casefold"),
            (self.follow_symlinks == Some(true), "follow_symlinks"),
            (self.follow_symlinks == Some(false), "no_follow_symlinks"),
        ];
        for (_, name) in switches.iter().filter(|(on, _)| *on) {
            write!(f, ",{name}")?;
        }
        self.smb.iter().try_for_each(|smb| write!(f, ",{smb}"))?;
        self.rates.bandwidth.iter().try_for_each(|rate| write!(f, ",bandwidth={rate}"))?;
        self.rates.operations.iter().try_for_each(|rate| write!(f, ",operations={rate}"))?;
        if let Some(number) = self.fsid.number {
            write!(f, ",fsid={number}")?;
        }
        if let Some(uuid) = self.fsid.uuid {
            // Without punctuation, some UUIDs would read as a number.
            write!(f, ",fsid={:016x}:{:016x}", uuid >> 64, uuid & u128::from(u64::MAX))?;
        }
        if let Some(path) = &self.mountpoint {
            write!(f, ",mountpoint={}", spelling(path))?;
        }
        if self.names_source {
            write!(f, ",source={}", self.source)?;
        }
        if let Some(reading) = self.source.reading() {
            write!(f, "{reading}")?;
        }
        self.layers.iter().try_for_each(|layer| write!(f, ",{layer}"))?;
        match self.dircache.as_millis() {
            0 => {}
            time if time % 1000 == 0 => write!(f, ",dircache={}s", time / 1000)?,
            time => write!(f, ",dircache={time}ms")?,
        }
        self.audit.iter().try_for_each(|file| write!(f, ",audit={}", spelling(file)))?;
        match first.ids.unmapped {
            Some(Unmapped::Squash) => f.write_str(",unmapped=squash")?,
            Some(Unmapped::Pass) => f.write_str(",unmapped=pass")?,
            Some(Unmapped::Deny) => f.write_str(",unmapped=deny")?,
            None => {}
        }
        write_rules(f, "range_map", first.ids.ranges.rules())?;
        write_rules(f, "cloak_list", self.cloak.as_deref().map_or(&[], Cloak::rules))
    }
}

fn write_flags(f: &mut fmt::Formatter<'_>, flavour: &Flavour) -> fmt::Result {
    let access = if flavour.read_only { "ro" } else { "rw" };
    let port = if flavour.secure { "secure" } else { "insecure" };
    let root = if flavour.ids.root_squash { "root_squash" } else { "no_root_squash" };
    let all = if flavour.ids.all_squash { "all_squash" } else { "no_all_squash" };
    write!(f, "{access},{port},{root},{all}")
}

fn write_rules(f: &mut fmt::Formatter<'_>, name: &str, rules: &[impl fmt::Display]) -> fmt::Result {
    let Some((first, others)) = rules.split_first() else { return Ok(()) };
    write!(f, ",{name}={first}")?;
    others.iter().try_for_each(|rule| write!(f, " {rule}"))
}
