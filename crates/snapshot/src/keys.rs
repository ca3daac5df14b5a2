//! Signing keys, in OpenSSH's format.

use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};
use zeroize::Zeroizing;

use crate::{KeyId, pasted};

pub struct SigningKey {
    private: PrivateKey,
    id: KeyId,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is a public key; name the private one")]
    Public,
    #[error("it is not a private key in OpenSSH's format")]
    Unreadable,
    #[error("its type is \"{}\", and only ssh-ed25519 signs snapshots", .0.escape_debug())]
    Algorithm(String),
    #[error("cannot read its passphrase: {0}")]
    NoPassphrase(std::io::Error),
    #[error("the passphrase is wrong")]
    WrongPassphrase,
    #[error("{0}")]
    Other(String),
}

impl SigningKey {
    pub fn generate() -> std::io::Result<Self> {
        Ok(Self::from_seed(&Zeroizing::new(random()?)))
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = Ed25519Keypair::from_seed(seed);
        Self { id: KeyId(pair.public.0), private: pair.into() }
    }

    /// Asks for a `passphrase` only if the key has one.
    pub fn from_openssh(
        text: &[u8],
        passphrase: impl FnOnce() -> std::io::Result<Zeroizing<Vec<u8>>>,
    ) -> Result<Self, KeyError> {
        let text = pasted::restore(text);
        if text.starts_with(b"ssh-") {
            return Err(KeyError::Public);
        }
        let mut private = PrivateKey::from_openssh(&text).map_err(|_| KeyError::Unreadable)?;
        let Some(id) = private.public_key().key_data().ed25519().map(|key| KeyId(key.0)) else {
            return Err(KeyError::Algorithm(private.algorithm().to_string()));
        };
        if private.is_encrypted() {
            let passphrase = passphrase().map_err(KeyError::NoPassphrase)?;
            private = private.decrypt(&passphrase).map_err(|_| KeyError::WrongPassphrase)?;
        }
        Ok(Self { private, id })
    }

    /// Without a passphrase; `ssh-keygen -p` adds one.
    pub fn to_openssh(&self) -> Result<Zeroizing<String>, KeyError> {
        self.private.to_openssh(LineEnding::LF).map_err(|why| KeyError::Other(why.to_string()))
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    pub(crate) fn sign(&self, namespace: &str, message: &[u8]) -> ssh_key::Result<String> {
        self.private.sign(namespace, HashAlg::Sha512, message)?.to_pem(LineEnding::LF)
    }
}

pub(crate) fn random() -> std::io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    // Up to 256 bytes always arrive whole (getrandom(2)).
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(bytes)
}
