//! The port, the settings, `status` and reloading.

use std::fs;
use std::net::TcpStream;

use testkit::smb::command::CREATE;
use testkit::smb::{Client, Create, smbclient, status};

use super::connection::serve;
use crate::site::{Host, Tree, USER};

#[test]
fn the_port_opens_with_the_first_share_and_serves_only_listed_clients() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw");
    assert!(TcpStream::connect(server.smb_address()).is_err());

    server.reload(&tree.exports("rw,smb=data"));
    let _client = Client::on_share(&server, "alice", "data");
    let report = String::from_utf8(server.run(&["status"]).stdout).unwrap();
    let lines = format!(
        "SMB          {}; signing required\nshare        data\n\
         session      \"alice\" at 127.0.0.1, SMB 3.1.1, on [\"data\"]\n",
        server.smb_address()
    );
    assert!(report.ends_with(&lines), "{report}");

    server.reload(&tree.expand("$TOP/export 192.0.2.1(rw,smb=data)"));
    let mut unlisted = Client::connect(server.smb_address());
    unlisted.send(0, &[]);
    assert!(unlisted.is_hung_up());
}

#[test]
fn a_taken_port_fails_the_reload_and_keeps_the_exports() {
    let tree = Tree::new("");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let launch = Host::Root.launch().smb_port(taken.local_addr().unwrap().port());
    let server = launch.exports(tree.exports("rw")).start();
    server.write_exports(&tree.exports("rw,smb=data"));
    let refusal = server.run(&["reload"]);
    assert!(!refusal.status.success());
    server.wait_for_log("choose another port with --smb-port");
}

#[test]
fn a_reload_takes_effect_on_files_that_are_open() {
    let tree = Tree::new("");
    let server = serve(&tree, "rw,smb=data");
    let mut client = Client::on_share(&server, "alice", "data");
    let file = client.create(&Create::to_write("file")).unwrap();
    server.reload(&tree.exports("rw,smb=data"));
    assert_eq!(client.write(file, 0, b"old"), Ok(()));

    server.reload(&tree.exports("ro,smb=data"));
    assert!(client.write(file, 0, b"new").is_err());
    assert_eq!(client.read(file, 0, 9).unwrap(), b"old");

    server.reload(&tree.exports("rw,smb=data,smb_encrypt"));
    assert_eq!(client.read(file, 0, 9), Err(status::NETWORK_NAME_DELETED));
    assert_eq!(client.tree_connect("data"), status::ACCESS_DENIED);
    assert!(smbclient(&server, "alice", "data", &[], "ls").unwrap().contains("file"));
}

#[test]
fn signing_can_be_left_to_the_client() {
    let tree =
        Tree::new("head -c 1M /dev/urandom > file; echo 'smb.signing = \"optional\"' > ../config");
    let launch = Host::Root.launch().args(["--config".into(), tree.path("../config")]);
    let server = launch.exports(tree.exports("rw,smb=data")).start();
    server.add_user("alice", USER, USER);
    let mut client = Client::on_share(&server, "alice", "data");
    let unsigned = client.message(CREATE, &Create::to_read("file").body());
    client.send_record(&unsigned);
    assert!(!client.reply_to(client.next_id - 1).ok().unwrap().is_signed());

    let copy = tree.path("../copy");
    smbclient(&server, "alice", "data", &[], &format!("get file {copy:?}")).unwrap();
    assert!(fs::read(copy).unwrap() == fs::read(tree.path("file")).unwrap());
}

#[test]
fn an_ordinary_user_shares_a_folder_with_one_command() {
    let tree = Tree::new("").given_to_user();
    let server = Host::User.launch().args([tree.path("")]).args(["-o", "smb=data"]).start();
    let line = format!("smbclient //127.0.0.1/data -p {} -U USER\n", server.smb_address().port());
    assert!(server.stdout().ends_with(&line), "{}", server.stdout());
    server.add_user("bob", 2000, 2000);
    smbclient(&server, "bob", "data", &[], "mkdir made").unwrap();
    assert_eq!(tree.owner("made"), (USER, USER));
}
