//! `encrypt=`, beside gocryptfs and under each front end.

use testkit::client::nfs3::{Error, How, SetAttrs};
use testkit::smb::smbclient;
use testkit::{Filer, Node, isolated};

use crate::fuse::Mount;
use crate::site::{AS_USER, Host, Shorthand, Site, TABARD, Tree, USER, client, patiently};

const ENCRYPT: &str = "encrypt=$TOP/pass";

/// Makes a bit of everything in the current directory.
const FILL: &str = r#"
import os
def put(name, data, at=0):
    fd = os.open(name, os.O_CREAT | os.O_WRONLY, 0o644); os.pwrite(fd, data, at); os.close(fd)
data = bytes(range(251)) * 2000
os.makedirs("dir/" + "d" * 200)
for length in (1, 15, 16, 17, 31, 32, 175, 176, 255):
    put("dir/" + "n" * length, data[:length])
for size in (0, 1, 4095, 4096, 4097, 8192, 300_000):
    put(f"size {size}", data[:size])
put(b"odd \xff\n", b"odd"), put("holes", b"start"), put("holes", b"end", 1_000_001)
put("late", b"x", 20_000), put("cut", data), os.truncate("cut", 5000)
put("grown", b""), os.truncate("grown", 16384), put("grown more", b"x"), os.truncate("grown more", 9999)
os.rename("dir/" + "n" * 255, "dir/" + "d" * 200 + "/" + "m" * 254)
os.symlink("dir/../size 1", "link"), os.symlink("t" * 3039, "far"), os.link("cut", "h" * 180)
os.setxattr("cut", "user.note", b"noted"), os.setxattr("cut", "user.empty", b"")
os.setxattr("dir", "user." + "x" * 170, data[:300])
"#;

/// Prints all that is in the current directory.
const SHOW: &str = r#"
import hashlib, os, stat
for top, dirs, files in sorted(os.walk(b".")):
    for path in sorted(os.path.join(top, name) for name in dirs + files):
        it = os.lstat(path)
        if stat.S_ISLNK(it.st_mode):
            print(path, it.st_size, os.readlink(path))
            continue
        if stat.S_ISREG(it.st_mode):
            print(it.st_size, it.st_nlink, hashlib.sha256(open(path, "rb").read()).hexdigest())
        print(path, it.st_mode, sorted((name, os.getxattr(path, name)) for name in os.listxattr(path)))
"#;

fn python(tree: &Tree, dir: &str, script: &str) -> String {
    tree.sh(&format!("cd {dir}; python3 -IS - <<'END'{script}END"))
}

fn with_passfile() -> Tree {
    Tree::new("(umask 077; echo 'open sesame' > ../pass)")
}

/// What a command printed, after its exit status.
fn run(tree: &Tree, args: &str) -> String {
    let run = format!("{TABARD:?} {args} --state ../state &> ../said");
    tree.sh(&format!("{run} && echo 0 || echo $?; cat ../said"))
}

fn prepared() -> Tree {
    let tree = with_passfile();
    assert!(run(&tree, "encrypt init . --passfile ../pass --cost 10").starts_with("0\nprepared "));
    tree
}

fn through_gocryptfs(tree: &Tree, script: &str) -> String {
    tree.sh("mkdir -p ../theirs; gocryptfs -q -nosyslog -passfile ../pass . ../theirs &> ../log");
    let printed = python(tree, "../theirs", script);
    tree.sh("umount ../theirs");
    printed
}

fn expected(tree: &Tree) -> String {
    tree.sh("mkdir ../plain");
    let shown = python(tree, "../plain", &[FILL, SHOW].concat());
    assert!(shown.lines().count() > 40, "{shown}");
    shown
}

#[test]
fn gocryptfs_reads_what_we_wrote() {
    isolated(|| {
        let tree = prepared();
        let mount = Mount::of_export(&tree, ENCRYPT);
        python(&tree, "../mnt", FILL);
        drop(mount);
        assert_eq!(tree.sh("find . | grep -c 'size\\|holes' || grep -rl start . || true"), "0");
        assert_eq!(through_gocryptfs(&tree, SHOW), expected(&tree));
        tree.sh("gocryptfs -q -fsck -passfile ../pass .");
    });
}

#[test]
fn we_read_what_gocryptfs_wrote() {
    isolated(|| {
        for flags in ["", "-longnamemax 62"] {
            let tree = with_passfile();
            tree.sh(&format!("gocryptfs -q -init -scryptn 10 {flags} -passfile ../pass ."));
            through_gocryptfs(&tree, FILL);
            let mount = Mount::of_export(&tree, ENCRYPT);
            assert_eq!(python(&tree, "../mnt", SHOW), expected(&tree));
            mount.sh("rm -r -- *");
            assert_eq!(tree.sh("ls -A | xargs"), "gocryptfs.conf gocryptfs.diriv");
        }
    });
}

#[test]
fn a_folder_that_cannot_be_opened_does_not_load() {
    let tree = with_passfile();
    let check = |options| {
        std::fs::write(tree.path("../exports"), tree.exports(options)).unwrap();
        run(&tree, "check --exports ../exports")
    };
    let refused = |options, cause| {
        let said = check(options);
        assert!(said.starts_with("2\n") && said.contains(cause), "{said}");
    };
    refused(ENCRYPT, "it has no gocryptfs.conf");
    for (flag, cause) in [
        ("-xchacha", "\"XChaCha20Poly1305\", which is not supported"),
        ("-aessiv", "\"AESSIV\", which is not supported"),
        ("-plaintextnames", "\"PlaintextNames\", which is not supported"),
        ("-deterministic-names", "\"DirIV\", which is needed"),
    ] {
        tree.sh(&format!("gocryptfs -q -init -scryptn 10 {flag} -passfile ../pass ."));
        refused(ENCRYPT, cause);
        tree.sh("rm gocryptfs.*");
    }
    // To gocryptfs, the mark and the return are part of the passphrase.
    tree.sh(
        "printf '\\xef\\xbb\\xbfsesame\\r\\n' > ../pass; echo other > ../wrong; echo > ../empty
             gocryptfs -q -init -scryptn 10 -passfile ../pass .",
    );
    assert!(check(ENCRYPT).starts_with("0\n"));
    refused("encrypt=$TOP/wrong", "wrong passphrase");
    refused("encrypt=$TOP/empty", "its first line is empty");
    refused("encrypt=$TOP/absent", "No such file");

    let before = tree.snapshot();
    let said = run(&tree, "encrypt init . --passfile ../pass");
    assert!(said.starts_with("1\n") && said.ends_with("it is not empty"), "{said}");
    assert_eq!(tree.snapshot(), before);
}

#[test]
fn nfs_sees_plaintext_whoever_runs_the_server() {
    for host in Host::BOTH {
        let tree = prepared().given_to_user();
        let exports = tree.exports(&format!("{AS_USER},{ENCRYPT}"));
        let site = Site::start(host.launch().exports(exports), tree);
        let (nfs, root) = (site.client(USER), &site.root);
        let file = nfs.create(root, "file", How::Guarded(SetAttrs::mode(0o200))).unwrap().handle;
        nfs.put(&file, "plain text").unwrap();
        nfs.put(&file, "P").unwrap();
        assert_eq!(
            (&*nfs.cat(&file).unwrap(), nfs.getattr(&file).unwrap().size),
            ("Plain text", 10)
        );
        for mode in [0, 0o500] {
            let dir = nfs.mkdir(root, "closed", SetAttrs::mode(mode)).unwrap();
            assert_eq!(dir.attrs.mode, mode);
            assert_eq!(site.tree.sh("stat -c %s ./*/gocryptfs.diriv"), "16");
            assert_eq!(nfs.ls(root), ["closed", "file"]);
            assert_eq!(nfs.rmdir(root, "closed"), Ok(()));
        }

        site.tree
            .sh("printf altered | dd of=./$(ls | grep -v gocryptfs) bs=1 seek=35 conv=notrunc");
        assert_eq!(nfs.cat(&file), Err(Error::Io));
        site.server.wait_for_log("has a bad block, number 0");
    }
}

#[test]
fn smb_sees_plaintext_and_a_wrong_passphrase_keeps_the_running_table() {
    isolated(|| {
        let tree = prepared();
        tree.sh("head -c 1000000 /dev/urandom > ../sent; echo other > ../wrong");
        let server =
            Host::Root.launch().exports(tree.exports(&format!("rw,smb=data,{ENCRYPT}"))).start();
        server.add_user("alice", USER, USER);
        let run = |commands| smbclient(&server, "alice", "data", &[], &tree.expand(commands));
        let smb = |commands| run(commands).unwrap();
        smb("mkdir Dir; put $TOP/sent dir/File; rename DIR/file Dir/Moved");

        server.write_exports(&tree.exports("rw,smb=data,encrypt=$TOP/wrong"));
        let refusal = server.run(&["reload"]);
        assert!(String::from_utf8_lossy(&refusal.stderr).contains("wrong passphrase"));

        let listing = smb("get dir/moved $TOP/got; ls dir/*");
        assert!(listing.contains("Moved") && listing.contains("1000000"), "{listing}");
        assert!(!listing.contains("gocryptfs"), "{listing}");
        tree.sh("cmp ../sent ../got");
        assert!(run("rmdir Dir").unwrap_or_else(|said| said).contains("NOT_EMPTY"));
        smb("deltree Dir");
        assert_eq!(tree.sh("ls -A | xargs"), "gocryptfs.conf gocryptfs.diriv");
    });
}

#[test]
fn an_export_inside_an_encrypted_one_keeps_its_say() {
    let tree = prepared();
    let site =
        Site::start(Host::Root.launch().exports(tree.exports(&format!("rw,{ENCRYPT}"))), tree);
    let nfs = site.client(USER);
    let dir = nfs.mkdir(&site.root, "inner", SetAttrs::mode(0o755)).unwrap().handle;
    let [inside, beside] = [&dir, &site.root].map(|dir| nfs.touch(dir, "file").unwrap().handle);
    let stored = site.tree.sh("find . -mindepth 1 -type d -printf %P");
    site.reload(&format!("rw,{ENCRYPT})\n$TOP/export/{stored} 127.0.0.1(rw,grants"));
    assert_eq!((nfs.cat(&inside), nfs.cat(&beside)), (Err(Error::Acces), Ok(String::new())));
}

#[test]
fn a_filer_holds_only_ciphertext_and_loses_nothing_in_a_restart() {
    isolated(|| {
        let tree = with_passfile();
        let mut filer = Filer::start(&tree.path(""));
        let source = filer.source();
        let said = run(&tree, &format!("encrypt init {source} --passfile ../pass --cost 10"));
        assert!(said.starts_with("0\n"), "{said}");
        let launch = |passfile| {
            let exports = format!("/vault *(rw,source={source},encrypt=$TOP/{passfile})\n");
            Host::Root.launch().exports(tree.expand(&exports))
        };
        tree.sh("echo other > ../wrong");
        assert!(launch("wrong").try_start().err().unwrap().log.contains("wrong passphrase"));

        let server = launch("pass").start();
        let nfs = client(&server, USER);
        let root = patiently(|| nfs.mount("/vault")).unwrap();
        let dir = nfs.mkdir(&root, "d".repeat(200), SetAttrs::mode(0o700)).unwrap().handle;
        let file = nfs.touch(&dir, "file").unwrap().handle;
        nfs.put(&file, "plain text").unwrap();
        filer.restart();
        patiently(|| nfs.put(&file, "P")).unwrap();
        assert_eq!(nfs.cat(&file).unwrap(), "Plain text");
        assert_eq!(
            through_gocryptfs(&tree, "\nimport os; os.system('cat d*/file')\n"),
            "Plain text"
        );
    });
}

#[test]
fn memory_needs_no_preparing() {
    isolated(|| {
        let tree = with_passfile();
        let mount = Mount::start(&tree, &format!("$TABARD mount mem: ../mnt -o {ENCRYPT}"));
        assert_eq!(mount.sh("echo text > file; ls -A; cat file"), "file\ntext");
    });
}

#[test]
fn a_tenant_serves_a_folder_that_was_prepared_on_its_node() {
    isolated(|| {
        let node = Node::start(TABARD);
        node.board("acme", 10);
        node.sh(&format!(
            "mkdir -p data/vault; chmod 777 data/vault; (umask 077; echo secret > pass)
            echo '/vault {}(rw,encrypt=pass)' > exports",
            Node::HOST
        ));
        assert!(node.run("encrypt init data/vault --passfile pass --cost 10").status.success());
        node.tenant("import acme data");
        node.tenant("set acme --exports exports --file pass");

        let nfs = Node::client(10, USER);
        let root = patiently(|| nfs.mount("/vault")).unwrap();
        let file = nfs.touch(&root, "file").unwrap().handle;
        nfs.put(&file, "plain text").unwrap();
        assert_eq!((nfs.ls(&root), &*nfs.cat(&file).unwrap()), (vec!["file".into()], "plain text"));
        node.tenant("export acme out");
        assert_eq!(node.sh("ls out/vault | wc -l; ! grep -r plain out"), "3");
    });
}
