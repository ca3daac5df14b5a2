//! What the operations of one COMPOUND share.

use std::sync::Arc;

use rpc::Call;
use rpc::xdr::{Decoder, Encoder};

use super::Nfs4;
use super::clients::Client;
use super::files::StateId;
use super::objects::Object;
use super::status::Outcome;
use crate::reading::Passing;
use crate::request::Request;

/// Decodes its arguments, acts, and encodes what follows its status. On failure, what it encoded
/// is discarded unless it has set `keep_result`.
pub(super) type Operation = fn(&mut Compound, &mut Decoder, &mut Encoder) -> Outcome;

pub(super) struct Compound<'a> {
    pub server: &'a Nfs4,
    pub call: &'a Call<'a>,
    pub request: Request<'a>,
    pub minor: u32,
    pub current: Option<Object<'a>>,
    pub saved: Option<Object<'a>>,
    /// These go with the two handles (RFC 8881, 16.2.3.1.2).
    pub current_stateid: Option<StateId>,
    pub saved_stateid: Option<StateId>,
    /// The client whose session this call is in. Always `None` in version 4.0.
    pub session_client: Option<Arc<Client>>,
    /// The position that the reply must not pass. Operations that can say less should stay within
    /// it; the others fail afterwards.
    pub reply_end: usize,
    /// The failing operation has encoded a result that belongs to its status.
    pub keep_result: bool,
    /// How this operation may pass a file's data.
    pub passing: Passing,
}

impl<'a> Compound<'a> {
    pub(super) fn new(
        server: &'a Nfs4,
        call: &'a Call<'a>,
        request: Request<'a>,
        minor: u32,
        reply_end: usize,
    ) -> Self {
        Self {
            server,
            call,
            request,
            minor,
            current: None,
            saved: None,
            current_stateid: None,
            saved_stateid: None,
            session_client: None,
            reply_end,
            keep_result: false,
            passing: Passing::Copied,
        }
    }
}
