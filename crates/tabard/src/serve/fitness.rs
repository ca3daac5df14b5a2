//! Exports that are well-formed, but that this process must not serve.

use drivers::Host;
use exports::{Entry, Export, Source};
use sys::credentials::{Server, server};

use crate::failure::Failure;
use crate::plan::acts_for_all;

/// A server that cannot change its ids would write everyone's files as its own.
pub(super) fn check_identities(exports: &[Export]) -> Result<(), Failure> {
    let &Server { uid, gid, .. } = server();
    refuse_first(exports, |entry| {
        if !acts_for_all(&entry.options) || !matches!(entry.options.source, Source::Local(_)) {
            return None;
        }
        let writable = entry.options.all_flavours().filter(|flavour| !flavour.read_only);
        let other = writable.filter_map(|flavour| flavour.ids.other_user_than(uid)).next()?;
        Some(format!(
            "this entry lets user {other} write, but the server runs as user {uid} and cannot act \
             as another\n = help: make it `ro`, or write `all_squash,anonuid={uid},anongid={gid}`, \
             or add `owners=xattr`, or run the server as root"
        ))
    })
}

pub(super) fn check_sources(exports: &[Export], host: &Host) -> Result<(), Failure> {
    refuse_first(exports, |entry| match &entry.options.source {
        Source::Local(dir) if host.is_reserved_path(dir) => Some(format!(
            "{dir:?} is part of the state folder, which is never served\n \
             = help: keep the state elsewhere, with --state"
        )),
        Source::Automount(_) => Some(
            "`source=auto:` would let any client make this server fetch any URL\n \
             = help: export each snapshot by its address, or use `tabard mount --auto`"
                .into(),
        ),
        _ => None,
    })
}

fn refuse_first(
    exports: &[Export],
    fault: impl Fn(&Entry) -> Option<String>,
) -> Result<(), Failure> {
    let mut entries = exports.iter().flat_map(|export| &export.entries);
    let found =
        entries.find_map(|entry| Some(format!("{}: error: {}", entry.location, fault(entry)?)));
    found.map_or(Ok(()), |text| Err(Failure::Located(text)))
}
