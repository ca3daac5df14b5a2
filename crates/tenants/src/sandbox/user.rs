//! The user namespace, and the capabilities that a tenant has in it.

use std::io;

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Uid, set_dumpable_behavior};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, remove_capability_from_bounding_set,
    set_capabilities, set_keep_capabilities, set_thread_groups, set_thread_res_gid,
    set_thread_res_uid,
};
use sys::isolation::{Namespace, enter_new};

/// Enough to act as any of the tenant's users, root included. They count only for the tenant's ids.
pub(super) const KEPT: CapabilitySet = CapabilitySet::SETUID
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::DAC_READ_SEARCH)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID);

/// Becomes the host's user `root` first. The kernel counts inotify instances and the like against a
/// namespace's maker, so tenants would otherwise share the allowance of the host's root.
pub(super) fn enter_namespace(root: u32) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(root), Gid::from_raw(root));
    // Some systems let no ordinary user make a user namespace.
    let privileged = capabilities(None)?;
    set_keep_capabilities(true)?;
    set_thread_groups(&[])?;
    set_thread_res_gid(gid, gid, gid)?;
    set_thread_res_uid(uid, uid, uid)?;
    set_keep_capabilities(false)?;
    set_capabilities(None, privileged)?;
    enter_new(Namespace::User)
}

pub(super) fn shed_privileges() -> io::Result<()> {
    keep_only(KEPT, CapabilitySet::empty())
}

/// `bound` is the most that a program which this process becomes can have.
pub(super) fn keep_only(kept: CapabilitySet, bound: CapabilitySet) -> io::Result<()> {
    let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in all.filter(|capability| !bound.contains(*capability)) {
        match remove_capability_from_bounding_set(capability) {
            // The kernel has no more.
            Err(Errno::INVAL) => break,
            result => result?,
        }
    }
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    // A core dump would put the tenant's keys on the host's disk.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
