//! NFSv4.1 (RFC 8881), with the compounds that the Linux client sends.

mod attributes;
mod compound;
mod files;
mod session;

use std::net::SocketAddr;

use rpc::client::Procedure;
use rpc::xdr::Decoder;

use self::attributes::{Found, TRANSFER_SIZES};
use self::compound::{COMPOUND, GETATTR, GETFH, LOOKUP, PUTROOTFH};
use self::session::Session;
use crate::call::{Action, Answer, Call, File};
use crate::error::{Cause, Error, Outcome};
use crate::options::Options;
use crate::protocol::{Export, Protocol, Sizes};
use crate::transport::Link;

const NULL: Procedure = Procedure { number: 0, ..COMPOUND };

/// Each connection is a client of its own, with one session.
#[derive(Default)]
pub(crate) struct Nfs4 {
    session: Session,
}

impl Protocol for Nfs4 {
    fn sign_in(&mut self, link: &mut Link, depth: u16) -> Result<(), Error> {
        self.session.establish(link, depth)
    }

    fn sign_out(&mut self, link: &mut Link) -> Result<(), Error> {
        self.session.destroy(link)
    }

    fn mount(
        &mut self,
        link: &mut Link,
        _: SocketAddr,
        options: &Options,
    ) -> Result<Export, Error> {
        let path = &options.target.export;
        let mut root = self.top(link).map_err(|cause| cause.during("PUTROOTFH"))?;
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let step = |cause: Cause| cause.during(format!("LOOKUP of {name:?}"));
            root = self.child(link, &root, name).map_err(step)?;
        }
        let sizes = self.sizes(link, &root).map_err(|cause| cause.during("GETATTR"))?;
        Ok(Export { root, sizes })
    }

    fn send(&mut self, link: &mut Link, slot: usize, call: &Call, sizes: Sizes) -> Outcome {
        if matches!(call.action, Action::Null) {
            return link.send(slot, NULL, |_| ());
        }
        link.send(slot, COMPOUND, |out| {
            let compound = &mut self.session.begin(out, slot, files::needs_caching(&call.action));
            files::encode(call, slot, sizes, self.session.client_id(), compound);
        })
    }

    fn decode<'a>(
        &mut self,
        slot: usize,
        action: &Action,
        reply: &mut Decoder<'a>,
    ) -> Outcome<Answer<'a>> {
        if matches!(action, Action::Null) {
            return Ok(Answer::Done);
        }
        self.session.decode(slot, reply, |results| files::decode(action, results))
    }

    fn name(&self, action: &Action) -> &'static str {
        files::name(action)
    }
}

impl Nfs4 {
    fn top(&mut self, link: &mut Link) -> Outcome<File> {
        self.session.call(
            link,
            |compound| {
                compound.add(PUTROOTFH);
                compound.add(GETFH);
            },
            |results| {
                results.of(PUTROOTFH)?;
                File::decode(results.of(GETFH)?)
            },
        )
    }

    fn child(&mut self, link: &mut Link, directory: &File, name: &str) -> Outcome<File> {
        self.session.call(
            link,
            |compound| {
                compound.put(directory);
                compound.add(LOOKUP).opaque(name.as_bytes());
                compound.add(GETFH);
            },
            |results| {
                results.of_put()?;
                results.of(LOOKUP)?;
                File::decode(results.of(GETFH)?)
            },
        )
    }

    fn sizes(&mut self, link: &mut Link, root: &File) -> Outcome<Sizes> {
        let (max_read, max_write) = self.session.call(
            link,
            |compound| {
                compound.put(root);
                TRANSFER_SIZES.encode(compound.add(GETATTR));
            },
            |results| {
                results.of_put()?;
                let found = Found::decode(results.of(GETATTR)?, TRANSFER_SIZES)?;
                Ok((found.max_read, found.max_write))
            },
        )?;
        let within = |room: u32, max: Option<u64>| {
            max.and_then(|max| u32::try_from(max).ok()).map_or(room, |max| max.min(room))
        };
        let read = within(self.session.room_in_reply, max_read);
        Sizes::new(read, within(self.session.room_in_call, max_write), read)
    }
}
