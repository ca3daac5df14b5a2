//! The SMB front end, which starts with the first export that has `smb=`.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use exports::{Export, Live};
use identity::Directory;
use locks::{Arbiter, Recovery};
use smb::Smb;
use smb::auth::{Authenticator, UserFile, Users};

use super::ports::{Choice, Ports};
use crate::failure::{Context, Failure};
use crate::kerberos;
use crate::layout::joined;
use crate::plan::Plan;
use crate::settings::{Settings, Signing};
use crate::state::State;
use crate::status::{SessionStatus, SmbStatus};

pub(super) struct Shares {
    exports: Arc<Live>,
    directory: Arc<Directory>,
    arbiter: Arc<Arbiter>,
    recovery: Arc<Recovery>,
    pub smb: Option<Arc<Smb>>,
    pub listening: Vec<SocketAddr>,
}

/// A front end whose port is bound, and that accepts nobody yet.
pub(super) struct Ready(Arc<Smb>, Vec<SocketAddr>, Vec<TcpListener>);

impl Shares {
    pub(super) fn new(
        exports: Arc<Live>,
        directory: Arc<Directory>,
        arbiter: Arc<Arbiter>,
        recovery: Arc<Recovery>,
    ) -> Self {
        Self { exports, directory, arbiter, recovery, smb: None, listening: Vec::new() }
    }

    /// Does all that can fail, if `exports` are the first to need SMB.
    pub(super) fn prepare(
        &self,
        exports: &[Export],
        plan: &Plan,
        settings: &Settings,
        state: &State,
    ) -> Result<Option<Ready>, Failure> {
        let mut entries = exports.iter().flat_map(|export| &export.entries);
        if self.smb.is_some() || !entries.any(|entry| entry.options.smb.is_some()) {
            return Ok(None);
        }
        let users = Users::open(UserFile::in_state(&state.path)).context("cannot serve SMB")?;
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
        let host = host.as_deref().map_or("tabard", str::trim);
        let auth = Authenticator::new(users, Arc::clone(&self.directory), host);
        let own = smb::Settings {
            guid: state.identity(),
            requires_signing: settings.smb.signing == Signing::Required,
        };
        let (arbiter, recovery) = (Arc::clone(&self.arbiter), Arc::clone(&self.recovery));
        let smb = Smb::new(Arc::clone(&self.exports), auth, arbiter, recovery, &own);
        let choice = Choice::tcp(settings.smb.port, "--smb-port");
        let Ports { addresses, tcp, .. } =
            Ports::bind(&settings.listen, plan.is_for_this_machine_only(), choice)?;
        Ok(Some(Ready(Arc::new(smb), addresses, tcp)))
    }

    /// To be called once new exports are in force.
    pub(super) fn follow(
        &mut self,
        ready: Option<Ready>,
        server: &net::Server,
        settings: &Settings,
        state: &State,
    ) -> Result<(), Failure> {
        let Some(smb) = ready.as_ref().map(|ready| &ready.0).or(self.smb.as_ref()) else {
            return Ok(());
        };
        let (keytab, replays) = (settings.keytab.as_deref(), state.replays_file());
        kerberos::open_for_smb(
            smb.authenticator(),
            keytab,
            Some(&replays),
            &self.exports.current(),
        );
        smb.review_trees();
        let Some(Ready(smb, addresses, sockets)) = ready else { return Ok(()) };
        for socket in sockets {
            server.accept_on(socket, smb.clone()).context("cannot serve SMB")?;
        }
        tracing::info!("serving SMB on {}", joined(&addresses, ", "));
        (self.smb, self.listening) = (Some(smb), addresses);
        Ok(())
    }

    pub(super) fn status(&self, settings: &Settings) -> Option<SmbStatus> {
        let sessions = self.smb.as_ref()?.sessions().into_iter().map(|session| {
            let smb::SessionReport { client, user, dialect, shares } = session;
            SessionStatus { client, user, dialect, shares }
        });
        let table = self.exports.current();
        let entries = table.exports().flat_map(|export| &export.entries);
        let mut shares: Vec<String> = entries
            .filter_map(|entry| Some(entry.options.smb.as_ref()?.name.to_string()))
            .collect();
        shares.sort();
        shares.dedup();
        Some(SmbStatus {
            listening: self.listening.clone(),
            requires_signing: settings.smb.signing == Signing::Required,
            shares,
            sessions: sessions.collect(),
        })
    }
}
