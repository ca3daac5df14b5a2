//! An smbclient that stays logged in, so that its commands can be timed alone.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use testkit::smb::PASSWORD;

use super::process::Daemon;
use super::realm::USER;

pub(crate) const SHARE: &str = "files";
const END_OF_PROMPT: &[u8] = b"\\> ";

/// The client offers these and no others.
const TERMS: [&str; 3] = [
    "client min protocol=SMB3_11",
    "client smb3 signing algorithms=AES-128-GMAC",
    "client smb3 encryption algorithms=AES-128-GCM",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protection {
    Signed,
    Sealed,
}

pub(crate) struct Smbclient {
    _process: Daemon,
    commands: PipeWriter,
    printed: PipeReader,
}

impl Smbclient {
    /// Local paths start at `local`, and remote ones at `remote` in the share.
    pub(crate) fn log_in(port: u16, protection: Protection, local: &Path, remote: &str) -> Self {
        let [(input, commands), (printed, output)] = [(); 2].map(|()| io::pipe().expect("a pipe"));
        let mut command = program(port, protection);
        command.args(["--debuglevel=0", "--directory", remote]).current_dir(local);
        // The prompt shows when a command has ended.
        command.env("CLI_FORCE_INTERACTIVE", "1").env("TERM", "dumb");
        let process = Daemon::start(command.stdin(input).stdout(output).stderr(Stdio::null()));
        drop(command);
        let mut client = Self { _process: process, commands, printed };
        client.finish();
        client.run("prompt");
        client
    }

    pub(crate) fn run(&mut self, command: &str) {
        self.begin(command);
        self.finish();
    }

    pub(crate) fn begin(&mut self, command: &str) {
        self.commands.write_all(format!("{command}\n").as_bytes()).expect("a running smbclient");
    }

    pub(crate) fn finish(&mut self) {
        let (mut printed, mut piece) = (Vec::new(), [0; 4096]);
        while !printed.ends_with(END_OF_PROMPT) {
            let count = self.printed.read(&mut piece).expect("reading a pipe");
            assert!(count > 0, "smbclient has ended: {}", printed.escape_ascii());
            printed.extend(&piece[..count]);
        }
        let printed = String::from_utf8_lossy(&printed);
        assert!(!printed.contains("NT_STATUS_"), "{printed}");
    }
}

/// Checks in the client's log that the server at `port` agrees to the terms.
pub(crate) fn check_terms(port: u16, protection: Protection) {
    let mut command = program(port, protection);
    let output = command.args(["--debuglevel=5", "--command=ls"]).output().expect("smbclient");
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let says = |text| log.contains(text);
    let is_protected = match protection {
        // GMAC is algorithm 2 (MS-SMB2 2.2.3.1.7).
        Protection::Signed => says("sign_algo_id=2") && !says("Encrypted SMB2 message"),
        Protection::Sealed => says("Encrypted SMB2 message"),
    };
    assert!(output.status.success() && says("dialect[SMB3_11]") && is_protected, "{log}");
}

fn program(port: u16, protection: Protection) -> Command {
    let mut command = Command::new("smbclient");
    command.arg(format!("//127.0.0.1/{SHARE}")).arg(format!("--port={port}"));
    command.args(["--configfile=/dev/null", "--use-kerberos=off"]);
    command.arg(format!("--user={USER}%{PASSWORD}"));
    command.args(TERMS.map(|term| format!("--option={term}")));
    command.arg(match protection {
        Protection::Signed => "--client-protection=sign",
        Protection::Sealed => "--client-protection=encrypt",
    });
    command
}
