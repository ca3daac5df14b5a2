//! Links from one snapshot to another, wherever the two are mounted.

use std::borrow::Cow;

use snapshot::Address;
use vfs::New;

/// What a link shows below an automount root, `depth` names into its snapshot.
///
/// An absolute target that passes through an address was written for the place where its publisher
/// mounts them. It becomes a relative one, which leads to that address under our own root.
pub(super) fn relocated(target: &[u8], depth: u32) -> Cow<'_, [u8]> {
    let mut tails = (0..target.len()).filter(|at| target[*at] == b'/').map(|at| &target[at + 1..]);
    let begins_with_address = |tail: &&[u8]| {
        let name = tail.split(|byte| *byte == b'/').next().unwrap_or_default();
        str::from_utf8(name).is_ok_and(|name| name.parse::<Address>().is_ok())
    };
    let tail = target.starts_with(b"/").then(|| tails.find(begins_with_address)).flatten();
    let relative = tail.map(|tail| [&b"../".repeat(depth as usize), tail].concat());
    relative.filter(|it| it.len() <= New::MAX_TARGET_LEN).map_or(target.into(), Cow::Owned)
}
