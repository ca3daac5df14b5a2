//! SMB, with all that it asks of the kernel.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::json;
use testkit::smb::command::CHANGE_NOTIFY;
use testkit::smb::status::{PENDING, SUCCESS};
use testkit::smb::{Client, Create, Fields, utf16};
use testkit::{Kdc, isolated};

use super::Tenant;
use crate::outputs::done;
use crate::tenants::shares::smbclient;

/// As `user add --tenant` does. The password is `password`.
fn add_alice(tenant: &Tenant) {
    let mut socket = UnixStream::connect(tenant.tree.path("../state/smb/control")).unwrap();
    let line = "alice:1000:100::8846f7eaee8fb117ad06bdd830b7586c";
    writeln!(socket, "{}", json!({"add": {"line": line, "replace": false}})).unwrap();
    let reply = BufReader::new(socket).lines().next().unwrap().unwrap();
    assert!(reply.contains("added"), "{reply}");
}

#[test]
fn files_names_and_notification_work_signed_and_sealed() {
    isolated(|| {
        let script =
            "mkdir Dir; echo text > Dir/Old; ln -s Dir link; head -c 2M /dev/urandom > ../sent";
        let mut tenant = Tenant::new("/ 127.0.0.1(rw)", script);
        tenant.give("config.toml", "smb.signing = 'required'");
        tenant.start();
        add_alice(&tenant);
        tenant.give("exports", "/ 127.0.0.1(rw,smb=data)");
        done(tenant.run("reload"));

        let mut watcher = Client::connect(([127, 0, 0, 1], 445).into());
        watcher.negotiate(&[0x311]);
        assert_eq!(watcher.log_in("alice", "password"), SUCCESS);
        assert_eq!(watcher.tree_connect("data"), SUCCESS);
        let top = watcher.create(&Create::to_read("")).unwrap();
        let of_all_names_below = Fields::new().u16(32).u16(1).u32(1024).bytes(&top).u32(3).u32(0);
        let request = watcher.send(CHANGE_NOTIFY, &of_all_names_below);
        assert_eq!(watcher.first_reply_to(request).status, PENDING);
        tenant.tree.sh("touch Dir/new");
        let heard = watcher.reply_to(request).ok().unwrap();
        assert!(heard.output()[12..].starts_with(&utf16(r"Dir\new")), "{heard:?}");

        let (sent, back) = (tenant.tree.path("../sent"), tenant.tree.path("../back"));
        let short = tenant.tree.path("Dir/Old");
        for (dir, flags) in [
            ("a", "-m SMB2_10 --client-protection=sign"),
            ("b", "-m SMB3_00 --client-protection=encrypt"),
            ("c", "--client-protection=sign"),
            ("d", "--client-protection=encrypt"),
        ] {
            let commands = format!(
                "mkdir {dir}; cd {dir}; put {sent:?} File; scopy FILE copy; rename COPY moved; \
                 hardlink moved second; setmode moved +h; put {short:?} moved:stream; \
                 utimes file -1 -1 2020:01:02-03:04:05 -1; allinfo moved; rm second; ls; du; \
                 get MOVED {back:?}; cd ..; ls LINK/OLD; mkdir gone; rmdir GONE"
            );
            let args = format!("-U alice%password {flags} -c '{commands}'");
            let printed = smbclient("", "127.0.0.1", &args);
            // There are no short names, nor previous versions.
            let printed = printed.unwrap_or_else(|printed| printed);
            let mut faults = printed.lines().filter(|line| line.contains("NT_STATUS_"));
            assert!(faults.all(|it| it.contains("alt name") || it.contains("shadow")), "{printed}");
            assert!(printed.contains("  Old  "), "{printed}");
            assert!(fs::read(&back).unwrap() == fs::read(&sent).unwrap());
            fs::remove_file(&back).unwrap();
            assert_eq!(tenant.owner(&format!("{dir}/moved")), (1000, 100));
        }
    });
}

#[test]
fn a_keytab_for_cifs_alone_admits_its_realm() {
    isolated(|| {
        let kdc = Kdc::start();
        let mut tenant = Tenant::new("/ 127.0.0.1(rw,smb=data)", "");
        tenant.give_copy("keytab", kdc.add_service(&format!("cifs/{}", Kdc::HOST)));
        tenant.give("passwd", "alice:x:5000:600::/:\n");
        assert_eq!(tenant.check().unwrap(), "");
        tenant.start();
        let tickets = format!("KRB5CCNAME={:?}", kdc.kinit("alice"));
        let args = "-I 127.0.0.1 -N --use-kerberos=required --client-protection=encrypt";
        smbclient(&tickets, Kdc::HOST, &format!("{args} -c 'mkdir made'")).unwrap();
        assert_eq!(tenant.owner("made"), (5000, 600));
    });
}
