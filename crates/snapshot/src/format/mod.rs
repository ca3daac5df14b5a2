//! What a repository holds, and how each part is checked. No I/O.
//!
//! Trust flows one way. An [`Address`] vouches for a [`RootFile`], whose [`Root`] refers to the top
//! [`Directory`] and to the [`History`]. Each reference names an [`Object`], which checks the
//! bytes that a mirror sends, and the decoder then checks those against what the reference claims.
//! Encoders check nothing.

mod address;
mod content;
mod directory;
mod history;
mod key_id;
mod object;
mod root;
mod root_file;
mod statement;
#[cfg(test)]
pub(crate) mod tests;
mod wire;

pub use address::{Address, RepositoryName};
pub use content::{Content, Index};
pub use directory::{Branch, Directory, Entry, Node, Page, Totals, Tree};
pub use history::{History, Past};
pub use key_id::KeyId;
pub use object::{Kind, Object, ObjectId, Salt, pack};
pub use root::Root;
pub use root_file::{Distrust, RootFile};
pub use statement::{Revocation, Signed, Statement, Successor};

/// How many levels of pages may stand above a file's chunks or a directory's entries.
pub const MAX_LEVEL: u8 = 8;

/// What is wrong with some bytes. The text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(Malformed::new(otherwise)) }
}
