//! The exports in force: from a client and a handle or path to the stack that serves it.

mod admitted;
mod entrance;
mod fences;
mod handle;
mod junctions;
mod mount_path;
mod pass;
mod pseudo;
mod refusal;
mod shared;
mod table;
mod walker;

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;

pub use admitted::{Admitted, Visitor};
pub use handle::{Handle, HandleKey};
pub use pass::Pass;
pub use pseudo::PseudoDir;
pub use refusal::{Obstacle, Refusal};
pub use shared::{Shared, SmbVisitor};
pub use table::{Authorities, Table};
pub use walker::{Place, Walker};

/// The current table. A call that is under way keeps the one it began with.
pub struct Live(ArcSwap<Table>);

impl Live {
    pub fn new(table: Table) -> Self {
        Self(ArcSwap::from_pointee(table))
    }

    pub fn current(&self) -> impl Deref<Target = Arc<Table>> {
        self.0.load()
    }

    pub fn replace(&self, table: Table) {
        self.0.store(Arc::new(table));
    }
}
