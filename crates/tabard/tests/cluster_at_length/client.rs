//! The kernel's client, which writes and holds a lock on NFS 4.2 and on NFS 3 whatever happens.

use std::time::{Duration, Instant};

use testkit::client::nfs4::{Lock, Nfs4, Owner};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::{Guest, Job, Node};

use crate::site::TENANT;

/// From a fault until writes and opens succeed again.
const PROMISE: Duration = Duration::from_secs(20);
const WRITER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster_at_length/writer.py");
const MOUNTS: [(&str, &str); 2] = [("four", "4.2"), ("three", "3")];

pub(crate) struct Writers<'a> {
    guest: &'a mut Guest,
    jobs: [Job; 2],
    /// The faults that took longer than promised. They fail the test at its end.
    late: Vec<String>,
}

impl<'a> Writers<'a> {
    pub(crate) fn start(guest: &'a mut Guest) -> Self {
        guest.run("mkdir /run/rpcbind; rpcbind; rpc.statd --no-notify");
        let jobs = MOUNTS.map(|(name, version)| {
            guest.run(&format!(
                "mkdir /{name}; mount -t nfs -o vers={version} {TENANT}:/ /{name}
                 mkfifo /run/{name}-ask /run/{name}-answer"
            ));
            guest.start(
                0,
                &format!(
                    "python3 -IS {WRITER} {name} || {{ echo failed > /run/{name}-answer; false; }}"
                ),
            )
        });
        assert!(guest.run("df -m --output=size /four").ends_with(" 64"));
        let mut writers = Self { guest, jobs, late: Vec::new() };
        writers.check();
        writers
    }

    /// For when the tenant has left the node at fault.
    pub(crate) fn resume(&mut self, fault: &str, began: Instant) {
        let placed = began.elapsed();
        self.wait_for_grace();
        let resumed = began.elapsed();
        eprintln!("{fault}: on another node after {placed:.1?}, I/O resumed after {resumed:.1?}");
        if resumed > PROMISE {
            self.late.push(format!("{fault}: {resumed:.1?}"));
        }
        self.check();
    }

    pub(crate) fn wait_for_grace(&mut self) {
        self.ask("open");
    }

    /// Both still write, and another client finds both files locked.
    pub(crate) fn check(&mut self) {
        self.ask("write");
        let route = Route { source: Node::HOST.into(), ..Route::to((TENANT, 2049).into()) };
        let rival = Nfs4::new(Client::new(route, Auth::sys(0, 0, &[])), 1);
        for (name, _) in MOUNTS {
            let file = rival.mount(format!("/{name}")).unwrap();
            let obstacle = rival.test_lock(&file, &Owner::unique(), Lock::WHOLE_FILE).unwrap();
            assert!(obstacle.is_some(), "the lock on {name} is gone");
        }
    }

    /// Every record that was acknowledged must be in `volume`, once and in its place.
    pub(crate) fn finish(mut self, volume: impl FnOnce() -> std::path::PathBuf) {
        self.ask("stop");
        let volume = volume();
        for (job, (name, _)) in self.jobs.into_iter().zip(MOUNTS) {
            let count: usize = self.guest.finish(job).parse().unwrap();
            let expected: String = (0..count).map(|it| format!("{it:07}\n").repeat(1024)).collect();
            let found = std::fs::read(volume.join(name)).unwrap();
            assert!(found == expected.as_bytes(), "{name} is damaged");
            eprintln!("{name}: all {count} records are there");
        }
        assert!(self.late.is_empty(), "I/O resumed late: {:?}", self.late);
    }

    fn ask(&mut self, question: &str) {
        let answers = self.guest.run(&format!(
            "exec 3<> /run/four-ask 4<> /run/three-ask; echo {question} >&3; echo {question} >&4
             read -r four < /run/four-answer; read -r three < /run/three-answer; echo $four$three"
        ));
        assert_eq!(answers, "", "a writer has ended");
    }
}
