//! Stock files must come to the same entries here as under the Linux server's `exportfs`.
//!
//! It runs in mount and network namespaces of its own, which takes root and `nfs-kernel-server`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use exports::{Entry, Source};

use crate::site::Site;

/// Prints the table that `exportfs` makes of the file `$1` and the folder `$2`. It shows `secure`
/// by flavour only if the kernel says that it may vary, so that is put where a kernel would say it.
const ORACLE: &str = "
    set -e
    mount -t tmpfs none /var/lib/nfs
    mount -t tmpfs none /proc/fs
    mkdir /proc/fs/nfsd
    echo 0x3fe3f 0xf >/proc/fs/nfsd/export_features
    mount -t tmpfs none /etc
    printf '127.0.0.1 localhost\n' >/etc/hosts
    printf 'hosts: files\n' >/etc/nsswitch.conf
    ln -s \"$1\" /etc/exports
    ln -s \"$2\" /etc/exports.d
    : >/var/lib/nfs/etab
    /usr/sbin/exportfs -r || true
    cat /var/lib/nfs/etab";

const FILES: &[&str] = &[
    "  /T/d\t10.0.0.1(rw)  10.0.0.2(ro,rw,) 10.0.0.3() 10.0.0.4 # 10.0.0.5\n \n  /T/e *(rw)",
    "/T/d#1 *(rw)\n\"/T/my d\" a*(rw)\n/T/my\" \"d b*(rw)\n/T/my\\040d c*(rw)\n/T/a,(b) *\n",
    "/T/link a*(rw)\n/T/d/ b*(async)\r\n# why\r\n/T/e *(rw)\r\n",
    "\"/T/d\"\\\n\ta*(rw)\\\n\tb*(ro) \\\n\n/T/e *\n",
    "/T/d \"a*(rw, async)\" b*\"(rw)\" c*\\050rw\\054async\\051\n",
    "/T/d a*(rw) \\\n/T/e b*(rw)\n",
    "/T/d -rw \\ \n/T/e a*\n",
    "/T/d a*(rw) \\\n# why \\\n/T/e b*(rw)\n",
    "/T/d\n/T/e (rw)\n",
    "/T/d 10.0.0.1 (rw)\n",
    "/T/d a,b(rw) no..such(rw) c*\n",
    "/T/d -rw,async a* b*(ro)\n/T/e -rw a* -async b* - c*\n",
    "/T/d -rw\n/T/e a*(ro) -rw\n",
    "/T/d a*(ro) A*(rw) localhost(rw) 127.0.0.1(ro) *(ro) (rw)\n/T/link a*(async)\n",
    "/T/d 10.0.0.0/8 10.1.0.0/16(rw) 192.0.2.9/255.0.255.0 0.0.0.0/0 2001:db8::/48 2001:db8::7\n",
    "/T/d n?? n[0-4] n[^5] 192.0.2.* [2001:db8::7] @lab(rw)\n",
    "/T/d a*(insecure,no_root_squash,async,nohide,crossmnt) b*(all_squash,nordirplus,no_acl)\n",
    "/T/d -nohide,crossmnt,no_auth_nlm,no_acl a* b*(hide,nocrossmnt,auth_nlm,acl)\n",
    "/T/d *(no_wdelay,subtree_check,pnfs,security_label,replicas=/x@h,insecure_locks)\n",
    "/T/d a*(anonuid=-2,anongid=010) b*(anonuid=4294967294,anongid=+5)\n",
    "/T/d a*(fsid=root) b*(fsid=010) c*(fsid=0x1f) d*(fsid=3000000001) e*(fsid=5000000000) f*(fsid=-1)\n",
    "/T/d *(fsid=01234567-89ab-cdef-0123-456789abcdef,fsid=7)\n",
    "/T/d a*(mp) b*(mountpoint=/) c*(mp=/,mp=)\n",
    "/T/d a*(sec=krb5p,rw,sec=sys) b*(sec=krb5p:sys,rw) c*(sec=sys,sec=krb5,rw,no_root_squash)\n",
    "/T/d a*(sec=sys,rw,sec=none,ro,insecure,all_squash) b*(insecure,sec=none,secure,sec=sys,rw)\n",
    "/T/d a*(sec=sys,rw,sec=none,ro,sec=sys,no_root_squash,anonuid=4,async) b*(sec=unix:null:sys,rw)\n",
    "/T/d -sec=sys,rw a*(ro,insecure,all_squash) b*(sec=none,ro) c*(ro,sec=sys) d*(sec=sys,ro)\n",
    "/T/d -sec=sys a*(rw) -rw b* c*(sec=none)\n",
];

/// By path and client, the options that bear on access.
type Table = BTreeMap<(String, String), Vec<String>>;

#[test]
fn stock_files_grant_what_exportfs_grants() {
    let site = Site::new();
    FILES.iter().for_each(|text| compare(&site, text));
}

#[test]
fn folders_are_read_in_the_order_of_exportfs() {
    let names = ["10", "9", "09", "010", "0", "a10", "a9", "a", "a-b", "B", ".hidden"];
    let site = Site::new();
    // Each pair of files competes for a client of its own.
    for (own, name) in names.iter().enumerate() {
        let pairs = (0..names.len()).map(|other| (own.min(other), own.max(other)));
        let clients: String = pairs.map(|(a, b)| format!(" 10.0.{a}.{b}(anonuid={own})")).collect();
        site.write(&format!("exports.d/{name}.exports"), &format!("/T/d{clients}\n"));
    }
    compare(&site, "/T/d 10.0.0.1(rw)\n");
}

fn compare(site: &Site, text: &str) {
    let files = [site.write("exports", text), site.path("exports.d")];
    let loaded = exports::load(&files).unwrap_or_else(|errors| panic!("{errors}"));
    let ours = loaded.exports.iter().flat_map(|export| {
        let path = export.path.display().to_string();
        export.entries.iter().map(move |e| ((path.clone(), e.client.to_string()), facts(e)))
    });

    let mut oracle = Command::new("unshare");
    oracle.args(["-m", "-n", "sh", "-c", ORACLE, "sh"]).args(&files);
    let output = oracle.output().expect("unshare");
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaints}");
    let theirs: Table = String::from_utf8_lossy(&output.stdout).lines().map(read_etab).collect();
    assert!(!theirs.is_empty(), "{text}\n{complaints}");
    assert_eq!(ours.collect::<Table>(), theirs, "{text}\n{complaints}");
}

/// In the words of the etab file. Flavours come first, in order.
fn facts(Entry { options, .. }: &Entry) -> Vec<String> {
    let either = |on, yes: &str, no: &str| if on { yes } else { no }.to_owned();
    let ids = &options.flavours[0].ids;
    let mountpoint = |path: &Path| match &options.source {
        Source::Local(dir) if dir == path => "mountpoint".into(),
        _ => format!("mountpoint={}", path.display()),
    };
    let mut general = vec![
        either(options.sync, "sync", "async"),
        either(options.nohide, "nohide", "hide"),
        either(options.crossmnt, "crossmnt", "nocrossmnt"),
        either(options.secure_locks, "secure_locks", "insecure_locks"),
        either(options.acl, "acl", "no_acl"),
        format!("anonuid={}", ids.anon_uid.cast_signed()),
        format!("anongid={}", ids.anon_gid.cast_signed()),
    ];
    general.extend((!options.readdirplus).then(|| "nordirplus".into()));
    general.extend(options.fsid.number.map(|number| format!("fsid={}", number.cast_signed())));
    general.extend(options.fsid.uuid.map(|uuid| format!("fsid={uuid:032x}")));
    general.extend(options.mountpoint.as_deref().map(mountpoint));
    general.sort();
    let flavours = options.flavours.iter().map(|flavour| {
        let flags = [
            either(flavour.read_only, "ro", "rw"),
            either(flavour.secure, "secure", "insecure"),
            either(flavour.ids.root_squash, "root_squash", "no_root_squash"),
            either(flavour.ids.all_squash, "all_squash", "no_all_squash"),
        ];
        format!("{},{}", flavour.security, flags.join(","))
    });
    flavours.chain(general).collect()
}

fn read_etab(line: &str) -> ((String, String), Vec<String>) {
    const BY_FLAVOUR_OR_INERT: &str = "ro rw secure insecure root_squash no_root_squash all_squash \
        no_all_squash wdelay no_wdelay subtree_check no_subtree_check pnfs no_pnfs security_label \
        replicas=/x@h";
    let (path, entry) = line.split_once('\t').expect("a path");
    let (client, options) = entry.trim_end_matches(')').split_once('(').expect("options");
    let mut lists = options.split(",sec=");
    let general = lists.next().expect("general options").split(',');
    let mut general: Vec<_> = general
        .filter(|option| !BY_FLAVOUR_OR_INERT.split(' ').any(|other| other == *option))
        .map(|option| if option.len() > 32 { option.replace('-', "") } else { option.into() })
        .collect();
    general.sort();
    let flavours = lists.flat_map(|list| {
        let (names, flags) = list.split_once(',').expect("flags");
        names.split(':').map(move |name| {
            format!("{},{flags}", name.replace("unix", "sys").replace("null", "none"))
        })
    });
    let path = path.replace("\\040", " ").replace("\\043", "#");
    let client = if client.is_empty() { "*" } else { client };
    ((path, client.into()), flavours.chain(general).collect())
}
