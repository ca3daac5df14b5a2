//! An open instance of a plug-in, and the checking of the bytes that it answers with.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use plugin::abi::Instance;
use plugin::{Call, Data};
use vfs::{Error, Result};

use crate::{Answer, convert};

/// The longest answer to a control call.
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(crate) struct Open {
    pub instance: Instance,
    pub name: &'static str,
    faults: AtomicU32,
}

impl Drop for Open {
    /// For the plug-in's `destroy`, which comes next.
    fn drop(&mut self) {
        sys::credentials::act_as_server().ok();
    }
}

impl Open {
    pub(crate) fn new(instance: Instance, name: &'static str) -> Self {
        Self { instance, name, faults: AtomicU32::new(0) }
    }

    pub(crate) fn has(&self, flag: u32) -> bool {
        self.instance.table().flags & flag != 0
    }

    /// For an answer that breaks the interface's rules. Ever fewer of them are logged.
    pub(crate) fn fault(&self, what: &str) -> Error {
        let count = self.faults.fetch_add(1, Relaxed).wrapping_add(1);
        if count < 10 || count.is_power_of_two() {
            tracing::warn!("plug-in {} gave {what} (its fault number {count})", self.name);
        }
        Error::Io
    }

    /// All that `call` puts, in one piece.
    pub(crate) fn gather(
        &self,
        limit: usize,
        call: impl FnOnce(&Data) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.gather_parts(limit, |part| bytes.extend_from_slice(part), call)?;
        Ok(bytes)
    }

    pub(crate) fn gather_parts(
        &self,
        limit: usize,
        mut take: impl FnMut(&[u8]),
        call: impl FnOnce(&Data) -> Result<()>,
    ) -> Result<()> {
        let mut room = Some(limit);
        let receive = |part: &[u8]| {
            room = room.and_then(|room| room.checked_sub(part.len()));
            room.inspect(|_| {
                if !part.is_empty() {
                    take(part)
                }
            })
            .is_some()
        };
        let outcome = Data::with(receive, call);
        if room.is_some() { outcome } else { Err(self.fault("more bytes than there is room for")) }
    }

    pub(crate) fn link_target(&self, call: impl FnOnce(&Data) -> Result<()>) -> Result<Vec<u8>> {
        let target = self.gather(vfs::New::MAX_TARGET_LEN, call)?;
        vfs::New::check_target(&target).map_err(|_| self.fault("an impossible link"))?;
        Ok(target)
    }

    /// Those of the `user.` namespace, as [`vfs::Fs::xattr_names`] gives them.
    pub(crate) fn xattr_names(
        &self,
        call: impl FnOnce(&Data) -> Result<()>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        let take = |name: &[u8]| names.extend(name.strip_prefix(convert::USER).map(Vec::from));
        self.gather_parts(vfs::xattr::MAX_VALUE_LEN, take, call)?;
        let is_possible = |name: &Vec<u8>| {
            (1..=vfs::xattr::MAX_NAME_LEN).contains(&name.len()) && !name.contains(&0)
        };
        if !names.iter().all(is_possible) {
            return Err(self.fault("an impossible name for an attribute"));
        }
        names.retain(|name| !vfs::xattr::is_reserved(name));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub(crate) fn acl(&self, call: impl FnOnce(&Data) -> Result<()>) -> Result<Option<vfs::Acl>> {
        let bytes = match self.gather(vfs::xattr::MAX_VALUE_LEN, call) {
            Err(Error::NoAttribute) => return Ok(None),
            bytes => bytes?,
        };
        let acl = vfs::Acl::from_xattr(&bytes).and_then(|acl| acl.normalized().ok());
        acl.map(Some).ok_or_else(|| self.fault("a damaged ACL"))
    }

    pub(crate) fn control(&self, below: Option<&Call>, request: &[u8]) -> Option<Answer> {
        let (mut bytes, mut is_for_it) = (Vec::new(), true);
        let outcome = self.gather_parts(
            MAX_ANSWER_BYTES,
            |part| bytes.extend_from_slice(part),
            |out| {
                sys::credentials::act_as_server().map_err(|_| Error::Io)?;
                let outcome = self.instance.call(Default::default(), below).control(request, out);
                is_for_it = outcome != Err(plugin::Error::DEFAULT);
                outcome.map_err(convert::error_in)
            },
        );
        is_for_it.then_some(Answer { bytes, outcome })
    }
}
