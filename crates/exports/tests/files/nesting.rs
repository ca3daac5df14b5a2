//! Exports whose files another export serves with less proof.

use crate::site::Site;

fn warnings(text: &str) -> Vec<String> {
    let site = Site::new();
    std::fs::create_dir(site.path("d/in")).expect("a directory");
    let found = site.load(text).warnings.into_iter().map(|found| site.shorten(&found.to_string()));
    found.filter(|found| found.contains("reached with less")).collect()
}

#[test]
fn the_warning_names_both_entries_and_the_mend() {
    assert_eq!(
        warnings("/outer\n *(source=/T/d)\n/named *(sec=krb5p,source=/T/link/in)"),
        [
            "/T/exports:3:8: warning: `/named` asks `*` for Kerberos, TLS or grants, but its files may \
          be reached with less through `/outer`, which is exported to `*` at /T/exports:2:2; move \
          `/T/d/in` out of `/T/d`, or ask as much in that entry"
        ]
    );
}

#[test]
fn a_directory_in_a_weaker_export_draws_one_warning() {
    for text in [
        "/T/d *(rw)\n/T/d/in *(sec=krb5p)",
        "/T/d/in *(sec=krb5p) 192.0.2.7(sec=krb5)\n/T *(ro)\n/T/d *(rw)",
        "/d *(source=/T/d)\n/d/in *(sec=krb5p,source=/T/d/in)",
        "/T/d *(rw)\n/T/d/in *(sec=krb5p,rw,sec=sys,ro,all_squash)",
        "/T/d *(rw)\n/T/d/in 192.0.2.7(sec=krb5p)",
        "/T/d *(rw)\n/T/d/in cert:laptop(rw)",
        "/T/d *(rw)\n/T/d/in *(grants)",
        "/T/d *(sec=krb5p)\n/T/d/in *(xprtsec=tls)",
        "/T/d *(xprtsec=tls)\n/T/d/in *(xprtsec=mtls)",
        "/T/d *(sec=krb5p:krb5)\n/T/d/in *(sec=krb5p)",
        "/T/d 192.0.2.7(sec=krb5p) *(ro)\n/T/d/in *(sec=krb5p)",
        "/T/d 192.0.2.7(sec=krb5p) 192.0.2.8(ro) *(ro)\n/again *(source=/T/d)",
    ] {
        assert_eq!(warnings(text).len(), 1, "{text}");
    }
}

#[test]
fn there_is_no_warning_without_a_weaker_way_in() {
    for text in [
        "/T/d *(rw)\n/T/d/in 192.0.2.7(ro)",
        "/T/d *(sec=krb5p)\n/T/d/in *(rw)",
        "/T/d *(sec=krb5p)\n/T/d/in *(sec=krb5p:krb5)",
        "/T/d cert:laptop(rw)\n/T/d/in *(xprtsec=mtls)",
        "/T/d 192.0.2.7(sec=krb5p:sys) *(ro)",
        "/T/d *(rw)\n/T/d/in *(sec=krb5p,source=/T/e)",
        "/T/d *(rw)\n/T/d#1 *(sec=krb5p)",
        "/m *(source=mem:)\n/m/in *(sec=krb5p,source=mem:)",
    ] {
        assert_eq!(warnings(text), [""; 0], "{text}");
    }
}
