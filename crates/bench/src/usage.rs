//! The CPU time and memory of processes on this machine.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, io};

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::{Pid, SysconfVar, sysconf};

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// In user and kernel mode.
    pub cpu: Duration,
    pub resident_bytes: u64,
}

impl Usage {
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self { cpu: self.cpu.saturating_sub(earlier.cpu), ..self }
    }
}

pub(crate) fn own_cpu() -> io::Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

/// The sum over a process and its descendants. Time is to the nanosecond, but for that of children
/// that have been reaped, which the kernel tells only in ticks.
pub(crate) fn of_tree(root: i32) -> io::Result<Usage> {
    let constant = |name| {
        let value = sysconf(name)?.and_then(|value| u32::try_from(value).ok());
        value.ok_or_else(|| io::Error::from(io::ErrorKind::Unsupported))
    };
    let (page, ticks_per_second) =
        (constant(SysconfVar::PAGE_SIZE)?, constant(SysconfVar::CLK_TCK)?);

    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some(process) = pid.and_then(Process::read) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let missing = || io::Error::other("there is no such process");
    let (mut pending, mut total) =
        (vec![Process::read(root).ok_or_else(missing)?], Usage::default());
    while let Some(process) = pending.pop() {
        total.cpu += process.cpu + Duration::from_secs(process.reaped_ticks) / ticks_per_second;
        total.resident_bytes += process.resident_pages * u64::from(page);
        pending.extend(children.remove(&process.pid).unwrap_or_default());
    }
    Ok(total)
}

struct Process {
    pid: i32,
    parent: i32,
    cpu: Duration,
    reaped_ticks: u64,
    resident_pages: u64,
}

impl Process {
    /// `None` if it has gone.
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in parentheses, and may hold anything.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        // As proc_pid_stat(5) numbers them.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            pid,
            parent: field(4)?.try_into().ok()?,
            cpu: clock_getcpuclockid(Pid::from_raw(pid)).ok()?.now().ok()?.into(),
            reaped_ticks: field(16)? + field(17)?,
            resident_pages: field(24)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn descendants_count() {
        // The inner shell works, says so, and waits for the end of its input.
        let script = "(i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; echo; read _); true";
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        let pid = shell.id().try_into().unwrap();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        let inner = Process::read(children.trim().parse().unwrap()).unwrap();
        let (outer, tree) = (Process::read(pid).unwrap(), of_tree(pid).unwrap());
        assert!(!inner.cpu.is_zero() && tree.cpu >= outer.cpu + inner.cpu);
        assert!(tree.resident_bytes > of_tree(inner.pid).unwrap().resident_bytes);

        shell.wait().unwrap();
        assert!(of_tree(pid).is_err());
    }
}
