//! Loading a library, and opening an instance of its plug-in.

#![allow(unsafe_code, reason = "this is the plug-in boundary")]

use std::fs;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use plugin::abi::{self, EntryPoint, Instance, Listener, Refusal};
use plugin::{Call, Change, Data, VERSION};
use vfs::{Error, Result};

use crate::driver::Feeds;
use crate::{Answer, MAX_ANSWER_BYTES, convert};

const MAX_LINE_BYTES: usize = 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Unloadable(String),
    #[error("anyone may write to the library, and so run code in the server")]
    OpenToAll,
    #[error("the library is no plug-in: it does not export {}", abi::ENTRY_NAME)]
    NoEntry,
    #[error("the plug-in has interface version {0}, and this server has version {VERSION}")]
    Version(u32),
    #[error("the plug-in's table has {0} bytes: it is damaged, or needs a later server")]
    Size(u32),
    #[error("the plug-in has flags that this server does not know")]
    Flags,
    #[error("the plug-in refuses: {0}")]
    Declined(String),
    #[error("the plug-in is not a {0}")]
    Role(&'static str),
    #[error("the driver lacks `{0}`")]
    Lacks(&'static str),
}

/// Code that stays loaded for as long as the process lives.
pub struct Library {
    name: String,
    entry: EntryPoint,
}

impl Library {
    /// Runs the library's own initialisers. A path that has been loaded before gives the same code
    /// again, whatever is there now.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let unloadable = |cause: &dyn ToString| LoadError::Unloadable(printable(cause.to_string()));
        sys::credentials::act_as_server().map_err(|cause| unloadable(&cause))?;
        // With a bare name, the loader would search the system's folders.
        let path = Path::new(".").join(path);
        let found = fs::metadata(&path).map_err(|cause| unloadable(&cause))?;
        if !found.is_file() {
            return Err(unloadable(&"the library is not a regular file"));
        }
        if found.mode() & 0o002 != 0 {
            return Err(LoadError::OpenToAll);
        }
        // SAFETY: the administrator vouches for the code by naming it.
        let library = unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
        let library =
            ManuallyDrop::new(library.map_err(|error| {
                unloadable(&std::error::Error::source(&error).unwrap_or(&error))
            })?);
        // SAFETY: the header gives this symbol this type, and the library is never unloaded.
        let entry = unsafe { library.get::<EntryPoint>(abi::ENTRY_NAME) };
        Ok(Self { name: format!("{path:?}"), entry: *entry.map_err(|_| LoadError::NoEntry)? })
    }

    #[cfg(test)]
    pub(crate) fn built_in(
        name: &str,
        entry: extern "C" fn(plugin::Bytes, u32, &'static plugin::Host) -> *const abi::Table,
    ) -> Self {
        Self { name: name.into(), entry }
    }

    pub(crate) fn open(&self, config: &str, feeds: Weak<Feeds>) -> Result<Arc<Open>, LoadError> {
        sys::credentials::act_as_server().map_err(|it| LoadError::Unloadable(it.to_string()))?;
        // A thread of the plug-in's may outlive the instance, and still speak.
        let ear =
            Box::leak(Box::new(Ear { name: self.name.clone(), feeds, last: Mutex::default() }));
        // SAFETY: see `load`.
        let opened = unsafe { Instance::open(self.entry, config.as_bytes(), ear) };
        let instance = opened.map_err(|refusal| match refusal {
            Refusal::Version(version) => LoadError::Version(version),
            Refusal::Size(size) => LoadError::Size(size),
            Refusal::Declined => {
                LoadError::Declined(ear.last.lock().take().unwrap_or("it gives no cause".into()))
            }
        })?;
        Ok(Arc::new(Open { instance, name: &ear.name, faults: AtomicU32::new(0) }))
    }
}

struct Ear {
    name: String,
    feeds: Weak<Feeds>,
    last: Mutex<Option<String>>,
}

impl Listener for Ear {
    fn log(&self, line: &[u8]) {
        let line = printable(String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]));
        tracing::info!("plug-in {}: {line}", self.name);
        *self.last.lock() = Some(line);
    }

    fn changed(&self, change: &Change) {
        if let Some(feeds) = self.feeds.upgrade() {
            feeds.report(change);
        }
    }
}

fn printable(text: impl AsRef<str>) -> String {
    let escaped =
        |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.into() };
    text.as_ref().trim_end().chars().map(escaped).collect()
}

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
        let is_possible = !target.is_empty() && !target.contains(&0);
        if is_possible { Ok(target) } else { Err(self.fault("an impossible link")) }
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
