//! `gocryptfs.conf`: the master key under a passphrase, and the variant of the format.

use std::ops::RangeInclusive;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::keys::{Key, Keys, fill_randomly, random};
use super::passphrase::{BOM, Passphrase};

pub(super) const NAME: &str = "gocryptfs.conf";
pub(super) const MAX_LEN: usize = 16 << 10;

const VERSION: u64 = 2;
const NEEDED: [&str; 6] = ["HKDF", "GCMIV128", "DirIV", "EMENames", "LongNames", "Raw64"];
const LONG_NAME_MAX: &str = "LongNameMax";

/// Whoever can alter the file must not get to spend more of the server's memory and time.
const MAX_SCRYPT_BYTES: u64 = 1 << 30;

/// The work that a guess at the passphrase takes, as the logarithm of scrypt's N.
pub const COSTS: RangeInclusive<u8> = 10..=20;
pub const USUAL_COST: u8 = 16;

/// Why a folder cannot be prepared or opened.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    #[error("it has no {NAME}; `tabard encrypt init` prepares a folder")]
    Unprepared,
    #[error("it is not empty")]
    NotEmpty,
    #[error("wrong passphrase")]
    WrongPassphrase,
    #[error("{NAME} is of format {0}, and only {VERSION} is supported")]
    Version(u64),
    #[error("{NAME} has the feature {0:?}, which is not supported")]
    Feature(String),
    #[error("{NAME} lacks the feature {0:?}, which is needed")]
    MissingFeature(&'static str),
    #[error("{NAME} is not valid: {0}")]
    Invalid(String),
    #[error("cannot use {0}: {1}")]
    File(&'static str, vfs::Error),
    #[error(transparent)]
    Storage(#[from] vfs::Error),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Config {
    #[serde(default)]
    creator: String,
    encrypted_key: String,
    scrypt_object: Scrypt,
    version: u64,
    feature_flags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    long_name_max: Option<u8>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Scrypt {
    salt: String,
    n: u64,
    r: u64,
    p: u64,
    key_len: usize,
}

impl Config {
    /// With a new master key.
    pub(super) fn new(passphrase: &Passphrase, cost: u8) -> Result<Self, SetupError> {
        let (salt, n) = (BASE64.encode(&random::<32>()?), 1u64.unbounded_shl(cost.into()));
        let scrypt = Scrypt { salt, n, r: 8, p: 1, key_len: size_of::<Key>() };
        let mut master = Key::default();
        fill_randomly(&mut *master)?;
        Ok(Self {
            creator: concat!("tabard ", env!("CARGO_PKG_VERSION")).into(),
            encrypted_key: BASE64.encode(&scrypt.keys(passphrase.clean())?.seal_value(&*master)?),
            scrypt_object: scrypt,
            version: VERSION,
            feature_flags: NEEDED.map(String::from).into(),
            long_name_max: None,
        })
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self, SetupError> {
        let text = text.strip_prefix(BOM).unwrap_or(text);
        let json: serde_json::Value = serde_json::from_slice(text).map_err(invalid)?;
        if let Some(other) = json["Version"].as_u64().filter(|version| *version != VERSION) {
            return Err(SetupError::Version(other));
        }
        let config = Self::deserialize(json).map_err(invalid)?;
        let flags = &config.feature_flags;
        let has = |name: &str| flags.iter().any(|flag| flag == name);
        if let Some(flag) =
            flags.iter().find(|it| *it != LONG_NAME_MAX && !NEEDED.contains(&&***it))
        {
            return Err(SetupError::Feature(flag.clone()));
        }
        if let Some(flag) = NEEDED.into_iter().find(|flag| !has(flag)) {
            return Err(SetupError::MissingFeature(flag));
        }
        if has(LONG_NAME_MAX) != config.long_name_max.is_some() || config.longest_name() < 62 {
            return Err(invalid("LongNameMax must be from 62 to 255, and come with its feature"));
        }
        Ok(config)
    }

    pub(super) fn text(&self) -> Result<String, SetupError> {
        Ok(serde_json::to_string_pretty(self).map_err(invalid)? + "\n")
    }

    /// An encrypted name that is longer is stored under its hash.
    pub(super) fn longest_name(&self) -> usize {
        self.long_name_max.unwrap_or(u8::MAX).into()
    }

    pub(super) fn unlock(&self, passphrase: &Passphrase) -> Result<Keys, SetupError> {
        let sealed = BASE64.decode(self.encrypted_key.as_bytes()).map_err(invalid)?;
        for reading in passphrase.readings() {
            let keys = self.scrypt_object.keys(reading)?;
            if let Ok(master) = keys.open_value(&sealed).map(Zeroizing::new) {
                let master = master.as_slice().try_into().or(Err(invalid("the key's length")))?;
                return Ok(Keys::derive(&Key::new(master))?);
            }
        }
        Err(SetupError::WrongPassphrase)
    }
}

impl Scrypt {
    /// What seals the master key.
    fn keys(&self, passphrase: &[u8]) -> Result<Keys, SetupError> {
        let Self { n, r, p, key_len, .. } = *self;
        let salt = BASE64.decode(self.salt.as_bytes()).map_err(invalid)?;
        if n < 1 << COSTS.start() || r < 8 || p < 1 || salt.len() < 32 {
            return Err(invalid("scrypt's parameters are too weak"));
        }
        if [n, r, p].into_iter().fold(128, u64::saturating_mul) > MAX_SCRYPT_BYTES {
            return Err(invalid("scrypt's N * R * P is above 2^23, which takes 1 GiB"));
        }
        if !n.is_power_of_two() || key_len != size_of::<Key>() {
            return Err(invalid("scrypt's N must be a power of two, and KeyLen 32"));
        }
        let mut key = Key::default();
        sys::cipher::scrypt(passphrase, &salt, (n, r, p), &mut *key)
            .or(Err(invalid("there is not enough memory for scrypt's parameters")))?;
        Ok(Keys::derive(&key)?)
    }
}

fn invalid(why: impl ToString) -> SetupError {
    SetupError::Invalid(why.to_string())
}
