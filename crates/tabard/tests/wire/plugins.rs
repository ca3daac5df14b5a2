//! Plug-ins in a server, a mount and a tenant.

use std::path::{Path, PathBuf};

use testkit::client::nfs3::Error;
use testkit::client::nfs4::{Lock, Locker, Nfs4, Open, share};
use testkit::client::rpc::{Auth, Client, Route};
use testkit::smb::smbclient;
use testkit::{Node, isolated};

use crate::fuse::Mount;
use crate::outputs::{assert_fails, printed};
use crate::site::{Host, Shorthand, Site, TABARD, Tree, USER, client};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Cargo leaves the library beside the test.
fn example(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(format!("lib{name}_driver.so"))
}

/// A command that compiles C to `library`.
fn cc(source: &str, library: &str) -> String {
    format!("cc -shared -fPIC -I {REPOSITORY:?}/crates/plugin/include -o {library} {source}")
}

fn veto(library: &str) -> String {
    cc(&format!("{REPOSITORY:?}/examples/veto/veto.c"), library)
}

#[test]
fn a_layer_serves_answers_the_administrator_and_outlasts_reloads() {
    let layer = "rw,layer=plugin:$TOP/veto.so?*.exe";
    let site = Site::new(layer, &format!("{}; touch old.exe plain", veto("../veto.so")));
    let (nfs, export) = (site.client(1000), site.tree.expand("$TOP/export"));
    assert_eq!(nfs.ls(&site.root), ["plain"]);
    assert_eq!(nfs.touch(&site.root, "new.exe").err(), Some(Error::Acces));
    site.reload(layer);
    assert_eq!(printed(site.server.run(&["control", &export, "refusals"])), "1\n");
    let json = printed(site.server.run(&["control", &export, "refusals", "--json"]));
    assert_eq!(json, "{\"answer\":\"1\",\"error\":null}\n");
    assert_fails(site.server.run(&["control", &export, "other"]), 1, "knows that request");
    assert_fails(site.server.run(&["control", "/absent", "refusals"]), 1, "no export");
    assert_fails(site.server.run(&["control", &export, &"x".repeat(5000)]), 2, "4096 bytes");

    site.tree.sh(&format!(
        "cp ../veto.so inside.so; ln -s ../veto.so link.so; ln -s export/link.so ../indirect.so
        echo 'static int two[2] = {{2}}; int *tabard_plugin_open(void) {{ return two; }}' | {}",
        cc("-xc -", "../later.so")
    ));
    for (library, cause) in [
        ("absent.so", "No such file"),
        ("later.so", "interface version 2, and this server has version 1"),
        ("veto.so", "refuses: give it patterns"),
        ("export/inside.so?x", "which clients can write to"),
        ("indirect.so?x", "which clients can write to"),
    ] {
        let exports = site.tree.exports(&format!("rw,layer=plugin:$TOP/{library}"));
        site.server.write_exports(&exports);
        assert_fails(site.server.run(&["reload"]), 2, cause);
        let file = site.server.exports_file();
        assert_fails(site.server.run(&["check", "--exports", file.to_str().unwrap()]), 2, cause);
        let refusal = Host::Root.launch().exports(exports).try_start().err().unwrap();
        assert!(refusal.code == Some(2) && refusal.log.contains(cause), "{}", refusal.log);
    }
    assert_eq!(nfs.lookup(&site.root, "old.exe").err(), Some(Error::NoEnt));
}

#[test]
fn the_names_that_a_layer_hides_are_still_found_in_any_case_without_it() {
    let exports =
        "rw,casefold)\n/vetoed *(casefold,source=$TOP/export,layer=plugin:$TOP/veto.so?*.exe";
    let site = Site::new(exports, &format!("{}; touch old.exe plain", veto("../veto.so")));
    let nfs = site.client(USER);
    let vetoed = nfs.mount("/vetoed").unwrap();
    nfs.lookup(&vetoed, "PLAIN").unwrap();
    assert_eq!(nfs.lookup(&site.root, "OLD.EXE").err(), None);
}

#[test]
fn a_driver_lies_below_mapping_and_cloaking_and_its_handles_outlast_a_restart() {
    let tree = Tree::new(
        "echo one > mine; echo two > theirs; chown 10:10 mine; chown 11:11 theirs
        tar --numeric-owner -cf ../it.tar .",
    );
    let exports = format!(
        "/archive 127.0.0.1(source=\"plugin:{}?$TOP/it.tar\", range_map = id 100 101 map 10,
            cloak_list = uid +000 10 11)\n",
        example("tar").display()
    );
    let mut server = Host::Root.launch().exports(tree.expand(&exports)).start();
    let nfs = client(&server, 100);
    let root = nfs.mount("/archive").unwrap();
    assert_eq!(nfs.ls(&root), ["mine"]);
    let mine = nfs.walk(&root, "mine").unwrap();
    assert_eq!(nfs.getattr(&mine).unwrap().uid, 100);
    assert_eq!(client(&server, 101).cat(&mine), Err(Error::Acces));
    server.restart();
    assert_eq!(client(&server, 100).cat(&mine).unwrap(), "one\n");
}

#[test]
fn smb_and_nfs_4_share_the_files_and_locks_of_a_writable_driver() {
    isolated(|| {
        let tree = Tree::new(&format!("{}; seq 200000 > ../sent", veto("../veto.so")));
        let exports = format!(
            "/ram 127.0.0.1(rw,smb=ram,source=plugin:{},layer=plugin:$TOP/veto.so?*.exe)\n",
            example("ramdisk").display()
        );
        let server = Host::Root.launch().exports(tree.expand(&exports)).start();
        server.add_user("alice", USER, USER);
        let smb = |commands| smbclient(&server, "alice", "ram", &[], &tree.expand(commands));
        smb("mkdir Dir; put $TOP/sent dir/File; rename DIR/file moved; rmdir DIR").unwrap();
        assert!(smb("put $TOP/sent it.EXE").unwrap_err().contains("ACCESS_DENIED"));

        let rpc = Client::new(Route::to(server.address()), Auth::sys(USER, USER, &[]));
        let mut nfs = Nfs4::without_session(rpc, 2);
        nfs.start_session("a machine", 1).unwrap();
        nfs.reclaim_complete().unwrap();
        let open = Open::named("moved", share::BOTH);
        let locker = Locker::new(nfs.open(&nfs.mount("/ram").unwrap(), &open).unwrap());
        assert!(nfs.lock(&locker, Lock::WHOLE_FILE).unwrap().is_none());
        assert!(smb("get moved $TOP/got").unwrap_err().contains("LOCK_CONFLICT"));
        nfs.unlock(&locker, Lock::WHOLE_FILE).unwrap();
        smb("get MOVED $TOP/got").unwrap();
        tree.sh("cmp ../sent ../got");
    });
}

#[test]
fn an_archive_mounts_as_the_tree_that_it_was_made_of() {
    isolated(|| {
        let tree = Tree::new(
            "long=$(printf 'n%.0s' {1..200}); mkdir -p a/$long/b many; seq 100000 > a/$long/b/$long
            ln a/$long/b/$long hard; ln -s $long/$long soft; touch many/{1..300}",
        );
        for format in ["gnu", "pax"] {
            tree.sh(&format!("tar --format={format} -cf ../it.tar ."));
            let source = format!("'plugin:{}?$TOP/it.tar'", example("tar").display());
            let mount = Mount::start(&tree, &format!("$TABARD mount {source} ../mnt"));
            mount.sh("diff -r --no-dereference . ../export; test $(stat -c %h hard) = 2");
            assert!(mount.sh("touch new 2>&1 || true").contains("Read-only"));
        }
    });
}

#[test]
fn the_guide_shows_the_code_that_is_built_and_what_it_does() {
    let guide = std::fs::read_to_string(Path::new(REPOSITORY).join("docs/writing-a-driver.md"));
    let code = include_str!("../../../../examples/hello/src/lib.rs");
    assert!(guide.unwrap().contains(&format!("```rust\n{code}```")));
    isolated(|| {
        let (tree, source) =
            (Tree::new(""), format!("'plugin:{}?world'", example("hello").display()));
        let mount = Mount::start(&tree, &format!("$TABARD mount {source} ../mnt"));
        assert_eq!(mount.sh("ls; cat hello.txt"), "hello.txt\nHello, world!");
        tree.sh(&format!("{TABARD:?} check --source {source} --state ../state"));
    });
}

/// Tries to leave a mark on the host as it is loaded, and to make code of its own.
const PRYING: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <tabard_plugin.h>
__attribute__((constructor)) static void on_load(void) { open(MARK, O_CREAT, 0600); }
static int control(const tabard_call *call, tabard_bytes request, const tabard_data *out) {
    int file = open("/volume/f", O_RDONLY);
    char text[32];
    size_t len = sprintf(text, "%d %d %d", file >= 0,
        mmap(0, 1, PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED,
        mmap(0, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    out->put(out->state, (tabard_bytes){(void *)text, len});
    return 0;
}
static const tabard_plugin table = {1, sizeof table, TABARD_LAYER, .ops.control = control};
const tabard_plugin *tabard_plugin_open(tabard_bytes c, uint32_t v, const tabard_host *h) {
    return &table;
}
"#;

#[test]
fn a_tenant_loads_its_own_plug_ins_and_only_inside_its_sandbox() {
    isolated(|| load_in_a_tenant(&Node::start(TABARD), "sandbox"));
}

pub(crate) fn load_in_a_tenant(node: &Node, kind: &str) {
    std::fs::write(node.path("prying.c"), PRYING).unwrap();
    node.sh(&format!(
        "{}; {}; strip -o hello.so {:?}
        echo '/ *(rw,no_root_squash,layer=plugin:prying.so,layer=plugin:veto.so?*.exe)' > exports
        echo '/hello *(ro,source=plugin:hello.so?tenant)' >> exports
        echo '/ *(rw,layer=plugin:{})' > outside",
        veto("veto.so"),
        cc("-DMARK=\\\"$PWD/mark\\\" prying.c", "prying.so"),
        example("hello"),
        node.path("veto.so").display(),
    ));
    let files = "--file veto.so --file prying.so --file hello.so";
    node.tenant(&format!(
        "add it --size 16M --listen 192.0.2.10 --exports exports {files} --isolation {kind}"
    ));
    let nfs = Node::client(10, 0);
    let (root, hello) = (nfs.mount("/").unwrap(), nfs.mount("/hello").unwrap());
    assert_eq!(nfs.cat(&nfs.walk(&hello, "hello.txt").unwrap()).unwrap(), "Hello, tenant!\n");
    nfs.touch(&root, "f").unwrap();
    assert_eq!(nfs.touch(&root, "f.exe").err(), Some(Error::Acces));
    assert_eq!(printed(node.run("control / refusals --tenant it")), "1\n");
    assert_eq!(printed(node.run("control / pry --tenant it")), "1 0 0\n");
    assert!(!node.path("mark").exists());

    assert_fails(node.run("tenant set it --exports outside"), 2, "a file of the tenant's");
    assert_fails(node.run("tenant set it --remove-file veto.so"), 2, "No such file");
    let before = node.pid_of("it");
    node.sh("echo >> veto.so");
    node.tenant("set it --file veto.so");
    assert_ne!(node.pid_of("it"), before, "only a new process can take up a new library");
}
