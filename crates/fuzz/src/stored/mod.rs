//! What the server reads from disks, and the short values in flags, settings and orders. The first
//! byte chooses the format.

mod encrypted;

use std::fmt::{Debug, Display};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drivers::Memory;
use grants::{Grants, List};
use identity::DirectorySettings;
use layers::Owners;
use locks::{Protocol, Recovery, Summary};
use smb::auth::{Account, UserFile};
use vfs::conformance::Actor;
use vfs::{Acl, Caller, Cx, XattrEdit};

use crate::input::{join, pick, steps};
use crate::site::DIRECTORY;
use crate::{Refusals, Target, assert_printable, scratch};

pub(crate) const TARGET: Target = Target {
    name: "stored",
    run,
    seeds,
    words: "CHECKSUM |4294967295|18446744073709551615|null|::ffff:|symlink|char-|pipe|\u{feff}\
        |gocryptfs.longname.|gocryptfs.diriv|.name|LongNameMax|anonymous = true|*",
};

type Outcome = Result<(), String>;

const FORMATS: [fn(&[u8]) -> Outcome; 12] = [
    journal,
    recovery,
    users,
    keytab,
    acl,
    owner,
    encrypted::config,
    encrypted::contents,
    tenant,
    identity_settings,
    value,
    tenants_text,
];

fn run(input: &[u8], refusals: &mut Refusals) {
    let Some((format, bytes)) = input.split_first() else { return };
    refusals.unless(pick(&FORMATS, *format)(bytes));
}

fn text(why: impl ToString) -> String {
    why.to_string()
}

fn put(path: &Path, bytes: &[u8]) {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(bytes)).expect("room");
}

/// A line that starts with `CHECKSUM` gets its own. What opens once must open again as the same.
fn journal(bytes: &[u8]) -> Outcome {
    let summed = |line: &[u8]| match line.strip_prefix(b"CHECKSUM ") {
        Some(json) => [&blake3::hash(json).to_hex().as_bytes()[..16], b" ", json].concat(),
        None => line.into(),
    };
    let folder = scratch();
    let lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n').map(summed));
    put(&folder.path().join("journal"), &lines.join(&b'\n'));
    let list = || Grants::open(folder.path()).map(|grants| grants.list(&List::default()));
    let first = list().map_err(text)?;
    let again = list().expect("a journal that has just been opened");
    let lasts = |grant: &grants::Grant| grant.terms[0].expires_ms > grants::now() + 60_000;
    assert!(first == again || !first.grants.iter().all(lasts), "{first:?} became {again:?}");
    Ok(())
}

/// The steps are the boot number, a client's record, and the summaries. None may stop a start.
fn recovery(bytes: &[u8]) -> Outcome {
    let (folder, steps) = (scratch(), steps(bytes));
    let [boot, record, summaries, ..] = steps[..] else { return Err(text("too few steps")) };
    let name = blake3::hash(record).to_hex();
    for (name, bytes) in [("boot", boot), (name.as_str(), record), ("summaries", summaries)] {
        put(&folder.path().join(name), bytes);
    }
    let recovery = Recovery::open(folder.path(), Duration::ZERO, Instant::now()).map_err(text)?;
    let hosts = recovery.previous(Protocol::Nlm);
    hosts.iter().find_map(|host| recovery.summary(host)).map(drop).ok_or(text("no summary"))
}

fn users(bytes: &[u8]) -> Outcome {
    let state = scratch();
    fs::create_dir(state.path().join("smb")).expect("room");
    put(&state.path().join("smb/users"), bytes);
    for account in UserFile::in_state(state.path()).read().map_err(text)? {
        assert_printable(&account.name);
        assert!(Account::parse(account.line().trim_end()) == Some(account));
    }
    Ok(())
}

fn keytab(bytes: &[u8]) -> Outcome {
    let folder = scratch();
    put(&folder.path().join("keytab"), bytes);
    identity::realms_in_keytab(&folder.path().join("keytab")).map(drop).map_err(text)
}

fn acl(bytes: &[u8]) -> Outcome {
    let acl = Acl::from_xattr(bytes).ok_or("no ACL")?.normalized().map_err(text)?;
    assert_eq!(acl.normalized().as_ref(), Ok(&acl));
    assert_eq!(Acl::from_xattr(&acl.to_xattr()), Some(acl));
    Ok(())
}

/// The record of `owners=xattr`. Changing one part of it must keep the others.
fn owner(bytes: &[u8]) -> Outcome {
    let below = Arc::new(Memory::new(1 << 20));
    let keeper = Actor { fs: &*below, cx: Cx { reserved_xattrs: true, ..Cx::new(Caller::ROOT) } };
    keeper.file("file", 0o600);
    keeper.set_xattr("file", "containers.override_stat", XattrEdit::Set(bytes)).map_err(text)?;
    let owners = Owners::new(below.clone(), Caller::ROOT);
    let root = Actor::new(&owners, Caller::ROOT);
    let before = root.find("file").map_err(text)?.attrs;
    root.chgrp("file", 7).map_err(text)?;
    let after = root.attrs("file");
    assert_eq!((after.uid, after.gid, after.kind), (before.uid, 7, before.kind));
    assert_eq!(after.device, before.device);
    Ok(())
}

fn tenant(json: &[u8]) -> Outcome {
    let record: tenants::Record = serde_json::from_slice(json).map_err(text)?;
    let (ids, _map) = (&record.ids, record.ids.kernel_map());
    assert_eq!(ids.to_tenant(ids.root()), Some(0));
    for id in [1, 1000, 65_534, u32::MAX - 1, u32::MAX] {
        assert!(ids.to_host(id).is_none_or(|host| ids.to_tenant(host) == Some(id)));
    }
    let again: tenants::Record = serde_json::to_value(&record)
        .and_then(serde_json::from_value)
        .expect("a record that has just been read");
    assert_eq!(again, record);
    Ok(())
}

fn identity_settings(bytes: &[u8]) -> Outcome {
    toml::from_slice::<DirectorySettings>(bytes).map(drop).map_err(text)
}

fn value(bytes: &[u8]) -> Outcome {
    fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) -> bool {
        let Ok(value) = text.parse::<T>() else { return false };
        assert_printable(&value.to_string());
        assert_eq!(value.to_string().parse().ok(), Some(value));
        true
    }
    let written = str::from_utf8(bytes).map_err(text)?;
    let is_accepted = [
        round_trip::<exports::Rate>(written),
        round_trip::<grants::Job>(written),
        round_trip::<grants::Client>(written),
        round_trip::<tenants::Name>(written),
        round_trip::<tenants::ids::WantedIds>(written),
        written.parse::<tenants::FileName>().is_ok_and(|name| !name.as_str().contains('/')),
        written.parse::<exports::Size>().is_ok_and(|size| !size.to_string().is_empty()),
        written.parse::<web::Url>().is_ok(),
        rpc::portmap::parse_universal(bytes).is_some(),
        // Any other name would start a thread that looks for its account.
        written.ends_with("@TEST")
            && DIRECTORY.user_of(written, &|| ()).is_ok_and(|it| it.is_some()),
    ];
    is_accepted.contains(&true).then_some(()).ok_or(text("no value"))
}

/// What a tenant or its virtual machine prints, on its way to an administrator's terminal.
fn tenants_text(bytes: &[u8]) -> Outcome {
    assert_printable(&tenants::sandbox::printable(bytes));
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let journal = "tabard grants 1 00000000000000000037\n\
        CHECKSUM {\"add\":{\"job\":\"7\",\"uid\":1000,\"clients\":[\"192.0.2.7\",\"::1\"],\
        \"expires_ms\":99999999999999}}\n\
        CHECKSUM {\"remove\":{\"job\":\"7\",\"clients\":[\"::1\"]}}\n";
    let account = Account::new("alice", (1000, 1000), &[50, 51], "secret").expect("an account");
    let key = b"\x05\x02\0\0\0\x13\0\x02\0\x04TEST\0\x03nfs\0\x04host\xff\xff\xff\xfe\0\0";
    let tenant = r#"{"format":1,"phase":"active","ids":[{"tenant":0,"count":65536,"host":2147483648}],
        "terms":{"listen":"192.0.2.7","interface":null,"directory_servers":["192.0.2.1:389"],
        "memory":1,"cpus":0.5,"processes":9,"bandwidth":1,"operations":1,"without":["filter"]}}"#;
    let identity = r#"realms = ["TEST"]
        rules = [{ principal = "*/cron@TEST", user = "*" }, { principal = "a@B", uid = 1, gid = 2 }]
        ldap = { servers = ["ldaps://[::1]:636"], base = "dc=test" }"#;
    let named = Acl { users: vec![(7, vfs::Rights::READ)], ..Acl::from_mode(0o640) };
    let mut seeds: Vec<(u8, Vec<u8>)> = vec![
        (0, journal.into()),
        (1, recovery_seed()),
        (2, format!("tabard smb users 1\n{}", *account.line()).into()),
        (3, key.into()),
        (4, named.to_xattr()),
        (5, "1000:1000:0640:block-8-1".into()),
        (6, encrypted::config_seed()),
        (7, encrypted::contents_seed()),
        (8, tenant.into()),
        (9, identity.into()),
        (11, "a line\n\x1b[2J".into()),
    ];
    let values = ["100M", "job.7", "0-999,65534", "https://h:1/p", "::1.8.1", "alice@TEST"];
    seeds.extend(values.map(|value| (10, value.into())));
    seeds.into_iter().map(|(format, bytes)| [vec![format], bytes].concat()).collect()
}

fn recovery_seed() -> Vec<u8> {
    let folder = scratch();
    let write = || {
        let recovery = Recovery::open(folder.path(), Duration::ZERO, Instant::now())?;
        recovery.record(Protocol::Nlm, b"host")?;
        recovery.summarise(b"host", Summary { state: 3, digest: 4 })?;
        recovery.seal_summaries().and_then(|()| fs::read(folder.path().join("summaries")))
    };
    join(&[&b"7\n"[..], b"tabard client 1 nlm\nhost", &write().expect("room")])
}
