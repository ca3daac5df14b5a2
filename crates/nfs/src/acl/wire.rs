//! An ACL as a list of entries.

use rpc::xdr::{Decoder, Encoder, Garbage};
use vfs::acl_tag::{DEFAULT, MASK, NAMED_GROUP, NAMED_USER, OTHER, OWNER, OWNING_GROUP};
use vfs::{Acl, AclKind, Attrs, Error, Rights};

/// `aclent`
pub(super) struct Entry {
    tag: u32,
    id: u32,
    rights: u32,
}

/// A count, and then an array that has its own.
pub(super) fn entries(args: &mut Decoder) -> Result<Vec<Entry>, Garbage> {
    let (_count, len) = (args.u32()?, args.u32()?);
    if len as usize > Acl::MAX_ENTRIES {
        return Err(Garbage);
    }
    let entry = |_| Ok(Entry { tag: args.u32()? & !DEFAULT, id: args.u32()?, rights: args.u32()? });
    (0..len).map(entry).collect()
}

/// No entries stand for no ACL.
pub(super) fn to_acl(entries: &[Entry]) -> Result<Option<Acl>, Error> {
    if entries.is_empty() {
        return Ok(None);
    }
    let (mut owner, mut owning_group, mut mask, mut other) = (None, None, None, None);
    let (mut users, mut groups) = (Vec::new(), Vec::new());
    for &Entry { tag, id, rights } in entries {
        // Solaris sets further bits in the mask.
        let rights = Rights::from_bits(if tag == MASK { rights & 7 } else { rights });
        let rights = rights.ok_or(Error::Invalid)?;
        match tag {
            NAMED_USER => users.push((id, rights)),
            NAMED_GROUP => groups.push((id, rights)),
            OWNER if owner.is_none() => owner = Some(rights),
            OWNING_GROUP if owning_group.is_none() => owning_group = Some(rights),
            MASK if mask.is_none() => mask = Some(rights),
            OTHER if other.is_none() => other = Some(rights),
            _ => return Err(Error::Invalid),
        }
    }
    let (Some(owner), Some(owning_group), Some(other)) = (owner, owning_group, other) else {
        return Err(Error::Invalid);
    };
    // On the wire there is always a mask, also where a mode would say it all.
    mask.take_if(|mask| *mask == owning_group && users.is_empty() && groups.is_empty());
    Acl { owner, users, owning_group, groups, mask, other }.normalized().map(Some)
}

pub(super) fn from_acl(acl: &Acl, kind: AclKind, file: &Attrs) -> Vec<Entry> {
    let flag = if kind == AclKind::Default { DEFAULT } else { 0 };
    let entry =
        |tag, (id, rights): (u32, Rights)| Entry { tag: tag | flag, id, rights: rights.bits() };
    let mut entries = vec![entry(OWNER, (file.uid, acl.owner))];
    entries.extend(acl.users.iter().map(|user| entry(NAMED_USER, *user)));
    entries.push(entry(OWNING_GROUP, (file.gid, acl.owning_group)));
    entries.extend(acl.groups.iter().map(|group| entry(NAMED_GROUP, *group)));
    entries.push(entry(MASK, (0, acl.mask.unwrap_or(acl.owning_group))));
    entries.push(entry(OTHER, (0, acl.other)));
    entries
}

/// Fails for more entries than the protocol allows, which only the server's own users can set.
pub(super) fn put_entries(
    out: &mut Encoder,
    entries: &[Entry],
    count_only: bool,
) -> Result<(), Error> {
    let count = u32::try_from(entries.len()).ok().filter(|_| entries.len() <= Acl::MAX_ENTRIES);
    let count = count.ok_or(Error::Invalid)?;
    out.u32(count);
    out.u32(if count_only { 0 } else { count });
    for Entry { tag, id, rights } in entries.iter().filter(|_| !count_only) {
        [tag, id, rights].into_iter().for_each(|word| out.u32(*word));
    }
    Ok(())
}
