//! smbtorture, against the list of its tests that must pass. See docs/conformance.md.

use std::collections::BTreeMap;

use testkit::smb::{Outcome, smbtorture};
use testkit::{Kdc, isolated};

use crate::site::{Host, Tree, USER};

pub(crate) const MUST_PASS: &str = include_str!("torture.txt");
const OPTIONS: &str = "rw,async,no_root_squash,smb=share";

fn run(suite: &str) {
    isolated(|| {
        let tree = Tree::new("chmod 755 .").given_to_user();
        let server = Host::Root.launch().smb_port(445).exports(tree.exports(OPTIONS)).start();
        server.add_user("alice", USER, USER);
        let outcomes = smbtorture(&server, "alice", "share", &[suite]);
        let passed = outcomes.values().filter(|outcome| **outcome == Outcome::Passed).count();
        eprintln!("{suite}: {passed} of {} passed", outcomes.len());
        require(&outcomes, &due_in(suite));
    });
}

fn require(outcomes: &BTreeMap<String, Outcome>, names: &[&str]) {
    let due = names.iter().map(|name| (name, outcomes.get(*name)));
    let missed: Vec<_> = due.filter(|(_, outcome)| *outcome != Some(&Outcome::Passed)).collect();
    assert!(!names.is_empty() && missed.is_empty(), "{missed:#?}");
}

pub(crate) fn due_in(suite: &str) -> Vec<&'static str> {
    let is_of_suite = |name: &&str| *name == suite || name.starts_with(&format!("{suite}."));
    MUST_PASS.lines().filter(is_of_suite).collect()
}

macro_rules! suites {
    ($($(#[$slow:meta])? $name:ident,)*) => {$(
        #[test]
        $(#[$slow])?
        fn $name() {
            run(&format!("smb2.{}", stringify!($name).replace('_', "-")));
        }
    )*};
}

suites! {
    compound,
    connect,
    delete_on_close_perms,
    durable_open,
    durable_v2_open,
    getinfo,
    ioctl,
    lock,
    read,
    rw,
    session,
    setinfo,
    sharemode,
    streams,
    #[ignore = "slow; scripts/test-smb runs it"] acls,
    #[ignore = "slow; scripts/test-smb runs it"] create,
    #[ignore = "slow; scripts/test-smb runs it"] credits,
    #[ignore = "slow; scripts/test-smb runs it"] dir,
    #[ignore = "slow; scripts/test-smb runs it"] lease,
    #[ignore = "slow; scripts/test-smb runs it"] notify,
    #[ignore = "slow; scripts/test-smb runs it"] oplock,
    #[ignore = "slow; scripts/test-smb runs it"] rename,
    #[ignore = "slow; scripts/test-smb runs it"] timestamps,
}

#[test]
#[ignore = "it waits for tickets to expire; scripts/test-smb runs it"]
fn sessions_expire_with_their_tickets_and_are_renewed() {
    isolated(|| {
        let kdc = Kdc::start();
        let keytab = kdc.add_service(&format!("cifs/{}", Kdc::HOST));
        kdc.add_user("daemon");
        kdc.set_default("clockskew = 2");
        let tree = Tree::new(&format!(
            "echo 127.0.0.1 {} > ../hosts; mount --bind ../hosts /etc/hosts",
            Kdc::HOST
        ));
        let launch = Host::Root.launch().smb_port(445).args(["--keytab".into(), keytab]);
        let _server = launch.exports(tree.exports(OPTIONS)).start();
        let tests = ["1n", "1s", "1e", "2s", "2e"].map(|it| format!("smb2.session.expire{it}"));
        let tests = tests.each_ref().map(String::as_str);
        require(&testkit::smb::smbtorture_with_kerberos("daemon", "share", &tests), &tests);
    });
}
