//! Watches a server's system calls, and makes them fail or take their time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;
use testkit::{Server, wait_for};

const SYNCS: &str = "fsync,fdatasync,syncfs";

/// The server is traced until this is dropped.
pub(crate) struct Strace {
    child: Child,
    output: NamedTempFile,
    replies_seen: usize,
}

impl Strace {
    pub(crate) fn watch(server: &Server) -> Self {
        let calls = format!("--trace={SYNCS},write,writev,sendto,sendmsg");
        Self::attach(server.pid(), &[&calls, "--successful-only", "--decode-fds=path"])
    }

    pub(crate) fn splices(server: &Server) -> Self {
        Self::attach(server.pid(), &["--trace=splice", "--successful-only"])
    }

    pub(crate) fn has_seen(&self, call: &str) -> bool {
        fs::read_to_string(&self.output).unwrap().contains(call)
    }

    pub(crate) fn wait_for_call(&self, call: &str) {
        wait_for(call, || self.has_seen(call).then_some(()));
    }

    pub(crate) fn fail_syncs(server: &Server, path: &Path) -> Self {
        Self::fail_syncs_of(server.pid(), path)
    }

    pub(crate) fn fail_syncs_of(pid: u32, path: &Path) -> Self {
        Self::tamper_with_syncs(pid, path, "error=EIO")
    }

    /// No sync of `path` starts until this is dropped.
    pub(crate) fn hold_syncs(server: &Server, path: &Path) -> Self {
        Self::tamper_with_syncs(server.pid(), path, "delay_enter=600s")
    }

    /// What was synced between the previous reply and the next. Call it once for each reply.
    pub(crate) fn synced_before_reply(&mut self) -> Vec<PathBuf> {
        let is_reply = |line: &&str| line.contains("<socket:");
        self.replies_seen += 1;
        wait_for("a reply in the trace", || {
            let trace = fs::read_to_string(&self.output).unwrap();
            let lines: Vec<_> = trace.lines().collect();
            let calls = lines.split_inclusive(is_reply).nth(self.replies_seen - 1)?;
            let (_, earlier) = calls.split_last().filter(|(last, _)| is_reply(last))?;
            let syncs = earlier.iter().filter(|line| SYNCS.split(',').any(|s| line.contains(s)));
            Some(syncs.filter_map(|line| line.split(['<', '>']).nth(1)).map(Into::into).collect())
        })
    }

    fn tamper_with_syncs(pid: u32, path: &Path, action: &str) -> Self {
        let (calls, inject) = (format!("--trace={SYNCS}"), format!("--inject={SYNCS}:{action}"));
        Self::attach(pid, &[&calls, &inject, "-P", path.to_str().unwrap()])
    }

    /// Applies `action` to one kind of call by a process, but not by the programs that it runs.
    pub(crate) fn tamper(pid: u32, call: &str, action: &str) -> Self {
        let (calls, inject) = (format!("--trace={call}"), format!("--inject={call}:{action}"));
        Self::attach(pid, &[&calls, &inject, "--detach-on=execve"])
    }

    fn attach(pid: u32, options: &[&str]) -> Self {
        let [output, messages] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = Command::new("strace")
            .args(["--follow-forks", "--string-limit=0", &format!("--attach={pid}")])
            .args(options)
            .arg("-o")
            .arg(output.path())
            .stdin(Stdio::null())
            .stderr(messages.reopen().unwrap())
            .spawn()
            .expect("strace must be installed");
        let mut strace = Self { child, output, replies_seen: 0 };
        wait_for("strace to attach", || {
            let said = fs::read_to_string(&messages).unwrap();
            assert_eq!(strace.child.try_wait().unwrap(), None, "strace gave up: {said}");
            said.contains("attached").then_some(())
        });
        strace
    }
}

impl Drop for Strace {
    /// When a tracer dies, the kernel lets the threads that it had stopped run on.
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
