//! A tenant's files can name nothing but its volume and each other.

use ::tenants::sandbox::{Error, Exit};
use testkit::client::mount::Mount;
use testkit::isolated;

use super::{Tenant, caller, client};
use crate::site::{Shorthand, USER};

const LINKS: &str = "mkdir dir; ln -s /state absolute; ln -s ../state relative; ln -s dir inner
                     echo 'uid 1000 7' > dir/map; ln -s /config/exports link; mkfifo pipe";

/// Both `check` and `serve` must refuse, and say `why`.
#[track_caller]
fn assert_refused(tenant: &mut Tenant, why: &str) {
    for error in [tenant.check().unwrap_err(), tenant.try_start().unwrap_err()] {
        let is_right =
            matches!(&error, Error::Ended { exit: Exit::Code(2), said } if said.contains(why));
        assert!(is_right, "{error:?}");
    }
}

#[test]
fn every_path_of_its_exports_starts_at_its_volume() {
    isolated(|| {
        let mut tenant = Tenant::new("", &format!("{LINKS}; mkdir -m 777 state; touch state/mine"));
        let elsewhere = ["/etc", "/config", "/volume", "/proc/self/fd", "/../config", "$TOP"];
        let linked = ["/absolute", "/relative", "/inner", "/absolute/grants"];
        let lines = elsewhere.iter().chain(&linked).enumerate().map(|(number, path)| {
            tenant.tree.expand(&format!("{path} *(ro)\n/name{number} *(ro,source={path})\n"))
        });
        let good = "/dir/../../state *(rw,map_static=/../dir/map)\n\
                    /other *(rw,source=/../state,map_static=beside)";
        tenant.give("exports", lines.collect::<String>() + good);
        tenant.give("beside", "uid 1000 8");
        let warnings = tenant.check().unwrap();
        assert_eq!(warnings.matches("No such file").count(), 2 * elsewhere.len(), "{warnings}");
        assert_eq!(warnings.matches("cannot pass a symbolic link").count(), 2 * linked.len());

        tenant.start();
        let served = Mount(&caller(0)).export().unwrap();
        let mut served = Vec::from_iter(served.iter().map(|(path, _)| path));
        served.sort();
        assert_eq!(served, ["/other", "/state"]);
        let nfs = client(USER);
        assert_eq!(nfs.ls(&nfs.mount("/state").unwrap()), ["mine"]);
        for (export, name, uid) in [("/state", "a", 7), ("/other", "b", 8)] {
            nfs.touch(&nfs.mount(export).unwrap(), name).unwrap();
            assert_eq!(tenant.owner(&format!("state/{name}")).0, uid);
        }

        // Nor does a link lead anywhere that takes an export's place while it is served.
        tenant.tree.sh("mv state old; ln -s /state state");
        tenant.give("exports", "/ *(ro)");
        assert!(tenant.run("reload").status.success());
        assert!(nfs.mount("/state").is_err() && nfs.mount("/relative").is_err());
        let root = nfs.mount("/").unwrap();
        assert_eq!(nfs.walk(&root, "..").unwrap(), root);
    });
}

#[test]
fn it_can_have_the_layers_that_name_no_file() {
    isolated(|| {
        let mut tenant = Tenant::new("/open *(rw,owners=xattr,dircache=1h)", "mkdir -m 777 open");
        tenant.check().unwrap();
        tenant.start();
        let nfs = client(USER);
        let root = nfs.mount("/open").unwrap();
        let file = nfs.touch(&root, "f").unwrap().handle;
        assert_eq!((nfs.getattr(&file).unwrap().uid, tenant.owner("open/f").0), (USER, 0));
        assert_eq!(nfs.ls(&root), ["f"]);
    });
}

#[test]
fn options_and_keys_that_could_lead_elsewhere_are_refused() {
    isolated(|| {
        let mut tenant = Tenant::new("/ *(ro)", LINKS);
        tenant.start();
        tenant.end(testkit::Signal::KILL);
        for (option, why) in [
            ("mountpoint=/state", "exports:1:5: error: a tenant cannot have `mountpoint`"),
            ("source=mem:", "is not a source that a tenant can have"),
            ("source=key.name@file:///etc", "is not a source that a tenant can have"),
            ("mirror=file:///etc", "a tenant cannot have `mirror`"),
            ("source=nfs://localhost/x", "is not a source that a tenant can have"),
            ("audit=/state/log", "a tenant cannot have `audit`"),
            ("encrypt=/dir/map", "is not a file of the tenant's"),
            ("layer=plugin:../state/x.so", "is not a file of the tenant's"),
            ("map_static=/state/format", "No such file"),
            ("map_static=../state/format", "is not a file of the tenant's"),
            ("map_static=/link", "cannot pass a symbolic link"),
            ("map_static=/pipe", "not a regular file"),
            // The host has this user.
            ("range_map=id 5 map daemon", "daemon"),
        ] {
            tenant.give("exports", format!("/ *({option})"));
            assert_refused(&mut tenant, why);
        }
        tenant.give("exports", "/ *(ro)");
        for (config, why) in [
            ("\nstate = '/volume'", "config.toml:2:1: error: a tenant cannot set `state`"),
            ("tls.key = '/state/handle.key'", "`tls.key` must be the bare name"),
            ("limits.workers = 0", "must be at least 1"),
            ("udp = true\nnfs_versions = [4]", "never served over UDP"),
            ("grant_endpoint.listen = '127.0.0.1:1'", "in [grant_endpoint]"),
        ] {
            tenant.give("config.toml", config);
            assert_refused(&mut tenant, why);
        }
    });
}
