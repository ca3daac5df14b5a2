//! Names, contents and attributes.

use std::fs::File;
use std::io::Write;

use testkit::isolated;

use super::{Mount, on_each_source};
use crate::site::Tree;
use crate::strace::Strace;

#[test]
fn names_match_in_any_case_if_asked() {
    isolated(|| {
        let tree = Tree::new("mkdir Dir; printf old > Dir/File; ln -s Dir/File link");
        let mount = Mount::of_export(&tree, "casefold,follow_symlinks");
        let told = mount.sh("cat dir/FILE; printf new > DIR/file; cat LINK; test ! -L link
             test ! -e dir/OTHER; mv dir/file Dir/other; cat DIR/OTHER; mkdir dir/Sub; rmdir DIR/sub");
        assert_eq!((told, tree.sh("ls Dir")), ("oldnewnew".into(), "other".into()));
    });
}

#[test]
fn names_of_every_kind_are_made_moved_and_removed() {
    isolated(|| {
        on_each_source(|mount| {
            mount.python(
                r#"
os.mkdir("d"), put(b"d/\xff\n", b"odd"), os.symlink("d", "s"), os.mkfifo("p")
os.mknod("c", 0o20600, os.makedev(250, 70000)), os.link(b"d/\xff\n", "h")
same(os.stat("c").st_rdev, os.makedev(250, 70000))
fails(EACCES, os.open, "c", O_RDONLY)
same((os.readlink("s"), get(b"s/\xff\n"), os.stat("h").st_nlink), ("d", b"odd", 2))
same(os.stat("h").st_ino, os.stat(b"d/\xff\n").st_ino)
for entry in os.scandir():
    same((entry.inode(), entry.is_dir(follow_symlinks=False)), (os.lstat(entry).st_ino, entry.name == "d"))
os.utime("h", ns=(-1_500_000_000, 2**32 * 10**9 + 7))
same((os.stat("h").st_atime_ns, os.stat("h").st_mtime_ns), (-1_500_000_000, 2**32 * 10**9 + 7))
put("n", b"new")
rename = lambda flags: (libc.renameat2(-100, b"n", -100, b"h", flags), ctypes.get_errno())
same((rename(1), rename(2)), ((-1, EEXIST), (-1, EINVAL)))
os.rename("n", "h")
same((get("h"), sorted(os.listdir())), (b"new", ["c", "d", "h", "p", "s"]))
fails(ENOTEMPTY, os.rmdir, "d"), fails(ENAMETOOLONG, put, "x" * 256)
assert os.statvfs(".").f_bavail > 0

os.mkdir("many")
names = [f"{n:0200}" for n in range(200)]
for name in names:
    put(f"many/{name}")
same(sorted(os.listdir("many")), names)
for entry in os.scandir("many"):
    os.unlink(entry)
os.rmdir("many")
"#,
            );
            assert_eq!(mount.sh("ls -a d | head -n 2"), ".\n..");
        });
    });
}

#[test]
fn contents_are_written_mapped_punched_sought_and_copied() {
    isolated(|| {
        on_each_source(|mount| {
            mount.python(
                r#"
MIB = 1 << 20
data = os.urandom(3 * MIB)
put("f", data)
same(get("f") == data, True)
fd = os.open("f", O_RDWR)
with mmap.mmap(fd, 4) as mapped:
    mapped[:] = b"mmap"
same(get("f")[:4], b"mmap")
fallocate = lambda mode, at, size: libc.fallocate(fd, mode, ctypes.c_long(at), ctypes.c_long(size))
same(fallocate(3, MIB, MIB), 0)
same(os.pread(fd, 2, 2 * MIB - 1), b"\0" + data[2 * MIB:][:1])
same((os.lseek(fd, 0, os.SEEK_HOLE), os.lseek(fd, MIB, os.SEEK_DATA)), (MIB, 2 * MIB))
fails(ENXIO, os.lseek, fd, 3 * MIB, os.SEEK_DATA), fails(ENXIO, os.lseek, fd, -1, os.SEEK_HOLE)
copy = os.open("copy", O_CREAT | O_RDWR | os.O_SYNC)
same(os.copy_file_range(fd, copy, 9 * MIB, 2 * MIB, 0), MIB)
same((os.copy_file_range(fd, copy, 9, 3 * MIB, 0), get("copy") == data[2 * MIB:]), (0, True))
same((os.write(copy, b"x"), fallocate(0, 0, 4 * MIB), os.stat("f").st_size), (1, 0, 4 * MIB))
same((fallocate(8, 0, MIB), ctypes.get_errno()), (-1, EOPNOTSUPP))
os.ftruncate(fd, 2), os.fsync(fd), os.fsync(os.open(".", O_RDONLY))
same(get("f"), b"mm")
"#,
            );
            assert_eq!(mount.sh("cp /bin/echo program; ./program runs"), "runs");
        });
    });
}

#[test]
fn what_is_removed_while_open_stays_usable() {
    isolated(|| {
        on_each_source(|mount| {
            mount.python(
                r#"
put("gone", b"old"), put("replaced", b"old"), put("new"), os.mkfifo("fifo"), os.mkdir("dir")
files = [os.open(name, O_RDWR) for name in ("gone", "replaced")]
others = [os.open("fifo", O_RDWR), os.open("dir", O_RDONLY)]
os.unlink("gone"), os.rename("new", "replaced"), os.unlink("fifo"), os.rmdir("dir")
same(os.listdir(), ["replaced"])
for fd in files:
    os.pwrite(fd, b"er", 3), os.fchmod(fd, 0o600), os.fsync(fd), fcntl.flock(fd, fcntl.LOCK_EX)
    same((os.pread(fd, 9, 0), get(f"/proc/self/fd/{fd}")), (b"older", b"older"))
same([os.fstat(fd).st_nlink for fd in files + others], [0] * 4)
"#,
            );
        });
    });
}

#[test]
fn changes_in_the_source_show_at_once_and_appends_follow_them() {
    isolated(|| {
        let tree = Tree::new("");
        Mount::of_export(&tree, "rw").python(
            r#"
fails(ENOENT, get, "f"), put(f"{EXPORT}/f", b"one")
reader, appender = os.open("f", O_RDONLY), os.open("f", O_WRONLY | O_APPEND)
same(os.pread(reader, 99, 0), b"one")
put(f"{EXPORT}/f", b"another"), os.write(appender, b"+")
same(os.pread(reader, 99, 0), b"another+")
os.chmod(f"{EXPORT}/f", 0o600), same(mode("f"), 0o600)
os.unlink(f"{EXPORT}/f"), fails(ENOENT, os.stat, "f")

def append():
    fd = os.open("log", O_CREAT | O_WRONLY | O_APPEND)
    for _ in range(100):
        os.write(fd, b"line\n")
join(*[fork(append) for _ in range(4)])
same(get("log"), b"line\n" * 400)
"#,
        );
    });
}

#[test]
fn extended_attributes_are_those_of_the_user_namespace() {
    isolated(|| {
        on_each_source(|mount| {
            mount.python(
                r#"
put("f"), os.setxattr("f", "user.a", b"x" * 1000), os.setxattr("f", "user.b", b"")
same((os.listxattr("f"), os.getxattr("f", "user.a")), (["user.a", "user.b"], b"x" * 1000))
same(libc.getxattr(b"f", b"user.a", None, 0), 1000)
fails(EEXIST, os.setxattr, "f", "user.a", b"", os.XATTR_CREATE)
os.removexattr("f", "user.a")
fails(ENODATA, os.setxattr, "f", "user.a", b"", os.XATTR_REPLACE)
fails(ENODATA, os.getxattr, "f", "user.a"), fails(ENODATA, os.getxattr, "f", "system.posix_acl_access")
fails(EOPNOTSUPP, os.setxattr, "f", "trusted.a", b""), fails(EPERM, os.setxattr, "f", "user.overlay.a", b"")
with user(7):
    fails(EACCES, os.setxattr, "f", "user.c", b"")
"#,
            );
        });
    });
}

#[test]
fn a_failed_sync_is_reported_once_to_each_descriptor() {
    isolated(|| {
        let tree = Tree::new("touch file");
        let mount = Mount::of_export(&tree, "rw");
        let open = || File::options().write(true).open(tree.path("../mnt/file")).unwrap();
        let (mut writer, bystander) = (open(), open());
        writer.write_all(b"lost").unwrap();

        let failing = Strace::fail_syncs_of(mount.child.id(), &tree.path("file"));
        assert_eq!(writer.sync_all().unwrap_err().raw_os_error(), Some(5));
        drop(failing);

        assert_eq!(bystander.sync_data().unwrap_err().raw_os_error(), Some(5));
        for file in [&writer, &bystander, &open()] {
            file.sync_all().unwrap();
        }
    });
}
