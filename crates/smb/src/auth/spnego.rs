//! SPNEGO's tokens (RFC 4178, MS-SPNG).

use super::der::{
    APPLICATION, ENUMERATED, GENERAL_STRING, OCTET_STRING, OID, SEQUENCE, field, take, take_if,
    wrap,
};
use crate::status::{Result, Status};

/// 1.3.6.1.5.5.2
pub(super) const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
/// The list is kept until the end of the exchange. This is room for some 40 mechanisms.
const MAX_LIST_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mechanism {
    /// Kerberos, by the number that Windows 2000 got wrong. A reply must use it too.
    MicrosoftKerberos,
    Kerberos,
    Ntlm,
}

impl Mechanism {
    const ALL: [Self; 3] = [Self::MicrosoftKerberos, Self::Kerberos, Self::Ntlm];

    pub(super) fn oid(self) -> &'static [u8] {
        match self {
            Self::MicrosoftKerberos => b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02",
            Self::Kerberos => sys::gss::KERBEROS,
            Self::Ntlm => b"\x2b\x06\x01\x04\x01\x82\x37\x02\x02\x0a",
        }
    }

    fn offered(has_kerberos: bool) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |mechanism| has_kerberos || *mechanism == Self::Ntlm)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Completed = 0,
    Incomplete = 1,
    RequestMic = 3,
}

/// What a client's token carries.
#[derive(Clone, Copy, Default)]
pub(super) struct Carried<'a> {
    pub token: Option<&'a [u8]>,
    pub mic: Option<&'a [u8]>,
}

/// A NegTokenInit.
pub(super) struct Offer<'a> {
    /// As encoded, which is what a MIC covers.
    pub list: &'a [u8],
    pub carried: Carried<'a>,
}

impl<'a> Offer<'a> {
    /// `None` if the token is for another mechanism than SPNEGO.
    pub(super) fn read(mut token: &'a [u8]) -> Result<Option<Self>> {
        let mut framed = take(&mut token, APPLICATION)?;
        if take(&mut framed, OID)? != SPNEGO {
            return Ok(None);
        }
        let mut fields = take(&mut take(&mut framed, field(0))?, SEQUENCE)?;
        let list = take(&mut fields, field(0))?;
        if list.len() > MAX_LIST_BYTES {
            return Err(Status::INVALID_PARAMETER);
        }
        take_if(&mut fields, field(1))?;
        Ok(Some(Self { list, carried: carried(fields)? }))
    }

    /// The client's favourite among ours, and whether that is its very first choice.
    pub(super) fn choose(&self, has_kerberos: bool) -> Result<(Mechanism, bool)> {
        let (mut oids, mut is_first) = (take(&mut { self.list }, SEQUENCE)?, true);
        while let Some(oid) = take_if(&mut oids, OID)? {
            if let Some(ours) = Mechanism::offered(has_kerberos).find(|ours| ours.oid() == oid) {
                return Ok((ours, is_first));
            }
            is_first = false;
        }
        Err(Status::LOGON_FAILURE)
    }
}

/// Reads a NegTokenResp.
pub(super) fn read_answer(mut token: &[u8]) -> Result<Carried<'_>> {
    let mut fields = take(&mut take(&mut token, field(1))?, SEQUENCE)?;
    take_if(&mut fields, field(0))?;
    take_if(&mut fields, field(1))?;
    carried(fields)
}

fn carried(mut fields: &[u8]) -> Result<Carried<'_>> {
    let mut octets = |number| -> Result<_> {
        let found = take_if(&mut fields, field(number))?;
        let found = found.map(|mut it| take(&mut it, OCTET_STRING)).transpose()?;
        Ok(found.filter(|octets| !octets.is_empty()))
    };
    Ok(Carried { token: octets(2)?, mic: octets(3)? })
}

/// Writes a NegTokenResp. Only the first names the mechanism.
pub(super) fn answer(verdict: Verdict, mechanism: Option<Mechanism>, carried: Carried) -> Vec<u8> {
    let parts = [
        (0, ENUMERATED, Some(&[verdict as u8][..])),
        (1, OID, mechanism.map(Mechanism::oid)),
        (2, OCTET_STRING, carried.token),
        (3, OCTET_STRING, carried.mic),
    ];
    let encode = |(number, tag, contents): (u8, u8, Option<&[u8]>)| {
        contents.map(|contents| wrap(field(number), &wrap(tag, contents)))
    };
    let fields: Vec<u8> = parts.into_iter().filter_map(encode).flatten().collect();
    wrap(field(1), &wrap(SEQUENCE, &fields))
}

/// A NegTokenInit2, which tells a client what is worth trying (MS-SPNG 2.2.1).
pub(super) fn hint(has_kerberos: bool) -> Vec<u8> {
    let oids = Mechanism::offered(has_kerberos).flat_map(|mechanism| wrap(OID, mechanism.oid()));
    let list = wrap(SEQUENCE, &oids.collect::<Vec<_>>());
    let name = wrap(field(0), &wrap(GENERAL_STRING, b"not_defined_in_RFC4178@please_ignore"));
    let fields = [wrap(field(0), &list), wrap(field(3), &wrap(SEQUENCE, &name))].concat();
    wrap(APPLICATION, &[wrap(OID, SPNEGO), wrap(field(0), &wrap(SEQUENCE, &fields))].concat())
}
