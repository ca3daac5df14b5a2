//! Judging a client's certificate.

use std::ops::RangeInclusive;
use std::ptr;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError,
    PeerIncompatible, SignatureScheme,
};
use webpki::{
    EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeId, KeyPurposeIdIter, VerifiedPath,
};
use x509_cert::Certificate;
use x509_cert::der::{self, Decode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};

use super::transport::Certified;

/// id-kp-clientAuth, and id-kp-rpcTLSClient of RFC 9289 section 7.3.
const CLIENT_PURPOSES: [&[u8]; 2] = [&[43, 6, 1, 5, 5, 7, 3, 2], &[43, 6, 1, 5, 5, 7, 3, 33]];

/// The certificates that a client may send besides its own. The search for a path among them tries
/// every combination, so these two limits are what keeps it short.
const MAX_INTERMEDIATES: usize = 7;
/// An authority that is cross-signed has two certificates.
const MAX_OF_ONE_SUBJECT: usize = 2;

#[derive(Debug, thiserror::Error)]
enum Excess {
    #[error("it comes with more than {MAX_INTERMEDIATES} intermediates")]
    Intermediates,
    #[error("it comes with more than {MAX_OF_ONE_SUBJECT} intermediates of one subject")]
    OfOneSubject,
}

/// Seconds since 1970.
pub(super) type Period = RangeInclusive<u64>;

#[derive(Debug)]
pub(super) struct Authorities {
    anchors: Vec<TrustAnchor<'static>>,
    /// When each anchor is valid, which webpki leaves to its caller.
    periods: Vec<Period>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Authorities {
    pub(super) fn new(
        certificates: &[(CertificateDer, Certificate)],
        provider: &CryptoProvider,
    ) -> Result<Self, webpki::Error> {
        let anchor = |der| webpki::anchor_from_trusted_cert(der).map(|anchor| anchor.to_owned());
        Ok(Self {
            anchors: certificates.iter().map(|(der, _)| anchor(der)).collect::<Result<_, _>>()?,
            periods: certificates.iter().map(|(_, parsed)| period(parsed)).collect(),
            algorithms: provider.signature_verification_algorithms,
        })
    }

    /// The client's names, and the time in which every certificate that they rest on is valid.
    pub(super) fn certify(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(Certified, Period), Error> {
        check_limits(intermediates)
            .map_err(|excess| CertificateError::Other(OtherError(Arc::new(excess))))?;
        let anchor_is_valid = |path: &VerifiedPath| {
            let valid = self.period_of(path).is_some_and(|period| period.contains(&now.as_secs()));
            if valid { Ok(()) } else { Err(webpki::Error::UnknownIssuer) }
        };
        let client = EndEntityCert::try_from(own).map_err(refusal)?;
        let (algorithms, anchors) = (self.algorithms.all, &self.anchors);
        let path = client
            .verify_for_usage(
                algorithms,
                anchors,
                intermediates,
                now,
                ForClients,
                None,
                Some(&anchor_is_valid),
            )
            .map_err(refusal)?;
        let period = self.period_of(&path).ok_or(CertificateError::UnknownIssuer)?;
        describe(&path, period.clone()).map_err(|_| CertificateError::BadEncoding.into())
    }

    fn period_of(&self, path: &VerifiedPath) -> Option<&Period> {
        self.periods.get(self.anchors.iter().position(|anchor| ptr::eq(anchor, path.anchor()))?)
    }
}

fn check_limits(intermediates: &[CertificateDer]) -> Result<(), Excess> {
    if intermediates.len() > MAX_INTERMEDIATES {
        return Err(Excess::Intermediates);
    }
    // This is how webpki reads any certificate. One that it cannot read is in no path.
    let read: Vec<_> = intermediates.iter().flat_map(EndEntityCert::try_from).collect();
    let count = |subject| read.iter().filter(|other| other.subject() == subject).count();
    if read.iter().any(|certificate| count(certificate.subject()) > MAX_OF_ONE_SUBJECT) {
        return Err(Excess::OfOneSubject);
    }
    Ok(())
}

fn describe(path: &VerifiedPath, mut valid: Period) -> der::Result<(Certified, Period)> {
    let own = Certificate::from_der(&path.end_entity().der())?;
    let issuers = path.intermediate_certificates().map(|cert| Certificate::from_der(&cert.der()));
    let mut constrained = path.anchor().name_constraints.is_some();
    for certificate in issuers.collect::<der::Result<Vec<_>>>()?.iter().chain([&own]) {
        let (from, until) = period(certificate).into_inner();
        valid = from.max(*valid.start())..=until.min(*valid.end());
        constrained |= certificate.tbs_certificate().get_extension::<NameConstraints>()?.is_some();
    }
    let own = own.tbs_certificate();
    let alternatives =
        own.get_extension::<SubjectAltName>()?.into_iter().flat_map(|(_, all)| all.0);
    let mut names: Vec<String> = alternatives
        .filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            _ => None,
        })
        .collect();
    // Constraints bind only DNS names, so a common name would be a way round them.
    if names.is_empty() && !constrained {
        names.extend(own.subject().common_name()?.map(String::from));
    }
    Ok((Certified::new(names), valid))
}

fn period(certificate: &Certificate) -> Period {
    let validity = certificate.tbs_certificate().validity();
    let [from, until] = [validity.not_before, validity.not_after];
    from.to_unix_duration().as_secs()..=until.to_unix_duration().as_secs()
}

/// The kind of error chooses the alert that the client gets.
fn refusal(error: webpki::Error) -> Error {
    Error::InvalidCertificate(match error {
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        #[expect(deprecated, reason = "`ForClients` gives it")]
        webpki::Error::RequiredEkuNotFound => CertificateError::InvalidPurpose,
        other => CertificateError::Other(OtherError(Arc::new(other))),
    })
}

/// The usual faults in plain words.
pub(super) fn explain(error: &Error) -> String {
    let Error::InvalidCertificate(fault) = error else {
        return match error {
            Error::AlertReceived(alert) => format!("the client gave up, with the alert {alert:?}"),
            Error::PeerIncompatible(why) => {
                format!("the client has no TLS 1.3 in common ({why:?})")
            }
            Error::NoApplicationProtocol => "the client does not ask for `sunrpc`".into(),
            other => other.to_string(),
        };
    };
    let fault = match fault {
        CertificateError::Expired => "has expired",
        CertificateError::NotValidYet => "is not valid yet",
        CertificateError::UnknownIssuer => "is not from a valid authority in the CA file",
        CertificateError::InvalidPurpose => "is not meant for clients",
        CertificateError::Other(OtherError(cause)) => match cause.downcast_ref() {
            Some(webpki::Error::UnsupportedCertVersion) => "is not of X.509 version 3",
            Some(webpki::Error::CaUsedAsEndEntity) => "is an authority's (CA:TRUE)",
            _ => return format!("the certificate is invalid ({cause})"),
        },
        other => return format!("the certificate is invalid ({other})"),
    };
    format!("the certificate {fault}")
}

/// A certificate that lists its purposes must list one of [`CLIENT_PURPOSES`].
struct ForClients;

impl ExtendedKeyUsageValidator for ForClients {
    fn validate(&self, purposes: KeyPurposeIdIter) -> Result<(), webpki::Error> {
        let listed = purposes.collect::<Result<Vec<_>, _>>()?;
        let is_listed = |purpose| listed.contains(&KeyPurposeId::new(purpose));
        if listed.is_empty() || CLIENT_PURPOSES.into_iter().any(is_listed) {
            return Ok(());
        }
        #[expect(deprecated, reason = "its successor cannot be made outside webpki")]
        Err(webpki::Error::RequiredEkuNotFound)
    }
}

impl ClientCertVerifier for Authorities {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    /// Strangers need not learn who is trusted.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.certify(own, intermediates, now).map(|_| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
