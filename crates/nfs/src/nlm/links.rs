//! Connections to the lock manager and status monitor of one client.

use std::io::ErrorKind;
use std::time::Duration;

use foldhash::HashMap;
use rpc::client::{Client, Error, Procedure, WayBack};
use rpc::xdr::{Decoder, Encoder, Garbage};
use rpc::{Auth, AuthSys, Refusal, portmap};

/// For each step: asking rpcbind, connecting, calling.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub way: WayBack,
    pub procedure: Procedure,
}

/// The way, program and version, and whether it is for messages.
type Key = (WayBack, u32, u32, bool);

#[derive(Default)]
pub(super) struct Links(HashMap<Key, Client>);

impl Links {
    /// Whether the client has the program.
    pub(super) fn reach(&mut self, target: Target, for_messages: bool) -> bool {
        self.using(target, for_messages, |_| Ok(())).is_some()
    }

    /// `None` if there was no proper reply. The call may still have arrived.
    pub(super) fn call<T>(
        &mut self,
        target: Target,
        args: impl FnOnce(&mut Encoder),
        results: impl FnOnce(&mut Decoder) -> Result<T, Garbage>,
    ) -> Option<T> {
        self.using(target, false, |client| client.call(target.procedure, &root(), args, results))
    }

    pub(super) fn post(&mut self, target: Target, args: impl Fn(&mut Encoder)) {
        let was_linked = self.0.contains_key(&key(target, true));
        let post = |client: &mut Client| Ok(client.post(target.procedure, &root(), &args)?);
        // The client may have closed an older connection.
        if self.using(target, true, post).is_none() && was_linked {
            self.using(target, true, post);
        }
    }

    fn using<T>(
        &mut self,
        target: Target,
        for_messages: bool,
        step: impl FnOnce(&mut Client) -> Result<T, Error>,
    ) -> Option<T> {
        let key = key(target, for_messages);
        let client = self.0.remove(&key).map_or_else(|| connect(target), Ok);
        let outcome = client.and_then(|mut client| {
            let result = step(&mut client)?;
            self.0.insert(key, client);
            Ok(result)
        });
        let (peer, program) = (target.way.peer.ip(), target.procedure.program);
        outcome
            .inspect_err(|error| tracing::debug!("cannot call {program} on {peer}: {error}"))
            .ok()
    }
}

/// Whether the client says that it does not run the program, as opposed to saying nothing.
pub(super) fn is_absent(Target { way, procedure }: Target) -> bool {
    match portmap::find_port(way, procedure.program, procedure.version, TIMEOUT) {
        Err(Error::Refused(refusal)) => refusal == Refusal::NoSuchProgram,
        Err(Error::Io(error)) => error.kind() == ErrorKind::ConnectionRefused,
        Ok(_) | Err(_) => false,
    }
}

fn key(Target { way, procedure }: Target, for_messages: bool) -> Key {
    (way, procedure.program, procedure.version, for_messages)
}

fn connect(Target { way, procedure }: Target) -> Result<Client, Error> {
    let port = portmap::find_port(way, procedure.program, procedure.version, TIMEOUT)?;
    // Acting as a user gives up the right to a reserved port.
    sys::credentials::act_as_server()?;
    Ok(way.connect_reserved(port, TIMEOUT)?)
}

/// NLM takes no weaker credentials (XNFS, chapter 10).
fn root() -> Auth<'static> {
    AuthSys::new(0, 0, &[]).map_or(Auth::None, Auth::Sys)
}
