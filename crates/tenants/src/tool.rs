//! Runs the system's own programs.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::errors::Step;

/// The node is root, so its own `PATH` is not trusted to choose programs.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) struct Tool {
    pub(crate) program: &'static str,
    pub(crate) package: &'static str,
}

impl Tool {
    /// Returns what the program printed, or its complaint as an error.
    pub(crate) fn run(&self, arguments: &[&str], input: impl Into<Stdio>) -> io::Result<Vec<u8>> {
        let output = self.outcome(arguments, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.complaint(&output)) }
    }

    /// Like [`Tool::run`], with `script` to read.
    pub(crate) fn feed(&self, arguments: &[&str], script: &str) -> io::Result<Vec<u8>> {
        // Unlike a pipe, this cannot fill, nor be left with half a script by a crash.
        let mut input = File::from(memfd_create(self.program, MemfdFlags::CLOEXEC)?);
        input.write_all(script.as_bytes())?;
        input.rewind()?;
        self.run(arguments, input)
    }

    /// For a program whose exit status needs reading.
    pub(crate) fn outcome(
        &self,
        arguments: &[&str],
        input: impl Into<Stdio>,
    ) -> io::Result<Output> {
        self.command().args(arguments).stdin(input).output().map_err(|error| self.no_start(&error))
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        command.env_clear().env("PATH", PATH);
        command
    }

    /// [`run_within`], for a [command](Self::command) of this program.
    pub(crate) fn run_within(&self, command: &mut Command, time: Duration) -> io::Result<Vec<u8>> {
        let named = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => self.no_start(&error),
            _ => error,
        };
        run_within(command, time).map_err(named)
    }

    fn no_start(&self, error: &io::Error) -> io::Error {
        let Self { program, package } = self;
        match error.kind() {
            ErrorKind::NotFound => io::Error::new(
                ErrorKind::Unsupported,
                format!("the program {program} is missing; install the package {package}"),
            ),
            kind => io::Error::new(kind, format!("{program} did not start: {error}")),
        }
    }

    pub(crate) fn complaint(&self, output: &Output) -> io::Error {
        complaint(self.program, output)
    }
}

/// Returns what the program printed. When its time is up it is killed, with its children.
pub(crate) fn run_within(command: &mut Command, time: Duration) -> io::Result<Vec<u8>> {
    const MAX_OUTPUT_BYTES: u64 = 16 << 20;
    let program = command.get_program().display().to_string();
    // A pipe would have to be drained, and a child that lingers would keep it open.
    let sink = || io::Result::Ok(File::from(memfd_create("output", MemfdFlags::CLOEXEC)?));
    let (stdout, stderr) = (sink()?, sink()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command.process_group(0).spawn().step(format_args!("run {program}"))?;
    let deadline = Instant::now() + time;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            None => {
                kill_process_group(Pid::from_child(&child), Signal::KILL)?;
                // It may be stuck in a file system.
                thread::Builder::new().spawn(move || child.wait())?;
                let why = format!("{program} did not finish in {time:?}");
                return Err(io::Error::new(ErrorKind::TimedOut, why));
            }
        }
    };
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let output = Output { status, stdout: read(stdout)?, stderr: read(stderr)? };
    if status.success() { Ok(output.stdout) } else { Err(complaint(&program, &output)) }
}

fn complaint(program: &str, output: &Output) -> io::Error {
    /// The rest is detail, and can be long.
    const LINES: usize = 4;
    let said = [&output.stderr, &output.stdout].map(|text| String::from_utf8_lossy(text));
    let lines = said.iter().flat_map(|text| text.lines()).map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).take(LINES).collect();
    // e2fsck names the tenant's files.
    let text = lines.join("; ").replace(char::is_control, "?");
    io::Error::other(format!("{program} failed ({}): {text}", output.status))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_fails_or_never_ends_is_an_error() {
        let run = |script, time| run_within(Command::new("sh").args(["-c", script]), time);
        assert_eq!(run("echo done", testkit::PATIENCE).unwrap(), b"done\n");
        let why = run("echo no power >&2; exit 3", testkit::PATIENCE).unwrap_err().to_string();
        assert_eq!(why, "sh failed (exit status: 3): no power");
        assert_eq!(
            run("sleep 600", Duration::from_millis(20)).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
    }

    #[test]
    fn a_missing_program_is_named_with_its_package() {
        let tool = Tool { program: "no-such-program", package: "some-package" };
        assert_eq!(
            tool.feed(&[], "").step("begin").unwrap_err().to_string(),
            "cannot begin: the program no-such-program is missing; install the package some-package"
        );
    }
}
