//! One connection to the server, which keeps a task's calls in flight.

mod checks;
mod pipeline;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};

use self::checks::Checks;
pub(crate) use self::pipeline::{Task, Traffic};
use crate::call::{Answer, Attributes, Call, File};
use crate::error::{Cause, Error, Outcome};
use crate::options::{Options, Version};
use crate::protocol::{Protocol, Sizes};
use crate::transport::Link;
use crate::v3::Nfs3;
use crate::v4::Nfs4;

/// What all connections of a run share.
pub(crate) struct Server<'a> {
    pub options: &'a Options,
    interrupted: &'a AtomicBool,
    address: SocketAddr,
    sizes: Sizes,
}

impl<'a> Server<'a> {
    /// Also returns the export's root.
    pub(crate) fn mount(
        options: &'a Options,
        interrupted: &'a AtomicBool,
    ) -> Result<(Self, File), Error> {
        let host = options.target.host.as_str();
        let unknown = |cause: Cause| cause.during(format_args!("cannot find {host:?}"));
        let addresses = (host, options.port).to_socket_addrs().map_err(|e| unknown(e.into()))?;
        let mut failure = unknown(Cause::Other("it has no address".into()));
        for address in addresses {
            let server = Self { options, interrupted, address, sizes: Sizes::default() };
            let export = match server.connect(1) {
                Ok(client) => client.visit(|c| c.protocol.mount(&mut c.link, address, options))?,
                Err(error @ Error { cause: Cause::Io(_), .. }) => {
                    failure = error;
                    continue;
                }
                Err(error) => return Err(error),
            };
            return Ok((Self { sizes: export.sizes, ..server }, export.root));
        }
        Err(failure)
    }

    pub(crate) fn connect(&self, depth: u16) -> Result<Client<'_>, Error> {
        let link = Link::connect(self.address, self.options)
            .and_then(|mut link| link.secure(self.options).map(|()| link))
            .map_err(|cause| cause.during(format_args!("cannot connect to {}", self.address)))?;
        let protocol: Box<dyn Protocol> = match self.options.version {
            Version::V3 => Box::new(Nfs3),
            Version::V41 => Box::new(Nfs4::default()),
        };
        let (checks, traffic) = Default::default();
        Ok(Client { server: self, link, protocol, depth, checks, traffic })
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub(crate) fn check_not_interrupted(&self, stage: &str) -> Result<(), Error> {
        if self.is_interrupted() { Err(Cause::Interrupted.during(stage)) } else { Ok(()) }
    }
}

pub(crate) struct Client<'a> {
    pub server: &'a Server<'a>,
    link: Link,
    protocol: Box<dyn Protocol>,
    depth: u16,
    checks: Checks,
    pub traffic: Traffic,
}

impl Client<'_> {
    /// Signs in, does the work, and signs out whatever came of it.
    pub(crate) fn visit<T>(
        mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outcome = self.sign_in().and_then(|()| work(&mut self));
        let left = self.sign_out();
        outcome.and_then(|value| left.map(|()| value))
    }

    pub(crate) fn sign_in(&mut self) -> Result<(), Error> {
        self.protocol.sign_in(&mut self.link, self.depth)
    }

    pub(crate) fn sign_out(&mut self) -> Result<(), Error> {
        if self.is_broken() { Ok(()) } else { self.protocol.sign_out(&mut self.link) }
    }

    /// Between tasks, a reply is awaited only if the connection has failed, which has been reported.
    fn is_broken(&self) -> bool {
        self.link.awaited_slot().is_some()
    }

    pub(crate) fn close(&mut self, file: &File) -> Result<(), Error> {
        if self.is_broken() { Ok(()) } else { self.perform(file.close()) }
    }

    /// Makes calls, in any order, whose answers are needed only to be checked.
    pub(crate) fn perform(&mut self, calls: impl IntoIterator<Item = Call>) -> Result<(), Error> {
        self.run(&mut Batch { calls: calls.into_iter(), found: None })
    }

    /// Makes a call that finds or makes a file.
    pub(crate) fn find(&mut self, call: Call) -> Result<(File, Attributes), Error> {
        let mut batch = Batch { calls: [call].into_iter(), found: None };
        self.run(&mut batch)?;
        Ok(batch.found.expect("such a call's answer is a file"))
    }
}

struct Batch<I> {
    calls: I,
    found: Option<(File, Attributes)>,
}

impl<I: Iterator<Item = Call>> Task for Batch<I> {
    fn start(&mut self, _: usize) -> Option<Call> {
        self.calls.next()
    }

    fn follow(&mut self, _: usize, _: &Call, answer: Answer) -> Outcome<Option<Call>> {
        if let Answer::Found(file, attributes) = answer {
            self.found = Some((file, attributes));
        }
        Ok(None)
    }
}
