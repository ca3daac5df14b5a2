//! Who a client is, and for how long.

use std::fs;
use std::time::{Duration, SystemTime};

use net::Transport;
use testkit::certificates::rcgen::{
    CertificateParams, ExtendedKeyUsagePurpose, GeneralSubtree, NameConstraints,
};
use testkit::certificates::{Authority, Identity, common_name, until};

use super::Secure;
use crate::rig::eventually;

impl Secure {
    fn names_of(&self, own: &Identity) -> Vec<String> {
        match self.transport_of(&mut self.connect(Some(own))) {
            Transport::Mutual(certified) => certified.names().map(String::from).collect(),
            other => panic!("{other:?}"),
        }
    }

    fn trust(&self, authorities: &[&Authority]) {
        let bundle: String = authorities.iter().map(|one| one.certificate.as_str()).collect();
        fs::write(self.folder.path().join("ca.pem"), bundle).unwrap();
    }
}

fn purpose(purpose: ExtendedKeyUsagePurpose) -> impl FnOnce(&mut CertificateParams) {
    |params| params.extended_key_usages = vec![purpose]
}

#[test]
fn names_are_the_dns_names_or_else_the_common_name() {
    let secure = Secure::new();
    let names = |alternatives, common| {
        secure.names_of(&secure.authority.issue_with(alternatives, common_name(common)))
    };
    assert_eq!(names(&["A.example", "b.example"], "c.example"), ["a.example", "b.example"]);
    assert_eq!(names(&[], "Laptop"), ["laptop"]);
    assert_eq!(names(&["192.0.2.7"], "laptop"), ["laptop"]);
    assert_eq!(names(&["*.example"], "laptop"), [""; 0]);
    assert_eq!(names(&[], "two\nlines"), [""; 0]);
    assert_eq!(secure.transport_of(&mut secure.connect(None)), Transport::Tls);
}

#[test]
fn a_constrained_authority_cannot_name_others() {
    let secure = Secure::new();
    let lab = secure.authority.intermediate("lab", |params| {
        let permitted_subtrees = vec![GeneralSubtree::DnsName("lab.example".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    });
    assert_eq!(secure.names_of(&lab.issue(&["a.lab.example"])), ["a.lab.example"]);
    assert_eq!(secure.names_of(&lab.issue_with(&[], common_name("boss.example"))), [""; 0]);
    assert!(secure.connect(Some(&lab.issue(&["boss.example"]))).alert().contains("fatal alert"));
}

#[test]
fn a_bad_certificate_is_refused_and_not_taken_for_none() {
    let secure = Secure::new();
    let (authority, past) = (&secure.authority, SystemTime::now() - Duration::from_secs(60));
    let lapsed = Authority::new_with("lapsed", until(past));
    secure.trust(&[&lapsed, authority]);
    secure.tls.reload().unwrap();
    for (own, alert) in [
        (Authority::new("stranger").issue(&["a"]), "UnknownCA"),
        (Authority::new("root").issue(&["a"]), "fatal alert"),
        (lapsed.issue(&["a"]), "UnknownCA"),
        (authority.issue_with(&["a"], until(past)), "CertificateExpired"),
        (authority.issue_with(&["a"], purpose(ExtendedKeyUsagePurpose::ServerAuth)), "Unsupported"),
    ] {
        let heard = secure.connect(Some(&own)).alert();
        assert!(heard.contains(alert), "{heard}");
    }
    let for_rpc = ExtendedKeyUsagePurpose::Other(vec![1, 3, 6, 1, 5, 5, 7, 3, 33]);
    for fit in [ExtendedKeyUsagePurpose::ClientAuth, for_rpc] {
        assert_eq!(secure.names_of(&authority.issue_with(&["a"], purpose(fit))), ["a"]);
    }
}

#[test]
fn intermediates_are_limited_in_all_and_by_subject() {
    let secure = Secure::new();
    let sent_with = |subjects: &str| {
        let mut own = secure.authority.intermediate("a", |_| {}).issue(&["laptop"]);
        own.chain.extend(subjects.split(' ').map(|subject| Authority::new(subject).certificate));
        own
    };
    assert_eq!(secure.names_of(&sent_with("a b b c c d")), ["laptop"]);
    for subjects in ["b c d e f g h", "a b a", "b b b"] {
        let mut peer = secure.connect(Some(&sent_with(subjects)));
        let call = peer.seal(&[b"call"]);
        peer.send_raw(&call);
        assert!(peer.alert().contains("CertificateUnknown"), "{subjects}");
    }
}

#[test]
fn a_chain_has_at_most_six_intermediates() {
    let secure = Secure::new();
    let first = secure.authority.intermediate("1", |_| {});
    let sixth = (2..=6).fold(first, |above, nth| above.intermediate(&nth.to_string(), |_| {}));
    assert_eq!(secure.names_of(&sixth.issue(&["laptop"])), ["laptop"]);
    let mut peer = secure.connect(Some(&sixth.intermediate("7", |_| {}).issue(&["laptop"])));
    let call = peer.seal(&[b"call"]);
    peer.send_raw(&call);
    let heard = peer.alert();
    assert!(heard.contains("CertificateUnknown"), "{heard}");
}

#[test]
fn a_session_ends_when_any_certificate_under_it_expires() {
    let secure = Secure::new();
    let end = SystemTime::now() + Duration::from_secs(3);
    let brief = Authority::new_with("brief", until(end));
    secure.trust(&[&secure.authority, &brief]);
    secure.tls.reload().unwrap();
    let identities = [
        secure.authority.issue_with(&["a"], until(end)),
        secure.authority.intermediate("between", until(end)).issue(&["a"]),
        brief.issue(&["a"]),
    ];
    let mut peers = identities.map(|own| secure.connect(Some(&own)));
    peers.iter_mut().for_each(|peer| peer.echo(b"in time"));
    eventually(|| SystemTime::now() > end + Duration::from_secs(1));
    for peer in &mut peers {
        peer.send(&[b"too late"]);
        peer.assert_closed();
    }
}

#[test]
fn removing_an_authority_ends_its_sessions_and_no_others() {
    let (secure, other) = (Secure::new(), Authority::new("other"));
    secure.trust(&[&secure.authority, &other]);
    assert!(secure.tls.reload().unwrap());
    assert!(!secure.tls.reload().unwrap());
    let mut kept = secure.connect(Some(&secure.authority.issue(&["a"])));
    let mut dropped = secure.connect(Some(&other.issue(&["b"])));
    dropped.echo(b"trusted");
    let mut halfway = secure.invited();

    secure.trust(&[&secure.authority]);
    assert!(!secure.tls.reload_if_settled().unwrap());
    assert!(secure.tls.reload_if_settled().unwrap());
    halfway.0.shake_hands(&super::Tls::new(&secure.authority, Some(&other.issue(&["c"])))).unwrap();
    for peer in [&mut dropped, &mut halfway] {
        peer.send(&[b"distrusted"]);
        peer.assert_closed();
    }
    kept.echo(b"trusted");
}
