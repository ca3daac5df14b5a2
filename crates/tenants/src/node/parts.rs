//! Making and taking away a tenant's mounts, cgroup, network and process. Each step can be repeated.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::storage::{Part, Storage};
use super::tenant::{Life, Tenant};
use super::{Health, Refusal};
use crate::cgroup::{Cgroup, Limits};
use crate::network::{Network, NetworkSpec};
use crate::record::{Record, Safeguard, Terms};
use crate::sandbox::{self, Error, Exit, Identity, Layer, Process, Spec};
use crate::threads::side_by_side;
use crate::vm::{self, Shape};

/// For a server to answer, or a check to finish.
const TIME_TO_START: Duration = Duration::from_secs(60);
/// The same for one in a guest. Its warden gives up first, and can say why.
const TIME_TO_BOOT: Duration = vm::TIME_TO_BOOT.saturating_add(Duration::from_secs(10));
/// For a server to finish its calls, and again for one that is killed to go.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
/// How the program says that a tenant's files have mistakes.
const MISTAKEN: Exit = Exit::Code(2);

impl Tenant {
    pub(super) fn create_volumes(&self, size: u64, owner: u32) -> io::Result<()> {
        let (volume, state) = side_by_side(
            || self.create_part(Part::Data, size, owner),
            || self.create_part(Part::State, state_size(size), owner),
        )?;
        volume.and(state)
    }

    pub(super) fn volume(&self) -> io::Result<Storage> {
        let volume = self.attach(Part::Data)?;
        self.standing.lock().volume = Some(volume.clone());
        Ok(volume)
    }

    pub(super) fn state(&self) -> io::Result<Storage> {
        self.attach(Part::State)
    }

    pub(super) fn cgroup(&self, terms: &Terms) -> Option<Cgroup> {
        let cgroups = self.machine.cgroups.as_ref().filter(|_| terms.has(Safeguard::Cgroups))?;
        Some(cgroups.tenant(self.name.as_str()))
    }

    pub(super) fn limit(&self, terms: &Terms) -> io::Result<()> {
        let limits = Limits { memory: terms.memory, cpus: terms.cpus, processes: terms.processes };
        self.cgroup(terms).map_or(Ok(()), |cgroup| cgroup.set(&limits))
    }

    pub(super) fn network(&self, terms: &Terms) -> io::Result<Network> {
        let leased = self.machine.registry.is_some();
        if leased {
            self.folder.write_address(terms.listen)?;
        }
        Network::ensure(&NetworkSpec {
            pin: &self.folder.network(),
            address: terms.listen,
            interface: terms.interface.as_deref(),
            directory_servers: &terms.directory_servers,
            filtered: terms.has(Safeguard::Filter),
            leased,
        })
    }

    /// All but the process.
    pub(super) fn furnish(&self, terms: &Terms) -> Result<Furniture, Refusal> {
        self.machine.check_safeguards(terms)?;
        self.limit(terms)?;
        let (volumes, network) =
            side_by_side(|| (self.volume(), self.state()), || self.network(terms))?;
        Ok(Furniture { volume: volumes.0?, state: volumes.1?, network: network? })
    }

    pub(super) fn start(&self, life: &mut Life, furniture: &Furniture) -> Result<(), Refusal> {
        self.machine.registry.iter().try_for_each(|registry| registry.check_lease())?;
        self.machine.backend.iter().try_for_each(|backend| backend.check_mount())?;
        let record = self.record();
        // Without a process table of its own, a dead server may have left children.
        self.cgroup(&record.terms).map_or(Ok(()), |cgroup| cgroup.kill())?;
        let program = &*self.machine.program;
        let arguments = match Shape::of(&record.terms) {
            Some(shape) => self.machine.outfitter.to_start(program, &record, shape)?,
            None => program.to_serve(&record.terms),
        };
        let (Furniture { volume, state, network }, config) = (furniture, &self.folder.config());
        let room = Room { volume, state: Some(state), network: Some(network), config };
        let process = self.confined(&record, &room, &arguments, sandbox::launch)?;
        self.note_running(life, process);
        self.greet_callers();
        Ok(())
    }

    pub(super) fn note_running(&self, life: &mut Life, process: Process) {
        let health = Health::Running { pid: process.identity().pid, since: Instant::now() };
        self.standing.lock().health = health;
        (life.process, life.due) = (Some(Arc::new(process)), None);
    }

    /// Has the program read the files in `config`, within `record`'s confinement and the limits
    /// that are in force. Returns its warnings.
    pub(super) fn check(
        &self,
        record: &Record,
        config: &Path,
        volume: &Storage,
        network: Option<&Network>,
    ) -> Result<String, Refusal> {
        let room = Room { volume, state: None, network, config };
        self.confined(record, &room, &self.machine.program.to_check(), sandbox::run)
    }

    pub(super) fn stop(&self, life: &mut Life) -> io::Result<()> {
        if let Some(process) = &life.process {
            let ends_by = |signal| process.signal(signal).and_then(|()| process.wait(TIME_TO_STOP));
            if ends_by(Signal::TERM)?.is_none() && ends_by(Signal::KILL)?.is_none() {
                return Err(io::Error::other("the tenant's server does not end, though killed"));
            }
        }
        life.process = None;
        self.standing.lock().health = Health::Down;
        self.cgroup(&self.record().terms).map_or(Ok(()), |cgroup| cgroup.kill())
    }

    /// Takes away the process, the network and the cgroup.
    pub(super) fn disconnect(&self, life: &mut Life) -> io::Result<()> {
        self.stop(life)?;
        let pin = self.folder.network();
        if pin.try_exists()? {
            Network::remove(&pin, self.record().terms.listen)?;
        }
        let cgroups = self.machine.cgroups.as_ref();
        cgroups.map_or(Ok(()), |cgroups| cgroups.tenant(self.name.as_str()).remove())
    }

    /// Leaves only the tenant's files.
    pub(super) fn release(&self, life: &mut Life) -> io::Result<()> {
        self.disconnect(life)?;
        self.standing.lock().volume = None;
        [Part::State, Part::Data].into_iter().try_for_each(|part| self.detach(part))
    }

    fn confined<T>(
        &self,
        record: &Record,
        room: &Room,
        arguments: &[OsString],
        run: fn(&Spec) -> Result<T, Error>,
    ) -> Result<T, Refusal> {
        let cgroup = self.cgroup(&self.record().terms);
        let on_start = |identity: &Identity| {
            cgroup.iter().try_for_each(|cgroup| cgroup.add(identity.pid))?;
            let is_server = room.state.is_some();
            if is_server { self.folder.write_process(identity) } else { Ok(()) }
        };
        let of_sandbox = |safeguard: &Safeguard| match safeguard {
            Safeguard::Sandbox(layer) => Some(*layer),
            Safeguard::Filter | Safeguard::Cgroups => None,
        };
        let without: Vec<Layer> = record.terms.without.iter().filter_map(of_sandbox).collect();
        let is_booting = room.state.is_some() && !record.terms.isolation.is_sandbox();
        let outcome = run(&Spec {
            program: self.machine.program.path(),
            arguments,
            volume: &room.volume.root(),
            state: room.state.map(Storage::root).as_deref(),
            config: room.config,
            id_map: &record.ids.kernel_map(),
            network: room.network.map(Network::namespace),
            on_start: &on_start,
            without: &without,
            patience: if is_booting { TIME_TO_BOOT } else { TIME_TO_START },
        });
        outcome.map_err(|error| match error {
            Error::Ended { exit: MISTAKEN, said } => Refusal::Mistakes(said),
            error => Refusal::Failed(error.to_string()),
        })
    }
}

pub(super) struct Furniture {
    pub volume: Storage,
    state: Storage,
    pub network: Network,
}

/// What one run of the program sees. A check has no state.
struct Room<'a> {
    volume: &'a Storage,
    state: Option<&'a Storage>,
    network: Option<&'a Network>,
    config: &'a Path,
}

/// Room for the log, grants and clients, and for an index that is in proportion to the volume.
pub(super) fn state_size(volume_size: u64) -> u64 {
    const LEAST_MIB: u64 = 32;
    const MOST_MIB: u64 = 16 << 10;
    const SHARE: u64 = 128;
    MOST_MIB.min(LEAST_MIB + (volume_size >> 20) / SHARE) << 20
}
