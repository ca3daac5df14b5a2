# What the scripts of these tests share. They start as root, in the mount.
import contextlib, ctypes, fcntl, mmap, os, signal, struct, sys, time
from errno import *
from os import O_APPEND, O_CREAT, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY

EXPORT, SERVER_PID = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def user(uid, gid=None, groups=()):
    gid = uid if gid is None else gid
    os.setgroups(groups), os.setresgid(gid, gid, 0), os.setresuid(uid, uid, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0), os.setresgid(0, 0, 0), os.setgroups([])


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


def fails(errno, call, *args):
    try:
        result = call(*args)
    except OSError as error:
        return same(errorcode[error.errno], errorcode[errno])
    raise AssertionError(f"got {result!r}, not {errorcode[errno]}")


def put(path, data=b"", mode=0o644):
    fd = os.open(path, O_CREAT | O_WRONLY | O_TRUNC, mode)
    os.write(fd, data), os.close(fd)


def get(path):
    with open(path, "rb") as file:
        return file.read()


def mode(path):
    return os.stat(path).st_mode & 0o7777


def until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def fork(work):
    if pid := os.fork():
        return pid
    try:
        work()
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def join(*pids):
    same([os.waitpid(pid, 0)[1] for pid in pids], [0] * len(pids))
