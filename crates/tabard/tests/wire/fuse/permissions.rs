//! Who may do what, with the kernel checking nothing.

use testkit::isolated;

use super::{Mount, on_each_source};
use crate::site::{TABARD, Tree};

#[test]
fn the_kernel_keeps_no_encrypted_name_that_someone_may_not_look_up() {
    isolated(|| {
        let tree = Tree::new("(umask 077; echo secret > ../pass)");
        tree.sh(&format!("{TABARD} encrypt init . --passfile ../pass --cost 10"));
        Mount::of_export(&tree, "encrypt=$TOP/pass").python(
            r#"
for name, acl in [("mode", "o::r"), ("user", "u:2:r"), ("group", "g:2:r"), ("own", "g::r,u:3:rx")]:
    os.mkdir(name, 0o755), os.chown(name, 0, 2 if name == "own" else 0)
    same(os.system(f"setfacl -m {acl} {name}"), 0), put(f"{name}/f"), os.stat(f"{name}/f")
    fails(ENOENT, os.stat, f"{name}/absent")
    with user(2):
        fails(EACCES, os.stat, f"{name}/f"), fails(EACCES, os.stat, f"{name}/absent")

fails(ENOENT, os.stat, "f"), put("f", b"new"), os.link("f", "g")
same((os.stat("f").st_size, os.stat("f").st_nlink), (3, 2))
same(os.system("setfacl -m o::- g"), 0), same(mode("f"), 0o640)
with user(2):
    fails(EACCES, get, "f")
"#,
        );
    });
}

#[test]
fn modes_bind_every_user_whatever_others_have_looked_at() {
    isolated(|| {
        on_each_source(|mount| {
            mount.python(
                r#"
with user(1):
    os.mkdir("private", 0o700), put("private/f", b"secret"), put("read-only", b"made", 0o444)
    put("for-group", b"shared", 0o640), put("not-for-group", b"", 0o604)
    put("program", get("/bin/true"), 0o711), put("own-program", get("/bin/true"), 0o744)
    same(get("private/f"), b"secret")
    fails(EACCES, os.open, "read-only", O_WRONLY), fails(EACCES, os.truncate, "read-only", 0)
    writer = os.open("for-group", O_WRONLY)
with user(2):
    for call in (get, os.stat):
        fails(EACCES, call, "private/f")
    fails(EACCES, os.listdir, "private"), fails(EACCES, os.chdir, "private")
    fails(EACCES, get, "for-group"), fails(EACCES, get, "program"), get("not-for-group")
    fails(EACCES, os.open, "not-for-group", O_RDONLY | O_TRUNC)
    fails(EPERM, os.chmod, "program", 0o777), fails(EPERM, os.chown, "program", 2, 2)
    same([os.access("program", right) for right in (os.R_OK, os.X_OK)], [False, True])
    join(fork(lambda: os.execv("program", ["true"])))
    fails(EACCES, os.execv, "own-program", ["false"])
    os.ftruncate(writer, 0), os.write(writer, b"passed on")
with user(2, 2, [*range(100, 2000), 1]):
    same(get("for-group"), b"passed on"), fails(EACCES, get, "not-for-group")

os.mkdir("sticky"), os.chmod("sticky", 0o1777), put("sticky/f")
os.chmod("sticky/f", 0o6777)
by_root = os.open("sticky/f", O_WRONLY)
with user(2):
    fails(EPERM, os.unlink, "sticky/f")
for write in (lambda: put("sticky/f", b"x"), lambda: os.write(by_root, b"x")):
    os.chmod("sticky/f", 0o6777)
    with user(2):
        write()
    same(mode("sticky/f"), 0o777)
"#,
            );
        });
    });
}

#[test]
fn a_fifo_or_a_socket_connects_only_those_who_may_use_it() {
    isolated(|| {
        Mount::of_export(&Tree::new(""), "rw").python(
            r#"
import socket
connect = lambda: socket.socket(socket.AF_UNIX).connect("socket")
send = lambda: os.write(os.open("fifo", O_WRONLY | os.O_NONBLOCK), b"x")
with user(1):
    os.mkfifo("fifo"), os.chmod("fifo", 0o664)
    reader, listener = os.open("fifo", O_RDWR), socket.socket(socket.AF_UNIX)
    listener.bind("socket"), listener.listen(), os.chmod("socket", 0o664)
with user(2):
    same(mode("fifo"), 0o664), fails(ENXIO, send), fails(ECONNREFUSED, connect)
with user(2, 2, [1]):
    send(), connect()
same(os.read(reader, 9), b"x")
"#,
        );
    });
}

#[test]
fn acls_grant_and_a_default_one_replaces_the_umask() {
    isolated(|| {
        on_each_source(|mount| {
            let shown = mount.sh("umask 077; mkdir plain shared; chmod 755 shared
                setfacl -m d:u:7:rw,d:o::- shared
                echo data > shared/f; touch plain/f
                stat -c %a plain plain/f shared/f
                getfacl -cnE shared/f | grep :7:
                getfattr -m - shared | grep acl
                setpriv --reuid 7 --regid 7 --clear-groups cat shared/f
                setfacl -b shared/f
                setpriv --reuid 7 --regid 7 --clear-groups cat shared/f 2>&1 || true");
            let expected = "700\n600\n660\nuser:7:rw-\nsystem.posix_acl_default\ndata\n\
                            cat: shared/f: Permission denied";
            assert_eq!(shown, expected);
        });
    });
}

#[test]
fn ids_are_mapped_both_ways() {
    isolated(|| {
        let tree = Tree::new("install -o 5001 -g 5001 -m 600 /dev/null theirs");
        let mount = Mount::of_export(&tree, "range_map = id 1 2 map 5000, unmapped=deny, no_acl");
        // Root is refused, and could not even enter.
        tree.sh("cd ..; ! ls mnt 2>/dev/null; stat mnt; df mnt");
        let shown = tree.sh("cd ..; setpriv --reuid 1 --regid 1 --clear-groups bash -ec '
            cd mnt; touch mine; stat -c %u:%g mine theirs
            cat theirs 2>&1 || setfacl -m u:2:r mine 2>&1 || true'");
        let refusals = "cat: theirs: Permission denied\nsetfacl: mine: Operation not supported";
        assert_eq!(shown, format!("1:1\n2:2\n{refusals}"));
        assert_eq!(tree.owner("mine"), (5000, 5000));
        drop(mount);
    });
}

#[test]
fn root_is_squashed_only_if_the_options_speak_of_ids() {
    isolated(|| {
        let tree = Tree::new("");
        for (options, owner) in [("rw", 0), ("root_squash", 65534), ("anonuid=9,anongid=9", 9)] {
            Mount::of_export(&tree, options).sh(&format!("touch {owner}"));
            assert_eq!(tree.owner(&owner.to_string()), (owner, owner));
        }
    });
}
