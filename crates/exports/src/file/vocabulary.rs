//! Every option that has a name.

use rules::IdKind;

use super::flavours::Flag;
use super::layers::LayerOption;
use super::reading::ReadingOption;
use super::report::Fault;
use super::scanner::Word;
use super::text::closest;

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub(super) name: &'static str,
    pub(super) origin: Origin,
    pub(super) meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// The Linux server has it.
    Stock,
    Added,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Flag(Flag, bool),
    Switch(Switch, bool),
    /// It takes no value and changes nothing.
    Inert,
    Sec,
    Xprtsec,
    Anonymous(IdKind),
    SquashIds(IdKind),
    Fsid,
    Mountpoint,
    Reexport,
    Replicas,
    Source,
    Reading(ReadingOption),
    Layer(LayerOption),
    RangeMap,
    MapStatic,
    Unmapped,
    CloakList,
    Bandwidth,
    Operations,
    Smb,
    SmbGuest,
    SmbEncrypt,
    Casefold(bool),
    FollowSymlinks(bool),
    /// Its feature is not in this version.
    Unsupported,
}

/// The options that are on or off for all security flavours alike.
#[derive(Clone, Copy)]
pub(super) enum Switch {
    Async,
    Crossmnt,
    Nohide,
    Nordirplus,
    InsecureLocks,
    NoAcl,
    ManageGids,
    Grants,
    NoClientCache,
}

impl Switch {
    pub(super) const COUNT: usize = Self::NoClientCache as usize + 1;
}

const STOCK: &[(&str, Meaning)] = &[
    ("ro", Meaning::Flag(Flag::Writable, false)),
    ("rw", Meaning::Flag(Flag::Writable, true)),
    ("secure", Meaning::Flag(Flag::AnyPort, false)),
    ("insecure", Meaning::Flag(Flag::AnyPort, true)),
    ("root_squash", Meaning::Flag(Flag::KeepsRoot, false)),
    ("no_root_squash", Meaning::Flag(Flag::KeepsRoot, true)),
    ("all_squash", Meaning::Flag(Flag::KeepsUsers, false)),
    ("no_all_squash", Meaning::Flag(Flag::KeepsUsers, true)),
    ("sync", Meaning::Switch(Switch::Async, false)),
    ("async", Meaning::Switch(Switch::Async, true)),
    ("nocrossmnt", Meaning::Switch(Switch::Crossmnt, false)),
    ("crossmnt", Meaning::Switch(Switch::Crossmnt, true)),
    ("hide", Meaning::Switch(Switch::Nohide, false)),
    ("nohide", Meaning::Switch(Switch::Nohide, true)),
    ("nordirplus", Meaning::Switch(Switch::Nordirplus, true)),
    ("secure_locks", Meaning::Switch(Switch::InsecureLocks, false)),
    ("auth_nlm", Meaning::Switch(Switch::InsecureLocks, false)),
    ("insecure_locks", Meaning::Switch(Switch::InsecureLocks, true)),
    ("no_auth_nlm", Meaning::Switch(Switch::InsecureLocks, true)),
    ("acl", Meaning::Switch(Switch::NoAcl, false)),
    ("no_acl", Meaning::Switch(Switch::NoAcl, true)),
    ("subtree_check", Meaning::Inert),
    ("no_subtree_check", Meaning::Inert),
    ("wdelay", Meaning::Inert),
    ("no_wdelay", Meaning::Inert),
    ("pnfs", Meaning::Inert),
    ("no_pnfs", Meaning::Inert),
    ("security_label", Meaning::Inert),
    ("sign_fh", Meaning::Inert),
    ("zfs_snapdir", Meaning::Inert),
    ("sec", Meaning::Sec),
    ("xprtsec", Meaning::Xprtsec),
    ("anonuid", Meaning::Anonymous(IdKind::User)),
    ("anongid", Meaning::Anonymous(IdKind::Group)),
    ("squash_uids", Meaning::SquashIds(IdKind::User)),
    ("squash_gids", Meaning::SquashIds(IdKind::Group)),
    ("fsid", Meaning::Fsid),
    ("mountpoint", Meaning::Mountpoint),
    ("mp", Meaning::Mountpoint),
    ("reexport", Meaning::Reexport),
    ("replicas", Meaning::Replicas),
    ("refer", Meaning::Unsupported),
];

const ADDED: &[(&str, Meaning)] = &[
    ("range_map", Meaning::RangeMap),
    ("map_static", Meaning::MapStatic),
    ("unmapped", Meaning::Unmapped),
    ("cloak_list", Meaning::CloakList),
    ("no_client_cache", Meaning::Switch(Switch::NoClientCache, true)),
    ("manage_gids", Meaning::Switch(Switch::ManageGids, true)),
    ("source", Meaning::Source),
    ("mirror", Meaning::Reading(ReadingOption::Mirror)),
    ("authority", Meaning::Reading(ReadingOption::Authority)),
    ("serial", Meaning::Reading(ReadingOption::Serial)),
    ("grants", Meaning::Switch(Switch::Grants, true)),
    ("smb", Meaning::Smb),
    ("smb_guest", Meaning::SmbGuest),
    ("smb_encrypt", Meaning::SmbEncrypt),
    ("owners", Meaning::Layer(LayerOption::Owners)),
    ("casefold", Meaning::Casefold(true)),
    ("no_casefold", Meaning::Casefold(false)),
    ("follow_symlinks", Meaning::FollowSymlinks(true)),
    ("no_follow_symlinks", Meaning::FollowSymlinks(false)),
    ("dircache", Meaning::Layer(LayerOption::Dircache)),
    ("audit", Meaning::Layer(LayerOption::Audit)),
    ("encrypt", Meaning::Layer(LayerOption::Encrypt)),
    ("bandwidth", Meaning::Bandwidth),
    ("operations", Meaning::Operations),
    ("layer", Meaning::Layer(LayerOption::Plugin)),
];

fn all() -> impl Iterator<Item = Known> {
    let from = |origin, table: &'static [(&'static str, Meaning)]| {
        table.iter().map(move |&(name, meaning)| Known { name, origin, meaning })
    };
    from(Origin::Stock, STOCK).chain(from(Origin::Added, ADDED))
}

pub(super) fn find(name: &[u8]) -> Option<Known> {
    all().find(|known| name.eq_ignore_ascii_case(known.name.as_bytes()))
}

impl Meaning {
    pub(super) fn takes_path(self) -> bool {
        matches!(
            self,
            Self::Mountpoint
                | Self::Replicas
                | Self::Source
                | Self::Reading(_)
                | Self::Layer(LayerOption::Plugin | LayerOption::Encrypt | LayerOption::Audit)
                | Self::MapStatic
                | Self::Smb
        )
    }

    pub(super) fn sets_identity(self) -> bool {
        matches!(
            self,
            Self::Flag(Flag::KeepsRoot | Flag::KeepsUsers, _)
                | Self::Anonymous(_)
                | Self::SquashIds(_)
                | Self::RangeMap
                | Self::MapStatic
                | Self::Unmapped
        )
    }
}

impl Known {
    /// Why the option makes no difference here, if it makes none.
    pub(super) fn why_inert(self) -> Option<&'static str> {
        Some(match self.name {
            "no_subtree_check" => "a handle never leads out of its export",
            "wdelay" | "no_wdelay" => "writes are never held back",
            "pnfs" | "no_pnfs" => "pNFS is not offered",
            "security_label" => "security labels are not offered",
            "sign_fh" => "handles are always signed",
            "zfs_snapdir" => "ZFS snapshots get no special treatment",
            "fsid" => "handles do not depend on an fsid, and only `fsid=0` marks the NFSv4 root",
            "reexport" => "handles do not depend on an fsid",
            "replicas" => "replica lists are not offered",
            _ => return None,
        })
    }
}

pub(super) fn unknown(name: &Word) -> Fault {
    let help = match &name.bytes.to_ascii_lowercase()[..] {
        b"" => "write the option's name before `=`".into(),
        b"\\" => "to continue the line, remove what follows the backslash".into(),
        b"uid" | b"gid" | b"id" => {
            "rules follow `range_map=` or `cloak_list=`, with blanks between them, not commas"
                .into()
        }
        b"alldirs" => "that is BSD syntax; remove it, as any subdirectory can be mounted".into(),
        b"mapall" => "that is BSD syntax; write `all_squash,anonuid=N,anongid=N`".into(),
        b"maproot" => "that is BSD syntax; write `no_root_squash` or `anonuid=N`".into(),
        b"network" | b"mask" => "that is BSD syntax; write a client such as `192.0.2.0/24`".into(),
        b"map_identity" => "remove it; ids are not mapped unless rules say so".into(),
        b"map_daemon" | b"map_nis" | b"mapping" => {
            "map ids with `range_map` or `map_static`".into()
        }
        b"readonly" | b"read_only" => "did you mean `ro`?".into(),
        b"readwrite" | b"read_write" => "did you mean `rw`?".into(),
        other => match closest(other, all().map(|known| known.name)) {
            Some(best) => format!("did you mean `{best}`?"),
            None => "remove it, or see docs/exports.md for the list of options".into(),
        },
    };
    Fault::new(name.span, format!("unknown option {}", name.cited()), help)
}
