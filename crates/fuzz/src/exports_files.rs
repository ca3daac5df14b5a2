//! Exports files. The first byte chooses who reads the first step, and the second step is the map
//! file called `map`.

use std::os::unix::fs::{chroot, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{env, fs, thread};

use exports::{ClientKind, Diagnostics, Entry, Loaded, Matcher, spelling};
use identity::Hosts;
use parking_lot::Mutex;
use sys::isolation::{Namespace, enter_new};

use crate::input::{join, steps};
use crate::{Refusals, Target, assert_printable, scratch};

pub(crate) const TARGET: Target = Target {
    name: "exports",
    run,
    seeds,
    words: "\\\n|\r\n|\\040|\\377|\u{feff}|\u{202e}|4294967295|-1|-2|0x|::1|/8|cert:|gss/|ro|rw\
        |secure|no_root_squash|all_squash|async|crossmnt|nohide|nordirplus|insecure_locks|no_acl\
        |subtree_check|pnfs|sec=|krb5p|xprtsec=|mtls|anonuid=|anongid=|squash_uids=|squash_gids=\
        |fsid=|mp=|reexport=|replicas=|refer=|range_map=|uid |gid |id | map | squash |map_static=\
        |unmapped=|cloak_list=|+000 |no_client_cache|manage_gids|source=|mem:|nfs://|plugin:\
        |mirror=|authority=|serial=|grants|smb=|smb_guest|smb_encrypt|owners=xattr|casefold\
        |follow_symlinks|dircache=|audit=|encrypt=|bandwidth=|operations=|layer=|maproot=|alice",
};

const FILE: &str = "/etc/exports";
const ADMINISTRATOR: u8 = 0;
const TENANT: u8 = 1;
const COMMAND_LINE: u8 = 2;

/// A file names paths, hosts and users, so the thread that reads it has a small root of its own.
struct Reader {
    inputs: Sender<Vec<u8>>,
    outcomes: Receiver<Refusals>,
}

static READER: LazyLock<Mutex<Reader>> = LazyLock::new(|| {
    let ((inputs, waiting), (done, outcomes)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
    thread::spawn(move || {
        enter_small_root().expect("a root of its own");
        for input in waiting {
            let mut refusals = Refusals::default();
            read(&input, &mut refusals);
            done.send(refusals).ok();
        }
    });
    Mutex::new(Reader { inputs, outcomes })
});

static HOSTS: LazyLock<Hosts> = LazyLock::new(Hosts::default);

fn enter_small_root() -> std::io::Result<()> {
    // This also gives the thread a root and a working folder apart from the others'.
    enter_new(Namespace::Mount)?;
    chroot(scratch().keep()).and_then(|()| env::set_current_dir("/"))?;
    ["/etc", "/srv/a/b", "/srv/with blank", "/volume/a"].iter().try_for_each(fs::create_dir_all)?;
    symlink("a/b", "/srv/link").and(symlink("loop", "/srv/a/loop"))?;
    fs::write("/etc/nsswitch.conf", "hosts: files\npasswd: files\ngroup: files\n")?;
    fs::write(
        "/etc/hosts",
        "192.0.2.7 aaaaaaaaaaaaaaaaaaaaaaaa.example.org host\n2001:db8::7 host\n",
    )?;
    fs::write("/etc/passwd", "alice:x:1000:1000::/:/bin/false\n")?;
    fs::write("/etc/group", "staff:x:50:alice\n")
}

fn run(input: &[u8], refusals: &mut Refusals) {
    let reader = READER.lock();
    reader.inputs.send(input.into()).expect("no earlier panic");
    *refusals = reader.outcomes.recv().expect("no panic");
}

fn read(input: &[u8], refusals: &mut Refusals) {
    let Some((who, rest)) = input.split_first() else { return };
    let (steps, volume) = (steps(rest), Path::new("/volume"));
    fs::write("/etc/map", steps.get(1).unwrap_or(&&[][..])).expect("room");
    fs::write(FILE, steps[0]).expect("room");
    let outcome = match who % 3 {
        ADMINISTRATOR => exports::load(&[FILE.into()]),
        TENANT => exports::load_for_tenant(FILE.as_ref(), volume),
        _ => {
            let text = String::from_utf8_lossy(steps[0]);
            let (clients, options) = text.split_once('\n').unwrap_or(("*", &text));
            exports::for_directory("/srv".as_ref(), &[clients.into()], "rw", &[options.into()])
        }
    };
    let (Ok(Loaded { warnings: said, .. }) | Err(Diagnostics(said))) = &outcome;
    said.iter().for_each(|diagnostic| assert_printable(&diagnostic.render()));
    let Some(loaded) = refusals.unless(outcome) else { return };
    for export in &loaded.exports {
        for entry in &export.entries {
            if matches!(entry.client.kind, ClientKind::Wildcard(_) | ClientKind::Network(_)) {
                let matcher = Matcher::new(std::slice::from_ref(entry));
                matcher.find([192, 0, 2, 7].into(), &HOSTS, &|| ()).ok();
            }
            match (who % 3, &entry.options.source) {
                (ADMINISTRATOR, _) => check_round_trip(&export.path, entry),
                (TENANT, exports::Source::Local(dir)) => {
                    let climbs = dir.iter().any(|name| name == "..");
                    assert!(dir.starts_with(volume) && !climbs, "a tenant exports {dir:?}");
                }
                _ => {}
            }
        }
    }
}

/// Options are shown as text that grants the same.
fn check_round_trip(path: &Path, Entry { options, .. }: &Entry) {
    let text = format!("{} *({options})", spelling(path));
    assert_printable(&text);
    fs::write(FILE, &text).expect("room");
    let again = exports::load(&[PathBuf::from(FILE)]).unwrap_or_else(|why| panic!("{text}\n{why}"));
    let entry = again.exports.first().and_then(|export| export.entries.first());
    assert_eq!(entry.map(|entry| entry.options.to_string()), Some(options.to_string()), "{text}");
}

fn seeds() -> Vec<Vec<u8>> {
    let map = "# ids\nuid 100-199 1000\ngid 0-99 -\nu 7 8\n";
    let key = snapshot::SigningKey::from_seed(&[1; 32]).id();
    let snapshots = format!(
        "/s *(source={key}.n@https://h/r,mirror=\"http://m/a,b\",authority={key}.a@file:///r,serial=7)"
    );
    let files = [
        "/srv/a -rw,async host(sync) 192.0.2.0/24(ro) \\\n  2001:db8::/48 *.example.[a-o]r? @net\n",
        "# top\n\"/srv/with blank\" 10.0.0.0/255.0.0.0(fsid=0x1f,mp)\n/srv/link (crossmnt)\n",
        "/srv *(rw,range_map=id 5 9 map 50 uid 10 -1 squash -2,cloak_list=uid +000 5 gid -704 0 -1)",
        "/srv *(rw,map_static=map,unmapped=deny,anonuid=7,anongid=8)\n/srv/a *(squash_uids=0-9)",
        "/srv *(sec=krb5p,rw,sec=sys,ro,grants)\n/srv/a cert:pc(xprtsec=mtls:tls,manage_gids)",
        "/srv/a *(smb=\"a (é)$\",smb_guest,casefold,bandwidth=3m,operations=70,dircache=2)",
        "/srv/a *(owners=xattr,encrypt=/etc/key,audit=/etc/log,layer=plugin:/etc/x.so?a=b)",
        "/m *(source=mem:)\n/n *(source=nfs://[::1]:2049/a%20b?mountport=20048)\n/b *(source=/srv)",
        &snapshots,
    ];
    let seed = |who: u8, text: &str| [vec![who], join(&[text.as_bytes(), map.as_bytes()])].concat();
    let mut seeds = Vec::from(files.map(|text| seed(ADMINISTRATOR, text)));
    seeds.push(seed(TENANT, "/a *(rw,map_static=map,smb=a)\n/b host(source=/a/..)"));
    seeds.push(seed(COMMAND_LINE, "192.0.2.0/24\nro,range_map=uid 1000 map alice"));
    seeds
}
