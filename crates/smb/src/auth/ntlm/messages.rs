//! NTLM's three messages (MS-NLMP 2.2.1).

use vfs::Time;

use crate::status::{Result, Status};
use crate::wire::{Reader, Writer, utf16};

pub(in crate::auth) const SIGNATURE: &[u8] = b"NTLMSSP\0";
const NEGOTIATE: u32 = 1;
const CHALLENGE: u32 = 2;
const AUTHENTICATE: u32 = 3;

/// The first message is kept until the last. It has 40 bytes and two short names.
const MAX_NEGOTIATE_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 1024;
const CHALLENGE_HEAD_BYTES: usize = 56;
const NETBIOS_NAME_LEN: usize = 15;
/// The proof and the fixed part of what it covers (2.2.2.7, 2.2.2.8).
const RESPONSE_HEAD_BYTES: usize = 16 + 28;
const MIC_AT: usize = 72;
/// No product's version, and revision 15 of the protocol (2.2.2.10).
const VERSION: [u8; 8] = [0, 0, 0, 0, 0, 0, 0, 15];

/// The ids of AV_PAIRs (2.2.2.1).
mod pair {
    pub(super) const END: u16 = 0;
    pub(super) const NETBIOS_COMPUTER: u16 = 1;
    pub(super) const NETBIOS_DOMAIN: u16 = 2;
    pub(super) const DNS_COMPUTER: u16 = 3;
    pub(super) const DNS_DOMAIN: u16 = 4;
    pub(super) const FLAGS: u16 = 6;
    pub(super) const TIMESTAMP: u16 = 7;
    /// A bit of `FLAGS`.
    pub(super) const HAS_MIC: u32 = 2;
}

bitflags::bitflags! {
    /// 2.2.2.5
    #[derive(Clone, Copy)]
    pub(super) struct Flags: u32 {
        const UNICODE = 0x1;
        const REQUEST_TARGET = 0x4;
        const SIGN = 0x10;
        const SEAL = 0x20;
        const NTLM = 0x200;
        const ALWAYS_SIGN = 0x8000;
        const TARGET_IS_SERVER = 0x2_0000;
        const EXTENDED_SECURITY = 0x8_0000;
        const TARGET_INFO = 0x80_0000;
        const VERSION = 0x200_0000;
        const BITS_128 = 0x2000_0000;
        const KEY_EXCHANGE = 0x4000_0000;
        const BITS_56 = 0x8000_0000;
    }
}

fn open(message: &[u8], kind: u32) -> Result<Reader<'_>> {
    let mut reader = Reader::new(message);
    let is_expected = reader.bytes(SIGNATURE.len())? == SIGNATURE && reader.u32()? == kind;
    if is_expected { Ok(reader) } else { Err(Status::INVALID_PARAMETER) }
}

/// Returns the flags for the challenge.
pub(super) fn read_negotiate(message: &[u8]) -> Result<Flags> {
    let asked = Flags::from_bits_truncate(open(message, NEGOTIATE)?.u32()?);
    if message.len() > MAX_NEGOTIATE_BYTES || !asked.contains(Flags::UNICODE) {
        return Err(Status::INVALID_PARAMETER);
    }
    Ok(asked | Flags::REQUEST_TARGET | Flags::NTLM | Flags::TARGET_IS_SERVER | Flags::TARGET_INFO)
}

/// The server belongs to no domain, so it is its own.
pub(super) fn challenge(flags: Flags, nonce: [u8; 8], host_name: &str) -> Vec<u8> {
    let (short, domain) = host_name.split_once('.').unwrap_or((host_name, host_name));
    let netbios: String = short.to_uppercase().chars().take(NETBIOS_NAME_LEN).collect();
    let mut info = Vec::new();
    let mut pairs = Writer::new(&mut info);
    for (id, name) in [
        (pair::NETBIOS_DOMAIN, &*netbios),
        (pair::NETBIOS_COMPUTER, &netbios),
        (pair::DNS_DOMAIN, domain),
        (pair::DNS_COMPUTER, host_name),
    ] {
        pairs.u16(id).len16(utf16::len(name)).utf16(name);
    }
    // A client that sees a time sends a MIC.
    pairs.u16(pair::TIMESTAMP).u16(8).time(Time::now()).u16(pair::END).u16(0);

    let (mut message, name_len) = (Vec::new(), utf16::len(&netbios));
    let mut out = Writer::new(&mut message);
    out.bytes(SIGNATURE).u32(CHALLENGE);
    out.len16(name_len).len16(name_len).len32(CHALLENGE_HEAD_BYTES);
    out.u32(flags.bits()).bytes(&nonce).zeros(8);
    out.len16(info.len()).len16(info.len()).len32(CHALLENGE_HEAD_BYTES + name_len);
    out.bytes(if flags.contains(Flags::VERSION) { &VERSION } else { &[0; 8] });
    out.utf16(&netbios).bytes(&info);
    message
}

/// An AUTHENTICATE_MESSAGE.
pub(super) struct Answer<'a> {
    message: &'a [u8],
    pub response: &'a [u8],
    pub domain: String,
    pub user: String,
    pub sealed_key: &'a [u8],
    pub flags: Flags,
    /// The proof covers this claim, so nobody on the way can take the MIC out.
    pub has_mic: bool,
}

impl<'a> Answer<'a> {
    pub(super) fn read(message: &'a [u8]) -> Result<Self> {
        let mut reader = open(message, AUTHENTICATE)?;
        let mut fields = [&[][..]; 6];
        for field in &mut fields {
            let (len, _room, offset) = (reader.u16()?, reader.u16()?, reader.u32()?);
            *field = reader.buffer(offset, len)?;
        }
        let [_lm_response, response, domain, user, _workstation, sealed_key] = fields;
        let name = |bytes: &[u8]| {
            let name = utf16::decode(bytes).ok().filter(|_| bytes.len() <= MAX_NAME_BYTES);
            name.ok_or(Status::INVALID_PARAMETER)
        };
        Ok(Self {
            message,
            response,
            domain: name(domain)?,
            user: name(user)?,
            sealed_key,
            flags: Flags::from_bits_truncate(reader.u32()?),
            has_mic: claims_mic(response.get(RESPONSE_HEAD_BYTES..).unwrap_or_default())?,
        })
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.user.is_empty()
    }

    pub(super) fn is_version_2(&self) -> bool {
        self.response.len() >= RESPONSE_HEAD_BYTES
    }

    /// What precedes the MIC, the MIC, and what follows it.
    pub(super) fn around_mic(&self) -> Option<(&'a [u8], &'a [u8], &'a [u8])> {
        let (before, rest) = self.message.split_at_checked(MIC_AT)?;
        let (mic, after) = rest.split_at_checked(16)?;
        Some((before, mic, after))
    }
}

fn claims_mic(pairs: &[u8]) -> Result<bool> {
    let mut pairs = Reader::new(pairs);
    while let (Ok(id @ 1..), Ok(len)) = (pairs.u16(), pairs.u16()) {
        let value = pairs.bytes(len.into())?;
        if id == pair::FLAGS && Reader::new(value).u32()? & pair::HAS_MIC != 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
