//! What comes before a connection's first call: starting TLS, and logging in with Kerberos.

use std::io::{self, IoSlice};

use rpc::client::Procedure;
use rpc::gss::{Initiator, Login};
use rpc::message::REPLY;
use rpc::xdr::{Decoder, Encoder};
use rpc::{Protection, TLS_PROBE};

use super::credentials::{Credentials, accepted};
use super::tls::Tls;
use super::{Link, mark};
use crate::error::{Cause, Outcome, ensure};
use crate::options::Options;
use crate::protocol::NFS;

impl Link {
    /// Protects every later call as the options ask.
    pub(crate) fn secure(&mut self, options: &Options) -> Outcome {
        let null = Procedure { program: NFS, version: options.version.major(), number: 0 };
        let host = &options.target.host;
        if let Some(tls) = &options.tls {
            self.start_tls(tls, host, null)?;
        }
        options.flavor.protection().map_or(Ok(()), |protection| self.log_in(protection, host, null))
    }

    /// RFC 9289 section 4.1.
    fn start_tls(&mut self, tls: &Tls, host: &str, null: Procedure) -> Outcome {
        let (mut probe, xid) = (Vec::new(), self.next_xid(0));
        let out = &mut Encoder::new(&mut probe);
        null.encode_header(xid, out);
        out.fixed(TLS_PROBE);
        let agrees = matches!(accepted(self.exchange(xid, &probe)?), Ok((b"STARTTLS", _)));
        ensure!(agrees, "the server does not offer TLS");
        ensure!(
            self.records.is_drained(),
            "the server sent more in the clear after agreeing to TLS"
        );
        self.stream.start_tls(tls, host)
    }

    fn log_in(&mut self, protection: Protection, host: &str, null: Procedure) -> Outcome {
        let xid = self.next_xid(0);
        let context = Initiator::create(Login::Default, host, protection, (null, xid), |call| {
            Ok(self.exchange(xid, call).map_err(io::Error::other)?.to_vec())
        })?;
        self.credentials = Credentials::kerberos(context, protection);
        Ok(())
    }

    /// Sends a call that has credentials of its own, and returns the whole reply.
    fn exchange(&mut self, xid: u32, call: &[u8]) -> Outcome<&[u8]> {
        self.stream.send(&mut [&mark(call.len()), call].map(IoSlice::new))?;
        let deadline = self.stream.deadline();
        let record = self.records.next(|room| self.stream.receive(room, deadline))?;
        let reply = &mut Decoder::new(record);
        if (reply.u32()?, reply.u32()?) == (xid, REPLY) {
            Ok(record)
        } else {
            Err(Cause::Malformed)
        }
    }
}
