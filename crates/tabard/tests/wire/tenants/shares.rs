//! Each tenant has SMB on its own address, with its own users.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Output, Stdio};

use testkit::{Node, isolated, shell};

use crate::outputs::{assert_fails, done};
use crate::site::TABARD;

/// Runs smbclient on the share `data` of `host`, and returns all that it printed. It is an error if
/// that has a status.
pub(crate) fn smbclient(before: &str, host: &str, args: &str) -> Result<String, String> {
    let printed = shell(&format!(
        "{before} timeout 5m smbclient //{host}/data --configfile=/dev/null {args} 2>&1 \
         < /dev/null || echo failed"
    ));
    let has_failed = printed.contains("NT_STATUS_") || printed.ends_with("failed");
    if has_failed { Err(printed) } else { Ok(printed) }
}

/// `tabard user add ARGS`.
pub(crate) fn add_user(node: &Node, args: &str, password: &str) -> Output {
    let mut command = node.command(&format!("user add {args}"));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // It may have given up already.
    writeln!(child.stdin.take().unwrap(), "{password}").ok();
    child.wait_with_output().unwrap()
}

fn as_alice(number: u8, password: &str, args: &str) -> Result<String, String> {
    smbclient("", &format!("192.0.2.{number}"), &format!("-U alice%{password} {args}"))
}

#[track_caller]
fn assert_refused(number: u8, password: &str) {
    let printed = as_alice(number, password, "-c ls").unwrap_err();
    assert!(printed.contains("NT_STATUS_LOGON_FAILURE"), "{printed}");
}

#[test]
fn two_tenants_have_their_own_users_of_one_name() {
    isolated(|| {
        let node = Node::start(TABARD);
        let shared = format!("--allow {} -o smb=data", Node::HOST);
        node.tenant(&format!("add acme --size 16M --listen 192.0.2.10 {shared}"));
        node.board("beta", 11);
        done(add_user(&node, "alice --uid 1000 --gid 100 --tenant acme", "of-acme"));
        done(add_user(&node, "alice --uid 1000 --gid 100 --tenant beta", "of-beta"));

        let pid = node.pid_of("beta");
        assert!(TcpStream::connect("192.0.2.11:445").is_err());
        node.tenant(&format!("set beta {shared}"));
        assert_eq!(node.pid_of("beta"), pid);

        node.sh("head -c 200K /dev/urandom > sent; chmod 777 state/tenants/*/volume/files");
        let sent = node.path("sent");
        for (name, number, protection) in [("acme", 10, "sign"), ("beta", 11, "encrypt")] {
            let put = format!("--client-protection={protection} -c 'put {sent:?} {name}'");
            as_alice(number, &format!("of-{name}"), &put).unwrap();
            let root = node.tenant(&format!("show {name}"))["host_id"].as_u64().unwrap();
            let owners = node.sh(&format!(
                "cd state/tenants/{name}/volume/files; cmp {name} {sent:?}; stat -c '%n %u %g' *"
            ));
            assert_eq!(owners, format!("{name} {} {}", root + 1000, root + 100));
        }
        assert_refused(10, "of-beta");
        assert_refused(11, "of-acme");
        assert!(!node.path("state/smb").exists(), "the host has been given users");

        done(node.run("user remove ALICE --tenant beta"));
        assert_refused(11, "of-beta");
        assert_eq!(node.run("user list --tenant beta").stdout.trim_ascii(), b"");
        as_alice(10, "of-acme", "-c ls").unwrap();
    });
}

#[test]
fn users_outlast_a_full_volume_and_a_crash_and_need_no_node() {
    isolated(|| {
        let mut node = Node::start(TABARD);
        let host = Node::HOST;
        node.tenant(&format!("add acme --size 16M --listen 192.0.2.10 --allow {host} -o smb=data"));
        node.sh("! cat /dev/zero 2> /dev/null > state/tenants/acme/volume/files/filling");
        let alice = "alice --uid 0 --gid 0 --groups 7 --tenant acme";
        done(add_user(&node, alice, "first"));
        node.crash_tenant("acme");
        let put = format!("-c 'put {TABARD:?} more'");
        assert!(as_alice(10, "first", &put).unwrap_err().contains("NT_STATUS_DISK_FULL"));

        node.kill();
        assert_fails(add_user(&node, alice, "second"), 1, "pass --replace");
        done(add_user(&node, &format!("{alice} --replace"), "second"));
        assert_refused(10, "first");
        as_alice(10, "second", "-c 'rm filling'").unwrap();

        for ids in
            ["--uid 2000000 --gid 1", "--uid 1 --gid 2000000", "--uid 1 --gid 1 --groups 2000000"]
        {
            assert_fails(add_user(&node, &format!("bob {ids} --tenant acme"), "any"), 2, "--ids");
        }
        assert_fails(node.run("user remove bob --tenant acme"), 1, "there is no user \"bob\"");
        assert_fails(node.run("user list --tenant absent"), 1, "cannot find a tenant absent");
        let listed = node.run("user list --tenant acme").stdout;
        assert_eq!(listed.trim_ascii(), b"alice: uid 0, gid 0, groups 7");

        node.restart();
        node.tenant("suspend acme");
        assert_fails(node.run("user list --tenant acme"), 1, "the tenant gave no answer");
    });
}
