//! A snapshot as the source of an NFS export.

use testkit::client::nfs3::{Error, Handle, Nfs3, Position};
use testkit::smb::{self, smbclient};
use testkit::{Conduct, MockMirror, Server, isolated, shell, wait_for};

use super::workshop::Workshop;
use crate::outputs::printed;
use crate::site::{Shorthand, TABARD, USER, client, names, pages, patiently};
use crate::smb::claims::{Claims, HANDLES};

/// A repository, a mirror of it, and a server that exports it as `/pub`.
struct Reexport {
    server: Server,
    mirror: MockMirror,
    shop: Workshop,
}

impl Reexport {
    /// `script` publishes. In `options`, `$REPO` is the URL of the repository's own folder.
    fn new(script: &str, options: &str) -> Self {
        let shop = Workshop::new();
        shop.run(&format!("printf '[snapshots]\\nrefresh = \"1s\"' > config.toml\n{script}"));
        let top = shop.run("pwd");
        let mirror = MockMirror::start(format!("{top}/repo"));
        let options = options.replace("$REPO", &format!("file://{top}/repo"));
        let source = format!("{}.repo@{}", shop.key(), mirror.url());
        let launch = Server::launch(TABARD).args(["--config", &format!("{top}/config.toml")]);
        let exports = format!("/pub 127.0.0.1({options},source=\"{source}\")");
        Self { server: launch.exports(exports).start(), mirror, shop }
    }

    fn mount(&self) -> (Nfs3, Handle) {
        let nfs = client(&self.server, USER);
        let top = nfs.mount("/pub").unwrap();
        (nfs, top)
    }

    fn wait_for_serial(&self, serial: u64) {
        self.server.wait_for_log(&format!("at serial {serial}"));
    }
}

#[test]
fn it_is_shared_over_smb_too() {
    isolated(|| {
        let make = "mkdir dir/Docs; echo old > dir/Docs/File; ln -s Docs dir/link; publish dir";
        let site = Reexport::new(make, "rw,smb=pub");
        site.server.add_user("alice", USER, USER);
        let run = |commands| smbclient(&site.server, "alice", "pub", &[], commands);
        let told = run(r"ls; ls docs\FILE; allinfo link\file; get LINK\file -").unwrap();
        assert!(told.contains("  File  ") && told.contains("old\n"), "{told}");
        assert!(run("mkdir new").is_err() && run(r"del docs\file").is_err());

        let mut reader = smb::Client::on_share(&site.server, "alice", "pub");
        let (file, cached) = reader.lease(smb::Create::to_read(r"docs\file"));
        assert_ne!(cached & HANDLES, 0);
        site.shop.run("echo new | tee dir/Docs/File dir/Docs/Added; publish dir");
        assert_eq!(reader.hear_break() & HANDLES, 0);
        assert_eq!(reader.read(file, 0, 9), Ok(b"old\n".into()));
        assert!(run(r"get docs\ADDED -").unwrap().contains("new\n"));
    });
}

#[test]
fn handles_outlast_a_new_root_and_a_crash_and_end_with_collection() {
    let fix_times = "touch -d 2020-02-02 dir dir/*/ dir/*/*";
    let make = "mkdir dir/{d,gone}; echo same > dir/d/same; echo old > dir/d/changed";
    let mut site = Reexport::new(&format!("{make}; {fix_times}; publish dir"), "rw");
    let (nfs, top) = site.mount();
    let [d, same, changed, gone] =
        ["d", "d/same", "d/changed", "gone"].map(|path| nfs.walk(&top, path).unwrap());
    assert_eq!([&top, &d, &same].map(|handle| handle.0.len()), [32; 3]);
    assert_eq!(nfs.touch(&top, "new").err(), Some(Error::RoFs));
    let before = nfs.getattr(&d).unwrap();

    site.shop.run(&format!("echo new > dir/d/changed; rmdir dir/gone; {fix_times}; publish dir"));
    site.wait_for_serial(2);
    for restart in [false, true] {
        if restart {
            site.server.kill();
            shell(&format!("rm {:?}/index.redb", site.server.state()));
            site.server.restart();
        }
        let nfs = client(&site.server, USER);
        wait_for("the new root", || (nfs.getattr(&gone) == Err(Error::Stale)).then_some(()));
        assert_eq!(patiently(|| nfs.cat(&changed)).unwrap(), "old\n");
        assert_eq!(nfs.cat(&nfs.walk(&d, "changed").unwrap()).unwrap(), "new\n");
        assert_eq!(nfs.walk(&d, "same").unwrap(), same);
        let after = nfs.getattr(&d).unwrap();
        assert!(after.mtime == before.mtime && after.ctime != before.ctime, "{after:?}");
    }

    site.shop.run("publish --renew --keep 0s");
    let nfs = client(&site.server, USER);
    wait_for("the collection", || (nfs.getattr(&changed) == Err(Error::Stale)).then_some(()));
    assert_eq!(nfs.cat(&same).unwrap(), "same\n");
}

#[test]
fn a_listing_is_whole_across_a_new_root_and_a_restart() {
    let mut site = Reexport::new("rm dir/file; touch dir/old{100..399}; publish dir", "ro");
    let (nfs, top) = site.mount();
    let mut listed = nfs.readdirplus(&top, Position::default(), 4096, 4096).unwrap().entries;
    let next = listed.last().unwrap().next;

    site.shop
        .run("touch dir/a{1..9} dir/z; rm dir/old{100..104}; echo x > dir/old399; publish dir");
    site.server.restart();
    let nfs = client(&site.server, USER);
    listed.extend(pages(next, |from| patiently(|| nfs.readdirplus(&top, from, 4096, 4096))));
    let changed = listed.iter().find(|entry| entry.name == "old399").unwrap();
    assert_eq!(changed.handle, Some(nfs.walk(&top, "old399").unwrap()));
    let expected = (100..400).map(|n| format!("old{n}")).chain(["z".into()]);
    assert_eq!(names(listed), Vec::from_iter(expected));
}

#[test]
fn a_bad_mirror_gives_an_io_error_or_the_next_mirror() {
    let site = Reexport::new("mkdir dir/d; echo text > dir/d/f; publish dir", "ro");
    let (nfs, top) = site.mount();
    site.mirror.spoil("objects", Conduct::Withhold);
    for name in ["d", "absent"] {
        assert_eq!(nfs.lookup(&top, name).err(), Some(Error::Io));
    }
    site.server.wait_for_log(&format!("mirror {}", site.mirror.url()));

    let (key, url, top_dir) = (site.shop.key(), site.mirror.url(), site.shop.run("pwd"));
    let options = format!("source={key}.repo@{url},mirror=file://{top_dir}/repo");
    site.server.reload(&format!("/pub 127.0.0.1({options})"));
    assert_eq!(nfs.cat(&nfs.walk(&top, "d/f").unwrap()).unwrap(), "text\n");
    assert_eq!(nfs.lookup(&top, "absent").err(), Some(Error::NoEnt));
}

#[test]
fn an_expired_root_serves_nothing_until_it_is_renewed() {
    let site = Reexport::new("publish dir", "ro");
    let (nfs, top) = site.mount();
    let file = nfs.walk(&top, "file").unwrap();
    assert_eq!(nfs.cat(&file).unwrap(), "first\n");
    site.shop.run("publish --renew --valid 1s");
    wait_for("the expiry", || (nfs.cat(&file) == Err(Error::Io)).then_some(()));
    site.server.wait_for_log("expired");
    site.shop.run("publish --renew --valid 1h");
    assert_eq!(wait_for("the renewal", || nfs.cat(&file).ok()), "first\n");
}

#[test]
fn a_revocation_from_an_authority_ends_an_export() {
    let site = Reexport::new("publish dir", "ro");
    let authority = site.shop.run(
        "mkdir -p ca/revoked; key=$(tabard key new ca.key)
         tabard publish ca --key ca.key --to authority >&2
         echo $key.authority@file://$PWD/authority",
    );
    let source = format!("{}.repo@{}", site.shop.key(), site.mirror.url());
    site.server.reload(&format!("/pub 127.0.0.1(source={source},authority={authority})"));
    let (nfs, top) = site.mount();
    let file = nfs.walk(&top, "file").unwrap();
    site.shop.run(
        "cp -r repo elsewhere; tabard key revoke key --to elsewhere
         sed -n '/^tabard revocation/,$p' elsewhere/root > ca/revoked/$KEY
         tabard publish ca --key ca.key --to authority",
    );
    wait_for("the revocation", || (nfs.cat(&file) == Err(Error::Io)).then_some(()));
    site.server.wait_for_log("is revoked");
}

#[test]
fn status_check_and_explain_know_snapshots() {
    let script = "publish dir; echo second > dir/later; publish dir";
    let site = Reexport::new(script, "rw,no_root_squash,mirror=$REPO,serial=1");
    site.wait_for_serial(1);
    let (nfs, top) = site.mount();
    assert_eq!(nfs.ls(&top), ["file"]);
    let address = format!("{}.repo@{}", site.shop.key(), site.mirror.url());
    let status = printed(site.server.run(&["status"]));
    assert!(status.contains(&format!("snapshot     {address}, serial 1, until 2")), "{status}");
    assert!(status.contains(&format!("mirror     {}, serial 2", site.mirror.url())), "{status}");

    let file = site.server.exports_file();
    let with_exports = |words: &str| {
        let args = words.split(' ').chain(["--exports", file.to_str().unwrap()]);
        site.server.run(&Vec::from_iter(args))
    };
    let checked = printed(with_exports("check"));
    assert!(checked.contains("(ro,") && checked.contains(",serial=1)"), "{checked}");
    for (name, verdict) in [("file", "is visible, readable, not writable"), ("later", "is absent")]
    {
        let words = format!("explain --client 127.0.0.1 --uid 0 --gid 0 /pub/{name}");
        assert!(printed(with_exports(&words)).contains(verdict), "{name}");
    }

    for (options, mistake) in [
        ("source=KEY.pub@http://127.0.0.1".into(), "is not an address: a KEY is"),
        (format!("source={address},mirror=ftp://127.0.0.1"), "cannot use the mirror"),
        (format!("source={address},authority=nonsense"), "\"nonsense\" is not an address"),
    ] {
        site.server.write_exports(&format!("\n/pub *({options})"));
        for refusal in [with_exports("check"), site.server.run(&["reload"])] {
            let said = String::from_utf8(refusal.stderr).unwrap();
            assert!(!refusal.status.success() && said.contains("exports:2:6: error"), "{said}");
            assert!(said.contains(mistake), "{said}");
        }
    }
    assert_eq!(nfs.ls(&top), ["file"]);
}

#[test]
fn clients_cannot_be_given_an_automount() {
    let refusal = Server::launch(TABARD).args(["/pub", "-o", "source=auto:"]).try_start();
    let refusal = refusal.err().unwrap();
    assert!(refusal.code == Some(2) && refusal.log.contains("fetch any URL"), "{refusal:?}");
}

#[test]
fn libnfs_lists_and_copies_over_versions_3_and_4() {
    isolated(|| {
        let script = "mkdir dir/d; head -c 3000000 /dev/urandom > dir/d/big; publish dir";
        let site = Reexport::new(script, "ro");
        let port = site.server.port();
        for (version, ports) in
            [(3, format!("nfsport={port}&mountport={port}")), (4, format!("nfsport={port}"))]
        {
            let url = |path| format!("'nfs://127.0.0.1/pub{path}?version={version}&{ports}'");
            let list = format!("timeout 60 nfs-ls -R {} | awk '{{ print $6 }}' | sort", url(""));
            assert_eq!(site.shop.run(&list), "d\nd/big\nfile");
            site.shop.run(&format!("timeout 60 nfs-cat {} | cmp - dir/d/big", url("/d/big")));
        }
    });
}
