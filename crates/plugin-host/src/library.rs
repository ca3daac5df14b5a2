//! Loading a library, and opening an instance of its plug-in.

#![allow(unsafe_code, reason = "this is the plug-in boundary")]

use std::fs;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use plugin::abi::{self, EntryPoint, Instance, Listener, Refusal};
use plugin::{Change, VERSION};

use crate::driver::Feeds;
use crate::open::Open;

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
        Ok(Arc::new(Open::new(instance, &ear.name)))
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
