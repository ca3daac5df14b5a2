//! Samba's client programs, with none of this machine's settings.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use super::PASSWORD;
use crate::{Kdc, Server};

/// It bounds a hang.
const TIME_LIMIT: &str = "10m";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Skipped(String),
    Failed(String),
}

/// Runs smbclient's `commands`, and returns all that it printed. Later `flags` overrule the login.
/// It is an error if smbclient fails or reports a status.
pub fn smbclient(
    server: &Server,
    user: &str,
    share: &str,
    flags: &[&str],
    commands: &str,
) -> Result<String, String> {
    let mut program = program("smbclient", server.smb_address(), user, share);
    let output = program.args(flags).args(["-c", commands]).output().expect("timeout");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() && !printed.contains("NT_STATUS_") {
        Ok(printed)
    } else {
        Err(printed)
    }
}

/// Runs suites or single tests. The outcomes are by full name, such as `smb2.read.eof`.
pub fn smbtorture(
    server: &Server,
    user: &str,
    share: &str,
    tests: &[&str],
) -> BTreeMap<String, Outcome> {
    smbtorture_at(server.smb_address(), user, share, tests)
}

pub fn smbtorture_at(
    address: SocketAddr,
    user: &str,
    share: &str,
    tests: &[&str],
) -> BTreeMap<String, Outcome> {
    torture(program("smbtorture", address, user, share).arg("--use-kerberos=off"), tests)
}

/// The same as a principal of [`Kdc`], on port 445 of [`Kdc::HOST`].
pub fn smbtorture_with_kerberos(
    user: &str,
    share: &str,
    tests: &[&str],
) -> BTreeMap<String, Outcome> {
    let mut program = Command::new("timeout");
    program.args([TIME_LIMIT, "smbtorture", &format!("//{}/{share}", Kdc::HOST)]);
    program.args(["--configfile=/dev/null", "--use-kerberos=required", "--realm", Kdc::REALM]);
    program.args(["-U", &format!("{user}@{}%{}", Kdc::REALM, Kdc::PASSWORD)]);
    torture(program.stdin(Stdio::null()), tests)
}

fn torture(program: &mut Command, tests: &[&str]) -> BTreeMap<String, Outcome> {
    let scratch = tempfile::tempdir().expect("a temporary folder");
    program.args(["--target=samba3", "--format=subunit", "--fullname"]);
    let output = program.args(tests).current_dir(&scratch).output().expect("timeout");
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut outcomes = BTreeMap::new();
    let mut lines = printed.lines();
    while let Some(line) = lines.next() {
        let Some((word, rest)) = line.split_once(": ") else { continue };
        let name = rest.trim_end_matches(" [");
        let reason = lines.by_ref().take(if name == rest { 0 } else { usize::MAX });
        let reason = reason.take_while(|line| *line != "]").collect::<Vec<_>>().join("\n");
        let outcome = match word {
            "test" => Outcome::Failed("it did not finish".into()),
            "success" => Outcome::Passed,
            "skip" => Outcome::Skipped(reason),
            "failure" | "error" => Outcome::Failed(reason),
            _ => continue,
        };
        outcomes.insert(name.to_owned(), outcome);
    }
    assert!(!outcomes.is_empty(), "smbtorture ran nothing: {output:?}");
    outcomes
}

fn program(name: &str, address: SocketAddr, user: &str, share: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args([TIME_LIMIT, name, &format!("//{}/{share}", address.ip())]);
    command.args(["--configfile=/dev/null", "-p", &address.port().to_string()]);
    // Some of smbtorture's tests connect anew, and heed only this.
    command.arg(format!("--option=smb ports={}", address.port()));
    command.args(["-U", &format!("{user}%{PASSWORD}")]).stdin(Stdio::null());
    command
}
