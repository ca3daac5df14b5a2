//! Loads plug-ins, and makes file systems of them.
//!
//! A plug-in is native code, so nothing here stops one that means harm. What is checked is what an
//! honest mistake could get wrong: names, ids, counts, attributes and error numbers.

mod convert;
mod driver;
mod held;
mod layer;
mod library;
mod open;
mod stand_ins;
#[cfg(test)]
mod tests;

pub use driver::Driver;
pub use layer::Layer;
pub use library::{Library, LoadError};

/// A plug-in, as the administrator reaches it.
pub trait Controlled: Send + Sync {
    /// `None` if the request is not for this plug-in.
    fn control(&self, request: &[u8]) -> Option<Answer>;
}

#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    /// What the plug-in said, even if it then failed.
    pub bytes: Vec<u8>,
    pub outcome: vfs::Result<()>,
}
