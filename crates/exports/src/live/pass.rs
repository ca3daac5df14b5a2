//! The grant that an open or a lock rests on.

use std::net::IpAddr;
use std::sync::Arc;

use net::Transport;

use super::table::IsGranted;
use super::{Admitted, Visitor};

#[derive(Clone)]
pub struct Pass {
    grants: Arc<IsGranted>,
    address: IpAddr,
    transport: Transport,
    uid: u32,
}

impl Pass {
    pub fn has_ended(&self) -> bool {
        !(self.grants)(self.address, &self.transport, self.uid)
    }
}

impl Admitted<'_> {
    /// `None` if the visitor needed no grant.
    pub fn pass(&self, visitor: &Visitor) -> Option<Pass> {
        let uid = visitor.uid.filter(|_| self.options().needs_grant(self.flavour))?;
        let grants = Arc::clone(&self.table.authorities.grants);
        Some(Pass { grants, address: visitor.peer.ip(), transport: visitor.transport.clone(), uid })
    }
}
