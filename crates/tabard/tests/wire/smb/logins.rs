//! Who gets in, to which shares, and as whom.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::certificates::Authority;
use testkit::smb::command::NEGOTIATE;
use testkit::smb::status::{LOGON_FAILURE, SUCCESS, USER_SESSION_DELETED};
use testkit::smb::{Client, Create, PASSWORD, smbclient};
use testkit::{Kdc, isolated, wait_for};

use crate::site::{Host, NOBODY, Site, Tree, USER};

pub(super) const PORT: u16 = 445;
const GUEST: &[&str] = &["-U", "%"];

/// `$TOP/export` is for NFS, and each of `shares` is a name and the entry of a folder inside it.
fn site(shares: &[(&str, &str)], args: &[&str]) -> Site {
    let tree = Tree::new("");
    let mut exports = tree.exports("rw");
    for (name, entry) in shares {
        tree.sh(&format!("mkdir -p -m 777 {name}"));
        let share = name.replace('/', "-");
        exports += &tree.expand(&format!("$TOP/export/{name} -rw,async,smb={share} {entry}\n"));
    }
    let site = Site::start(Host::Root.launch().smb_port(PORT).exports(exports).args(args), tree);
    site.server.add_user("alice", USER, USER);
    site
}

/// Runs a program of Samba's, and returns all that it printed. Some know only the usual port, so
/// the tests that use them are [`isolated`].
pub(super) fn samba(program: &str, args: &[&str]) -> String {
    samba_with_tickets(program, args, Path::new("/dev/null"))
}

fn samba_with_tickets(program: &str, args: &[&str], cache: &Path) -> String {
    let mut command = Command::new("timeout");
    command.env("KRB5CCNAME", cache);
    let output = command.args(["5m", program, "--configfile=/dev/null"]).args(args);
    let output = output.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Who owns a directory that is made through the share, or the status of the refusal.
fn maker(site: &Site, user: &str, share: &str, flags: &[&str]) -> Result<u32, String> {
    site.tree.sh(&format!("rm -rf {share}/new"));
    smbclient(&site.server, user, share, flags, "mkdir new").map_err(|printed| status(&printed))?;
    Ok(site.tree.owner(&format!("{share}/new")).0)
}

fn status(printed: &str) -> String {
    let (_, rest) = printed.split_once("NT_STATUS_").expect(printed);
    rest.split_whitespace().next().unwrap().into()
}

fn denied() -> Result<u32, String> {
    Err("ACCESS_DENIED".into())
}

fn log_in(site: &Site, password: &str) -> u32 {
    let mut client = Client::connect(site.server.smb_address());
    client.negotiate(&[0x0311]);
    client.log_in("alice", password)
}

#[test]
fn a_wrong_password_fails_with_and_without_a_mic_and_is_then_slowed() {
    isolated(|| {
        let site = site(&[("s", "*"), ("far", "192.0.2.1(smb_guest)")], &[]);
        let failure = Err("LOGON_FAILURE".into());
        for mic in
            ["no", "yes"].map(|old| format!("--option=ntlmssp_client:force_old_spnego={old}"))
        {
            assert_eq!(maker(&site, "ALICE", "s", &[&mic]), Ok(USER));
            assert_eq!(maker(&site, "alice", "s", &[&mic, "-U", "alice%wrong"]), failure);
        }
        assert_eq!(maker(&site, "alice", "s", &["--option=client ntlmv2 auth=no"]), failure);
        assert_eq!(maker(&site, "alice", "s", GUEST), failure);
        site.server.wait_for_log("the password is wrong (user \"alice\")");

        (0..3).for_each(|_| assert_eq!(log_in(&site, "wrong"), LOGON_FAILURE));
        let start = Instant::now();
        assert_eq!(log_in(&site, PASSWORD), SUCCESS);
        assert!(start.elapsed() >= Duration::from_millis(250));
    });
}

#[test]
fn the_log_says_why_an_address_is_hung_up_on() {
    isolated(|| {
        let site = site(&[("far", "192.0.2.1")], &[]);
        let mut client = Client::connect(site.server.smb_address());
        client.send(NEGOTIATE, &[]);
        assert!(client.is_hung_up());
        site.server.wait_for_log("refused 127.0.0.1: nothing is shared with that address");
    });
}

#[test]
fn users_come_and_go_while_the_server_runs() {
    isolated(|| {
        let site = site(&[("s", "*")], &[]);
        let run = |args: &str| site.server.run(&args.split(' ').collect::<Vec<_>>());
        site.tree.sh("install -g 77 -m 040 /dev/null s/file");
        site.server.add_user_with("bob", &["--uid", "1001", "--gid", "1001", "--groups", "77"]);
        let listed: Value = serde_json::from_slice(&run("user list --json").stdout).unwrap();
        assert_eq!(
            listed["users"][1],
            json!({"name": "bob", "uid": 1001, "gid": 1001, "groups": [77]})
        );

        let mut bob = Client::on_share(&site.server, "bob", "s");
        let file = bob.create(&Create::to_read("file")).unwrap();
        assert!(run("user remove BOB").status.success());
        let has_ended = |status: &u32| *status == USER_SESSION_DELETED;
        wait_for("the end of the session", || bob.read(file, 0, 1).err().filter(has_ended));
        assert_eq!(maker(&site, "bob", "s", &[]), Err("LOGON_FAILURE".into()));

        assert_eq!(run("user remove bob").status.code(), Some(1));
        for bad in ["user add a:b --uid 1 --gid 1", "user add no-password --uid 1 --gid 1"] {
            assert_eq!(run(bad).status.code(), Some(2));
        }
    });
}

#[test]
fn an_entrys_restrictions_hold_and_its_list_shows_only_what_is_in_reach() {
    isolated(|| {
        let shares = [
            ("mapped", "*(range_map=id 1000 map 2000)"),
            ("squashed", "*(all_squash,anonuid=7)"),
            ("public", "*(smb_guest)"),
            ("ro", "*(ro)"),
            ("sealed", "*(smb_encrypt)"),
            ("tls", "*(xprtsec=tls)"),
            ("krb", "*(sec=krb5)"),
            ("jobs", "*(grants)"),
            ("far", "192.0.2.1"),
            ("closed", "*"),
            ("public/inner", "*(smb_encrypt)"),
        ];
        let folder = tempfile::tempdir().unwrap();
        let (cert, key) = Authority::new("ca").issue(&["server"]).write(folder.path(), "server");
        let [cert, key] = [&cert, &key].map(|path| path.to_str().unwrap());
        let site = site(&shares, &["--tls-cert", cert, "--tls-key", key]);
        site.tree.sh("chmod 700 closed");
        site.server.add_user("root", 0, 0);
        let old = &["-m", "SMB2_10"][..];
        for (user, share, flags, outcome) in [
            ("alice", "mapped", &[][..], Ok(USER)),
            ("root", "mapped", &[], Ok(NOBODY)),
            ("alice", "squashed", &[], Ok(7)),
            ("alice", "public", GUEST, Ok(NOBODY)),
            ("alice", "mapped", GUEST, denied()),
            ("alice", "sealed", &[], Ok(USER)),
            ("alice", "sealed", old, denied()),
            ("alice", "tls", old, denied()),
            ("alice", "krb", &[], denied()),
            ("alice", "jobs", &[], denied()),
            ("alice", "far", &[], Err("BAD_NETWORK_NAME".into())),
        ] {
            assert_eq!(maker(&site, user, share, flags), outcome, "{user} {share} {flags:?}");
        }
        assert!(maker(&site, "alice", "ro", &[]).is_err());
        let through_outer = smbclient(&site.server, "alice", "public", &[], "mkdir inner/new");
        assert_eq!(status(&through_outer.unwrap_err()), "ACCESS_DENIED");

        let listed = |login: &str| {
            let printed = samba("smbclient", &["-gL", "127.0.0.1", "-U", login]);
            let names = printed.lines().filter_map(|line| line.strip_prefix("Disk|"));
            names.collect::<String>()
        };
        let alice = format!("alice%{PASSWORD}");
        assert_eq!(listed(&alice), "mapped|squashed|public|ro|sealed|tls|public-inner|");
        assert_eq!(listed("%"), "public|");
        let calls = "srvinfo; netsharegetinfo RO 1; netsharegetinfo far 1; netsharegetinfo ro 2";
        let printed = samba("rpcclient", &["127.0.0.1", "-U", &alice, "-c", calls]);
        for part in ["platform_id", "netname: ro", "NETNAMENOTFOUND", "ACCESS_DENIED"] {
            assert!(printed.contains(part), "{printed}");
        }

        let run =
            |args: &str| site.server.run(&site.tree.expand(args).split(' ').collect::<Vec<_>>());
        assert!(run("grant add job --uid 1000 --client 127.0.0.1 --for 1h").status.success());
        let mut job = Client::on_share(&site.server, "alice", "jobs");
        let file = job.create(&Create::to_write("file")).unwrap();
        assert!(run("grant remove job").status.success());
        assert!(job.write(file, 0, b"late").is_err());

        for (share, part) in [("mapped", "a login is not mapped"), ("krb", "that kind of login")] {
            let output = run(&format!(
                "explain --exports {} --client 127.0.0.1 --smb --uid 1000 --gid 1000 $TOP/export/{share}",
                site.server.exports_file().display()
            ));
            assert!(String::from_utf8_lossy(&output.stdout).contains(part), "{output:?}");
        }
    });
}

#[test]
fn a_ticket_names_a_user_as_it_does_for_nfs() {
    isolated(|| {
        let kdc = Kdc::start();
        let keytab = kdc.add_service("cifs/server");
        let shares = [("krb", "*(sec=krb5i)"), ("sealed", "*(sec=krb5p)"), ("any", "*")];
        let site = site(&shares, &["--keytab", keytab.to_str().unwrap()]);
        let maker = |principal: &str, share: &str, flag: &str| {
            let cache = kdc.kinit(principal);
            let name = format!("//{}/{share}", Kdc::HOST);
            site.tree.sh(&format!("rm -rf {share}/new"));
            let args = [
                &name,
                "-I",
                "127.0.0.1",
                "-N",
                "--use-kerberos=required",
                flag,
                "-c",
                "mkdir new",
            ];
            match samba_with_tickets("smbclient", &args, &cache) {
                printed if printed.contains("NT_STATUS_") => Err(status(&printed)),
                _ => Ok(site.tree.owner(&format!("{share}/new")).0),
            }
        };
        let (new, old) = ("-mSMB3", "-mSMB2_10");
        let long_key = "--option=client smb3 encryption algorithms=AES-256-GCM";
        assert_eq!(maker("daemon", "krb", old), Ok(1));
        assert_eq!(maker("daemon", "any", new), Ok(1));
        assert_eq!(maker("daemon", "sealed", new), Ok(1));
        assert_eq!(maker("daemon", "sealed", long_key), Ok(1));
        assert_eq!(maker("daemon", "sealed", old), denied());
        assert_eq!(maker("stranger", "krb", new), Ok(NOBODY));
        let of_length = |len: usize| maker(&"n".repeat(len - "@TEST".len()), "krb", new);
        assert_eq!([1024, 1025].map(of_length), [Ok(NOBODY), Err("LOGON_FAILURE".into())]);
        assert_eq!(self::maker(&site, "alice", "krb", &[]), denied());
        assert_eq!(self::maker(&site, "alice", "any", &[]), Ok(USER));

        kdc.change_key("cifs/server");
        assert_eq!(maker("daemon", "krb", new), Err("LOGON_FAILURE".into()));
        site.server.wait_for_log("a ticket was not accepted");
    });
}

#[test]
fn an_outer_share_leads_into_krb5i_only_if_its_requests_must_be_signed() {
    isolated(|| {
        let (kdc, config) = (Kdc::start(), tempfile::NamedTempFile::new().unwrap());
        let (keytab, cache) = (kdc.add_service("cifs/server"), kdc.kinit("daemon"));
        let [keytab, path] = [&*keytab, config.path()].map(|path| path.to_str().unwrap());
        let shares = [("outer", "*"), ("outer/inner", "*(sec=krb5i)")];
        for (signing, is_refused) in [("required", false), ("optional", true)] {
            std::fs::write(path, format!("[smb]\nsigning = {signing:?}\n")).unwrap();
            let site = site(&shares, &["--keytab", keytab, "--config", path]);
            let line = format!("//{}/outer -I 127.0.0.1 -N --use-kerberos=required -c", Kdc::HOST);
            let args: Vec<_> = line.split(' ').chain(["mkdir inner/new"]).collect();
            let printed = samba_with_tickets("smbclient", &args, &cache);
            assert_eq!(printed.contains("ACCESS_DENIED"), is_refused, "{printed}");
            assert_eq!(site.tree.path("outer/inner/new").exists(), !is_refused);
        }
    });
}
