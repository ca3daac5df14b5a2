//! The negotiate contexts of SMB 3.1.1 (MS-SMB2 2.2.3.1).

use crate::crypto::{Cipher, Signing, random};
use crate::status::{Result, Status};
use crate::wire::{Reader, Writer};

const PREAUTH_INTEGRITY: u16 = 1;
const ENCRYPTION: u16 = 2;
const SIGNING: u16 = 8;
const SHA_512: u16 = 1;

/// Each is `None` if the client did not raise the matter.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Choices {
    pub cipher: Option<Option<Cipher>>,
    pub signing: Option<Signing>,
}

impl Choices {
    pub(super) fn read(mut list: Reader, count: u16) -> Result<Self> {
        let (mut choices, mut has_hash) = (Self::default(), None);
        for _ in 0..count {
            list.align(8)?;
            let (kind, len, _reserved) = (list.u16()?, list.u16()?, list.u32()?);
            let data = Reader::new(list.bytes(len.into())?);
            let is_repeated = match kind {
                PREAUTH_INTEGRITY => has_hash.replace(ids(data, 2)?.contains(&SHA_512)).is_some(),
                ENCRYPTION => {
                    let offered = ids(data, 0)?;
                    let mut ours = Cipher::PREFERRED.into_iter();
                    choices
                        .cipher
                        .replace(ours.find(|it| offered.contains(&(*it as u16))))
                        .is_some()
                }
                SIGNING => {
                    let offered = ids(data, 0)?;
                    let mut ours = Signing::PREFERRED.into_iter();
                    let common = ours.find(|it| offered.contains(&(*it as u16)));
                    choices.signing.replace(common.unwrap_or(Signing::Cmac)).is_some()
                }
                _ => false,
            };
            if is_repeated {
                return Err(Status::INVALID_PARAMETER);
            }
        }
        match has_hash {
            Some(true) => Ok(choices),
            Some(false) => Err(Status::SMB_NO_PREAUTH_INTEGRITY_HASH_OVERLAP),
            None => Err(Status::INVALID_PARAMETER),
        }
    }

    /// Returns how many contexts that took.
    pub(super) fn write(&self, out: &mut Writer) -> Result<usize> {
        let salt: [u8; 32] = random()?;
        out.u16(PREAUTH_INTEGRITY).len16(6 + salt.len()).u32(0);
        out.u16(1).len16(salt.len()).u16(SHA_512).bytes(&salt);
        let cipher = self.cipher.map(|chosen| (ENCRYPTION, chosen.map_or(0, |it| it as u16)));
        let others = [cipher, self.signing.map(|chosen| (SIGNING, chosen as u16))];
        for (kind, id) in others.into_iter().flatten() {
            out.align(8).u16(kind).u16(4).u32(0).u16(1).u16(id);
        }
        Ok(1 + others.iter().flatten().count())
    }
}

/// A count, a gap, and that many ids.
fn ids(mut data: Reader, gap: usize) -> Result<Vec<u16>> {
    let count = data.u16()?;
    data.skip(gap)?;
    if count == 0 {
        return Err(Status::INVALID_PARAMETER);
    }
    (0..count).map(|_| data.u16()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HASH: (u16, &[u16]) = (PREAUTH_INTEGRITY, &[1, 0, SHA_512]);

    fn read(contexts: &[(u16, &[u16])]) -> Result<Choices> {
        let mut bytes = Vec::new();
        let mut out = Writer::new(&mut bytes);
        for (kind, data) in contexts {
            out.align(8).u16(*kind).len16(2 * data.len()).u32(0);
            data.iter().fold(&mut out, |out, word| out.u16(*word));
        }
        Choices::read(Reader::new(&bytes), contexts.len().try_into().unwrap())
    }

    #[test]
    fn the_fastest_common_algorithms_are_chosen() {
        let chosen = read(&[(99, &[7]), HASH, (ENCRYPTION, &[2, 1, 4]), (SIGNING, &[2, 0, 2])]);
        let (cipher, signing) = (Some(Some(Cipher::Aes256Gcm)), Some(Signing::Gmac));
        assert_eq!(chosen, Ok(Choices { cipher, signing }));
        let chosen = read(&[HASH, (ENCRYPTION, &[1, 9]), (SIGNING, &[1, 9])]);
        assert_eq!(chosen, Ok(Choices { cipher: Some(None), signing: Some(Signing::Cmac) }));
    }

    #[test]
    fn a_missing_repeated_or_short_context_is_refused() {
        for contexts in [&[][..], &[HASH, HASH], &[HASH, (SIGNING, &[2, 1])]] {
            assert_eq!(read(contexts), Err(Status::INVALID_PARAMETER));
        }
        let unknown_hash = read(&[(PREAUTH_INTEGRITY, &[1, 0, 2])]);
        assert_eq!(unknown_hash, Err(Status::SMB_NO_PREAUTH_INTEGRITY_HASH_OVERLAP));
    }
}
