//! `tabard explain`, for callers who prove something.

use serde_json::{Value, json};

use super::Secured;

#[test]
fn explain_knows_principals_certificates_and_grants() {
    let it = Secured::new("*(rw,grants)", "install -o 1000 -m 600 /dev/null file");
    it.grant("add job --uid 500 --client cert:laptop --for 1h");
    it.site.server.write_exports(&it.site.tree.expand(
        "$TOP/export *(sec=krb5p,rw,sec=krb5:sys,ro,xprtsec=none:mtls)
            cert:laptop(rw,grants,range_map=id 500 501 map 1000)",
    ));
    for (caller, uid, verdict, part) in [
        ("--principal alice@TEST", json!(1000), [true, true], "a login is not mapped"),
        ("--principal alice@TEST --sec krb5", json!(1000), [true, false], "the entry is `ro`"),
        ("--principal alice@TEST --sec krb5i", json!(null), [false; 2], "not offer sec=krb5i"),
        ("--principal alice@OTHER", json!(65534), [false; 2], "is no user here"),
        ("--principal boss@TEST", json!(65534), [false; 2], "root_squash"),
        ("--uid 1000 --gid 0 --tls", json!(null), [false; 2], "`xprtsec=none:mtls`"),
        ("--uid 500 --gid 500 --cert laptop", json!(1000), [true, true], "cert:laptop"),
        ("--uid 501 --gid 501 --cert laptop", json!(null), [false; 2], "none names uid 501"),
        ("--uid 501 --gid 501 --cert laptop --granted", json!(1001), [false; 2], "permissions"),
    ] {
        let exports = it.site.server.exports_file();
        let args = it.site.tree.expand(&format!(
            "explain --json --config $TOP/config.toml --exports {} --client 192.0.2.1 {caller} \
             $TOP/export/file",
            exports.display()
        ));
        let output = it.site.server.run(&args.split(' ').collect::<Vec<_>>());
        let said: Value = serde_json::from_slice(&output.stdout).expect(caller);
        assert_eq!(said["caller"]["uid"], uid, "{caller}: {said}");
        assert_eq!([&said["readable"], &said["writable"]], verdict, "{caller}: {said}");
        assert!(said.to_string().contains(part), "{caller}: {said}");
    }
}

#[test]
fn explain_takes_the_realm_from_the_servers_keytab() {
    testkit::isolated(|| {
        let it = Secured::with_kerberos("*(sec=krb5p)", "");
        let (keytab, exports) = (it.kdc.as_ref().unwrap().keytab(), it.site.server.exports_file());
        let args = it.site.tree.expand(&format!(
            "explain --exports {} --keytab {} --client ::1 --principal daemon@TEST $TOP/export",
            exports.display(),
            keytab.display()
        ));
        let output = it.site.server.run(&args.split(' ').collect::<Vec<_>>());
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("sec      krb5p\nuid      1: "), "{output:?}");
    });
}
