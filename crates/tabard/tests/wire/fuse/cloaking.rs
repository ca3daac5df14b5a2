//! Cloaking through one kernel, whose caches all users share.

use testkit::isolated;

use super::Mount;
use crate::cloaking::{EZK, FAC, FILES, JOE, SRC, VIEWS, making_files};
use crate::site::Tree;

const OWNERS_ONLY: &str = "cloak_list = uid +000 1000 1999";

/// Each looks at every file right after its owner has, and then both look at once.
const ALTERNATING_AND_RACING: &str = r#"
def view(name):
    is_listed = name in os.listdir()
    # AT_STATX_DONT_SYNC asks for whatever the kernel has cached.
    is_cached = libc.statx(-100, name.encode(), 0x4000, 0x7FF, ctypes.create_string_buffer(256)) == 0
    try:
        os.close(os.open(name, O_RDONLY))
        seen = "A"
    except OSError as error:
        seen = {EACCES: "v", ENOENT: "·"}[error.errno]
    same((name, is_listed, is_cached, os.path.exists(name)), (name, *[seen != "·"] * 3))
    return seen

def check(uid, name):
    owner, others_view = FILES[name]
    with user(uid, *GROUPS[uid]):
        seen = view(name)
    assert seen != "·" if uid == owner else seen == others_view, (uid, name, seen)

for name, (owner, _) in FILES.items():
    for uid in sorted(GROUPS, key=lambda uid: uid != owner) + [owner]:
        check(uid, name)
join(*[fork(lambda: [check(uid, name) for name in FILES]) for uid in [*GROUPS] * 2])
"#;

#[test]
fn every_mask_gives_the_documented_view_to_users_who_alternate_or_race() {
    isolated(|| {
        let tree = Tree::new(&making_files());
        for (mask, views) in VIEWS {
            let row = FILES.into_iter().zip(views.split(' '));
            let files: String = row
                .map(|((name, uid, ..), view)| format!("'{name}': ({uid}, '{view}'),"))
                .collect();
            let groups = format!("{JOE}: ({SRC}, []), {EZK}: ({FAC}, [{SRC}])");
            eprintln!("with {mask}");
            Mount::of_export(&tree, &format!("cloak_list = uid {mask} {JOE} {EZK}")).python(
                &format!("FILES, GROUPS = {{{files}}}, {{{groups}}}{ALTERNATING_AND_RACING}"),
            );
        }
    });
}

#[test]
fn a_name_that_its_owner_keeps_using_never_shows_to_another() {
    isolated(|| {
        Mount::of_export(&Tree::new(""), OWNERS_ONLY).python(
            r#"
with user(1000):
    os.mkdir("dir"), put("dir/f", b"secret"), put("f", b"secret")
def owner():
    with user(1000):
        for _ in range(50):
            same((get("dir/f"), get("f"), sorted(os.listdir())), (b"secret", b"secret", ["dir", "f"]))
def other():
    with user(1001):
        for _ in range(100):
            fails(ENOENT, get, "dir/f"), fails(ENOENT, os.stat, "f"), same(os.listdir(), [])
join(*map(fork, [owner, other] * 2))
"#,
        );
    });
}

#[test]
fn hidden_names_can_be_neither_taken_nor_removed() {
    isolated(|| {
        Mount::of_export(&Tree::new("mkdir -m 777 dir"), OWNERS_ONLY).python(
            r#"
with user(1000):
    put("dir/f", b"secret"), os.chmod("dir/f", 0o666)
for uid in (1001, 0):
    with user(uid):
        put("mine")
        fails(ENOENT, os.unlink, "dir/f"), fails(ENOENT, os.rename, "dir/f", "taken")
        for claim in (put, os.mkdir, os.mkfifo):
            fails(EACCES, claim, "dir/f")
        for claim in (os.symlink, os.link, os.rename):
            fails(EACCES, claim, "mine", "dir/f")
        fails(ENOTEMPTY, os.rmdir, "dir"), os.unlink("mine")
same(get(f"{EXPORT}/dir/f"), b"secret")
"#,
        );
    });
}

#[test]
fn a_descriptor_shows_nothing_once_its_file_is_hidden() {
    isolated(|| {
        Mount::of_export(&Tree::new(""), "cloak_list = uid +007 1000 1999").python(
            r#"
with user(1000):
    put("f", b"public")
    number, owners = os.stat("f").st_ino, os.open("f", O_RDWR)
with user(1001):
    stale = os.open("f", O_RDONLY)
    same(os.pread(stale, 9, 0), b"public")
    mapping = mmap.mmap(stale, 6, mmap.MAP_PRIVATE, mmap.PROT_READ)
with user(1000):
    os.chmod("f", 0o600), os.pwrite(owners, b"secret", 0)
    same(os.pread(owners, 9, 0), b"secret")
    own_mapping = mmap.mmap(os.open("f", O_RDONLY), 6, mmap.MAP_PRIVATE, mmap.PROT_READ)
    same((own_mapping[:], os.stat("f").st_ino), (b"secret", number))
with user(1001):
    fails(EACCES, os.pread, stale, 9, 0), fails(EACCES, os.fstat, stale)
    fails(EACCES, os.listxattr, stale), fails(EACCES, fcntl.flock, stale, fcntl.LOCK_SH)
    fails(EACCES, os.sendfile, os.pipe()[1], stale, 0, 6)
    same(os.WTERMSIG(os.waitpid(fork(lambda: mapping[:]), 0)[1]), signal.SIGBUS)
    os.close(stale)
"#,
        );
    });
}
