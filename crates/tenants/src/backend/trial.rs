//! Trying whether a mount treats tenants as a local disk would. Much that decides this is set on
//! the file system's servers, where no table of mounts shows it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags, XattrFlags, fsetxattr, mkdirat, openat, setxattr};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use sys::credentials::act_as;
use vfs::{Acl, AclKind, Rights};

use super::Kind;
use super::mount::Mount;
use super::quota::CEPH_LIMIT;
use crate::errors::{Step, refusal, unless_absent};
use crate::threads::on_spare_thread;

/// Like a tenant's ids, and above all of theirs.
const OWNER: u32 = 0xffff_0001;
const STRANGER: u32 = OWNER + 1;

/// Works in `folder`, which it makes and removes.
pub(super) fn run(folder: &Path, mount: &Mount) -> io::Result<()> {
    let kind = mount.kind();
    unless_absent(fs::remove_dir_all(folder))?;
    let outcome = prepare(folder).step("make files for a tenant").and_then(|(dir, has_acl)| {
        if mount.is_fuse() && keeps_pages(&folder.join("read")).step("try its cache")? {
            return fault(
                kind,
                "it keeps a file's pages from one open to the next, so a tenant that moves here \
                 could be served old data",
                "give ceph-fuse --fuse_use_invalidate_cb=false",
                "give glusterfs --fopen-keep-cache=off",
            );
        }
        on_spare_thread(|| try_all(&dir, has_acl, kind))
    });
    if kind == Kind::Ceph {
        fs::remove_dir(folder.join(".snap/trial")).ok();
    }
    outcome.and(fs::remove_dir_all(folder))
}

/// Also says whether the file `barred` took an ACL that keeps the stranger out.
fn prepare(folder: &Path) -> io::Result<(File, bool)> {
    let give = |path: &Path, mode| {
        chown(path, Some(OWNER), Some(OWNER))?;
        fs::set_permissions(path, Permissions::from_mode(mode))
    };
    fs::create_dir(folder)?;
    let modes = [("private", 0o600), ("barred", 0o644), ("set-id", 0o4777), ("own-set-id", 0o4777)];
    for (name, mode) in modes {
        File::create(folder.join(name))?;
        give(&folder.join(name), mode)?;
    }
    give(folder, 0o755)?;
    let users = vec![(STRANGER, Rights::empty())];
    let barring = Acl { users, mask: Some(Rights::READ), ..Acl::from_mode(0o644) };
    let (name, acl) = (AclKind::Access.xattr_name(), barring.to_xattr());
    let has_acl = setxattr(folder.join("barred"), name, &acl, XattrFlags::empty()).is_ok();
    Ok((File::open(folder)?, has_acl))
}

/// Neither ceph-fuse nor Gluster's client always drops such pages when another node writes.
fn keeps_pages(path: &Path) -> io::Result<bool> {
    fs::write(path, [1; 4096])?;
    // The first open can drop them, as the file's times settle.
    (0..3).try_for_each(|_| fs::read(path).map(drop))?;
    Ok(sys::file::starts_in_memory(File::open(path)?.as_fd())?)
}

fn fault(kind: Kind, what: &str, of_ceph: &str, of_gluster: &str) -> io::Result<()> {
    Err(refusal(match kind {
        Kind::Ceph => format!("{what}; {of_ceph}"),
        Kind::Gluster => format!("{what}; {of_gluster}"),
        Kind::Plain => what.into(),
    }))
}

fn try_all(dir: &File, has_acl: bool, kind: Kind) -> io::Result<()> {
    let open = |name| openat(dir, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    act_as(STRANGER, STRANGER, &[])?;
    if open("private").is_ok() || (has_acl && open("barred").is_ok()) {
        let what = "it lets users read files that a mode or an ACL denies them";
        return fault(kind, what, "leave client_acl_type unset", "mount it without `acl`");
    }

    // A tenant's root is an ordinary id with capabilities, which only this kernel knows of.
    let mut sets = capabilities(None)?;
    sets.effective |= CapabilitySet::DAC_OVERRIDE | CapabilitySet::CHOWN;
    set_capabilities(None, sets)?;
    if !open("private").is_ok_and(|file| fchown(file, Some(STRANGER), None).is_ok()) {
        return fault(
            kind,
            "it would not let a tenant's root manage that tenant's files",
            "its MDS caps must include a plain `allow rw`",
            "run `gluster volume set VOLUME features.acl off`, and restart the volume",
        );
    }

    try_set_id(dir, "set-id", kind)?;
    // ceph-fuse clears the bit for all but the owner.
    act_as(OWNER, OWNER, &[])?;
    try_set_id(dir, "own-set-id", kind)?;

    if kind == Kind::Ceph
        && (fsetxattr(dir, CEPH_LIMIT, b"4096", XattrFlags::empty()).is_ok()
            || mkdirat(dir, ".snap/trial", Mode::RWXU).is_ok())
    {
        tracing::warn!(
            "a tenant that is taken over could choose Ceph's pools or make snapshots; mount as a \
             user with the MDS caps 'allow rw, allow rwp uid=0 gids=0'"
        );
    }
    Ok(())
}

/// With direct I/O, the kernel leaves it to a FUSE server to clear the bit.
fn try_set_id(dir: &File, name: &str, kind: Kind) -> io::Result<()> {
    let file = File::from(openat(dir, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?);
    file.write_all_at(b"changed", 0)?;
    if !Mode::from_raw_mode(file.metadata()?.mode()).contains(Mode::SUID) {
        return Ok(());
    }
    fault(
        kind,
        "it leaves a file set-user-id when a user writes to it",
        "leave fuse_disable_pagecache off, and give ceph-fuse --fuse_use_invalidate_cb=false instead",
        "mount it without direct-io-mode",
    )
}
