//! The parts of a running server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use drivers::{Host, HostSettings};
use exports::{Diagnostic, Live, Loaded, Severity, spelling};
use locks::Arbiter;
use plugin_host::Controlled;
use rpc::portmap::{self, Announcement};
use rpc::{Dispatcher, Gss, udp};

use super::holdings::Holders;
use super::loading::Loader;
use super::observer::Observer;
use super::ports::{Choice, Ports};
use super::programs::Programs;
use super::shares::Shares;
use super::{fitness, resources};
use crate::control::{self, Reply};
use crate::failure::{Context, Failure};
use crate::kerberos;
use crate::monitor::{Scout, Storage};
use crate::plan::Plan;
use crate::settings::Settings;
use crate::stacks::{self, Stacks};
use crate::state::State;
use crate::status::{ExportStatus, MountStatus, Status};
use crate::upstreams::Upstreams;
use crate::volumes::Volumes;
use crate::{grant, tls, users};

/// Threads for calls over UDP: for file I/O, or for reboot notices alone.
const UDP_THREADS: usize = 16;
const FEW_UDP_THREADS: usize = 2;

pub(super) struct Running {
    pub plan: Plan,
    pub settings: Settings,
    pub state: State,
    pub exports: Arc<Live>,
    pub listening: Vec<SocketAddr>,
    pub announcement: Announcement,
    pub shares: Shares,
    pub observer: Arc<Observer>,
    host: Arc<Host>,
    gss: Arc<Gss>,
    stacks: Stacks,
    programs: Programs,
    server: net::Server,
    tls: Option<Arc<net::Tls>>,
    udp: Option<udp::Server>,
    grant_endpoint: Option<web::Server>,
    /// For the list of locks.
    scout: Scout,
    loader: Loader,
}

impl Running {
    pub(super) fn start(plan: Plan, settings: &Settings) -> Result<Self, Failure> {
        let loaded = plan.load()?;
        fitness::check_identities(&loaded.exports)?;
        let tls = settings.tls.load(&loaded.exports)?;
        let (limits, descriptors) = resources::limits(&settings.limits);
        let state = State::open(&settings.state()?)?;
        let (state_folder, index_file) = (Some(state.path.clone()), Some(state.index_file()));
        let host = Host::new(&HostSettings { descriptors, state_folder, index_file })
            .context("cannot serve local files")?;
        fitness::check_sources(&loaded.exports, &host)?;
        log_warnings(&loaded);
        let gss = Arc::default();
        open_kerberos(&gss, settings, &state, &loaded)?;

        let arbiter = Arbiter::with_room_for(host.lockable_files());
        let grants = grant::open_store(&state.path)?;
        let directory = users::directory(settings, &loaded.exports)?;
        let authorities = stacks::authorities(Arc::clone(&directory), Arc::clone(&grants));
        let mut volumes = Volumes::new(Arc::clone(&host));
        volumes.upstreams = Upstreams::for_serving(&state, settings);
        volumes.open(&loaded.exports, settings)?;
        let mut stacks = Stacks::new(volumes, Arc::clone(&arbiter), authorities);
        stacks.audits.open(&loaded.exports, &host)?;
        stacks.rates = settings.rates();
        let exports = Arc::new(Live::new(stacks.table(loaded.exports.clone(), &state.handle_key)));
        let programs = Programs::new(&exports, &arbiter, &gss, &state, settings)?;
        let dispatcher = &programs.dispatcher;
        let mut shares =
            Shares::new(exports.clone(), directory, arbiter, programs.recovery.clone());
        let smb = shares.prepare(&loaded.exports, &plan, settings, &state)?;

        let grant_endpoint = grant::take_orders(&grants, &state.path, settings, tls.as_ref())?;
        let with_udp = dispatcher.offers(true).next().is_some();
        let is_local = plan.is_for_this_machine_only();
        let Ports { addresses: listening, tcp, udp } = Ports::bind(
            &settings.listen,
            is_local,
            Choice { port: settings.port, flag: "--port", with_udp },
        )?;
        let mut announcement = announce(dispatcher, &listening, settings);
        let service: Arc<dyn net::Service> = dispatcher.clone();
        let mut listeners: Vec<_> = tcp.into_iter().map(|s| (s, Arc::clone(&service))).collect();
        if let Announcement::Answering { listeners: on_111, .. } = &mut announcement {
            listeners.append(on_111);
        }
        tls.iter().try_for_each(tls::follow)?;
        let server = net::Server::start_with_tls(listeners, limits, tls.clone());
        let server = server.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
            _ => Failure::Failed(format!("cannot start: {error}")),
        })?;
        let udp = with_udp.then(|| serve_udp(udp, dispatcher, &exports, settings)).transpose()?;
        programs.nlm.iter().try_for_each(|nlm| nlm.start()).context("cannot serve locks")?;
        stacks.volumes.snapshots.follow();
        shares.follow(smb, &server, settings, &state)?;
        let storage = Storage::new(&stacks.volumes, exports.current().exports(), Some(&state.path));
        let observer = Arc::new(Observer::new(server.gauge(), programs.recovery.clone(), storage));
        observer.skipped_entries.store(loaded.skipped(), Relaxed);
        Ok(Self {
            plan,
            settings: settings.clone(),
            state,
            exports,
            listening,
            announcement,
            shares,
            observer,
            host,
            gss,
            stacks,
            programs,
            server,
            tls,
            udp,
            grant_endpoint,
            scout: Scout::default(),
            loader: Loader::default(),
        })
    }

    pub(super) fn reload(&mut self) -> Reply {
        // Logs are rotated whatever has become of the exports.
        let of_audits = self.stacks.audits.reopen();
        let loaded = self.loader.load(&self.plan, &self.observer.storage()).and_then(|loaded| {
            fitness::check_identities(&loaded.exports)?;
            fitness::check_sources(&loaded.exports, &self.host)?;
            self.stacks.volumes.open(&loaded.exports, &self.settings)?;
            self.stacks.audits.open(&loaded.exports, &self.host)?;
            self.settings.tls.check_exports(&loaded.exports)?;
            self.settings.reread()?;
            let directory = users::directory(&self.settings, &loaded.exports)?;
            self.tls.as_deref().map_or(Ok(()), tls::reload)?;
            let smb =
                self.shares.prepare(&loaded.exports, &self.plan, &self.settings, &self.state)?;
            let of_kerberos = open_kerberos(&self.gss, &self.settings, &self.state, &loaded)?;
            Ok((of_kerberos, directory, smb, loaded))
        });
        match loaded {
            Ok((of_kerberos, directory, smb, loaded)) => {
                self.exports.current().directory().replace_with(&directory);
                let mut warnings = log_warnings(&loaded);
                warnings.extend(of_kerberos.into_iter().chain(of_audits));
                self.observer.skipped_entries.store(loaded.skipped(), Relaxed);
                self.stacks.rates = self.settings.rates();
                self.exports.replace(self.stacks.table(loaded.exports, &self.state.handle_key));
                self.stacks.volumes.snapshots.follow();
                let followed = self.shares.follow(smb, &self.server, &self.settings, &self.state);
                warnings.extend(followed.err().map(|failure| format!("warning: {failure}")));
                let (table, state) = (self.exports.current(), Some(&*self.state.path));
                let storage = Storage::new(&self.stacks.volumes, table.exports(), state);
                self.observer.note_reload(Some(storage));
                let exports = table.exports().count();
                let reply = Reply::Reloaded { exports, warnings };
                tracing::info!("{reply}");
                reply
            }
            Err(failure) => {
                self.stacks.volumes.keep_only(self.exports.current().exports());
                self.stacks.audits.keep_only(self.exports.current().exports());
                self.observer.note_reload(None);
                let reply = Reply::NotReloaded { mistakes: failure.to_string() };
                tracing::error!("{reply}");
                reply
            }
        }
    }

    pub(super) fn plugins_of(&self, export: &str) -> Result<Vec<Arc<dyn Controlled>>, String> {
        crate::plugins::of_export(&self.stacks.volumes, self.exports.current().exports(), export)
    }

    pub(super) fn status(&self) -> Status {
        let net::Stats { connections, calls, workers, buffered_bytes } = self.server.stats();
        let table = self.exports.current();
        let exports = table.exports().map(|export| ExportStatus {
            path: spelling(&export.path).to_string(),
            clients: export.entries.iter().map(|entry| entry.client.to_string()).collect(),
        });
        let mounts = self.programs.mount.iter().flat_map(|mount| mount.mounted()).map(|mounted| {
            MountStatus { client: mounted.client, path: spelling(&mounted.path).to_string() }
        });
        let holders = Holders {
            nlm: self.programs.nlm.clone(),
            nfs4: self.programs.nfs4.clone(),
            smb: self.shares.smb.clone(),
            table: Arc::clone(&table),
            storage: self.observer.storage(),
        };
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: self.observer.started.elapsed().as_secs(),
            listening: self.listening.clone(),
            nfs_versions: self.settings.nfs_versions.all().to_vec(),
            udp: self.settings.udp,
            lease_seconds: self.settings.lease.0.as_secs(),
            in_grace: self.programs.recovery.in_grace(Instant::now()),
            rpcbind: describe(&self.announcement),
            connections,
            calls,
            workers,
            buffered_bytes,
            exports: exports.collect(),
            snapshots: self.stacks.volumes.snapshots.status(),
            mounts: mounts.collect(),
            smb: self.shares.status(&self.settings).map(Box::new),
            locks: holders.holdings(&self.scout),
        }
    }

    pub(super) fn stop(self) {
        tracing::info!("stopping, once the calls in flight have finished");
        drop(self.announcement);
        drop(self.udp);
        drop(self.grant_endpoint);
        self.server.stop();
        self.programs.nlm.iter().for_each(|nlm| nlm.finish());
        self.host.finish();
        control::close(&self.state.path);
    }
}

/// Returns what it logged. Notes are left to `tabard check`.
fn log_warnings(loaded: &Loaded) -> Vec<String> {
    let warnings = loaded.warnings.iter().filter(|found| found.severity == Severity::Warning);
    warnings.inspect(|warning| tracing::warn!("{warning}")).map(Diagnostic::render).collect()
}

/// Returns the warning that it logged.
fn open_kerberos(
    gss: &Gss,
    settings: &Settings,
    state: &State,
    loaded: &Loaded,
) -> Result<Option<String>, Failure> {
    let (keytab, replays) = (settings.keytab.as_deref(), state.replays_file());
    let warning = kerberos::open(gss, keytab, Some(&replays), &loaded.exports)?;
    Ok(warning.inspect(|warning| tracing::warn!("{warning}")))
}

fn serve_udp(
    sockets: Vec<udp::Socket>,
    dispatcher: &Arc<Dispatcher>,
    exports: &Arc<Live>,
    settings: &Settings,
) -> Result<udp::Server, Failure> {
    let exports = Arc::clone(exports);
    let is_listed = move |address| exports.current().entries_for(address, &|| ()).next().is_some();
    let threads = if settings.udp { UDP_THREADS } else { FEW_UDP_THREADS };
    udp::Server::start(sockets, Arc::clone(dispatcher), threads, is_listed)
        .context("cannot serve UDP")
}

fn announce(
    dispatcher: &Dispatcher,
    listening: &[SocketAddr],
    settings: &Settings,
) -> Announcement {
    if !settings.rpcbind {
        return Announcement::Unannounced("switched off".into());
    }
    let announcement = portmap::announce(dispatcher, listening);
    tracing::info!("rpcbind: {}", describe(&announcement));
    announcement
}

fn describe(announcement: &Announcement) -> String {
    match announcement {
        Announcement::Registered(_) => "registered".into(),
        Announcement::Answering { .. } => "answering on port 111".into(),
        Announcement::Unannounced(reason) => format!("{reason}; clients must name the port"),
    }
}
