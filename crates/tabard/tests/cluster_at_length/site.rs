//! Three nodes, each with a network namespace and a mount of its own.
//!
//! Clients are on one bridge, and etcd and the storage on another. So a node that is cut off from
//! the cluster still hears its clients.

use std::net::Ipv4Addr;

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use testkit::{Etcd, Member, Mounted, Signal, Storage, make_lan, shell, wait_for};

use crate::TABARD;

pub(crate) const TENANT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);

pub(crate) struct Site {
    pub machines: Vec<Machine>,
    etcd: Etcd,
    pub storage: Storage,
}

/// Its mount goes first when it is dropped, so that nothing is left waiting for that.
pub(crate) struct Machine {
    mount: Option<Mounted>,
    pub node: Member,
}

impl Site {
    pub(crate) fn on_ceph() -> Self {
        let storage = Storage::ceph();
        let config = storage.ceph_config();
        let flags = format!("--ceph-config {} --ceph-user {}", config.display(), Storage::FENCER);
        Self::start(storage, &flags)
    }

    /// The test's guest, if it has one, joins the clients' bridge.
    pub(crate) fn start(storage: Storage, flags: &str) -> Self {
        make_lan();
        shell("if ip address flush dev guest0; then ip link set guest0 master lan; fi");
        let etcd = Etcd::start(Storage::ADDRESS.parse().unwrap(), 1);
        let machine = |(name, number)| {
            let node = Member::new(TABARD, name, number, "");
            shell(&format!(
                "ip link add back-{name} up master {} type veth peer name back netns {name}
                 ip -n {name} address add 198.51.100.{number}/24 dev back
                 ip -n {name} link set back up",
                Storage::BRIDGE
            ));
            Machine { mount: None, node }
        };
        let machines = [("a", 101), ("b", 102), ("c", 103)].map(machine).into();
        let mut site = Self { machines, etcd, storage };
        for index in 0..site.machines.len() {
            let flags = format!("{} --volumes /run/volumes-{index} {flags}", site.etcd.flags());
            site.machines[index].node.args = flags;
            site.boot(index);
        }
        site
    }

    /// Mounts the volumes anew, and starts the node.
    pub(crate) fn boot(&mut self, index: usize) {
        let Machine { mount, node } = &mut self.machines[index];
        let name = node.name.clone();
        node.kill();
        mount.take();
        shell(&format!("ip link set back-{name} up; ip link set to-{name} up"));
        let launcher = format!("nsenter --net=/run/netns/{name}");
        let mounted = self.storage.mount_with(&launcher, "", format!("/run/volumes-{index}"));
        std::fs::write(format!("/run/{name}.pid"), mounted.pid().to_string()).unwrap();
        *mount = Some(mounted);
        node.restart();
    }

    /// Returns the machine that has it.
    pub(crate) fn board(&self) -> usize {
        self.machines[0].node.json(&format!(
            "tenant add acme --size 64M --listen {TENANT} --interface eth0 --allow 192.0.2.0/24"
        ));
        self.wait_for_home(None)
    }

    /// The machine on which the tenant has turned up.
    pub(crate) fn wait_for_home(&self, but: Option<usize>) -> usize {
        let has_it = |index: &usize| Some(*index) != but && self.machines[*index].has_tenant();
        wait_for("the tenant's new home", || (0..self.machines.len()).find(has_it))
    }

    /// What `asked` says of the node `subject`.
    pub(crate) fn view(&self, asked: usize, subject: usize) -> Value {
        let status = self.machines[asked].node.run("status --json").stdout;
        serde_json::from_slice::<Value>(&status).unwrap()["nodes"][subject].clone()
    }
}

impl Machine {
    pub(crate) fn has_tenant(&self) -> bool {
        !self.node.lodgers().is_empty()
    }

    pub(crate) fn server(&self) -> Pid {
        let pid = self.node.json("tenant show acme")["pid"].as_i64().unwrap();
        Pid::from_raw(pid.try_into().unwrap()).unwrap()
    }

    pub(crate) fn signal_mount(&self, signal: Signal) {
        self.mount.iter().for_each(|mount| mount.signal(signal));
    }

    pub(crate) fn signal_all(&self, server: Pid, signal: Signal) {
        self.signal_mount(signal);
        match kill_process(server, signal) {
            // A node that has lost its lease or its mount ends its servers.
            Err(rustix::io::Errno::SRCH) if signal != Signal::STOP => {}
            sent => sent.unwrap(),
        }
        self.node.signal(signal);
    }

    /// `side` is `back` for the cluster's network, and `to` for the clients'.
    pub(crate) fn plug(&self, side: &str, state: &str) {
        shell(&format!("ip link set {side}-{} {state}", self.node.name));
    }

    /// Nothing gets to say goodbye.
    pub(crate) fn cut_power(&mut self, server: Pid) {
        ["to", "back"].into_iter().for_each(|side| self.plug(side, "down"));
        self.node.kill();
        kill_process(server, Signal::KILL).unwrap();
        self.mount.take();
    }
}
