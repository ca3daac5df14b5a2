//! Being watched takes no system call that the filter refuses.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use testkit::client::nlm::{Lock, Nlm, Status};
use testkit::isolated;

use super::{Tenant, caller, client};
use crate::monitoring::whole_status;
use crate::outputs::done;

#[test]
fn it_reports_lists_its_locks_and_logs_as_json() {
    isolated(|| {
        let mut tenant = Tenant::new("/ 127.0.0.1(rw,no_root_squash)", "touch file");
        tenant.give("config.toml", "log_format = 'json'");
        tenant.start();
        done(tenant.run("top --interval 0.1"));
        let nfs = client(0);
        let file = nfs.walk(&nfs.mount("/").unwrap(), "file").unwrap();
        assert_eq!(Nlm::new(caller(0)).lock(&Lock::on(&file)), Status::Granted);
        assert!(whole_status(|| tenant.run("status")).contains("/file: exclusive"));

        let (mut control, mut line) =
            (UnixStream::connect(tenant.tree.path("../state/control")).unwrap(), String::new());
        control.write_all(b"\"metrics\"\n").unwrap();
        BufReader::new(control).read_line(&mut line).unwrap();
        let report: Value = serde_json::from_str(&line).unwrap();
        assert!(report["exports"]["/"]["calls"]["nlm"].is_object(), "{report}");
        assert_eq!(report["problems"], json!([]));
        let first: Value = serde_json::from_str(tenant.log().lines().next().unwrap()).unwrap();
        assert_eq!(first["level"], "info");
    });
}
