//! Byte-range locks and `flock`.

use testkit::isolated;

use super::{Mount, on_each_source};
use crate::site::Tree;

const LOCKING: &str = r#"
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock, lockf
put("f")
def opened(path="f"):
    return os.open(path, O_RDWR)
def ranged(fd, command, kind, start=0, size=0):
    asked = struct.pack("hhqqi4x", kind, 0, start, size, 0)
    kind, _, start, size, pid = struct.unpack("hhqqi4x", fcntl.fcntl(fd, command, asked))
    return kind, start, size, pid
def elsewhere(work):
    join(fork(work))
def is_locking(pid):
    with open(f"/proc/{pid}/syscall") as file:
        words = file.read().split()
    return len(words) > 2 and words[1] == hex(LOCKED) and int(words[2], 16) in (LOCK_EX, fcntl.F_SETLKW)
LOCKED = 99
def wait_on(lock, path="f"):
    lock(os.dup2(opened(path), LOCKED), LOCK_EX)
"#;

fn run(mount: &Mount, script: &str) {
    mount.python(&format!("{LOCKING}{script}"));
}

#[test]
fn each_kind_of_lock_conflicts_and_ends_as_on_a_local_disk() {
    isolated(|| {
        on_each_source(|mount| {
            run(
                mount,
                r#"
fd, me = opened(), os.getpid()
lockf(fd, LOCK_EX, 10, 5), lockf(fd, LOCK_SH, 0, 100)
def others_view():
    fails(EAGAIN, lockf, opened(), LOCK_SH | LOCK_NB, 1, 14), lockf(opened(), LOCK_EX | LOCK_NB, 5, 0)
    same(ranged(fd, fcntl.F_GETLK, fcntl.F_RDLCK), (fcntl.F_WRLCK, 5, 10, me))
    same(ranged(fd, fcntl.F_GETLK, fcntl.F_WRLCK, 50), (fcntl.F_RDLCK, 100, 0, me))
    same(ranged(fd, fcntl.F_GETLK, fcntl.F_RDLCK, 50)[0], fcntl.F_UNLCK)
elsewhere(others_view)
os.close(opened())
elsewhere(lambda: lockf(fd, LOCK_EX | LOCK_NB))

one, other = opened(), opened()
ranged(one, fcntl.F_OFD_SETLK, fcntl.F_WRLCK), os.close(os.dup(one))
fails(EAGAIN, ranged, other, fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
os.close(one), ranged(other, fcntl.F_OFD_SETLKW, fcntl.F_RDLCK)
ranged(other, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)

flock(fd, LOCK_SH), flock(other, LOCK_SH | LOCK_NB), os.close(os.dup(fd))
fails(EAGAIN, flock, other, LOCK_EX | LOCK_NB)
flock(fd, LOCK_EX | LOCK_NB), flock(fd, LOCK_UN)
for _ in range(50):
    fd = opened()
    flock(fd, LOCK_EX | LOCK_NB), os.close(fd)
"#,
            );
        });
    });
}

#[test]
fn waits_hold_no_thread_and_end_with_a_signal() {
    isolated(|| {
        run(
            &Mount::of_export(&Tree::new(""), "rw"),
            r#"
def give_up(*_):
    raise InterruptedError(EINTR, "")
signal.signal(signal.SIGUSR1, give_up)
holder = opened()
flock(holder, LOCK_EX)
waiters = [fork(lambda: wait_on(lock)) for lock in [flock, lockf] * 20]
interrupted, killed = fork(lambda: fails(EINTR, wait_on, lockf)), fork(lambda: wait_on(flock))
for pid in waiters + [interrupted, killed]:
    until(lambda: is_locking(pid))
same(os.listdir(), ["f"])
assert len(os.listdir(f"/proc/{SERVER_PID}/task")) < len(waiters)
os.kill(interrupted, signal.SIGUSR1), join(interrupted)
os.kill(killed, signal.SIGKILL), same(os.waitpid(killed, 0)[1], signal.SIGKILL)
same(os.waitpid(-1, os.WNOHANG), (0, 0))
flock(holder, LOCK_UN), join(*waiters)
"#,
        );
    });
}

#[test]
fn locks_contend_with_programs_in_the_source() {
    isolated(|| {
        run(
            &Mount::of_export(&Tree::new(""), "rw"),
            r#"
inside, outside = opened(), opened(f"{EXPORT}/f")
lockf(inside, LOCK_EX, 1, 0), fails(EAGAIN, lockf, outside, LOCK_SH | LOCK_NB)
lockf(inside, LOCK_UN), lockf(outside, LOCK_EX | LOCK_NB)
fails(EAGAIN, lockf, inside, LOCK_SH | LOCK_NB)
waiter = fork(lambda: wait_on(lockf))
until(lambda: is_locking(waiter)), lockf(outside, LOCK_UN), join(waiter)
"#,
        );
    });
}
