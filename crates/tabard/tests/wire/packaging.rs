//! What a package rests on: messages to systemd, manual pages and completions.

use std::fs;
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use testkit::{PATIENCE, isolated, shell};

use crate::site::{TABARD, Tree};

#[test]
fn systemd_hears_of_readiness_of_each_reload_and_of_the_stop() {
    isolated(|| {
        let tree = Tree::new("echo \"$PWD *(ro)\" > /run/exports");
        let systemd = UnixDatagram::bind("/run/notify").unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let hear = || {
            let mut message = [0; 256];
            let length = systemd.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).into_owned()
        };
        let mut server = Command::new(TABARD)
            .args(["serve", "--exports=/run/exports", "--state=/run/state"])
            .env("NOTIFY_SOCKET", "/run/notify")
            .spawn()
            .unwrap();
        assert_eq!(hear(), "READY=1\nSTATUS=Serving 1 export\n");
        TcpStream::connect("127.0.0.1:2049").unwrap();

        tree.sh(&format!("echo mistake > /run/exports; ! {TABARD} reload --state=/run/state"));
        assert!(hear().starts_with("RELOADING=1\nMONOTONIC_USEC="));
        assert!(hear().starts_with("READY=1\nSTATUS=The last reload failed"));
        tree.sh(&format!(": > /run/exports; kill -HUP {}", server.id()));
        assert!(hear().starts_with("RELOADING=1\n"));
        assert_eq!(hear(), "READY=1\nSTATUS=Serving 0 exports\n");

        tree.sh(&format!("kill {}", server.id()));
        assert!(hear().starts_with("STOPPING=1\n"));
        assert!(server.wait().unwrap().success());
    });
}

#[test]
fn the_manual_and_the_completions_have_the_public_flags_and_no_others() {
    let tree = Tree::new(&format!("{TABARD} manual man1"));
    let page = fs::read_to_string(tree.path("man1/tabard-tenant-add.1")).unwrap();
    let completions = |name| shell(&format!("{TABARD} completions {name}"));
    for text in ["bash", "zsh", "fish"].map(completions).into_iter().chain([page]) {
        let text = text.replace('\\', "");
        assert!(text.contains("isolation") && !text.contains("confined-memory"), "{text:.400}");
    }
}
