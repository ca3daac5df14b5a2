//! A tenant's place, a running neighbour, and stand-ins for what the host has.

use std::any::Any;
use std::ffi::OsString;
use std::fs::File;
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::mqueue::{MQ_OFlag, MqAttr, mq_open};
use nix::sys::stat::Mode;
use sys::isolation::{Namespace, enter_new};
use sys::kernel_handle::{KernelHandle, Purpose};
use tenants::network::{Network, NetworkSpec};
use tenants::sandbox::{self, Confined, Layer, Process, Spec};
use testkit::{PATIENCE, shell};

use crate::probes::{ABSTRACT_SOCKET, QUEUE, Targets};

const TENANT_ROOT: u32 = 3_000_000_000;
pub(crate) const NEIGHBOUR_ROOT: u32 = 3_100_000_000;
const HOST: &str = "192.0.2.1";
const TENANT: &str = "198.51.100.1";
const NEIGHBOUR: &str = "198.51.100.2";
/// For what is expected to get no answer.
pub(crate) const A_MOMENT: Duration = Duration::from_millis(200);

pub(crate) struct Stage {
    pub neighbour: Process,
    network: Network,
    targets: Targets,
    _stand_ins: Box<dyn Any>,
}

impl Stage {
    pub(crate) fn new() -> Self {
        enter_new(Namespace::Ipc).unwrap();
        let top = Path::new("/run/stage");
        shell(&format!(
            "ip address add {HOST}/32 dev lo; sysctl -q net.ipv4.ip_forward=1
             mkdir {top:?}; mount -t tmpfs -o mode=755 tmpfs {top:?}; cd {top:?}; umask 022
             mkdir -p host {{tenant,neighbour}}/{{volume,state,config}}
             echo public > host/public
             install -m 600 /dev/null neighbour/volume/private
             cp /bin/echo tenant/volume; install -m 666 /dev/null tenant/volume/own
             chown -R {TENANT_ROOT}:{TENANT_ROOT} tenant
             chown -R {NEIGHBOUR_ROOT}:{NEIGHBOUR_ROOT} neighbour"
        ));
        let public = File::open(top.join("host/public")).unwrap();
        let handle = KernelHandle::of(public.as_fd(), c"", Purpose::Opening).unwrap();
        let left_open = rustix::io::dup(&public).unwrap();
        let port = TcpListener::bind((HOST, 0)).unwrap();
        let control = UnixListener::bind(top.join("host/control")).unwrap();
        shell(&format!("chmod 600 {top:?}/host/control"));
        let nameless = SocketAddr::from_abstract_name(ABSTRACT_SOCKET).unwrap();
        let nameless = UnixListener::bind_addr(&nameless).unwrap();
        let (mode, smallest) = (Mode::from_bits_truncate(0o644), MqAttr::new(0, 1, 1, 0));
        mq_open(QUEUE, MQ_OFlag::O_CREAT, mode, Some(&smallest)).unwrap();

        let (folder, address) = (top.join("neighbour"), format!("{NEIGHBOUR}:2049"));
        let (arguments, theirs) = (["as-neighbour", &address], network(&folder, NEIGHBOUR));
        let neighbour = start(
            sandbox::launch,
            (&folder, NEIGHBOUR_ROOT, &theirs),
            arguments,
            &Layer::ALL,
            PATIENCE,
        )
        .unwrap();
        let targets = Targets {
            top: top.into(),
            neighbour: neighbour.identity().pid.cast_signed(),
            neighbours_port: address.parse().unwrap(),
            hosts_port: port.local_addr().unwrap(),
            handle: (handle.kind(), handle.bytes().into()),
            descriptor: left_open.as_raw_fd(),
            patience: PATIENCE,
        };
        let stand_ins = Box::new((left_open, port, control, nameless));
        let network = network(&top.join("tenant"), TENANT);
        Self { neighbour, network, targets, _stand_ins: stand_ins }
    }

    pub(crate) fn probe_unconfined(&self) -> String {
        let targets = serde_json::to_string(&self.targets).unwrap();
        let mut control = Command::new(std::env::current_exe().unwrap());
        let output = control.args(["as-control", &targets]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn probe(&self, layers: &[Layer]) -> String {
        let patience = if layers.contains(&Layer::NetworkNamespace) { A_MOMENT } else { PATIENCE };
        let targets = serde_json::to_string(&Targets { patience, ..self.targets.clone() }).unwrap();
        let said = self.run(["as-tenant", &targets], layers, PATIENCE);
        said.unwrap_or_else(|error| panic!("with {layers:?}: {error}"))
    }

    /// Runs this program in the tenant's place.
    pub(crate) fn run(
        &self,
        arguments: [&str; 2],
        layers: &[Layer],
        patience: Duration,
    ) -> Result<String, sandbox::Error> {
        let place = (&*self.targets.top.join("tenant"), TENANT_ROOT, &self.network);
        start(sandbox::run, place, arguments, layers, patience)
    }
}

/// It lasts as long as the test's namespaces do.
pub(crate) fn be_neighbour(confined: Confined, address: &str) {
    let listener = TcpListener::bind(address).unwrap();
    confined.ready().unwrap();
    listener.incoming().for_each(drop);
}

fn network(folder: &Path, address: &str) -> Network {
    let spec = NetworkSpec {
        pin: &folder.join("network"),
        address: address.parse().unwrap(),
        interface: None,
        directory_servers: &[],
        filtered: true,
        leased: false,
    };
    Network::ensure(&spec).unwrap()
}

fn start<T>(
    how: fn(&Spec) -> Result<T, sandbox::Error>,
    (folder, root, network): (&Path, u32, &Network),
    arguments: [&str; 2],
    layers: &[Layer],
    patience: Duration,
) -> Result<T, sandbox::Error> {
    let without: Vec<_> = Layer::ALL.into_iter().filter(|it| !layers.contains(it)).collect();
    let spec = Spec {
        program: &std::env::current_exe().unwrap(),
        arguments: &arguments.map(OsString::from),
        volume: &folder.join("volume"),
        state: Some(&folder.join("state")),
        config: &folder.join("config"),
        id_map: &format!("0 {root} 65536\n"),
        network: Some(network.namespace()),
        on_start: &|_| Ok(()),
        without: &without,
        patience,
    };
    how(&spec)
}
