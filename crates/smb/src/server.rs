//! What all connections share.

use std::sync::Arc;

use exports::Live;

use crate::later::Later;
use crate::wire::Guid;

pub(crate) struct Server {
    pub exports: Arc<Live>,
    pub guid: Guid,
    pub later: Later,
}
