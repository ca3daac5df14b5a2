//! Which keytab is used, and what the user is told when it is of no use.

use std::fs;
use std::process::Command;

use testkit::client::gss::{NoContext, Session};
use testkit::client::nfs3::PROGRAM;
use testkit::client::rpc::{Rejection, Route};
use testkit::{Kdc, isolated, shell};

use crate::site::{AS_USER, Host, Site, TABARD, Tree, USER};

const NOT_OFFERED: NoContext = NoContext::Rejected(Rejection::BAD_CREDENTIAL);

/// The exit status and stderr of `tabard check`, run by an ordinary user.
fn check(tree: &Tree, options: &str, args: &[&str]) -> (i32, String) {
    fs::write(tree.path("../exports"), tree.exports(options)).unwrap();
    let output = Command::new("setpriv")
        .args([format!("--reuid={USER}"), format!("--regid={USER}"), "--clear-groups".into()])
        .args([TABARD, "check", "--exports", "../exports"])
        .args(args)
        .current_dir(tree.path(""))
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn check_and_serve_name_each_fault_of_a_keytab_and_its_mend() {
    isolated(|| {
        let kdc = Kdc::start();
        let (good, host) = (kdc.keytab(), kdc.add_service("host/server"));
        let tree = Tree::new(&format!(
            "install -m 644 {good:?} ../good; install -m 600 {good:?} ../private
             install -m 644 {host:?} ../host; echo hello > ../text; mkfifo ../pipe"
        ));
        assert_eq!(check(&tree, "sec=krb5", &["--keytab", "../good"]), (0, String::new()));
        tree.sh("echo 'keytab = \"host\"' > ../config");
        assert!(check(&tree, "sec=krb5", &["--config", "../config"]).1.contains("no nfs/ key"));
        for (name, fault, mend) in [
            ("../missing", "does not exist", "ktadd"),
            ("../private", "user 1000 cannot read the keytab", "a keytab of its own"),
            ("../host", "has no nfs/ key", "ktadd"),
            ("../text", "is not a keytab", "ktadd"),
            ("../pipe", "is not a keytab", "ktadd"),
        ] {
            let keytab = tree.path(name);
            let args = ["--keytab", keytab.to_str().unwrap()];
            let (code, said) = check(&tree, "sec=krb5", &args);
            assert!(code == 2 && said.contains(fault) && said.contains(mend), "{said}");
            let launch = Host::User.launch().exports(tree.exports("sec=krb5")).args(args);
            let refusal = launch.try_start().err().unwrap();
            assert!(refusal.code == Some(2) && refusal.log.contains(&said), "{refusal:?}");
        }
    });
}

#[test]
fn without_the_library_kerberos_alone_is_missing() {
    isolated(|| {
        let tree = Tree::new("printf '\\5\\2' > ../keytab");
        shell("mount --bind /dev/null /usr/lib/*/libgssapi_krb5.so.2");
        for (args, expected) in [(&["--keytab", "../keytab"][..], 2), (&[], 0)] {
            let (code, said) = check(&tree, "sec=krb5", args);
            assert!(said.contains("libgssapi_krb5.so.2 cannot be loaded"), "{said}");
            assert!(code == expected && said.contains("install MIT Kerberos"));
        }
        assert_eq!(check(&tree, "sec=sys", &[]), (0, String::new()));
        let site = Site::start(Host::Root.launch().exports(tree.exports("sec=krb5:sys")), tree);
        site.server.wait_for_log("nobody can log in with Kerberos");
        site.client(0).getattr(&site.root).unwrap();
    });
}

#[test]
fn the_system_keytab_is_used_once_an_export_asks_for_kerberos() {
    isolated(|| {
        let kdc = Kdc::start();
        kdc.set_default("default_keytab_name = FILE:/run/system.keytab");
        let (site, cache) = (Site::new(AS_USER, ""), kdc.kinit("daemon"));
        let log_in = || Session::try_new(Route::to(site.server.address()), PROGRAM, &cache).err();
        site.reload("sec=krb5");
        site.server.wait_for_log("the keytab \"/run/system.keytab\" does not exist");
        fs::copy(kdc.keytab(), "/run/system.keytab").unwrap();
        site.reload("sec=sys");
        assert_eq!(log_in(), Some(NOT_OFFERED));
        site.reload("sec=krb5");
        assert_eq!(log_in(), None);
    });
}
